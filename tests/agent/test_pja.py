"""PJA against the textbook, and what it learns."""

import itertools
import statistics
from collections import Counter, defaultdict

import numpy as np
import pytest

from agent.tables.dense import DenseTable, ViewShape
from agent.tables.q_table import TableOptions
from agent.tables.sparse import SparseTable
from agent.tables.update_rule import ENTRY, StepSettings, q_update
from agent.tables.widened_dense import WidenedDenseTable
from environment_server.training.checkpoints import Checkpoints
from nearsight.protocol.saved_state import pack_arrays, unpack_arrays
from nearsight.run_folder import RunFolder
from nearsight.trace.rounds import recorded_rounds
from nearsight.view import Joint, View

from support.running import SMALL, plan_for, resume, train

ONE_COPY = "training.copies=1 training.steps=1500 evaluation.episodes=2"


def saved_by(folder, agent):
    with Checkpoints(folder / "checkpoints").reading(
        RunFolder.open(folder).summary["checkpoint"]
    ) as archive:
        names = [name for name in archive.namelist() if name.startswith(f"agents/{agent}/")]
        return unpack_arrays(b"".join(map(archive.read, names)))


def algorithm_1(folder, visible, rewarded, actors):
    """Algorithm 1 on the true states. Yields (s, Q, action taken) before each update."""
    q, visits, before = defaultdict(dict), Counter(), None
    for now in recorded_rounds(folder / "trace"):
        s_next = tuple(now.states[visible].ravel().tolist())
        if now.phase == "training" and now.outcomes:
            s, a = before, tuple(now.actions[actors, 0].tolist())
            r = float(now.rewards[rewarded].mean())
            yield s, q, a
            alpha = 0.5 / (1 + visits[s, a] / 15)
            target = r + 0.95 * max(q[s_next].values(), default=0)
            q[s][a] = (1 - alpha) * q[s].get(a, 0) + alpha * target
            visits[s, a] += 1
        before = s_next


@pytest.mark.parametrize(
    ("settings", "visible", "rewarded", "actors"),
    [
        ("world.agents=5", [0, 1, 4], [0, 1, 4], [0, 1, 4]),
        ("world.agents=5 view.reward=global", [0, 1, 4], [0, 1, 2, 3, 4], [0, 1, 4]),
        ("world.agents=5 view.reward=own learner.name=independent", [0, 1, 4], [0], [0]),
        ("world.agents=1", [0], [0], [0]),  # plain Q-learning
    ],
)
def test_one_copy_is_algorithm_1(settings, visible, rewarded, actors, tmp_path):
    train(tmp_path / "run", f"{ONE_COPY} {settings} learner.table=dense")
    *_, (_, q, _) = algorithm_1(tmp_path / "run", visible, rewarded, actors)
    due = {
        np.ravel_multi_index((*s, *a), [3] * len(s) + [2] * len(a)): value
        for s in q
        for a, value in q[s].items()
    }
    saved = saved_by(tmp_path / "run", 0)
    learned = dict(zip(saved["0/visited"].tolist(), saved["0/entries"]["value"], strict=True))
    assert max(due.values()) > 0.1
    assert learned == pytest.approx(due, abs=1e-5)


@pytest.mark.parametrize("table", ["dense", "sparse"])
def test_each_choice_is_greedy_in_the_table_as_it_stood(table, tmp_path):
    """Update for update: one that came late or early would show as a choice that is not greedy."""
    falling = "learner.exploration_start=1 learner.exploration_end=0 world.agents=2"
    train(
        tmp_path / "run", f"{ONE_COPY} {falling} learner.table={table} training.episode_ticks=300"
    )
    resume(tmp_path / "run", training__steps=2500)  # An extension explores as the end did: never.
    contested = 0
    for s, q, a in itertools.islice(
        algorithm_1(tmp_path / "run", [0, 1], [0, 1], [0, 1]), 1500, None
    ):
        best = max(q[s].values(), default=0)
        assert a[0] in ({joint[0] for joint, v in q[s].items() if v > best - 1e-5} or {0})
        contested += len({joint[0] for joint in q[s]}) > 1
    assert contested > 500


def test_with_full_sight_all_agents_hold_the_same_friend_q_table(tmp_path):
    friend_q = "view.distance=all view.reward=global learner.table=dense"
    train(tmp_path / "run", f"{SMALL} world.agents=3 {friend_q}")
    first, *others = (saved_by(tmp_path / "run", agent) for agent in range(3))
    assert first["0/entries"]["value"].max() > 0.3
    for other in others:
        assert other["0/visited"].tobytes() == first["0/visited"].tobytes()
        assert other["0/entries"].tobytes() == first["0/entries"].tobytes()


@pytest.mark.parametrize("learner", ["pja", "independent", "dvf"])
def test_sparse_and_dense_tables_learn_the_same(learner, tmp_path):
    settings = (
        f"{SMALL} learner.name={learner} learner.exploration_start=1 learner.exploration_end=1"
    )
    entries = []
    for table in ("dense", "sparse"):
        train(tmp_path / table, f"{settings} learner.table={table}")
        saved = saved_by(tmp_path / table, 1)["0/entries"]
        entries.append(sorted(saved[["value", "visits"]][saved["visits"] > 0].tolist()))
    assert len(entries[0]) > 100
    assert entries[0] == entries[1]


