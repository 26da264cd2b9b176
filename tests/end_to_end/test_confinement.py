"""An agent sees only its view. Each cheat is also shown to work where nothing stops it."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from nearsight.run_folder import RunFolder

from support.running import NEARSIGHT, PLUGINS, cli, cli_json, sets, train, wait_until

BLIND = "world.name=lookout world.agents=4 view.distance=0"
CHEATS = PLUGINS / "cheats.py"
UNCONFINED = "cluster.confine=false"
AS_ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
WITHOUT_NAMESPACES = ["unshare", "--user"]  # A user with no id can make no more of them.


def cheat(name, settings=""):
    return sets(f"{BLIND} learner.name={CHEATS}:{name} {settings}")


def run_under(wrapper, *arguments, **environment):
    if subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("this system has no user namespaces")
    command = [*wrapper, *NEARSIGHT, "run", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    logs = [path.read_text() for path in Path(summary["folder"]).glob("logs/agent-*.log")]
    reports = re.findall(r"worked: (.*)", "\n".join([done.stderr, *logs]))
    assert len(reports) >= 4
    return summary, {each for report in reports for each in json.loads(report)}


def passing_bits(wrapper, settings, patience):
    with contextlib.ExitStack() as stack:
        place = stack.enter_context(tempfile.TemporaryDirectory())  # short, for sockets' sake
        with contextlib.ExitStack() as held:
            free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
            ports = " ".join(str(each.getsockname()[1]) for each in free)
        settings = cheat("PassesBits", f"learner.place={place} evaluation.episodes=512 {settings}")
        os.mkdir(temporary := f"{place}/tmp")  # noqa: PTH102
        environment = {
            "NEARSIGHT_PORTS": ports,
            "NEARSIGHT_PATIENCE": str(patience),
            "TMPDIR": temporary,
        }
        return run_under(wrapper, *settings, **environment)


def test_unconfined_agents_can_pass_data_by_eight_channels():
    summary, worked = passing_bits([], UNCONFINED, patience=1000)
    assert len(worked) == 8
    assert summary["value"] > 1.4  # They guess on the first tick.
    assert (summary["confined"], summary["unconfined_because"]) == (
        False,
        "cluster.confine is false",
    )


@pytest.mark.parametrize("wrapper", [[], AS_ORDINARY_USER], ids=["as is", "ordinary user"])
def test_confined_agents_can_pass_data_by_none(wrapper):
    summary, worked = passing_bits(wrapper, "", patience=25)
    assert (summary["confined"], worked) == (True, set())
    assert summary["value"] < 1.1


@pytest.mark.parametrize(
    ("wrapper", "settings", "confined", "possible"),
    [
        ([], UNCONFINED, False, 11),
        ([], "", True, set()),
        (AS_ORDINARY_USER, "", True, set()),
        (WITHOUT_NAMESPACES, "", False, {"stat", "touch"}),
    ],
    ids=["off", "as is", "ordinary user", "no namespaces"],
)
def test_what_a_learner_and_its_hooks_can_reach(tmp_path, wrapper, settings, confined, possible):
    (secret := tmp_path / "secret").write_text("x")
    settings = cheat("Pries", f"learner.secret={secret} evaluation.episodes=64 {settings}")
    summary, worked = run_under(wrapper, *settings)
    assert summary["confined"] == confined
    assert possible in (worked, len(worked))
    if wrapper == WITHOUT_NAMESPACES:
        assert summary["unconfined_because"] == "this system does not offer namespaces"


def test_a_denial_says_how_to_turn_confinement_off(tmp_path):
    settings = [*cheat("ReadsSeed", f"learner.folder={tmp_path / 'run'}"), "--out", "run"]
    assert "set cluster.confine = false" in cli("run", *settings, expect=1).stderr
    # It now reads the seed, and is caught by the confirmation.
    assert "on secret ones" in cli("resume", "run", "--set", UNCONFINED, expect=1).stderr


def test_a_drawn_seed_is_printed_and_saved_and_cannot_be_guessed():
    done = cli("run", *cheat("GuessesSeed"), "--json", "--out", "run")
    summary = json.loads(done.stdout)
    assert summary["value"] == pytest.approx(1, abs=0.02)
    assert summary["seed"] == RunFolder.open("run").settings["seed"] > 2**32
    assert f"--set seed={summary['seed']}" in done.stderr
    assert "on secret ones" in cli("evaluate", "run", "--set", "seed=3", expect=1).stderr


@pytest.mark.parametrize("episodes", [8, 1024])
def test_a_guessed_seed_fails_the_run(episodes):
    arguments = cheat("GuessesSeed", f"seed=0 evaluation.episodes={episodes}")
    error = cli("run", *arguments, "--out", "run", "--in-process", expect=1).stderr
    assert re.search(r"earns (2.0000|1.999\d) on the random numbers of seed 0, but [01]\.", error)
    assert not Path("run/summary.json").exists()


def test_a_given_seed_gives_the_same_bits_confined_or_not(tmp_path):
    summary = cli_json("run", *cheat("Honest", "seed=7"))
    same = train(tmp_path / "run", f"{BLIND} learner.name={CHEATS}:Honest seed=7")
    assert summary["confirmed_on_secret_numbers"]
    assert (summary["value"], summary["confined"]) == (same["value"], True)
    assert not same["confined"]
    assert (
        len(RunFolder.open("run").trace().query("kind == 'begin'")) == 4
    )  # The second play is not traced.


def test_the_server_never_loads_a_learner_and_tells_its_hooks_no_secret():
    def loaders_and_answer(*arguments):
        command = [*NEARSIGHT, *arguments]
        with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
            answer, said = process.communicate()
        assert process.returncode == 0, said
        loaders = re.findall(r"loaded by process (\d+)", said)
        assert loaders
        assert str(process.pid) not in loaders
        [given] = set(re.findall("check was given (.*)", said))
        return json.loads(given), answer

    settings = cheat("RunsInServer", "seed=123456789")
    given, answer = loaders_and_answer("run", *settings, "--out", "run", "--json")
    assert given[:2] == [0, {"name": "lookout"}]
    assert json.loads(answer)["value"] == pytest.approx(1, abs=0.02)
    assert loaders_and_answer("evaluate", "run", "--set", "seed=5")[0] == given
    assert loaders_and_answer("compose", *settings)[0] == given


def test_a_sweep_draws_one_seed_and_keeps_it():
    settings = sets(f"world.name=lookout world.agents=4 learner.name={CHEATS}:Widens")
    arguments = ["sweep", *settings, "--out", "sweep", "--workers", "1"]
    assert cli_json(*arguments, "--seeds", "2")["ran"] == 2
    again = cli(*arguments, "--seeds", "2").stdout
    assert "Ran 0 of 2" in again
    assert "widened what agents receive: view.distance = 2" in again
    cells = [RunFolder.open(each).summary for each in Path("sweep/cells").glob("[!.]*")]
    first, second = sorted(each["seed"] for each in cells)
    assert second == first + 1 > 2**32
    assert all(each["confined"] for each in cells)
    assert all(each["widened_by_learner"] == {"view.distance": 2} for each in cells)


def test_a_file_with_both_world_and_learner_runs_and_is_reported(tmp_path):
    Path("both.py").write_text(
        "from environment_server.worlds.lookout import Lookout\n"
        "from agent.learners.random_actions import RandomActions\n"
    )
    printed = cli("run", *sets("world.name=both.py:Lookout learner.name=both.py:RandomActions"))
    assert "confined   no: the server loads the learner's file" in printed.stdout


LIBRARIES = """
import os, subprocess, sys, tempfile
import numba, numpy as np
from nearsight import Learner
from helpers.numbers import ONE

