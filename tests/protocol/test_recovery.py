"""Whatever the network and crashes do, a run ends with the same bits."""

import errno
import functools
import os
import tempfile
import zipfile
from pathlib import Path

import pytest

from environment_server.training import batches, stages
from launcher.clusters.in_process import InProcess
from launcher.runs import lifecycle, trained_team
from launcher.traces.replay import replay
from nearsight.errors import BadInput, Interrupted, RunFailed
from nearsight.protocol import messages
from nearsight.run_folder import RunFolder
from nearsight.trace.sql import connect

from support.running import SMALL, plan_for, resume, train
from support.simulation import SimulatedCluster

TINY = (
    "training.steps=960 training.copies=16 training.episode_ticks=5 "
    "evaluation.episodes=4 evaluation.copies=2"
)
CASES = [
    f"{TINY} world.name=lookout world.agents=3",
    f"{TINY} world.name=lookout world.agents=4 view.distance=auto training.steps=320",
    f"{TINY} world.agents=2 world.discount=0.3 view.miss=0.2",
    f"{TINY} world.agents=2 world.discount=0.3 learner.name=dvf mail.loss=0.2 mail.delay=1",
    f"{TINY} world.agents=3 world.discount=0.3 learner.name=actor-critic mail.loss=0.2",
]
SAME = ("digest", "value", "value_ci95", "steps", "distance")


