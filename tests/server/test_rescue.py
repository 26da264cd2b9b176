"""The rules of the rescue world, and its hand-written controller."""

import numpy as np
import pytest

from environment_server.worlds.rescue import HORIZON, MUSTER, PICK_UP, Rescue

from support.dpomdp_cases import CONTROLLERS
from support.running import train

RNG = np.random.default_rng(0)
NO_NEWS = 5


def start(dies_at, site=0, radio_failure=0.0):
    world = Rescue(Rescue.Settings(radio_failure=radio_failure))
    state = world.reset(1, RNG)
    state.hidden[1]["site"], state.hidden[1]["dies_at"] = site, dies_at
    return world, state


def carry_out(world, state, robot, action):
    """One robot's macro-action, while the others go to muster. Return each tick's reward."""
    actions, rewards = np.full((4, 1), MUSTER, np.uint8), []
    actions[robot] = action
    while not (rewards and state.deciding[robot, 0]):
        state, reward = world.step(state, actions, RNG)
        rewards.append(reward[0, 0])
        actions[robot] = 0  # Ignored, until the macro-action ends.
    return state, rewards


@pytest.mark.parametrize(
    ("weakest", "way_back"), [(30, [0] * 6 + [1]), (12, [0, 0, -1, 0, 0, 0, 0])]
)
def test_a_ugv_fetches_the_weakest_victim_who_may_die_on_the_way(weakest, way_back):
    world, state = start([70, 70, weakest, 70, 70, 70])
    state, out = carry_out(world, state, 1, 0)
    assert out == [0] * 7 and state.variables[1, :, 0].tolist() == [0, 0, 2, NO_NEWS]
    state, lifting = carry_out(world, state, 1, PICK_UP)
    assert lifting == [0, 0] and state.variables[1, :, 0].tolist() == [1, 0, 1, NO_NEWS]
    state, back = carry_out(world, state, 1, MUSTER)
    assert back == way_back and state.variables[1, :, 0].tolist() == [0, MUSTER, 0, 0]


@pytest.mark.parametrize(("failure", "news"), [(0.0, 4), (1.0, NO_NEWS)])
def test_news_travels_only_by_a_working_radio_in_range(failure, news):
    world, state = start(70, site=4, radio_failure=failure)
    state, flight = carry_out(world, state, 0, 4)
    assert len(flight) == 4 and state.variables[1, 3, 0] == NO_NEWS, "site 5 is 10 cells away"
    state, _ = carry_out(world, state, 0, MUSTER)
    assert state.variables[1, 3, 0] == news


def test_every_victim_is_rescued_or_dies_once():
    world, rng = Rescue(Rescue.Settings()), np.random.default_rng(1)
    state, rescues, deaths, total = world.reset(500, rng), 0, 0, 0
    for _ in range(HORIZON):
        actions = rng.integers([[6], [7], [7], [7]], size=(4, 500)).astype(np.uint8)
        before, (state, rewards) = state, world.step(state, actions, rng)
        assert not np.shares_memory(before.hidden[0], state.hidden[0])
        rescues, deaths = rescues + state.events["rescues"], deaths + state.events["deaths"]
        total += rewards[0].sum()
    assert rescues > 0 and rescues + deaths == 6 * 500 and total == rescues - deaths


def test_the_hand_written_controller_saves_most_and_q_learning_beats_chance(tmp_path):
    def run(learner):
        settings = f"world.name=rescue evaluation.episodes=1000 learner.name={learner}"
        return train(tmp_path / learner.split()[0], settings)

    events = run(f"controller learner.file={CONTROLLERS}/rescue.toml")["events"]
    assert events["rescues"] > 10 * events["deaths"]
    learned = run("independent training.steps=300000 training.copies=200")
    assert learned["value"] > run("random")["value"] + 1
