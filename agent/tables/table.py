"""What every Q table does, and the update rule that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nearsight.description import Brief, Sight
from nearsight.kernels import Floats, Indices, inline, kernel, reads, writes
from nearsight.learner import Arrays
from nearsight.sections import Chance, Section
from nearsight.view import Actions, Joint, Outcome, View

ENTRY = np.dtype(
    [
        ("value", np.float32),
        ("visits", np.float32),
        ("new_error", np.float32),  # This and the next are zero between updates.
        ("new_visits", np.float32),
    ],
    align=True,
)
Entries = Annotated[NDArray[np.void], writes(ENTRY, 1)]
SWEEP = 4
"""Going through all of a table is about this much faster, per entry, than picking some out."""
HalvesAfter = Annotated[float, Field(gt=0, le=10**9)]


class StepSettings(Section):
    first_step: Annotated[float, Field(gt=0, le=1)] = 0.5
    step_halves_after: HalvesAfter = 15.0
    hysteresis: Chance = 1.0


@dataclass(frozen=True)
class TableOptions:
    brief: Brief
    joint_actions: bool
    steps: StepSettings
    inherited_visits: Sequence[int]
    """The cap for the first widening, the second, and so on. The last one repeats."""


class Table(ABC):
    """Q(visible states, visible joint action): a row per state, an entry per joint action.

    Values start at zero. Only entries that have been tried compete to be a row's best.
    """

    full = False
    """Whether the table has reached its memory limit, and so stopped learning."""
    entries: Entries
    best_values: Floats
    best_actions: Actions

    def __init__(self, options: TableOptions, sight: Sight) -> None:
        self.options = options
        self.sight = sight

    @abstractmethod
    def rows(self, view: View, grow: bool) -> Indices:
        """Each copy's row. Without `grow`, rows that are new last only until the next call."""

    def best_value(self, rows: Indices) -> Floats:
        return _look_up(self.best_values, rows)

    def backup(self, outcome: Outcome, next_rows: Indices) -> Floats:
        """r + γ max Q(s', ·)"""
        if isinstance(outcome.discount, float):  # One pass in place of three.
            return _backup(outcome.reward, outcome.discount, self.best_values, next_rows)
        return outcome.reward + outcome.discount * self.best_value(next_rows)

    def best_action(self, rows: Indices) -> Actions:
        """The agent's own part of each row's best joint action."""
        return _look_up(self.best_actions, rows)

    def update(self, rows: Indices, view: View, joint: Joint, targets: Floats) -> None:
        """Move each entry that was visited towards the mean of its copies' targets."""
        visited = self.chosen_entries(rows, view, joint)
        self.move(visited, targets if view.deciding is None else targets[view.deciding])

    def chosen_entries(self, rows: Indices, view: View, joint: Joint) -> Indices:
        """The entry of each copy in which the agent decided. Empty once the table is full."""
        if not self.options.joint_actions:
            joint = joint.own()
        if view.deciding is not None:
            chose = np.flatnonzero(view.deciding)
            if not len(chose):
                return rows[:0]
            rows, view, joint = rows[chose], view.select(chose), joint.select(chose)
        return self._visit(rows, view, joint)

    @abstractmethod
    def move(self, visited: Indices, targets: Floats) -> None:
        """Apply the update rule, and find the best entry again in the rows that it changed."""

    @abstractmethod
    def _visit(self, rows: Indices, view: View, joint: Joint) -> Indices:
        """Each copy's entry, made if need be. Empty once the table is full."""

    @abstractmethod
    def project(self, view: View, joint: Joint) -> Entries:
        """This table's entries for a wider view: what a wider table inherits."""

    @abstractmethod
    def save(self) -> Arrays: ...

    @classmethod
    @abstractmethod
    def restored(
        cls, options: TableOptions, saved: Arrays, narrower: Sequence["Table"]
    ) -> Self: ...

    @property
    @abstractmethod
    def memory(self) -> int: ...

    def value_change(self) -> float | None:
        """The paper's stopping measure: the most that a row's value differs from the narrower."""
        return None


def move_towards(
    entries: Entries, visited: Indices, targets: Floats, steps: StepSettings
) -> Indices:
    """The update rule. Return the entries that moved."""
    rates = steps.hysteresis, steps.first_step, steps.step_halves_after
    return _move(entries, visited, targets, *rates)


@inline
def _settle(entry: Any, first_step: float, halves_after: float) -> None:
    """Q += α (target - Q), where α = first_step / (1 + visits / halves_after).

    k visits on one tick move it by kα / (1 + (k - 1)α) of their mean error: about as far as k
    updates in a row would, and never past the mean. With no visits, nothing changes.
    """
    step, one = first_step * halves_after / (halves_after + entry["visits"]), np.float32(1)
    repeats = max(entry["new_visits"], one) - one
    entry["value"] += entry["new_error"] * step / (one + repeats * step)
    entry["visits"] += entry["new_visits"]
    entry["new_error"] = entry["new_visits"] = 0


@kernel
def _move(
    entries: Entries,
    visited: Indices,
    targets: Floats,
    hysteresis: float,
    first_step: float,
    halves_after: float,
) -> Indices:
    for copy in range(len(visited)):
        entry = entries[visited[copy]]
        error = targets[copy] - entry["value"]
        entry["new_error"] += error if hysteresis == 1 else max(error, hysteresis * error)
        entry["new_visits"] += np.float32(1)
    moved, count = np.empty(len(visited) + 1, np.uint32), np.uint32(0)
    if len(entries) < SWEEP * len(visited):
        for number in range(len(entries)):
            moved[count] = number
            count += np.uint32(entries[number]["new_visits"] > 0)
        for number in range(len(entries)):
            _settle(entries[number], first_step, halves_after)
    else:
        for number in visited:
            if entries[number]["new_visits"]:
                _settle(entries[number], first_step, halves_after)
                moved[count] = number
                count += np.uint32(1)
    return moved[:count]


@kernel
def _backup(rewards: Floats, discount: float, values: Floats, rows: Indices) -> Floats:
    targets = np.empty(len(rows), np.float32)
    for copy in range(len(rows)):
        targets[copy] = rewards[copy] + discount * values[rows[copy]]
    return targets


# numpy's take() would first widen the indices, which costs more than the look-up.
@kernel
def _look_up(
    table: Annotated[NDArray[Any], reads(np.uint8, 1), reads(np.float32, 1)], rows: Indices
) -> NDArray[Any]:
    found = np.empty(len(rows), table.dtype)
    for copy in range(len(rows)):
        found[copy] = table[rows[copy]]
    return found
