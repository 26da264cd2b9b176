"""Highway: cars that want different speeds share the lanes of a loop."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from environment_server.worlds.networks import AgentCount, numbered
from nearsight.draws import draw, fresh_key, random_bits
from nearsight.errors import BadInput
from nearsight.kernels import Key, inline, kernel, writes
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

NewStates = Annotated[NDArray[Any], writes(np.uint8, 3), writes(np.uint16, 3)]
NewRewards = Annotated[NDArray[np.float32], writes(np.float32, 2)]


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
        cars, rewards = np.empty_like(state.variables), np.empty(actions.shape, np.float32)
        given = state.variables, actions, self._lanes, self._length, fresh_key(rng), cars, rewards
        collisions = sum(self.workers.split(_step, actions.shape[1], 15 * self._cars, *given))
        return State(cars, events={"collisions": collisions}), rewards


@kernel
def _distinct_cells(cars: int, cells: int, copies: int, key: Key) -> NDArray[np.int64]:
    chosen, deck = np.empty((cars, copies), np.int64), np.arange(cells)
    for copy in range(copies):
        for car in range(cars):  # A partial shuffle is fair whatever order the deck is in.
            pick = car + np.int64(random_bits(key, copy * cars + car) % np.uint64(cells - car))
            deck[car], deck[pick] = deck[pick], deck[car]
            chosen[car, copy] = deck[car]
    return chosen


@inline
def _drive_alone(
    cars: States,
    actions: JointActions,
    lanes: int,
    length: int,
    key: Key,
    after: NewStates,
    rewards: NewRewards,
    start: int,
    stop: int,
) -> None:
    """Where each car would get to, and what it would earn, on an empty road."""
    count, _, copies = cars.shape
    for car in range(count):
        wanted, chosen = TOP_SPEED - car % 3, actions[car, start:stop]
        old, new = cars[car, LANE, start:], after[car, LANE, start:]
        for copy in range(len(chosen)):
            lane = np.int32(old[copy]) + (chosen[copy] == RIGHT) - (chosen[copy] == LEFT)
            new[copy] = min(max(lane, 0), lanes - 1)
        old, speeds = cars[car, SPEED, start:], after[car, SPEED, start:]
        for copy in range(len(chosen)):
            speed = np.int32(old[copy]) + (chosen[copy] == FASTER) - (chosen[copy] == SLOWER)
            slows = draw(key, car * copies + start + copy) < SLOWING
            speeds[copy] = max(min(speed, TOP_SPEED) - slows, 0)
        old = cars[car, POSITION, start:]
        new = after[car, POSITION, start:]
        earned = rewards[car, start:]
        for copy in range(len(chosen)):
            position = np.int32(old[copy]) + np.int32(speeds[copy])
            new[copy] = position - length if position >= length else position
            earned[copy] = 1 - abs(np.int32(speeds[copy]) - wanted) / TOP_SPEED


@inline
def _collide(
    before: States,
    lanes: int,
    length: int,
    after: NewStates,
    rewards: NewRewards,
    start: int,
    stop: int,
) -> int:
    """Leave the cars that collide in their old cells, at rest. Return how many did."""
    count, collisions = len(before), 0
    road = np.full((lanes, length), EMPTY, np.int16)  # after changing lanes, before moving on
    crashed, wrecks = np.zeros(count, np.bool_), np.empty(count, np.int16)
    for copy in range(np.uint64(start), np.uint64(stop)):
        for car in range(count):
            cell = after[car, LANE, copy], before[car, POSITION, copy]
            other = road[cell]
            if other != EMPTY:
                crashed[car] = crashed[other] = True
            if other == EMPTY or after[car, SPEED, copy] < after[other, SPEED, copy]:
                road[cell] = car  # The slower of two is the one that a third could catch.

        for car in range(count):
            lane, here = after[car, LANE, copy], np.int64(before[car, POSITION, copy])
            speed = np.int64(after[car, SPEED, copy])
            for gap in range(1, speed + 1):
                other = road[lane, here + gap - length]  # A negative index wraps round.
                if other != EMPTY and gap + after[other, SPEED, copy] <= speed:
                    crashed[car] = crashed[other] = True
            other = road[before[car, LANE, copy], here]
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
                collisions += 1
    return collisions


@kernel
def _step(
    cars: States,
    actions: JointActions,
    lanes: int,
    length: int,
    key: Key,
    after: NewStates,
    rewards: NewRewards,
    start: int,
    stop: int,
) -> int:
    _drive_alone(cars, actions, lanes, length, key, after, rewards, start, stop)
    return _collide(cars, lanes, length, after, rewards, start, stop)
