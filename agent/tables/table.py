"""What every Q table does, and the update rule that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from nearsight.description import Brief, Sight
from nearsight.kernels import Floats, Indices, kernel, writes
from nearsight.learner import Arrays
from nearsight.view import Actions, Joint, View

ENTRY = np.dtype([("value", np.float32), ("visits", np.float32)], align=True)
Entries = Annotated[NDArray[np.void], writes(ENTRY, 1)]


@dataclass(frozen=True)
class TableOptions:
    brief: Brief
    joint_actions: bool
    first_step: float
    step_halves_after: float
    hysteresis: float
    inherited_visits: int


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
        return _values_at(self.best_values, rows)

    def best_action(self, rows: Indices) -> Actions:
        """The agent's own part of each row's best joint action."""
        return _actions_at(self.best_actions, rows)

    def update(self, rows: Indices, view: View, joint: Joint, targets: Floats) -> None:
        """Move each copy's entry towards its target, one copy after another."""
        options = self.options
        if not options.joint_actions:
            joint = joint.own()
        if view.deciding is not None:
            chose = np.flatnonzero(view.deciding)
            rows, targets = rows[chose], targets[chose]
            view, joint = view.select(chose), joint.select(chose)
        visited = self._visit(rows, view, joint)
        if not self.full:
            steps = options.first_step, options.step_halves_after, options.hysteresis
            _move_towards(self.entries, visited, targets, *steps)
            self._refresh_best(rows, visited)

    @abstractmethod
    def _visit(self, rows: Indices, view: View, joint: Joint) -> Indices:
        """Each copy's entry, made if need be."""

    @abstractmethod
    def _refresh_best(self, rows: Indices, visited: Indices) -> None: ...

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


@kernel
def _move_towards(
    entries: Entries,
    visited: Indices,
    targets: Floats,
    first_step: float,
    halves_after: float,
    hysteresis: float,
) -> None:
    """Q += α (target - Q), where α = first_step / (1 + visits / halves_after)."""
    for copy in range(len(visited)):
        entry = entries[visited[copy]]
        step = first_step * halves_after / (halves_after + entry["visits"])
        error = targets[copy] - entry["value"]
        entry["value"] += step * max(error, hysteresis * error)
        entry["visits"] += np.float32(1)


# numpy's take() would first widen the indices, which costs more than the look-up.
@kernel
def _values_at(values: Floats, rows: Indices) -> Floats:
    found = np.empty(len(rows), np.float32)
    for copy in range(len(rows)):
        found[copy] = values[rows[copy]]
    return found


@kernel
def _actions_at(actions: Actions, rows: Indices) -> Actions:
    found = np.empty(len(rows), np.uint8)
    for copy in range(len(rows)):
        found[copy] = actions[rows[copy]]
    return found
