"""How to turn one kind of environment's values into Nearsight's, and back."""

from typing import Any

import numpy as np

from environment_server.worlds.petting_zoo.actions import actions_of
from environment_server.worlds.petting_zoo.observations import Observations
from environment_server.worlds.petting_zoo.settings import AXES, EnvironmentSettings
from nearsight.plugins import find_function
from nearsight.specs import Variable


class Translation:
    def __init__(self, env: Any, settings: EnvironmentSettings) -> None:
        self.agents = {agent: index for index, agent in enumerate(env.possible_agents)}
        self.actions = [actions_of(agent, env.action_space(agent)) for agent in self.agents]
        observed = {agent: env.observation_space(agent) for agent in self.agents}
        self.observations = Observations(observed, settings)
        self.position = find_function(settings.position) if settings.position else None
        self.grid, self.results = settings.grid or [], settings.results or []
        # Views hold offsets modulo the size. At this size, left and right cannot be confused.
        places = zip(AXES, self.grid, strict=False)
        offsets = [Variable(axis, 2 * cells - 1, relative=True) for axis, cells in places]
        self.variables = (*self.observations.variables, *offsets)
        self.own_variables = [
            [each.name for each in (*self.observations.variables[:count], *offsets)]
            for count in self.observations.counts
        ]
        agents, most_actions = len(self.agents), max(len(each.layout) for each in self.actions)
        self.report = np.dtype(
            [
                # Wide enough for the guard to see a value that is negative, too large or not whole.
                ("variables", np.float64, (agents, len(self.variables))),
                ("results", np.float64, (len(self.results),)),
                ("rewards", np.float32, (agents,)),
                ("allowed", np.bool_, (agents, most_actions)),
                *((name, np.bool_, (agents,)) for name in ("deciding", "terminated", "truncated")),
                ("masked", np.bool_),  # whether it has given an action mask in this episode
            ],
            align=True,
        )
        """What one environment reports after a reset or a step."""
