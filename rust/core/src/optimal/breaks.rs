//! Optimal classes of one column: the dynamic program of Fisher, "On grouping for maximum
//! homogeneity" (1958), run from coarse to fine.
//!
//! A range of break positions is relaxed to its corner, the point where the tangents of the prefix
//! sum curve at its two ends intersect. That can only raise the gain. The program on these few
//! points excludes most ranges for each break. The other ranges are split, and it runs again.

use std::ops::Range;

use crate::data::dataset::Data;
use crate::data::rows::Values;
use crate::error::{Error, Result, require};
use crate::optimal::penalized::try_solve_by_penalty;
use crate::optimal::prefix_sums::{
    Arithmetic, ExactArithmetic, PrefixSum, PrefixSums, RoundedArithmetic, SortedValues,
};
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_zeroed, collect_vec};

/// A class adds at most this multiple of one gain's error to a comparison: two for each halving in
/// `DpLayer::from_previous`, and a few for the corners and for the gain compared with.
const ERRORS_PER_CLASS: usize = 128;

/// The break positions from `first` to `last`, inclusive.
#[derive(Clone, Copy)]
struct PositionRange {
    first: usize,
    last: usize,
}

impl PositionRange {
    /// The range that contains only the break `position`.
    fn single(position: usize) -> Self {
        Self { first: position, last: position }
    }

    /// Whether the range contains exactly one break position.
    fn is_single(&self) -> bool {
        self.first == self.last
    }

    /// The break position halfway between the first and the last, rounded down.
    fn middle(&self) -> usize {
        self.first.midpoint(self.last)
    }
}

/// Solves one-dimensional k-means exactly, and returns the end row (exclusive) of each of the `k`
/// classes. With fewer than `k` distinct values, each value is a class. Among tied optima, each
/// break is the highest.
///
/// `data` must be one float64 column in ascending order, with positive weights.
pub fn solve_1d_partition(engine: &Engine, data: Data, k: usize) -> Result<Vec<usize>> {
    let (Values::F64(values), 1) = (data.rows.values, data.rows.d) else {
        return Err(Error::InvalidInput(format!(
            "the values must be one float64 column, got {} columns or another type",
            data.rows.d
        )));
    };
    data.rows.require_finite()?;
    require!(k > 0, "the number of classes must be at least 1, got {k}");
    require!(values.is_sorted(), "the values must be sorted in ascending order");
    let zero_weight_count =
        data.weights.into_iter().flatten().filter(|&&weight| weight == 0.0).count();
    require!(zero_weight_count == 0, "the weights must be positive, but {zero_weight_count} are 0");
    let mut rows_before = allocate_zeroed::<u32>(values.len() + 1)?;
    let mut distinct_count = 1;
    for row in 1..values.len() {
        rows_before[distinct_count] = row as u32;
        distinct_count += usize::from(values[row - 1] < values[row]);
    }
    rows_before[distinct_count] = values.len() as u32;
    let sorted = SortedValues {
        values,
        weights: data.weights,
        rows_before: &rows_before[..=distinct_count],
    };

    let k = k.min(distinct_count);
    let core = sorted.exclude_isolated_ends(k);
    if core.len() < distinct_count {
        // Far values, such as no-data marks, would hide all other differences in rounding errors.
        let [start, end] = [core.start, core.end].map(|position| rows_before[position] as usize);
        let weights = data.weights.map(|weights| &weights[start..end]);
        let core_data = Data { rows: data.rows.slice(start..end), weights };
        let core_ends = solve_1d_partition(engine, core_data, k - (distinct_count - core.len()))?;
        let get_row = |position: usize| rows_before[position] as usize;
        let ends = (1..=core.start).map(get_row).chain(core_ends.iter().map(|end| start + end));
        return Ok(ends.chain((core.end + 1..=distinct_count).map(get_row)).collect());
    }

    if let Some(ends) = try_solve_by_penalty(engine, &sorted, k)? {
        return Ok(ends.into_iter().map(|end| rows_before[end] as usize).collect());
    }
    let mut search = BreakSearch::new(engine, &sorted, k);
    if !search.is_solved() {
        let prefix_sums = PrefixSums::new(engine, &sorted, RoundedArithmetic::new(&sorted))?;
        search.shrink_windows(&prefix_sums, false)?;
    }
    if !search.is_solved() {
        let prefix_sums = PrefixSums::new(engine, &sorted, ExactArithmetic::new(&sorted))?;
        search.shrink_windows(&prefix_sums, true)?;
    }
    // The highest breaks of several optima form an optimum too, as gains are supermodular.
    Ok(search.windows[1..].iter().map(|window| rows_before[window.last] as usize).collect())
}

