"""A run folder is complete, stays within itself, and says what is damaged."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import nearsight
from nearsight.errors import BadInput, RunFailed
from nearsight.plugin_code import code_of_file
from nearsight.trace import logs
from nearsight.trace.sql import connect

from support.running import ROOT, in_this_process, resume, sets, train

TINY = "training.steps=400 training.copies=10 training.episode_ticks=10 evaluation.episodes=16"
WORLD = (ROOT / "examples/own_world.py").read_text().replace("1.0, 0.3))", "1.0, 0.3)) * scale()")
WORLD += "\n\ndef scale():\n    from pay.rates import SCALE\n\n    return SCALE\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def value():
    write({"mine/villages.py": WORLD, "mine/pay/rates.py": "SCALE = 1", "mine/secret.py": ""})
    return train(Path("run"), f"{TINY} world.name=mine/villages.py:Epidemic")["value"]


@pytest.mark.parametrize("edited", ["villages.py", "pay/rates.py"])
def test_an_edited_plug_in_does_not_change_its_old_run_but_changes_a_new_one(edited, value):
    file = Path("mine", edited)
    file.write_text(file.read_text().replace("* scale()", "* 0.5").replace("= 1", "= 0.5"))
    assert in_this_process("evaluate", "run")["value"] == value
    assert train(Path("new"), f"{TINY} world.name=mine/villages.py:Epidemic")["value"] != value
    assert in_this_process("evaluate", "run")["value"] == value


def test_it_moves_and_outlives_its_plug_in(value):
    shutil.rmtree("mine")
    shutil.move("run", "else where")
    assert in_this_process("evaluate", "else where")["value"] == value
    assert in_this_process("run", "else where/experiment.toml")["value"] == value
    assert resume(Path("else where"), training__steps=500)["steps"] == 500
    kept = {path.name for path in Path("else where/code").rglob("*.py")}
    assert kept == {"villages.py", "rates.py"}


def test_an_edited_copy_is_refused(value):
    shutil.rmtree("mine")
    Path("run/code/0/pay/rates.py").write_text("SCALE = 0")
    with pytest.raises(BadInput, match="was edited"):
        in_this_process("evaluate", "run")


def test_an_edited_package_is_refused(monkeypatch):
    write(
        {"site/hamlets/__init__.py": "", "site/hamlets/worlds.py": WORLD.replace("scale()", "1", 1)}
    )
    monkeypatch.setattr(sys, "path", [str(Path("site").resolve()), *sys.path])
    train(Path("run"), f"{TINY} world.name=hamlets.worlds:Epidemic")
    Path("site/hamlets/__init__.py").write_text("EDITED = True")
    with pytest.raises(BadInput, match="has changed since"):
        in_this_process("evaluate", "run")


def test_the_modules_beside_a_plug_in_are_found_without_running_it():
    write({
        "p/main.py": "import a, numpy\nfrom b import c\n__import__('d')\n1 / 0",
        "p/a.py": "import main", "p/d.py": "", "p/unused.py": "",
        "p/b/__init__.py": "from .e import *", "p/b/c.py": "", "p/b/e.py": "", "p/b/f.py": "",
        "p/dynamic.py": "import importlib\nimportlib.import_module(input())",
    })  # fmt: skip
    found = set(map(str, code_of_file(Path("p/main.py")).files))
    assert found == {"main.py", "a.py", "d.py", "b/__init__.py", "b/c.py", "b/e.py"}
    assert len(code_of_file(Path("p/dynamic.py")).files) == 9


@pytest.mark.parametrize(
    "link", [".report.html.partial", "logs/lock", ".summary.json.partial", "trace/0002.rows"]
)
def test_a_linked_file_is_never_written_through(link):
    train(Path("run"), TINY)
    (precious := Path("precious").resolve()).write_text("mine")
    Path("run", link).unlink(missing_ok=True)
    Path("run", link).symlink_to(precious)
    in_this_process("resume" if "report" not in link else "report", "run")
    assert precious.read_text() == "mine"


@pytest.mark.parametrize(("command", "link"), [("resume", "checkpoints"), ("report", "figures")])
def test_a_linked_folder_is_refused(command, link):
    train(Path("run"), TINY)
    Path("outside").mkdir()
    shutil.rmtree(Path("run", link), ignore_errors=True)
    Path("run", link).symlink_to(Path("outside").resolve())
    with pytest.raises(BadInput, match="writes only inside"):
        in_this_process(command, "run")
    assert not any(Path("outside").iterdir())


def halve(name):
    data = Path("run", name).read_bytes()
    Path("run", name).write_bytes(data[: len(data) // 2])


def drop(name, key):
    table = json.loads(Path("run", name).read_text())
    Path("run", name).write_text(json.dumps({k: v for k, v in table.items() if k != key}))


COMMANDS = {
    "evaluate": ["evaluate", "run"],
    "audit": ["trace", "audit", "run"],
    "summary": ["trace", "summary", "run"],
    "report": ["report", "run"],
    "resume": ["resume", "run", *sets("training.steps=500")],
}


@pytest.mark.parametrize(
    ("damage", "name", "refused"),
    [
        (lambda name: shutil.rmtree(Path("run", name)), "logs", set()),
        (halve, "trace/messages.parquet", {"audit", "summary"}),
        (halve, "trace/contents.parquet", {"audit", "summary"}),
        (halve, "trace/trace.json", {"audit", "summary"}),
        (halve, "curve.csv", set()),
        (halve, "summary.json", {"evaluate", "report"}),
        (halve, "experiment.toml", {"evaluate", "audit", "resume"}),
        (lambda name: drop(name, "starts"), "run.json", {"evaluate", "resume"}),
    ],
)
def test_damage_is_named_and_the_rest_still_works(damage, name, refused):
    train(Path("run"), TINY)
    damage(name)
    for command, arguments in COMMANDS.items():
        if command in refused:
            with pytest.raises((BadInput, RunFailed), match=Path(name).name):
                in_this_process(*arguments)
        else:
            in_this_process(*arguments)
    if "resume" not in refused:
        assert nearsight.open_run("run").curve["steps"].iloc[-1] == 500
        assert in_this_process("trace", "audit", "run")["passed"]


def test_a_curve_that_lost_whole_rows_is_not_shown_as_whole():
    train(Path("run"), TINY)
    lines = Path("run/curve.csv").read_text().splitlines(keepends=True)
    Path("run/curve.csv").write_text("".join(lines[:-1]))
    with pytest.raises(BadInput, match="nearsight resume"):
        _ = nearsight.open_run("run").curve


def test_a_trace_sealed_in_many_blocks_is_the_same_and_in_order(monkeypatch):
    def rows(name):
        train(Path(name), f"{TINY} trace.payloads=all")
        resume(Path(name), training__steps=600)
        with connect(Path(name, "trace")) as database:
            messages = database.sql("SELECT * EXCLUDE (time) FROM messages").fetchall()
            return messages, database.sql("SELECT round, tick, start FROM contents").fetchall()

    whole = rows("whole")
    monkeypatch.setattr(logs, "BLOCK_ROWS", 500)
    monkeypatch.setattr(logs, "BLOCK_BYTES", 50_000)
    assert rows("blocks") == whole
    assert whole[1] == sorted(whole[1], key=lambda row: row[0])
    assert in_this_process("trace", "replay", "blocks", "--agent", "0")["passed"]
