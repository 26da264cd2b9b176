"""Search and rescue with macro-actions: one UAV looks, and three UGVs carry victims to safety."""

from typing import Annotated, Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from nearsight.draws import draw, fresh_key
from nearsight.kernels import Key, inline, kernel, writes
from nearsight.settings.validation import Probability, Section
from nearsight.specs import Variable
from nearsight.view import JointActions, States
from nearsight.world import Layout, Rewards, State, World

PLACES = np.array([(2, 1), (5, 8), (13, 0), (16, 9), (19, 3), (9, 4)])
"""On a grid of 20 × 10: the five sites, then the muster point."""
SITES = MUSTER = 5
PICK_UP = 6
"""Each lower action goes to the place with its number."""
ROBOTS, UAV, VICTIMS, HORIZON = 4, 0, 6, 70
UAV_SPEED, PICK_UP_TICKS, RADIO_RANGE = 3, 2, 8
SHORTEST_LIFE, CRITICAL_LIFE = 20, 30
NOBODY_THERE, STABLE, CRITICAL = range(3)
WAITING, GONE = -1, -2

ROBOT = np.dtype(
    [
        ("x", np.int8),
        ("y", np.int8),
        ("place", np.int8),  # where it is, or where it is going
        ("lifting", np.int8),  # ticks until a pick-up ends
        ("carrying", np.bool_),
        ("need", np.int8, SITES),  # what it last saw or heard of each site
        ("dated", np.int8, SITES),  # the tick of that sighting
    ]
)
VICTIM = np.dtype([("site", np.int8), ("dies_at", np.int8), ("carrier", np.int8)])
Robots = Annotated[NDArray[np.void], writes(ROBOT, 2)]
Victims = Annotated[NDArray[np.void], writes(VICTIM, 2)]


class Rescue(World):
    class Settings(Section):
        radio_failure: Probability = 0.05

    def __init__(self, settings: Settings) -> None:
        self._radio_failure = settings.radio_failure
        sites = [f"site-{site + 1}" for site in range(SITES)]
        journeys = tuple(f"go-{place}" for place in [*sites, "muster"])
        self.layout = Layout(
            agents=["uav", "ugv-1", "ugv-2", "ugv-3"],
            variables=(
                Variable.of("carrying", "no", "yes"),
                Variable.of("place", *sites, "muster"),
                Variable.of("victims", "none", "stable", "critical"),
                Variable.of("news", *sites, "none"),
            ),
            actions=[journeys, *[(*journeys, "pick-up")] * (ROBOTS - 1)],
            discount=0.99,
            reward_range=(-VICTIMS, ROBOTS - 1),
            graph=nx.complete_graph(ROBOTS),
            macro_actions=True,
            horizon=HORIZON,
        )

    def defaults(self, learner: str) -> dict[str, Any]:
        return {"view.distance": 0}

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        robots, victims = np.zeros((copies, ROBOTS), ROBOT), np.zeros((copies, VICTIMS), VICTIM)
        (robots["x"], robots["y"]), robots["place"] = PLACES[MUSTER], MUSTER
        victims["site"], victims["carrier"] = rng.integers(SITES, size=victims.shape), WAITING
        victims["dies_at"] = rng.integers(SHORTEST_LIFE, HORIZON + 1, size=victims.shape)
        variables, deciding = _observe(robots, victims, 0)
        return State(variables, (robots, victims, 0), deciding=deciding)

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        robots, victims, tick = state.hidden
        robots, victims, tick = _copy(robots), _copy(victims), tick + 1
        rescues, deaths = _advance(robots, victims, actions, tick)
        _spread_news(robots, victims, tick, self._radio_failure, fresh_key(rng))
        variables, deciding = _observe(robots, victims, tick)
        events = {"rescues": float(rescues.sum()), "deaths": float(deaths.sum())}
        after = State(variables, (robots, victims, tick), deciding=deciding, events=events)
        return after, np.tile(rescues - deaths, (ROBOTS, 1))


def _copy(records: NDArray[np.void]) -> NDArray[np.void]:
    return records.view(np.uint8).copy().view(records.dtype)  # numpy would go field by field.


@inline
def _idle(robot: Any) -> bool:
    x, y = PLACES[robot["place"], 0], PLACES[robot["place"], 1]
    return bool((robot["x"] == x) & (robot["y"] == y) & (robot["lifting"] == 0))


