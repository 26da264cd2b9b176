"""Turns the values of several variables into one index of a table."""

import functools
from collections.abc import Sequence

import numpy as np

from nearsight.errors import ProtocolError
from nearsight.kernels import BLOCK, Indices, kernel
from nearsight.protocol.bitpack import SmallInts
from nearsight.specs import Variable

NO_ROWS = np.zeros(0, np.uint32)


def state_indices(variables: Sequence[Variable], values: SmallInts) -> Indices:
    """An index for each copy of [variable, copy], the last variable fastest."""
    return mixed_radix(values, place_values(*[each.size for each in variables]), NO_ROWS, 0)


@functools.cache
def place_values(*sizes: int) -> Indices:
    return np.cumprod([1, *sizes[:0:-1]])[::-1].astype(np.uint32)


@kernel
def mixed_radix(values: SmallInts, strides: Indices, rows: Indices, width: int) -> Indices:
    """rows × width + Σ value × stride. Taking three values a pass saves most memory traffic."""
    if len(values) < len(strides):
        raise ProtocolError("a view has fewer agents than the table was made for")
    everything, last = np.empty(values.shape[1], np.uint32), len(strides) - 1
    for start in range(0, len(everything), BLOCK):
        numbers, base = everything[start : start + BLOCK], rows[start:]
        for first in range(0, len(strides), 3):
            a, b = values[first, start:], values[min(first + 1, last), start:]
            c, x = values[min(first + 2, last), start:], strides[first]
            y = strides[first + 1] if first + 1 <= last else np.uint32(0)
            z = strides[first + 2] if first + 2 <= last else np.uint32(0)
            for copy in range(len(numbers)):
                so_far = numbers[copy] if first else base[copy] * np.uint32(width) if width else 0
                numbers[copy] = np.uint32(so_far) + x * a[copy] + y * b[copy] + z * c[copy]
    return everything
