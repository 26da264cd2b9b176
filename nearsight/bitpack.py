"""Bit packing. Rows of small numbers travel at 1, 2, 4, 8 or 16 bits each, the fewest that fit.

Under 8 bits, a row of n numbers takes m = 8 × ceil(n × bits / 64) bytes, and number i sits in byte
i % m, shifted left by bits × (i // m). That order lets whole machine words be packed at a time.
Where m would be no less than n, each number has a byte.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import ProtocolError
from nearsight.kernels import (
    BLOCK,
    Floats,
    Integers,
    ShortestIndices,
    inline,
    intrinsic,
    kernel,
    reads,
)

SmallInts = Annotated[NDArray[np.unsignedinteger[Any]], reads(np.uint8, 2), reads(np.uint16, 2)]
Bytes = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]
EACH_BYTE = np.uint64(0x0101010101010101)
UNPACKED = 8
"""As a number of bits: each item of the array holds one number, whatever its type."""
_LOW_BITS = {bits: bytes(byte % 2**bits for byte in range(256)) for bits in (1, 2, 4, 8)}


class OutOfRange(ProtocolError):
    def __init__(self, name: str, row: int) -> None:
        super().__init__(f"a number in {name} is out of range")
        self.row = row


class PackedRows:
    """Checked rows, still as they travelled. Kernels can read them so, which spares the cache."""

    __slots__ = "bits", "rows", "shape"

    def __init__(self, rows: NDArray[Any], bits: int, shape: tuple[int, ...]) -> None:
        self.rows, self.bits, self.shape = rows, bits, shape

    def unpacked(self) -> NDArray[Any]:
        if self.bits == UNPACKED:
            return self.rows.reshape(self.shape).copy()
        return _unpack_bits(self.rows, self.bits, self.shape[-1]).reshape(self.shape)


class PackedMeans(PackedRows):
    """One row of sums, which stand for their quotients."""

    __slots__ = ("divisor",)

    def __init__(self, sums: PackedRows, divisor: float) -> None:
        self.rows, self.bits, self.shape, self.divisor = sums.rows, sums.bits, sums.shape, divisor

    def unpacked(self) -> Floats:
        return quotients(self.rows, self.bits, self.divisor, 0, self.shape[0])


def rows_and_bits(numbers: PackedRows | NDArray[Any]) -> tuple[NDArray[Any], int]:
    """As `weighted_sums` takes them."""
    if isinstance(numbers, PackedRows):
        return numbers.rows, numbers.bits
    return numbers.reshape(-1, numbers.shape[-1]), UNPACKED


class BitPacker:
    def __init__(self, name: str, sizes: list[int], copies: int) -> None:
        """Row r holds numbers below sizes[r], and the sizes repeat for further rows."""
        self._name, self._sizes, self._copies = name, np.array(sizes), copies
        bits = next(bits for bits in (1, 2, 4, 8, 16) if max(sizes) <= 1 << bits)
        self._width = min(copies, 8 * -(-copies * bits // 64))
        self.bits = min(bits, UNPACKED) if self._width < copies else UNPACKED
        self._dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
        self._has_spare_codes = min(sizes) < 1 << self.bits * self._dtype.itemsize
        self.row_bytes = self._width * self._dtype.itemsize

    def pack(self, rows: SmallInts) -> SmallInts:
        return rows if self.bits == UNPACKED else _pack_bits(rows, self.bits, self._width)

    def first_copy(self, data: bytes) -> bytes:
        """The same rows as they would travel if copy 0 were the only one."""
        if self._dtype.itemsize == 2:
            return memoryview(data).cast("H")[:: self._width].tobytes()
        return data[:: self._width].translate(_LOW_BITS[self.bits])

    def read(self, data: bytes, count: int, shape: tuple[int, ...]) -> PackedRows:
        """Raise OutOfRange for any number that is too large, as kernels index with them."""
        if len(data) != count * self.row_bytes:
            needed = count * self.row_bytes
            raise ProtocolError(f"{self._name} has {len(data)} bytes where {needed} are needed")
        rows = np.ndarray((count, self._width), self._dtype, data)
        if self._has_spare_codes and (row := rows_in_range(rows, self.bits, self._sizes)) < count:
            raise OutOfRange(self._name, row)
        return PackedRows(rows, self.bits, shape)


@intrinsic
def _add_weighted(_: Any, total: Any, byte: Any, shift: Any, mask: Any, weight: Any) -> Any:
    """total + (byte >> shift & mask) × weight, in the weight's type. numba would use 64 bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, byte, shift, mask, weight = values
        number = builder.and_(builder.lshr(byte, shift), mask)
        return builder.add(total, builder.mul(number, weight))

    return weight(*[weight] * 5), generate


