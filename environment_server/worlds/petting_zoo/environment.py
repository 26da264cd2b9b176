"""One PettingZoo environment, with everything that it returns checked against the contract."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server.worlds.petting_zoo.actions import Choices
from environment_server.worlds.petting_zoo.observations import Observations
from environment_server.worlds.petting_zoo.spaces import broken_contract
from nearsight.errors import RunFailed

RETURNS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}


@dataclass(frozen=True)
class Translation:
    """How to turn one kind of environment's values into Nearsight's, and back."""

    agents: Mapping[Any, int]
    choices: Sequence[Choices]
    observations: Observations
    position: Callable[[Any, Any], Any] | None
    grid: Sequence[int]


class Columns(NamedTuple):
    """What environments report, with a last axis for the copy unless this is one copy's part."""

    variables: NDArray[np.float64]
    """Wide enough for the guard to see a value that is negative, too large or not whole."""
    allowed: NDArray[np.bool_]
    deciding: NDArray[np.bool_]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    rewards: NDArray[np.float32]


class Environment:
    def __init__(self, env: Any, translation: Translation) -> None:
        self.env, self._translation = env, translation
        self.masked = False
        """Whether it has ever given an action mask."""

    def reset(self, seed: int, out: Columns) -> None:
        """Start an episode. Until the next one, all that happens is written to `out`."""
        self._out, self._finished = out, set[Any]()
        observations, infos = _as_dicts("reset", self.env.reset(seed=seed))
        self._read(observations, infos, ended=set())

    def step(self, actions: Sequence[int]) -> None:
        agents, choices, out = self._translation.agents, self._translation.choices, self._out
        out.rewards[:] = 0
        if not (acting := self._live):
            return
        chosen = {each: choices[agents[each]].value(actions[agents[each]]) for each in acting}
        observations, rewards, terminations, truncations, infos = _as_dicts(
            "step", self.env.step(chosen)
        )
        for agent, reward in self._numbers("rewards", rewards):
            out.rewards[agents[agent]] = reward
        ended = set()
        for name, flags, into in (
            ("terminations", terminations, out.terminated),
            ("truncations", truncations, out.truncated),
        ):
            for agent, flag in self._numbers(name, flags):
                if flag and agent not in ended and agent not in self._finished:
                    into[agents[agent]] = True
                    ended.add(agent)
        self._finished |= ended
        self._read(observations, infos, ended)
        for agent in set(acting) - set(self.env.agents) - self._finished:
            raise broken_contract(
                f"{agent} left env.agents, but is neither terminated nor truncated"
            )
        for agent in self._finished.intersection(self._live).difference(acting, ended):
            raise broken_contract(f"{agent} came back to env.agents after it had finished")

    def _numbers(self, name: str, by_agent: Mapping[Any, Any]) -> list[tuple[Any, float]]:
        numbers = []
        for agent, value in by_agent.items():
            if agent not in self._translation.agents:
                raise broken_contract(
                    f"its {name} have the key {agent!r}, which is not one of its possible_agents"
                )
            array = np.asarray(value)
            if array.size != 1 or array.dtype.kind not in "biuf" or not math.isfinite(array.item()):
                raise broken_contract(f"its {name} hold {value!r:.60} for {agent}, not one number")
            numbers.append((agent, array.item()))
        return numbers

    def _read(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], ended: set[Any]
    ) -> None:
        """Agents that are not in play keep their last observation."""
        translation, out = self._translation, self._out
        self._live = list(self.env.agents)
        for agent in set(self._live).difference(translation.agents):
            raise broken_contract(f"env.agents holds {agent!r}, and possible_agents does not")
        playing = set(self._live) - self._finished
        for agent, index in translation.agents.items():
            # One that has just been truncated would have decided, so its last action is complete.
            out.deciding[index] = agent in playing or agent in ended
            if (observation := observations.get(agent)) is None:
                if agent in playing:
                    raise broken_contract(f"{agent} is in env.agents, but has no observation")
                continue
            values = translation.observations.read(agent, observation)
            out.variables[index, : len(values)] = values
            if translation.position and agent in self._live:
                cell = self._on_grid(agent, translation.position(self.env.unwrapped, agent))
                out.variables[index, -len(cell) :] = cell
            mask = translation.observations.mask(agent, observation, infos.get(agent))
            if mask is None:
                out.allowed[index] = True
            elif out.deciding[index]:
                allowed, self.masked = translation.choices[index].allowed(mask), True
                out.allowed[index, : len(allowed)] = allowed
                out.deciding[index] = agent in ended or allowed.any()
        if not playing:  # This also ends the wait of those that never appeared.
            self._live, out.truncated[:] = [], ~out.terminated

    def _on_grid(self, agent: object, cell: Any) -> Any:
        grid = self._translation.grid
        if len(cell) != len(grid) or not all(0 <= n < size for n, size in zip(cell, grid)):  # noqa: B905
            raise RunFailed(f"world.position put {agent} at {cell}, off the grid of {list(grid)}.")
        return cell


def _as_dicts(method: str, result: Any) -> Sequence[Mapping[Any, Any]]:
    names = RETURNS[method]
    if not (
        isinstance(result, tuple | list)
        and len(result) == len(names)
        and all(isinstance(each, Mapping) for each in result)
    ):
        raise broken_contract(
            f"{method} must return ({', '.join(names)}), each a dict by agent, and it returned "
            f"{result!r:.100}"
        )
    return result
