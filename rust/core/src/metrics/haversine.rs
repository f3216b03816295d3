//! Great-circle distances: the angles between unit vectors of three columns.

use std::f64::consts::PI;

use fearless_simd::{f64x8, prelude::*};

use crate::kernel::row_tile::{TileColumn, iter_tile_offsets, load_lanes, store_lanes};
use crate::runtime::simd::{Isa, with_simd};

/// The ratio of an angle to its chord c, 2 asin(c / 2) / c, as a polynomial in c², highest degree
/// first. It interpolates at 0 and at 16 Chebyshev nodes of [0, 2], where its relative error is
/// below 3e-15.
const ANGLE_PER_CHORD: [f64; 17] = [
    9.783926800641314e-11,
    -1.1456847778005248e-9,
    6.4407227944145975e-9,
    -2.172420148619856e-8,
    5.0104643566561584e-8,
    -7.799574334425879e-8,
    9.997652864230791e-8,
    -3.957399863000203e-8,
    2.2246226714378695e-7,
    8.326782499249339e-7,
    4.242262215146871e-6,
    2.1846715269875542e-5,
    0.00011867959634202271,
    0.0006975446353021317,
    0.004687500000178587,
    0.04166666666666597,
    1.0,
];

/// Writes the angles between the unit vectors of a tile, given as its three `columns`, and the unit
/// vector `points[i]` to `out[i]`.
pub fn write_angles(isa: Isa, columns: &[TileColumn], points: &[[f64; 3]], out: &mut [TileColumn]) {
    with_simd!(isa, |simd| for (point, lanes) in points.iter().zip(out) {
        for offset in iter_tile_offsets() {
            // The squared chords to the point and to its antipode.
            let mut to_point = f64x8::splat(simd, 0.0);
            let mut to_antipode = to_point;
            for column in 0..3 {
                let x = load_lanes(simd, &columns[column], offset);
                let (difference, sum) = (x - point[column], x + point[column]);
                to_point = difference.mul_add(difference, to_point);
                to_antipode = sum.mul_add(sum, to_antipode);
            }
            // The longer chord is ill-conditioned: near 2 it barely changes with the angle.
            let angle = convert_to_angle(simd, to_point.min(to_antipode));
            let supplement = f64x8::splat(simd, PI) - angle;
            store_lanes(to_point.simd_le(to_antipode).select(angle, supplement), lanes, offset);
        }
    });
}

/// The angle whose chord has the square `squared_chord`, which must be from 0 to 2.
#[inline(always)]
fn convert_to_angle<S: Simd>(simd: S, squared_chord: f64x8<S>) -> f64x8<S> {
    // The even and the odd powers are two dependency chains of half the length.
    let fourth_power = squared_chord * squared_chord;
    let mut even = f64x8::splat(simd, ANGLE_PER_CHORD[0]);
    let mut odd = f64x8::splat(simd, ANGLE_PER_CHORD[1]);
    for index in 1..8 {
        even = even.mul_add(fourth_power, ANGLE_PER_CHORD[2 * index]);
        odd = odd.mul_add(fourth_power, ANGLE_PER_CHORD[2 * index + 1]);
    }
    even = even.mul_add(fourth_power, ANGLE_PER_CHORD[16]);
    odd.mul_add(squared_chord, even) * squared_chord.sqrt()
}
