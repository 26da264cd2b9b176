"""Mail, the model of the links, and the learners that talk."""

import itertools

import networkx as nx
import numpy as np
import pytest

from agent.learners.max_plus import coordinate
from nearsight.errors import BadInput
from nearsight.trace.sql import connect
from nearsight.view import Letter
from nearsight.world import State

from support.running import PLUGINS, ROOT, plan_for, train

RELAY = f"world.name=lookout world.reach=2 learner.name={ROOT / 'examples/relay.py'}:Relay"
SHOUTING = (
    f"world.agents=6 world.discount=0 learner.name={PLUGINS / 'misbehaving.py'}:Shouting "
    "training.steps=20000 training.copies=1000 training.episode_ticks=10 evaluation.episodes=2"
)
SENT = 20000


def deliveries(folder, sender="0"):
    """By receiver, the copies delivered, lost, late and refused in training."""
    with connect(folder / "trace") as database:
        rows = database.execute(
            """SELECT receiver::INT, sum(delivered), sum(lost), sum(late), sum(refused)
            FROM messages WHERE kind = 'letter' AND phase = 'training' AND sender = ?
            GROUP BY ALL""",
            [sender],
        ).fetchall()
    return {receiver: tuple(counts) for receiver, *counts in rows}


@pytest.mark.parametrize(
    ("settings", "reached"),
    [("", {1, 5}), ("mail.distance=2", {1, 2, 4, 5}), ("mail.distance=0", set()),
     ("view.distance=0 mail.distance=all", {1, 2, 3, 4, 5})],
)  # fmt: skip
def test_mail_goes_only_as_far_as_the_talk_distance(settings, reached, tmp_path):
    train(tmp_path / "run", f"{SHOUTING} {settings}")
    due = {other: (SENT, 0, 0, 0) if other in reached else (0, 0, 0, SENT) for other in range(1, 6)}
    assert deliveries(tmp_path / "run") == due


def test_mail_at_the_views_distance_does_not_reach_those_who_are_missed(tmp_path):
    train(tmp_path / "run", f"{SHOUTING} view.distance=all view.miss=1")
    assert set(deliveries(tmp_path / "run").values()) == {(0, 0, 0, SENT)}


def test_loss_delay_and_budget(tmp_path):
    train(tmp_path / "loss", f"{SHOUTING} mail.loss=0.25")
    assert deliveries(tmp_path / "loss")[1] == pytest.approx(
        (0.75 * SENT, 0.25 * SENT, 0, 0), rel=0.04
    )
    train(tmp_path / "delay", f"{SHOUTING} mail.delay=3")
    assert deliveries(tmp_path / "delay")[1] == (0, 0.3 * SENT, 0.7 * SENT, 0)
    train(tmp_path / "budget", f"{SHOUTING} mail.budget=1")
    within_budget = deliveries(tmp_path / "budget")
    assert (within_budget[1], within_budget[5]) == ((SENT, 0, 0, 0), (0, 0, 0, SENT))


def test_a_partition_cuts_only_its_links_and_only_when_scheduled(tmp_path):
    cut = {"agents": [0, "1"], "steps": [10000, 20000], "ticks": [2, 6]}
    train(tmp_path / "run", SHOUTING, mail={"partitions": [cut]})
    found = deliveries(tmp_path / "run")
    assert (found[1], found[5]) == ((SENT, 0, 0, 0), (SENT - 4000, 4000, 0, 0))
    with pytest.raises(BadInput, match="no agent '9'"):
        plan_for(mail={"partitions": [{"agents": [9]}]})


@pytest.mark.parametrize(("loss", "value"), [(0, 2), (0.5, 1.5), (0.9, 1.1), (1, 1)])
def test_the_relay_example_sees_past_its_view_until_mail_is_lost(loss, value, tmp_path):
    settings = f"{RELAY} mail.loss={loss} training.steps=50000 training.copies=500"
    assert train(tmp_path / "run", settings)["value"] == pytest.approx(value, abs=0.01)
    assert len((ROOT / "examples/relay.py").read_text().splitlines()) < 60


class Talker:
    """Stands in for an episode, so that a test can carry the letters."""

    def talk(self, letters, label):
        class Round:
            def __await__(self):
                return (yield letters)

        return Round()


