"""Turns the values of several variables into one index of a table."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.bitpack import PackedRows, SmallInts, rows_and_bits, weighted_sums
from nearsight.kernels import Indices
from nearsight.specs import Variable

NO_ROWS = np.zeros(0, np.uint32)


def state_indices(variables: Sequence[Variable], values: SmallInts) -> Indices:
    """An index for each copy of [variable, copy], the last variable fastest."""
    return mixed_radix(values, place_values(*[each.size for each in variables]))


@functools.cache
def place_values(*sizes: int) -> Indices:
    return np.cumprod([1, *sizes[:0:-1]])[::-1].astype(np.uint32)


def mixed_radix(
    values: PackedRows | NDArray[Any], strides: Indices, rows: Indices = NO_ROWS, width: int = 0
) -> Indices:
    """rows × width + Σ value × stride, for each copy."""
    return weighted_sums(*rows_and_bits(values), strides, rows, width, 0, values.shape[-1])
