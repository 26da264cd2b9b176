"""The figures that a run reports."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from environment_server.plan import Plan
from environment_server.training.journal import Evaluation, Journal, Training
from environment_server.training.schedules import Result, Trial
from environment_server.worlds.solver import Solver
from nearsight.errors import BadInput
from nearsight.specs import distance_name
from nearsight.world import World

QUICK_WORK = 5e7


def interval(centre: float, samples: Sequence[float]) -> list[float]:
    """Student's 95% interval for the mean of independent samples."""
    half = stdtrit(len(samples) - 1, 0.975) * np.std(samples, ddof=1) / np.sqrt(len(samples))
    return [centre - float(half), centre + float(half)]


def score(evaluation: Evaluation) -> dict[str, Any]:
    events = {"events": evaluation.events} if evaluation.events else {}
    value_ci95 = interval(evaluation.value, evaluation.blocks)
    return {"value": evaluation.value, "value_ci95": value_ci95, **events}


def summarise(plan: Plan, result: Result, journal: Journal) -> dict[str, Any]:
    trainings = [record for record in journal.records if isinstance(record, Training)]
    agents, seconds = len(plan.layout.agents), sum(each.seconds for each in trainings)
    summary = {
        **_trial(result.chosen),
        "world": plan.experiment.world["name"],
        "learner": plan.experiment.learner["name"],
        "seed": plan.experiment.seed,
        "agents": agents,
        "steps": journal.steps,
        "training_seconds": seconds,
        "agent_steps_per_second": agents * journal.steps / seconds if seconds else 0.0,
        "digest": result.chosen.saved.digest,
        "checkpoint": result.chosen.saved.checkpoint,
    }
    if optimum := quick_optimum(plan.world):
        summary |= {"optimum": optimum, "share_of_optimum": summary["value"] / optimum}
    if result.tried:
        narrower = [None, *result.tried]
        summary["distances"] = [_tried(*pair) for pair in zip(result.tried, narrower, strict=False)]
    if result.restarts:
        summary["restarts"] = [trial.evaluation.value for trial in result.restarts]
    if offline := result.chosen.offline:
        summary |= {"offline_rounds": offline.rounds, "offline_seconds": offline.seconds}
        if offline.exhausted:
            summary["stopped"] = (
                f"Learning from logs stopped in round {offline.rounds}, where it had come to rest "
                "on too few episodes. The result is from before that."
            )
    if full := trainings[-1].exhausted:
        summary["stopped"] = (
            f"Training at distance {distance_name(trainings[-1].distance)} stopped after "
            f"{trainings[-1].steps:,} steps: agent {plan.layout.agents[full[0]]} filled its share "
            "of memory. Raise cluster.memory_mb, lower "
            'view.distance, or use learner.name = "pairwise", whose tables stay small.'
        )
    return summary


def quick_optimum(world: World) -> float | None:
    with contextlib.suppress(BadInput):
        if (solver := Solver(world)).work <= QUICK_WORK:
            return solver.optimum()
    return None


def _trial(trial: Trial) -> dict[str, Any]:
    return {
        **score(trial.evaluation),
        "distance": distance_name(trial.distance),
        "memory_bytes": trial.saved.memory,
        "bytes_per_step": trial.training.bytes_carried / max(trial.training.steps, 1),
    }


def _tried(trial: Trial, narrower: Trial | None) -> dict[str, Any]:
    if narrower is None:
        return _trial(trial)
    gain = trial.evaluation.value - narrower.evaluation.value
    paired = np.subtract(trial.evaluation.blocks, narrower.evaluation.blocks).tolist()
    change = {"value_change": trial.saved.value_change}
    return _trial(trial) | {"gain": gain, "gain_ci95": interval(gain, paired)} | change
