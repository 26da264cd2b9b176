"""PettingZoo environments as worlds, and worlds as PettingZoo environments."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.test.state_test import test_parallel_env as check_state

import nearsight
from environment_server.worlds import WORLDS
from environment_server.worlds.guard import WorldGuard
from environment_server.worlds.petting_zoo.actions import Choices, actions_of
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from nearsight.errors import BadInput, RunFailed
from nearsight.plugins import find_function

from support.running import PLUGINS, ROOT, cli_json, plan_for, sets, train

EXAMPLES = ROOT / "examples" / "pettingzoo_envs"
CORRIDOR = f"{PLUGINS}/corridor.py"
GUESSING_GAME = """\
agents: 2
discount: 0.9
values: reward
states: left right
start: uniform
actions:
stay go
stay go
observations:
dim bright
dim bright
T: * :
uniform
O: * :
uniform
R: go go : left : * : * : 1
"""


def corridor(**changes):
    table = {"name": "pettingzoo", "env": f"{CORRIDOR}:Corridor", "topology": "line"} | changes
    return {key: value for key, value in table.items() if value is not None}


def first_state(**changes):
    return WorldGuard(plan_for(world=corridor(**changes)).world, 1, seed=0).state


@pytest.mark.parametrize("mask_in_info", [False, True])
def test_masks_and_every_way_to_end(mask_in_info):
    settings = "training.steps=8000 evaluation.episodes=4 view.distance=0"
    world = corridor(discount=0.5, options={"mask_in_info": mask_in_info})
    summary = train(Path("run"), settings, world=world)
    early = tired = 2 + 2 / 2
    late = 2 / 2 + 2 / 4 + 2 / 8
    assert summary["value"] == pytest.approx((early + tired + late) / 3)
    run = nearsight.open_run("run")
    values = {
        name: run.policy(name).saved["0/entries"]["value"].max()
        for name in ("early", "tired", "late")
    }
    # Half of early's steps end its episode: Q = 2 + Q / 4. Truncation ends nothing: Q = 2 + Q / 2.
    assert values == pytest.approx({"early": 8 / 3, "tired": 4, "late": 4}, abs=0.05)


def test_two_batches_have_their_own_environments_and_later_ones_reuse_them():
    world = plan_for(world=corridor()).world
    built = find_function(f"{CORRIDOR}:Corridor")
    one, other = WorldGuard(world, 3, 0), WorldGuard(world, 3, 1)
    one.step(np.zeros((3, 3), np.uint8), np.zeros(3))
    envs = [
        world._pool.here.environment(n)
        for each in (one, other)
        for n in each.state.hidden.environments
    ]
    assert [env.tick for env in envs] == [1] * 3 + [0] * 3
    before = built.built
    del one, other
    WorldGuard(world, 6, 2)
    assert built.built == before


def test_observations_become_variables():
    nested = "Tuple([MultiDiscrete([3, 4], start=[1, 1]), Box(-2, 2, (1,), int), MultiBinary(1)])"
    options = {"space": nested, "observation": [[3, 1], [-1], [1]]}
    variables = plan_for(world=corridor(options=options)).layout.variables
    assert [variable.size for variable in variables] == [3, 4, 5, 2]
    assert first_state(options=options).variables[0, :, 0].tolist() == [2, 0, 1, 1]
    options = {"space": "Box(-9, 9, (3,))", "observation": [0.5, 7, -3]}
    binned = first_state(options=options, bins={"2": [-1, 1], "0": [0, 0.5, 1]})
    assert binned.variables[0, :, 0].tolist() == [0, 2]


def test_multidiscrete_actions_and_their_masks():
    choices = Choices("a", spaces.MultiDiscrete([2, 3], start=[0, 1]))
    allowed = choices.allowed((np.array([0, 1]), np.array([1, 0, 1])))
    assert [choices.value(n).tolist() for n in np.flatnonzero(allowed)] == [[1, 1], [1, 3]]
    with pytest.raises(BadInput, match="Only Discrete, MultiDiscrete"):
        actions_of("a", spaces.Text(4))


def test_a_graph_file_is_matched_by_name_and_positions_give_offsets():
    Path("links.csv").write_text("source,target\nlate,early\ntired,tired\n")
    graph = plan_for(world=corridor(topology=None, graph="links.csv")).layout.graph
    assert set(graph.edges) == {(0, 2)}
    world = corridor(topology=None, position=f"{CORRIDOR}:position", grid=[4])
    env = nearsight.parallel_env(settings={"world": world, "view.distance": 2})
    env.reset(seed=0)
    env.step({"early": 0, "tired": 0, "late": 0})
    seen = env.step({"early": 0, "tired": 0, "late": 0})[0]
    assert seen["early"]["agents"].tolist() == [0, 1, -1]
    assert seen["tired"]["states"][:, -1].tolist() == [0, -1 % 7, 2]
    assert env.agents == ["late"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"topology": None}, "one of topology, graph, links and position"),
        ({"topology": None, "graph": "links.csv"}, "'Early' is only a node"),
        ({"options": {"space": "Box(0, 1, (2,))"}}, "ppo.*world.bins"),
        ({"options": {"space": "Box(0, np.inf, (2,), int)"}}, "ppo.*world.bins"),
        ({"options": {"space": "Box(0, 255, (64, 64), np.uint8)"}}, "4096 numbers"),
        ({"options": {"space": "Text(4)"}}, "Convert it with world.observe"),
        ({"options": {"observation": 4}}, "entry_0 = -1"),
        ({"options": {"colour": 1}}, "(?s)world.options.*colour"),
        ({"bins": {"1": [0.5]}}, "only entries 0 to 0"),
        ({"bins": {"0": [2, 1]}}, "rising edges"),
        ({"observe": f"{CORRIDOR}:too_few"}, "observe and variables go together"),
        ({"observe": f"{CORRIDOR}:too_few", "variables": {"a": 2, "b": 2}}, "gave early 1 values"),
        (
            {"topology": None, "position": f"{CORRIDOR}:position", "grid": [1]},
            "tired.*off the grid",
        ),
        ({"env": "pettingzoo.sisl.pursuit.pursuit:env"}, "must give a ParallelEnv"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(changes, cause):
    Path("links.csv").write_text("source,target\nlate,Early\nlate,tired\n")
    with pytest.raises((BadInput, RunFailed), match=cause):
        first_state(**changes)


@pytest.mark.parametrize(("example", "steps"), [("pursuit", 3000), ("spread", 20_000)])
@pytest.mark.long
def test_examples_beat_random_play_through_real_processes(example, steps):
    file, episodes = EXAMPLES / f"{example}.toml", "evaluation.episodes=64"
    learned = cli_json("run", file, *sets(f"{episodes} training.steps={steps}"))
    world = make_plan(GivenSettings.read(file, {})).experiment.world
    random = train(
        Path("random"),
        f"{episodes} training.steps=0",
        world=world,
        learner={"name": "random"},
    )
    assert learned["value_ci95"][0] > random["value_ci95"][1]


def test_a_wrapped_environment_keeps_the_world_contract():
    options = {"max_cycles": 3, "x_size": 6, "y_size": 6, "n_pursuers": 2, "n_evaders": 2}
    world = make_plan(GivenSettings.read(EXAMPLES / "pursuit.toml", {})).experiment.world
    nearsight.check_world("pettingzoo", {"world": world | {"options": options}})


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("distance", [0, 1, "all"])
@pytest.mark.parametrize("name", WORLDS)
def test_every_built_in_world_is_a_parallel_env(name, distance):
    Path("game.dpomdp").write_text(GUESSING_GAME)
    own = {"pettingzoo": corridor(), "dpomdp": {"file": "game.dpomdp"}}.get(name, {})
    settings = {
        "world": {"name": name, **own},
        "view.distance": distance,
        "training.episode_ticks": 12,
    }
    parallel_api_test(nearsight.parallel_env(settings=settings), num_cycles=12)
    parallel_seed_test(lambda: nearsight.parallel_env(settings=settings))
    env = nearsight.parallel_env(settings=settings)
    observations, _ = env.reset(seed=1)
    while env.agents:
        observations, *_ = env.step({each: env.action_space(each).sample() for each in env.agents})
        assert all(seen in env.observation_space(each) for each, seen in observations.items())


def test_a_parallel_env_shows_each_agent_its_view_and_tells_the_endings_apart():
    settings = {"world.name": "lookout", "world.agents": 5, "view.reward": "own"}
    env = nearsight.parallel_env(settings=settings | {"training.episode_ticks": 8})
    seen, _ = env.reset(seed=0)
    while env.agents:
        assert seen["2"]["agents"].tolist() == [2, 1, 3]
        assert (seen["2"]["states"] == env.state()[[2, 1, 3]]).all()
        actions = dict.fromkeys(env.agents, 0) | {"2": seen["2"]["states"][2, 0]}
        seen, rewards, terminated, truncated, _ = env.step(actions)
        assert rewards["2"] == 1
    assert all(truncated.values()) and not any(terminated.values())

    env = nearsight.parallel_env(settings={"world.name": "wireless"})
    env.reset()
    while env.agents:
        _, _, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, 0))
    assert all(terminated.values()) and not any(truncated.values())


def test_the_state_is_in_its_space():
    env = nearsight.parallel_env(settings={"world.name": "highway"})
    check_state(env)
    assert env.state_space.shape == env.state().shape == (5, 3)
