"""Numbers 64-bit keys 1, 2, 3... in the order in which they first appear."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import Indices, Keys, kernel, writes

ABSENT = 0
BYTES_PER_KEY = 8 + 4 * 4  # the key, and at most four buckets


class KeyIndex:
    def __init__(self, capacity: int) -> None:
        # Untouched pages cost no memory, so this takes only what is used.
        self._keys = np.zeros(capacity + 1, np.uint64)
        self._buckets = np.zeros(16, np.uint32)
        self.count = 1
        """The next free number."""

    @property
    def keys(self) -> Keys:
        return self._keys[1 : self.count]

    @property
    def full(self) -> bool:
        return self.count == len(self._keys)

    def find(self, keys: Keys) -> Indices:
        """Each key's number, or ABSENT."""
        return _probe(self._buckets, self._keys, self.count, keys, False)[0]

    def add(self, keys: Keys) -> Indices:
        """Each key's number, new if there is room. The key zero stands for nothing: ABSENT."""
        most = min(self.count + len(keys), len(self._keys))
        if 2 * most > len(self._buckets):
            self._buckets = np.zeros(1 << (2 * most).bit_length(), np.uint32)
            _probe(self._buckets, self._keys, 1, self.keys, True)
        numbers, self.count = _probe(self._buckets, self._keys, self.count, keys, True)
        return numbers


@kernel
def _probe(
    buckets: Annotated[NDArray[np.uint32], writes(np.uint32, 1)],
    known: Annotated[NDArray[np.uint64], writes(np.uint64, 1)],
    count: int,
    keys: Keys,
    add: bool,
) -> tuple[Indices, int]:
    mask = np.uint64(len(buckets) - 1)
    # A first pass with no branches lets the processor wait for many cache misses at once.
    numbers = np.empty(len(keys), np.uint32)
    for place in range(len(keys)):
        numbers[place] = buckets[keys[place] & mask]
    settled = np.empty(len(keys), np.bool_)
    for place in range(len(keys)):
        settled[place] = known[numbers[place]] == keys[place]
    for place in range(len(keys)):
        if settled[place]:
            continue
        key = keys[place]
        bucket = key & mask
        while buckets[bucket] != ABSENT and known[buckets[bucket]] != key:
            bucket = (bucket + np.uint64(1)) & mask
        if add and key and buckets[bucket] == ABSENT and count < len(known):
            buckets[bucket], known[count] = count, key
            count += 1
        numbers[place] = buckets[bucket]
    return numbers, count
