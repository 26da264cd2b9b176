"""Recording episodes, and learning from them with no world."""

import re
from pathlib import Path

import numpy as np
import pytest

from agent.controllers.logs import Log, pack_logs
from environment_server.training import stages
from environment_server.worlds.dpomdp.world import Dpomdp
from launcher.controllers.exact_value import exact_value
from launcher.controllers.saved import saved_controllers, saved_logs
from launcher.runs.saved_agents import SavedAgents
from nearsight.errors import BadInput
from nearsight.protocol.saved_state import unpack_arrays
from nearsight.run_folder import RunFolder

from support.dpomdp_cases import ON_RELAY, with_east_always_reaching_right, written
from support.running import PLUGINS, cli, cli_json, plan_for, sets, train
from support.simulation import SimulatedCluster

SHORT = f"{ON_RELAY} world.horizon=4"
LEARN = f"{SHORT} learner.name=poem learner.logs=logs.npz training.copies=500"


def record(settings, episodes=4000):
    sizes = f"training.record=true training.steps={4 * episodes} training.copies={episodes // 2}"
    summary = train(Path("recorded"), f"{SHORT} {sizes} {settings}")
    saved = SavedAgents(RunFolder.open(Path("recorded")))
    Path("logs.npz").write_bytes(pack_logs(saved_logs(saved), saved.plan.briefs()))
    return summary, saved_logs(saved)


def noisy():
    file = with_east_always_reaching_right()
    return f"learner.name=controller learner.noise=0.2 learner.file={file}"


def value_of(folder):
    saved = SavedAgents(RunFolder.open(Path(folder)))
    return exact_value(saved.plan.world, saved_controllers(saved))


@pytest.mark.parametrize("learner", ["random", "independent", "actor-critic", "poem", "controller"])
def test_the_logged_chances_are_the_true_ones(learner):
    """If they are, then 1 / chance summed where an action was taken averages 1, for any action."""
    more = {"controller": noisy(), "poem": "training.restarts=1"}.get(learner, "")
    _, logs = record(f"learner.name={learner} {more}")
    for log in logs:
        assert log.actions.shape == (4000, 4)
        means = [((log.actions == action) / log.chances).mean() for action in range(3)]
        assert means == pytest.approx([1, 1, 1], abs=0.1)


def test_macro_actions_are_logged_once_and_episodes_whole():
    train(Path("r"), f"world.name={PLUGINS}/errands.py:Errands learner.name=random "
          "training.record=true training.steps=101 training.copies=10 training.episode_ticks=5 "
          "evaluation.episodes=2")  # fmt: skip
    for log in saved_logs(SavedAgents(RunFolder.open(Path("r")))):
        assert len(log) == 30
        assert np.array_equal(log.chances, 0.5 * (log.states[..., 0] == 0))


@pytest.mark.parametrize("start", ["learner.file=flawed.toml", ""])
def test_it_improves_on_the_logged_controller_without_a_step_of_the_world(start, monkeypatch):
    record(noisy(), 64000)
    step, stepped = Dpomdp.step, []
    monkeypatch.setattr(Dpomdp, "step", lambda *given: stepped.append(1) or step(*given))
    summary = train(Path("learned"), f"{LEARN} {start}")
    assert summary["steps"] == 0 and len(stepped) == 4, "only the one evaluation steps it"
    assert value_of("learned") > value_of("recorded") + 1


def test_each_agent_is_handed_its_own_log_alone():
    _, logs = record("learner.name=random", 200)
    for state, log in zip(plan_for(LEARN).first_states, logs, strict=True):
        arrays = unpack_arrays(state)
        assert arrays.keys() == log.arrays().keys()
        assert np.array_equal(Log.from_arrays(arrays).actions, log.actions)


def test_collapse_is_detected_and_the_controller_from_before_it_is_kept():
    record("learner.name=random", 400)
    settings = f"{LEARN} learner.update=plain learner.deterministic=false"
    collapsed = train(Path("a"), f"{settings} training.offline_rounds=200")
    assert "too few episodes" in collapsed["stopped"] and 1 < collapsed["offline_rounds"] < 200
    sound = train(
        Path("b"), f"{settings} training.offline_rounds={collapsed['offline_rounds'] - 1}"
    )
    assert "stopped" not in sound and sound["digest"] == collapsed["digest"]


def test_recording_and_studying_survive_crashes(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "CHECKPOINT_SHARE", 0.5)
    record(noisy(), 200)
    again = f"{SHORT} {noisy()} training.record=true training.steps=800 training.copies=10"
    study = (
        f"{LEARN} learner.update=plain learner.fewest_episodes=64 learner.file=flawed.toml "
        "learner.smoothing=0.2 training.offline_rounds=3 training.copies=8"
    )
    for name, settings in [("Training", again), ("Exchanging mail", study)]:
        calm, crashed = train(tmp_path / name, settings), set()
        for seed in range(8):
            cluster = SimulatedCluster(seed, crash_probability=0.002)
            summary = cluster.finish(tmp_path / f"{name}{seed}", f"{settings} trace.enabled=false")
            assert summary["digest"] == calm["digest"]
            crashed |= set(cluster.crashed)
        assert crashed >= {("agent", name), ("server", name)}


def test_the_commands_give_what_one_process_does():
    record(noisy(), 400)
    Path("logs.npz").unlink()
    cli("logs", "recorded", "--out", "logs.npz")
    assert cli_json("run", *sets(LEARN))["digest"] == train(Path("here"), LEARN)["digest"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("format", lambda _: 2, "format 1"),
        ("east/actions", lambda a: a + 3, "actions go outside"),
        ("east/states", lambda a: a[:5], "states are uint8 with shape (5, 4, 1)"),
        ("west/chances", lambda a: a * np.nan, "chances go outside"),
        ("east/rewards", lambda a: a * 0, "rewards differ"),
        ("east/action_names", lambda a: a[::-1], "action_names"),
    ],
)
def test_logs_that_do_not_fit_are_refused(name, change, message):
    record("learner.name=random", 200)
    with np.load("logs.npz") as file:
        arrays = dict(file)
    np.savez("logs.npz", **arrays | {name: change(arrays[name])})
    with pytest.raises(BadInput, match=re.escape(message)):
        plan_for(LEARN)


def test_short_or_cut_logs_are_refused():
    record("learner.name=random", 20)
    with pytest.raises(BadInput, match="holds 20 episodes"):
        plan_for(LEARN)
    written("logs.npz", Path("logs.npz").read_bytes()[:-50])
    with pytest.raises(BadInput, match="not a whole"):
        plan_for(LEARN)
