"""A world of macro-actions whose values can be worked out by hand."""

import networkx as nx
import numpy as np

from nearsight.settings.validation import Section
from nearsight.specs import Variable
from nearsight.world import Layout, State, World


class Errands(World):
    """A short errand takes 1 tick and pays 1. A long one takes 3, and pays `prize` on its second.

    It does not declare its macro-actions, and the two agents drift out of step.
    """

    class Settings(Section):
        prize: float = 4.0
        horizon: int | None = None

    def __init__(self, settings):
        self._prize = settings.prize
        self.layout = Layout(
            agents=["a", "b"],
            variables=(Variable("left", 3),),
            actions=[("short", "long")] * 2,
            discount=0.5,
            reward_range=(0, settings.prize),
            graph=nx.path_graph(2),
            horizon=settings.horizon,
        )

    def reset(self, copies, rng):
        return State(np.zeros((2, 1, copies), np.uint8))

    def step(self, state, actions, rng):
        left = state.variables[:, 0].astype(int)
        rewards = ((left == 0) & (actions == 0)) + self._prize * (left == 2)
        left = np.where(left == 0, 2 * actions, left - 1)
        return State(left[:, None], deciding=None if not left.any() else left == 0), rewards