@inline
def _run_of_copies(rows: SmallInts, bits: int, copy: int) -> tuple[int, int, int, int]:
    """Where a copy's numbers are in each row, their shift and mask, and how many follow alike."""
    part, place = divmod(copy, rows.shape[1])
    mask = 0xFFFF if bits == UNPACKED else (1 << bits) - 1
    return place, part * bits, mask, min(BLOCK, rows.shape[1] - place)


@kernel
def weighted_sums(
    rows: SmallInts,
    bits: int,
    weights: ShortestIndices,
    base: ShortestIndices,
    scale: int,
    start: int,
    stop: int,
) -> ShortestIndices:
    """base × scale + Σ number × weight, for some of the copies. Rows past the weights are left out.

    Taking three rows a pass, in blocks, saves most of the memory traffic.
    """
    if len(rows) < len(weights):
        raise ProtocolError("a view has fewer agents than the table was made for")
    sums, narrow, last = np.empty(stop - start, weights.dtype), weights.dtype.type, len(weights) - 1
    done = start
    while done < stop:
        place, shift, mask, size = _run_of_copies(rows, bits, done)
        block, below = sums[done - start :][:size], base[done:]
        for first in range(0, len(weights), 3):
            a, b = rows[first, place:], rows[min(first + 1, last), place:]
            c, x = rows[min(first + 2, last), place:], weights[first]
            y = weights[first + 1] if first + 1 <= last else narrow(0)
            z = weights[first + 2] if first + 2 <= last else narrow(0)
            for copy in range(len(block)):
                total = block[copy] if first else below[copy] * narrow(scale) if scale else 0
                total = _add_weighted(total, a[copy], shift, mask, x)
                total = _add_weighted(total, b[copy], shift, mask, y)
                block[copy] = _add_weighted(total, c[copy], shift, mask, z)
        done += len(block)
    return sums


@kernel
def quotients(sums: Bytes, bits: int, divisor: float, start: int, stop: int) -> Floats:
    """Each sum of one row ÷ divisor, for some of the copies."""
    means, done = np.empty(stop - start, np.float32), start
    while done < stop:
        place, shift, mask, size = _run_of_copies(sums, bits, done)
        block, row = means[done - start :][:size], sums[0, place:]
        for copy in range(len(block)):
            whole = _add_weighted(0, row[copy], shift, mask, np.int32(1))
            block[copy] = np.float32(whole) / divisor
        done += len(block)
    return means


@kernel
def rows_in_range(rows: SmallInts, bits: int, sizes: Integers) -> int:
    """How many rows come before the first with a number that is not below its size."""
    narrow = rows.dtype.type  # numba would widen each number, and so fit fewer in a vector.
    for index in range(len(rows)):
        row = rows[index]
        for shift in range(0, 8, bits):
            mask = narrow(0xFFFF if bits == UNPACKED else (1 << bits) - 1 << shift)
            largest = narrow(0)
            for place in range(len(row)):
                largest = max(largest, narrow(row[place] & mask))
            if largest >> shift >= sizes[index % len(sizes)]:
                return index
    return len(rows)


def all_below(rows: SmallInts, sizes: Integers) -> bool:
    return rows_in_range(rows, UNPACKED, sizes) == len(rows)


@inline
def _words(row: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """All but the last few bytes. numba would widen each byte to shift it, so shift words."""
    return row[: len(row) // 8 * 8].view(np.uint64)


@kernel
def _pack_bits(rows: Bytes, bits: int, width: int) -> Bytes:
    packed = np.empty((len(rows), width), np.uint8)
    for index in range(len(rows)):
        row, numbers = packed[index], rows[index]
        words, given = _words(row), _words(numbers)
        for part in range(8 // bits):
            first, shift = part * len(words), np.uint64(part * bits)
            for place in range(min(len(words), len(given) - first)):
                earlier = words[place] if part else np.uint64(0)
                words[place] = earlier | given[np.uint64(first + place)] << shift
        for place in range(8 * len(given), len(numbers)):
            row[place % width] |= numbers[place] << place // width * bits
    return packed


@kernel
def _unpack_bits(packed: Bytes, bits: int, copies: int) -> Bytes:
    rows, width = np.empty((len(packed), copies), np.uint8), packed.shape[1]
    mask = np.uint64((1 << bits) - 1)
    for index in range(len(rows)):
        row, numbers = packed[index], rows[index]
        given, words = _words(row), _words(numbers)
        for part in range(8 // bits):
            first, shift = part * len(given), np.uint64(part * bits)
            for place in range(min(len(given), len(words) - first)):
                words[np.uint64(first + place)] = given[place] >> shift & mask * EACH_BYTE
        for place in range(8 * len(words), copies):
            numbers[place] = row[place % width] >> np.uint64(place // width * bits) & mask
    return rows
