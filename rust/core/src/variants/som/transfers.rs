//! Moves of rows between adjacent units by Hartigan's test. They fill empty units, and leave local
//! optima in which a unit's few rows hold its center in position.

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::Result;
use crate::exact::sums::Move;
use crate::kernel::distance::compute_dense_distance;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{collect_vec, reserve_additional};
use crate::runtime::simd::with_simd;
use crate::variants::som::grid::Grid;

/// A unit's farthest row is the first whose squared distance is at least this fraction of the
/// largest. So rounding does not choose between the two rows of a pair.
const FARTHEST_RATIO: f64 = 1.0 - 1.0 / 512.0;

/// A unit's rows, divided into the copies of its farthest row and the others.
#[derive(Clone, Copy, Default)]
struct Offer {
    max_distance: f64,
    farthest_row: Option<usize>,
    offered_weight: f64,
    kept_weight: f64,
    /// The unit that has accepted the offered rows.
    receiver: Option<u32>,
}

impl Offer {
    /// The weight of all rows of the unit.
    fn total_weight(&self) -> f64 {
        self.offered_weight + self.kept_weight
    }
}

/// Returns the moves of one round. Each unit offers its farthest row, with all its copies, to the
/// adjacent unit for which the inertia would fall most, and accepts the offer with the highest gain.
pub fn find_transfers(
    engine: &Engine,
    data: &Data,
    grid: Grid,
    centers: &Centers,
    labels: &[u32],
) -> Result<Vec<Move>> {
    let (mut offers, mut moves) = collect_offers(engine, data, centers, labels)?;
    let choices = engine.map_ranges(centers.k, 200 + 9 * centers.d, |donors| {
        let choose = |donor| choose_receiver(engine, data, grid, centers, &offers, donor);
        collect_vec(donors.map(choose))
    })?;
    let mut best_offers = collect_vec((0..centers.k).map(|_| (0.0, None)))?;
    for (donor, choice) in choices.into_iter().flatten().enumerate() {
        if let Some((receiver, gain)) = choice
            && gain > best_offers[receiver].0
        {
            best_offers[receiver] = (gain, Some(donor));
        }
    }
    for (receiver, (_, donor)) in (0..).zip(best_offers) {
        if let Some(donor) = donor {
            offers[donor].receiver = Some(receiver);
        }
    }
    moves.retain_mut(|transfer| {
        offers[transfer.from as usize].receiver.map(|receiver| transfer.to = receiver).is_some()
    });
    Ok(moves)
}

/// Returns each unit's offer, and for each offered row a move whose target is not yet set.
fn collect_offers(
    engine: &Engine,
    data: &Data,
    centers: &Centers,
    labels: &[u32],
) -> Result<(Vec<Offer>, Vec<Move>)> {
    let rows = &data.rows;
    let mut distances = Buffer::<f64>::zeroed(rows.n)?;
    engine.map_chunks(&mut distances, 10 + rows.d, |first_row, distances| {
        with_simd!(engine.isa, |simd| {
            for (row, distance) in (first_row..).zip(distances.iter_mut()) {
                let center = centers.get(labels[row] as usize);
                *distance = compute_dense_distance(simd, rows, row, center);
            }
        });
        Ok(())
    })?;

    let mut offers = collect_vec((0..centers.k).map(|_| Offer::default()))?;
    for row in data.positive_weight_rows() {
        let offer = &mut offers[labels[row] as usize];
        offer.max_distance = offer.max_distance.max(distances[row]);
    }
    let mut moves = Vec::new();
    for row in data.positive_weight_rows() {
        let offer = &mut offers[labels[row] as usize];
        if distances[row] >= FARTHEST_RATIO * offer.max_distance
            && rows.has_equal_rows(*offer.farthest_row.get_or_insert(row), row)
        {
            offer.offered_weight += data.weight(row);
            reserve_additional(&mut moves, 1)?;
            moves.push(Move::single(row, labels[row], labels[row]));
        } else {
            offer.kept_weight += data.weight(row);
        }
    }
    Ok((offers, moves))
}

/// The first adjacent unit with the highest gain from the offer of `donor`, and that gain. It is
/// `None` if the donor would keep no row.
fn choose_receiver(
    engine: &Engine,
    data: &Data,
    grid: Grid,
    centers: &Centers,
    offers: &[Offer],
    donor: usize,
) -> Option<(usize, f64)> {
    let offer = &offers[donor];
    let row = offer.farthest_row.filter(|_| offer.kept_weight > 0.0)?;
    let measure_distance = |unit| {
        with_simd!(engine.isa, |simd| compute_dense_distance(
            simd,
            &data.rows,
            row,
            centers.get(unit)
        ))
    };
    let removal_gain = measure_distance(donor) * (offer.total_weight() / offer.kept_weight);
    let compute_cost = |unit: usize| {
        let weight = offers[unit].total_weight();
        (unit, measure_distance(unit) * (weight / (weight + offer.offered_weight)))
    };
    let (receiver, insertion_cost) =
        grid.adjacent_units(donor).map(compute_cost).min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((receiver, offer.offered_weight * (removal_gain - insertion_cost)))
}
