//! Greedy seeding: k-means++ and maximin. Seeds are added one at a time. In k-means++, each is the
//! trial (a randomly drawn row) that lowers the potential most.

use crate::data::centers::Centers;
use crate::error::{Result, require};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::numeric::random::draw_uniform;
use crate::runtime::buffer::Buffer;
use crate::seed::potential::pruner::MAX_TRIALS;
use crate::seed::seed_rows::{
    Potential, SeedRows, Trials, draw_by_weight, find_first_positive_weight_row, locate_block,
};

/// The row indices of the seeds after the fixed centers, in the order of selection.
pub struct Seeds {
    pub rows: Vec<usize>,
    /// Each row's nearest fixed center or seed, if the potential provides it.
    pub labels: Option<Buffer<u32>>,
}

/// The random numbers of one k-means++ seeding: one for the first seed, then `trial_count` for each
/// later seed.
#[derive(Clone, Copy)]
pub struct PlusPlusDraws<'a> {
    uniforms: &'a [f64],
    trial_count: usize,
}

impl<'a> PlusPlusDraws<'a> {
    /// Wraps the random numbers of one k-means++ seeding. Fails unless there are 1 + (k − 1) ×
    /// `trial_count` of them, all in [0, 1).
    pub fn new(uniforms: &'a [f64], trial_count: usize) -> Result<Self> {
        let draw_count = uniforms.len();
        require!(
            trial_count > 0 && draw_count > 0 && (draw_count - 1).is_multiple_of(trial_count),
            "k-means++ needs 1 + (k - 1) × trial_count draws with trial_count at least 1, \
             got {draw_count} draws and trial_count={trial_count}"
        );
        for (index, uniform) in uniforms.iter().enumerate() {
            require!((0.0..1.0).contains(uniform), "draw {index} is {uniform}, expected [0, 1)");
        }
        Ok(Self { uniforms, trial_count })
    }

    /// The number of seeds that the draws select.
    pub fn k(&self) -> usize {
        1 + (self.uniforms.len() - 1) / self.trial_count
    }
}

/// Selects `draws.k()` rows by greedy k-means++. If there are `fixed` centers, they together
/// replace the first of those seeds.
///
/// Arthur and Vassilvitskii, "k-means++: the advantages of careful seeding" (SODA 2007).
pub fn seed_plusplus(
    seed_rows: &dyn SeedRows,
    fixed: &Centers,
    draws: PlusPlusDraws,
) -> Result<Seeds> {
    let mut rounds = draws.uniforms[1..].chunks(draws.trial_count);
    let k = draws.k() + fixed.k.saturating_sub(1);
    add_seeds_greedily(seed_rows, fixed, k, draws.uniforms[0], |potential| {
        let mut best = None;
        let uniforms = rounds.next().expect("`uniforms` has `trial_count` draws per seed");
        for fractions in uniforms.chunks(MAX_TRIALS) {
            let Some(trials) = draw_trials(seed_rows, potential, fractions)? else { break };
            best = select_best_trial(potential, best, &trials)?;
        }
        Ok(best)
    })
}

/// Extends `fixed` to `k` seeds, each time by the row farthest from its nearest seed. Without fixed
/// centers, the first is drawn by weight, with `key`.
///
/// Gonzalez, "Clustering to minimize the maximum intercluster distance" (1985).
pub fn seed_maximin(
    seed_rows: &dyn SeedRows,
    fixed: &Centers,
    k: usize,
    key: u64,
) -> Result<Seeds> {
    add_seeds_greedily(seed_rows, fixed, k, draw_uniform(key, 0, 0), |potential| {
        let farthest = potential.find_farthest_row()?.filter(|(_, distance)| !distance.is_zero());
        let Some((row, _)) = farthest else { return Ok(None) };
        let trials = Trials { centers: seed_rows.gather_centers(&[row])?, rows: vec![row] };
        select_best_trial(potential, None, &trials)
    })
}

/// A trial whose gain has been evaluated.
#[derive(Clone, Copy)]
struct EvaluatedTrial {
    row: usize,
    /// The tie-breaker: the trial's 1-based position in its batch, or 0 for an earlier batch.
    order: usize,
    gain: Interval,
    /// The slot of the potential that stores the trial's effect.
    slot: usize,
}

