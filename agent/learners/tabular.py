"""What learners with a Q table share: choosing its storage, widening it and saving it."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from agent.exploration import ExploringSettings
from agent.tables.dense import DenseTable
from agent.tables.q_table import QTable, TableOptions
from agent.tables.sparse import SparseTable
from agent.tables.update_rule import StepSettings
from nearsight.errors import BadInput
from nearsight.learner import OUT_OF_MEMORY, Arrays, Episode, Learner, Measures
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Probability
from nearsight.specs import Brief, Sight

LARGEST_AUTOMATIC_DENSE = 2**22
LARGEST_DENSE = 2**32 - 1

Visits = Annotated[int, Field(ge=0, le=10**9)]


class TabularSettings(ExploringSettings, StepSettings):
    exploration_start: Probability = 1.0
    exploration_end: Probability = 0.03
    inherited_visits: Annotated[list[Visits], Field(min_length=1)] = Field(
        default_factory=lambda: [60, 1500]
    )
    table: Literal["auto", "dense", "sparse"] = "auto"


class Tabular(Learner):
    Settings = TabularSettings
    settings: TabularSettings
    measures_value_change = True
    joint_actions: ClassVar[bool] = True
    """Whether the table tells the visible agents' actions apart, or only the agent's own."""

    def __init__(self, brief: Brief, settings: TabularSettings) -> None:
        super().__init__(brief, settings)
        self._tables: list[QTable] = []  # one for each sight so far, narrowest first
        self._options = TableOptions(brief, self.joint_actions, settings, settings.inherited_visits)

    def table(self, episode: Episode) -> QTable:
        """The table for this episode's sight. A new one starts from the last (Algorithm 2)."""
        if self._tables and self._tables[-1].sight == episode.sight:
            return self._tables[-1]
        roster = episode.view.roster
        if not self._tables and self._dense(episode.sight, len(roster)):
            return self._add(DenseTable(self._options, episode.sight, roster.agents[:, 0]))
        return self._add(SparseTable(self._options, episode.sight, self._tables))

    def _add(self, table: QTable) -> QTable:
        self._tables = [*self._tables, table]
        return table

    def _dense(self, sight: Sight, in_sight: int) -> bool:
        if self.settings.table == "sparse" or self.brief.moving or sight.actions != sight.states:
            return False
        largest = LARGEST_DENSE if self.settings.table == "dense" else LARGEST_AUTOMATIC_DENSE
        rows, width = DenseTable.shape(self._options, in_sight)
        return rows * width <= largest and DenseTable.size(rows, width) <= self.brief.memory_limit

    @property
    def exhausted(self) -> bool | str:  # type: ignore[override]
        return any(table.full for table in self._tables) and OUT_OF_MEMORY

    def save(self) -> Arrays:
        return {
            f"{level}/{name}": array
            for level, table in enumerate(self._tables)
            for name, array in table.save().items()
        }

    def restore(self, saved: Arrays) -> None:
        levels: dict[int, Arrays] = {}
        for path, array in saved.items():
            level, name = path.split("/")
            levels.setdefault(int(level), {})[name] = array
        for _, arrays in sorted(levels.items()):
            storage = DenseTable if "in_sight" in arrays else SparseTable
            self._add(storage.restored(self._options, arrays, self._tables))

    def measure(self) -> Measures:
        memory = sum(table.memory for table in self._tables)
        return Measures(memory, self._tables[-1].value_change() if self._tables else None)

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        if self.settings.table != "dense":
            return
        sight = experiment.view.sight(experiment.view.first_distance)
        if in_sight is None or sight.actions != sight.states:
            raise BadInput(
                'learner.table = "dense" needs a fixed neighbourhood, with actions seen as far as '
                'states. Use "auto".'
            )
        if not self._dense(sight, in_sight):
            entries = math.prod(DenseTable.shape(self._options, in_sight))
            raise BadInput(
                f"A dense table for {in_sight} agents in sight has about "
                f"10^{math.log10(entries):.0f} entries, too many for an agent's "
                f"{self.brief.memory_limit / 2**20:.0f} MB of memory. Lower view.distance, raise "
                'cluster.memory_mb, or set learner.table = "auto" to store only what is visited.'
            )
