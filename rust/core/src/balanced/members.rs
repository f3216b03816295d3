//! The rows of each cluster, with bounds on their gaps that carry over to the next scan.

use crate::balanced::costs::Costs;
use crate::data::centers::Centers;
use crate::error::Result;
use crate::kernel::distance::compute_dense_distance;
use crate::runtime::heap::{allocate_zeroed, reserve_additional, reserve_capacity};
use crate::runtime::simd::with_simd;

/// The relative error that is allowed for in each bound that carries over, and in its decrease.
const BOUND_ERROR: f32 = 1e-6;

/// A row of a cluster with its *margin*, a lower bound on the gap of each of its moves. The row
/// with the least margin is the greatest, so that it is the top of a heap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member(u64);

impl Member {
    /// Packs `row` and `margin` into one integer.
    #[inline(always)]
    pub fn new(row: u32, margin: f32) -> Self {
        Self(u64::from(Self::reverse_order(margin.to_bits())) << 32 | u64::from(row))
    }

    /// Maps the bits of floats to integers in the opposite order. It is its own inverse.
    #[inline(always)]
    fn reverse_order(bits: u32) -> u32 {
        bits ^ ((!bits).cast_signed() >> 31).cast_unsigned() >> 1
    }

    /// The index of the row.
    pub fn row(self) -> u32 {
        self.0 as u32
    }

    /// The lower bound on the gaps of the row.
    pub fn margin(self) -> f32 {
        f32::from_bits(Self::reverse_order((self.0 >> 32) as u32))
    }
}

/// Rows of one cluster, as of the last scan.
#[derive(Default)]
pub struct MemberList {
    pub members: Vec<Member>,
    /// By destination: a lower bound on the gaps of all members. It is empty if there are none.
    pub min_gaps: Vec<f32>,
    /// For each member: an upper bound on its distance, not squared, from the center.
    radii: Vec<f32>,
}

/// The scaled centers and the prices of a scan.
pub struct ScanState {
    pub centers: Centers,
    pub prices: Vec<f64>,
}

