"""What the learners with a Q table share."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from agent.exploration import ExploringSettings
from agent.tables.dense import DenseTable, ViewShape
from agent.tables.factored import Step
from agent.tables.q_function import QFunction
from agent.tables.q_table import TableOptions
from agent.tables.update_rule import StepSettings
from agent.tables.widening import Storage, Widening
from nearsight.errors import BadInput
from nearsight.learner import OUT_OF_MEMORY, Arrays, Episode, Learner, Measures
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Probability
from nearsight.specs import Brief

Visits = Annotated[int, Field(ge=0, le=10**9)]


class TabularSettings(ExploringSettings, StepSettings):
    exploration_start: Probability = 1.0
    exploration_end: Probability = 0.03
    inherited_visits: Annotated[list[Visits], Field(min_length=1)] = Field(
        default_factory=lambda: [20, 1500]
    )
    table: Storage = "auto"
    factored_step: Step = 0.03


class Tabular(Learner):
    Settings = TabularSettings
    settings: TabularSettings
    measures_value_change = True
    handles_real_values = False
    joint_actions: ClassVar[bool] = True
    """Whether a table tells the visible agents' actions apart, or only the agent's own."""

    def __init__(self, brief: Brief, settings: TabularSettings) -> None:
        super().__init__(brief, settings)
        self._options = TableOptions(brief, self.joint_actions, settings, settings.inherited_visits)
        self._values = Widening(self._options, settings.table, settings.factored_step)

    def q_function(self, episode: Episode) -> QFunction[Any]:
        """A table for this episode's sight, or a factored value if that would be too large."""
        rosters = episode.view.roster.agents[:, 0], episode.actors.agents[:, 0]
        q = self._values.at(episode.sight, ViewShape(*rosters, episode.shown))
        q.progress = episode.progress
        return q

    @property
    def exhausted(self) -> bool | str:  # type: ignore[override]
        return any(level.full for level in self._values.levels) and OUT_OF_MEMORY

    def save(self) -> Arrays:
        return self._values.save()

    def restore(self, saved: Arrays) -> None:
        self._values.restore(saved)

    def measure(self) -> Measures:
        kind = levels[-1].kind if (levels := self._values.levels) else None
        return Measures(self._values.memory, self._values.value_change(), kind)

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        if self.settings.table != "dense":
            return
        sight = experiment.view.sight(experiment.view.first_distance)
        if in_sight is None or sight.actions != sight.states:
            raise BadInput(
                'learner.table = "dense" needs a fixed neighbourhood, with actions seen as far as '
                'states. Use "auto".'
            )
        anyone = np.arange(in_sight, dtype=np.int16)
        if not (experiment.view.only or self._values.dense(largest := ViewShape(anyone, anyone))):
            entries = math.prod(DenseTable.shape(self._options, largest))
            raise BadInput(
                f"A dense table for {in_sight} agents in sight has about "
                f"10^{math.log10(entries):.0f} entries, too many for an agent's "
                f"{self.brief.memory_limit / 2**20:.0f} MB of memory. Lower view.distance, raise "
                'cluster.memory_mb, or set learner.table = "auto" or "sparse".'
            )
