"""Turns the values of several variables into one index of a table."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.bitpack import PackedRows, SmallInts, rows_and_bits, weighted_sums
from nearsight.kernels import Indices, ShortestIndices
from nearsight.specs import Variable


def state_indices(variables: Sequence[Variable], values: SmallInts) -> Indices:
    """An index for each copy of [variable, copy], the last variable fastest."""
    return mixed_radix(values, place_values(*[each.size for each in variables]))


@functools.cache
def place_values(*sizes: int) -> Indices:
    return np.cumprod([1, *sizes[:0:-1]])[::-1].astype(np.uint32)


def mixed_radix(
    values: PackedRows | NDArray[Any],
    strides: ShortestIndices,
    rows: ShortestIndices | None = None,
    width: int = 0,
) -> ShortestIndices:
    """rows × width + Σ value × stride, for each copy, in the type of the strides."""
    base = strides[:0] if rows is None else rows
    return weighted_sums(*rows_and_bits(values), strides, base, width, 0, values.shape[-1])