@inline
def _weakest(victims: Victims, copy: int, site: int) -> int:
    """The victim waiting at a site who has least time left, or -1."""
    weakest, soonest = -1, HORIZON + 1
    for number in range(VICTIMS):
        victim = victims[copy, number]
        if victim["carrier"] == WAITING and victim["site"] == site and victim["dies_at"] < soonest:
            weakest, soonest = number, victim["dies_at"]
    return weakest


@inline
def _need(victims: Victims, copy: int, site: int, tick: int) -> int:
    weakest = _weakest(victims, copy, site)
    critical = victims[copy, weakest]["dies_at"] - tick <= CRITICAL_LIFE
    return NOBODY_THERE if weakest < 0 else CRITICAL if critical else STABLE


@kernel
def _advance(
    robots: Robots, victims: Victims, actions: JointActions, tick: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rescues, deaths = np.zeros(len(robots), np.float32), np.zeros(len(robots), np.float32)
    for copy in range(len(robots)):
        for number in range(ROBOTS):
            robot, action = robots[copy, number], actions[number, copy]
            if _idle(robot) and action == PICK_UP:
                robot["lifting"], lifted = PICK_UP_TICKS, _weakest(victims, copy, robot["place"])
                if lifted >= 0 and not robot["carrying"]:
                    victims[copy, lifted]["carrier"], robot["carrying"] = number, True
            elif _idle(robot):
                robot["place"] = action
            robot["lifting"] = max(robot["lifting"] - 1, 0)
            for _ in range(UAV_SPEED if number == UAV else 1):
                robot["x"] += np.sign(PLACES[robot["place"], 0] - robot["x"])
                robot["y"] += np.sign(PLACES[robot["place"], 1] - robot["y"])
        for number in range(VICTIMS):
            victim = victims[copy, number]
            carried, carrier = victim["carrier"] >= 0, robots[copy, max(victim["carrier"], 0)]
            safe = carried and carrier["place"] == MUSTER and _idle(carrier)
            if safe or (victim["carrier"] != GONE and victim["dies_at"] == tick):
                rescues[copy] += safe
                deaths[copy] += not safe
                carrier["carrying"] &= not carried
                victim["carrier"] = GONE
    return rescues, deaths


@kernel
def _spread_news(robots: Robots, victims: Victims, tick: int, failure: float, key: Key) -> None:
    """Robots note the site that they stand at. Pairs in range then keep the later sightings."""
    for copy in range(len(robots)):
        for number in range(ROBOTS):
            robot = robots[copy, number]
            here = robot["place"]
            if here != MUSTER and _idle(robot):
                robot["need"][here], robot["dated"][here] = _need(victims, copy, here, tick), tick
        for first in range(ROBOTS):
            for second in range(first):
                a, b = robots[copy, first], robots[copy, second]
                radio_draw = draw(key, (copy * ROBOTS + first) * ROBOTS + second)
                if (
                    max(abs(a["x"] - b["x"]), abs(a["y"] - b["y"])) > RADIO_RANGE
                    or radio_draw < failure
                ):
                    continue
                for site in range(SITES):
                    later = a if a["dated"][site] > b["dated"][site] else b
                    a["need"][site] = b["need"][site] = later["need"][site]
                    a["dated"][site] = b["dated"][site] = later["dated"][site]


@kernel
def _observe(robots: Robots, victims: Victims, tick: int) -> tuple[States, NDArray[np.bool_]]:
    """A robot observes when a macro-action ends. Until then it shows only load and destination."""
    variables = np.zeros((ROBOTS, 4, len(robots)), np.uint8)
    deciding = np.zeros((ROBOTS, len(robots)), np.bool_)
    for copy in range(len(robots)):
        for number in range(ROBOTS):
            robot, need, news, urgency = robots[copy, number], NOBODY_THERE, SITES, 0
            if _idle(robot):
                deciding[number, copy], need = True, _need(victims, copy, robot["place"], tick)
                for site in range(SITES):
                    # The worse need goes first, and then the fresher sighting.
                    rank = robot["need"][site] * (HORIZON + 1) + robot["dated"][site]
                    if robot["need"][site] and site != robot["place"] and rank > urgency:
                        news, urgency = site, rank
            variables[number, 0, copy] = robot["carrying"]
            variables[number, 1, copy] = robot["place"]
            variables[number, 2, copy] = need
            variables[number, 3, copy] = news
    return variables, deciding