@pytest.fixture(autouse=True)
def two_batches_and_many_chunks(monkeypatch):
    monkeypatch.setattr(batches, "SMALLEST_SPLIT", 16)
    monkeypatch.setattr(batches, "SMALLEST_MOVING_SPLIT", 16)
    monkeypatch.setattr(messages, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(stages, "CHECKPOINT_SHARE", 0.5)
    monkeypatch.setattr(os, "fsync", lambda file: None)  # No power is cut here.
    monkeypatch.setattr("launcher.results.summary.quick_optimum", lambda world: None)


@functools.cache
def undisturbed(settings):
    with tempfile.TemporaryDirectory() as folder:
        return train(Path(folder), f"{settings} trace.enabled=false")


@pytest.mark.parametrize("settings", CASES)
@pytest.mark.long
def test_forty_schedules_of_faults_change_nothing(settings, tmp_path):
    crashes, resumed_from = set(), set()
    for seed in range(40):
        cluster = SimulatedCluster(seed, crash_probability=0.0005 * (1 + seed % 8))
        summary = cluster.finish(tmp_path / str(seed), f"{settings} trace.enabled=false")
        assert [summary[key] for key in SAME] == [undisturbed(settings)[key] for key in SAME], seed
        crashes |= set(cluster.crashed)
        resumed_from.add(summary.get("resumed_from_step"))
    assert crashes >= {("server", "Training"), ("agent", "Training"), ("agent", "Evaluating")}
    assert len(resumed_from) > 3, "the runs should go on from many different checkpoints"


@pytest.mark.parametrize("settings", CASES[1::2])
def test_the_trace_counts_no_tick_twice_and_still_replays(settings, tmp_path):
    def play(folder):
        with connect(folder / "trace") as database:
            return database.sql(
                """SELECT tick, batch, sender, receiver, kind, delivered, lost, late FROM messages
                WHERE tick IS NOT NULL ORDER BY ALL"""
            ).fetchall()

    train(tmp_path / "calm", settings)
    for seed in range(3):
        cluster = SimulatedCluster(seed, crash_probability=0.01)
        cluster.finish(tmp_path / str(seed), f"{settings} trace.payloads=all")
        assert cluster.crashed
        assert play(tmp_path / str(seed)) == play(tmp_path / "calm")
        assert replay(RunFolder.open(tmp_path / str(seed)), "1")["passed"]


@pytest.fixture
def checkpoint_every_episode(monkeypatch):
    monkeypatch.setattr(stages, "FIRST_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(stages, "CHECKPOINT_SHARE", 1e9)


@pytest.mark.parametrize("damage", ["cut short", "bit flipped", "emptied"])
def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(
    damage, checkpoint_every_episode, tmp_path
):
    whole = train(tmp_path / "run", SMALL)
    newest = max((tmp_path / "run" / "checkpoints").iterdir())
    data = bytearray(newest.read_bytes())
    data[len(data) // 3] ^= 1
    newest.write_bytes({"cut short": data[:1000], "bit flipped": data, "emptied": b""}[damage])
    with pytest.raises(BadInput, match="damaged"):
        trained_team.evaluate(tmp_path / "run", {}, InProcess(), lambda server: None)
    mended = resume(tmp_path / "run")
    assert mended["resumed_from_step"] == 20000
    assert mended["digest"] == whole["digest"]


def test_a_full_disk_loses_no_earlier_checkpoint(checkpoint_every_episode, monkeypatch, tmp_path):
    write = zipfile.ZipFile.writestr

    def until_full(archive, name, data):
        if "000003" in archive.filename and name.startswith("agents/2"):
            raise OSError(errno.ENOSPC, "full")
        write(archive, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "writestr", until_full)
        with pytest.raises(RunFailed, match="No space left"):
            train(tmp_path / "run", SMALL)
    kept = sorted(path.name for path in (tmp_path / "run" / "checkpoints").iterdir())
    assert kept == ["000001.zip", "000002.zip"]
    resumed = resume(tmp_path / "run")
    assert resumed["resumed_from_step"] == 10000
    assert resumed["digest"] == undisturbed(SMALL)["digest"]


def test_extending_goes_on_with_the_final_exploration(tmp_path):
    first = train(
        tmp_path / "run", f"{SMALL} learner.exploration_start=1 learner.exploration_end=0"
    )
    longer = resume(tmp_path / "run", training__steps=30000)
    assert (longer["steps"], longer["resumed_from_step"]) == (30000, 20000)
    assert longer["digest"] != first["digest"]
    assert resume(tmp_path / "run", training__steps=30000)["digest"] == longer["digest"]
    returns = [
        float(row.split(",")[-1])
        for row in RunFolder.open(tmp_path / "run").curve_file.read_text().split()[1:]
    ]
    assert len(returns) == 6
    assert min(returns[-2:]) > 2 * returns[0], "random play would earn what the first episode did"
    for overrides in ({"training__steps": 100}, {"view__distance": 2}):
        with pytest.raises(BadInput):
            resume(tmp_path / "run", **overrides)


def test_arrival_order_does_not_matter(tmp_path):
    settings = f"{SMALL} trace.enabled=false"
    cluster = SimulatedCluster(1, loss=0, repeats=0, crashes=0)
    shuffled = lifecycle.start(plan_for(settings), tmp_path / "run", cluster, None)
    assert shuffled["digest"] == undisturbed(SMALL)["digest"]


def test_an_unfinished_extension_can_be_resized(checkpoint_every_episode, tmp_path):
    def stop_early(server):
        if server.stages.journal.steps > 30000:
            raise Interrupted

    train(tmp_path / "run", SMALL)
    with pytest.raises(Interrupted):
        lifecycle.resume(tmp_path / "run", {"training.steps": 4e11}, InProcess(), stop_early)
    with pytest.raises(BadInput, match="not finished"):
        _ = RunFolder.open(tmp_path / "run").summary
    train(tmp_path / "calm", SMALL)
    resized, calm = (resume(tmp_path / name, training__steps=200000) for name in ("run", "calm"))
    assert (resized["steps"], resized["digest"]) == (200000, calm["digest"])


def test_a_lost_old_checkpoint_does_not_spoil_newer_ones(tmp_path):
    first = train(tmp_path / "run", SMALL)
    longer = resume(tmp_path / "run", training__steps=25000)
    (tmp_path / f"run/checkpoints/{first['checkpoint']:06}.zip").rename(
        "run/checkpoints/1 copy.zip"
    )
    again = resume(tmp_path / "run")
    assert (again["resumed_from_step"], again["digest"]) == (25000, longer["digest"])


def test_edited_settings_and_less_memory_are_refused(tmp_path):
    train(tmp_path / "run", SMALL)
    with pytest.raises(BadInput, match="cannot go below"):
        resume(tmp_path / "run", cluster__memory_mb=1)
    file = RunFolder.open(tmp_path / "run").settings_file
    file.write_text(file.read_text().replace('"ring"', '"line"'))
    for command in (lifecycle.resume, trained_team.evaluate):
        with pytest.raises(BadInput, match="was edited"):
            command(tmp_path / "run", {}, InProcess(), None)
