"""Conformance checks for users' worlds and learners. They drive the code that real runs do."""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from environment_server.plan import Plan
from environment_server.server import Job
from environment_server.tracing.recorder import Recorder
from environment_server.training.checkpoints import Checkpoints
from environment_server.training.episodes import SMALLEST_SPLIT
from environment_server.training.stages import Stages
from environment_server.worlds.guard import WorldGuard
from launcher.clusters.in_process import InProcess
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan, make_world
from nearsight.errors import BadInput, RunFailed
from nearsight.world import State, World

Result = TypeVar("Result")

TICKS = 100
COPIES = 17
"""Unlike the likely counts of agents and variables, so that swapped axes show."""
LEARNER_SIZES = {
    "training.copies": COPIES,
    "training.episode_ticks": 20,
    "evaluation.episodes": COPIES,
    "evaluation.copies": COPIES,
    "trace.enabled": False,
}
TRAINING_EPISODES = 6


def check_world(settings: Mapping[str, Any]) -> None:
    with _as_assertions():
        given = GivenSettings().with_overrides(settings)
        world, twin = make_world(given)[0], make_world(given)[0]
        _play(world, 1, seed=0)
        first = _play(world, COPIES, seed=0)
        _require(
            first == _play(world, COPIES, seed=0),
            "The same seed gave different episodes. Draw only from the rng that reset and step "
            "are given, and keep nothing on self between calls.",
        )
        _require(
            _fixed_parts(world) == _fixed_parts(twin) and first == _play(twin, COPIES, seed=0),
            "The same settings gave two different worlds. If __init__ draws random numbers, "
            "seed them from a setting.",
        )
        other, interleaved = _episode(world, COPIES, seed=1), []
        for tick in _episode(world, COPIES, seed=0):
            interleaved.append(tick)
            next(other, None)
        _require(
            first == interleaved,
            "An episode changed when another ran beside it. Keep what belongs to an episode in "
            "State.hidden, not on self.",
        )
        one, another = (_play(world, COPIES, seed, same_actions=True) for seed in (0, 1))
        _require(
            one == another or any(tick.copies_differ for tick in one + another),
            "All copies share their random numbers. Draw one for each copy.",
        )


class _Tick(NamedTuple):
    content: list[bytes]
    copies_differ: bool


def _play(world: World, copies: int, seed: int, same_actions: bool = False) -> list[_Tick]:
    return list(_episode(world, copies, seed, same_actions))


def _episode(world: World, copies: int, seed: int, same_actions: bool = False) -> Iterator[_Tick]:
    """Random play. The actions' random numbers do not depend on the world's seed."""
    guard, rng = WorldGuard(world, copies, seed), np.random.default_rng(0)
    counts = np.array([len(names) for names in world.layout.actions])
    exists = (np.arange(counts.max()) < counts[:, None])[..., None].repeat(copies, axis=2)
    yield _tick(*_public(guard.state))
    for _ in itertools.takewhile(lambda _: not guard.over, range(TICKS)):
        state = guard.state
        draws = 1 + rng.random((*exists.shape[:2], 1 if same_actions else copies))
        actions = (draws * (exists if state.allowed is None else state.allowed)).argmax(axis=1)
        actions = (actions * (True if state.deciding is None else state.deciding)).astype(np.uint8)
        before = _tick(actions, *_public(state))
        rewards = guard.step(actions, np.zeros(copies))
        _require(
            before == _tick(actions, *_public(state)),
            "step changed the state or the actions that it was given. Agents are still to be "
            "told of those, so work on copies.",
        )
        yield _tick(rewards, *_public(guard.state))


def _public(state: State) -> list[NDArray[Any]]:
    arrays = state.variables, state.allowed, state.deciding, state.terminated, state.truncated
    return [array for array in arrays if array is not None]


def _tick(*arrays: NDArray[Any]) -> _Tick:
    differ = any((array != array[..., :1]).any() for array in arrays)
    return _Tick([array.tobytes() for array in arrays], differ)


def _fixed_parts(world: World) -> object:
    graph = world.layout.graph
    return astuple(replace(world.layout, graph=None)), None if graph is None else set(graph.edges)


class _Snapshots(NamedTuple):
    """What was saved and earned at each stage of a short training, with a pause in the middle."""

    paused: str
    saved_again: str
    paused_returns: list[float]
    evaluated: str
    trained_on: tuple[str, float]


def check_learner(settings: Mapping[str, Any]) -> None:
    with _as_assertions():
        given = GivenSettings().with_overrides({**LEARNER_SIZES, **settings})
        plan = make_plan(given)
        first, second, restored = (
            _run_in_process(plan, functools.partial(_take_snapshots, restore=restore))
            for restore in (False, False, True)
        )
        _require(
            first == second,
            "The same seed gave different results. Draw only from episode.rng, or in __init__ "
            "from a generator seeded with brief.seed, and keep nothing in globals or on the class.",
        )
        _require(
            first.evaluated == first.saved_again,
            "Evaluation changed what save returns. Learn only while episode.learning.",
        )
        _require(
            restored.saved_again == restored.paused,
            "After restore, save returns something other than what was restored.",
        )
        _require(
            restored == first,
            "A restored learner goes on differently from the original, so save or restore leaves "
            "something out. Counters count, and so does a random generator kept on self.",
        )
        # Built-in worlds are quick enough for two batches. A user's own may not be.
        if not any(key.startswith("world") for key in settings):
            two_sizes = make_plan(given.with_overrides({"training.copies": SMALLEST_SPLIT + 1}))
            try:
                _run_in_process(
                    two_sizes, lambda stages: stages.train(_distance(stages), 3 * SMALLEST_SPLIT)
                )
            except Exception as error:
                raise AssertionError(
                    "The learner fails when two calls of play take turns. Keep what belongs to "
                    "an episode in local variables, not on self."
                ) from error


async def _take_snapshots(stages: Stages, restore: bool) -> _Snapshots:
    """Seeds depend on a stage's index, so a run that does not restore saves in its place."""
    sizes = stages.plan.experiment.training
    length = TRAINING_EPISODES * sizes.copies * sizes.episode_ticks
    await stages.train(_distance(stages), length)
    paused = await stages.save()
    await (stages.load(paused) if restore else stages.save())
    saved_again, scored, evaluated = await stages.save(), await stages.score(), await stages.save()
    training = await stages.train(_distance(stages), length)
    ending = (await stages.save()).digest, sum(point.total_return for point in training.curve)
    return _Snapshots(paused.digest, saved_again.digest, scored.blocks, evaluated.digest, ending)


def _distance(stages: Stages) -> int:
    return stages.plan.experiment.view.first_distance


def _run_in_process(plan: Plan, schedule: Callable[[Stages], Awaitable[Result]]) -> Result:
    with tempfile.TemporaryDirectory(prefix="nearsight-check-") as folder:
        job = Job(plan, schedule, Checkpoints(Path(folder)), Recorder(plan, None), "check", 0)
        result = InProcess().run(job, Path(folder), lambda server: None).result
    assert result is not None
    return result


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


@contextlib.contextmanager
def _as_assertions() -> Iterator[None]:
    try:
        yield
    except (BadInput, RunFailed) as error:
        raise AssertionError(str(error)) from None
