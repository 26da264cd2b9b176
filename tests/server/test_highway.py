import itertools

import numpy as np
import pytest

from environment_server.worlds import highway
from nearsight.draws import fresh_key
from nearsight.world import State

from support.running import plan_for, train


def collisions(before, intended, length):
    """Who crashes, by trying every pair until nothing changes. Cars are (lane, position, speed)."""

    def hits(one, other):
        return one[0] == other[0] and (other[1] - one[1]) % length <= one[2] - other[2]

    moves = [(lane, old[1], speed) for old, (lane, _, speed) in zip(before, intended, strict=True)]
    pairs = list(itertools.permutations(range(len(before)), 2))
    crashed = set()
    for a, b in pairs:
        swapped = before[a][1] == before[b][1] and (moves[a][0], moves[b][0]) == (
            before[b][0],
            before[a][0],
        )
        if swapped or hits(moves[a], moves[b]):
            crashed |= {a, b}
    for _ in before:
        crashed |= {a for a, b in pairs if b in crashed and hits(moves[a], (*before[b][:2], 0))}
    return crashed


@pytest.mark.parametrize(
    ("lanes", "length", "cars"), [(3, 7, 6), (1, 5, 3), (2, 300, 40), (2, 5, 10)]
)
def test_collisions_match_brute_force(lanes, length, cars):
    road = plan_for(
        f"world.name=highway world.lanes={lanes} world.length={length} world.agents={cars}"
    ).world
    rng, copies = np.random.default_rng(0), 3000 // cars
    before = road.reset(copies, rng).variables
    actions = rng.integers(5, size=(cars, copies), dtype=np.uint8)
    intended, key = np.empty_like(before), fresh_key(np.random.default_rng(1))
    unused = np.empty(actions.shape, np.float32)
    highway._drive_alone(before, actions, lanes, length, key, intended, unused, 0, copies)
    after, rewards = road.step(State(before), actions, np.random.default_rng(1))
    for copy in range(copies):
        old, free = before[..., copy].tolist(), intended[..., copy].tolist()
        crashed = collisions(old, free, length)
        due = [[*old[car][:2], 0] if car in crashed else free[car] for car in range(cars)]
        assert after.variables[..., copy].tolist() == due
        earned = [
            -5 if car in crashed else 1 - abs(due[car][2] - (4, 3, 2)[car % 3]) / 4
            for car in range(cars)
        ]
        assert rewards[:, copy].tolist() == earned
        assert len({tuple(car[:2]) for car in old}) == len({tuple(car[:2]) for car in due}) == cars
    assert after.events["collisions"] == (rewards == -5).sum() > 0


@pytest.mark.parametrize(
    ("car", "action", "usual"),
    [((0, 18, 3), 1, (0, 2, 4)), ((0, 0, 4), 1, (0, 4, 4)), ((2, 5, 2), 2, (2, 6, 1)),
     ((0, 5, 1), 3, (0, 6, 1)), ((4, 5, 1), 4, (4, 6, 1)), ((1, 5, 1), 4, (2, 6, 1))],
)  # fmt: skip
def test_a_car_acts_then_may_slow_then_moves(car, action, usual):
    road, copies = plan_for("world.name=highway world.agents=1").world, 20000
    before = State(np.array(car, np.uint8)[None, :, None].repeat(copies, 2))
    after, _ = road.step(before, np.full((1, copies), action, np.uint8), np.random.default_rng(0))
    outcomes, counts = np.unique(after.variables[0], axis=1, return_counts=True)
    assert outcomes.T.tolist() == [[usual[0], usual[1] - 1, usual[2] - 1], list(usual)]
    assert counts[0] / copies == pytest.approx(0.1, abs=0.01)


def test_starts_are_uniform():
    road = plan_for("world.name=highway world.lanes=2 world.length=5 world.agents=3").world
    lane, position, speed = road.reset(50000, np.random.default_rng(0)).variables[2]
    assert np.bincount(lane * 5 + position) / 50000 == pytest.approx([0.1] * 10, abs=0.006)
    assert np.bincount(speed) / 50000 == pytest.approx([0.2] * 5, abs=0.008)


@pytest.mark.long
def test_pairwise_cars_that_see_crash_a_fifth_as_often(tmp_path):
    settings = (
        "world.name=highway learner.name=pairwise trace.enabled=false evaluation.episodes=4096"
    )
    blind, seeing = (train(tmp_path / str(d), f"{settings} view.distance={d}") for d in (0, 3))
    assert seeing["events"]["collisions"] < blind["events"]["collisions"] / 5
    assert seeing["value_ci95"][0] > blind["value_ci95"][1]
