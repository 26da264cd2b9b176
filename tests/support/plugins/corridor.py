"""A PettingZoo environment whose values are known exactly, with every way for an agent to end."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Corridor(ParallelEnv):
    """Each agent earns its action, 1 or 2, on each tick. Action 3 would earn more, and is masked.

    `early` terminates after 2 ticks and `tired` is truncated after 2. `late` joins after 1 tick,
    and is truncated after 4. The observation never changes, so it gives no warning of the end.
    """

    metadata: ClassVar = {"name": "corridor"}
    possible_agents: ClassVar = ["early", "tired", "late"]
    built = 0

    def __init__(self, mask_in_info=False, space=None, observation=5):
        Corridor.built += 1
        self._in_info, self._observation = mask_in_info, observation
        self._space = eval(space or "Discrete(2, start=5)", {**vars(spaces), "np": np})

    def observation_space(self, agent):
        masked = spaces.Dict(observation=self._space, action_mask=spaces.MultiBinary(3))
        return self._space if self._in_info else masked

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.tick, self.agents = 0, ["early", "tired"]
        return self._observe(self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents) and set(actions.values()) <= {1, 2}
        self.tick += 1
        present = self.agents + ["late"] * (self.tick == 1)
        terminated = {agent: agent == "early" and self.tick == 2 for agent in present}
        truncated = {agent: self.tick == {"tired": 2, "late": 4}.get(agent) for agent in present}
        self.agents = [agent for agent in present if not (terminated[agent] or truncated[agent])]
        observations, infos = self._observe(present)
        return observations, dict(actions), terminated, truncated, infos

    def _observe(self, agents):
        mask = {"action_mask": np.array([1, 1, 0], np.int8)}
        if self._in_info:
            return dict.fromkeys(agents, self._observation), dict.fromkeys(agents, mask)
        observation = {"observation": self._observation, **mask}
        return dict.fromkeys(agents, observation), {agent: {} for agent in agents}


def position(env, agent):
    return [{"early": 0, "tired": 1, "late": 3}[agent]]


def too_few(observation):
    return [0]
