"""Who needs to know what: narrowing, pruning, `view.only`, and experiments on a trained team."""

import csv
from pathlib import Path

import numpy as np
import pytest

import nearsight
from environment_server.withholding import Withholding
from nearsight.errors import BadInput, RunFailed

from support.plugins.needs import PLANTED
from support.running import PLUGINS, cli_json, in_this_process, plan_for, resume, sets, train

WORLD = f"world.name={PLUGINS}/needs.py"
LOOKOUT = "world.name=lookout world.agents=4 training.steps=40000 evaluation.episodes=4096"


@pytest.mark.long
def test_a_line_needs_distant_rewards_to_learn_and_no_sight_to_act():
    settings = f"world.name={PLUGINS}/faults.py:Line view.distance=auto training.steps=3e5"
    runs = [train(Path(str(n)), f"{settings} evaluation.episodes=4096 seed={n}") for n in range(4)]
    for run in runs:  # Each agent that rewards newly reach adds a little, and no other changes.
        values = [each["value"] for each in run["distances"]]
        assert values[:3] == pytest.approx([0.2125, 0.388, 0.4127], abs=0.002)
        assert min(values[3:]) > 0.41
    assert sum(run["distance"] == 0 for run in runs) >= 3
    summary = runs[0]
    Path(summary["folder"]).rename("run")
    assert summary["distance"] == 0 < summary["reward_distance"] == summary["action_distance"]
    assert summary["value"] >= 0.41 > summary["distances"][0]["value"]
    assert [each["distance"] for each in summary["narrowed"]] == [0]
    assert summary["bits_per_decision"]["sight"] == 0
    assert in_this_process("trace", "audit", "run")["passed"]
    assert in_this_process("evaluate", "run")["value"] == summary["value"]
    assert resume(Path("run"), training__steps=310_000)["distance"] == 0


def test_pruning_keeps_exactly_the_planted_needs_and_they_can_be_run_alone():
    settings = f"{WORLD}:Planted seed=0"
    pruned = cli_json("run", *sets(f"{settings} view.prune=true"), "--out", "run")
    assert pruned["needs"] == PLANTED and pruned["pruning"]["minimal"]
    assert pruned["value"] == pytest.approx(1.25, abs=1e-3)
    assert pruned["bits_per_decision"]["sight"] == 1
    assert list(csv.reader(Path("run/needs.csv").read_text().splitlines()))[1] == ["'=a", "b", "x"]
    assert in_this_process("trace", "audit", "run")["passed"]
    assert resume(Path("run"))["digest"] == pruned["digest"]
    table = nearsight.open_run("run").policy("b").table()
    assert (table["action"].astype(int) == table["=a.y"] ^ table["c.x"]).all() and len(table) == 16

    only = train(Path("only"), f"{settings} view.only=run/needs.csv")
    assert (only["value"], only["needs"]) == (pruned["value"], PLANTED)
    assert only["memory_bytes"] < pruned["pruning"]["unpruned"]["memory_bytes"] / 4
    assert in_this_process("trace", "audit", "only")["passed"]


def test_of_two_flows_that_say_the_same_only_one_is_kept():
    summary = train(Path("run"), f"{WORLD}:Twice view.prune=true trace.enabled=false")
    assert [need[:2] for need in summary["needs"]] == [need[:2] for need in PLANTED]


def test_an_agent_of_a_pruned_run_replays():
    sizes = "training.steps=2000 evaluation.episodes=64 search.retrainings=1 search.tolerance=0.5"
    train(Path("run"), f"{WORLD}:Planted view.prune=true trace.payloads=all {sizes}")
    assert in_this_process("trace", "replay", "run", "--agent", "b")["passed"]


@pytest.mark.parametrize("learner", ["independent", "pairwise", "dvf", "max-plus", "actor-critic"])
def test_no_learner_earns_from_a_flow_that_is_withheld(learner):
    Path("needs.csv").write_text("reader,source,variable\n0,1,bit\n1,0,bit\n")
    settings = f"{LOOKOUT} learner.name={learner} view.only=needs.csv training.steps=10000"
    summary = train(Path("run"), settings)
    views = nearsight.open_run("run").trace("views").query("agent != seen and bit == '1'")
    assert set(zip(views["agent"], views["seen"], strict=True)) == {("0", "1"), ("1", "0")}
    assert summary["bits_per_decision"]["sight"] == 0.5


