"""What every Q table does, however it stores its entries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from agent.tables.update_rule import Entries, StepSettings, q_update
from nearsight.kernels import Floats, Indices, kernel, reads
from nearsight.learner import Arrays
from nearsight.specs import Brief, Sight
from nearsight.view import Actions, Joint, Outcome, View


@dataclass(frozen=True)
class TableOptions:
    brief: Brief
    joint_actions: bool
    steps: StepSettings
    inherited_visits: Sequence[int]
    """The most visits that an entry inherits at each widening. The last number repeats."""


class QTable(ABC):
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
        self.update_entries(visited, targets if view.deciding is None else targets[view.deciding])

    def update_entries(self, visited: Indices, targets: Floats) -> None:
        moved = q_update(self.entries_in_use, visited, targets, *self.options.steps.rates)
        self._refresh_best(moved)

    @property
    def entries_in_use(self) -> Entries:
        return self.entries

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
    def _refresh_best(self, moved: Indices) -> None:
        """Find the best entry again in each row that holds one of these."""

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
        cls, options: TableOptions, saved: Arrays, narrower: Sequence["QTable"]
    ) -> Self: ...

    @property
    @abstractmethod
    def memory(self) -> int: ...

    def value_change(self) -> float | None:
        """The paper's stopping measure: the most that a row's value differs from the narrower."""
        return None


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
