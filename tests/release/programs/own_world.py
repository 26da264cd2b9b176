"""An epidemic in a ring of villages. Closing a village costs trade, and keeps infection out."""

import networkx as nx
import numpy as np
from pydantic import Field

from nearsight import Layout, Section, State, Variable, World, check_world


class Epidemic(World):
    class Settings(Section):
        villages: int = Field(6, ge=3)
        spread: float = Field(0.7, ge=0, le=1)

    def __init__(self, settings):
        self.settings = settings
        self.layout = Layout(
            agents=[f"village {number}" for number in range(settings.villages)],
            variables=(Variable.of("health", "well", "ill"),),
            actions=[("open", "close")] * settings.villages,
            discount=0.9,
            reward_range=(-1, 1),
            graph=nx.cycle_graph(settings.villages),
        )

    def reset(self, copies, rng):
        return State(rng.random((self.settings.villages, 1, copies)) < 0.3)

    def step(self, state, actions, rng):
        ill, is_open = state.variables[:, 0] == 1, actions == 0  # both [village, copy]
        exposed = is_open & (np.roll(ill, 1, axis=0) | np.roll(ill, -1, axis=0))
        chance = np.where(ill, 0.7, np.where(exposed, self.settings.spread, 0.05))
        ill = rng.random(ill.shape) < chance
        rewards = np.where(ill, -1.0, np.where(is_open, 1.0, 0.3))
        return State(ill[:, None]), rewards


if __name__ == "__main__":
    check_world(Epidemic)
