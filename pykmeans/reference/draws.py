"""A counter-based random generator: each draw is a pure function of a key and a position."""

from fractions import Fraction


def draw_bits(key: int, round_index: int, index: int) -> int:
    """Return 64 random bits: output `round_index` × 2³² + `index` of SplitMix64 seeded by `key`."""
    state = (key + ((round_index << 32) + index + 1) * 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def draw_uniform(key: int, round_index: int, index: int) -> float:
    """Return a uniform float in [0, 1), made of the top 53 bits of `draw_bits`."""
    return (draw_bits(key, round_index, index) >> 11) / 2**53


def scale_to_index(count: int, uniform: float) -> int:
    """Map `uniform` in [0, 1) to an index below `count`: ⌊uniform × count⌋, computed exactly."""
    return int(Fraction(uniform) * count)
