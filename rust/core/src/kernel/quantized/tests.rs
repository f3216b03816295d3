//! Checks that the filter's interval contains the exact distance, on every instruction set.

use fearless_simd::{i32x16, prelude::*};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::data::centers::Centers;
use crate::data::rows::{Matrix, Values};
use crate::exact::distance::compute_exact_distance;
use crate::kernel::quantized::center_lanes::compute_panel_dots;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::error_bound::{BoundWidth, QuantizationStats, compute_lower_bound};
use crate::kernel::quantized::frame::Frame;
use crate::kernel::quantized::panel::Panel;
use crate::kernel::quantized::row_lanes::{BOUNDS_PADDING, compute_tile_bounds};
use crate::kernel::quantized::rows::{QuantizedRows, with_quantized_kernel};
use crate::kernel::quantized::tile::gather_tile;
use crate::numeric::dyadic::Dyadic;
use crate::runtime::engine::{Engine, Overrides, QuantizationWidth};
use crate::runtime::simd::{Isa, with_simd};

const POINT_COUNT: usize = 6;

fn assert_bounds_contain_distances(
    engine: &Engine,
    width: QuantizationWidth,
    rows: Matrix,
    frame: Frame,
) {
    let quantized = QuantizedRows::uncached(engine, rows, frame, width).unwrap();
    let quantizer = quantized.quantizer();
    let mut buffer = Vec::new();
    let centers = Centers::new(&rows).unwrap();
    let indices: Vec<u32> = (0..POINT_COUNT as u32).collect();
    let mut quantized_centers = QuantizedCenters::new(&quantizer, POINT_COUNT).unwrap();
    quantized_centers.update(engine, &quantizer, &centers.as_matrix(), |_| true).unwrap();
    let panel = &mut Panel::new(&quantizer, &indices).unwrap();
    panel.update(&quantized_centers, |_| true);
    let quads = quantized.load_block(0..POINT_COUNT, &mut buffer).unwrap();
    let mut tile = vec![[[0; 16]; 4]; quantizer.stride()];
    let mut tile_bounds = [[0.0; 16]; POINT_COUNT + BOUNDS_PADDING];
    with_simd!(engine.isa, |simd| gather_tile(simd, quads, &indices, false, &mut tile));
    compute_tile_bounds(&quantized, [&tile, &[]], &quantized_centers, &indices, &mut tile_bounds);
    for row in 0..POINT_COUNT {
        let stats = QuantizationStats::from_quad(quads[row * quantizer.stride()]);
        let lower_bounds = with_quantized_kernel!(quantized, |simd, IS_INT8| {
            let mut dots = [[i32x16::splat(simd, 0); 2]; 16];
            compute_panel_dots::<_, IS_INT8>(simd, quads, &indices, panel, &mut dots);
            *compute_lower_bound(dots[row][0], &stats.splat(simd), &panel.load_stats(simd, 0))
        });
        for center in 0..POINT_COUNT {
            assert_eq!(tile_bounds[center][row], lower_bounds[center]);
            let exact =
                compute_exact_distance(engine, &rows, row, centers.center(center)).into_dyadic();
            let exact = exact * quantized.frame.scale * quantized.frame.scale;
            assert!(Dyadic::from(f64::from(lower_bounds[center])) <= exact);
            let bound_width = BoundWidth::new(rows.d)
                .compute_width((stats.norm, stats.error), panel.norm_and_error(center));
            let upper = f64::from(lower_bounds[center] + bound_width);
            assert!(stats.is_out_of_range() || !upper.is_finite() || exact <= Dyadic::from(upper));
        }
    }
}

/// Generates `d` and the values of `POINT_COUNT` points. Values that quantize exactly test the
/// float32 roundings alone. Values that are all almost half a step off in the same direction make
/// the Cauchy-Schwarz bound tight.
fn generate_points() -> impl Strategy<Value = (usize, Vec<f64>)> {
    let generate_point = |d: usize| {
        let fraction = prop_oneof![Just(0.0), Just(0.499), Just(-0.499), -0.5..0.5];
        let steps = prop_oneof![
            prop::collection::vec(-126..127, d),
            (-126..127).prop_map(move |step| vec![step; d]),
        ];
        let exponent = prop_oneof![8 => Just(0), 2 => -3..3, 2 => -45..45, 1 => -500..500];
        (steps, fraction, exponent, 1.0..2.0).prop_map(
            |(steps, fraction, exponent, scale): (_, f64, _, f64)| {
                let tail = steps.into_iter().skip(1).map(|step| f64::from(step) + fraction);
                [127.0]
                    .into_iter()
                    .chain(tail)
                    .map(|value| value * scale * 2f64.powi(exponent))
                    .collect::<Vec<_>>()
            },
        )
    };
    prop_oneof![1..40usize, Just(700)].prop_flat_map(move |d| {
        prop::collection::vec(generate_point(d), POINT_COUNT)
            .prop_map(move |points| (d, points.concat()))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bounds_contain_the_exact_distance((d, values) in generate_points(), is_centered: bool) {
        let values_f32: Vec<f32> = values.iter().map(|x| x.clamp(-3e38, 3e38) as f32).collect();
        let zeros = vec![0.0; d];
        for values in [Values::F64(&values), Values::F32(&values_f32)] {
            let rows = Matrix::new(values, d).unwrap();
            let frame_rows =
                if is_centered { rows } else { Matrix::new(Values::F64(&zeros), d).unwrap() };
            for isa in Isa::detect_available() {
                for width in [QuantizationWidth::Int8, QuantizationWidth::Int16] {
                    let engine = Engine::new(isa, Overrides::default());
                    let frame = Frame::from_rows(&frame_rows);
                    assert_bounds_contain_distances(&engine, width, rows, frame);
                }
            }
        }
    }
}