def test_where_neighbourhoods_move_flows_go_by_distance():
    Path("needs.csv").write_text("reader,source,variable\n0,distance 1,speed\n")
    sizes = "training.steps=2000 evaluation.episodes=64 trace.payloads=all"
    train(Path("run"), f"world.name=highway view.distance=2 view.only=needs.csv {sizes}")
    assert in_this_process("trace", "audit", "run")["passed"]
    views = nearsight.open_run("run").trace("views").query("agent != seen and speed != 0")
    assert set(zip(views["agent"], views["distance"], strict=True)) == {("0", 1)}


def test_the_audit_catches_a_variable_that_was_not_withheld(monkeypatch):
    Path("needs.csv").write_text("reader,source,variable\n")
    monkeypatch.setattr(Withholding, "shown", lambda *_: None)
    train(Path("run"), f"{LOOKOUT} view.only=needs.csv training.steps=1000")
    with pytest.raises(RunFailed, match="a bit that was to be withheld"):
        in_this_process("trace", "audit", "run")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffReader;Source;Variable\r\n0;1;bit\r\n\r\n",
        'variable, note, source, reader\n"bit", why not, 1, 0\nbit,,1,0',
    ],
)
def test_needs_as_people_save_them(text):
    Path("needs.csv").write_text(text)
    assert plan_for(f"{LOOKOUT} view.only=needs.csv").flows == ((0, 1, 0),)


@pytest.mark.parametrize(
    ("row", "settings", "cause"),
    [
        ("0,9,bit", "", "line 2: there is no agent '9'"),
        ("0,1,bits", "", "Did you mean bit"),
        ("0,1", "", "no variable ''"),
        ("0,0,bit", "", "always sees itself"),
        ("0,2,bit", "", "2 is out of the sight of 0"),
        ("0,1,bit", "view.miss=0.1", "distance 1"),
        ("0,1,bit", "view.distance=auto", "needs a number"),
        ("0,1,bit", "view.only=absent.csv", "no file"),
        ("0,1,bit", "view.cut=[[0,2]]", "nothing to cut"),
        ("0,1,bit", "mail.cut=[[0,7]]", "mail.cut: there is no agent"),
    ],
)
def test_what_names_no_flow_is_refused(row, settings, cause):
    Path("needs.csv").write_text(f"reader,source,variable\n{row}\n")
    with pytest.raises(BadInput, match=cause):
        plan_for(f"{LOOKOUT} view.only=needs.csv {settings}")


def test_a_trained_team_under_other_conditions():
    assert train(Path("run"), LOOKOUT)["value"] == pytest.approx(2, abs=1e-3)
    for out, (settings, value, bits) in enumerate(
        [
            ("view.cut=[[1,0]]", 2 - 1 / 4, 7 / 4),  # Agent 0 must guess.
            ("view.cut=[[0,1]]", 2, 7 / 4),  # Agent 1 never looks back.
            ("view.miss=0.4", 2 - 0.4, 2 * 0.6),
        ]
    ):
        found = in_this_process("evaluate", "run", *sets(settings), "--out", out)
        assert found["value"] == pytest.approx(value, abs=0.02)
        assert found["bits_per_decision"]["sight"] == pytest.approx(bits, abs=0.02)
        assert in_this_process("trace", "audit", out)["passed"]
    assert in_this_process("trace", "show", "2")["lines"]
    assert "the team earns 1.6" in in_this_process("report", "2")["answer"].replace("1.59", "1.6")
    with pytest.raises(BadInput, match="is an evaluation of run"):
        resume(Path("2"))
    assert in_this_process("evaluate", "run", *sets("world.reach=2"))["value"] < 1.05
    with pytest.raises(BadInput, match="change the world's agents"):
        in_this_process("evaluate", "run", *sets("world.agents=5"))


def test_a_team_trained_with_misses_can_be_given_perfect_sight():
    trained = train(Path("run"), f"{LOOKOUT} view.miss=0.5 view.reward=own learner.name=pairwise")
    values = [trained["value"], in_this_process("evaluate", "run", *sets("view.miss=0"))["value"]]
    np.testing.assert_allclose(values, [1.5, 2], atol=0.03)
