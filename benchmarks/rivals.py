"""Nearsight beside its peers on the 8-ring at distance 1: rate, and time to a good answer."""

import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measure import measure, table

OPTIMUM = 1.2835
"""Of the ring of 7, which is the largest that can be solved. Those of 5 and 6 are within 0.01%."""
RATE_STEPS = 200_000_000

Trial = Callable[[int, int | None], tuple[float, float, float]]
"""(steps, copies) -> (agent-steps a second, value, seconds from the command)"""


def nearsight(steps: int, copies: int | None) -> tuple[float, float, float]:
    sized = f"training.copies={copies}" if copies else ""
    found = measure(f"world.agents=8 training.steps={steps} {sized}")
    return found.rate, found.summary["value"], found.seconds


def peer(
    module: str, options: list[str], steps: int, copies: int | None
) -> tuple[float, float, float]:
    command = [sys.executable, "-m", f"benchmarks.peers.{module}", *options, "--steps", str(steps)]
    began = time.perf_counter()
    done = subprocess.run([*command, "--copies", str(copies)], check=True, capture_output=True)
    found = json.loads(done.stdout)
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
        (rate, value, _), copies = max((trial(steps, copies), copies) for copies in sizes)
        ours = ours or rate
        yield [name, f"{copies:,}", f"{rate / 1e6:.3g}", f"{ours / rate:.3g}", f"{value:.3f}"]


def batch(steps: int, ticks: int, sizes: tuple[int, ...]) -> int:
    return min(sizes[0], 1 << (steps // ticks).bit_length() - 1)


def times_to_answer() -> Iterator[list[str]]:
    """Each gets twice the steps until it reaches 98% of the optimum. Only the last try is timed."""
    for name, trial, sizes, _ in contenders():
        for steps in (250_000 * 2**doublings for doublings in range(10)):
            # Few steps need a small batch, to leave enough ticks.
            tries = [trial(steps, batch(steps, ticks, sizes)) for ticks in (100, 250, 1000)]
            if good := [seconds for _, value, seconds in tries if value >= 0.98 * OPTIMUM]:
                yield [name, f"{steps:,}", f"{min(good):.1f}"]
                break


def main(*parts: str) -> None:
    if not parts or "rates" in parts:
        table(["", "Best copies", "M agent-steps/s", "Nearsight's ratio", "Value"], rates())
    if not parts or "answer" in parts:
        table(["", "Steps to 98%", "Seconds from the command"], times_to_answer())
