"""PoEM against enumeration, against its guarantee, and against one process that knows all."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

from agent.controllers import em
from agent.controllers.controller import Controller, normalised
from agent.controllers.controller_file import read_controllers
from agent.controllers.forward_backward import Forward, Histories
from environment_server.training import stages
from launcher.controllers.exact_value import exact_value
from launcher.controllers.saved import saved_controllers, saved_logs
from launcher.runs.saved_agents import SavedAgents
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder

from support.dpomdp_cases import ON_RELAY, RELAY_BY_HAND
from support.running import ROOT, cli_json, plan_for, sets, shared_file, train
from support.simulation import SimulatedCluster

POEM = f"{ON_RELAY} learner.name=poem"


def made_up(rng, nodes, count, ticks, deciding=1.0):
    shapes, shape = (nodes, (nodes, 2), (2, 3, nodes, nodes)), (count, ticks)
    tables = (normalised(rng.random(each)) for each in shapes)
    probabilities = rng.uniform(0.3, 0.7, shape) * (rng.random(shape) < deciding)
    seen, done = rng.integers(3, size=shape, dtype="u4"), rng.integers(2, size=shape, dtype="u1")
    return Controller(*tables, ("n",) * nodes), Histories.observing(
        seen, 3, done, probabilities.astype("f4")
    )


def enumerated(controller, histories, episode, until):
    """Sum over every path of nodes: P(history), P(last node), and each entry's use."""
    ticks = np.flatnonzero(histories.probabilities[episode, : until + 1])
    seen, done = histories.moves[episode, ticks] % 3, histories.actions[episode, ticks]
    counts, last = list(map(np.zeros_like, controller.tables)), np.zeros_like(controller.start)
    if not len(ticks):
        return 1.0, last, counts
    for path in itertools.product(range(len(last)), repeat=len(ticks)):
        used = [(0, path[0]), *((1, each) for each in zip(path, done, strict=True))]
        used += [(2, each) for each in zip(done, seen[1:], path, path[1:], strict=False)]
        probability = np.prod([controller.tables[table][entry] for table, entry in used])
        last[path[-1]] += probability
        for table, entry in used:
            counts[table][entry] += probability
    return last.sum(), last / last.sum(), [each / last.sum() for each in counts]


@pytest.mark.parametrize(("nodes", "ticks", "deciding"), [(3, 5, 1), (5, 3, 1), (2, 8, 0.5)])
def test_alpha_beta_and_counts_match_enumeration(nodes, ticks, deciding):
    rng = np.random.default_rng(nodes)
    controller, histories = made_up(rng, nodes, 3, ticks, deciding)
    forward, sigma = Forward(controller, histories), rng.normal(size=(3, ticks))
    summed = list(map(np.zeros_like, controller.tables))
    for episode, tick in np.ndindex(sigma.shape):
        probability, alpha, counts = enumerated(controller, histories, episode, tick)
        assert forward.c[episode, : tick + 1].prod() == pytest.approx(probability, abs=1e-12)
        if histories.probabilities[episode, tick]:
            assert forward.alpha[episode, tick, :nodes] == pytest.approx(alpha, abs=1e-12)
        # With σ at one tick t alone, the counts are the posteriors α β_t c.
        alone = np.zeros_like(sigma)
        alone[episode, tick] = 1
        for ours, theirs, total in zip(forward.counts(alone), counts, summed, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-12)
            total += sigma[episode, tick] * theirs
    for ours, theirs in zip(forward.counts(sigma), summed, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-12)


def plain_step(team, rewards, discount):
    forwards = [Forward(*each) for each in team]
    weights = em.Weights([each.log_ratios() for each in forwards], discount)
    for forward, (controller, histories) in zip(forwards, team, strict=True):
        update = em.Plain(controller, -1)
        update.add(forward, weights, rewards)
        yield update.result(), histories


@pytest.mark.parametrize("deciding", [1, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_plain_em_never_lowers_the_empirical_value(seed, deciding):
    rng = np.random.default_rng(seed)
    team = [made_up(rng, 3, 40, 8, deciding) for _ in range(3)]
    rewards, values = rng.uniform(-1, 1, (40, 8)).astype("f4"), []
    for _ in range(30):
        ratios = [Forward(c, h).c / np.where(h.probabilities, h.probabilities, 1) for c, h in team]
        weights = np.prod(ratios, axis=0).cumprod(axis=1)
        values.append((0.9 ** np.arange(8) * (rewards + 1.0) * weights).sum())
        team = list(plain_step(team, rewards, 0.9))
    assert (np.diff(np.log(values)) >= -1e-12).all()
    assert values[-1] > 2 * values[0]


def test_a_thousand_steps_neither_underflow_nor_overflow():
    rng = np.random.default_rng(0)
    team = [made_up(rng, 3, 5, 1000) for _ in range(8)]
    forward = Forward(*team[0])
    assert np.log(forward.c).sum(axis=1).max() < -600
    assert forward.counts(np.ones((5, 1000)))[1].sum() == pytest.approx(5 * 1000 * 1001 / 2)
    for _ in range(20):
        team = list(plain_step(team, np.ones((5, 1000), "f4"), 1))
    assert np.log(Forward(*team[0]).c).sum(axis=1).max() > np.log(forward.c).sum(axis=1).max()
    assert all(np.allclose(t.sum(axis=-1), 1) for c, _ in team for t in c.tables)


def test_the_benchmarks_numpy_version_does_the_same_work(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT), *sys.path])
    from benchmarks import poem

    case = poem.made_up(5, 20, 12)
    for ours, theirs in zip(poem.compiled_step(*case), poem.numpy_step(*case), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)