/// Extends `fixed` to `k` seeds, one row at a time. Without fixed centers, the first is the row at
/// `fraction` of the cumulative weight. `select_next_seed` returns each later one, or `None` if
/// every row of positive weight coincides with a seed.
fn add_seeds_greedily(
    seed_rows: &dyn SeedRows,
    fixed: &Centers,
    k: usize,
    fraction: f64,
    mut select_next_seed: impl FnMut(&mut dyn Potential) -> Result<Option<EvaluatedTrial>>,
) -> Result<Seeds> {
    let copy_fixed = |center| Centers::from_rows(&fixed.as_matrix(), std::iter::once(center));
    let mut rows = Vec::new();
    let first_seed = if fixed.k == 0 {
        rows.push(draw_by_weight(seed_rows, fraction)?);
        seed_rows.gather_centers(&rows)?
    } else {
        copy_fixed(0)?
    };
    let mut potential = seed_rows.create_potential(k, &first_seed)?;
    for center in 1..fixed.k {
        let trial = copy_fixed(center)?;
        potential.screen_trials(&trial)?;
        potential.evaluate_trial(&trial, 0, 0)?;
        potential.accept_trial(0)?;
    }
    while fixed.k + rows.len() < k {
        match select_next_seed(&mut *potential)? {
            Some(best) => {
                potential.accept_trial(best.slot)?;
                rows.push(best.row);
            }
            // Once the potential is zero, every draw gives this row.
            None => rows.resize(k - fixed.k, find_first_positive_weight_row(seed_rows)?),
        }
    }
    Ok(Seeds { rows, labels: potential.into_labels()? })
}

/// Draws possible next k-means++ seeds: for each of `fractions`, the row at which the cumulative
/// weighted squared distance to the nearest seed reaches that fraction of its total. Returns `None`
/// if the total is zero.
///
/// Tries the current float64 sums, then recomputed ones, then exact sums.
fn draw_trials(
    seed_rows: &dyn SeedRows,
    potential: &mut dyn Potential,
    fractions: &[f64],
) -> Result<Option<Trials>> {
    for recompute in [false, true] {
        let totals = potential.bound_totals(recompute)?;
        let totals = totals.iter().copied();
        let is_reached = |block_total: &_, remaining: &Interval| remaining.is_below(*block_total);
        let total: Interval = totals.clone().sum();
        let targets = fractions
            .iter()
            .map(|&fraction| locate_block(totals.clone(), total * fraction, is_reached));
        if let Some(targets) = targets.collect::<Option<Vec<_>>>()
            && let Some(trials) = potential.locate_trials(&targets)?
        {
            return Ok(Some(trials));
        }
    }
    let totals = potential.compute_exact_totals()?;
    let total: Dyadic = totals.iter().cloned().sum();
    if total.is_zero() {
        return Ok(None);
    }
    let positive_fractions = fractions.iter().filter(|&&fraction| fraction > 0.0);
    let targets = positive_fractions
        .filter_map(|&fraction| locate_block(totals.clone(), total.clone() * fraction, Dyadic::ge));
    let mut rows = potential.locate_rows_exactly(&targets.collect::<Vec<_>>())?;
    for trial in (0..fractions.len()).filter(|&trial| fractions[trial] == 0.0) {
        rows.insert(trial, find_first_positive_weight_row(seed_rows)?);
    }
    Ok(Some(Trials { centers: seed_rows.gather_centers(&rows)?, rows }))
}

/// Returns the possible seed that lowers the k-means++ potential most, among the batch of trials
/// and `incumbent`, the best of the earlier batches. The earliest wins a tie. Trials are evaluated
/// in descending order of their gain bounds, and skipped if they cannot win.
fn select_best_trial(
    potential: &mut dyn Potential,
    incumbent: Option<EvaluatedTrial>,
    Trials { rows, centers }: &Trials,
) -> Result<Option<EvaluatedTrial>> {
    let is_distinct = |trial| (0..trial).all(|other| centers.get(other) != centers.get(trial));
    let gain_bounds = potential.screen_trials(centers)?.into_iter().enumerate();
    let mut gain_bounds: Vec<(usize, f64)> =
        gain_bounds.filter(|&(trial, _)| is_distinct(trial)).collect();
    gain_bounds.sort_by(|(_, left), (_, right)| right.total_cmp(left));
    let mut best = incumbent.map(|incumbent| EvaluatedTrial { order: 0, ..incumbent });
    for (trial, gain_upper_bound) in gain_bounds {
        if best.is_some_and(|best| gain_upper_bound < best.gain.lower) {
            continue;
        }
        let slot = best.map_or(0, |best| 1 - best.slot);
        let gain = potential.evaluate_trial(centers, trial, slot)?;
        let candidate = EvaluatedTrial { row: rows[trial], order: 1 + trial, gain, slot };
        best = Some(match best {
            Some(best) if !is_better_trial(potential, candidate, best)? => best,
            _ => candidate,
        });
    }
    Ok(best)
}

/// Whether the possible seed `candidate` lowers the k-means++ potential more than `best`, or
/// equally and was drawn earlier. Exact values decide if their bounds overlap.
fn is_better_trial(
    potential: &mut dyn Potential,
    candidate: EvaluatedTrial,
    best: EvaluatedTrial,
) -> Result<bool> {
    if best.gain.is_below(candidate.gain) || candidate.gain.is_below(best.gain) {
        return Ok(best.gain.is_below(candidate.gain));
    }
    let gain_ordering = potential
        .compute_exact_gain(candidate.slot)?
        .cmp(&potential.compute_exact_gain(best.slot)?);
    Ok(gain_ordering.then(best.order.cmp(&candidate.order)).is_gt())
}