@pytest.mark.parametrize("seed", range(12))
def test_max_plus_finds_the_best_joint_action_on_a_tree(seed):
    rng, agents, copies = np.random.default_rng(seed), 2 + seed % 6, 50
    tree = nx.random_labeled_tree(agents, seed=seed)
    payoffs = {agent: {} for agent in tree}
    for a, b in tree.edges:
        payoffs[a][b] = rng.standard_normal((3, 3, copies), np.float32)
        payoffs[b][a] = payoffs[a][b].swapaxes(0, 1).copy()
    rounds = nx.diameter(tree) - 1
    running = [coordinate(Talker(), payoffs[agent], rounds) for agent in range(agents)]
    inboxes, chosen = [None] * agents, []
    for _ in range(rounds):
        posts = [each.send(inbox) for each, inbox in zip(running, inboxes, strict=True)]
        inboxes = [
            [Letter(j, posts[j][i], np.ones(copies, bool), 0) for j in tree[i]]
            for i in range(agents)
        ]
    for each, inbox in zip(running, inboxes, strict=True):
        with pytest.raises(StopIteration) as finished:
            each.send(inbox)
        chosen.append(finished.value.value)
    joints = list(itertools.product(range(3), repeat=agents))
    totals = [sum(payoffs[a][b][joint[a], joint[b]] for a, b in tree.edges) for joint in joints]
    assert (np.array(joints)[np.argmax(totals, axis=0)] == np.array(chosen).T).all()


@pytest.mark.parametrize("links", ["", "mail.loss=0.5", "mail.delay=2"])
@pytest.mark.parametrize(
    ("learner", "at_least"), [("dvf", 1.1), ("max-plus", 0.95), ("actor-critic", 0.7)]
)
def test_talking_learners_learn_over_bad_links(learner, at_least, links, tmp_path):
    """Random play is worth about 0.3."""
    sizes = "training.steps=600000 training.copies=500 evaluation.episodes=1024 trace.enabled=false"
    assert train(tmp_path / "run", f"learner.name={learner} {links} {sizes}")["value"] > at_least


def test_max_plus_learns_with_no_neighbours(tmp_path):
    settings = "learner.name=max-plus world.agents=1 training.steps=500000 training.copies=500"
    assert train(tmp_path / "run", settings)["share_of_optimum"] > 0.95


@pytest.mark.parametrize(
    ("learner", "low", "high"),
    [("random", 0.0195, 0.021), ("actor-critic", 0.2414, 1), ("pairwise", 0.4, 1)],
)
@pytest.mark.long
def test_wireless_reaches_the_published_figures(learner, low, high, tmp_path):
    copies = 500 if learner == "pairwise" else 100  # It learns as much from fewer messages.
    settings = f"world.name=wireless learner.name={learner} training.copies={copies}"
    summary = train(tmp_path / "run", f"{settings} trace.enabled=false")
    assert low < summary["value"] < high
    assert summary["steps"] <= 120_000 * 10


def test_on_wireless_an_empty_send_collides_and_packets_age():
    world, copies = plan_for("world.name=wireless").world, 20000
    assert max(degree for _, degree in world.layout.graph.degree) + 1 == 18
    queues, actions = np.zeros((24, 2, copies), np.uint8), np.zeros((24, copies), np.uint8)
    queues[[0, 23], 1] = 1
    for user, action in {0: "send new to 0", 1: "send old to 0", 23: "send new to 5"}.items():
        actions[user] = world.layout.actions[user].index(action)
    after, rewards = world.step(State(queues), actions, np.random.default_rng(0))
    assert rewards.mean(axis=1) == pytest.approx([0] * 23 + [0.6459], abs=0.01)
    assert after.variables[0, 0].all()
    assert (after.variables[23, 0] == ~rewards[23]).all()


def test_a_learner_knows_before_the_first_tick_whom_it_sees_and_can_mail():
    brief = plan_for("world.agents=6 mail.distance=2").brief(0)
    assert (brief.neighbours, brief.recipients) == ((1, 5), (1, 5, 2, 4))
    assert plan_for("view.miss=0.1").brief(0).neighbours is None
