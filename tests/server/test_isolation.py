"""Neighbourhoods are right, and nothing outside one shows in an agent's bytes."""

from dataclasses import replace

import numpy as np
import pytest

from environment_server.tracing.writer import _description
from environment_server.views import ViewBuilder
from launcher.traces.distances import TrueDistances
from nearsight.protocol.wire import encode
from nearsight.view import NOBODY
from nearsight.world import State

from support.running import plan_for, train

COPIES = 70
HIGHWAY = "world.name=highway world.agents=9 world.lanes=3"
EXACT = [
    "world.agents=9",
    "world.agents=9 world.topology=grid view.distance=2",
    "world.agents=9 view.distance=0",
    "world.agents=9 view.distance=1 view.action_distance=2 view.reward_distance=0",
    "world.agents=12 world.topology=torus view.distance=3 view.through.status=good",
    f"{HIGHWAY} view.distance=0",
    f"{HIGHWAY} view.distance=3 view.action_distance=1 view.reward_distance=4",
    f"{HIGHWAY} world.agents=50 world.length=40 view.distance=2",
    f"{HIGHWAY} world.length=300 view.distance=40",
    f'{HIGHWAY} view.distance=3 view.variables=["lane","position"]',
    f'{HIGHWAY} view.distance=2 view.variables=["lane","position","speed"] view.p=1',
    f'{HIGHWAY} view.distance=1 view.variables=["lane","speed"] view.p=max',
]
NOISY = ["world.agents=9 view.distance=2 view.miss=0.4", f"{HIGHWAY} view.distance=5 view.miss=0.4"]


def random_states(plan, rng, copies=COPIES):
    sizes = np.array([variable.size for variable in plan.layout.variables])[:, None]
    states = rng.integers(sizes, size=(len(plan.layout.agents), len(sizes), copies))
    return states.astype(np.uint8 if sizes.max() <= 256 else np.uint16)


def seen_matrix(rosters, copies=COPIES):
    """[agent, other, copy]: the distance, or -1 out of sight."""
    matrix = np.full((len(rosters), len(rosters) + 1, copies), -1)
    for agent, roster in enumerate(rosters):
        matrix[agent, roster.agents, np.arange(copies)] = roster.distances
    return matrix[:, :NOBODY]


@pytest.mark.parametrize(
    "settings",
    [*EXACT, f"{HIGHWAY} view.distance=10", f"{HIGHWAY} world.length=7 view.distance=all"],
)
def test_rosters_match_brute_force(settings):
    plan, rng = plan_for(settings), np.random.default_rng(0)
    states, distance = random_states(plan, rng), plan.experiment.view.first_distance
    rosters = plan.neighbourhood.rosters(states, distance, rng)
    true_distances = TrueDistances(_description(plan), plan.experiment.view.model_dump())
    true = np.stack([true_distances.from_agent(agent, states) for agent in range(len(states))])
    seen = seen_matrix(rosters)
    assert (seen == np.where(true <= distance, true, -1)).all()
    assert (seen == seen.transpose(1, 0, 2)).all()
    for agent, roster in enumerate(rosters):
        assert (roster.agents[0] == agent).all()
        order = np.where(
            roster.agents == NOBODY, 2**40, roster.distances.astype(int) * 2**16 + roster.agents
        )
        assert (np.diff(order[1:], axis=0) >= 0).all()


def test_sight_passes_only_through_good_machines():
    plan = plan_for("world.agents=5 world.topology=line view.distance=4 view.through.status=GOOD")
    states = np.zeros((5, 2, 1), np.uint8)
    states[[0, 2], 0] = 1
    seen = seen_matrix(plan.neighbourhood.rosters(states, 4, np.random.default_rng(0)), 1)[..., 0]
    assert seen[[0, 2]].tolist() == [[0, 1, 2, -1, -1], [2, 1, 0, 1, 2]]


def test_the_chance_of_a_miss_follows_the_worse_state_and_is_symmetric():
    plan = plan_for("world.agents=5 view.miss.status.faulty=0.3 view.miss.status.dead=1")
    states = np.zeros((5, 2, 20000), np.uint8)
    states[:, 0] = np.array([0, 0, 1, 1, 2])[:, None]
    seen = seen_matrix(plan.neighbourhood.rosters(states, 1, np.random.default_rng(0)), 20000) >= 0
    assert (seen == seen.transpose(1, 0, 2)).all()
    shares = [seen[pair].mean() for pair in [(4, 4), (0, 1), (1, 2), (2, 3), (3, 4), (0, 2)]]
    assert shares == pytest.approx([1, 1, 0.7, 0.7, 0, 0], abs=0.015)


