"""Agents whose view is too large for a table use a factored value."""

from pathlib import Path

import pytest

import nearsight

from support.running import in_this_process, resume, train

STAR = "world.topology=star world.agents=9 training.steps=1e6 evaluation.episodes=4096"


@pytest.mark.parametrize("learner", ["pja", "independent", "dvf"])
def test_a_hub_is_factored_and_beats_blindness(learner):
    seeing = train(Path("run"), f"{STAR} learner.name={learner} trace.enabled=false")
    assert seeing["value_functions"] == {"factored": ["0"], "table": list("12345678")}
    assert resume(Path("run"))["digest"] == seeing["digest"]
    assert in_this_process("evaluate", "run")["value"] == seeing["value"]
    blind = train(Path("blind"), f"{STAR} learner.name={learner} view.distance=0")
    assert seeing["value"] > blind["value_ci95"][1]


@pytest.mark.parametrize(("steps", "form"), [(116_640, "table"), (116_639, "factored")])
def test_a_table_needs_20_steps_for_each_of_its_entries(steps, form):
    summary = train(Path("run"), f"training.steps={steps} evaluation.episodes=2")
    assert list(summary["value_functions"]) == [form]  # 9³ states and 2³ joint actions


def test_sparse_is_a_table_at_any_size():
    summary = train(Path("run"), f"{STAR} training.steps=2000 learner.table=sparse")
    assert list(summary["value_functions"]) == ["table"]


def test_widening_to_a_factored_value_keeps_what_was_learned():
    world = "world.name=lookout world.agents=12 view.reward=own learner.factored_step=1e-12"
    search = "view.distance=auto search.max_distance=2 training.steps=10000"
    _, table, factored = train(Path("run"), f"{world} {search}")["distances"]
    assert [list(each["value_functions"]) for each in (table, factored)] == [
        ["table"],
        ["factored"],
    ]
    assert factored["value"] == table["value"] == pytest.approx(2, abs=0.01)


def test_factored_values_keep_the_learners_contract():
    nearsight.check_learner("pja", {"world.topology": "star", "world.agents": 6})
