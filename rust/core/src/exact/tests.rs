//! The vectorized sums and means agree with big-integer arithmetic.

use proptest::num::f64 as any_f64;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::data::dataset::Data;
use crate::data::rows::{Matrix, Values};
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::{ClusterSums, Move};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Precision;
use crate::runtime::engine::{Engine, Overrides};
use crate::runtime::simd::Isa;

/// Mostly values that take the fast path, including neighbors of 1 that cause rounding ties.
fn generate_typical_float() -> impl Strategy<Value = f64> {
    prop_oneof![
        20 => (-1.0..1.0, -70..70).prop_map(|(x, exponent): (f64, _)| x * 2f64.powi(exponent)),
        20 => (0..4).prop_map(|ulps| 1.0 + f64::from(ulps) * f64::EPSILON),
        1 => any_f64::POSITIVE | any_f64::NEGATIVE
            | any_f64::NORMAL | any_f64::SUBNORMAL | any_f64::ZERO,
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sums_and_means_are_exact(
        rows in prop::collection::vec((generate_typical_float(), generate_typical_float()), 1..40),
        is_weighted: bool,
    ) {
        let (values, weights): (Vec<f64>, Vec<f64>) = rows
            .into_iter()
            .map(|(x, weight)| (x, if is_weighted { weight.abs().max(5e-324) } else { 1.0 }))
            .unzip();
        // Σ w·x^order
        let compute_moment = |order| -> Dyadic {
            let compute_term = |(&x, &weight): (&f64, &f64)| {
                (0..order).fold(Dyadic::from(weight), |term, _| term * x)
            };
            values.iter().zip(&weights).map(compute_term).sum()
        };
        let expected_mean = compute_moment(1).divide_rounded(&compute_moment(0), Precision::Double);
        let matrix = Matrix::new(Values::F64(&values), 1).unwrap();
        let data = Data::new(matrix, is_weighted.then_some(&weights[..])).unwrap();
        for isa in Isa::detect_available() {
            let engine = Engine::new(isa, Overrides::default());
            prop_assert_eq!(compute_sum_of_squares(&engine, &data).unwrap(), compute_moment(2));
            let sums = ClusterSums::new(&engine, matrix.shape(), 1);
            sums.add_all_rows(&data, &vec![0; values.len()]).unwrap();
            let mut mean = [[0.0; 8]];
            prop_assert!(sums.write_mean_if_stale(0, &mut mean));
            prop_assert_eq!(mean[0][0], expected_mean);
        }
    }

    #[test]
    fn unweighted_sums_are_exact_after_moves(
        mantissas in prop::collection::vec((-1.0..1.0f64, 0.0..1.0f64), 160..800),
        (d, top_exponent, exponent_range) in (1..20usize, -220..220, prop_oneof![0..8, 0..200]),
        is_float32: bool,
    ) {
        let scale_value = |&(x, fraction): &(f64, f64)| {
            let x = if is_float32 { f64::from(x as f32) } else { x };
            x * 2f64.powi(top_exponent - (fraction * f64::from(exponent_range)) as i32)
        };
        let n = mantissas.len() / d / 8 * 8;
        let values: Vec<f64> = mantissas[..n * d].iter().map(scale_value).collect();
        let data = Data::new(Matrix::new(Values::F64(&values), d).unwrap(), None).unwrap();
        let moves: Vec<_> = (0..n).step_by(3).map(|row| Move::single(row, 0, 1)).collect();
        let sum_column = |column: usize| -> Dyadic {
            (0..n).filter(|row| row % 3 != 0).map(|row| Dyadic::from(values[row * d + column])).sum()
        };
        let sum_of_squares: Dyadic = values.iter().map(|&x| Dyadic::from(x) * x).sum();
        for isa in Isa::detect_available() {
            let engine = Engine::new(isa, Overrides::default());
            prop_assert_eq!(&compute_sum_of_squares(&engine, &data).unwrap(), &sum_of_squares);
            let sums = ClusterSums::new(&engine, data.rows.shape(), 2);
            sums.add_all_rows(&data, &vec![0; n]).unwrap();
            sums.apply_moves(&data, &moves).unwrap();
            prop_assert_eq!(sums.column_sums(0), (0..d).map(sum_column).collect::<Vec<_>>());
        }
    }
}
