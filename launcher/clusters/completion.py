"""Estimates how much of a job is done. A search or pruning does not know its length in advance."""

from typing import Any

from environment_server.server import Server
from environment_server.training.journal import Training
from nearsight.specs import distance_name

TRAINING_SHARE = 0.85
USUAL_SEARCH, USUAL_PRUNING = 5, 20
"""Trainings."""
NAME_THE_LATE_AFTER = 3.0


class Completion:
    """It never falls, although the run may go back to a checkpoint or turn out longer."""

    def __init__(self) -> None:
        self.share = 0.0

    def update(self, server: Server[Any]) -> float:
        self.share = max(self.share, min(_estimate(server), 0.99))
        return self.share


def _estimate(server: Server[Any]) -> float:
    stages, settings = server.stages, server.job.plan.experiment
    begun = [each for each in stages.journal.records if isinstance(each, Training)]
    if stages.activity == "Starting" or not (
        server.job.start and settings.training.steps and begun
    ):
        return stages.fraction
    searches, prunes = settings.view.distance == "auto", settings.view.prune
    planned = settings.training.restarts + (USUAL_SEARCH - 1) * searches + USUAL_PRUNING * prunes
    if begun[-1].extension:
        begun, planned = begun[-1:], 1
    elif searches or prunes:
        planned = max(planned, len(begun) + 1)
    if stages.activity == "Training":
        return (len(begun) - 1 + TRAINING_SHARE * stages.fraction) / planned
    return (len(begun) - (1 - TRAINING_SHARE) * (1 - stages.fraction)) / planned


def stage_of(server: Server[Any]) -> str:
    if server.seconds_idle > NAME_THE_LATE_AFTER:
        return f"Waiting for {server.names(server.awaited)}"
    if server.stages.activity == "Starting":
        return "Starting"
    distance = distance_name(server.stages.journal.scope.states)
    return f"{server.stages.activity} at distance {distance}"
