"""Opening someone else's run folder runs none of its code."""

import importlib.util
import py_compile
import shutil
from pathlib import Path

import pytest

import nearsight
from launcher.runs import trust
from launcher.runs.manifest import Manifest, fingerprint
from launcher.runs.writer import write_settings
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder

from support.running import SMALL, cli, cli_json, in_this_process, sets, train

MARKING = """
import pathlib
from agent.learners.pja import PJA
from environment_server.worlds.sysadmin import SysAdmin
pathlib.Path("ran").touch()
"""
SETTINGS = f"{SMALL} training.steps=500 trace.payloads=all"


@pytest.fixture
def become_another_user(tmp_path, monkeypatch):
    def become():
        Path("ran").unlink(missing_ok=True)
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "other"))
        monkeypatch.setattr(trust, "_trusted_now", set())

    Path("own.py").write_text(MARKING)
    return become


def test_every_command_that_needs_the_code_asks_once(become_another_user):
    train(Path("run"), f"{SETTINGS} learner.name=own.py:PJA")
    become_another_user()
    for command in (
        "evaluate run",
        "resume run",
        "trace replay run --agent 0",
        "controllers export run --out x",
        "logs run --out x",
    ):
        with pytest.raises(BadInput, match="--trust-code"):
            in_this_process(*command.split())
    with pytest.raises(BadInput, match="trust_code=True"):
        nearsight.open_run("run").policy(0)
    for command in ("report run", "trace audit run", "trace summary run"):
        in_this_process(*command.split())
    assert "--trust-code" in cli("evaluate", "run", "--in-process", expect=2).stderr
    assert not Path("ran").exists()

    nearsight.open_run("run", trust_code=True)
    shutil.move("run", "moved")
    assert cli_json("evaluate", "moved", "--in-process")["value"] > 0
    assert Path("ran").exists()


def test_replay_needs_no_trust_in_the_world(become_another_user):
    train(Path("run"), f"{SETTINGS} world.name=own.py:SysAdmin")
    become_another_user()
    assert in_this_process("trace", "replay", "run", "--agent", "0")["passed"]
    with pytest.raises(BadInput, match="code of the world"):
        in_this_process("evaluate", "run")
    assert in_this_process("evaluate", "run", "--trust-code")["value"] > 0


def test_a_folder_without_plug_ins_needs_no_trust(become_another_user):
    summary = train(Path("run"), SETTINGS)
    become_another_user()
    assert in_this_process("evaluate", "run")["value"] == summary["value"]


def test_my_own_folder_is_not_trusted_once_someone_has_made_it_name_a_function():
    train(Path("run"), SETTINGS)
    run = RunFolder.open("run")
    world = {"name": "pettingzoo", "env": "os:makedirs", "options": {"name": "ran"}}
    write_settings(run, run.settings | {"world": world})
    Manifest.read(run).model_copy(update={"fingerprint": fingerprint(run)}).write(run)
    with pytest.raises(BadInput, match="code of the world 'pettingzoo'"):
        in_this_process("evaluate", "run")
    assert not Path("ran").exists()


def test_bytecode_that_was_slipped_into_my_own_folder_is_not_run():
    Path("own.py").write_text("from environment_server.worlds.sysadmin import SysAdmin")
    train(Path("run"), f"{SETTINGS} world.name=own.py:SysAdmin")
    Path("own.py").write_text(MARKING)
    slipped = importlib.util.cache_from_source("run/code/0/own.py")
    py_compile.compile("own.py", slipped, invalidation_mode=py_compile.PycInvalidationMode(3))
    summary = cli_json("resume", "run", "--in-process")
    assert summary["world"] == f"{Path('own.py').resolve()}:SysAdmin"
    assert not Path("ran").exists()


def test_the_runs_of_my_compose_file_are_mine(become_another_user):
    Path("own.py").write_text("from agent.learners.pja import PJA")
    settings = f"{SETTINGS} learner.name=own.py:PJA"
    train(Path("run"), settings)  # as the container does
    become_another_user()
    cli("compose", *sets(settings))
    assert in_this_process("evaluate", "run")["value"] > 0
