import csv
import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.results.estimates import estimate
from launcher.results.frames import as_frame, write_csv
from launcher.sweeps import pool
from launcher.sweeps.cells import plan_cells
from launcher.sweeps.grid import Grid
from launcher.sweeps.sweep import run_sweep
from nearsight.errors import BadInput
from nearsight.settings.named_files import named_files
from nearsight.system import resources

from support.running import NEARSIGHT, ROOT, SMALL, cli, in_this_process, sets, train, wait_until

WORLD = """
import os, pathlib, time
from environment_server.worlds.sysadmin import SysAdmin

class Fragile(SysAdmin):
    class Settings(SysAdmin.Settings):
        mood: str = "fine"

    def __init__(self, settings):
        super().__init__(settings)
        self.mood = settings.mood

    def step(self, *arguments):
        if self.mood == "=fatal":
            os._exit(9)
        if stall := os.environ.get("NEARSIGHT_STALL"):
            pathlib.Path(stall).touch()
            time.sleep(0.5)
        return super().step(*arguments)
"""
EXPERIMENT = """
[world]
name = "world.py:Fragile"
graph = "links.csv"
[training]
steps = 5000
copies = 100
[evaluation]
episodes = 32
[sweep]
view.distance = [0, "all"]
seed = [3, 4]
"""
LOOPBACK_ONLY = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] != "127.0.0.1":
            os._exit(77)
