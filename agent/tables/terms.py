"""Numbers the terms of a factored value: one for the own state, and one for each pair of states."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from agent.indexing import place_values
from agent.tables.fingerprints import SlotKeys, slot_keys
from agent.tables.key_index import ABSENT, KeyIndex
from nearsight.bitpack import SmallInts, rows_and_bits, weighted_sums
from nearsight.kernels import Indices, kernel, reads
from nearsight.specs import EVERYONE, Brief
from nearsight.view import NOBODY, Ids, View, per_copy

Terms = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
"""[slot, copy]: the row of weights that each slot adds to the value."""

CACHE_SIZE = 2**20
EMPTY_SLOT, TOO_FAR = np.uint32(CACHE_SIZE - 1), np.uint32(CACHE_SIZE)
"""The places for an empty slot, and for any term that does not fit. Both hold ABSENT."""


class TermIndex(KeyIndex):
    """Terms are known by their hashes. Where states are few, an array caches their numbers."""

    def __init__(self, capacity: int, brief: Brief) -> None:
        super().__init__(capacity)
        sizes = [variable.size for variable in brief.variables]
        self._relative, self._states = brief.relative, math.prod(sizes)
        self._cached = 2 * self._states**2 <= CACHE_SIZE
        self._cache = np.zeros(CACHE_SIZE + 1 if self._cached else 0, np.uint32)
        self._strides = place_values(*sizes)

    def terms(self, view: View, grow: bool) -> Terms:
        if not self._cached:
            return self._by_hash(view, grow)
        rows, bits = rows_and_bits(view.state_rows)
        shape = self._strides, self._states, view.copies
        places = _places(view.roster.agents, self._relative, rows, bits, *shape)
        terms, unknown = _look_up(self._cache, places)
        if len(unknown):
            terms[:, unknown] = found = self._by_hash(view.select(unknown), grow)
            self._cache[places[:, unknown]] = found
            self._cache[TOO_FAR] = ABSENT
        return terms

    def numbers(self, keys: SlotKeys, grow: bool) -> Terms:
        return (self.add if grow else self.find)(keys.ravel()).reshape(keys.shape)

    def _by_hash(self, view: View, grow: bool) -> Terms:
        return self.numbers(_paired(slot_keys(view, EVERYONE, self._relative)), grow)


@kernel
def _places(
    agents: Ids,
    relative: bool,
    rows: SmallInts,
    bits: int,
    strides: Indices,
    states: int,
    copies: int,
) -> Terms:
    """Each term's place in the cache, by who is in the slot, their state and one's own."""
    places, size = np.empty((len(agents), copies), np.uint32), np.uint32(states)
    most_kinds = np.int64(EMPTY_SLOT) // states**2
    own = weighted_sums(rows, bits, strides, strides[:0], 0, 0, copies)
    for slot in range(len(agents)):
        theirs = rows[slot * len(strides) :]
        pairs = weighted_sums(theirs, bits, strides, own, states, 0, copies)
        who = per_copy(agents[slot], copies)
        place = places[slot]
        for copy in range(copies):
            kind = np.uint32(slot > 0) if relative else np.uint32(who[copy])
            inside = np.uint32(kind * size * size + pairs[copy]) if kind < most_kinds else TOO_FAR
            place[copy] = EMPTY_SLOT if who[copy] == NOBODY else inside
    return places


@kernel
def _look_up(cache: Indices, places: Terms) -> tuple[Terms, NDArray[np.intp]]:
    """The terms that the cache knows, and the copies in which it lacks one."""
    terms, unknown = np.empty(places.shape, np.uint32), np.zeros(places.shape[1], np.bool_)
    for slot in range(len(places)):
        place, term = places[slot], terms[slot]
        for copy in range(len(place)):
            term[copy] = cache[place[copy]]
        for copy in range(len(place)):
            unknown[copy] |= (term[copy] == ABSENT) & (place[copy] != EMPTY_SLOT)
    return terms, np.flatnonzero(unknown)


@kernel
def _paired(slots: SlotKeys) -> SlotKeys:
    """Mix the agent's own key into each neighbour's."""
    pairs = slots.copy()
    for slot in range(1, len(slots)):
        pair, own = pairs[slot], slots[0]
        for copy in range(len(pair)):
            pair[copy] = pair[copy] + own[copy] * np.uint64(3) if pair[copy] else np.uint64(0)
    return pairs
