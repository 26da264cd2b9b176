"""Checks that a learner keeps its contract, by driving the code that real runs do."""

import contextlib
import functools
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from environment_server.plan import Plan
from environment_server.server import Job
from environment_server.tracing.recorder import Recorder
from environment_server.training.checkpoints import Checkpoints
from environment_server.training.stages import Stages
from launcher.api.assertions import as_assertions, require
from launcher.api.world_check import COPIES
from launcher.clusters.in_process import InProcess
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from nearsight.world import Rewards, State, World

Result = TypeVar("Result")

LEARNER_SIZES = {
    "training.copies": COPIES,
    "training.episode_ticks": 20,
    "evaluation.episodes": COPIES,
    "evaluation.copies": COPIES,
    "trace.enabled": False,
}
TRAINING_EPISODES = 6


class _Snapshots(NamedTuple):
    """What was saved and earned at each stage of a short training, with a pause in the middle."""

    paused: str
    saved_again: str
    paused_returns: list[float]
    evaluated: str
    trained_on: tuple[str, float]


def check_learner(settings: Mapping[str, Any]) -> None:
    with (
        as_assertions(),
        contextlib.closing(
            make_plan(GivenSettings().with_overrides({**LEARNER_SIZES, **settings}))
        ) as plan,
    ):
        first, second, restored = (
            _run_in_process(plan, functools.partial(_take_snapshots, restore=restore))
            for restore in (False, False, True)
        )
        require(
            first == second,
            "The same seed gave different results. Draw only from episode.rng, or in __init__ "
            "from a generator seeded with brief.seed, and keep nothing in globals or on the class.",
        )
        require(
            first.evaluated == first.saved_again,
            "Evaluation changed what save returns. Learn only while episode.learning.",
        )
        require(
            restored.saved_again == restored.paused,
            "After restore, save returns something other than what was restored.",
        )
        require(
            restored == first,
            "A restored learner goes on differently from the original, so save or restore leaves "
            "something out. Counters count, and so does a random generator kept on self.",
        )
        _check_two_batches(plan)


def _check_two_batches(plan: Plan) -> None:
    sizes = COPIES + 1, COPIES
    training = plan.experiment.training.model_copy(update={"copies": sum(sizes), "batches": 2})
    plan = replace(plan, experiment=plan.experiment.model_copy(update={"training": training}))

    async def one_episode(stages: Stages) -> str:
        await stages.train(plan.first_scope, training.episode_ticks * training.copies)
        return (await stages.save()).digest

    try:
        usual, *changed = (
            _run_in_process(replace(plan, world=_ReversedRewards(plan.world, size)), one_episode)
            for size in (0, *sizes)
        )
    except Exception as error:
        raise AssertionError(
            "The learner fails when two calls of play take turns. Keep what belongs to "
            "an episode in local variables, not on self."
        ) from error
    require(
        changed.count(usual) != 1,
        "Where two calls of play take turns, the rewards of one make no difference to what is "
        "learned. Does the other overwrite its update? Read what you update after the last await.",
    )


class _ReversedRewards(World):
    """Another world, but with its rewards turned upside down in batches of one size."""

    def __init__(self, world: World, copies: int) -> None:
        self.layout, self._world, self._copies = world.layout, world, copies

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        return self._world.reset(copies, rng)

    def step(
        self, state: State, actions: NDArray[Any], rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        after, rewards = self._world.step(state, actions, rng)
        reverse = actions.shape[-1] == self._copies
        return after, sum(self.layout.reward_range) - rewards if reverse else rewards


async def _take_snapshots(stages: Stages, restore: bool) -> _Snapshots:
    """Seeds depend on a stage's index, so a run that does not restore saves in its place."""
    sizes = stages.plan.experiment.training
    length = TRAINING_EPISODES * sizes.copies * sizes.episode_ticks
    await stages.train(stages.plan.first_scope, length)
    paused = await stages.save()
    await (stages.load(paused) if restore else stages.save())
    saved_again, scored, evaluated = await stages.save(), await stages.score(), await stages.save()
    training = await stages.train(stages.plan.first_scope, length)
    ending = (await stages.save()).digest, sum(point.total_return for point in training.curve)
    return _Snapshots(paused.digest, saved_again.digest, scored.blocks, evaluated.digest, ending)


def _run_in_process(plan: Plan, schedule: Callable[[Stages], Awaitable[Result]]) -> Result:
    with tempfile.TemporaryDirectory(prefix="nearsight-check-") as folder:
        job = Job(plan, schedule, Checkpoints(Path(folder)), Recorder(plan, None), "check", 0)
        result = InProcess().run(job, Path(folder), lambda server: None).result
    assert result is not None
    return result
