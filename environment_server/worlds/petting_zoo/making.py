"""Builds one environment, as a PettingZoo ParallelEnv whichever API it was written for."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from environment_server.worlds.petting_zoo.settings import EnvironmentSettings
from environment_server.worlds.petting_zoo.spaces import gymnasium, spaces
from nearsight.errors import BadInput, RunFailed
from nearsight.plugins import blamed, find_function, load_module

GYMNASIUM_ID = re.compile(r".+-v\d+")


def make_environment(settings: EnvironmentSettings) -> Any:
    source, _, member = settings.env.rpartition(":")
    if GYMNASIUM_ID.fullmatch(member):
        load_module(source)  # which registers its ids
        make, options = gymnasium.make, {"id": member, "disable_env_checker": True}
    else:
        make, options = find_function(settings.env), {}
    with blamed(f"{settings.env} failed with world.options."):
        try:
            env = make(**options | deepcopy(settings.options))
        except gymnasium.error.UnregisteredEnv as error:
            raise BadInput(f"world.env: {error}") from None
    if hasattr(env, "possible_agents") and not hasattr(env, "agent_iter"):
        return env
    if isinstance(getattr(env, "action_space", None), spaces.Tuple):
        return TuplesByAgent(env)
    raise BadInput(
        f"world.env gave a {type(env).__name__}. It must give a ParallelEnv that lists its "
        "possible_agents, which PettingZoo's modules do from parallel_env, or a Gymnasium Env "
        "with a Tuple of action spaces."
    )


class TuplesByAgent:
    """A Gymnasium environment whose spaces are tuples with a part for each agent."""

    def __init__(self, env: Any) -> None:
        self._env, self.unwrapped, self.close = env, env.unwrapped, env.close
        self.possible_agents = self.agents = range(len(env.action_space))
        self._actions: dict[int, Any] = {}
        observed = env.observation_space
        if not (isinstance(observed, spaces.Tuple) and len(observed) == len(self.agents)):
            raise BadInput(
                f"world.env has actions for {len(self.agents)} agents, so it must observe a Tuple "
                f"of as many parts, not {observed!s:.200}."
            )
        self.action_space = env.action_space.__getitem__
        self.observation_space = observed.__getitem__

    def reset(self, seed: int) -> tuple[Mapping[int, Any], ...]:
        observations, info = _checked("reset", self._env.reset(seed=seed), "observations, info")
        return self._by_agent("observations", observations), self._infos(info)

    def step(self, actions: Mapping[int, Any]) -> tuple[Mapping[int, Any], ...]:
        """An agent that has finished repeats its last action, as the tuple must be whole."""
        self._actions.update(actions)
        result = self._env.step(tuple(self._actions[agent] for agent in self.agents))
        names = "observations, rewards, terminated, truncated, info"
        *parts, info = _checked("step", result, names)
        return *map(self._by_agent, names.split(", "), parts), self._infos(info)

    def _by_agent(self, name: str, given: Any) -> Mapping[int, Any]:
        """A single reward or flag holds for all."""
        if name != "observations" and np.ndim(given) == 0:
            return dict.fromkeys(self.agents, given)
        if len(given) != len(self.agents):
            raise _broken(f"its {name} have {len(given)} parts for {len(self.agents)} agents")
        return dict(enumerate(given))

    def _infos(self, info: Mapping[str, Any]) -> Mapping[int, Any]:
        masks = self._by_agent("masks", info.get("action_mask"))
        return {agent: {**info, "action_mask": mask} for agent, mask in masks.items()}


def _checked(method: str, result: Any, names: str) -> Any:
    fits = isinstance(result, tuple) and len(result) == len(names.split(", "))
    if not (fits and isinstance(result[-1], Mapping)):
        raise _broken(f"{method} must return ({names}), and it returned {result!r:.100}")
    return result


def _broken(what: str) -> RunFailed:
    return RunFailed(f"The environment breaks Gymnasium's contract: {what}.")
