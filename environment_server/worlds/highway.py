"""Highway: cars that want different speeds share the lanes of a loop."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from environment_server.worlds.networks import AgentCount, numbered
from nearsight.errors import BadInput
from nearsight.kernels import Key, draw, fresh_key, kernel, writes
from nearsight.settings.validation import Section
from nearsight.specs import Variable, state_dtype
from nearsight.view import JointActions, States
from nearsight.world import Layout, Rewards, State, World

LANE, POSITION, SPEED = range(3)
HOLD, FASTER, SLOWER, LEFT, RIGHT = range(5)
TOP_SPEED = 4
COLLISION = -5.0
SLOWING = 0.1
EMPTY = -1


class Highway(World):
    class Settings(Section):
        agents: AgentCount = 5
        lanes: Annotated[int, Field(ge=1, le=64)] = 5
        length: Annotated[int, Field(gt=TOP_SPEED, le=32_768)] = 20

    def __init__(self, settings: Settings) -> None:
        self._cars, self._lanes, self._length = settings.agents, settings.lanes, settings.length
        if self._cars > self._lanes * self._length:
            raise BadInput(
                f"{self._cars} cars do not fit on {self._lanes} lanes of {self._length} cells."
            )
        self.layout = Layout(
            agents=numbered(self._cars),
            variables=(
                Variable("lane", self._lanes),
                Variable("position", self._length, wraps=True, relative=True),
                Variable("speed", TOP_SPEED + 1),
            ),
            actions=[("hold", "faster", "slower", "left", "right")] * self._cars,
            discount=0.9,
            reward_range=(COLLISION, 1),
        )

    def defaults(self, learner: str) -> dict[str, Any]:
        return {"training.steps": 3_000_000, "view.variables": ["position"]}

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        cells = _distinct_cells(self._cars, self._lanes * self._length, copies, fresh_key(rng))
        speeds = rng.integers(TOP_SPEED + 1, size=cells.shape)
        cars = np.stack([*np.divmod(cells, self._length), speeds], axis=1)
        return State(cars.astype(state_dtype(self.layout.variables)))

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        road = self._lanes, self._length
        cars, rewards = _drive_alone(state.variables, actions, *road, fresh_key(rng))
        _collide(state.variables, cars, rewards, *road)
        collisions = int(np.count_nonzero(rewards == COLLISION))
        return State(cars, events={"collisions": collisions}), rewards


@kernel
def _distinct_cells(cars: int, cells: int, copies: int, key: Key) -> NDArray[np.int64]:
    chosen, deck = np.empty((cars, copies), np.int64), np.arange(cells)
    for copy in range(copies):
        for car in range(cars):  # A partial shuffle is fair whatever order the deck is in.
            coarse, fine = draw(key, copy * cars + car)
            pick = car + int((np.float64(coarse) + fine * 2.0**-24) * (cells - car))
            deck[car], deck[pick] = deck[pick], deck[car]
            chosen[car, copy] = deck[car]
    return chosen


@kernel
def _drive_alone(
    cars: States, actions: JointActions, lanes: int, length: int, key: Key
) -> tuple[States, Rewards]:
    """Where each car would get to, and what it would earn, on an empty road."""
    count, _, copies = cars.shape
    after, rewards = np.empty_like(cars), np.empty((count, copies), np.float32)
    for car in range(count):
        wanted = TOP_SPEED - car % 3
        for copy in range(copies):
            action = actions[car, copy]
            lane = np.int32(cars[car, LANE, copy]) + (action == RIGHT) - (action == LEFT)
            speed = np.int32(cars[car, SPEED, copy]) + (action == FASTER) - (action == SLOWER)
            slows = draw(key, car * copies + copy)[0] < SLOWING
            speed = max(min(speed, TOP_SPEED) - slows, 0)
            position = cars[car, POSITION, copy] + speed
            after[car, LANE, copy] = min(max(lane, 0), lanes - 1)
            after[car, POSITION, copy] = position - length if position >= length else position
            after[car, SPEED, copy] = speed
            rewards[car, copy] = 1 - abs(speed - wanted) / TOP_SPEED
    return after, rewards


@kernel
def _collide(
    before: States,
    after: Annotated[NDArray[Any], writes(np.uint8, 3), writes(np.uint16, 3)],
    rewards: Annotated[NDArray[np.float32], writes(np.float32, 2)],
    lanes: int,
    length: int,
) -> None:
    """Leave the cars that collide in their old cells, at rest."""
    count, _, copies = before.shape
    road = np.full((lanes, length), EMPTY, np.int16)  # after changing lanes, before moving on
    crashed, wrecks = np.zeros(count, np.bool_), np.empty(count, np.int16)
    for copy in range(copies):
        for car in range(count):
            cell = after[car, LANE, copy], before[car, POSITION, copy]
            other = road[cell]
            if other != EMPTY:
                crashed[car] = crashed[other] = True
            if other == EMPTY or after[car, SPEED, copy] < after[other, SPEED, copy]:
                road[cell] = car  # The slower of two is the one that a third could catch.

        for car in range(count):
            lane, start = after[car, LANE, copy], np.int64(before[car, POSITION, copy])
            speed = np.int64(after[car, SPEED, copy])
            for gap in range(1, speed + 1):
                other = road[lane, start + gap - length]  # A negative index wraps round.
                if other != EMPTY and gap + after[other, SPEED, copy] <= speed:
                    crashed[car] = crashed[other] = True
            other = road[before[car, LANE, copy], start]
            if other != EMPTY and other != car and before[other, LANE, copy] == lane:
                crashed[car] = True  # They swapped lanes through each other.

        left = 0
        for car in range(count):
            wrecks[left] = car
            left += crashed[car]
        while left:  # A wreck stands in its old cell, in the way of those behind.
            left -= 1
            wreck = wrecks[left]
            for gap in range(TOP_SPEED + 1):
                other = road[before[wreck, LANE, copy], before[wreck, POSITION, copy] - gap]
                if other != EMPTY and not crashed[other] and gap <= after[other, SPEED, copy]:
                    crashed[other], wrecks[left] = True, other
                    left += 1

        for car in range(count):
            road[after[car, LANE, copy], before[car, POSITION, copy]] = EMPTY
            if crashed[car]:
                after[car, LANE, copy] = before[car, LANE, copy]
                after[car, POSITION, copy] = before[car, POSITION, copy]
                after[car, SPEED, copy], rewards[car, copy], crashed[car] = 0, COLLISION, False
