import csv
import struct
from pathlib import Path

import pytest

from launcher.clusters import tensorboard
from launcher.clusters.in_process import InProcess
from launcher.runs import lifecycle

from support.running import SMALL, cli, plan_for, sets, wait_until

event_pb2 = pytest.importorskip("tensorboardX.proto.event_pb2")


def as_tensorboard_shows(folder):
    """Reads the records of each event file. A start event discards what came before."""
    points = []
    for path in sorted(Path(folder, "logs/tensorboard").iterdir()):
        data = path.read_bytes()
        while len(data) >= 16 and len(data) >= 16 + (size := struct.unpack_from("<Q", data)[0]):
            event, data = event_pb2.Event.FromString(data[12 : 12 + size]), data[16 + size :]
            if event.HasField("session_log"):
                points = [point for point in points if point[0] < event.step]
            values = event.summary.value
            points += [(event.step, v.simple_value) for v in values if v.tag == "training_return"]
    return points


def assert_same_as_the_curve(folder):
    with Path(folder, "curve.csv").open() as file:
        curve = [(int(row["steps"]), float(row["training_return"])) for row in csv.DictReader(file)]
    assert len(curve) > 3
    assert as_tensorboard_shows(folder) == [pytest.approx(point) for point in curve]


def test_points_arrive_while_the_run_goes(monkeypatch):
    monkeypatch.setattr(tensorboard, "FLUSH_SECONDS", 0.01)
    early = []

    def watch(server):
        if server.stages.journal.steps > 5000 and not early:
            early.append(None)  # The writer takes its turn after this call.
        elif early == [None]:
            early[:] = wait_until(lambda: as_tensorboard_shows("run"), 10)

    plan = plan_for(f"{SMALL} training.copies=10 training.steps=50000")
    lifecycle.start(plan, Path("run"), tensorboard.WithTensorBoard(InProcess()), watch)
    assert 0 < early[-1][0] < 50_000
    assert_same_as_the_curve("run")


def test_a_resumed_run_shows_each_point_once():
    lifecycle.start(
        plan_for(SMALL), Path("run"), tensorboard.WithTensorBoard(InProcess()), lambda _: 0
    )
    cli("resume", "run", "--tensorboard", "--in-process", *sets("training.steps=40000"))
    assert_same_as_the_curve("run")
    assert as_tensorboard_shows("run")[-1][0] == 40_000
