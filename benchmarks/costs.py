"""What each feature costs, as a ratio to a run without it. Each side is its best of several."""

import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.echo import round_trips_per_second
from benchmarks.measure import NEARSIGHT, measure, sets, table
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.experiments.planning import make_plan
from nearsight.protocol.messages import PackedView, Tick, WholeReward
from nearsight.protocol.wire import decode, encode
from nearsight.trace.sql import connect

RING = "world.agents=8 evaluation.episodes=64"
WIDE = f"{RING} training.copies=65536 training.steps=3e7"


def rate(settings: str, through: str = "command", delay: float = 0) -> Callable[[], float]:
    return lambda: measure(settings, through, delay).rate


def ratio(
    name: str, with_it: Callable[[], float], without: Callable[[], float], tries: int = 2
) -> list[str]:
    pairs = [(with_it(), without()) for _ in range(tries)]  # in turns, as the machine drifts
    one, other = np.max(pairs, axis=0)
    return [name, f"{one / 1e6:.3g}", f"{other / 1e6:.3g}", f"{one / other:.2f}"]


def rosters_per_second(cars: int) -> Callable[[], float]:
    settings = f"world.name=highway world.agents={cars} world.length={4 * cars}"
    plan, rng = (
        make_plan(GivenSettings().with_overrides(parse_overrides(settings.split()))),
        np.random.default_rng(0),
    )
    states = plan.world.reset(1000, rng).variables

    def timed() -> float:
        began = time.perf_counter()
        plan.neighbourhood.rosters(states, 3, rng)
        return cars * 1000 / (time.perf_counter() - began)

    return timed


def ratios() -> Iterator[list[str]]:
    yield ratio("Trace on / off", rate(RING), rate(f"{RING} trace.enabled=false"), tries=3)
    yield ratio("Encrypted TCP / local", rate(RING, "tcp"), rate(RING))
    yield ratio("TCP with 5 ms each way / local", rate(WIDE, "tcp", 0.005), rate(WIDE), tries=1)
    yield ratio("Sparse / dense table", rate(f"{WIDE} learner.table=sparse"), rate(WIDE))
    road = "world.name=highway learner.name=pairwise view.distance=3 evaluation.episodes=64"
    equal = "training.copies=16384 training.steps=1e7"
    yield ratio("Highway / dense SysAdmin", rate(f"{road} {equal}"), rate(f"{RING} {equal}"))
    yield ratio(
        "Finding neighbours, 512 / 32 cars", rosters_per_second(512), rosters_per_second(32), 5
    )
    one_copy = rate(f"{RING} training.copies=1 training.steps=5000")
    yield ratio("One copy / bare pyzmq echo", one_copy, lambda: round_trips_per_second(8), 4)
    for copies in (4096, 65536):
        equal = f"{RING} training.copies={copies} evaluation.episodes=2"
        many = rate(f"{equal} world.agents=256 training.steps={150 * copies}")
        few = rate(f"{equal} training.steps={3000 * copies}")
        yield ratio(f"256 / 8 agents, {copies:,} copies", many, few, tries=1)


def large_trace() -> Iterator[list[str]]:
    """A real run of 10 million messages would take minutes, so a short one's rows are repeated."""
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        short = sets("learner.name=dvf training.steps=1000 training.copies=1 evaluation.episodes=2")
        subprocess.run([*NEARSIGHT, "run", *short, "--out", run], check=True, capture_output=True)
        with connect(run / "trace") as database:
            database.sql(
                """SELECT * EXCLUDE (n) REPLACE (
                    round + n * 3000 AS round, tick + n * 2000 AS tick, time + n AS time
                ) FROM range(400) AS repeats(n), messages ORDER BY round LIMIT 10000000"""
            ).write_parquet(f"{scratch}/large.parquet", compression="zstd")
        Path(scratch, "large.parquet").replace(run / "trace" / "messages.parquet")
        query = "SELECT sender, receiver, kind, sum(bytes) FROM messages GROUP BY ALL"
        for command in (["summary", run], ["sql", run, query]):
            began = time.perf_counter()
            subprocess.run([*NEARSIGHT, "trace", *command], check=True, capture_output=True)
            yield [f"trace {command[0]}", f"{time.perf_counter() - began:.2f}"]


def microseconds_a_tick() -> float:
    """To pack, unpack and check one small tick."""
    tick = Tick(0, PackedView(bytes(6)), bytes(3), None, WholeReward(bytes(1), 4, 3), None, False)
    return min(timeit.repeat(lambda: decode(encode(tick)), number=10_000, repeat=9)) * 100


def main() -> None:
    print(f"A tick takes {microseconds_a_tick():.1f} µs to pack, unpack and check.\n")
    table(["Ratio", "M a second, with", "Without", "Ratio"], ratios())
    for name, settings in (
        ("dense", "training.steps=2e8"),
        ("sparse", "world.name=highway view.distance=2"),
    ):
        share = measure(f"{settings} evaluation.episodes=64").checkpoint_share
        print(f"Checkpoints took {share:.1%} of the training time with {name} tables.")
    print()
    table(["On 10 million messages", "Seconds"], large_trace())
