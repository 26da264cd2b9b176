"""An agent's Q function at each sight so far. Each starts from the one before (Algorithm 2)."""

from dataclasses import astuple
from typing import Any, Literal

import numpy as np

from agent.tables.dense import DenseTable, ViewShape
from agent.tables.factored import FactoredValue, share_of_span
from agent.tables.q_function import QFunction
from agent.tables.q_table import QTable, TableOptions
from agent.tables.sparse import SparseTable
from agent.tables.widened_dense import WidenedDenseTable
from nearsight.learner import Arrays
from nearsight.specs import Sight

Storage = Literal["auto", "dense", "sparse"]

STEPS_PER_ENTRY = 20
"""With fewer, a table does worse than pair terms, although it can express more."""
CORRECTION_STEP_SHARE = 1 / 3
CORRECTION_FADES = 0.5, 0.95  # shares of training
LAST_STEP_SHARE, LAST_STEP_SHARE_TIMES_STEPS = 0.05, 60_000
LARGEST_AUTOMATIC_DENSE = 2**22
LARGEST_DENSE = 2**32 - 1


class Widening:
    def __init__(self, options: TableOptions, storage: Storage, factored_step: float) -> None:
        self._options, self._storage, self._factored_step = options, storage, factored_step
        self._tables: list[QTable] = []  # narrowest first
        self._factored: FactoredValue | None = None
        """Once a view has outgrown tables, this serves it and all wider ones."""
        self._sight: Sight | None = None
        self._weights_when_widened: Arrays = {}

    @property
    def levels(self) -> list[QFunction[Any]]:
        return [*self._tables, *filter(None, [self._factored])]

    def at(self, sight: Sight, seen: ViewShape) -> QFunction[Any]:
        if sight != self._sight:
            self._widen(sight, seen)
        return self._factored or self._tables[-1]

    def _widen(self, sight: Sight, seen: ViewShape) -> None:
        if self._factored or not self._learnable_as_a_table(seen):
            self._factored = self._factored or self._new_factored()
            if self._sight:
                self._weights_when_widened = {"before": self._factored.save()["weights"].copy()}
        elif self.dense(seen):
            self._tables.append(self._dense_kind(self._options, sight, seen, list(self._tables)))
        else:
            self._tables.append(SparseTable(self._options, sight, list(self._tables)))
        self._sight = sight

    def _new_factored(self) -> FactoredValue:
        brief, step = self._options.brief, self._factored_step
        if not self._tables:
            return FactoredValue(brief, step)
        step *= CORRECTION_STEP_SHARE
        return FactoredValue(brief, step, fading=self._correction_fading, base=self._tables[-1])

    def _correction_fading(self, progress: float) -> float:
        """Terms that correct a table must add little noise, so their step falls further."""
        steps = max(self._options.brief.training_steps, 1)
        last_share = min(LAST_STEP_SHARE, LAST_STEP_SHARE_TIMES_STEPS / steps)
        return float(last_share ** share_of_span(progress, *CORRECTION_FADES))

    def _learnable_as_a_table(self, seen: ViewShape) -> bool:
        brief = self._options.brief
        rows, width = DenseTable.shape(self._options, seen)
        alone = len(seen.in_sight) == 1 and width == brief.most_actions  # Terms would be a table.
        if self._storage != "auto" or alone:
            return True
        fits = SparseTable.size(rows, width) <= brief.memory_limit - self.memory
        fits |= self.dense(seen)
        return fits and rows * width * STEPS_PER_ENTRY <= brief.training_steps

    def dense(self, seen: ViewShape) -> bool:
        brief = self._options.brief
        after_sparse = any(isinstance(table, SparseTable) for table in self._tables)
        if self._storage == "sparse" or brief.moving or after_sparse:
            return False
        # Widening fills a whole table, where a first one takes memory only as it is visited.
        unlimited = self._storage == "dense" and not self._tables
        rows, width = DenseTable.shape(self._options, seen)
        fits = DenseTable.size(rows, width) <= brief.memory_limit - self.memory
        return fits and rows * width <= (LARGEST_DENSE if unlimited else LARGEST_AUTOMATIC_DENSE)

    @property
    def _dense_kind(self) -> type[DenseTable]:
        return WidenedDenseTable if self._tables else DenseTable

    @property
    def memory(self) -> int:
        return sum(level.memory for level in self.levels)

    def value_change(self) -> float | None:
        """For a factored value, this is the most that any one term has moved."""
        if not self._factored:
            return self._tables[-1].value_change() if self._tables else None
        if (before := self._weights_when_widened.get("before")) is None:
            return None
        change = self._factored.save()["weights"].copy()
        change[: len(before)] -= before
        return float(np.abs(change).max(initial=0))

    def save(self) -> Arrays:
        levels = [table.save() for table in self._tables]
        if self._factored and self._sight:
            sight = {"sight": np.array(astuple(self._sight))}
            levels.append(self._factored.save() | sight | self._weights_when_widened)
        return {
            f"{n}/{name}": each for n, level in enumerate(levels) for name, each in level.items()
        }

    def restore(self, saved: Arrays) -> None:
        levels: dict[int, Arrays] = {}
        for path, array in saved.items():
            level, name = path.split("/")
            levels.setdefault(int(level), {})[name] = array
        for _, arrays in sorted(levels.items()):
            self._sight = Sight(*arrays["sight"].tolist())
            if "weights" in arrays:
                self._factored = self._new_factored()
                self._factored.restore(arrays)
                self._weights_when_widened = {k: v for k, v in arrays.items() if k == "before"}
            else:
                storage = self._dense_kind if "in_sight" in arrays else SparseTable
                self._tables.append(storage.restored(self._options, arrays, list(self._tables)))
