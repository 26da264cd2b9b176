"""What each flow is worth, and the trace's letters and timeline."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

import nearsight

from support.running import PLUGINS, ROOT, cli_json, in_this_process, sets, train

LOOKOUT = "world.name=lookout world.agents=5 training.steps=40000 evaluation.episodes=1024"
RELAY = f"{LOOKOUT} world.reach=2 learner.name={ROOT}/examples/relay.py:Relay"
ANNOUNCER = f"learner.name={PLUGINS}/needs.py:Announcer training.steps=0 world.discount=0.5"


def explained(*options):
    links = in_this_process("explain", "run", *options)["links"]
    return {(each["reader"], each["source"], each["carries"]): each for each in links}


def test_on_lookout_each_agent_leans_on_one_bit():
    train(Path("run"), LOOKOUT)
    links = cli_json("explain", "run")["links"]
    assert links == nearsight.open_run("run").links and len(links) == 10
    for link in links:
        needed = int(link["source"]) == (int(link["reader"]) + 1) % 5
        low, high = link["value_lost_ci95"]
        assert link["bits"] == 1
        assert link["decisions_changed"] == pytest.approx(0.5 * needed, abs=0.02)
        assert link["value_lost"] == pytest.approx(needed / 5, abs=high - low + 1e-9)
        assert high - low < 0.02


def test_it_finds_the_mail_that_a_relay_depends_on():
    train(Path("run"), RELAY)
    links = explained()
    assert links["0", "1", "mail"]["value_lost"] == pytest.approx(0.2, abs=0.02)
    assert links["0", "1", "mail"]["bits"] == 8
    # Agent 0 never acts on what it sees of agent 1, but passes that on to agent 4.
    assert links["0", "1", "bit"]["decisions_changed"] == 0
    assert links["0", "1", "bit"]["value_lost"] == pytest.approx(0.2, abs=0.02)
    assert in_this_process("evaluate", "run", *sets("mail.cut=[[1,0]]"))["value"] < 1.85


@pytest.mark.parametrize("links", ["", "mail.loss=0.3 mail.delay=1 view.miss=0.2"])
def test_mail_that_is_ignored_changes_nothing_although_it_predicts_the_sender(links):
    train(Path("run"), f"{ANNOUNCER} evaluation.episodes=128 {links}")
    mail = [link for link in explained().values() if link["carries"] == "mail"]
    assert len(mail) >= 4
    assert {(link["decisions_changed"], link["value_lost"]) for link in mail} == {(0, 0)}


@pytest.mark.parametrize(
    "settings",
    [
        "world.name=highway learner.name=rule view.distance=1 world.agents=2 world.length=5",
        "world.name=rescue learner.name=independent",
        "learner.name=max-plus world.discount=0.5",
        f"world.name={PLUGINS}/reals.py:Aim learner.name=random",
    ],
)
def test_the_flows_add_up_to_the_bits_of_the_run(settings):
    sizes = "training.steps=2000 evaluation.episodes=256 trace.enabled=false"
    summary = train(Path("run"), f"{settings} {sizes}")
    links = explained("--episodes", "8").values()
    bits = sum(link["bits"] for link in links) / summary["agents"]
    assert bits == pytest.approx(sum(summary["bits_per_decision"].values()), rel=0.1)


@pytest.fixture
def talkers():
    sizes = "training.steps=40 training.copies=4 evaluation.episodes=2 trace.payloads=all"
    train(Path("run"), f"{ANNOUNCER} {sizes} mail.delay=1")
    return nearsight.open_run("run")


def test_letters_join_their_messages_and_keep_their_labels(talkers):
    letters, messages = talkers.trace("letters"), talkers.trace().query("kind == 'letter'")
    both = letters.merge(messages, on=["round", "sender", "receiver"])
    assert len(both) == len(letters) == messages["late"].sum()
    labels = letters.groupby("round")["label"].unique().map(tuple).tolist()
    assert labels == [("intention",), ("again",)] * (len(labels) // 2)


def test_the_timeline_keeps_the_rules_of_the_trace_event_format(talkers):
    """Slices on a track nest, and each end of a flow lies within a slice, the start first."""
    done = in_this_process(
        "trace", "export", "run", "--perfetto", "t.json", "--ticks", "2:6", "--json"
    )
    events = json.loads(Path(done["file"]).read_text())["traceEvents"]
    slices, arrows = defaultdict(list), defaultdict(dict)
    for event in (each for each in events if each["ph"] == "X"):
        earlier = slices[event["tid"]][-1:]
        assert all(each["ts"] + each["dur"] <= event["ts"] for each in earlier)
        slices[event["tid"]].append(event)
    for end in (each for each in events if each["ph"] in "sf"):
        [within] = [s for s in slices[end["tid"]] if s["ts"] < end["ts"] < s["ts"] + s["dur"]]
        arrows[end["cat"], end["id"]][end["ph"]] = end["ts"], within
    assert len(slices) == 5 and all(each["s"][0] < each["f"][0] for each in arrows.values())
    letters = [(ends["s"][1], ends["f"][1]) for key, ends in arrows.items() if key[0] == "letter"]
    assert len(letters) == done["letters"] == 3 * 2 * 8  # The last tick's arrive after the span.
    for sent, got in letters:
        assert sent["name"].endswith("post") and got["name"].startswith("inbox")
        assert got["args"]["tick"] == sent["args"]["tick"] + 1
    messages = talkers.trace().query("2 <= tick < 6 and kind != 'letter'")
    assert len(arrows) - len(letters) == done["messages"] == len(messages)
