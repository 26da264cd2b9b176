"""What a trace holds, and the commands that study it."""

import csv
import io
import shutil
from dataclasses import replace

import duckdb
import msgpack
import networkx as nx
import pandas as pd
import polars as pl
import pytest
import zmq

from agent.learners import LEARNERS
from environment_server import mail, views
from environment_server.training import batches
from launcher.clusters.forkserver_client import ForkServer
from launcher.clusters.local import LocalCluster
from launcher.runs import lifecycle
from launcher.traces.audit import audit
from launcher.traces.replay import replay
from launcher.traces.traffic import traffic
from nearsight.errors import BadInput, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.trace.frames import contents_frame

from support.running import PLUGINS, cli, cli_json, plan_for, resume, skip_unless_installed, train

TINY = "training.steps=1400 training.copies=70 training.episode_ticks=10 evaluation.episodes=2"
RING = f"{TINY} world.agents=6 world.discount=0.3"
ROAD = f"{TINY} world.name=highway"


def traced(folder, settings):
    train(folder, settings)
    return RunFolder.open(folder)


def messages(run):
    return pd.read_parquet(run.trace_folder / "messages.parquet")


@pytest.mark.parametrize("payloads", ["one", "all"])
@pytest.mark.parametrize(
    "settings",
    [
        f"{RING} view.distance=auto search.max_distance=2",
        f"{RING} view.reward=global view.action_distance=2",
        f"{RING} learner.name=max-plus mail.loss=0.3 mail.delay=1",
        f"{RING} view.distance=3 view.through.status=good view.miss=0.2 view.reward_distance=1",
        f"{RING} view.miss=0.5 learner.name=dvf view.reward=partial mail.distance=2",
        f"{RING} view.miss=0.7 learner.name=dvf view.distance=all",
        f"{ROAD} view.distance=2 learner.name=dvf view.reward=partial",
        f"{ROAD} world.length=300 view.distance=30",
    ],
)
def test_an_honest_run_passes_the_audit(settings, payloads, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "SMALLEST_SPLIT", 64)
    monkeypatch.setattr(batches, "SMALLEST_MOVING_SPLIT", 64)
    run = traced(tmp_path / "run", f"{settings} trace.payloads={payloads}")
    found, sent = audit(run), messages(run).query("kind in ('begin', 'tick')")
    due = sent.delivered.sum() if payloads == "all" else (sent.batch == 0).sum()
    assert found["views_checked"] == due > 0
    assert found["views_sent"] == sent.delivered.sum()
    assert bool(found["letters_checked"]) == ("dvf" in settings or "max-plus" in settings)


def widen(field):
    """Agent 2 is served from a roster that reaches one hop too far."""

    def plant(monkeypatch):
        look = views.ViewBuilder.visibility

        def leaky(builder, state, rng):
            visibility = look(builder, state, rng)
            rosters = list(getattr(visibility, field))
            rosters[2] = builder._neighbourhood.within(2)[2]
            return visibility._replace(**{field: rosters})

        monkeypatch.setattr(views.ViewBuilder, "visibility", leaky)

    return plant


def swap_states(monkeypatch):
    """Agent 2's roster is honest, but it is sent agent 5's states."""
    honest = views.ViewBuilder._views

    def leaky(builder, now, before):
        view = honest(builder, now, before)
        return lambda agent: replace(view(agent), states=view(5 if agent == 2 else agent).states)

    monkeypatch.setattr(views.ViewBuilder, "_views", leaky)


def mail_from_afar(monkeypatch):
    honest = mail.MailRouter._send

    def leaky(router, sender, receiver, letter, in_reach, *rest):
        return honest(router, sender, receiver, letter, in_reach | (receiver == 2), *rest)

    monkeypatch.setattr(mail.MailRouter, "_send", leaky)


@pytest.mark.parametrize(
    ("plant", "extra", "what"),
    [
        (widen("states"), "", "the state of agent"),
        (swap_states, "", "a state whose"),
        (widen("actions"), "", "the action of agent"),
        (widen("rewards"), "", "a reward"),
        (
            mail_from_afar,
            f"learner.name={PLUGINS / 'misbehaving.py'}:Shouting",
            "the mail of agent",
        ),
    ],
)
def test_the_audit_names_the_tick_and_agent_of_a_planted_leak(
    plant, extra, what, tmp_path, monkeypatch
):
    plant(monkeypatch)
    busy = "world.job_arrives=1 world.done_if_good=0.8 learner.table=sparse"
    run = traced(tmp_path / "run", f"{RING} {busy} {extra}")
    with pytest.raises(RunFailed, match=rf"On tick \d+, agent 2 got {what}"):
        audit(run)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_replays(learner, tmp_path):
    skip_unless_installed(learner)
    settings = f"{TINY} world.discount=0.3 learner.name={learner} trace.payloads=all"
    if learner == "controller":
        (tmp_path / "wait.toml").write_text(
            'format = 1\n[[controller]]\nstart = "only"\nnode.only.do = "wait"\n'
        )
        settings += " learner.file=wait.toml"
    assert replay(traced(tmp_path / "run", settings), "3")["passed"]


@pytest.mark.parametrize(
    ("alter", "complaint"),
    [
        (
            lambda r: r["replies"][1][1].update(actions=bytes(16)),
            "differs from the trace at tick 20",
        ),
        (
            lambda r: r["requests"][1][1]["reward"].update(sums=b"\xff" * 24),
            "learned something else|differs",
        ),
    ],
)
def test_an_altered_trace_fails_to_replay(alter, complaint, tmp_path):
    run = traced(tmp_path / "run", f"{RING} trace.payloads=all")
    file = run.trace_folder / "contents.parquet"
    contents = pd.read_parquet(file)
    [row] = contents.index[contents.tick == 20]
    record = msgpack.unpackb(contents.record[row])
    alter(record)
    contents.loc[row, "record"] = msgpack.packb(record)
    contents.to_parquet(file)
    assert replay(run, "0")["passed"]
    with pytest.raises(RunFailed, match=complaint):
        replay(run, "1")


