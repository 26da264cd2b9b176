"""Real processes and sockets on one machine."""

import os
import signal

import pytest

from launcher.traces.audit import audit
from nearsight.run_folder import RunFolder

from support.processes import Command, agent_process, alive, has_checkpoint, is_training
from support.running import PLUGINS, SMALL, cli, cli_json, sets, shared_file, train, wait_until

ENDLESS = "training.steps=1e12 training.copies=64"
LONG = "training.steps=2400000 training.copies=100 evaluation.episodes=64"


def misbehaving(name):
    return sets(f"{SMALL} learner.name={PLUGINS / 'misbehaving.py'}:{name}")


def test_sockets_and_hash_seeds_give_the_in_process_result(tmp_path):
    settings = "training.steps=500000 training.copies=8200 evaluation.episodes=64"
    due = train(tmp_path / "due", settings)
    for hash_seed, how in (("1", []), ("2", ["--in-process"])):
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        found = cli_json("run", *sets(settings), *how, "--out", hash_seed, env=environment)
        assert (found["digest"], found["value"]) == (due["digest"], due["value"])
        assert found == RunFolder.open(hash_seed).summary
    assert cli_json("evaluate", "1")["value"] == due["value"]
    assert cli_json("evaluate", "1", "--set", "seed=1", "--in-process")["value"] != due["value"]


def test_a_graph_file_runs_and_the_folder_keeps_a_copy(tmp_path):
    graph = tmp_path / "Abilene.graphml"
    graph.write_bytes(shared_file("graphs/Abilene.graphml").read_bytes())
    done = cli("run", *sets(f"{SMALL} world.graph=Abilene.graphml"), "--out", "run")
    assert "agents     11" in done.stdout
    graph.unlink()
    assert (
        cli_json("evaluate", "run", "--in-process")["value"]
        == RunFolder.open("run").summary["value"]
    )


@pytest.mark.parametrize("how", [[], ["--in-process"]])
def test_what_a_learner_prints_stays_out_of_the_json(how):
    assert cli_json("run", *misbehaving("Chatty"), *how)["steps"] == 20000


@pytest.mark.parametrize(
    ("learner", "said"),
    [
        (
            "Crashing",
            ["Agent 2 failed twice", "ZeroDivisionError: agent 2 cannot", "agent-2.log"],
        ),
        ("Vanishing", ["Agent 2 failed twice", "exited with 7", "agent-2.log"]),
    ],
)
def test_an_agent_that_keeps_crashing_ends_the_run_with_its_error(learner, said):
    stderr = cli("run", *misbehaving(learner), expect=1).stderr
    assert all(words in stderr for words in said), stderr


def test_a_stalled_agent_is_named_and_killed(tmp_path):
    with Command(
        "run", *misbehaving("Stalling"), "--set", "cluster.timeout=5", "--out", "run"
    ) as run:
        stalled = agent_process(tmp_path / "run", 1)
        stderr = run.ends_with(1)
    assert "No answer from agent 1 in 5 s" in stderr
    assert "agent-1.log" in stderr
    assert not alive(stalled)


@pytest.mark.parametrize(
    ("victim", "number", "code"),
    [
        ("launcher", signal.SIGINT, 130),
        ("launcher", signal.SIGKILL, -9),
        ("fork_server", signal.SIGKILL, 1),
    ],
)
def test_no_orphans_are_left(victim, number, code, tmp_path):
    with Command("run", *sets(ENDLESS), "--out", "run") as run:
        wait_until(lambda: is_training(tmp_path / "run"))
        family, agent = run.descendants(), agent_process(tmp_path / "run", 0)
        assert len(family) == 5
        agent.suspend()  # Even one that cannot answer.
        (run.process if victim == "launcher" else agent.parent()).send_signal(number)
        assert "Traceback" not in run.ends_with(code)
        wait_until(lambda: not any(map(alive, family)), seconds=10)


@pytest.mark.long
def test_kills_and_stops_of_real_processes_leave_the_digest_alone(tmp_path):
    folder = tmp_path / "run"
    with Command("run", *sets(LONG), "--out", folder) as run:
        wait_until(lambda: is_training(folder))
        agent_process(folder, 1).kill()
        run.says("Agent 1 is gone. It was killed by SIGKILL")
        sleeper = agent_process(folder, 2)
        sleeper.suspend()
        run.says("Waiting for agent 2")
        assert "Another process" in cli("resume", folder, "--in-process", expect=2).stderr
        sleeper.resume()
        wait_until(lambda: has_checkpoint(folder))
        run.process.kill()
    assert audit(RunFolder.open(folder))["views_checked"] > 0, (
        "the trace is readable before a resume"
    )
    resumed = cli_json("resume", folder)
    assert 0 < resumed["resumed_from_step"] < 2400000
    assert resumed["digest"] == train(tmp_path / "calm", f"{LONG} trace.enabled=false")["digest"]
