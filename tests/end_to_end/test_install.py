"""Nearsight works when installed, away from the checkout and beside a user's own files.

The quick tests install a wheel, and a git URL of the last commit, on top of this environment's
libraries. To try each in a new environment with the newest libraries, name the interpreters:

    NEARSIGHT_PYTHONS="python3.11 python3.13" pytest tests/end_to_end/test_install.py
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.running import ROOT, SMALL, sets

PYTHONS = os.environ.get("NEARSIGHT_PYTHONS", "").split()
SCRIPT = """
import sys
import agent, nearsight

assert nearsight.__file__.startswith(sys.prefix), nearsight.__file__
nearsight.check_learner(agent.LinearSarsa)
print(len(nearsight.open_run("run").policy(0).table()))
assert sys.modules["agent"] is agent and "launcher" not in sys.modules
"""


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel():
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd(), cwd=ROOT)
    return next(Path.cwd().glob("*.whl"))


def use(venv):
    folder = Path("mes expériences")
    folder.mkdir()
    shutil.copy(ROOT / "examples/own_learner.py", folder / "agent.py")
    (folder / "launcher.py").write_text("raise SystemExit('this is the user\\'s launcher')")
    (folder / "script.py").write_text(SCRIPT)
    settings = sets(f"{SMALL} training.copies=10 learner.name=agent.py:LinearSarsa")
    summary = succeed(venv / "bin/nearsight", "run", *settings, "--out=run", "--json", cwd=folder)
    assert json.loads(summary)["share_of_optimum"] > 0.5
    assert succeed(venv / "bin/python", "script.py", cwd=folder) == f"{9**3}\n"


def package(source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")
    return wheel() if source == "wheel" else f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.long
def test_on_top_of_these_libraries(source):
    venv = Path("mon environnement é").resolve()
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = sys.executable, "-m", "pip", "--python", venv / "bin/python"
    succeed(*pip, "install", "--no-deps", package(source))
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    use(venv)


def test_help_loads_no_heavy_library():
    script = "import launcher.cli, launcher.commands.app, sys; print(*sys.modules)"
    loaded = set(succeed(sys.executable, "-c", script).split())
    assert not loaded & {"numpy", "pydantic", "zmq", "pandas", "duckdb", "networkx"}


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_a_new_environment(python, source):
    venv = Path("mon environnement é").resolve()
    succeed(python, "-m", "venv", venv)
    succeed(venv / "bin/pip", "install", "--no-compile", package(source))
    use(venv)
    shutil.rmtree(venv)
