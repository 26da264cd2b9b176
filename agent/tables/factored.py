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

from agent.lanes import LANES, add_pair, load, store
from agent.tables.fingerprints import state_keys
from agent.tables.key_index import ABSENT, BYTES_PER_KEY
from agent.tables.q_function import EntryKeys, QFunction
from agent.tables.q_table import QTable
from agent.tables.terms import TermIndex, Terms
from nearsight.kernels import Floats, kernel, larger, reads, writes
from nearsight.learner import Arrays
from nearsight.specs import Brief
from nearsight.view import Actions, Allowed, Joint, View

Step = Annotated[float, Field(gt=0, le=1)]
Weights = Annotated[NDArray[np.float32], writes(np.float32, 2)]
ActionValues = Annotated[NDArray[np.float32], reads(np.float32, 2)]
"""[action, copy]"""

Fading = Callable[[float], float]
"""What is left of the step, by the share of training that is done."""
PENDING = np.dtype([("shares", np.float32), ("visits", np.float32)])
"""What one tick's copies have found about a weight. Zero between updates."""
LARGEST_STEP = 0.5
SUMMED = 512
"""The sums of this many copies fit in the nearest cache."""
NO_MASK, NO_BASE = np.ones((0, 0), np.bool_), np.zeros((0, 0), np.float32)


def late_fading(progress: float) -> float:
    """Late in training the step falls, or the last few updates would decide the policy."""
    return 1 - 0.95 * share_of_span(progress, 0.8, 0.95)


def share_of_span(progress: float, start: float, end: float) -> float:
    return min(max((progress - start) / (end - start), 0), 1)


class Sums(NamedTuple):
    """A view's terms, and what they added up to when it was seen."""

    terms: Terms
    base: ActionValues
    best_action: Actions
    best_value: Floats


class FactoredValue(QFunction[Sums]):
    kind = "factored"

    def __init__(
        self,
        brief: Brief,
        step: float,
        largest_step: float = LARGEST_STEP,
        fading: Fading = late_fading,
        base: QTable | None = None,
    ) -> None:
        """The terms are added to the values of `base`: a narrower table, which learns no more.

        One more term, over that table's whole view, corrects what pair terms cannot.
        """
        self._brief, self._step, self._base = brief, step, base
        self._damping, self._fading = step / largest_step, fading
        self._term_bytes = BYTES_PER_KEY + (4 + PENDING.itemsize) * len(brief.actions)
        capacity = min(brief.memory_limit // self._term_bytes, 2**31 // len(brief.actions))
        self._index = TermIndex(capacity, brief)
        # The spare rows let a whole vector be read from the last one.
        self._weights = np.zeros((capacity + LANES, len(brief.actions)), np.float32)
        self._pending = np.zeros(self._weights.size, PENDING)

    @property
    def memory(self) -> int:
        return self._index.count * self._term_bytes

    def rows(self, view: View, grow: bool) -> Sums:
        terms = self._index.terms(view, grow)
        if self._base:
            narrow_view = state_keys(view, self._base.sight, self._brief.relative)
            terms = np.vstack([self._index.numbers(~narrow_view[None], grow), terms])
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
            step = self._step * self._fading(self.progress), self._damping, bool(self._base)
            in_use = self._weights[: self._index.count]
            _share_errors(in_use, self._pending, terms, actions, targets, *step)
            # A run has few episodes, so the step must fade within each too.
            self.progress += len(targets) / max(self._brief.training_steps, 1)

    def save(self) -> Arrays:
        return {"keys": self._index.keys, "weights": self._weights[1 : self._index.count]}

    def restore(self, saved: Arrays) -> None:
        self._weights[self._index.add(saved["keys"])] = saved["weights"]
        self.full = self._index.full


@kernel
def _best(
    weights: Weights, terms: Terms, base: ActionValues, allowed: Allowed
) -> tuple[Actions, Floats]:
    slots, copies = terms.shape
    actions, values = np.zeros(copies, np.uint8), np.full(copies, -np.inf, np.float32)
    flat, options = weights.ravel(), np.uint64(weights.shape[1])
    sums, total = np.empty(SUMMED * LANES, np.float32), np.empty(SUMMED, np.float32)
    for start in range(0, copies, SUMMED):
        size, best_action, best = min(SUMMED, copies - start), actions[start:], values[start:]
        for action in range(weights.shape[1]):
            lane = action % LANES
            for slot in range(0 if lane else slots):  # Eight actions cost no more than one.
                term, first = terms[slot, start:], flat[action:]
                for copy in range(size):
                    row = load(first, term[copy] * options)
                    store(sums, copy * LANES, row + load(sums, copy * LANES) if slot else row)
            own_lane = sums[lane:]
            for copy in range(size):
                total[copy] = own_lane[copy * LANES]
            for copy in range(size if len(base) else 0):
                total[copy] += base[action, start + copy]
            for copy in range(size if len(allowed) else 0):
                total[copy] = total[copy] if allowed[action, start + copy] else -np.inf
            for copy in range(size):
                old, new, old_action = best[copy], total[copy], best_action[copy]
                best_action[copy] = action if new > old else old_action
                best[copy] = larger(old, new)
    for copy in range(copies):
        values[copy] = values[copy] if values[copy] > -np.inf else 0
    return actions, values


@kernel
def _share_errors(
    weights: Weights,
    pending: Annotated[NDArray[np.void], writes(PENDING, 1)],
    terms: Terms,
    actions: Actions,
    targets: Floats,
    step: float,
    damping: float,
    first_gets_all: bool,
) -> None:
    """Each copy's error is shared evenly among its terms, and each weight then moves once.

    One that k copies visited moves by step × their summed shares / (1 + (k - 1) × damping).
    """
    slots, copies = terms.shape
    flat, options = weights.ravel(), np.uint32(weights.shape[1])
    places, one = np.empty(terms.shape, np.uint32), np.float32(1)
    errors, sharers = targets.copy(), np.zeros(copies, np.float32)
    for slot in range(slots):
        term, place = terms[slot], places[slot]
        for copy in range(copies):
            sharers[copy] += np.float32(term[copy] != ABSENT)
            place[copy] = term[copy] * options + actions[copy]
        for copy in range(copies):
            errors[copy] -= flat[place[copy]]
    shares = errors / sharers
    for slot in range(slots):
        place, share = places[slot], shares + errors if first_gets_all and not slot else shares
        for copy in range(copies):
            if place[copy] >= options:  # The first row is that of ABSENT.
                add_pair(pending, place[copy], 0, share[copy], one)
    scan = len(flat) < places.size
    for index in np.arange(len(flat), dtype=np.uint32) if scan else places.ravel():
        each = pending[index]
        flat[index] += step * each["shares"] / (one + max(each["visits"] - one, 0) * damping)
        each["shares"] = each["visits"] = 0
