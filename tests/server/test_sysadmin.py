import itertools

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog

from environment_server.worlds.solver import Solver
from nearsight.errors import BadInput
from nearsight.world import State

from support.running import plan_for

OPTIMA = {
    "contagious": [1.631492, 1.334950, 1.291651, 1.284374, 1.283419],
    "ai-toolbox": [2.895437, 2.786330, 2.785648, 2.785863, 2.785865],
}


def world(settings):
    return plan_for(settings).world


def numbered(*machines):
    return ["GFD".index(status) * 3 + "ILS".index(load) for status, load in machines]


def local(models, states, actions):
    """Each machine's (probability of each next state, expected reward)."""
    return [
        model.rule(state, action, tuple(states[parent] // 3 for parent in model.parents))
        for model, state, action in zip(models, states, actions, strict=True)
    ]


def simulated(sysadmin, states, actions, copies=400_000):
    variables = np.array([divmod(state, 3) for state in states], np.uint8)[..., None]
    actions = np.array(actions, np.uint8)[:, None].repeat(copies, 1)
    after, rewards = sysadmin.step(
        State(variables.repeat(copies, 2)), actions, np.random.default_rng(0)
    )
    return after.variables[:, 0] * 3 + after.variables[:, 1], rewards


@pytest.mark.parametrize("preset", OPTIMA)
@pytest.mark.parametrize("agents", range(1, 6))
def test_the_optimum_matches_the_reference(preset, agents):
    optimum = Solver(world(f"world.preset={preset} world.agents={agents}")).optimum()
    assert optimum == pytest.approx(OPTIMA[preset][agents - 1], abs=1e-6)


@pytest.mark.parametrize("topology", ["star", "line", "two-way-ring"])
def test_the_optimum_matches_value_iteration_on_the_full_matrix(topology):
    sysadmin = world(f"world.topology={topology} world.agents=3 world.discount=0.8")
    moves, rewards = np.zeros((729, 8, 729)), np.zeros((729, 8))
    for s, states in enumerate(itertools.product(range(9), repeat=3)):
        for a, actions in enumerate(itertools.product(range(2), repeat=3)):
            probabilities, earned = zip(*local(sysadmin.model(), states, actions), strict=True)
            moves[s, a], rewards[s, a] = np.einsum("i,j,k", *probabilities).ravel(), np.mean(earned)
    values = np.zeros(729)
    for _ in range(90):
        values = (rewards + 0.8 * (moves.reshape(-1, 729) @ values).reshape(729, 8)).max(axis=1)
    assert Solver(sysadmin).optimum() == pytest.approx(values[0], abs=1e-7)


def test_the_transitions_that_ai_toolbox_pins():
    sysadmin = world(
        "world.preset=ai-toolbox world.topology=two-way-ring world.agents=5 "
        "world.job_arrives=0.2 world.done_if_good=0.2 world.done_if_faulty=0.1"
    )
    states = numbered("GI", "FL", "FI", "DS", "GI")
    probabilities, rewards = zip(*local(sysadmin.model(), states, [0] * 5), strict=True)
    exact = (
        probabilities[0][3:6].sum(),
        probabilities[1][6:].sum(),
        probabilities[2][6:].sum(),
        sum(rewards),
    )
    assert exact == pytest.approx((0.2, 0.4, 0.6, 0.1))
    after, earned = simulated(sysadmin, states, [0] * 5)
    status = after // 3
    seen = (status[0] == 1).mean(), (status[1] == 2).mean(), (status[2] == 2).mean()
    assert (*seen, earned.sum(axis=0).mean()) == pytest.approx((0.2, 0.4, 0.6, 0.1), abs=0.003)


def test_the_approximate_linear_program_that_ai_toolbox_pins():
    models, own = world("world.preset=ai-toolbox world.agents=2").model(), np.eye(9)
    rows, rewards = [], []
    for states in itertools.product(range(9), repeat=2):
        for actions in itertools.product(range(2), repeat=2):
            probabilities, earned = zip(*local(models, states, actions), strict=True)
            rows.append(
                np.concatenate(
                    [own[s] - 0.95 * p for s, p in zip(states, probabilities, strict=True)]
                )
            )
            rewards.append(sum(earned))
    weights = linprog(
        np.full(18, 1 / 9), -np.array(rows), -np.array(rewards), bounds=(None, None)
    ).x
    h = np.zeros(9)
    h[numbered("GI", "GL", "FL")] = 0.1447718714, 0.5745224909, 0.3039601912
    found = weights[:9, None] + weights[9:]
    assert found == pytest.approx(5.5013311123 + h[:, None] + h, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_simulator_draws_from_the_exact_model(seed):
    sysadmin, rng = world("world.topology=star world.agents=9"), np.random.default_rng(seed)
    states, actions = rng.permutation(9).tolist(), (rng.random(9) < 0.2).tolist()
    after, earned = simulated(sysadmin, states, actions)
    for machine, (probabilities, reward) in enumerate(local(sysadmin.model(), states, actions)):
        assert np.bincount(after[machine], minlength=9) / after.shape[1] == pytest.approx(
            probabilities, abs=0.004
        )
        assert earned[machine].mean() == pytest.approx(reward, abs=0.004)


def test_machines_and_copies_draw_independently():
    after, _ = simulated(world("world.fail=0.5 world.job_arrives=0.5"), [0] * 4, [0] * 4)
    draws = np.vstack([after // 3, after % 3, np.roll(after[0] // 3, 1)])
    assert np.abs(np.corrcoef(draws) - np.eye(9)).max() < 0.007


@pytest.mark.parametrize(
    ("topology", "agents", "arcs"),
    [
        *[("ring", 1, 0), ("ring", 2, 2), ("ring", 6, 6), ("two-way-ring", 2, 2)],
        *[("two-way-ring", 6, 12), ("line", 6, 10), ("star", 6, 10), ("star", 1, 0)],
        *[("grid", 6, 14), ("torus", 9, 36), ("torus", 4, 8)],
    ],
)
def test_topologies(topology, agents, arcs):
    models = world(f"world.topology={topology} world.agents={agents}").model()
    assert (len(models), sum(len(model.parents) for model in models)) == (agents, arcs)


def test_influence_follows_the_arcs_of_a_file_and_sight_ignores_them(tmp_path):
    nx.write_graphml(nx.DiGraph([("a", "b"), ("c", "b")]), tmp_path / "net.graphml")
    plan = plan_for("world.graph=net.graphml")
    assert [model.parents for model in plan.world.model()] == [[], [0, 2], []]
    assert plan.neighbourhood.within(1)[0].agents.ravel().tolist() == [0, 1]
    assert plan.layout.agents == ["a", "b", "c"]


@pytest.mark.parametrize("settings", ["world.agents=8", "world.agents=4096", "world.name=highway"])
def test_what_cannot_be_solved_is_refused(settings):
    with pytest.raises(BadInput, match="solve"):
        Solver(world(settings))
