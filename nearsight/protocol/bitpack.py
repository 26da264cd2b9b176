"""Bit packing. Rows of small numbers travel at 1, 2, 4, 8 or 16 bits each, the fewest that fit.

Under 8 bits, a row of n numbers takes m = 8 × ceil(n × bits / 64) bytes, and number i sits in byte
i % m, shifted left by bits × (i // m). That order lets whole machine words be packed at a time.
Where m would be no less than n, each number has a byte.
"""

from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from nearsight.errors import ProtocolError
from nearsight.kernels import Integers, inline, kernel, reads, writes

SmallInts = Annotated[NDArray[np.unsignedinteger[Any]], reads(np.uint8, 2), reads(np.uint16, 2)]
Bytes = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]
EACH_BYTE = np.uint64(0x0101010101010101)
_LOW_BITS = {bits: bytes(byte % 2**bits for byte in range(256)) for bits in (1, 2, 4, 8)}


class OutOfRange(ProtocolError):
    def __init__(self, name: str, row: int) -> None:
        super().__init__(f"a number in {name} is out of range")
        self.row = row


class BitPacker:
    def __init__(self, name: str, sizes: list[int], copies: int) -> None:
        """Row r holds numbers below sizes[r], and the sizes repeat for further rows."""
        self._name, self._sizes, self._copies = name, np.array(sizes), copies
        bits = next(bits for bits in (1, 2, 4, 8, 16) if max(sizes) <= 1 << bits)
        self._width = min(copies, 8 * -(-copies * bits // 64))
        self._bits = bits if self._width < copies else max(bits, 8)
        self._dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
        self.row_bytes = self._width * self._dtype.itemsize

    def pack(self, rows: SmallInts) -> SmallInts:
        return _pack_bits(rows, self._bits, self._width) if self._bits < 8 else rows

    def first_copy(self, data: bytes) -> bytes:
        """The same rows as they would travel if copy 0 were the only one."""
        if self._bits == 16:
            return memoryview(data).cast("H")[:: self._width].tobytes()
        return data[:: self._width].translate(_LOW_BITS[self._bits])

    def unpack(self, data: bytes, count: int) -> SmallInts:
        """Raise OutOfRange for any number that is too large, as kernels index with them."""
        if len(data) != count * self.row_bytes:
            needed = count * self.row_bytes
            raise ProtocolError(f"{self._name} has {len(data)} bytes where {needed} are needed")
        rows = np.empty((count, self._copies), self._dtype)
        if (row := _unpack_bits(data, self._bits, self._sizes, rows)) < count:
            raise OutOfRange(self._name, row)
        return rows


@inline
def _largest(row: NDArray[Any]) -> Any:
    largest = row[0]
    for place in range(len(row)):
        largest = max(largest, row[place])
    return largest


@inline
def _words(row: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """All but the last few bytes. numba would widen each byte to shift it, so shift words."""
    return row[: len(row) // 8 * 8].view(np.uint64)


@kernel
def all_below(rows: SmallInts, sizes: Integers) -> bool:
    below = True
    for index in range(len(rows)):
        below &= _largest(rows[index]) < sizes[index % len(sizes)]
    return below


@kernel
def _pack_bits(rows: Bytes, bits: int, width: int) -> Bytes:
    packed = np.zeros((len(rows), width), np.uint8)
    for index in range(len(rows)):
        row, numbers = packed[index], rows[index]
        words, given = _words(row), _words(numbers)
        for part in range(8 // bits):
            first, shift = part * len(words), np.uint64(part * bits)
            for place in range(min(len(words), len(given) - first)):
                words[place] |= given[np.uint64(first + place)] << shift
        for place in range(8 * len(given), len(numbers)):
            row[place % width] |= numbers[place] << place // width * bits
    return packed


@kernel
def _unpack_bits(
    data: Annotated[bytes, numba.typeof(b"")],
    bits: int,
    sizes: Integers,
    rows: Annotated[NDArray[Any], writes(np.uint8, 2), writes(np.uint16, 2)],
) -> int:
    """Fill `rows` up to the first that is not below its size, and return how many were."""
    packed, width = np.frombuffer(data, np.uint8), len(data) // len(rows)
    mask = np.uint64((1 << min(bits, 8)) - 1)
    for index in range(len(rows)):
        row, numbers = packed[index * width : (index + 1) * width], rows[index].view(np.uint8)
        given, words = _words(row), _words(numbers)
        for part in range(max(8 // bits, 1)):
            first, shift = part * len(given), np.uint64(part * bits)
            for place in range(min(len(given), len(words) - first)):
                words[np.uint64(first + place)] = given[place] >> shift & mask * EACH_BYTE
        for place in range(8 * len(words), len(numbers)):
            numbers[place] = row[place % width] >> np.uint64(place // width * bits) & mask
        size = sizes[index % len(sizes)]
        if size < 1 << bits and _largest(rows[index]) >= size:
            return index
    return len(rows)
