"""Worlds and learners in which it is known who needs to know what."""

import networkx as nx
import numpy as np

from nearsight import Layout, Learner, State, Variable, World

PLANTED = [
    ["=a", "b", "x"],
    ["b", "=a", "y"],
    ["b", "c", "x"],
    ["c", "d", "y"],
]


class Planted(World):
    """A line of four. `b` needs two facts together, and `d` needs only its own state."""

    def __init__(self, settings):
        variables = Variable("x", 2), Variable("y", 2)
        names, actions = ["=a", "b", "c", "d"], [("0", "1")] * 4
        self.layout = Layout(names, variables, actions, 0.2, (0, 1), nx.path_graph(4))

    def defaults(self, learner):
        return {"view.reward": "own", "training.steps": 40_000, "evaluation.episodes": 2048}

    def reset(self, copies, rng):
        return State(rng.integers(2, size=(4, 2, copies), dtype=np.uint8))

    def step(self, state, actions, rng):
        x, y = state.variables.swapaxes(0, 1)
        right = np.array([x[1], y[0] ^ x[2], y[3], x[3]])
        return self.reset(actions.shape[1], rng), actions == right


class Twice(Planted):
    """Each agent's two variables say the same, so either will do."""

    def reset(self, copies, rng):
        return State(rng.integers(2, size=(4, 1, copies), dtype=np.uint8).repeat(2, axis=1))


class Announcer(Learner):
    """It acts on its own state and a coin, tells everyone what it will do, and never listens."""

    async def play(self, episode):
        while not episode.over:
            action = episode.explore(episode.view.states[0, 0] % 2, 0.3)
            await episode.talk(action, "intention")
            await episode.talk(action, "again")
            await episode.act(action)
