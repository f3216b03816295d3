//! A backtracking search for any labels that keep the load limits, regardless of cost.

use crate::error::Result;
use crate::runtime::engine::Engine;

/// The most (row, cluster) pairs to examine beyond those of one pass over the rows.
const WORK_LIMIT: usize = 20_000_000;

/// Returns labels that give each cluster a total of `amounts` within its limits, or `None` if
/// there are none or the work limit is reached. The heaviest row is assigned first.
pub fn pack_rows(
    engine: &Engine,
    amounts: &[i128],
    min_loads: &[i128],
    max_loads: &[i128],
) -> Result<Option<Vec<u32>>> {
    let (row_count, k) = (amounts.len(), min_loads.len());
    let mut order: Vec<usize> = (0..row_count).collect();
    order.sort_by_key(|&row| -amounts[row]);
    let lightest = order.last().map_or(1, |&row| amounts[row]);
    let mut remaining: i128 = amounts.iter().sum();
    // For each cluster, the amount that it still needs and the amount that it can still take.
    let limits = min_loads.iter().zip(max_loads);
    let mut gaps: Vec<_> = limits.map(|(&min, &max)| (min.max(0), max.min(remaining))).collect();
    // The cluster of each assigned row, in the sequence of `order`.
    let mut path: Vec<usize> = Vec::new();
    // The gap of the cluster that the next row was last tried in.
    let mut tried_gap = None;
    for step in 0..=row_count + WORK_LIMIT / k {
        if step % 256 == 0 {
            engine.check_interrupt()?;
        }
        let mut choice = None;
        if tried_gap.is_some() || can_fill_gaps(&gaps, remaining, lightest) {
            let Some(&row) = order.get(path.len()) else {
                let mut labels = vec![0; row_count];
                order.iter().zip(path).for_each(|(&row, cluster)| labels[row] = cluster as u32);
                return Ok(Some(labels));
            };
            // By decreasing gap. Clusters of equal gaps are interchangeable, so one is tried.
            let is_untried = |gap| tried_gap.is_none_or(|tried_gap| gap < tried_gap);
            choice = (0..k)
                .filter(|&cluster| gaps[cluster].1 >= amounts[row] && is_untried(gaps[cluster]))
                .rev()
                .max_by_key(|&cluster| gaps[cluster]);
        }
        let Some(cluster) = choice.or_else(|| path.pop()) else { break };
        let amount = amounts[order[path.len()]];
        let change = if choice.is_some() { -amount } else { amount };
        gaps[cluster] = (gaps[cluster].0 + change, gaps[cluster].1 + change);
        remaining += change;
        tried_gap = choice.is_none().then_some(gaps[cluster]);
        path.extend(choice);
    }
    Ok(None)
}

/// Returns false if no rows of total `remaining`, each at least `lightest`, can fill `gaps`.
fn can_fill_gaps(gaps: &[(i128, i128)], remaining: i128, lightest: i128) -> bool {
    let (mut total_needed, mut total_capacity) = (0i128, 0i128);
    for &(deficit, capacity) in gaps {
        let needed = if deficit > 0 { deficit.max(lightest) } else { 0 };
        if needed > capacity {
            return false;
        }
        total_needed = total_needed.saturating_add(needed);
        if capacity >= lightest {
            total_capacity = total_capacity.saturating_add(capacity);
        }
    }
    total_needed <= remaining && remaining <= total_capacity
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::engine::Overrides;
    use crate::runtime::simd::Isa;

    fn pack_example(amounts: &[i128], min_loads: &[i128], max_loads: &[i128]) -> Option<Vec<u32>> {
        let engine = Engine::new(Isa::detect_available()[0], Overrides::default());
        pack_rows(&engine, amounts, min_loads, max_loads).unwrap()
    }

    #[test]
    fn backtracking_finds_the_partition_that_the_greedy_rule_misses() {
        // The only equal split is 3 + 3 = 2 + 2 + 2.
        let expected = Some(vec![1, 0, 1, 0, 1]);
        assert_eq!(pack_example(&[2, 3, 2, 3, 2], &[0, 0], &[6, 6]), expected);
        assert_eq!(pack_example(&[2, 3, 2, 3, 2], &[6, 6], &[i128::MAX; 2]), expected);
    }

    #[test]
    fn infeasible_limits_give_none() {
        assert_eq!(pack_example(&[2, 2, 2], &[0, 0], &[3, 3]), None);
        assert_eq!(pack_example(&[2, 2, 2], &[0, 0], &[-1, 9]), None);
        assert_eq!(pack_example(&[], &[1], &[1]), None);
    }
}
