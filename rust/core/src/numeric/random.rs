//! A counter-based random generator (SplitMix64), so that any thread can compute any draw.

use crate::numeric::dyadic::power_of_two;

/// Returns output number `round` × 2^32 + `index` of SplitMix64 seeded with `key`.
pub fn draw_bits(key: u64, round: u64, index: usize) -> u64 {
    let counter = (round << 32).wrapping_add(index as u64 + 1);
    let mut bits = key.wrapping_add(counter.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Returns a uniform float in [0, 1), from the top 53 bits of `draw_bits(key, round, index)`.
pub fn draw_uniform(key: u64, round: u64, index: usize) -> f64 {
    (draw_bits(key, round, index) >> 11) as f64 * power_of_two(-53)
}

/// Returns ⌊`uniform` × `count`⌋ exactly, for a `uniform` in [0, 1) that is a multiple of 2^-53.
pub fn scale_to_index(count: usize, uniform: f64) -> usize {
    ((u128::from((uniform * power_of_two(53)) as u64) * count as u128) >> 53) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_match_the_published_splitmix64_sequence() {
        let expected = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
        assert_eq!([0, 1, 2].map(|index| draw_bits(0, 0, index)), expected);
        assert_eq!(draw_bits(1_234_567, 0, 0), 6_457_827_717_110_365_317);
        assert_eq!(draw_uniform(0, 0, 0), (expected[0] >> 11) as f64 / 2f64.powi(53));
    }

    #[test]
    fn each_round_advances_the_sequence_by_2_to_the_32() {
        assert_eq!(draw_bits(7, 3, 5), draw_bits(7, 0, (3 << 32) + 5));
    }

    #[test]
    fn index_is_the_floor_of_the_unrounded_product() {
        assert_eq!(
            [0.0, 0.5, 1f64.next_down()].map(|uniform| scale_to_index(10, uniform)),
            [0, 5, 9]
        );
        // The float nearest to 2/3 is below it, but its float64 product with 3 rounds up to 2.
        assert_eq!(scale_to_index(3, 2.0 / 3.0), 1);
    }
}