struct BreakSearch<'a> {
    engine: &'a Engine,
    sorted: &'a SortedValues<'a>,
    /// For each of the k + 1 class boundaries, a range that contains its position in every optimum.
    windows: Vec<PositionRange>,
    /// Ascending, disjoint ranges that cover the windows. Each is one point of the dynamic program.
    ranges: Vec<PositionRange>,
}

impl<'a> BreakSearch<'a> {
    /// Starts the search for the breaks between `k` classes of `sorted`: each break may be at any
    /// feasible position, and the positions are grouped into at least 4k ranges if there are
    /// enough.
    fn new(engine: &'a Engine, sorted: &'a SortedValues, k: usize) -> Self {
        let end = sorted.rows_before.len() - 1;
        let inner_windows = (1..k).map(|j| PositionRange { first: j, last: end - k + j });
        let windows = [PositionRange::single(0)]
            .into_iter()
            .chain(inner_windows)
            .chain([PositionRange::single(end)])
            .collect();
        let ranges = vec![
            PositionRange::single(0),
            PositionRange { first: 1, last: end - 1 },
            PositionRange::single(end),
        ];
        let mut search = Self { engine, sorted, windows, ranges };
        // Fewer than 4k ranges would exclude nothing.
        while !search.is_solved() && search.is_relaxed() && search.ranges.len() < 4 * k {
            search.split_ranges();
        }
        search
    }

    /// Whether each class break has only one possible position left.
    fn is_solved(&self) -> bool {
        self.windows.iter().all(PositionRange::is_single)
    }

    /// Whether any range of break positions has more than one, so that the dynamic program gives
    /// only a bound on the optimum.
    fn is_relaxed(&self) -> bool {
        !self.ranges.iter().all(PositionRange::is_single)
    }

    /// Narrows the possible positions of each class break until only optimal ones remain, by
    /// alternately discarding and splitting ranges of positions. Unless `is_exact`, also stops once
    /// rounding errors prevent further progress.
    fn shrink_windows<A: Arithmetic>(
        &mut self,
        prefix_sums: &PrefixSums<A>,
        is_exact: bool,
    ) -> Result<()> {
        let mut best_gain = A::Gain::default();
        loop {
            let is_relaxed = self.is_relaxed();
            let is_within_error = self.prune_ranges(prefix_sums, &mut best_gain)?;
            if !is_relaxed || self.is_solved() || (is_within_error && !is_exact) {
                return Ok(());
            }
            self.split_ranges();
        }
    }

    /// Estimates the square root of the inertia of the values around the break positions `range`.
    /// That inertia bounds the error from treating the range as one position.
    fn estimate_relaxation_error(&self, range: PositionRange) -> f64 {
        let [min_value, max_value] =
            [range.first - 1, range.last].map(|position| self.sorted.value_after(position));
        let row_count =
            self.sorted.rows_before[range.last + 1] - self.sorted.rows_before[range.first - 1];
        ((max_value - min_value) * f64::from(row_count).sqrt()).min(f64::MAX)
    }

    /// Splits ranges of break positions at their middle, until no range's
    /// `estimate_relaxation_error` exceeds 1/8 of the current maximum.
    fn split_ranges(&mut self) {
        let errors = self
            .ranges
            .iter()
            .filter(|range| !range.is_single())
            .map(|&range| self.estimate_relaxation_error(range));
        let max_error = errors.fold(0.0, f64::max) / 8.0;
        let mut pending: Vec<PositionRange> = self.ranges.drain(..).rev().collect();
        while let Some(range) = pending.pop() {
            if range.is_single() || self.estimate_relaxation_error(range) <= max_error {
                self.ranges.push(range);
                continue;
            }
            let below = range.middle() - 1;
            let above = range.middle() + 1;
            let parts = [
                PositionRange { first: above, ..range },
                PositionRange::single(range.middle()),
                PositionRange { last: below, ..range },
            ];
            pending.extend(parts.into_iter().filter(|part| part.first <= part.last));
        }
    }

