"""Ways to run the product that many tests share."""

import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from launcher.clusters.in_process import InProcess
from launcher.commands.app import app
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.experiments.planning import make_plan
from launcher.runs import lifecycle

ROOT = Path(__file__).parents[2]
PLUGINS = ROOT / "tests" / "support" / "plugins"
NEARSIGHT = [sys.executable, "-P", "-m", "launcher.cli"]
SMALL = "seed=0 training.steps=20000 training.copies=100 evaluation.episodes=64"


def shared_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the third-party file ../shared/data/{name}")
    return path


def plan_for(settings="", **tables):
    """Settings are KEY=VALUE pairs apart by spaces, as --set takes them."""
    tables = {"seed": 0, "cluster": {"workers": 1}} | tables
    return make_plan(GivenSettings(tables).with_overrides(parse_overrides(settings.split())))


def train(out, settings="", **tables):
    """Run in this process, and return the summary."""
    return lifecycle.start(plan_for(settings, **tables), out, InProcess(), lambda server: None)


def resume(folder, **overrides):
    """A double underscore in a key stands for the dot."""
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return lifecycle.resume(folder, overrides, InProcess(), lambda server: None)


def sets(settings):
    return [part for setting in settings.split() for part in ("--set", setting)]


def cli(*arguments, expect=0, **options):
    """Run the real command, and check its exit code."""
    command = [*NEARSIGHT, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == expect, done.stderr
    if expect == 2:
        assert "Traceback" not in done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def in_this_process(*arguments):
    """Run a command without waiting for Python to start, and return its JSON answer, if any."""
    command = [*map(str, arguments)]
    command += ["--in-process"] * (command[0] in ("run", "resume", "evaluate"))
    command += ["--json"] * (command[0] != "logs" and command[1] not in ("export", "draw"))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app(command, standalone_mode=False)
    return json.loads(printed.getvalue().rstrip().rpartition("\n")[2] or "null")


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def needs_torch():
    pytest.importorskip("torch", reason="needs PyTorch: pip install 'nearsight[torch]'")


def skip_unless_installed(learner):
    if learner == "ppo":
        needs_torch()