sys.addaudithook(refuse)
"""
DASK_NODE = """
import asyncio, distributed
async def main():
    local = dict(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0")
    if sys.argv[1:]:
        node = distributed.Worker(sys.argv[1], nthreads=1, local_directory=".", **local)
    else:
        node = distributed.Scheduler(**local)
    async with node:
        print(node.address, flush=True)
        await node.finished()
asyncio.run(main())
"""


def grid(text="", varied=(), seeds=None, settings=""):
    Path("grid.toml").write_text(text)
    request = GivenSettings.read(Path("grid.toml"), parse_overrides(settings.split()))
    return Grid.read(request, varied, seeds)


def read_rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    (folder / "world.py").write_text(WORLD)
    (folder / "links.csv").write_text("source,target\na,b\nb,c\n")
    (folder / "sweep.toml").write_text(EXPERIMENT)
    moods = "--vary", "world.mood=fine,=fatal", "--set", "seed=3", "--seeds", 1
    arguments = "sweep", folder / "sweep.toml", "--out", folder / "out", "--workers", 1, "--json"
    broken = cli(*arguments, *moods, "--set", "view.distance=0", expect=1)
    broken_rows = read_rows(folder / "out/cells.csv")
    return folder, broken, broken_rows, json.loads(cli(*arguments).stdout)


def test_a_cell_that_kills_its_server_is_reported_and_the_others_are_kept(local):
    _, broken, (fine, fatal), _ = local
    assert "1 of 2 cells failed" in broken.stderr and "code 9" in broken.stderr
    assert float(fine["value"]) > 0 and not fine["error"]
    assert "code 9" in fatal["error"] and not fatal["value"]
    assert fatal["world.mood"] == "'=fatal"


def test_a_wider_sweep_runs_only_the_new_cells(local):
    *_, answer = local
    assert (answer["cells"], answer["ran"], answer["failed"]) == (4, 3, [])


def test_a_cell_is_the_run_that_its_settings_describe(local):
    folder, *_ = local
    settings = "training.steps=5000 training.copies=100 evaluation.episodes=32 view.distance=all"
    alone = train(Path("alone"), f"{settings} seed=4 world.graph={folder / 'links.csv'}")
    row = read_rows(folder / "out/cells.csv")[-1]
    assert (row["digest"], float(row["value"])) == (alone["digest"], alone["value"])
    logs = (folder / "out/cells" / row["cell"] / "logs").glob("agent-*.log")
    assert len({log.read_text().split("as process ")[1].split()[0] for log in logs}) == 3


def test_the_tables_agree_with_each_other(local):
    out = local[0] / "out"
    cells, results = (pd.read_parquet(out / f"{name}.parquet") for name in ("cells", "results"))
    values = results[results.metric == "value"].set_index("view.distance")
    expected = cells.groupby("view.distance").value.mean()
    assert values["mean"].to_dict() == pytest.approx(expected.to_dict())
    assert list(values.index) == ["0", "all"] and list(values.seeds) == [2, 2]
    assert list(pd.read_csv(out / "results.csv")["iqm"]) == pytest.approx(list(results["iqm"]))


def test_dask_with_a_worker_killed_midway_gives_the_same_tables(local, monkeypatch):
    pytest.importorskip("distributed")
    folder, started = local[0], []

    def start(name, code, *arguments):
        Path(name).mkdir()
        command = [sys.executable, "-P", "-c", LOOPBACK_ONLY + code, *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=name, stdout=subprocess.PIPE, text=True))
        return started[-1]

    try:
        address = start("scheduler", DASK_NODE).stdout.readline().strip()
        with monkeypatch.context() as patch:
            patch.setenv("NEARSIGHT_STALL", str(stalled := Path("stalled").resolve()))
            doomed = start("doomed", DASK_NODE, address)
        for worker in (start("survivor", DASK_NODE, address), doomed):
            assert worker.stdout.readline().startswith("tcp://127.0.0.1:")
        arguments = "sweep", folder / "sweep.toml", "--out", "out", "--scheduler", address
        client = start("client", "from launcher.cli import main; main()", *arguments)
        wait_until(stalled.exists)
        orphans = psutil.Process(doomed.pid).children(recursive=True)
        doomed.kill()
        assert client.wait(120) == 0
        assert len(orphans) == 5  # the runner, the fork server and three agents
        wait_until(lambda: not any(map(alive, orphans)))
    finally:
        for process in started:
            process.kill()
            process.communicate()
    for table in ("cells.csv", "results.csv"):
        assert Path("client/out", table).read_text() == (folder / "out" / table).read_text()
    for cell in Path("client/out/cells").glob("[!.]*"):
        here = folder / "out/cells" / cell.name
        assert (cell / "experiment.toml").read_text() == (here / "experiment.toml").read_text()


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_ctrl_c_stops_every_process_and_a_second_sweep_is_refused_meanwhile():
    settings = "training.steps=1e12 training.copies=10 world.agents=2"
    command = [*NEARSIGHT, "sweep", "--out", "out", "--workers", "1", *sets(settings)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sweeping:
        try:
            wait_until(lambda: list(Path("out").glob("cells/*/logs/agent-1.log")))
            children = psutil.Process(sweeping.pid).children(recursive=True)
            with pytest.raises(BadInput, match="Another process"):
                run_sweep(grid(settings=SMALL), Path("out"), pool.LocalPool())
        finally:
            sweeping.send_signal(signal.SIGINT)
        assert "goes on from here" in sweeping.communicate(timeout=60)[1]
    assert sweeping.returncode == 130
    assert not any(map(alive, children))


def test_a_folder_of_other_things_is_left_alone():
    Path("notes").mkdir()
    Path("notes/results.csv").write_text("mine")
    with pytest.raises(BadInput, match="not a sweep"):
        run_sweep(grid(), Path("notes"), pool.LocalPool())
    assert Path("notes/results.csv").read_text() == "mine"


def test_the_grid_is_the_product_of_lists_cases_and_seeds():
    text = """seed = 7
    [sweep]
    "view.distance" = [0, 1]
    view.reward = ["own"]
    learner.name = ["dvf"]
    cases = [{world.agents = 2}, {world = {agents = 3, topology = "line"}}]"""
    points = list(grid(text, ["view.distance=2,all"], 2, "learner.name=pja").points())
    assert len(points) == 8
    assert points[0] == {"view.distance": 2, "view.reward": "own", "world.agents": 2, "seed": 7}
    assert list(points[-1].values()) == ["all", "own", 3, "line", 8]


@pytest.mark.parametrize(
    ("text", "varied", "complaint"),
    [
        ("sweep = 3", [], "should be a table"),
        ("[sweep]\nview.distance = 1", [], "should be a list"),
        ("[sweep]\nseed = []", [], "one or more"),
        ("[sweep]\nseed = [1, 2, 1]", [], "seed = 1 twice"),
        ("[sweep]\ncases = [1]", [], "list of tables"),
        ("[sweep]\ncases = [{seed = 1}]", [], "varied twice"),
        ("", ["view.distance"], "KEY=A,B"),
        ("", ["view.distanse=0,1"], "Did you mean view.distance"),
        ("", ["learner.name=pja,pjaa"], "No cell can run with learner.name = pjaa"),
        ("", [f"mail.{key}={list(range(50))}" for key in ("delay", "budget")], "25,000 cells"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(text, varied, complaint):
    with pytest.raises(BadInput, match=complaint):
        run_sweep(grid(text, varied), Path("out"), pool.LocalPool())
    assert not Path("out").exists()


def test_a_corner_that_makes_no_sense_does_not_stop_the_rest():
    corners = grid("", ["world.agents=2,4", "world.reach=1,2"], 1, "world.name=lookout")
    problems = [point for point, cell in plan_cells(corners) if isinstance(cell, str)]
    assert problems == [{"world.agents": 2, "world.reach": 2, "seed": 0}]


def test_editing_an_input_file_makes_a_new_cell():
    def cell_id(links):
        Path("links.txt").write_text(links)
        return plan_cells(grid(seeds=1, settings="world.graph=links.txt"))[0][1].id

    assert cell_id("a b\n") == cell_id("a b\n") != cell_id("a c\n")


def test_a_function_that_a_world_names_is_part_of_the_cell():
    pytest.importorskip("mpe2")
    shutil.copytree(ROOT / "examples" / "pettingzoo_envs", "envs")

    def cell():
        return plan_cells(Grid.read(GivenSettings.read(Path("envs/spread.toml"), {}), seeds=1))[0][
            1
        ]

    before = cell()
    assert "world.observe" in [file.key for file in named_files(before.table)]
    Path("envs/spread.py").write_text(Path("envs/spread.py").read_text() + "\n")
    assert cell().id != before.id


def test_no_more_cells_run_at_once_than_fit_the_machine_or_the_job(monkeypatch):
    monkeypatch.setattr(resources.os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(resources.os, "sysconf", lambda name: 2**17)  # 16 GB
    monkeypatch.setattr(resources, "GROUPS", Path("groups"))
    monkeypatch.setattr(resources, "OWN_GROUP", Path("own"))
    Path("own").write_text("0::/job/step\n")
    Path("groups/job/step").mkdir(parents=True)
    Path("groups/job/step/memory.max").write_text("max\n")
    assert [pool.fitting(megabytes) for megabytes in (1, 4096, 10**6)] == [24, 2, 1]
    Path("groups/job/memory.max").write_text(f"{2**32}\n")
    assert pool.fitting(1) == 6
    Path("groups/cpu.max").write_text("250000 100000\n")
    assert pool.fitting(1) == 3


def test_statistics_by_hand():
    samples = [100, 1, 2, 3, 4, 5, 6, -8]
    assert estimate(samples).centre == 113 / 8
    assert estimate(samples, "iqm").centre == 3.5
    assert estimate([2.5]) == (2.5, None, None)
    assert estimate([2, 2, 2]) == (2, 2, 2)
    assert estimate(samples) == estimate(samples[::-1])


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_intervals_cover_the_truth_nineteen_times_in_twenty(seeds, statistic):
    trials = np.random.default_rng(0).normal(size=(2000, seeds))
    intervals = (estimate(each, statistic) for each in trials)
    assert np.mean([low <= 0 <= high for _, low, high in intervals]) == pytest.approx(
        0.95, abs=0.02
    )


def test_a_headline_names_a_winner_only_if_its_interval_stands_clear():
    def headline(learners):
        small = sets("world.name=lookout world.agents=2 training.steps=4000 training.copies=20")
        in_this_process(
            "sweep", "--out=sweep", f"--vary=learner.name={learners}", "--seeds=2", *small
        )
        return in_this_process("report", "sweep")["answer"]

    assert headline("random,pja").startswith("The highest value is with learner.name = pja.")
    assert "cannot be told apart" in headline("random,pja,independent")
    results = pd.read_csv("sweep/results.csv").query("metric == 'bits_per_decision'")
    assert results["mean"].tolist() == [1, 1, 1]


def test_csv_keeps_text_as_text_and_numbers_as_numbers():
    rows = [{"name": "=1+1", "value": -1.5, "count": 2}, {"name": "é,\n", "value": math.pi}]
    write_csv(as_frame(rows, []), Path("table.csv"))
    assert read_rows("table.csv") == [
        {"name": "'=1+1", "value": "-1.5", "count": "2"},
        {"name": "é,\n", "value": str(math.pi), "count": ""},
    ]
