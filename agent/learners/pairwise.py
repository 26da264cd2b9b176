"""Q-learning with a factored value: one term for the agent, and one for each neighbour."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.decisions import Decisions, all_last_one_tick, deciders
from agent.exploration import ExploringSettings
from agent.tables.fingerprints import SlotKeys, slot_keys
from agent.tables.key_index import ABSENT, BYTES_PER_KEY, KeyIndex
from nearsight.kernels import Flags, Floats, kernel, reads, writes
from nearsight.learner import OUT_OF_MEMORY, Arrays, Episode, Learner
from nearsight.settings.validation import Probability
from nearsight.specs import EVERYONE, Brief
from nearsight.view import Actions, Allowed, View

Terms = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
"""[slot, copy]: the row of weights that each slot adds to the value."""
Weights = Annotated[NDArray[np.float32], writes(np.float32, 2)]

FADING = (0.8, 0.95), (1, 0.05)
"""The step fades late in training, or the noise of the last few updates would decide the policy."""


class Pairwise(Learner):
    """Q(view, a) = w(own state, a) + Σ over neighbours of w(own state, neighbour's state, a)."""

    class Settings(ExploringSettings):
        exploration_start: Probability = 0.2
        exploration_end: Probability = 0.01
        step: Annotated[float, Field(gt=0, le=1)] = 0.01

    settings: Settings

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        capacity = min(brief.memory_limit // (BYTES_PER_KEY + 4 * len(brief.actions)), 2**30)
        self._index = KeyIndex(capacity)
        self._weights = np.zeros((capacity + 1, len(brief.actions)), np.float32)

    async def play(self, episode: Episode) -> None:
        exploration = self.settings.exploration(episode)
        step = self.settings.step * np.interp(episode.progress, *FADING)
        everywhere = np.ones((len(self.brief.actions), episode.view.copies), np.bool_)
        view, decisions = episode.view, Decisions(episode.view.copies)
        terms = self._terms(view, episode.learning)
        greedy, _ = _best(self._weights, terms, _or(view.allowed, everywhere))
        while not episode.over:
            action = episode.explore(greedy, exploration)
            outcome = await episode.act(action)
            next_terms = self._terms(outcome.view, episode.learning)
            greedy, value = _best(self._weights, next_terms, _or(outcome.view.allowed, everywhere))
            if episode.learning and not self.exhausted:
                if all_last_one_tick(view, outcome):
                    target = outcome.reward + outcome.discount * value
                    _share_error(self._weights, terms, action, target, step)
                else:
                    chose = deciders(view)
                    decisions.begin(chose, np.vstack([action, terms])[:, chose])
                    ended = decisions.advance(outcome)
                    target = ended.reward + ended.discount * value[ended.copies]
                    taken = ended.keys[0].astype(np.uint8)
                    _share_error(self._weights, ended.keys[1:], taken, target, step)
            view, terms = outcome.view, next_terms

    def _terms(self, view: View, grow: bool) -> Terms:
        keys = _paired(slot_keys(view, EVERYONE, self.brief.relative))
        terms = (self._index.add if grow else self._index.find)(keys.ravel())
        self.exhausted = self._index.full and OUT_OF_MEMORY
        return terms.reshape(keys.shape)

    def save(self) -> Arrays:
        return {"keys": self._index.keys, "weights": self._weights[1 : self._index.count]}

    def restore(self, saved: Arrays) -> None:
        self._weights[self._index.add(saved["keys"])] = saved["weights"]


def _or(mask: Flags | None, otherwise: Flags) -> Flags:
    return otherwise if mask is None else mask


@kernel
def _paired(slots: SlotKeys) -> SlotKeys:
    """Mix the agent's own key into each neighbour's."""
    pairs = slots.copy()
    for slot in range(1, len(slots)):
        pair, own = pairs[slot], slots[0]
        for copy in range(len(pair)):
            pair[copy] = pair[copy] + own[copy] * np.uint64(3) if pair[copy] else np.uint64(0)
    return pairs


@kernel
def _best(weights: Weights, terms: Terms, allowed: Allowed) -> tuple[Actions, Floats]:
    slots, copies = terms.shape
    actions, values = np.zeros(copies, np.uint8), np.full(copies, -np.inf, np.float32)
    total = np.empty(copies, np.float32)
    for action in range(weights.shape[1]):
        total[:] = 0
        for slot in range(slots):
            for copy in range(copies):
                total[copy] += weights[terms[slot, copy], action]
        for copy in range(copies):
            better = allowed[action, copy] & (total[copy] > values[copy])
            actions[copy] = action if better else actions[copy]
            values[copy] = total[copy] if better else values[copy]
    return actions, np.where(values > -np.inf, values, np.float32(0))


@kernel
def _share_error(
    weights: Weights, terms: Terms, actions: Actions, targets: Floats, step: float
) -> None:
    slots, copies = terms.shape
    for copy in range(copies):
        action, value, sharers = actions[copy], np.float32(0), np.float32(0)
        for slot in range(slots):
            value += weights[terms[slot, copy], action]
            sharers += np.float32(terms[slot, copy] != ABSENT)
        share = step * (targets[copy] - value) / sharers
        for slot in range(slots):
            if terms[slot, copy] != ABSENT:
                weights[terms[slot, copy], action] += share
