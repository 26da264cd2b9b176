"""A factored value: one term for the agent's own state, and one for each neighbour.

    Q(view, a) = w(own state, a) + Σ over neighbours of w(own state, neighbour's state, a)

Its size is linear in the number of neighbours. It leaves their actions out, since otherwise each
agent would count on the others to do what suits it.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.tables.fingerprints import SlotKeys, slot_keys, state_keys
from agent.tables.key_index import ABSENT, BYTES_PER_KEY, KeyIndex
from agent.tables.q_function import EntryKeys, QFunction
from agent.tables.q_table import QTable
from nearsight.kernels import Floats, kernel, reads, writes
from nearsight.learner import Arrays
from nearsight.specs import EVERYONE, Brief
from nearsight.view import Actions, Allowed, Joint, View

Step = Annotated[float, Field(gt=0, le=1)]
Terms = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
"""[slot, copy]: the row of weights that each slot adds to the value."""
Weights = Annotated[NDArray[np.float32], writes(np.float32, 2)]
ActionValues = Annotated[NDArray[np.float32], reads(np.float32, 2)]
"""[action, copy]"""

StepSize = Callable[[float], float]
"""By the share of training that is done."""
NO_MASK, NO_BASE = np.ones((0, 0), np.bool_), np.zeros((0, 0), np.float32)


def faded(step: float, progress: float) -> float:
    """Late in training the step falls, or the last few updates would decide the policy."""
    return float(step * np.interp(progress, (0.8, 0.95), (1, 0.05)))


class Sums(NamedTuple):
    """A view's terms, and what they added up to when it was seen."""

    terms: Terms
    base: ActionValues
    best_action: Actions
    best_value: Floats


class FactoredValue(QFunction[Sums]):
    kind = "factored"

    def __init__(self, brief: Brief, step: StepSize, base: QTable | None = None) -> None:
        """The terms are added to the values of `base`: a narrower table, which learns no more.

        One more term, over that table's whole view, corrects what pair terms cannot.
        """
        self._brief, self._step, self._base = brief, step, base
        self._term_bytes = BYTES_PER_KEY + 4 * len(brief.actions)
        capacity = min(brief.memory_limit // self._term_bytes, 2**30)
        self._index = KeyIndex(capacity)
        self._weights = np.zeros((capacity + 1, len(brief.actions)), np.float32)

    @property
    def memory(self) -> int:
        return self._index.count * self._term_bytes

    def rows(self, view: View, grow: bool) -> Sums:
        keys = _paired(slot_keys(view, EVERYONE, self._brief.relative))
        if self._base:
            narrow_view = state_keys(view, self._base.sight, self._brief.relative)
            keys = np.vstack([~narrow_view, keys])
        terms = (self._index.add if grow else self._index.find)(keys.ravel()).reshape(keys.shape)
        self.full = self._index.full
        base = self._base.own_action_values(view) if self._base else NO_BASE
        allowed = NO_MASK if view.allowed is None else view.allowed
        return Sums(terms, base, *_best(self._weights, terms, base, allowed))

    def best_value(self, rows: Sums) -> Floats:
        return rows.best_value.copy()

    def best_action(self, rows: Sums) -> Actions:
        return rows.best_action

    def update(self, rows: Sums, view: View, joint: Joint, targets: Floats) -> None:
        if view.deciding is not None or self._base:
            return super().update(rows, view, joint, targets)
        return self._move(rows.terms, joint.actions[0], targets)

    def chosen_entries(self, rows: Sums, view: View, joint: Joint) -> EntryKeys:
        """The action, the bits of its base value, and the terms."""
        action = joint.actions[:1]
        base = np.take_along_axis(rows.base, action, 0) if self._base else np.float32(0) * action
        chosen = np.vstack([action, base.view(np.uint32), rows.terms])
        return chosen if view.deciding is None else chosen.compress(view.deciding, axis=1)

    def update_entries(self, chosen: EntryKeys, targets: Floats) -> None:
        self._move(chosen[2:], chosen[0].astype(np.uint8), targets - chosen[1].view(np.float32))

    def _move(self, terms: Terms, actions: Actions, targets: Floats) -> None:
        if not self.full:
            step = self._step(self.progress)
            _share_error(self._weights, terms, actions, targets, step, step * bool(self._base))

    def save(self) -> Arrays:
        return {"keys": self._index.keys, "weights": self._weights[1 : self._index.count]}

    def restore(self, saved: Arrays) -> None:
        self._weights[self._index.add(saved["keys"])] = saved["weights"]
        self.full = self._index.full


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
def _best(
    weights: Weights, terms: Terms, base: ActionValues, allowed: Allowed
) -> tuple[Actions, Floats]:
    slots, copies = terms.shape
    actions, values = np.zeros(copies, np.uint8), np.full(copies, -np.inf, np.float32)
    total = np.empty(copies, np.float32)
    for action in range(weights.shape[1]):
        total[:] = 0
        if len(base):
            total[:] = base[action]
        for slot in range(slots):
            for copy in range(copies):
                total[copy] += weights[terms[slot, copy], action]
        for copy in range(allowed.shape[1]):
            total[copy] = total[copy] if allowed[action, copy] else -np.inf
        for copy in range(copies):
            better = total[copy] > values[copy]
            actions[copy] = action if better else actions[copy]
            values[copy] = total[copy] if better else values[copy]
    return actions, np.where(values > -np.inf, values, np.float32(0))


@kernel
def _share_error(
    weights: Weights,
    terms: Terms,
    actions: Actions,
    targets: Floats,
    step: float,
    first_terms_step: float,
) -> None:
    slots, copies = terms.shape
    for copy in range(copies):
        action, value, sharers = actions[copy], np.float32(0), np.float32(0)
        for slot in range(slots):
            value += weights[terms[slot, copy], action]
            sharers += np.float32(terms[slot, copy] != ABSENT)
        share = step * (targets[copy] - value) / sharers
        weights[terms[0, copy], action] += first_terms_step * (targets[copy] - value)
        for slot in range(slots):
            if terms[slot, copy] != ABSENT:
                weights[terms[slot, copy], action] += share
