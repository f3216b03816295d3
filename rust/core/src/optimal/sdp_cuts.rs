//! The linear constraints of the semidefinite relaxation. A partition is the matrix Z with Zᵢⱼ =
//! sᵢsⱼ·Yᵢⱼ, where s holds the square roots of the weights, and Yᵢⱼ is the reciprocal of the weight
//! of the cluster that holds both points, or 0 if they are in different clusters.

use crate::error::{Result, require};
use crate::runtime::engine::Engine;

/// `[i, j, h]` is the inequality Yᵢⱼ + Yᵢₕ ≤ Yᵢᵢ + Yⱼₕ, or Yᵢⱼ ≤ Yᵢᵢ if h = j.
pub type Cut = [u32; 3];

/// The unit normal vector of a cut, in the space of symmetric matrices.
struct CutNormal {
    /// Row-major offsets in the upper triangle. The first is on the diagonal; each other one
    /// represents two symmetric entries.
    indices: [u32; 4],
    coefficients: [f64; 4],
}

impl CutNormal {
    /// Builds the unit normal of the inequality `cut`: the offsets of its four matrix entries, and
    /// their coefficients, scaled by `sqrt_weights`.
    fn new(cut: Cut, sqrt_weights: &[f64]) -> Self {
        let [i, j, h] = cut;
        let n = sqrt_weights.len() as u32;
        let pairs = [(i, i), (i, j), (i, h), (j, h)];
        let triangle_factor = f64::from(j != h);
        let mut factors = [-1.0, 1.0, triangle_factor, -triangle_factor];
        for (factor, (a, b)) in factors.iter_mut().zip(pairs) {
            *factor /= sqrt_weights[a as usize] * sqrt_weights[b as usize];
        }
        let norm = ((factors[0].powi(2) + factors.iter().map(|x| x * x).sum::<f64>()) / 2.0).sqrt();
        Self {
            indices: pairs.map(|(a, b)| a.min(b) * n + a.max(b)),
            coefficients: factors.map(|x| x / norm),
        }
    }

    /// The signed amount by which `matrix`, with its negative entries set to 0, violates this
    /// inequality. It is negative if the inequality holds strictly.
    #[inline(always)]
    fn compute_violation(&self, matrix: &[f64]) -> f64 {
        let term = |index: usize| {
            self.coefficients[index] * clamp_nonnegative(matrix[self.indices[index] as usize])
        };
        (term(0) + term(1)) + (term(2) + term(3))
    }

    /// Adds `multiplier` times this inequality's unit normal to the upper triangle of `matrix`.
    #[inline(always)]
    fn add_to(&self, matrix: &mut [f64], multiplier: f64) {
        for index in 0..4 {
            let factor = if index == 0 { multiplier } else { 0.5 * multiplier };
            matrix[self.indices[index] as usize] += factor * self.coefficients[index];
        }
    }
}

/// Returns `value` if it is positive, and otherwise 0, also for NaN.
#[inline(always)]
fn clamp_nonnegative(value: f64) -> f64 {
    if value > 0.0 { value } else { 0.0 }
}

/// The set of symmetric n × n matrices that have no negative entry and satisfy a list of cuts.
pub struct Polyhedron {
    n: usize,
    normals: Vec<CutNormal>,
}

impl Polyhedron {
    /// Creates the set of nonnegative symmetric matrices that satisfy the inequalities `cuts`.
    /// `sqrt_weights` has one entry per matrix row. Fails for an invalid cut, or above 65,535 rows.
    pub fn new(sqrt_weights: &[f64], cuts: &[Cut]) -> Result<Self> {
        let n = sqrt_weights.len();
        require!(n < 1 << 16, "the relaxation takes at most 65,535 points, got {n}");
        for cut @ &[i, j, h] in cuts {
            require!(
                i != j && i != h && (i.max(j).max(h) as usize) < n,
                "cut {cut:?} needs indices below {n}, with the first distinct from the others"
            );
        }
        Ok(Self { n, normals: cuts.iter().map(|&cut| CutNormal::new(cut, sqrt_weights)).collect() })
    }

    /// Fails unless each of `matrices` has n × n entries and `multipliers` has one per inequality.
    fn require_shapes(&self, matrices: &[&[f64]], multipliers: &[f64]) -> Result<()> {
        let n = self.n;
        let cut_count = self.normals.len();
        for matrix in matrices {
            require!(
                matrix.len() == n * n,
                "a matrix has {} entries, expected {n} × {n}",
                matrix.len()
            );
        }
        require!(
            multipliers.len() == cut_count,
            "`multipliers` has length {}, expected {cut_count} (one per cut)",
            multipliers.len()
        );
        Ok(())
    }

