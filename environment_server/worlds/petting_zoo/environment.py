"""One PettingZoo environment, with everything that it returns checked against the contract."""

import math
import statistics
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from environment_server.worlds.petting_zoo.spaces import broken_contract
from environment_server.worlds.petting_zoo.translation import Translation
from nearsight.errors import RunFailed

RETURNS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}


class Environment:
    """One episode. `report` holds all that has happened, in the fields of `Translation.report`."""

    def __init__(self, env: Any, translation: Translation, seed: int) -> None:
        self.env, self._translation = env, translation
        self.report = np.zeros((), translation.report)
        self._out = SimpleNamespace(
            **{name: self.report[name] for name in translation.report.names or ()}
        )
        self._out.allowed[:], self._out.results[:] = True, np.nan
        self._finished: set[Any] = set()
        observations, infos = _as_dicts("reset", env.reset(seed=seed))
        self._read(observations, infos, ended=set())

    def step(self, actions: Sequence[Any]) -> None:
        agents, kinds, out = self._translation.agents, self._translation.actions, self._out
        out.rewards[:] = 0
        if not (acting := self._live):
            return
        chosen = {each: kinds[agents[each]].value(actions[agents[each]]) for each in acting}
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
            number = value if isinstance(value, int | float) else _only_number(value)
            if not math.isfinite(number):
                raise broken_contract(f"its {name} hold {value!r:.60} for {agent}, not one number")
            numbers.append((agent, number))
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
                allowed, out.masked[()] = translation.actions[index].allowed(mask), True
                out.allowed[index, : len(allowed)] = allowed
                out.deciding[index] = agent in ended or allowed.any()
        for place, name in enumerate(translation.results):
            given = {agent: info[name] for agent, info in infos.items() if name in info}
            if numbers := self._numbers(f"infos' {name}", given):
                out.results[place] = statistics.fmean(number for _, number in numbers)
        if not playing:  # This also ends the wait of those that never appeared.
            self._live, out.truncated[:] = [], ~out.terminated

    def _on_grid(self, agent: object, cell: Any) -> Any:
        grid = self._translation.grid
        if len(cell) != len(grid) or not all(0 <= n < size for n, size in zip(cell, grid)):  # noqa: B905
            raise RunFailed(f"world.position put {agent} at {cell}, off the grid of {list(grid)}.")
        return cell


def _only_number(value: Any) -> float:
    array = np.asarray(value)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else math.nan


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