    /// The indices of those ranges of break positions in `self.ranges` that overlap `window`, the
    /// possible positions of one break.
    fn find_overlapping_ranges(&self, window: &PositionRange) -> Range<usize> {
        self.ranges.partition_point(|range| range.last < window.first)
            ..self.ranges.partition_point(|range| range.first <= window.last)
    }

    /// Runs the dynamic program forward and backward over the ranges of break positions, and
    /// discards for each break the ranges that no optimal partition can use. Updates `best_gain`,
    /// the highest Σ sum² / weight over the classes of a feasible partition so far. Returns whether
    /// the program's upper bound is within rounding error of it.
    fn prune_ranges<A: Arithmetic>(
        &mut self,
        prefix_sums: &PrefixSums<A>,
        best_gain: &mut A::Gain,
    ) -> Result<bool> {
        let k = self.windows.len() - 1;
        let is_relaxed = self.is_relaxed();
        let compute_point = |range: &PositionRange| match range.is_single() {
            true => prefix_sums.compute_prefix(range.first),
            false => prefix_sums.intersect_tangents(range.first, range.last),
        };
        let points: Vec<PrefixSum<A::Number>> = collect_vec(self.ranges.iter().map(compute_point))?;
        let compute_gain = |from: usize, to: usize| {
            prefix_sums.compute_gain(&points[from], &points[to], is_relaxed)
        };
        let mut index_ranges: Vec<_> =
            self.windows.iter().map(|window| self.find_overlapping_ranges(window)).collect();

        // The forward pass: layer j has the best gain of j classes that end in each range.
        let mut layers =
            vec![DpLayer { gains: vec![A::Gain::default()], predecessors: Vec::new() }];
        for j in 1..=k {
            let previous_gains = &layers[j - 1].gains;
            let from = index_ranges[j - 1].clone();
            let to = index_ranges[j].clone();
            layers.push(DpLayer::from_previous(
                self.engine,
                previous_gains,
                from,
                to,
                compute_gain,
            )?);
        }

        // Backtracks, with each break at the middle of its range, to get a feasible partition.
        let mut range_index = index_ranges[k].start;
        let mut end = prefix_sums.compute_prefix(self.windows[k].last);
        let mut feasible_gain = A::Gain::default();
        for j in (1..=k).rev() {
            range_index = layers[j].predecessors[range_index - index_ranges[j].start] as usize;
            let start = prefix_sums.compute_prefix(self.ranges[range_index].middle());
            (feasible_gain, end) =
                (feasible_gain + prefix_sums.compute_gain(&start, &end, is_relaxed), start);
        }
        if feasible_gain > *best_gain {
            *best_gain = feasible_gain;
        }
        let margin = prefix_sums.arithmetic.bound_error(ERRORS_PER_CLASS * k, is_relaxed);
        let is_within_error = layers[k].gains[0] <= best_gain.clone() + margin.clone();

        // The backward pass: the dynamic program from the last break, on mirrored indices.
        let last = points.len() - 1;
        let mut backward_gains = vec![margin];
        let mirror = |indices: &Range<usize>| last + 1 - indices.end..last + 1 - indices.start;
        for j in (1..k).rev() {
            let start = index_ranges[j].start;
            index_ranges[j].end = index_ranges[j].end.min(index_ranges[j + 1].end);
            let from = mirror(&index_ranges[j + 1]);
            let to = mirror(&index_ranges[j]);
            backward_gains =
                DpLayer::from_previous(self.engine, &backward_gains, from, to, |a, b| {
                    compute_gain(last - b, last - a)
                })?
                .gains;
            let gain_pairs = layers[j].gains.iter().zip(backward_gains.iter().rev());
            let may_be_optimal = |(forward, backward): (&A::Gain, &A::Gain)| {
                forward.clone() + backward.clone() >= *best_gain
            };
            let mut kept = gain_pairs
                .map(may_be_optimal)
                .enumerate()
                .filter_map(|(index, is_kept)| is_kept.then_some(index));
            let first_kept = kept.next().expect("an optimum passes through every window");
            let last_kept = kept.next_back().unwrap_or(first_kept);
            backward_gains = backward_gains
                [backward_gains.len() - 1 - last_kept..backward_gains.len() - first_kept]
                .to_vec();
            index_ranges[j] = start + first_kept..start + last_kept + 1;
        }
        self.retain_ranges(&index_ranges);
        Ok(is_within_error)
    }

