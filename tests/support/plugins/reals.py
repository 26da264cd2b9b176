"""Worlds and environments with real numbers, whose best values are known."""

import os
import time

import networkx as nx
import numpy as np

from nearsight import Layout, Section, State, Variable, World


class Aim(World):
    """The ends of a line of three should name the middle's target, and it the left one's mark.

    Only the middle one has a target, and only the ends have a mark. Each reward is at most 1.
    """

    class Settings(Section):
        scale: float = 1.0

    def __init__(self, settings):
        self.scale = settings.scale
        shot = (Variable.real("shot", -2, 6),)
        self.layout = Layout(
            agents=["left", "middle", "right"],
            variables=(Variable.real("target"), Variable.of("mark", "low", "high")),
            actions=[shot, ("low", "high"), (*shot, Variable.real("spare"))],
            own_variables=[["mark"], ["target"], ["mark"]],
            discount=0.0,
            reward_range=(-10 * self.scale, self.scale),
            graph=nx.path_graph(3),
        )

    def defaults(self, learner):
        return {"view.reward": "own", "training.episode_ticks": 4}

    def reset(self, copies, rng):
        targets = 1000 + 50 * rng.uniform(0, 4, (3, copies))
        return State(np.stack([targets, rng.integers(2, size=(3, copies))], axis=1))

    def step(self, state, actions, rng):
        rewards = 1 - np.abs(actions[:, 0] - (state.variables[1, 0] - 1000) / 50)
        rewards[1] = actions[1, 0] == state.variables[0, 1]
        return self.reset(actions.shape[-1], rng), self.scale * rewards


class OnePerProcess:
    """A Gymnasium-style environment that, like libsumo, has one state for its whole process."""

    ticks = 0

    def __init__(self, fault=None):
        from gymnasium import spaces

        self.action_space = spaces.Tuple([spaces.Box(0, 1, (2,), np.float64), spaces.Discrete(2)])
        self.observation_space = spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Discrete(9)])
        self.unwrapped, self.fault = self, fault

    def reset(self, seed):
        OnePerProcess.ticks = 0
        return (np.zeros(2), 0), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        if self.fault == "dies":
            os._exit(7)
        if self.fault == "hangs":
            print("hanging as", os.getpid(), flush=True)
            time.sleep(1000)
        OnePerProcess.ticks += 1
        rewards = [1, 1, 1] if self.fault == "rewards" else 1 / (self.fault != "raises")
        seen = np.random.random(2), 0
        return seen, rewards, self.ticks >= 5, False, {"ticks": self.ticks}

    def close(self):
        pass


def links(env):
    return [(0, 1)]