impl MemberList {
    /// Makes room for `count` more calls of `push`.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        reserve_additional(&mut self.members, count)?;
        reserve_additional(&mut self.radii, count)
    }

    /// Adds `member`, which is at the distance `radius` from the center.
    #[inline(always)]
    pub fn push(&mut self, member: Member, radius: f32) {
        self.members.push(member);
        self.radii.push(radius);
    }

    /// Adds row number `row` without a bound, so that the next scan reads it.
    pub fn push_unscanned(&mut self, row: u32) -> Result<()> {
        self.reserve(1)?;
        self.push(Member::new(row, f32::NEG_INFINITY), 0.0);
        Ok(())
    }

    /// Adds other rows of the same cluster.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.reserve(other.members.len())?;
        self.members.extend(other.members);
        self.radii.extend(other.radii);
        self.min_gaps.resize(other.min_gaps.len(), f32::INFINITY);
        self.min_gaps.iter_mut().zip(other.min_gaps).for_each(|(gap, other)| *gap = gap.min(other));
        Ok(())
    }

    /// Removes all members, and returns the rows that `labels` still gives to `cluster`.
    pub fn take_all_rows(&mut self, cluster: usize, labels: &[u32]) -> Result<Vec<u32>> {
        let mut rows = Vec::new();
        reserve_capacity(&mut rows, self.members.len())?;
        let all_rows = self.members.drain(..).map(Member::row);
        rows.extend(all_rows.filter(|&row| labels[row as usize] == cluster as u32));
        self.min_gaps.clear();
        self.radii.clear();
        Ok(rows)
    }

    /// Lowers the bounds of `cluster` from the state `previous` to `costs`, and removes the members
    /// that may be near a boundary. Returns those that `labels` still gives to `cluster`. `shifts`
    /// are the distances, not squared, that the centers have moved.
    pub fn take_uncertain_rows(
        &mut self,
        cluster: usize,
        labels: &[u32],
        (previous, costs): (&ScanState, &Costs),
        shifts: &[f64],
    ) -> Result<Vec<u32>> {
        let max_radius = self.radii.iter().fold(0, |max, radius| radius.to_bits().max(max));
        let max_radius = f32::from_bits(max_radius);
        let decreases = bound_decreases(cluster, max_radius.into(), previous, costs, shifts);
        for (gap, decrease) in self.min_gaps.iter_mut().zip(&decreases) {
            *gap = decrease.lower_bound(*gap, max_radius);
        }
        // Distant destinations have large decreases, so they only limit the largest margins.
        let sample = self.members.iter().step_by(self.members.len() / 16 + 1);
        let max_margin = sample.fold(0.0, |max, member| member.margin().max(max));
        let near_decreases =
            decreases.iter().zip(&self.min_gaps).filter(|&(_, &gap)| gap < max_margin);
        let decrease = near_decreases.fold(Decrease::default(), |max, (other, _)| Decrease {
            constant: max.constant.max(other.constant),
            slope: max.slope.max(other.slope),
        });

        // Without branches, because both outcomes are common.
        let (members, radii) = (&mut self.members[..], &mut self.radii[..]);
        let mut rows = allocate_zeroed(members.len())?;
        let (mut kept_count, mut taken_count, mut min_margin) = (0, 0, f32::INFINITY);
        let shift = (shifts[cluster] * (1.0 + f64::from(BOUND_ERROR))) as f32;
        for index in 0..members.len() {
            let (row, radius) = (members[index].row(), radii[index]);
            let margin = decrease.lower_bound(members[index].margin(), radius);
            let is_member = labels[row as usize] == cluster as u32;
            // The final prices will differ from these by about as much again.
            let is_certain = decrease.lower_bound(margin, radius) > 0.0;
            let margin = if margin < max_margin { margin } else { max_margin };
            (members[kept_count], radii[kept_count]) = (Member::new(row, margin), radius + shift);
            rows[taken_count] = row;
            kept_count += usize::from(is_member & is_certain);
            taken_count += usize::from(is_member & !is_certain);
            min_margin = if is_certain & (margin < min_margin) { margin } else { min_margin };
        }
        self.members.truncate(kept_count);
        self.radii.truncate(kept_count);
        rows.truncate(taken_count);
        self.min_gaps.iter_mut().for_each(|gap| *gap = gap.max(min_margin));
        Ok(rows)
    }
}

/// A row's gap has decreased by at most `constant`, plus `slope` times its distance from the center.
#[derive(Clone, Copy, Default)]
struct Decrease {
    constant: f32,
    slope: f32,
}

impl Decrease {
    /// Returns what remains of the lower `bound` for a row within `radius` of the center.
    #[inline(always)]
    fn lower_bound(self, bound: f32, radius: f32) -> f32 {
        bound * (1.0 - BOUND_ERROR.copysign(bound)) - (self.constant + self.slope * radius)
    }
}

/// By destination: the decrease of the gaps of `cluster` from the state `previous` to `costs`, for
/// rows within `max_radius`.
///
/// A gap is linear in the row. So its change is that at the previous center, plus at most twice the
/// row's distance from there times the `shifts` of the two centers.
fn bound_decreases(
    cluster: usize,
    max_radius: f64,
    previous: &ScanState,
    costs: &Costs,
    shifts: &[f64],
) -> Vec<Decrease> {
    let (origins, centers) = (previous.centers.as_matrix(), &costs.distances.scaled_centers);
    let mut decreases = vec![Decrease::default(); shifts.len()];
    with_simd!(costs.distances.engine.isa, |simd| for to in 0..shifts.len() {
        let old_gap = compute_dense_distance(simd, &origins, cluster, previous.centers.get(to))
            + (previous.prices[to] - previous.prices[cluster]);
        let price_difference = costs.subtract_prices(cluster, to);
        let new_gap = compute_dense_distance(simd, &origins, cluster, centers.get(to))
            - shifts[cluster].powi(2)
            + price_difference;
        let shift = shifts[cluster] + shifts[to];
        let magnitude =
            (max_radius + shift).powi(2) + price_difference.abs() + old_gap.abs() + new_gap.abs();
        let constant = old_gap - new_gap + f64::from(BOUND_ERROR) * magnitude;
        decreases[to] = Decrease { constant: constant as f32, slope: (2.001 * shift) as f32 };
    });
    decreases
}
