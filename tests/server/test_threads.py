"""The server's threads change no result, and its vectorised kernels agree with plain ones."""

import threading
from pathlib import Path

import numba
import numpy as np
import pytest

from agent.exploration import explore
from agent.indexing import mixed_radix
from environment_server.gathering import gather, mean_over
from nearsight import workers
from nearsight.bitpack import BitPacker, OutOfRange
from nearsight.draws import block_of_bits, random_bits

from support.running import plan_for, train

SIZES = "training.steps=3003 training.copies=1001 evaluation.episodes=33"


@pytest.mark.parametrize(
    "settings",
    [
        "world.agents=7",
        "world.agents=7 view.miss=0.3 view.through.status=good view.distance=2",
        r'world.agents=7 view.miss=0.3 view.when_missed="last\u0020seen"',
        "world.name=highway view.distance=3 view.miss=0.2 learner.name=dvf",
        "world.name=highway world.agents=50 view.distance=2 learner.name=pairwise",
        "world.name=platoon learner.name=random",
    ],
)
def test_the_number_of_threads_changes_nothing(settings, monkeypatch):
    monkeypatch.setattr(workers, "SHORTEST_TASK_NANOSECONDS", 1)
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (started.append(self), start(self)))
    runs = [train(Path(n), f"{SIZES} {settings} cluster.workers={n}") for n in ("1", "3", "8")]
    assert len({(run["digest"], run["value"], run["bytes_per_step"]) for run in runs}) == 1
    assert sum(thread.name.startswith("worker") for thread in started) >= 2


@pytest.mark.parametrize("agents", [5, 40])
def test_gathering_matches_plain_indexing(agents):
    rng = np.random.default_rng(0)
    states = rng.integers(9, size=(agents, 2, 77), dtype=np.uint8)
    seen = rng.integers(-1, agents, size=(4, 77), dtype=np.int16)
    seen[0] = 3
    picked = states[seen, :, np.arange(77)].swapaxes(1, 2).astype(int)
    picked[:, 1] = (picked[:, 1] - states[3, 1]) % 9
    assert (gather(seen, states, np.array([0, 9])) == picked * (seen >= 0)[:, None]).all()
    means = np.mean(picked[:, 0], axis=0, where=seen >= 0)
    assert mean_over(seen, states[:, 0].copy()) == pytest.approx(means)


@pytest.mark.parametrize("size", [2, 3, 11, 200, 300])
@pytest.mark.parametrize("copies", [1, 70, 20_001])
@pytest.mark.parametrize("index", ["u2", "u4"])
def test_packed_rows_are_indexed_and_checked_as_plain_ones(size, copies, index):
    rng, packer = np.random.default_rng(0), BitPacker("rows", [size], copies)
    rows = rng.integers(size, size=(5, copies)).astype(np.min_scalar_type(size - 1))
    weights, base = rng.integers(1000, size=4, dtype=index), np.arange(copies, dtype=index)
    packed = packer.read(packer.pack(rows).tobytes(), 5, rows.shape)
    assert (mixed_radix(packed, weights, base, 7) == 7 * base + weights @ rows[:4]).all()
    for copy in {0, copies // 2, copies - 1} if size > 2 else ():
        spoiled = rows.copy()
        spoiled[3, copy] = size
        with pytest.raises(OutOfRange) as refusal:
            packer.read(packer.pack(spoiled).tobytes(), 5, rows.shape)
        assert refusal.value.row == 3


def test_each_lane_of_a_block_is_numpys_sfc64():
    key = np.uint64(7)
    block = numba.njit(lambda: block_of_bits(key, 3, 1000))().view(np.uint64)
    seeds = numba.njit(lambda: [random_bits(key, 3 * 48 + word) for word in range(48)])()
    for lane in range(16):
        theirs = np.random.SFC64()
        state = np.array([*seeds[lane::16], 0], np.uint64)
        theirs.state = theirs.state | {"state": {"state": state}}
        assert (block[lane::16] == theirs.random_raw(32)).all()


def test_a_probability_of_one_in_a_million_stays_so():
    world, rng = plan_for("world.agents=8 world.fail=1e-6").world, np.random.default_rng(0)
    state, waiting = world.reset(2**17, rng), np.zeros((8, 2**17), np.uint8)
    failures = sum(world.step(state, waiting, rng)[0].variables[:, 0].sum() for _ in range(400))
    swaps = sum(explore(waiting.ravel(), 2e-6, 2, None, rng).sum() for _ in range(400))
    expected = 400 * 2**20 * 1e-6
    assert [failures, swaps] == pytest.approx([expected] * 2, abs=3.5 * expected**0.5)


def test_a_certain_event_always_happens():
    world, rng = plan_for("world.agents=8 world.fail=1").world, np.random.default_rng(0)
    state, waiting = world.reset(2**17, rng), np.zeros((8, 2**17), np.uint8)
    assert all(world.step(state, waiting, rng)[0].variables[:, 0].all() for _ in range(200))
