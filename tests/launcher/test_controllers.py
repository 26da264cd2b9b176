"""Controller files, and the commands that export, draw and value them."""

import re

import numpy as np
import pydot
import pytest

from agent.controllers.controller import Controller, move_shape, normalised
from agent.controllers.controller_file import read_controllers
from launcher.controllers.text import as_dot, as_mermaid, as_toml
from nearsight.errors import BadInput

from support.dpomdp_cases import (
    CONTROLLERS,
    ON_RELAY,
    RELAY_BY_HAND,
    with_east_always_reaching_right,
    written,
)
from support.running import cli, cli_json, plan_for, sets, train

TEXT = RELAY_BY_HAND.read_text()


def briefs(world=ON_RELAY):
    return plan_for(f"{world} learner.name=random").briefs()


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert one.names == other.names
        for table, expected in zip(one.tables, other.tables, strict=True):
            np.testing.assert_allclose(table, expected, atol=1e-15)


def test_shared_rules_come_first_and_with_no_match_it_stays():
    text = """[[controller]]
    start = { a = 0.25, b = 0.75 }
    next = [{ after = "reach-left", when = { observation = "right" }, go = "a" }]
    node.a = { do = "look", next = [{ go = "b" }] }
    node.b = { do = { look = 0.5, reach-left = 0.5 } }"""
    controller, _ = read_controllers(written("c.toml", text), briefs())
    assert controller.start.tolist() == [0.25, 0.75]
    assert controller.choice.tolist() == [[1, 0, 0], [0.5, 0.5, 0]]
    assert np.argwhere(controller.move[..., 0]).tolist() == [[1, 1, 0], [1, 1, 1]]


def test_a_byte_order_mark_crlf_and_other_case_change_nothing():
    text = "\ufeff" + TEXT.replace('"look"', '"Look"').replace("\n", "\r\n")
    team = read_controllers(written("c.toml", text), briefs())
    assert_same(team, read_controllers(RELAY_BY_HAND, briefs()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"look"', '"lok"', "node watch: there is no action 'lok'. Did you mean look?"),
        ('go = "right"', 'go = "up"', "there is no node 'up'"),
        ('observation = "left"', 'observation = "up"', "there is no observation value 'up'"),
        ('do = "look"', "do = { look = 0.5 }", "add up to 0.5"),
        ("when =", "if =", "controller.1.node.watch.next.1.if: unknown key"),
        ("format = 1", "format = 2", "format 2"),
        ("start =", 'agents = "west"\nstart =', "agent east has 0 controllers"),
        ("start =", "start", "line 5"),
    ],
)
def test_a_mistake_is_refused_with_its_place(old, new, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read_controllers(written("c.toml", TEXT.replace(old, new)), briefs())


def test_what_is_exported_reads_back_the_same():
    rng, team = np.random.default_rng(0), briefs("world.name=rescue")
    names = ('a "b"', "é.\\", "3")

    def random(brief):
        shapes = 3, (3, len(brief.actions)), move_shape(brief, 3)
        return Controller(*(normalised(rng.random(shape)) for shape in shapes), names)

    by_hand = read_controllers(CONTROLLERS / "rescue.toml", team)
    for controllers in (by_hand, [random(each).likeliest() for each in team]):
        file = written("c.toml", as_toml(list(zip(team, controllers, strict=True))))
        assert_same(read_controllers(file, team), controllers)
    stochastic = list(map(random, briefs()))
    file = written("c.toml", as_toml(list(zip(briefs(), stochastic, strict=True))))
    assert_same(read_controllers(file, briefs()), stochastic)


def test_diagrams_hold_the_moves_and_names_stay_text():
    text = TEXT.replace("node.watch", "node.'w\"]; x'").replace('"watch"', "'w\"]; x'")
    team = list(zip(briefs(), read_controllers(written("c.toml", text), briefs()), strict=True))
    west, _ = pydot.graph_from_dot_data(as_dot(team))[0].get_subgraphs()
    edges = {(e.get_source(), e.get_destination()): e.get_label() for e in west.get_edges()}
    assert len(west.get_nodes()) == 4 and len(edges) == 5
    assert edges["a0n0", "a0n1"] == '"observation = left"'
    assert edges["a0n0", "a0n2"] == '"otherwise"'
    assert 'a0n0("w#34;#93;#59; x<br>look")' in as_mermaid(team)


def test_improve_export_value_and_draw(tmp_path):
    poor = with_east_always_reaching_right()
    improve = f"{ON_RELAY} learner.name=poem learner.file={poor} training.steps=300000"
    train(tmp_path / "run", improve)
    poor.unlink()  # The run folder keeps its own copy.
    cli("controllers", "export", "run", "--out", "better.toml")
    found = cli_json("controllers", "value", *sets(f"{ON_RELAY} learner.file=better.toml"))
    assert found["value"] > 11, "it starts at 3.6"
    cli("controllers", "draw", "run", "--out", "better.dot")
    assert (tmp_path / "better.dot").read_text().startswith("digraph")
    assert "exists" in cli("controllers", "draw", "run", "--out", "better.dot", expect=2).stderr


def test_an_agent_is_told_no_path_and_only_its_own_controller():
    plan = plan_for(
        f"world.name=rescue learner.name=controller learner.file={CONTROLLERS}/rescue.toml"
    )
    assert plan.brief(0).settings == {"noise": 0, "file": "rescue.toml"}
    lifts = ["lift".encode("utf-32-le") in state for state in plan.first_states]
    assert lifts == [False, True, True, True]
