"""The controllers and the logs that a finished run holds."""

from agent.controllers.controller import Controller
from agent.controllers.logs import Log
from agent.controllers.recording import RECORDED
from agent.controllers.rollout import ControllerLearner
from launcher.runs.saved_agents import SavedAgents
from nearsight.errors import BadInput


def saved_controllers(saved: SavedAgents) -> list[Controller]:
    """The controllers that the run's value was measured with."""
    controllers = []
    for brief in saved.plan.briefs():
        if not isinstance(learner := saved.learner(brief.id), ControllerLearner):
            raise BadInput(
                f"{saved.run.folder} has no controllers: its learner is {brief.learner}."
            )
        controllers.append(learner.policy())
    return controllers


def saved_logs(saved: SavedAgents) -> list[Log]:
    states = map(saved.arrays, range(len(saved.plan.layout.agents)))
    if not (logs := [log for state in states if (log := Log.from_arrays(state, RECORDED))]):
        raise BadInput(f"{saved.run.folder} has no logs. Run with training.record = true.")
    return logs
