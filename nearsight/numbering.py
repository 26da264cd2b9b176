"""Several small numbers as one, for indexing a table."""

import functools
from collections.abc import Sequence

import numpy as np

from nearsight.description import Variable
from nearsight.digits import Digits
from nearsight.errors import ProtocolError
from nearsight.kernels import BLOCK, Indices, kernel

NO_ROWS = np.zeros(0, np.uint32)


def state_numbers(variables: Sequence[Variable], values: Digits) -> Indices:
    """Number the values of [variable, copy], the last variable fastest."""
    return number(values, place_values(*[each.size for each in variables]), NO_ROWS, 0)


@functools.cache
def place_values(*sizes: int) -> Indices:
    return np.cumprod([1, *sizes[:0:-1]])[::-1].astype(np.uint32)


@kernel
def number(digits: Digits, strides: Indices, rows: Indices, width: int) -> Indices:
    """rows × width + Σ digit × stride. Three digits to a pass saves most of the memory traffic."""
    if len(digits) < len(strides):
        raise ProtocolError("a view has fewer agents than the table was made for")
    everything, last = np.empty(digits.shape[1], np.uint32), len(strides) - 1
    for start in range(0, len(everything), BLOCK):
        numbers, base = everything[start : start + BLOCK], rows[start:]
        for first in range(0, len(strides), 3):
            a, b = digits[first, start:], digits[min(first + 1, last), start:]
            c, x = digits[min(first + 2, last), start:], strides[first]
            y = strides[first + 1] if first + 1 <= last else np.uint32(0)
            z = strides[first + 2] if first + 2 <= last else np.uint32(0)
            for copy in range(len(numbers)):
                so_far = numbers[copy] if first else base[copy] * np.uint32(width) if width else 0
                numbers[copy] = np.uint32(so_far) + x * a[copy] + y * b[copy] + z * c[copy]
    return everything
