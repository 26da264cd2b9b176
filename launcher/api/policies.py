"""What one agent of a finished run has learned, asked through its learner's own `play`."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, SupportsFloat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from agent.exploration import explore_as
from environment_server.training.checkpoints import Checkpoints
from environment_server.withholding import Withholding
from launcher.runs.saved_agents import SavedAgents
from nearsight.errors import BadInput
from nearsight.limits import MAX_COPIES
from nearsight.run_folder import RunFolder
from nearsight.settings.validation import suggest
from nearsight.specs import Brief, Sight, state_dtype
from nearsight.view import NOBODY, Letter, Outcome, Roster, View


class Policy:
    """The action that an agent takes on first meeting a view, with no exploration and no mail."""

    def __init__(self, run: RunFolder, agent: str | int) -> None:
        summary, saved = run.summary, SavedAgents(run)
        plan = self._plan = saved.plan
        names = plan.layout.agents
        if agent not in (*names, *range(len(names))):
            raise BadInput(f"This run has no agent {agent!r}. {suggest(str(agent), names[:20])}")
        brief = plan.brief(names.index(agent) if isinstance(agent, str) else int(agent))
        self.saved = saved.arrays(brief.id)
        """The arrays that the learner's `save` returned."""
        self.learner = saved.learner(brief.id)
        scope = Checkpoints(run.checkpoints_folder).journal(summary["checkpoint"]).scope
        self._sight, self._withholding = plan.sight(scope), Withholding(plan, scope)
        self._dtype = state_dtype(brief.variables)
        self._rng = np.random.default_rng(brief.seed)

    def __call__(self, observation: Mapping[str, NDArray[Any]]) -> Any:
        """The action for an observation from `parallel_env` with the run's world and view."""
        seen = np.flatnonzero(observation["agents"] != NOBODY)
        agents, distances, states = (
            np.asarray(observation[key])[seen][..., None]
            for key in ("agents", "distances", "states")
        )
        roster = Roster(agents.astype(np.int16), distances.astype(np.uint16))
        self._check(roster, states)
        mask = observation.get("action_mask")
        allowed = None if mask is None else mask.astype(np.bool_)[:, None]
        actions = self._actions(View(roster, states.astype(self._dtype), allowed))
        return actions[:, 0] if self.learner.brief.real_actions else int(actions[0])

    def table(self) -> pd.DataFrame:
        """A row for every view: a column `AGENT.VARIABLE` for all in sight, then `action`."""
        brief, names = self.learner.brief, self._plan.layout.agents
        if brief.has_real_values:
            raise BadInput("This world has real numbers. Call the policy on observations.")
        if (roster := self._fixed_roster()) is None:
            raise BadInput("Neighbourhoods move in this run. Call the policy on observations.")
        columns = list(itertools.product(roster.agents[:, 0], brief.variables))
        # An agent's own offset from itself is always zero.
        sizes = [1 if each.relative and who == brief.id else each.size for who, each in columns]
        shown = self._withholding.listed(brief.id, roster).ravel().tolist()
        sizes = [size if known else 1 for size, known in zip(sizes, shown, strict=True)]
        if (views := math.prod(sizes)) > MAX_COPIES:
            raise BadInput(
                f"Agent {brief.name} has about 10^{math.log10(views):.0f} views, and a table "
                f"holds at most {MAX_COPIES:,}. Call the policy on observations."
            )
        repeats = views // np.cumprod(sizes)
        values = np.empty((len(sizes), views), self._dtype)
        for row, size, repeat in zip(values, sizes, repeats, strict=True):
            row[:] = np.arange(views) // repeat % size
        actions = self._actions(View(roster, values.reshape(len(roster), -1, views)))
        table = {
            f"{names[who]}.{each.name}": np.array(each.labels)[row] if each.labels else row
            for (who, each), row in itertools.compress(zip(columns, values, strict=True), shown)
        }
        return pd.DataFrame({**table, "action": np.array(brief.actions)[actions]})

    def _fixed_roster(self) -> Roster | None:
        rosters = self._plan.neighbourhood.fixed(self._sight.states)
        return rosters[self.learner.brief.id] if rosters else None

    def _check(self, roster: Roster, states: NDArray[Any]) -> None:
        """Learners index their tables with these numbers, in loops that check no bounds."""
        brief, fixed = self.learner.brief, self._fixed_roster()
        sizes = np.array([each.size for each in brief.variables])[:, None]
        if not (
            roster.agents[:1].tolist() == [[brief.id]]
            and (fixed is None or np.array_equal(roster.agents, fixed.agents))
            and states.shape[1:] == sizes.shape
            and np.where(sizes, (states >= 0) & (states < sizes), np.isfinite(states)).all()
        ):
            raise BadInput(
                f"This is not an observation of agent {brief.name} in this run's world, at "
                f"distance {self._sight.states}."
            )

    def _actions(self, view: View) -> NDArray[Any]:
        brief = self.learner.brief
        view.states *= self._withholding.listed(brief.id, view.roster)
        episode = _FirstTick(view, self._sight, brief, self._rng)
        try:
            self.learner.play(episode).send(None)
        except _Acted as acted:
            return np.asarray(acted.args[0], np.float32 if brief.real_actions else np.uint8)
        raise RuntimeError("play() awaited something other than its episode")


class _Acted(BaseException):
    """Carries the first actions out of `play`, past any `except Exception` in it."""


class _FirstTick:
    """An evaluation episode that ends at the learner's first action."""

    def __init__(self, view: View, sight: Sight, brief: Brief, rng: np.random.Generator) -> None:
        self.view, self.sight, self.rng, self._brief = view, sight, rng, brief
        self.over, self.learning, self.progress, self.restart = False, False, 1.0, 0
        self.actors = view.roster
        self.shown: NDArray[np.bool_] | None = None

    async def act(self, actions: ArrayLike, chances: ArrayLike | None = None) -> Outcome:
        raise _Acted(actions)

    async def talk(
        self, letters: ArrayLike | Mapping[int, ArrayLike], label: str | None = None
    ) -> list[Letter]:
        return []

    def explore(self, actions: NDArray[Any], chance: float) -> NDArray[Any]:
        return explore_as(self._brief, actions, chance, self.view.allowed, self.rng)

    def log(self, name: str, value: SupportsFloat) -> None:
        pass
