"""Experiment files as people save them give the same run, or a message that names the cause."""

from pathlib import Path

import pytest

from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from nearsight.errors import BadInput

CLEAN = """\
# Réseau
seed = 3

[world]
name = "sysadmin"
graph = "données/réseau.csv"

[view]
distance = "all"
reward = "global"

[learner]
name = "pja"

[training]
steps = 2000
"""


def experiment(content):
    folder = Path("mes expériences")
    (folder / "données").mkdir(parents=True, exist_ok=True)
    (folder / "données/réseau.csv").write_text("source,target\nZürich,Bern\n", encoding="utf-8")
    (folder / "e.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return make_plan(GivenSettings.read(folder / "e.toml", {})).experiment


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n").rstrip(),
        CLEAN.replace('"all"', '"All"').replace("global", "GLOBAL"),
        CLEAN.replace("sysadmin", "SysAdmin ").replace("pja", "PJA"),
        CLEAN.replace("2000", "2e3").replace('"', "'"),
    ],
    ids=["notepad", "cr", "blanks", "choices", "names", "spellings"],
)
def test_the_same_experiment(saved):
    clean = experiment(CLEAN)
    assert (clean.seed, clean.view.reward, clean.training.steps) == (3, "global", 2000)
    assert experiment(saved) == clean


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (CLEAN.replace('"pja"', "“pja”"), "line 13.*straight quotes.*“pja”"),
        (CLEAN.replace("seed = ", "seed =\xa0"), r"seed =\\xa03"),
        (CLEAN.replace("2000", "2,000"), "steps = 2,000"),
        (CLEAN.replace("données/", "C:\\Users\\"), "forward slashes"),
        (CLEAN.replace("données/", "données\\"), "no file.*forward slashes"),
        (CLEAN.replace('"données/réseau.csv"', "'données\\réseau.csv'"), "forward slashes"),
        (CLEAN.replace('"pja"', "'code\\mine.py:Mine'"), "forward slashes"),
        (CLEAN.replace("[view]", "[View]"), "Did you mean view"),
        (CLEAN.replace("steps", "Stages"), "Did you mean training.steps"),
        (CLEAN + "steps = 1\n", "line 17"),
        (CLEAN + 'copies = "8', "not valid TOML"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_message_that_names_the_cause(saved, cause):
    with pytest.raises(BadInput, match=cause):
        experiment(saved)
