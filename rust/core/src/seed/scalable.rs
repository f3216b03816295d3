//! k-means||: a few passes oversample candidate rows, and k-means++ selects among them.
//!
//! Bahmani and others, "Scalable K-Means++" (2012), doi:10.14778/2180912.2180915.

use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::{Error, Result};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Precision;
use crate::numeric::random::draw_uniform;
use crate::seed::block::LocalSeedRows;
use crate::seed::plusplus::{PlusPlusDraws, seed_plusplus};
use crate::seed::seed_rows::{CandidatePool, SamplingRound, SeedRows, draw_by_weight};

/// Further rounds run only while fewer than `k` candidates are distinct.
const MIN_ROUNDS: u64 = 5;
/// A further round adds no distinct candidate with a probability of at most 1/e, so this many in a
/// row mean that the input was modified.
const MAX_STALLED_ROUNDS: u64 = 100;

/// Extends `fixed` to `k` seeds by k-means||, and returns the row indices of the new ones. `key`
/// seeds the draws, and the final k-means++ uses `trial_count` trials per seed.
pub fn seed_scalable(
    seed_rows: &dyn SeedRows,
    fixed: &Centers,
    k: usize,
    key: u64,
    trial_count: usize,
) -> Result<Vec<usize>> {
    let mut pool = seed_rows.create_candidate_pool()?;
    let mut candidate_rows = vec![draw_by_weight(seed_rows, draw_uniform(key, 0, 0))?];
    // The fixed centers follow the first candidate, so that it has a positive weight in any case.
    let mut potential =
        pool.add_candidates(&seed_rows.gather_centers(&candidate_rows)?.concat(fixed)?)?;
    let sum_weights = |pool: &mut dyn CandidatePool| -> Result<_> {
        let mut weights = pool.sum_candidate_weights()?;
        weights.drain(1..=fixed.k);
        Ok(weights)
    };
    let (mut max_distinct_count, mut last_growth_round) = (0, MIN_ROUNDS);
    for round in 1.. {
        if round > MIN_ROUNDS {
            let weights = sum_weights(&mut *pool)?;
            let distinct_count = weights.iter().filter(|weight| !weight.is_zero()).count();
            if distinct_count >= k {
                break;
            }
            if distinct_count > max_distinct_count {
                (max_distinct_count, last_growth_round) = (distinct_count, round);
            }
            (round - last_growth_round < MAX_STALLED_ROUNDS).ok_or(Error::InputChanged)?;
        }
        let mut sampling = SamplingRound { key, round, k, potential, exact_potential: None };
        let mut drawn_rows =
            if potential.lower > 0.0 { pool.draw_candidates(&sampling)? } else { None };
        if drawn_rows.is_none() {
            if sampling.exact_potential.insert(pool.compute_exact_potential()?).is_zero() {
                break;
            }
            drawn_rows = pool.draw_candidates(&sampling)?;
        }
        if let Some(drawn_rows) = drawn_rows.filter(|drawn_rows| !drawn_rows.is_empty()) {
            // The expected count is at most k, so this one has a probability below 2^-200 (by
            // Chernoff's bound). Modified rows could all be drawn, which would take O(n²) time.
            (drawn_rows.len() < 4 * k + 200).ok_or(Error::InputChanged)?;
            potential = pool.add_candidates(&seed_rows.gather_centers(&drawn_rows)?)?;
            candidate_rows.extend(drawn_rows);
        }
    }

    let weights = sum_weights(&mut *pool)?;
    let total_weight: Dyadic = weights.iter().cloned().sum();
    let weight_fractions: Vec<f64> = weights
        .iter()
        .map(|weight| weight.divide_rounded(&total_weight, Precision::Double))
        .collect();
    let engine = seed_rows.engine();
    let candidates = seed_rows.gather_rows(&candidate_rows)?;
    let candidate_data = Data::new(candidates.as_data().rows, Some(&weight_fractions))?;
    let uniforms: Vec<f64> = (1..=1 + (k - fixed.k.max(1)) * trial_count)
        .map(|draw| draw_uniform(key, 0, draw))
        .collect();
    let index = AssignmentIndex::new(engine, &candidate_data, k)?;
    let seeds = seed_plusplus(
        &LocalSeedRows::new(engine, candidate_data, &index),
        fixed,
        PlusPlusDraws::new(&uniforms, trial_count)?,
    )?;
    Ok(seeds.rows.iter().map(|&candidate| candidate_rows[candidate]).collect())
}
