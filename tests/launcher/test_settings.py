"""Bad input is refused before anything starts, with its cause."""

import json

import pytest

from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder

from support.running import SMALL, cli, cli_json, plan_for, sets, train


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("view.distnace=2", "Did you mean view.distance"),
        ("veiw.distance=2", "Did you mean view"),
        ("world.agnets=2", "Did you mean world.agents"),
        ("learner.first_stop=1", "Did you mean learner.first_step"),
        ("world.name=sysadmn", "Did you mean sysadmin"),
        ("learner.name=pjaa", "Did you mean pja"),
        ("view.distance=-1", "view.distance = -1: should be greater than or equal to 0"),
        ("view.distance=far", "'all' or 'auto'"),
        ("world.agents=true", "valid integer"),
        ("world.agents=2.5", "valid integer"),
        ("world.agents=5000", "less than or equal to 4096"),
        ("world.fail=nan", "finite"),
        ("view=3", "should be a table"),
        ("world.graph=missing.graphml", "no file"),
        ("world.topology=grid world.agents=7", "Try 6 or 8"),
        ("world.name=lookout world.reach=3 world.agents=5", "at least 6"),
        ("world.name=highway world.agents=101", "do not fit"),
        ("world.agents=40 view.distance=all learner.table=dense", "10\\^50 entries"),
        ("world.agents=4000 training.copies=1000000", "the most that fit"),
        ("view.through.state=good", "Did you mean status"),
        ("view.miss.status.sick=0.5", "status is never 'sick'"),
        ("world.name=highway learner.name=max-plus", "fixed neighbourhood"),
        ("learner.name=pairwise search.stop=paper", "does not keep"),
        ("world.name=wireless learner.name=rule", "no hand-written rule"),
    ],
)
def test_the_cause_is_named(settings, cause):
    with pytest.raises(BadInput, match=cause):
        plan_for(settings)


def test_choices_and_numbers_as_people_type_them():
    typed = plan_for("world.name=SysAdmin view.distance=ALL view.reward=Own training.steps=5e6")
    assert (
        typed.experiment
        == plan_for("view.distance=all view.reward=own training.steps=5_000_000").experiment
    )


@pytest.mark.parametrize("steps", [1, 10**4, 10**6, 5 * 10**7, 10**10])
def test_default_copies_leave_a_run_enough_ticks(steps):
    training = plan_for(f"training.steps={steps}").experiment.training
    copies, updates = training.copies, steps / training.copies * training.batches
    assert copies == 1 or updates >= min(700, 1.5 * steps**0.5)
    assert copies > min(steps / 6001, 2**15)


def test_default_copies_fit_however_many_are_in_sight():
    plan = plan_for("world.agents=1500 view.distance=all")
    assert plan.experiment.evaluation.copies == 2**28 // 1500**2


def test_bad_input_exits_with_2_and_leaves_nothing(tmp_path):
    assert "view.distance" in cli("run", "--set", "view.distnace=2", expect=2).stderr
    assert "No such file" in cli("run", "missing.toml", expect=2).stderr
    assert "KEY=VALUE" in cli("solve", "--set", "agents", expect=2).stderr
    assert "not a run folder" in cli("resume", ".", expect=2).stderr
    assert not any(tmp_path.iterdir())


def test_a_run_is_never_overwritten(tmp_path):
    train(tmp_path / "run", SMALL)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "never overwritten" in cli("run", *sets(SMALL), "--out", "run", expect=2).stderr
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_the_saved_settings_repeat_the_run_and_the_folder_has_a_format(tmp_path):
    first = train(tmp_path / "run", f"{SMALL} view.miss.status.dead=0.5 seed=3")
    assert cli_json("run", "run/experiment.toml", "--in-process")["digest"] == first["digest"]
    manifest = RunFolder.open("run").manifest
    (tmp_path / "run/run.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(BadInput, match="format 99"):
        RunFolder.open("run")


def test_solve():
    assert cli_json("solve", "--set", "world.agents=2")["optimum"] == pytest.approx(
        1.334950, abs=1e-6
    )
    assert cli("solve", "--set", "world.name=lookout").stdout == "optimum 2.000000\n"


@pytest.mark.parametrize(
    ("settings", "batches"),
    [
        ("training.steps=1e6", 2),
        ("training.steps=1e4", 1),
        ("training.copies=4096", 1),
        ("training.copies=131072", 2),
        ("training.copies=8192 world.name=highway", 2),
        ("training.steps=1e6 training.batches=1", 1),
    ],
)
def test_a_second_batch_comes_only_where_it_pays(settings, batches):
    assert plan_for(settings).experiment.training.batches == batches
