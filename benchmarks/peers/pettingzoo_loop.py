"""A PettingZoo ParallelEnv and dicts of Q-values, in one process of plain Python."""

import random
import time
from collections import defaultdict
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

from . import task
from .task import ADVANCE, DEAD, DISCOUNT, STEP_SIZE_POWER, SUCCESS, WORSEN

# The API steps one world a call, so more copies only take turns.
COPIES = (1, 4, 16)

Views = dict[int, int]
Flags = dict[int, bool]
Infos = dict[int, dict[str, Any]]


class SysAdmin(ParallelEnv[int, int, int]):
    """Observations are views, and rewards are partial: the mean over the three machines seen."""

    def __init__(self, agents: int) -> None:
        self.metadata = {"name": "sysadmin_v0"}
        self.possible_agents = list(range(agents))
        self.ring = [((i - 1) % agents, i, (i + 1) % agents) for i in range(agents)]
        self.rng = random.Random()
        self.spaces = Discrete(task.VIEWS), Discrete(2)
        self.infos: Infos = {i: {} for i in range(agents)}
        self.nobody = dict.fromkeys(range(agents), False)
        self.everybody = dict.fromkeys(range(agents), True)

    def observation_space(self, agent: int) -> Discrete:
        return self.spaces[0]

    def action_space(self, agent: int) -> Discrete:
        return self.spaces[1]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Views, Infos]:
        if seed is not None:
            self.rng.seed(seed)
        self.agents = self.possible_agents[:]
        self.machines = [0] * len(self.agents)
        self.tick = 0
        return dict.fromkeys(self.agents, 0), self.infos

    def step(self, actions: dict[int, int]) -> tuple[Views, dict[int, float], Flags, Flags, Infos]:
        draw, old = self.rng.random, self.machines
        new, done = [0] * len(old), [0] * len(old)
        for i, state in enumerate(old):
            if actions[i]:
                continue
            status, load = state // 3, state % 3
            if status == DEAD or load == SUCCESS:
                load = 0
            elif draw() < ADVANCE[status][load]:
                load += 1
                if load == SUCCESS:
                    done[i] = 1
            if draw() < WORSEN[status][old[i - 1] // 3]:
                status += 1
            new[i] = 3 * status + load
        views, rewards = {}, {}
        for left, i, right in self.ring:
            views[i] = 81 * new[left] + 9 * new[i] + new[right]
            rewards[i] = (done[left] + done[i] + done[right]) / 3
        self.machines = new
        self.tick += 1
        if self.tick < task.EPISODE_TICKS:
            return views, rewards, self.nobody, self.nobody, self.infos
        self.agents = []
        return views, rewards, self.nobody, self.everybody, self.infos


class Row:
    """One view's Q-values. Keeping the best beside them saves a scan on most steps."""

    __slots__ = ("best", "q", "visits")

    def __init__(self) -> None:
        self.q = [0.0] * task.JOINT_ACTIONS
        self.visits = [0] * task.JOINT_ACTIONS
        self.best = 0


def play(env: SysAdmin, tables: list[defaultdict[int, Row]], flip: float) -> None:
    """Learn from one episode."""
    draw = random.random
    views, _ = env.reset()
    rows = [table[views[i]] for i, table in enumerate(tables)]
    while env.agents:
        actions = {i: (row.best >> 1 & 1) ^ (draw() < flip) for i, row in enumerate(rows)}
        views, rewards, _, _, _ = env.step(actions)
        for left, i, right in env.ring:
            row = rows[i]
            rows[i] = after = tables[i][views[i]]
            q, joint = row.q, 4 * actions[left] + 2 * actions[i] + actions[right]
            row.visits[joint] = visits = row.visits[joint] + 1
            error = rewards[i] + DISCOUNT * after.q[after.best] - q[joint]
            q[joint] += visits**STEP_SIZE_POWER * error
            if q[joint] > q[row.best]:
                row.best = joint
            elif joint == row.best and error < 0:
                row.best = q.index(max(q))


def main() -> None:
    args = task.parse(task.parser(__doc__, copies=1, steps=2_000_000))
    random.seed(args.seed)
    envs = [SysAdmin(args.agents) for _ in range(args.copies)]
    for env in envs:
        env.reset(seed=random.getrandbits(64))
    tables: list[defaultdict[int, Row]] = [defaultdict(Row) for _ in range(args.agents)]
    start = time.perf_counter()
    for episode in range(args.episodes):
        for env in envs:
            play(env, tables, task.flip_chance(episode / args.episodes))
    seconds = time.perf_counter() - start
    q = [[table[view].q for view in range(task.VIEWS)] for table in tables]
    task.report(args, seconds, np.array(q, np.float32))


if __name__ == "__main__":
    main()
