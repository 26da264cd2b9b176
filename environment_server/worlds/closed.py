"""Stands in for the world while agents learn offline, so that they cannot step or see it."""

import numpy as np

from nearsight.view import JointActions
from nearsight.world import Layout, Rewards, State, World


class Closed(World):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        agents, variables = len(self.layout.agents), len(self.layout.variables)
        over = np.ones((agents, copies), np.bool_)
        return State(np.zeros((agents, variables, copies), np.uint8), terminated=over)

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        raise AssertionError("every episode here is over as it begins")
