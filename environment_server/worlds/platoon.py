"""Platoon: cars follow a scripted leader, each choosing the gains of its cruise control.

The task is the cooperative adaptive cruise control of Chu, Chinchali and Katti (ICLR 2020).
"""

from typing import Any, Literal, NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from environment_server.worlds.networks import AgentCount, numbered
from nearsight.settings.validation import Section
from nearsight.specs import Variable
from nearsight.world import Layout, Rewards, State, World

Numbers = NDArray[np.float64]

TICK_SECONDS, TICKS, SLOWING_TICKS = 0.1, 600, 300
TARGET_GAP, TARGET_SPEED, TOP_SPEED, TOP_ACCELERATION = 20, 15, 30, 2.5
STOPPING_GAP, FREE_GAP, CLOSE_GAP, CRASH_GAP = 5, 35, 10, 1
CRASH_REWARD, TICKS_BETWEEN_ENDS = -1000, 60
LOWEST_REWARD = -1e7  # A gap cannot grow past 2.3 km.
GAINS = {"coast": (0, 0), "mind the gap": (0.5, 0), "match speed": (0, 0.5), "both": (0.5, 0.5)}
PUBLISHED_SEEDS = range(2000, 2500, 10)
OBSERVED = {
    "published": ("speed", "closing", "speed_wanted", "next_gap", "acceleration"),
    "own": ("gap", "speed", "acceleration"),
}


class Road(NamedTuple):
    """Arrays are [car, copy], or [copy]."""

    tick: int
    training: bool
    leaders_first_speed: Numbers
    gap: Numbers
    speed: Numbers
    acceleration: Numbers
    crashed: NDArray[np.bool_]
    ended: NDArray[np.bool_]
    total_reward: Numbers
    ticks_played: Numbers

    def speed_ahead(self) -> Numbers:
        slowed = min(self.tick / (SLOWING_TICKS - 1), 1)
        leader = self.leaders_first_speed + slowed * (TARGET_SPEED - self.leaders_first_speed)
        return np.vstack([leader, self.speed[:-1]])

    def speed_wanted(self) -> Numbers:
        openness = np.clip((self.gap - STOPPING_GAP) / (FREE_GAP - STOPPING_GAP), 0, 1)
        wanted: Numbers = TOP_SPEED / 2 * (1 - np.cos(np.pi * openness))
        return wanted


class Platoon(World):
    class Settings(Section):
        agents: AgentCount = 8
        scenario: Literal["catch-up", "slow-down"] = "catch-up"
        observe: Literal["published", "own"] = "published"
        published_starts: bool = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._gains = np.array(list(GAINS.values())).T
        self.layout = Layout(
            agents=numbered(settings.agents),
            variables=tuple(map(Variable.real, OBSERVED[settings.observe])),
            actions=[tuple(GAINS)] * settings.agents,
            discount=0.99,
            reward_range=(LOWEST_REWARD, 0),
            graph=nx.path_graph(settings.agents),
        )

    def defaults(self, learner: str) -> dict[str, Any]:
        episodes = (
            {"evaluation.episodes": len(PUBLISHED_SEEDS)} if self._settings.published_starts else {}
        )
        return {"training.episode_ticks": TICKS, **episodes}

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        return self._start(rng.random(copies), training=True)

    def reset_to_evaluate(self, episodes: range, rng: np.random.Generator) -> State:
        if not self._settings.published_starts:
            return self._start(rng.random(len(episodes)), training=False)
        draws = np.array([np.random.RandomState(seed).rand() for seed in PUBLISHED_SEEDS])
        return self._start(draws.take(episodes, mode="wrap"), training=False)

    def _start(self, draws: Numbers, training: bool) -> State:
        shape, factor = (self._settings.agents, len(draws)), 1.5 + draws
        gap, speed = np.full(shape, float(TARGET_GAP)), np.full(shape, float(TARGET_SPEED))
        if self._settings.scenario == "catch-up":
            gap[0] *= factor
        else:
            speed *= factor
        never, nothing = np.zeros(len(draws), np.bool_), np.zeros(len(draws))
        cars = gap, speed, np.zeros(shape)
        return self._state(Road(0, training, speed[0], *cars, never, never, nothing, nothing))

    def step(
        self, state: State, actions: NDArray[Any], rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        before: Road = state.hidden
        road = self._driven(before, actions)
        crashed = before.crashed | (road.gap.min(axis=0) < CRASH_GAP)
        rewards = -((road.gap - TARGET_GAP) ** 2) - (road.speed - TARGET_SPEED) ** 2
        rewards -= 0.1 * road.acceleration**2
        if road.training:
            rewards -= 5 * np.minimum(road.gap - CLOSE_GAP, 0) ** 2
        rewards = np.where(crashed, CRASH_REWARD, rewards)
        road = road._replace(
            crashed=crashed,
            ended=before.ended | (crashed & (road.tick % TICKS_BETWEEN_ENDS == 0)),
            total_reward=before.total_reward + ~before.ended * rewards.sum(axis=0),
            ticks_played=before.ticks_played + ~before.ended,
        )
        return self._state(road), rewards

    def _driven(self, road: Road, actions: NDArray[Any]) -> Road:
        """All cars move at once, unless they have crashed."""
        for_gap, for_speed = self._gains[:, actions]
        closing = road.speed_ahead() - road.speed
        demand = for_gap * (road.speed_wanted() - road.speed) + for_speed * closing
        demand = demand.clip(-TOP_ACCELERATION, TOP_ACCELERATION)
        speed = (road.speed + TICK_SECONDS * demand).clip(0, TOP_SPEED)
        moved = road._replace(tick=road.tick + 1, speed=speed)
        gap = road.gap + TICK_SECONDS * (closing + moved.speed_ahead() - speed) / 2
        acceleration = (speed - road.speed) / TICK_SECONDS
        return moved._replace(
            gap=np.where(road.crashed, road.gap, gap),
            speed=np.where(road.crashed, road.speed, speed),
            acceleration=np.where(road.crashed, road.acceleration, acceleration),
        )

    def _state(self, road: Road) -> State:
        closing = road.speed_ahead() - road.speed
        readings = {
            "gap": (road.gap - TARGET_GAP) / TARGET_GAP,
            "speed": (road.speed - TARGET_SPEED) / TARGET_SPEED,
            "closing": (closing / 5).clip(-2, 2),
            "speed_wanted": ((road.speed_wanted() - road.speed) / 5).clip(-2, 2),
            "next_gap": (road.gap + TICK_SECONDS * closing - TARGET_GAP) / TARGET_GAP,
            "acceleration": road.acceleration / TOP_ACCELERATION,
        }
        seen = [readings[name] for name in OBSERVED[self._settings.observe]]
        score = road.total_reward / road.ticks_played.clip(min=1)
        return State(
            np.stack(seen, axis=1, dtype=np.float32),
            road,
            terminated=np.broadcast_to(road.ended, road.gap.shape) if road.ended.any() else None,
            truncated=np.ones(road.gap.shape, np.bool_) if road.tick == TICKS else None,
            results={"score": score, "crashes": road.crashed},
        )
