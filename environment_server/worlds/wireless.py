"""Wireless access: users with expiring packets compete for shared access points.

The setting and its numbers are from Lin, Qu, Huang and Wierman, NeurIPS 2021.
"""

import itertools
from typing import Any

import networkx as nx
import numpy as np

from environment_server.worlds.networks import numbered
from nearsight.settings.validation import Section
from nearsight.specs import Variable
from nearsight.view import JointActions
from nearsight.world import Layout, Rewards, State, World

ROWS, COLUMNS, USERS_PER_CELL = 3, 4, 2
SUCCESS = np.array([0.5488, 0.7152, 0.6028, 0.5449, 0.4237, 0.6459])
SILENCE = len(SUCCESS)  # in place of an access point
ARRIVAL = 0.5
SLOTS = ("old", "new")


def _points_in_reach(user: int) -> list[int]:
    row, column = divmod(user // USERS_PER_CELL, COLUMNS)
    corners = itertools.product((row - 1, row), (column - 1, column))
    return [r * (COLUMNS - 1) + c for r, c in corners if 0 <= r < ROWS - 1 and 0 <= c < COLUMNS - 1]


class Wireless(World):
    def __init__(self, settings: Section) -> None:
        users = ROWS * COLUMNS * USERS_PER_CELL
        reach = [_points_in_reach(user) for user in range(users)]
        sends = [list(itertools.product(range(len(SLOTS)), points)) for points in reach]
        # By [user, action]. Action 0 is silence.
        self._slot = np.zeros((users, 1 + max(map(len, sends))), np.uint8)
        self._point = np.full(self._slot.shape, SILENCE, np.uint8)
        for user, options in enumerate(sends):
            chosen = user, slice(1, 1 + len(options))
            self._slot[chosen], self._point[chosen] = zip(*options, strict=True)
        graph: nx.Graph[int] = nx.empty_graph(users)
        pairs = itertools.combinations(range(users), 2)
        graph.add_edges_from((a, b) for a, b in pairs if set(reach[a]) & set(reach[b]))
        self.layout = Layout(
            agents=numbered(users),
            variables=tuple(Variable.of(slot, "empty", "full") for slot in SLOTS),
            actions=[
                ("silence", *(f"send {SLOTS[slot]} to {point}" for slot, point in options))
                for options in sends
            ],
            discount=0.7,
            reward_range=(0, 1),
            graph=graph,
            horizon=10,
        )

    def defaults(self, learner: str) -> dict[str, Any]:
        return {"training.steps": 1_200_000, "training.copies": 100}

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        return self._aged(np.zeros((len(self._slot), copies), np.bool_), rng)

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        slot = np.take_along_axis(self._slot, actions, axis=1)
        point = np.take_along_axis(self._point, actions, axis=1)
        old, new = state.variables[:, 0] > 0, state.variables[:, 1] > 0
        # A sender with an empty slot still jams its access point.
        senders = np.stack([(point == each).sum(axis=0) for each in range(SILENCE + 1)])
        works = rng.random(senders.shape) < np.append(SUCCESS, 0)[:, None]
        clear = np.take_along_axis((senders == 1) & works, point, axis=0)
        delivered = clear & np.where(slot, new, old)
        return self._aged(new & ~(delivered & (slot == 1)), rng), delivered

    def _aged(self, survivors: np.typing.NDArray[np.bool_], rng: np.random.Generator) -> State:
        arrivals = rng.random(survivors.shape) < ARRIVAL
        return State(np.stack([survivors, arrivals], axis=1).view(np.uint8))