    /// Restricts class break j to the positions in `self.ranges[index_ranges[j]]`, and drops the
    /// ranges of positions that no break can use.
    fn retain_ranges(&mut self, index_ranges: &[Range<usize>]) {
        let mut ranges = Vec::new();
        let mut copied_end = 0;
        for (j, indices) in index_ranges.iter().enumerate() {
            let min_position =
                j.checked_sub(1).map_or(0, |previous| self.windows[previous].first + 1);
            let window = &mut self.windows[j];
            window.first = window.first.max(self.ranges[indices.start].first).max(min_position);
            window.last = window.last.min(self.ranges[indices.end - 1].last);
            ranges.extend_from_slice(&self.ranges[indices.start.max(copied_end)..indices.end]);
            copied_end = indices.end;
        }
        self.ranges = ranges;
    }
}

/// One layer of the dynamic program. For each range of a window: the maximum gain of the classes
/// that end there, and the index of the range where the last of them starts.
struct DpLayer<G> {
    gains: Vec<G>,
    predecessors: Vec<u32>,
}

impl<G: Clone + Default + PartialOrd + std::ops::Add<Output = G>> DpLayer<G> {
    /// Extends the dynamic program by one class: returns, for each class end in `to`, the maximum
    /// total gain (Σ sum² / weight) and the class start in `from` that attains it. Both hold
    /// indices of ranges of break positions, and `from` must start no later than `to`.
    /// `previous_gains` has the totals for `from`, and `compute_gain(start, end)` is the gain of
    /// one class.
    ///
    /// The best predecessor never decreases as the end increases. So the ends are solved by
    /// repeated halving, each searching only between the predecessors of its two solved neighbors.
    fn from_previous(
        engine: &Engine,
        previous_gains: &[G],
        from: Range<usize>,
        to: Range<usize>,
        compute_gain: impl Fn(usize, usize) -> G,
    ) -> Result<Self> {
        let mut gains = collect_vec(std::iter::repeat_n(G::default(), to.len()))?;
        let mut predecessors = allocate_zeroed::<u32>(to.len())?;
        let mut evaluation_count = 0;
        for step in (0..=to.len().ilog2()).rev().map(|level| 1 << level) {
            for index in (step - 1..to.len()).step_by(2 * step) {
                engine.check_interrupt()?;
                let end = to.start + index;
                let min_predecessor =
                    index.checked_sub(step).map_or(from.start, |left| predecessors[left] as usize);
                let max_predecessor =
                    predecessors.get(index + step).map_or(from.end - 1, |&right| right as usize);
                let compute_total = |predecessor: usize| {
                    previous_gains[predecessor - from.start].clone()
                        + compute_gain(predecessor, end)
                };
                let mut best_total = compute_total(min_predecessor);
                let mut best_predecessor = min_predecessor;
                for predecessor in min_predecessor + 1..=max_predecessor.min(end) {
                    let total = compute_total(predecessor);
                    if total > best_total {
                        (best_total, best_predecessor) = (total, predecessor);
                    }
                }
                evaluation_count += max_predecessor.min(end) + 1 - min_predecessor;
                (gains[index], predecessors[index]) = (best_total, best_predecessor as u32);
            }
        }
        engine.counters.float64_distances.add(evaluation_count);
        Ok(Self { gains, predecessors })
    }
}