def test_replay_says_what_it_needs(tmp_path):
    with pytest.raises(BadInput, match="payloads=all"):
        replay(traced(tmp_path / "run", RING), "0")


def test_bytes_equal_what_the_socket_carried_and_no_secret_is_kept(tmp_path, monkeypatch):
    frames, send, recv = [], zmq.Socket.send, zmq.Socket.recv
    monkeypatch.setattr(
        zmq.Socket,
        "send",
        lambda s, data, *a, **k: (frames.append(data), send(s, data, *a, **k))[1],
    )
    monkeypatch.setattr(
        zmq.Socket, "recv", lambda s, *a, **k: (frames.append(recv(s, *a, **k)), frames[-1])[1]
    )
    plan = plan_for(f"{RING} learner.name=dvf mail.loss=0.2 trace.payloads=all")
    with ForkServer() as fork_server:
        lifecycle.start(plan, tmp_path / "run", LocalCluster(fork_server), lambda server: None)
    addresses, payloads = set(frames[::2]), frames[1::2]
    run = RunFolder.open(tmp_path / "run")
    assert messages(run).bytes.sum() == sum(map(len, payloads))
    assert (messages(run).kind != "letter").sum() == len(payloads)
    kept = b"".join(pd.read_parquet(run.trace_folder / "contents.parquet").record)
    kept += b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert not any(address[:32] in kept or address[32:] in kept for address in addresses)


def test_at_its_limit_a_trace_drops_contents_then_rows_but_keeps_exact_totals(tmp_path):
    settings = f"{RING} training.steps=14000 learner.name=dvf training.snapshots=0"
    whole = traced(tmp_path / "whole", settings)
    small = traced(tmp_path / "small", f"{settings} trace.limit_mb=0.2")
    losses = small.summary["trace"]
    assert 0 < losses["contents_dropped_from_round"] < losses["totals_from_round"]
    assert len(messages(small)) < len(messages(whole)) / 2
    assert traffic(small)["by_link"] == traffic(whole)["by_link"]
    assert 0 < audit(small)["views_checked"] < audit(whole)["views_checked"]


def test_an_extension_adds_to_the_sealed_trace(tmp_path):
    run = traced(tmp_path / "run", RING)
    resume(run.folder, training__steps=2100)
    acts = messages(run).query("kind == 'act' and phase == 'training'")
    assert acts.delivered.sum() == 6 * 2100
    assert not acts.duplicated(["tick", "sender"]).any()
    assert sorted(path.name for path in run.trace_folder.iterdir()) == [
        "contents.parquet",
        "messages.parquet",
        "trace.json",
    ]


def test_the_decoded_tables_agree_with_each_other(tmp_path):
    run = traced(tmp_path / "run", f"{RING} learner.name=dvf trace.payloads=all")
    truth, seen, letters = (
        contents_frame(run.trace_folder, t) for t in ("truth", "views", "letters")
    )
    both = seen.merge(truth, left_on=["tick", "copy", "seen"], right_on=["tick", "copy", "agent"])
    assert len(both) == len(seen) == 3 * len(truth)
    assert (both.status_x == both.status_y).all()
    assert (truth.last_reward > 0).sum() == (truth.load == "success").sum() > 0
    assert len(letters) == 2 * 6 * 1400


def test_the_commands_on_a_run_with_awkward_names(tmp_path):
    names = ["=1+1", "server", "[red]é'; --"]
    nx.write_graphml(nx.path_graph(names), tmp_path / "net.graphml")
    train(tmp_path / "first", f"{TINY} world.graph=net.graphml world.discount=0.3 learner.name=dvf")
    folder = shutil.move(tmp_path / "first", tmp_path / "it's [a] run*")

    file = shutil.copy(folder / "trace" / "messages.parquet", tmp_path)
    count = len(pd.read_parquet(file))
    assert count == pl.read_parquet(file).height == len(duckdb.read_parquet(str(file)))
    summary = cli_json("trace", "summary", folder)
    assert summary["messages"] == count
    assert [row["agent"] for row in summary["by_agent"]] == names
    assert all(0 < row["mean_reply_seconds"] < 1 for row in summary["by_agent"])
    rounds = pd.read_parquet(file).dropna(subset="tick")["round"].nunique()
    assert sum(row["rounds_last"] for row in summary["by_agent"]) == rounds
    assert names[2] in cli("trace", "summary", folder).stdout

    shown = cli("trace", "show", folder, "--agent", "=1+1", "--ticks", "0:2").stdout
    assert "=1+1: status=good load=idle; server: status=good load=idle" in shown
    assert "hears   from server" in shown
    assert names[2] not in shown
    assert "tick 2" not in shown

    table = cli("trace", "sql", folder, "SELECT DISTINCT sender FROM messages ORDER BY 1", "--csv")
    assert [row[0] for row in csv.reader(io.StringIO(table.stdout))] == [
        "sender",
        "(server)",
        "'=1+1",
        names[2],
        "server",
    ]
    assert cli_json("trace", "sql", folder, "SELECT max(distance) AS d FROM views")["rows"] == [
        {"d": 1}
    ]
    assert (
        "nonsense" in cli("trace", "sql", folder, "SELECT nonsense FROM messages", expect=2).stderr
    )
    assert (
        "Did you mean server" in cli("trace", "show", folder, "--agent", "serve", expect=2).stderr
    )
    assert cli_json("trace", "audit", folder)["views_checked"] == 3 * (22 + 10)
