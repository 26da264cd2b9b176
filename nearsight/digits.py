"""Rows of small numbers as they travel: 1, 2, 4, 8 or 16 bits each, whichever first fits.

Under 8 bits, a row of n numbers takes m = 8 × ceil(n × bits / 64) bytes, and number i sits in byte
i % m, shifted left by bits × (i // m). That order lets whole machine words be packed at a time.
Where m would be no less than n, each number has a byte.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import ProtocolError
from nearsight.kernels import Integers, kernel, reads
from nearsight.wire import unpack

Digits = Annotated[NDArray[np.unsignedinteger[Any]], reads(np.uint8, 2), reads(np.uint16, 2)]
Bytes = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]
_LOW_BITS = {bound: bytes(byte % bound for byte in range(256)) for bound in (2, 4, 16, 256)}


class DigitCodec:
    def __init__(self, name: str, sizes: list[int], copies: int) -> None:
        """Row r holds numbers below sizes[r], and the sizes repeat for further rows."""
        self._name, self._sizes, self._copies = name, np.array(sizes), copies
        self._bits = next(bits for bits in (1, 2, 4, 8, 16) if max(sizes) <= 1 << bits)
        self._dtype = np.uint16 if self._bits == 16 else np.uint8
        self._width = min(copies, 8 * -(-copies * self._bits // 64))
        self._folded = self._width < copies
        self._padding = self._width * 8 // self._bits - copies
        self.row_bytes = self._width * np.dtype(self._dtype).itemsize
        self.bound = 1 << (self._bits if self._folded else max(self._bits, 8))
        """No unpacked number can reach this, whatever the bytes were."""

    def pack(self, rows: Digits) -> Digits:
        if not self._folded:
            return rows
        if self._padding:
            rows = np.concatenate([rows, np.zeros((len(rows), self._padding), np.uint8)], axis=1)
        return _fold(rows, self._bits)

    def first_copy(self, data: bytes) -> bytes:
        """The same rows as they would travel if copy 0 were the only one."""
        if self._bits == 16:
            return memoryview(data).cast("H")[:: self._width].tobytes()
        return data[:: self._width].translate(_LOW_BITS[self.bound])

    def unpack(self, data: bytes, count: int) -> Digits:
        """Raise ProtocolError for any number that is too large, as kernels index with them."""
        rows = self.unchecked(data, count)
        if not all_below(rows, self._sizes, self.bound):
            raise ProtocolError(f"a number in {self._name} is out of range")
        return rows

    def unchecked(self, data: bytes, count: int) -> Digits:
        rows = unpack(self._name, data, self._dtype, count, self._width)
        if not self._folded:
            return rows
        rows = _unfold(rows, self._bits)
        return rows[:, : self._copies].copy() if self._padding else rows


@kernel
def all_below(rows: Digits, sizes: Integers, known_bound: int) -> bool:
    for index in range(len(rows)):
        row, size = rows[index], sizes[index % len(sizes)]
        if size < known_bound:
            largest = row[0]
            for place in range(len(row)):
                largest = max(largest, row[place])
            if largest >= size:
                return False
    return True


@kernel
def _fold(rows: Bytes, bits: int) -> Bytes:
    parts = rows.view(np.uint64).reshape(len(rows), 8 // bits, -1)
    packed = np.zeros((len(rows), parts.shape[2]), np.uint64)
    for index in range(len(rows)):
        for part in range(8 // bits):
            words, numbers, shift = packed[index], parts[index, part], np.uint64(part * bits)
            for place in range(len(words)):
                words[place] |= numbers[place] << shift
    return packed.view(np.uint8)


@kernel
def _unfold(packed: Bytes, bits: int) -> Bytes:
    all_words, mask = packed.view(np.uint64), np.uint64(((1 << bits) - 1) * 0x0101010101010101)
    parts = np.empty((len(packed), 8 // bits, all_words.shape[1]), np.uint64)
    for index in range(len(packed)):
        for part in range(8 // bits):
            words, numbers, shift = all_words[index], parts[index, part], np.uint64(part * bits)
            for place in range(len(words)):
                numbers[place] = words[place] >> shift & mask
    return parts.reshape(len(packed), -1).view(np.uint8)