def test_agents_in_their_own_processes_match_one_process_that_enumerates():
    settings = (
        f"{POEM} world.horizon=3 learner.file={RELAY_BY_HAND} learner.update=plain "
        "learner.updates=2 learner.deterministic=false training.record=true "
        "training.copies=20 training.steps=60"
    )
    cli_json("run", *sets(settings), "--out", "run")
    saved = SavedAgents(RunFolder.open(Path("run")))
    briefs, logs = saved.plan.briefs(), saved_logs(saved)
    team = [each.smoothed(0.1) for each in read_controllers(RELAY_BY_HAND, briefs)]
    histories = list(map(Histories.of, logs, briefs))
    for _ in range(2):
        sums = [list(map(np.zeros_like, each.tables)) for each in team]
        for episode, tick in np.ndindex(20, 3):
            found = [enumerated(*each, episode, tick) for each in zip(team, histories, strict=True)]
            logged = np.prod([log.chances[episode, : tick + 1] for log in logs], dtype=float)
            weight = np.prod([probability for probability, _, _ in found]) / logged
            sigma = 0.8**tick * (logs[0].rewards[episode, tick] + 4.0) * weight
            for own, (_, _, counts) in zip(sums, found, strict=True):
                for total, count in zip(own, counts, strict=True):
                    total += sigma * count
        for agent, own in enumerate(sums):
            pairs = zip(own, team[agent].tables, strict=True)
            rows = [np.where(new.any(axis=-1, keepdims=True), new, old) for new, old in pairs]
            team[agent] = team[agent].with_tables(rows)
    for ours, theirs in zip(saved_controllers(saved), team, strict=True):
        for table, reference in zip(ours.tables, theirs.tables, strict=True):
            assert table == pytest.approx(reference, abs=1e-6)  # Mail has 32 bits.


def value_of(folder):
    saved = SavedAgents(RunFolder.open(folder))
    return exact_value(saved.plan.world, saved_controllers(saved))


def test_it_keeps_the_best_restart_and_scores_it_afresh(tmp_path):
    summary = train(tmp_path / "r", f"{POEM} training.steps=100000 training.restarts=3")
    assert len(summary["restarts"]) == 3 and summary["value"] not in summary["restarts"]
    assert value_of(tmp_path / "r") > 14.99  # Always reaching one way is worth 15.


def test_it_finds_the_best_known_tiger_controller(tmp_path):
    world = f"world.file={shared_file('dpomdp/dectiger.dpomdp')} world.discount=0.9"
    train(tmp_path / "r", f"{POEM} {world} training.restarts=4 evaluation.episodes=1000")
    assert value_of(tmp_path / "r") > 9


def test_restarts_survive_crashes(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "CHECKPOINT_SHARE", 0.5)
    settings = (
        f"{POEM} world.horizon=3 training.steps=200 training.copies=16 training.restarts=3 "
        "training.batches=2 trace.enabled=false"
    )
    calm, crashed = train(tmp_path / "calm", settings), set()
    for seed in range(8):
        cluster = SimulatedCluster(seed, crash_probability=0.004)
        summary = cluster.finish(tmp_path / str(seed), settings)
        assert all(summary[key] == calm[key] for key in ("digest", "value", "restarts"))
        crashed |= {who for who, _ in cluster.crashed}
    assert crashed == {"server", "agent"}


@pytest.mark.parametrize(
    "setting",
    ["mail.loss=0.1", "mail.distance=1", "view.reward=own", "view.distance=auto",
     "learner.nodes=1000", "training.offline_rounds=1"],
)  # fmt: skip
def test_settings_that_would_mislead_it_are_refused(setting):
    with pytest.raises(BadInput):
        plan_for(f"{POEM} {setting}")


@pytest.mark.long
def test_following_the_best_episodes_finds_the_large_box():
    file = shared_file("dpomdp/boxPushingUAI07.dpomdp")
    settings = f"world.name=dpomdp world.file={file} world.discount=0.9 learner.name=poem"
    values = train(Path("run"), f"{settings} training.restarts=12 trace.enabled=false")["restarts"]
    assert max(values[1::3]) > 100 > 65 > max(values[::3])