@numba.njit("uint8[:](int64)", cache=True)
def ones(count):
    return np.full(count, ONE, np.uint8)

class Uses(Learner):
    defaults = {"training.steps": 0}

    async def play(self, episode):
        print("from the cache:", bool(ones.stats.cache_hits))
        with tempfile.TemporaryFile() as file:
            subprocess.run([sys.executable, "-c", "import json"], stdout=file, check=True)
        while not episode.over:
            await episode.act(ones(episode.view.copies))
"""
TORCH = """
import torch
from nearsight import Learner

class Uses(Learner):
    defaults = {"training.steps": 0}

    async def play(self, episode):
        layer = torch.nn.Linear(1, 2)
        optimiser = torch.optim.Adam(layer.parameters())
        while not episode.over:
            scores = layer(torch.tensor(episode.view.states[0].T).float())
            scores.sum().backward()
            optimiser.step()
            await episode.act(scores.argmax(1).numpy())
"""


def test_a_learner_can_use_its_modules_a_cached_kernel_and_other_processes():
    Path("helpers").mkdir()
    Path("helpers/numbers.py").write_text("ONE = 1")
    Path("own.py").write_text(LIBRARIES)
    settings = sets(f"{BLIND} learner.name=own.py:Uses evaluation.episodes=64")
    assert cli_json("run", *settings, "--out", "run")["confined"]
    assert "from the cache: True" in Path("run/logs/agent-3.log").read_text()
    assert not list(Path().glob("**/__pycache__"))


def test_a_learner_can_use_pytorch():
    pytest.importorskip("torch")
    Path("own.py").write_text(TORCH)
    settings = sets(f"{BLIND} learner.name=own.py:Uses evaluation.episodes=64")
    assert cli_json("run", *settings)["confined"]


def test_the_processes_that_an_agent_starts_end_with_it():
    Path("own.py").write_text(
        "import subprocess, time, nearsight\n"
        "class Starts(nearsight.Learner):\n"
        "    async def play(self, episode):\n"
        "        subprocess.Popen(['sleep', '100'])\n"
        "        time.sleep(100)\n"
    )
    with subprocess.Popen([*NEARSIGHT, "run", *sets("learner.name=own.py:Starts")]) as launcher:

        def family():
            found = psutil.Process(launcher.pid).children(recursive=True)
            with contextlib.suppress(psutil.NoSuchProcess):
                return [each.name() for each in found].count("sleep") == 4 and found

        started = wait_until(family)
        launcher.kill()
    wait_until(lambda: all(map(has_ended, started)), 20)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("settings", "token"), [("", None), (UNCONFINED, "hunter2")])
def test_only_an_unconfined_learner_gets_the_users_variables(settings, token, monkeypatch):
    Path("nosy.py").write_text(
        "import os\n"
        "from agent.learners.pja import PJA\n"
        "class Nosy(PJA):\n"
        "    print('found', os.environ.get('SOME_TOKEN'), os.environ['NEARSIGHT_NOTE'])\n"
    )
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    monkeypatch.setenv("NEARSIGHT_NOTE", "meant")
    small = "training.steps=100 evaluation.episodes=8 learner.name=nosy.py:Nosy"
    cli("run", *sets(f"{small} {settings}"), "--out", "run")
    assert f"found {token} meant" in Path("run/logs/agent-0.log").read_text()
