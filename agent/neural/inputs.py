"""Turns a view into the inputs of a network, whatever its variables and whoever is in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.tables.key_index import KeyIndex
from nearsight.learner import Arrays
from nearsight.limits import MAX_AGENTS
from nearsight.specs import Brief
from nearsight.view import NOBODY, Roster, View

MOST_ONE_HOT = 32
"""A whole variable with more values than this is taken as a quantity."""
MOST_DEVIATIONS = 10


class Inputs:
    """Each agent in sight fills a block of inputs: one-hot variables, and normalised quantities.

    A block belongs to one agent at one distance or, where variables are relative, to one rank at
    that distance. Blocks are added at the end as learning first meets them, and never move.
    """

    def __init__(self, brief: Brief) -> None:
        self._brief, self._blocks = brief, KeyIndex(MAX_AGENTS)
        sizes = np.array([each.size for each in brief.variables])
        one_hot = (sizes > 0) & (sizes <= MOST_ONE_HOT)
        self._quantities = np.flatnonzero(~one_hot)
        self._coded = np.repeat(np.flatnonzero(one_hot), sizes[one_hot])
        self._codes = np.array([code for size in sizes[one_hot] for code in range(size)])[:, None]
        # An offset of size - 1 is really one of -1.
        offsets = np.array([each.relative for each in brief.variables]) * sizes
        self._periods = offsets[self._quantities, None].astype(np.float32)
        self._moments = np.zeros((3, 1, len(self._quantities), 1))
        """The count, mean and variance of each block's quantities. Block 0 takes the unknown."""
        self._blocks.add(np.array([1 if brief.relative else 1 + brief.id], np.uint64))  # oneself
        self._block_size = len(self._quantities) + len(self._coded) + brief.moving

    @property
    def size(self) -> int:
        return (self._blocks.count - 1) * self._block_size

    def of(self, view: View, learning: bool) -> NDArray[np.float32]:
        """[input, copy]. Only while `learning` are blocks added, and normalisation updated."""
        blocks, first_code = self._block_of(view.roster, learning), len(self._quantities)
        by_slot = np.ones((len(blocks), self._block_size, view.copies), np.float32)
        by_slot[:, :first_code] = view.states[:, self._quantities]
        by_slot[:, first_code : first_code + len(self._coded)] = (
            view.states[:, self._coded] == self._codes
        )
        inputs = np.zeros((self._blocks.count, self._block_size, view.copies), np.float32)
        if self._brief.moving:  # The last input of a block then says whether anyone is there.
            inputs[blocks, :, np.arange(view.copies)] = by_slot.swapaxes(1, 2)
        else:
            inputs[blocks[:, 0]] = by_slot
        if first_code:
            self._normalise(inputs[:, :first_code], learning)
        return inputs[1:].reshape(-1, view.copies)

    def _block_of(self, roster: Roster, grow: bool) -> NDArray[Any]:
        who: NDArray[Any] = roster.agents
        if self._brief.relative:
            slots = np.arange(len(roster))[:, None]
            farther = np.diff(roster.distances, axis=0, prepend=0) > 0
            who = slots - np.maximum.accumulate(slots * farther)
        keys = (1 + who + (MAX_AGENTS + 1) * roster.distances.astype(int)) * (
            roster.agents != NOBODY
        )
        number = self._blocks.add if grow else self._blocks.find
        return number(keys.astype(np.uint64).ravel()).reshape(keys.shape)

    def _normalise(self, quantities: NDArray[np.float32], learning: bool) -> None:
        if self._periods.any():
            quantities -= self._periods * (2 * quantities > self._periods)
        if more := len(quantities) - self._moments.shape[1]:
            self._moments = np.pad(self._moments, [(0, 0), (0, more), (0, 0), (0, 0)])
        count, mean, variance = self._moments
        if learning:
            count += 1
            shift = quantities.mean(axis=2, keepdims=True, dtype=float) - mean
            spread = quantities.var(axis=2, keepdims=True, dtype=float)
            mean += shift / count
            variance += (spread + shift**2 * (1 - 1 / count) - variance) / count
        quantities -= mean.astype(np.float32)
        quantities /= np.sqrt(variance + 1e-8).astype(np.float32)
        quantities.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS, out=quantities)

    def save(self) -> Arrays:
        return {"blocks": self._blocks.keys, "moments": self._moments}

    def restore(self, saved: Arrays) -> None:
        self._blocks.add(saved["blocks"])
        self._moments = saved["moments"]
