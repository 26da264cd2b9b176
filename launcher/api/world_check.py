"""Checks that a world keeps its contract, through the guard that real runs use."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server.worlds.guard import WorldGuard
from launcher.api.assertions import as_assertions, require
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_world
from nearsight.world import Layout, State, World

TICKS = 100
COPIES = 17
"""Unlike the likely counts of agents and variables, so that swapped axes show."""


def check_world(settings: Mapping[str, Any]) -> None:
    with as_assertions():
        given = GivenSettings().with_overrides(settings)
        world, twin = make_world(given)[0], make_world(given)[0]
        _play(world, 1, seed=0)
        first = _play(world, COPIES, seed=0)
        require(
            first == _play(world, COPIES, seed=0),
            "The same seed gave different episodes. Draw only from the rng that reset and step "
            "are given, and keep nothing on self between calls.",
        )
        require(
            _fixed_parts(world) == _fixed_parts(twin) and first == _play(twin, COPIES, seed=0),
            "The same settings gave two different worlds. If __init__ draws random numbers, "
            "seed them from a setting.",
        )
        other, interleaved = _episode(world, COPIES, seed=1), []
        for tick in _episode(world, COPIES, seed=0):
            interleaved.append(tick)
            next(other, None)
        require(
            first == interleaved,
            "An episode changed when another ran beside it. Keep what belongs to an episode in "
            "State.hidden, not on self.",
        )
        one, another = (_play(world, COPIES, seed, same_actions=True) for seed in (0, 1))
        require(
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
    yield _tick(*_public(guard.state))
    for _ in itertools.takewhile(lambda _: not guard.over, range(TICKS)):
        state = guard.state
        actions = _random_actions(world.layout, state, 1 if same_actions else copies, rng)
        before = _tick(actions, *_public(state))
        rewards = guard.step(actions, np.zeros(copies))
        require(
            before == _tick(actions, *_public(state)),
            "step changed the state or the actions that it was given. Agents are still to be "
            "told of those, so work on copies.",
        )
        yield _tick(rewards, *_public(guard.state), *guard.results().values())


def _random_actions(
    layout: Layout, state: State, draws: int, rng: np.random.Generator
) -> NDArray[Any]:
    """With one draw, all copies take the same action where their masks allow."""
    counts, copies = np.array(list(map(len, layout.actions))), state.variables.shape[2]
    exists = (np.arange(counts.max()) < counts[:, None])[..., None].repeat(copies, axis=2)
    scores = 1 + rng.random((*exists.shape[:2], draws))
    choices = (scores * (exists if state.allowed is None else state.allowed)).argmax(axis=1)
    actions = np.zeros((len(counts), layout.action_width or 1, copies), np.float32)
    for own, real, choice in zip(actions, layout.real_actions, choices, strict=True):
        own[: len(real) or 1] = [each.sample(draws, rng) for each in real] or choice
    actions *= True if state.deciding is None else state.deciding[:, None]
    return actions if layout.action_width else actions[:, 0].astype(np.uint8)


def _public(state: State) -> list[NDArray[Any]]:
    arrays = state.variables, state.allowed, state.deciding, state.terminated, state.truncated
    return [array for array in arrays if array is not None]


def _tick(*arrays: NDArray[Any]) -> _Tick:
    differ = any((array != array[..., :1]).any() for array in arrays)
    return _Tick([array.tobytes() for array in arrays], differ)


def _fixed_parts(world: World) -> object:
    graph = world.layout.graph
    return astuple(replace(world.layout, graph=None)), None if graph is None else set(graph.edges)
