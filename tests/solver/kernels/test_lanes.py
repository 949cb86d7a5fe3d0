"""The SIMD values are built on Numba's internals, so each operation is checked against NumPy."""

import numpy as np
import pytest
from numba.core.errors import TypingError

from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, filled, floor, load, maximum, minimum, sqrt, store

LENGTHS = [1, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH + 5]


@kernel
def operations(sides, found):
    for start in range(0, sides.shape[1], WIDTH):
        x, y = load(sides, 0, start), load(sides, 1, start)
        # The last row first, so that a store which ran past its row's end would spoil the next.
        store(found, 10, start, filled(7.0))
        store(found, 9, start, 1 / x)
        store(found, 8, start, 3 - x)
        store(found, 7, start, floor(y))
        store(found, 6, start, sqrt(x))
        store(found, 5, start, minimum(y, 0.5))
        store(found, 4, start, maximum(x, y))
        store(found, 3, start, x / y)
        store(found, 2, start, x * y)
        store(found, 1, start, x - y)
        x += y
        store(found, 0, start, x)


@kernel
def last_lanes(rows, found):
    store(found, 0, 0, load(rows, 0, rows.shape[1] // WIDTH * WIDTH))


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(("given", "kept"), [("f4", "f4"), ("f8", "f8"), ("f4", "f8"), ("f8", "f4")])
def test_each_operation_gives_numpys_bits_and_writes_only_its_row(length, given, kept):
    x, y = sides = np.random.default_rng(length).uniform([[0.1], [-3]], 3, (2, length)).astype(given)
    found = np.full((12, length), -1, kept)
    operations(sides, found)
    arithmetic = [x + y, x - y, x * y, x / y, np.maximum(x, y), np.minimum(y, 0.5), np.sqrt(x), np.floor(y)]
    expected = [*arithmetic, 3 - x, 1 / x, np.full(length, 7), np.full(length, -1)]
    np.testing.assert_array_equal(found, np.array(expected).astype(kept))


@pytest.mark.parametrize("length", LENGTHS)
def test_lanes_past_the_end_of_a_row_are_zero(length):
    found = np.full((1, WIDTH), np.nan)
    last_lanes(np.ones((2, length)), found)
    np.testing.assert_array_equal(found[0], np.arange(WIDTH) < length % WIDTH)


def test_an_array_whose_rows_are_not_contiguous_is_refused():
    with pytest.raises(TypingError):
        last_lanes(np.ones((WIDTH, 2)).T, np.zeros((1, WIDTH)))
