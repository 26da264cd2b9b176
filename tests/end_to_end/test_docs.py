"""Every example in the manual runs, and the manual names every setting and page."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from operator import attrgetter

import pytest

from agent.learners import LEARNERS, find_learner
from environment_server.worlds import WORLDS, find_world
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Section

from support.running import NEARSIGHT, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_TORCH = "=ppo|foraging.toml|learned_messages"
# The caps come first, so that an example's own --set still wins.
CAPPED = f"""#!/bin/sh
command=$1; shift
caps="--set training.steps=4000 --set training.copies=100 --set evaluation.episodes=64"
caps="$caps --set search.retrainings=4"
case $command in run|serve) set -- $caps "$@";; esac
exec {shlex.join(NEARSIGHT)} $command "$@"
"""


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def has_examples(page):
    return any(language in ("sh", "python") for language, _ in blocks(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    left_out = []
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nearsight").write_text(CAPPED)
    (tmp_path / "bin" / "nearsight").chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    for language, code in blocks(page):
        if named := re.match(r"# (\S+\.\w+)\n", code):
            (tmp_path / named[1]).write_text(code)
        elif re.search(NEEDS_TORCH, code) and not importlib.util.find_spec("torch"):
            left_out.append(code)
        elif language in ("sh", "python"):
            waiting = f"{code}\nfor job in $(jobs -p); do wait $job; done"
            command = ["bash", "-ec", waiting] if language == "sh" else [sys.executable, "-c", code]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"
    if left_out:
        pytest.skip(f"{len(left_out)} of its examples need PyTorch. The others passed")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page.name in (ROOT / "README.md").read_text() or page.name == "README.md"


def test_the_tour_of_one_view_names_code_that_exists():
    stops = re.findall(r"`([\w.]+)` in `(\S+)\.py`", (ROOT / "docs/architecture.md").read_text())
    assert len(stops) > 10
    for name, file in stops:
        assert callable(attrgetter(name)(importlib.import_module(file.replace("/", "."))))


def test_every_setting_is_in_the_manual():
    tables = [field.default for field in Experiment.model_fields.values()]
    sections = [type(table) for table in tables if isinstance(table, Section)]
    sections += [find_world(name).Settings for name in WORLDS]
    sections += [
        find_learner(name).Settings
        for name in LEARNERS
        if name != "ppo" or importlib.util.find_spec("torch")
    ]
    manual = "".join(page.read_text() for page in PAGES)
    keys = {key for section in sections for key in section.model_fields}
    assert not [key for key in sorted(keys) if not re.search(rf"[`.]{key}\b", manual)]
