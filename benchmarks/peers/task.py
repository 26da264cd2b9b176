"""The task that every peer runs: its rules, its command line and its score.

SysAdmin with the `contagious` preset on a one-way ring, learned by PJA at distance 1.
A machine's state is `3 * status + load`. An agent's view is `81 * left + 9 * own + right`, and
its joint action is `4 * left + 2 * own + right`, where 1 is a reboot. The left machine is the
one that influences it.
"""

import argparse
import json
import math

import numpy as np
from numpy.typing import NDArray

GOOD, FAULTY, DEAD = range(3)
IDLE, LOADED, SUCCESS = range(3)
FAIL, FAULTY_BONUS, DIE, DEAD_BONUS = 0.1, 0.8, 0.05, 0.9
JOB_ARRIVES, DONE_IF_GOOD, DONE_IF_FAULTY = 0.3, 0.2, 0.1

# The chance that a status worsens, by own status and then the left machine's.
WORSEN = [
    [FAIL, FAIL + FAULTY_BONUS, FAIL + DEAD_BONUS],
    [DIE, DIE + FAULTY_BONUS, DIE + DEAD_BONUS],
    [0.0, 0.0, 0.0],
]
# The chance that a load advances, by status and then load.
ADVANCE = [[JOB_ARRIVES, DONE_IF_GOOD, 0.0], [JOB_ARRIVES, DONE_IF_FAULTY, 0.0], [0.0, 0.0, 0.0]]

VIEWS, JOINT_ACTIONS = 9**3, 2**3
DISCOUNT = 0.95
EPISODE_TICKS = 50
STEP_SIZE_POWER = -0.6


def flip_chance(progress: float) -> float:
    """The chance of not playing greedily: half of epsilon, as there are two actions."""
    return (0.5 - 0.45 * progress) / 2


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser(description: str | None, copies: int, steps: int) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--agents", type=positive, default=8)
    result.add_argument("--copies", type=positive, default=copies)
    result.add_argument(
        "--steps",
        type=positive,
        default=steps,
        help="world steps summed over copies, rounded up to whole episodes",
    )
    result.add_argument("--seed", type=int, default=0)
    return result


def parse(options: argparse.ArgumentParser) -> argparse.Namespace:
    """Read the command line, and add the number of `episodes` that each copy plays."""
    args = options.parse_args()
    if args.agents < 3:
        options.error("--agents must be at least 3, so that each has two neighbours")
    if args.seed < 0:
        options.error("--seed must not be negative")
    args.episodes = math.ceil(args.steps / (args.copies * EPISODE_TICKS))
    return args


def evaluate(policies: NDArray[np.uint8], episodes: int = 16384) -> float:
    """The discounted mean reward from the all-good start, given actions by agent and view."""
    # A fixed seed scores every peer on the same random numbers.
    rng = np.random.default_rng(2**40)
    worsen, advance = np.array(WORSEN), np.array(ADVANCE)
    status = np.full((len(policies), episodes), GOOD)
    load = np.full_like(status, IDLE)
    value = 0.0
    for tick in range(180):  # The tail left out is under 0.01%.
        state = 3 * status + load
        view = 81 * np.roll(state, 1, 0) + 9 * state + np.roll(state, -1, 0)
        reboot = np.take_along_axis(policies, view, 1) == 1
        worsens = rng.random(state.shape) < worsen.take(3 * status + np.roll(status, 1, 0))
        advances = rng.random(state.shape) < advance.take(state)
        load = np.where(reboot | (status == DEAD) | (load == SUCCESS), IDLE, load + advances)
        status = np.where(reboot, GOOD, status + worsens)
        value += DISCOUNT**tick * float(np.mean(load == SUCCESS))
    return value


def report(args: argparse.Namespace, seconds: float, tables: NDArray[np.float32]) -> None:
    """Print a run's result, given its Q-values by agent, view and joint action."""
    steps = args.episodes * EPISODE_TICKS * args.copies
    result = {
        "agent_steps_per_second": steps * args.agents / seconds,
        "train_seconds": seconds,
        "copies": args.copies,
        "steps": steps,
        "value": evaluate((tables.argmax(2) >> 1 & 1).astype(np.uint8)),
    }
    print(json.dumps(result))
