"""Turns the values of several variables into one index of a table."""

import functools
import math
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


class Numbering:
    """Numbers the values of a view's variables, or of its actions, given as [slot, variable].

    Agents are ordered by id, so that all who see the same break ties the same way.
    """

    def __init__(self, agents: NDArray[np.int16], sizes: NDArray[Any], index: type) -> None:
        order, strides = np.argsort(agents), np.empty(sizes.shape, np.uint32)
        strides[order] = place_values(*sizes[order].ravel().tolist()).reshape(sizes.shape)
        self.strides: ShortestIndices = (strides * (sizes > 1)).ravel().astype(index)
        """A variable with a single value has none, whatever it is sent."""
        self.count: int = math.prod(sizes.ravel().tolist())
        self._sizes = sizes.ravel()

    def values_of(self, variable: int) -> NDArray[np.int64]:
        """For each number, the value that it gives to one variable."""
        stride, size = int(self.strides[variable]), int(self._sizes[variable])
        return np.arange(self.count) // max(stride, 1) % size

    def within(self, narrower: "Numbering") -> NDArray[np.int64]:
        """For each number, that of its nearer slots alone. Slots go by distance."""
        parts = (self.values_of(n) * stride for n, stride in enumerate(narrower.strides.tolist()))
        return sum(parts, np.zeros(self.count, np.int64))