def test_all_includes_agents_with_no_link(tmp_path):
    (tmp_path / "parts.txt").write_text("0 1\n2 3\n")
    plan = plan_for("world.graph=parts.txt view.distance=all")
    assert len(plan.neighbourhood.within(plan.experiment.view.first_distance)[0]) == 4
    assert plan.neighbourhood.widest() == 1


def bytes_for_agent_0(plan, first, actions, rewards, second):
    builder = ViewBuilder(plan, plan.first_scope, COPIES, learning=True)
    noise = np.random.default_rng(5)
    before, now = builder.visibility(State(first), noise), builder.visibility(State(second), noise)
    return encode(next(builder.ticks(0, before, actions, rewards, now, over=False))), before, now


@pytest.mark.parametrize("reward_type", [np.uint8, np.float32])
@pytest.mark.parametrize("settings", EXACT + NOISY)
def test_nothing_outside_the_neighbourhood_changes_a_byte(settings, reward_type):
    plan, rng = plan_for(settings), np.random.default_rng(1)
    shape = len(plan.layout.agents), COPIES
    first, second = random_states(plan, rng), random_states(plan, rng)
    actions, rewards = (
        rng.integers(2, size=shape, dtype=np.uint8),
        rng.integers(2, size=shape).astype(reward_type),
    )
    original, before, now = bytes_for_agent_0(plan, first, actions, rewards, second)
    states_hidden, actions_hidden, rewards_hidden = (
        seen_matrix(rosters)[0] < 0 for rosters in (now.states, before.actions, before.rewards)
    )

    # Scramble the unseen, in each copy where that does not bring them into sight.
    scrambled = np.where(states_hidden[:, None], random_states(plan, rng), second)
    _, _, then = bytes_for_agent_0(plan, first, actions, rewards, scrambled)
    still_hidden = (seen_matrix(then.states)[0] == seen_matrix(now.states)[0]).all(axis=0)
    scrambled = np.where(still_hidden, scrambled, second)
    assert (scrambled != second).any()
    other_actions, other_rewards = (
        actions ^ actions_hidden,
        np.where(rewards_hidden, 1 - rewards, rewards),
    )
    assert bytes_for_agent_0(plan, first, other_actions, other_rewards, scrambled)[0] == original

    # The same changes within sight do show.
    assert bytes_for_agent_0(plan, first, actions ^ ~actions_hidden, rewards, second)[0] != original
    assert bytes_for_agent_0(plan, first, actions, 1 - rewards, second)[0] != original


def test_the_size_of_a_moving_view_does_not_grow_with_the_team(tmp_path):
    def bytes_per_agent(cars):
        road = f"world.name=highway world.agents={cars} world.length={4 * cars} view.distance=3"
        sizes = "training.steps=2000 training.copies=200 evaluation.episodes=2 trace.enabled=false"
        return (
            train(tmp_path / str(cars), f"{road} {sizes} learner.name=random")["bytes_per_step"]
            / cars
        )

    assert bytes_per_agent(64) < 1.15 * bytes_per_agent(24)


def test_an_agent_is_told_nothing_of_the_world():
    one = plan_for("world.topology=star world.fail=0.123")
    other = plan_for("world.topology=line world.preset=ai-toolbox")
    assert replace(one.brief(1), neighbours=(0, 2), recipients=(0, 2)) == other.brief(1)
    assert len({one.brief(0).seed, one.brief(1).seed, one.seed("world", 1, 0, 0), 0}) == 4


@pytest.mark.parametrize(("distance", "value"), [(0, 1), (1, 1), (2, 2), (3, 2)])
def test_lookout_scores_one_below_its_reach_and_two_at_it(distance, value, tmp_path):
    settings = f"world.name=lookout world.reach=2 view.distance={distance} training.copies=4096"
    assert train(tmp_path / "run", settings)["value"] == pytest.approx(value, abs=0.006)
