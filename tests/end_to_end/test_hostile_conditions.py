"""Real commands under signals, hung worlds, closed streams and tight limits."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from agent.learners import LEARNERS

from support.processes import Command, agent_process, alive, is_training
from support.running import (
    NEARSIGHT,
    PLUGINS,
    ROOT,
    SMALL,
    cli,
    resume,
    sets,
    skip_unless_installed,
    train,
    wait_until,
)

ENDLESS = "training.steps=1e12 training.copies=64"
HANGS = f"world.name=pettingzoo world.env={PLUGINS}/faulty_envs.py:Hangs world.topology=line"


@pytest.fixture
def temporary(monkeypatch):
    """A short path, as a socket needs, in which nothing may be left."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield
        wait_until(lambda: not list(Path(folder).glob("*nearsight*")), seconds=10)


@pytest.mark.parametrize(
    ("world", "call"), [(HANGS, "step"), (f"world.name={PLUGINS}/faults.py:Sleeps", "reset")]
)
def test_a_world_that_hangs_ends_the_run(world, call, temporary):
    stderr = cli("run", *sets(f"{world} cluster.timeout=4"), "--out", "run", expect=1).stderr
    assert f"The world's {call} did not return in 4 s" in stderr
    assert "nearsight resume run" in stderr


def test_a_signal_stops_a_world_that_holds_the_gil(temporary):
    with Command("run", *sets(HANGS), "--out", "run") as run:
        agent_process(Path("run"), 1)
        time.sleep(1)
        family = run.descendants()
        run.process.terminate()
        assert "nearsight resume run" in run.ends_with(130)
    wait_until(lambda: not any(map(alive, family)), seconds=10)


@pytest.mark.parametrize(("number", "everyone"), [(signal.SIGTERM, True), (signal.SIGHUP, False)])
def test_a_signal_gives_a_clean_stop(number, everyone, temporary, request):
    # Under nohup the run would inherit an ignored SIGHUP, and rightly go on.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, inherited))
    with Command("run", *sets(ENDLESS), "--out", "run") as run:
        wait_until(lambda: is_training(Path("run")))
        for process in [*run.descendants() * everyone, run.process]:
            process.send_signal(number)
        stderr = run.ends_with(130)
    assert stderr.endswith("Stopped.\nTo go on from the last checkpoint: nearsight resume run\n")


@pytest.mark.parametrize("seconds", [0.1, 0.2, 0.5])
def test_an_early_ctrl_c_prints_no_traceback(seconds, temporary):
    with Command("run", *sets(ENDLESS)) as run:
        # Until Python has loaded our first file, nothing of ours can act.
        wait_until(
            lambda: "resource" in Path(f"/proc/{run.process.pid}/maps").read_text() or run.stderr
        )
        time.sleep(seconds - 0.08)
        run.process.send_signal(signal.SIGINT)
        assert "Traceback" not in run.ends_with(130)


def test_an_agent_killed_by_a_nameless_signal_is_restarted():
    with Command("run", *sets(ENDLESS), "--out", "run") as run:
        wait_until(lambda: is_training(Path("run")))
        agent_process(Path("run"), 2).send_signal(36)
        run.says("Agent 2 is gone. It was killed by signal 36")
        wait_until(lambda: Path("run/logs/agent-2.log").read_text().count("started as") == 2)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_goes_on_after_a_real_kill(learner):
    skip_unless_installed(learner)
    Path("wait.toml").write_text('[[controller]]\nstart = "only"\nnode.only.do = "wait"')
    file = "learner.file=wait.toml" * (learner == "controller")
    settings = (
        f"{SMALL} learner.name={learner} {file} training.restarts=1 training.steps=2000 "
        "world.discount=0.5 training.episode_ticks=10"
    )
    train(Path("killed"), settings)
    shutil.copytree("killed", "calm")
    with Command("resume", "killed", *sets("training.steps=1e12")) as run:
        wait_until(lambda: is_training(Path("killed")))
        run.process.kill()
    killed, calm = (resume(Path(name), training__steps=6000) for name in ("killed", "calm"))
    assert (killed["digest"], killed["value"]) == (calm["digest"], calm["value"])


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_run_finishes_with_closed_streams(closed):
    command = [
        "sh",
        "-c",
        f'"$@" {closed}',
        "sh",
        *NEARSIGHT,
        "run",
        *sets(SMALL),
        "--out=run",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summary = json.loads(Path("run/summary.json").read_text())
    assert closed != "2>&-" or json.loads(done.stdout) == summary


@pytest.mark.parametrize("megabytes", [200, 500])
def test_a_tight_limit_on_memory_is_named(megabytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)

    stderr = cli("run", *sets(f"{SMALL} learner.table=sparse"), expect=1, preexec_fn=limit).stderr
    assert f"(ulimit -v) is {megabytes} MB" in stderr


KERNEL = """
from helper import value
from nearsight.kernels import kernel

@kernel
def answer(number: int) -> int:
    return value(number)

print(answer(1), len(answer.stats.cache_hits))
"""
HELPER = "from nearsight.kernels import inline\n@inline\ndef value(number):\n    return number + {}"


def compiled(increment, **variables):
    Path("helper.py").write_text(HELPER.format(increment))
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", **variables}
    done = subprocess.run([sys.executable, "main.py"], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_kernel_is_compiled_again_only_when_a_helper_changes():
    Path("main.py").write_text(KERNEL)
    assert [compiled(1), compiled(1), compiled(2)] == [[b"2", b"0"], [b"2", b"1"], [b"3", b"0"]]


def test_kernels_work_with_nowhere_to_cache():
    Path("main.py").write_text(KERNEL)
    Path("__pycache__").touch()  # A file in the way stops even root.
    assert compiled(1, HOME="/dev/null", XDG_CACHE_HOME="/dev/null") == [b"2", b"0"]


def test_freed_memory_is_kept_whatever_the_environment_says():
    script = """
import resource
from nearsight.system.process import keep_freed_memory
keep_freed_memory()
before = resource.getrusage(0).ru_minflt
for _ in range(100):
    b"x" * 2**20
print(resource.getrusage(0).ru_minflt - before)
"""
    dask = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    faults = subprocess.check_output([sys.executable, "-c", script], env=dask, cwd=ROOT)
    assert int(faults) < 1000, "handing each buffer back would take 25,600 page faults"
