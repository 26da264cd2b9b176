"""Reads what the agents of a finished run saved: their controllers and their logs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agent.learners import make_learner
from agent.learners.follower import Follower
from agent.learners.poem import PoEM
from agent.recording import RECORDED
from environment_server.checkpoints import DAMAGE, Checkpoints, state_in
from environment_server.plan import Plan
from launcher.experiment_file import Request
from launcher.planning import make_plan
from nearsight.controller import Controller
from nearsight.errors import BadInput
from nearsight.learner import Arrays
from nearsight.logs import Log
from nearsight.run_folder import open_run
from nearsight.saved_state import unpack_arrays


class SavedAgents:
    def __init__(self, folder: Path) -> None:
        self._run = open_run(folder)
        self._checkpoint = self._run.summary["checkpoint"]
        self.plan: Plan = make_plan(Request.read(self._run.settings_file, {}))

    def controllers(self) -> list[Controller]:
        """The controllers that the run's value was measured with."""
        name = self.plan.experiment.learner["name"]
        if name not in ("poem", "controller"):
            raise BadInput(f"{self._run.folder} has no controllers: its learner is {name}.")
        controllers = []
        for brief, state in zip(self.plan.briefs(), self._states(), strict=True):
            learner = make_learner(replace(brief, record=False))
            assert isinstance(learner, PoEM | Follower)
            learner.restore(state)
            controllers.append(learner.policy())
        return controllers

    def logs(self) -> list[Log]:
        logs = [log for state in self._states() if (log := Log.from_arrays(state, RECORDED))]
        if not logs:
            raise BadInput(f"{self._run.folder} has no logs. Run with training.record = true.")
        return logs

    def _states(self) -> Iterator[Arrays]:
        try:
            with Checkpoints(self._run.checkpoints_folder).reading(self._checkpoint) as archive:
                for agent in range(len(self.plan.layout.agents)):
                    yield unpack_arrays(state_in(archive, agent))
        except DAMAGE:
            raise BadInput(
                f"The last checkpoint is damaged. Mend it with: nearsight resume {self._run.folder}"
            ) from None
