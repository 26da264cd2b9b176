"""Nearsight beside its peers on the 8-ring at distance 1: rate, and time to a good answer."""

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measure import measure, table

OPTIMUM = 1.2835
"""Of the ring of 7, which is the largest that can be solved. Those of 5 and 6 are within 0.01%."""
RATE_STEPS = 200_000_000
PATIENCE_SECONDS = 20

Trial = Callable[[int, int, int], tuple[float, float, float]]
"""(steps, copies, seed) -> (agent-steps a second, value, seconds from the command)"""


def nearsight(steps: int, copies: int, seed: int) -> tuple[float, float, float]:
    sizes = f"training.steps={steps} training.copies={copies}"
    found = measure(f"world.agents=8 {sizes} seed={seed}", memory=False)
    return found.rate, found.summary["value"], found.seconds


def peer(
    module: str, options: list[str], steps: int, copies: int, seed: int
) -> tuple[float, float, float]:
    command = [sys.executable, "-m", f"benchmarks.peers.{module}", *options]
    command += [f"--steps={steps}", f"--copies={copies}", f"--seed={seed}"]
    began = time.perf_counter()
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return found["agent_steps_per_second"], found["value"], time.perf_counter() - began


def batch_sizes(module: str) -> tuple[int, ...]:
    return tuple(importlib.import_module(f"benchmarks.peers.{module}").COPIES)


def contenders() -> Iterator[tuple[str, Trial, tuple[int, ...], int]]:
    yield "Nearsight", nearsight, (262_144, 524_288, 1_048_576), RATE_STEPS
    for name, module, options, steps in [
        ("gRPC, numpy learner", "grpc_streams", [], RATE_STEPS),
        ("gRPC, numba learner", "grpc_streams", ["--learner", "numba"], RATE_STEPS),
        ("JAX, one process", "jax_scan", [], RATE_STEPS),
        ("PettingZoo loop", "pettingzoo_loop", [], 200_000),
    ]:
        yield name, partial(peer, module, options), batch_sizes(module), steps


def rates() -> Iterator[list[str]]:
    ours = 0.0
    for name, trial, sizes, steps in contenders():
        (rate, value, _), copies = max((trial(steps, copies, 0), copies) for copies in sizes)
        ours = ours or rate
        yield [name, f"{copies:,}", f"{rate / 1e6:.3g}", f"{ours / rate:.3g}", f"{value:.3f}"]


def time_to_answer(trial: Trial, most_copies: int) -> list[str]:
    """Double the steps until 3 seeds in a row reach 98% of the optimum. Only those are timed.

    Every contender hovers just under 98% for a long while, so one seed would measure noise.
    """
    steps = 1_000_000
    while True:
        # Few steps need a small batch, to leave enough ticks.
        batches = {min(most_copies, 2 ** (steps // n).bit_length()) for n in (250, 500, 1000)}
        good, slowest = [], 0.0
        for copies in batches:
            times = []
            for seed in range(3):
                _, value, seconds = trial(steps, copies, seed)
                slowest = max(slowest, seconds)
                if value < 0.98 * OPTIMUM:
                    break
                times.append(seconds)
            else:
                good.append(statistics.median(times))
        if good:
            return [f"{steps:,}", f"{min(good):.1f}"]
        if slowest > PATIENCE_SECONDS:
            return [f"over {steps:,}", f"over {slowest:.0f}"]
        steps *= 2


def times_to_answer() -> Iterator[list[str]]:
    for name, trial, sizes, _ in contenders():
        yield [name, *time_to_answer(trial, sizes[0])]


def main(*parts: str) -> None:
    if not parts or "rates" in parts:
        table(["", "Best copies", "M agent-steps/s", "Nearsight's ratio", "Value"], rates())
    if not parts or "answer" in parts:
        table(["", "Steps to 98%", "Seconds from the command"], times_to_answer())
