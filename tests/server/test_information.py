"""bits_per_decision against counts by hand, and against the trace."""

import math
from pathlib import Path

import numpy as np
import pytest

import nearsight

from support.running import PLUGINS, ROOT, in_this_process, train

TINY = "training.steps=512 training.copies=16 evaluation.episodes=4"
MACHINE = 2 * math.log2(3)


@pytest.mark.parametrize("copies", [1, 16, 256])
def test_batching_changes_nothing(copies):
    summary = train(Path("run"), f"{TINY} training.copies={copies}")
    acting = {"sight": 2 * MACHINE, "mail": 0}
    assert summary["bits_per_decision"] == pytest.approx(acting)
    assert in_this_process("evaluate", "run")["bits_per_decision"] == pytest.approx(acting)
    # Two neighbours' actions, and a sum of three rewards of 0 or 1.
    training = acting | {"actions": 2, "rewards": 2}
    assert summary["training_bits_per_decision"] == pytest.approx(training)


@pytest.mark.parametrize(
    ("settings", "acting", "training"),
    [
        ("view.distance=0", [0, 0], [0, 0, 0, 0]),
        ("view.distance=0 view.reward=global", [0, 0], [0, 0, 0, math.log2(5)]),
        ("world.topology=star view.reward=own", [1.5 * MACHINE, 0], [1.5 * MACHINE, 0, 1.5, 0]),
        ("learner.name=dvf", [2 * MACHINE, 0], [2 * MACHINE, 64, 2, 0]),
        ("learner.name=dvf mail.loss=1", [2 * MACHINE, 0], [2 * MACHINE, 0, 2, 0]),
        (f"world.name={ROOT}/examples/own_world.py:Epidemic", [2, 0], [2, 0, 2, 32]),
        (f"world.name=lookout learner.name={ROOT}/examples/relay.py:Relay", [2, 16], [2, 16, 2, 2]),
        (f"world.name={PLUGINS}/faults.py:Line", [1.75, 0], [1.75, 0, 1.75, None]),
    ],
)
def test_counts_by_hand(settings, acting, training):
    summary = train(Path("run"), f"{TINY} {settings}")
    assert list(summary["bits_per_decision"].values()) == pytest.approx(acting)
    for found, due in zip(summary["training_bits_per_decision"].values(), training, strict=True):
        assert due is None or found == pytest.approx(due)


def test_each_searched_distance_has_its_own_cost():
    tried = train(Path("run"), f"{TINY} world.agents=5 view.distance=auto")["distances"]
    sight = [each["bits_per_decision"]["sight"] for each in tried]
    assert sight == pytest.approx([0, 2 * MACHINE, 4 * MACHINE])


def test_moving_views_cost_what_the_trace_shows():
    settings = f"{TINY} world.name=highway view.distance=3 trace.payloads=all training.steps=800"
    bits = train(Path("run"), settings)["training_bits_per_decision"]
    seen = nearsight.open_run("run").trace("views").query("tick < 50")
    others = seen.groupby(["tick", "copy", "agent"]).size() - 1
    assert bits["sight"] == pytest.approx(others.mean() * math.log2(5 * 20 * 5))
    assert bits["actions"] == pytest.approx(others.mean() * math.log2(5))
    assert bits["rewards"] == pytest.approx(32 * np.mean(others > 0))


def test_an_agent_that_has_finished_receives_nothing_more():
    world = f"world.name=pettingzoo world.env={PLUGINS}/corridor.py:Corridor world.topology=line"
    summary = train(Path("run"), f"{TINY} {world}")
    # `late` is sent its neighbour's bit on 4 ticks, and decides on 3 of them.
    assert summary["bits_per_decision"]["sight"] == pytest.approx((1 + 2 + 4 / 3) / 3)
