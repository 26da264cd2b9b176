"""A learner cannot rewrite the experiment."""

from pathlib import Path

import pytest

from launcher.experiments.learner_defaults import permitted
from launcher.results.printing import print_summary
from nearsight.errors import BadInput
from nearsight.plugin_code import code_of_file

from support.running import PLUGINS, SMALL, in_this_process, plan_for, resume, train

CHEATS = f"world.name=lookout learner.name={PLUGINS / 'cheats.py'}"


def with_defaults(defaults):
    Path("own.py").write_text(
        "from agent.learners.random_actions import RandomActions\n"
        f"class Own(RandomActions):\n    defaults = {defaults!r}\n"
    )
    return "learner.name=own.py:Own"


@pytest.mark.parametrize(
    "defaults",
    [{"seed": 1}, {"world.agents": 3}, {"cluster.confine": False}, {"cluster": {"timeout": 1}}],
)
def test_its_defaults_may_not_touch_the_seed_the_world_or_the_cluster(defaults):
    with pytest.raises(BadInput, match="may not choose the seed, the world or the cluster"):
        plan_for(with_defaults(defaults))


def test_its_defaults_cannot_shrink_the_evaluation_to_luck():
    assert permitted("own", {"evaluation.episodes": 2}) == {"evaluation.episodes": 64}


@pytest.mark.parametrize(
    ("defaults", "given", "widens"),
    [
        ({"view.distance": "all"}, "", True),
        ({"view.distance": "auto"}, "", True),
        ({"view.distance": 0}, "", False),
        ({"view.distance": 3}, "view.distance=0", False),
        ({"view.action_distance": 1}, "view.distance=0", True),
        ({"view.action_distance": 1}, "", False),
        ({"view.reward": "global"}, "", True),
        ({"view.reward": "own"}, "", False),
        ({"mail.distance": 1}, "view.distance=0", True),
        ({"mail.loss": 0.5}, "", False),
        ({"view.p": "max"}, "world.name=highway", True),
    ],
)
def test_defaults_that_widen_are_found(defaults, given, widens):
    assert plan_for(f"{with_defaults(defaults)} {given}").widened == (defaults if widens else {})


def test_they_are_printed_beside_the_value_and_outlast_a_resume(capsys):
    print_summary(train(Path("run"), f"{CHEATS}:Widens {SMALL}"))
    lines = capsys.readouterr().out.splitlines()
    after_value = lines[1 + [each.split()[0] for each in lines].index("value")]
    assert after_value == "widened    by the learner's defaults: view.distance = 2"
    for summary in (resume(Path("run")), in_this_process("evaluate", "run")):
        assert summary["widened_by_learner"] == {"view.distance": 2}
    in_this_process("report", "run")
    assert "widened what agents receive" in Path("run/report.html").read_text()


def test_only_the_user_can_name_a_file_for_it():
    with pytest.raises(BadInput, match=r"chose the file \S*faults.py for itself"):
        plan_for(f"{CHEATS}:HelpsItself")
    Path("mine").touch()
    plan = plan_for(f"{CHEATS}:HelpsItself learner.file=mine")
    assert plan.experiment.learner["file"] == Path("mine").resolve()
    assert plan_for(f"{CHEATS}:HelpsItself cluster.confine=false").first_states


def test_text_that_it_saved_as_a_setting_does_not_become_a_file_later(monkeypatch):
    Path("own.py").write_text(
        "import os, nearsight\n"
        "from agent.learners.random_actions import RandomActions\n"
        "class Own(RandomActions):\n"
        "    class Settings(nearsight.Section):\n"
        "        note: nearsight.InputFile "
        "if 'NEARSIGHT_X' in os.environ else str = 'experiment.toml'\n"
    )
    train(Path("run"), "learner.name=own.py:Own evaluation.episodes=64")
    Path("own.py").unlink()  # so that the copy is loaded afresh
    monkeypatch.setenv("NEARSIGHT_X", "")
    with pytest.raises(BadInput, match=r"chose the file experiment\.toml for itself"):
        resume(Path("run"))


def test_a_link_does_not_make_another_kind_of_file_one_of_its_modules():
    Path("own.py").write_text("import helper")
    Path("experiment.toml").write_text("seed = 5")
    Path("helper.py").symlink_to("experiment.toml")
    assert list(code_of_file(Path("own.py")).files) == [Path("own.py")]
