"""Runs a library of test/readers/Inputs/large.kiln on a target, past 2^31 elements."""

import sys

import kiln
import numpy as np

library = kiln.load(sys.argv[1], target=sys.argv[2])
ROWS, COLUMNS = 2**16 + 3, 2**15 + 1
COUNT = ROWS * COLUMNS
places = np.array([0, 2**31 - 1, 2**31, 2**31 + 1, COUNT - 1])
marks = np.array([1, 2, 3, 200, 5], np.uint8)
rows, columns = np.divmod(places, COLUMNS)
flat = np.zeros(COUNT, np.uint8)
flat[places] = marks
table = flat.reshape(ROWS, COLUMNS)


def expect_only(got, where, want):
    assert np.array_equal(got[where], want), got[where]
    assert np.count_nonzero(got) == len(want)


assert library.total(flat) == 211
assert library.peak(flat) == 2**31 + 1
assert np.array_equal(library.gather(flat, places), marks)
assert np.array_equal(library.row_sums(table), np.bincount(rows, marks, ROWS))
assert np.array_equal(library.column_sums(table), np.bincount(columns, marks, COLUMNS))

out = np.full(COUNT, 0xA5, np.uint8)
library.reverse(flat, y=out)
expect_only(out, COUNT - 1 - places, marks)
library.transpose(table, y=out.reshape(COLUMNS, ROWS))
expect_only(out, columns * ROWS + rows, marks)
library.scatter(out, columns * ROWS + rows)
expect_only(out, columns * ROWS + rows, marks + 1)
library.negate(out.reshape(COLUMNS, ROWS), 3)
expect_only(out, columns * ROWS + rows, -(marks + 1))
