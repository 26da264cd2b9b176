"""Reads what the agents of a finished run saved."""

import functools

from agent.controllers.recording import Recording
from agent.learner_source import LearnerSource
from environment_server.plan import Plan
from environment_server.training.checkpoints import Checkpoints
from launcher.experiments.planning import make_plan
from launcher.runs.saved_settings import saved_settings
from nearsight.errors import BadInput
from nearsight.learner import Arrays, Learner
from nearsight.protocol.saved_state import unpack_arrays
from nearsight.run_folder import RunFolder


class SavedAgents:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._checkpoint = run.summary["checkpoint"]

    @functools.cached_property
    def plan(self) -> Plan:
        return make_plan(saved_settings(self.run))

    def state(self, agent: int) -> bytes:
        return Checkpoints(self.run.checkpoints_folder).state(self._checkpoint, agent)

    def arrays(self, agent: int) -> Arrays:
        try:
            return unpack_arrays(self.state(agent))
        except (ValueError, EOFError):
            raise BadInput(f"Agent {agent} saved its state in a form of its own.") from None

    def learner(self, agent: int) -> Learner:
        """The agent's learner as training left it."""
        brief = self.plan.brief(agent)
        learner = LearnerSource(brief.learner).make(brief)
        learner.restore(self.arrays(agent))
        return learner.recorded if isinstance(learner, Recording) else learner
