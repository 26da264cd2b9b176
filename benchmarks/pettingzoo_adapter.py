"""What the PettingZoo world adds to an environment's own stepping time.

Both sides play the same episodes, with the same seeds and actions, and take turns so that a busy
machine slows both. The adapter's side includes the example's observe and position functions, and
the server's checks on what the world returns.
"""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.worlds.guard import WorldGuard
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from nearsight.plugins import find_function
from nearsight.world import World

EXAMPLES = Path(__file__).parents[1] / "examples" / "pettingzoo_envs"
ROUNDS = 15


def alone(envs: list[Any], seed: int, actions: NDArray[np.uint8]) -> float:
    seeds = np.random.default_rng(seed).integers(2**31, size=len(envs)).tolist()
    agents = envs[0].possible_agents
    by_tick = [[dict(zip(agents, row, strict=True)) for row in tick.T.tolist()] for tick in actions]
    for env, own in zip(envs, seeds, strict=True):
        env.reset(seed=own)
    started = time.process_time()
    for tick in by_tick:
        for env, chosen in zip(envs, tick, strict=True):
            if env.agents:
                env.step(chosen)
    return time.process_time() - started


def adapted(world: World, seed: int, actions: NDArray[np.uint8]) -> float:
    guard, returns = WorldGuard(world, actions.shape[2], seed), np.zeros(actions.shape[2])
    started = time.process_time()
    for tick in actions:
        if not guard.over:
            guard.step(tick, returns)
    return time.process_time() - started


def main() -> None:
    for example in ("pursuit", "spread"):
        plan = make_plan(GivenSettings.read(EXAMPLES / f"{example}.toml", {"cluster.workers": 1}))
        settings, training = plan.experiment.world, plan.experiment.training
        make = find_function(settings["env"])
        envs = [make(**settings["options"]) for _ in range(training.copies)]
        shape = training.episode_ticks, len(plan.layout.agents), training.copies
        added = []
        for seed in range(ROUNDS):
            rng = np.random.default_rng(seed)
            actions = rng.integers(len(plan.layout.actions[0]), size=shape, dtype=np.uint8)
            added.append(adapted(plan.world, seed, actions) / alone(envs, seed, actions) - 1)
        low, middle, high = statistics.quantiles(added)
        print(f"{example}: the adapter adds {middle:.0%} (quartiles {low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
