"""A dense table that starts as a copy of a narrower one, as in the paper's Algorithm 2."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.tables.dense import DenseTable, ViewShape
from agent.tables.q_table import QTable, TableOptions
from nearsight.specs import Sight


class WidenedDenseTable(DenseTable):
    def __init__(
        self, options: TableOptions, sight: Sight, seen: ViewShape, narrower: Sequence[QTable]
    ) -> None:
        super().__init__(options, sight, seen, narrower)
        source = narrower[-1]
        assert isinstance(source, DenseTable)
        self._source = source
        self._source_rows = self.states.within(source.states)
        by_row = source.entries.reshape(source.states.count, -1)
        self._inherited = by_row.take(self.joint_actions.within(source.joint_actions), axis=1)
        """[the source's row, joint action]"""
        options.limit_confidence(self._inherited, widenings=len(narrower))
        self.entries = self._inherited.take(self._source_rows, axis=0).ravel()
        self.best_values = source.best_values.take(self._source_rows)
        self.best_actions = source.best_actions.take(self._source_rows)

    def _first_visits(self) -> NDArray[Any]:
        return self._inherited["visits"].take(self._source_rows, axis=0).ravel()

    def value_change(self) -> float | None:
        change = self.best_values - self._source.best_values.take(self._source_rows)
        return float(np.abs(change).max())
