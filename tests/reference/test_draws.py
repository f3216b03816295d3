"""The counter-based random number generator against published outputs."""

from pykmeans.reference.draws import draw_uniform


def test_the_counter_based_generator_is_splitmix64():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert [draw_uniform(0, 0, index) for index in range(3)] == [
        (bits >> 11) / 2**53 for bits in published
    ]