    /// Adds the unit normal of each inequality (cut), times its Lagrange multiplier, to the upper
    /// triangle of `matrix`.
    pub fn add_cuts(&self, matrix: &mut [f64], multipliers: &[f64]) -> Result<()> {
        self.require_shapes(&[matrix], multipliers)?;
        self.normals
            .iter()
            .zip(multipliers)
            .for_each(|(cut, &multiplier)| cut.add_to(matrix, multiplier));
        Ok(())
    }

    /// One ADMM step. Projects 2·`spectral` − `state` − `costs` onto the polyhedron, and adds
    /// `step_size` × (projection − `spectral`) to `state`. The upper triangle of `projected`
    /// receives the projection before its negative entries are set to 0.
    ///
    /// The projection is `sweep_count` sweeps of Hildreth's method, which start from the previous
    /// step's `multipliers` and update them.
    pub fn run_projection_step(
        &self,
        [spectral, costs]: [&[f64]; 2],
        [state, projected, multipliers]: [&mut [f64]; 3],
        sweep_count: usize,
        step_size: f64,
    ) -> Result<()> {
        self.require_shapes(&[spectral, costs, state, projected], multipliers)?;
        let n = self.n;
        let upper_rows = (0..n).map(|i| i * n + i..i * n + n);
        for row in upper_rows.clone() {
            let inputs =
                spectral[row.clone()].iter().zip(&state[row.clone()]).zip(&costs[row.clone()]);
            for (entry, ((spectral, state), cost)) in projected[row].iter_mut().zip(inputs) {
                *entry = 2.0 * spectral - state - cost;
            }
        }
        for (cut, &multiplier) in self.normals.iter().zip(&*multipliers) {
            cut.add_to(projected, -multiplier);
        }
        for _ in 0..sweep_count {
            for (cut, multiplier) in self.normals.iter().zip(&mut *multipliers) {
                let updated = clamp_nonnegative(*multiplier + cut.compute_violation(projected));
                cut.add_to(projected, std::mem::replace(multiplier, updated) - updated);
            }
        }
        for (i, row) in upper_rows.enumerate() {
            for (j, index) in (i..).zip(row) {
                state[index] += step_size * (clamp_nonnegative(projected[index]) - spectral[index]);
                state[j * n + i] = state[index];
            }
        }
        Ok(())
    }
}

/// Returns up to `max_cuts` pair and triangle inequalities (cuts) that `z`, a solution of the
/// semidefinite relaxation, violates most, each by more than `min_violation` × |Yᵢᵢ|. For each i
/// and j only the most violated cut is a candidate, which distributes the cuts over the matrix.
pub fn separate_cuts(
    engine: &Engine,
    z: &[f64],
    sqrt_weights: &[f64],
    min_violation: f64,
    max_cuts: usize,
) -> Result<Vec<Cut>> {
    let n = sqrt_weights.len();
    require!(z.len() == n * n, "`z` has {} entries, expected {n} × {n}", z.len());
    let violated = engine.map_ranges(n, n * n / 8, |apexes| {
        let mut violated = Vec::new();
        let inverse_sqrt_weights: Vec<f64> = sqrt_weights.iter().map(|root| 1.0 / root).collect();
        let y =
            |a: usize, b: usize| z[a * n + b] * inverse_sqrt_weights[a] * inverse_sqrt_weights[b];
        for i in apexes {
            let y_ii = y(i, i);
            let threshold = min_violation * y(i, i).abs();
            let mut neighbors: Vec<(f64, usize)> = (0..n)
                .map(|j| (y(i, j), j))
                .filter(|&(y_ij, j)| j != i && y_ij > threshold)
                .collect();
            neighbors.sort_unstable_by(|(left, _), (right, _)| right.total_cmp(left));
            for (rank, &(y_ij, j)) in neighbors.iter().enumerate() {
                let mut max_violation = threshold.max(y_ij - y_ii);
                let mut best_h = j;
                for &(y_ih, h) in &neighbors[..rank] {
                    if y_ij + y_ih - y_ii <= max_violation {
                        break;
                    }
                    let violation = y_ij + y_ih - y_ii - clamp_nonnegative(y(j, h));
                    if violation > max_violation {
                        (max_violation, best_h) = (violation, h);
                    }
                }
                if max_violation > threshold {
                    let cut = [i, j.min(best_h), j.max(best_h)].map(|index| index as u32);
                    violated.push((max_violation / y_ii.abs(), cut));
                }
            }
        }
        Ok(violated)
    })?;
    let mut violated = violated.concat();
    if violated.len() > max_cuts {
        violated.select_nth_unstable_by(max_cuts, |(left, _), (right, _)| right.total_cmp(left));
    }
    Ok(violated.into_iter().take(max_cuts).map(|(_, cut)| cut).collect())
}
