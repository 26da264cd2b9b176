"""What every Q table does, however it stores its entries."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from agent.tables.q_function import EntryKeys, QFunction
from agent.tables.update_rule import Entries, StepSettings, q_update
from nearsight.kernels import Floats, Indices, ShortestIndices, kernel, reads
from nearsight.learner import Arrays
from nearsight.specs import Brief, Sight
from nearsight.view import Actions, Joint, View

UNTRIED = np.float32(-np.inf)
ROUNDING = np.float32(1e-6)


@dataclass(frozen=True)
class TableOptions:
    brief: Brief
    joint_actions: bool
    steps: StepSettings
    inherited_visits: Sequence[int]
    """The most visits that an entry inherits at each widening. The last number repeats."""

    def limit_confidence(self, inherited: Entries, widenings: int) -> None:
        """An entry that no reward has ever reached passes on only that it was tried."""
        most = max(self.inherited_visits[:widenings][-1], 1)
        inherited["visits"] = inherited["visits"].clip(max=np.where(inherited["value"], most, 1))


class QTable(QFunction[ShortestIndices]):
    """Q(visible states, visible joint action): a row per state, an entry per joint action.

    Values start at zero. Only entries that have been tried compete to be a row's best.
    """

    kind = "table"
    entries: Entries
    best_values: Floats
    best_actions: Actions

    def __init__(self, options: TableOptions, sight: Sight) -> None:
        self.options = options
        self.sight = sight

    def best_value(self, rows: ShortestIndices) -> Floats:
        return _look_up(self.best_values, rows)

    def best_action(self, rows: ShortestIndices) -> Actions:
        return _look_up(self.best_actions, rows)

    def update_entries(self, chosen: EntryKeys, targets: Floats) -> None:
        """Move each entry that was visited towards the mean of its copies' targets."""
        moved = q_update(self.entries_in_use, chosen[0], targets, *self.options.steps.rates)
        self._refresh_best(moved)

    @property
    def entries_in_use(self) -> Entries:
        return self.entries

    def chosen_entries(self, rows: ShortestIndices, view: View, joint: Joint) -> EntryKeys:
        if not self.options.joint_actions:
            joint = joint.own()
        if view.deciding is not None:
            chose = np.flatnonzero(view.deciding)
            if not len(chose):
                return np.zeros((1, 0), np.uint32)
            rows, view, joint = rows[chose], view.select(chose), joint.select(chose)
        return self._visit(rows, view, joint).astype(np.uint32, copy=False)[None]

    def own_action_values(self, view: View) -> NDArray[np.float32]:
        """[own action, copy], with the table's own choice highest. Learning must be over."""
        rows, tried = self.rows(view, grow=False), self._best_by_own_action
        values = tried.take(rows, axis=1, mode="clip")
        best = self.best_value(rows)
        ceiling = best - ROUNDING * (1 + abs(best))
        lowest = np.where(values == UNTRIED, ceiling, values).min(axis=0)
        values = np.minimum(np.maximum(values, lowest), ceiling)
        values[self.best_action(rows), np.arange(len(rows))] = best
        return np.asarray(values)

    @functools.cached_property
    def _best_by_own_action(self) -> NDArray[np.float32]:
        """[own action, row]. A last row with nothing tried stands for all that are new."""
        rows, actions, values = self._tried()
        shape = len(self.options.brief.actions), int(rows.max(initial=0)) + 2
        best = np.full(shape, UNTRIED)
        np.maximum.at(best, (actions, rows), values)
        return best

    @abstractmethod
    def _tried(self) -> tuple[NDArray[Any], Actions, Floats]:
        """The row, own action and value of each entry that has been tried."""

    @abstractmethod
    def _refresh_best(self, moved: Indices) -> None:
        """Find the best entry again in each row that holds one of these."""

    @abstractmethod
    def _visit(self, rows: ShortestIndices, view: View, joint: Joint) -> ShortestIndices:
        """Each copy's entry, made if need be. Empty once the table is full."""

    @abstractmethod
    def project(self, view: View, joint: Joint) -> Entries:
        """This table's entries for a wider view: what a wider table inherits."""

    @classmethod
    @abstractmethod
    def restored(
        cls, options: TableOptions, saved: Arrays, narrower: Sequence["QTable"]
    ) -> Self: ...


# numpy's take() would first widen the indices, which costs more than the look-up.
@kernel
def _look_up(
    table: Annotated[NDArray[Any], reads(np.uint8, 1), reads(np.float32, 1)], rows: ShortestIndices
) -> NDArray[Any]:
    found = np.empty(len(rows), table.dtype)
    for copy in range(len(rows)):
        found[copy] = table[rows[copy]]
    return found
