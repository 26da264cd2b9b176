"""The figures that a run reports."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from environment_server.information import TRAINING
from environment_server.plan import Plan
from environment_server.scope import Scope
from environment_server.training.journal import Evaluation, Journal, Training
from environment_server.training.pruning import Pruning
from environment_server.training.schedules import Result
from environment_server.training.trials import Trial
from environment_server.worlds.solver import Solver
from launcher.results.estimates import estimate
from nearsight.errors import BadInput, RunFailed
from nearsight.plugins import blamed
from nearsight.specs import distance_name
from nearsight.world import Bounded, World

log = logging.getLogger(__name__)

QUICK_WORK = 5e7


def interval(centre: float, samples: Sequence[float]) -> list[float]:
    """Student's 95% interval for the mean of independent samples."""
    mean, low, high = estimate(samples)
    assert low is not None and high is not None
    return [centre + low - mean, centre + high - mean]


def score(evaluation: Evaluation) -> dict[str, Any]:
    worlds_own: dict[str, Any] = {"events": evaluation.events} if evaluation.events else {}
    if results := evaluation.results:
        worlds_own["results"] = {name: mean for name, (mean, _) in results.items()}
        worlds_own["results_ci95"] = {name: interval(*each) for name, each in results.items()}
    value_ci95 = np.add(interval(evaluation.value, evaluation.blocks), evaluation.tail).tolist()
    # Release 0.1 did not count bits, so its evaluations have none.
    bits = {"bits_per_decision": known} if (known := evaluation.bits_per_decision) else {}
    return {"value": evaluation.value, "value_ci95": value_ci95, **bits, **worlds_own}


def summarise(plan: Plan, result: Result, journal: Journal) -> dict[str, Any]:
    trainings = [record for record in journal.records if isinstance(record, Training)]
    agents, seconds = len(plan.layout.agents), sum(each.seconds for each in trainings)
    summary = {
        **_trial(plan, result.chosen),
        "seed": plan.experiment.seed,
        "agents": agents,
        "steps": journal.steps,
        "training_seconds": seconds,
        "agent_steps_per_second": agents * journal.steps / seconds if seconds else 0.0,
        "curve_points": sum(len(each.curve) for each in trainings),
        "digest": result.chosen.saved.digest,
        "checkpoint": result.chosen.saved.checkpoint,
    }
    if (optimum := quick_optimum(plan.world)) is not None:
        summary["optimum"] = optimum
        if optimum > 0:  # A share of any other would mislead.
            summary["share_of_optimum"] = summary["value"] / optimum
    if isinstance(plan.world, Bounded):
        summary["bound"] = plan.world.full_sight_bound()
    if journal.unverified:
        summary["unverified_agents"] = [plan.layout.agents[each] for each in journal.unverified]
    if result.tried:
        narrower = [None, *result.tried]
        summary["distances"] = [
            _tried(plan, *pair) for pair in zip(result.tried, narrower, strict=False)
        ]
        summary["narrowed"] = [_trial(plan, each) for each in result.narrowed]
        summary["trained_afresh"] = result.chosen.scope.narrowed is not None
    if (flows := result.pruning.needs if result.pruning else plan.flows) is not None:
        summary["needs"] = list(map(plan.flow_names.of, sorted(flows)))
    if result.pruning:
        summary["pruning"] = _pruning(plan, result.pruning)
    if result.restarts:
        summary["restarts"] = [trial.evaluation.value for trial in result.restarts]
    if offline := result.chosen.offline:
        summary |= {"offline_rounds": offline.rounds, "offline_seconds": offline.seconds}
    if stopped := _why_stopped(plan, result, trainings[-1]):
        summary["stopped"] = stopped
    return summary


def distances(plan: Plan, scope: Scope) -> dict[str, int | str]:
    sight = plan.sight(scope)
    named = {
        "distance": sight.states,
        "action_distance": sight.actions,
        "reward_distance": sight.rewards,
    }
    return {key: distance_name(each) for key, each in named.items()}


def _pruning(plan: Plan, pruning: Pruning) -> dict[str, Any]:
    return {
        "unpruned": _trial(plan, pruning.unpruned),
        "flows": pruning.flows,
        "tried": [
            {"flows": flows, **score(evaluation), "enough": enough}
            for flows, evaluation, enough in pruning.tried
        ],
        "minimal": pruning.minimal,
    }


def assurances(plan: Plan, unconfined: str, confirmed: bool) -> dict[str, Any]:
    """What a reader needs to know before believing that agents saw only their views."""
    notes = {
        "unconfined_because": unconfined,
        "widened_by_learner": dict(plan.widened),
        "confirmed_on_secret_numbers": confirmed,
    }
    return {"confined": not unconfined} | {key: note for key, note in notes.items() if note}


def quick_optimum(world: World) -> float | None:
    try:
        with blamed(f"{type(world).__name__}.model failed, so the result has no optimum."):
            solver = Solver(world)
            return solver.optimum() if solver.work <= QUICK_WORK else None
    except BadInput:  # It has no model, or is too large.
        return None
    except RunFailed as error:
        log.warning("%s", error)
        return None


def _why_stopped(plan: Plan, result: Result, last: Training) -> str | None:
    training = result.chosen.training if result.chosen.training.exhausted else last
    if training.exhausted:
        search = " The search went no farther." if result.tried else ""
        return (
            f"Training at distance {distance_name(training.scope.states)} stopped after "
            f"{training.steps:,} steps, at the request of agent "
            f"{plan.layout.agents[training.exhausted[0]]}: {_reason(training.reason)}.{search}"
        )
    if (offline := result.chosen.offline) and offline.exhausted:
        return f"Offline round {offline.rounds} was the last: {_reason(offline.reason)}."
    return None


def _reason(given: str) -> str:
    return given.rstrip(".") or "its learner set `exhausted`"


def _trial(plan: Plan, trial: Trial) -> dict[str, Any]:
    training = trial.training
    figures = {
        **score(trial.evaluation),
        **distances(plan, trial.scope),
        "memory_bytes": trial.saved.memory,
        "bytes_per_step": training.bytes_carried / max(training.steps, 1),
    }
    if training.information.decisions or not training.steps:
        figures["training_bits_per_decision"] = training.information.per_decision(TRAINING)
    if forms := trial.saved.value_functions:
        names = plan.layout.agents
        figures["value_functions"] = {form: [names[n] for n in forms[form]] for form in forms}
    return figures


def _tried(plan: Plan, trial: Trial, narrower: Trial | None) -> dict[str, Any]:
    if narrower is None:
        return _trial(plan, trial)
    gain = trial.evaluation.value - narrower.evaluation.value
    paired = np.subtract(trial.evaluation.blocks, narrower.evaluation.blocks).tolist()
    change = {"value_change": trial.saved.value_change}
    return _trial(plan, trial) | {"gain": gain, "gain_ci95": interval(gain, paired)} | change