@pytest.mark.parametrize(
    ("hysteresis", "value"), [(1.0, 1 + 0.5 * (2 - 1) / 1.5), (0.0, 1 + 0.5 * 2 / 1.5)]
)
def test_two_visits_on_one_tick_share_a_step(hysteresis, value):
    entries = np.array([(1, 0, 0, 0), (7, 0, 0, 0)], ENTRY)
    visited, targets = np.zeros(2, np.uint32), np.array([3, 0], np.float32)
    q_update(entries, visited, targets, *StepSettings(hysteresis=hysteresis).rates)
    assert entries.tolist() == [(pytest.approx(value), 2, 0, 0), (7, 0, 0, 0)]


def test_the_default_run_nears_the_optimum(tmp_path):
    runs = [train(tmp_path / str(seed), f"seed={seed} trace.enabled=false") for seed in range(5)]
    assert statistics.median(run["value"] for run in runs) >= 0.985 * 1.284374
    assert len({run["digest"] for run in runs}) == 5
    for run in runs:
        low, high = run["value_ci95"]
        assert 0 < (high - low) / 2 <= 0.003 * run["value"]
        assert run["share_of_optimum"] == pytest.approx(run["value"] / 1.284374)


def test_the_value_of_random_play_is_the_exact_one(tmp_path):
    [model] = plan_for("world.agents=1").world.model()
    moves, rewards = np.zeros((9, 9)), np.zeros(9)
    for state, action in itertools.product(range(9), range(2)):
        probabilities, reward = model.rule(state, action, ())
        moves[state] += probabilities / 2
        rewards[state] += reward / 2
    exact = np.linalg.solve(np.eye(9) - 0.95 * moves, rewards)[0]
    low, high = train(tmp_path / "run", "world.agents=1 learner.name=random")["value_ci95"]
    assert low - 0.002 < exact < high + 0.002


@pytest.mark.parametrize("world", ["sysadmin", "lookout", "highway"])
def test_each_hand_written_rule_beats_random_play(world, tmp_path):
    settings = f"world.name={world} evaluation.episodes=1024"
    rule, random = (train(tmp_path / n, f"{settings} learner.name={n}") for n in ("rule", "random"))
    assert rule["value"] > random["value"] + 0.5


@pytest.mark.parametrize("learner", ["pja", "independent"])
@pytest.mark.parametrize("world", ["world.agents=5", "world.name=lookout view.action_distance=1"])
def test_widened_dense_and_sparse_tables_inherit_the_same(learner, world):
    """Entry by entry, against a table that looks each one up as it is first visited."""
    plan, rng = plan_for(f"{world} learner.name={learner}"), np.random.default_rng(0)
    brief, steps = plan.brief(2), StepSettings()
    options = TableOptions(brief, learner == "pja", steps, [7])
    sights = [plan.experiment.view.sight(distance) for distance in (1, 2)]
    rosters = [[plan.neighbourhood.fixed(d)[2] for d in (s.states, s.actions)] for s in sights]
    shapes = [ViewShape(*(each.agents[:, 0] for each in pair)) for pair in rosters]
    narrow = DenseTable(options, sights[0], shapes[0], [])
    narrow.entries["value"] = rng.integers(4, size=len(narrow.entries))
    narrow.entries["visits"] = rng.integers(12, size=len(narrow.entries))
    narrow = DenseTable.restored(options, narrow.save(), [])
    dense = WidenedDenseTable(options, sights[1], shapes[1], [narrow])
    sparse = SparseTable(options, sights[1], [narrow])

    seen, actors = rosters[1]
    sizes = [[each.size] for each in brief.variables]
    view = View(seen, rng.integers(sizes, size=(len(seen), len(sizes), 500)).astype(np.uint8))
    joint = Joint(actors, rng.integers(2, size=(len(actors), 500), dtype=np.uint8))
    found = []
    for table in (dense, sparse):
        rows = table.rows(view, grow=True)
        entries = table.entries[table.chosen_entries(rows, view, joint)[0]]
        found.append([each.tolist() for each in (entries, table.best_action(rows))])
    assert found[0] == found[1]
    assert max(entry[1] for entry in found[0][0]) == 7, "visits are capped"
    assert not len(dense.save()["visited"]), "what is only inherited is not saved again"


def test_a_sparse_tables_best_is_always_its_highest_entry():
    """Few distinct targets make many ties, and restoring forgets what spares its searches."""
    plan, rng = plan_for("world.agents=3"), np.random.default_rng(0)
    options = TableOptions(plan.brief(0), True, StepSettings(first_step=1), [0])
    sight, roster = plan.experiment.view.sight(1), plan.neighbourhood.fixed(1)[0]
    table, restored = SparseTable(options, sight, []), SparseTable(options, sight, [])
    for _ in range(200):
        view = View(roster, rng.integers(2, size=(3, 2, 40), dtype=np.uint8))
        joint = Joint(roster, rng.integers(2, size=(3, 40), dtype=np.uint8))
        targets = rng.integers(3, size=40).astype(np.float32)
        for each in (table, restored):
            each.update(each.rows(view, grow=True), view, joint, targets)
        restored = SparseTable.restored(options, restored.save(), [])
        saved = table.save()
        highest = np.full(len(saved["rows"]), -np.inf)
        np.maximum.at(highest, saved["links"]["row"][1:], saved["entries"]["value"][1:])
        assert (saved["best_values"][1:] == highest[1:]).all()
        assert pack_arrays(saved) == pack_arrays(restored.save())
