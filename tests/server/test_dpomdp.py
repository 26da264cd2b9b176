"""The .dpomdp reader, the world, and exact values."""

import gzip
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.controllers.controller_file import read_controllers
from environment_server.worlds.dpomdp.model_file import parse_model, read_model
from launcher.controllers.exact_value import exact_value
from nearsight.errors import BadInput

from support.dpomdp_cases import CONTROLLERS, ON_RELAY, RELAY, RELAY_BY_HAND, written
from support.running import in_this_process, plan_for, sets, shared_file, train

TEXT = RELAY.read_text()
HEAD = """agents: 2
discount: 0.5
values: reward
states: a b c
start: uniform
actions:
x y
2
observations:
p q
r
T: * : uniform
O: * : uniform
"""


def exact(world, file):
    plan = plan_for(f"{world} learner.name=random")
    return exact_value(plan.world, read_controllers(file, plan.briefs()))


def two_step_optimum(model):
    """Try every first joint action, and every pair of replies to the first observations."""
    actions, seen = list(map(len, model.actions)), list(map(len, model.observations))
    replies = np.array(list(itertools.product(range(actions[0]), repeat=seen[0])))
    best = -np.inf
    for first, moves in enumerate(model.transitions):
        reached = (model.start @ moves)[:, None] * model.emissions[first]
        worth = (reached.T @ model.rewards.T).reshape(*seen, *actions)
        possible = np.flatnonzero(reached.sum(axis=0).reshape(seen).any(axis=1))
        tried = np.unique(replies[:, possible], axis=0) if len(replies) < 10**4 else None
        if tried is None:
            tried = np.array(list(itertools.product(range(actions[0]), repeat=len(possible))))
        partner = worth[possible, :, tried].sum(axis=1)  # [reply, their observation, their action]
        second = partner.max(axis=2).sum(axis=1).max()
        best = max(best, model.start @ model.rewards[first] + second)
    return best


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("dectiger", -4),
        ("tiger-sdms", -4),
        ("broadcastChannel", 2),
        ("recycling", 7),
        ("GridSmall", 0.91),
        ("boxPushingUAI07", 17.6),
        ("Mars", 5.8),
    ],
)
def test_the_standard_files_give_madps_optima(name, optimum):
    model = read_model(shared_file(f"dpomdp/{name}.dpomdp"))
    assert two_step_optimum(model) == pytest.approx(optimum, abs=1e-9)


def test_the_formats_own_example_is_refused():
    with pytest.raises(BadInput, match=r"line \d+: there is no action 2"):
        read_model(shared_file("dpomdp/example.dpomdp"))


@pytest.mark.parametrize("name", ["dectiger", "tiger-sdms"])
def test_the_hand_written_tiger_controller(name):
    world = f"world.name=dpomdp world.file={shared_file(f'dpomdp/{name}.dpomdp')}"
    value = exact(f"{world} world.discount=0.9", CONTROLLERS / "dectiger.toml")
    assert value == pytest.approx(13.448554, abs=1e-6)


def test_exact_and_sampled_values_match_a_sum_by_hand(tmp_path):
    each_round = 0.64 * 10 - 0.36 * 4
    by_hand = 0.8 * each_round / (1 - 0.8**2)
    assert two_step_optimum(read_model(RELAY)) == pytest.approx(6)  # Guess twice.
    assert exact(ON_RELAY, RELAY_BY_HAND) == pytest.approx(by_hand, abs=1e-11)
    short = f"{ON_RELAY} world.discount=1 world.horizon=5"
    assert exact(short, RELAY_BY_HAND) == pytest.approx(2 * each_round)
    follow = f"learner.name=controller learner.file={RELAY_BY_HAND} evaluation.episodes=20000"
    assert train(tmp_path / "r", f"{ON_RELAY} {follow}")["value"] == pytest.approx(by_hand, abs=0.2)


def test_no_discount_needs_a_horizon():
    with pytest.raises(BadInput, match=r"world\.horizon"):
        plan_for(f"{ON_RELAY} world.discount=1")


@pytest.mark.parametrize(
    ("start", "probabilities"),
    [
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start:\n0.2 0.3\n0.5", [0.2, 0.3, 0.5]),
        ("start include: a 2", [0.5, 0, 0.5]),
        ("start exclude: a", [0, 0.5, 0.5]),
    ],
)
def test_ways_to_start(start, probabilities):
    assert parse_model(HEAD.replace("start: uniform", start)).start.tolist() == probabilities


def test_joint_indices_wildcards_and_overwriting():
    model = parse_model(HEAD + "T: 1 :\nidentity\nT: y * : b :\n0 0 1\nT: y 1 : b : c : 0\n"
                        "T: 3 : 1 : a : +1e0  # a comment")  # fmt: skip
    assert model.transitions[1].tolist() == np.eye(3).tolist()
    assert model.transitions[:, 1].tolist() == [[1 / 3] * 3, [0, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("entries", "mean"),
    [
        ('R: "x" "0" : "a" : 6', 6),
        ("R: * : * : b : * : 6", 2),
        ("R: * : * : * : * : 6\nR: x 0 : a : b : q r : 0", 5),
        ("R: 0 : a : c :\n3 9", 2),
        ("R: 0 : a :\n1 2\n3 4\n5 9", 4),
    ],
)
def test_rewards_are_averaged_over_what_follows(entries, mean):
    assert parse_model(HEAD + entries).rewards[0, 0] == pytest.approx(mean)
    assert parse_model(HEAD.replace("reward", "cost") + entries).rewards[0, 0] == pytest.approx(
        -mean
    )


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(), gzip.compress(TEXT.encode())],
    ids=["bom and crlf", "gzip"],
)
def test_files_as_people_save_them(content):
    model, plain = read_model(written("m.dpomdp", content)), read_model(RELAY)
    assert all(np.array_equal(value, vars(plain)[key]) for key, value in vars(model).items())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends"),
        (HEAD.replace("0.5", "0,5"), "line 2: '0,5' is not a number"),
        (HEAD.replace("a b c", "a b a"), "line 4: the names of states must all differ"),
        (HEAD.replace("a b c", "999999999"), "line 4: there are 1e+09 states"),
        (HEAD.replace("a b c", "5000"), "limit of"),
        (HEAD.replace("x y\n2", "x y"), "line 8: actions needs a line for each"),
        (HEAD + "T: x 0 : d : a : 1", "line 14: there is no state 'd'"),
        (
            HEAD + "T: x 0 : a : a : 1\nR: * : * : 1",
            "line 14: the probabilities in T: x 0 : a add up to",
        ),
        (HEAD + "T: x 0 : a :\n0.5 0.5", "line 14: found 2 numbers where 3"),
        (HEAD + "T: x 0 : a :\n-1 1 1", "line 14: -1 is outside"),
        (HEAD + "R: * : * : * : * : nan", "line 14: 'nan' is not a number"),
        (HEAD + "Z: 1", "line 14: expected T:, O: or R:"),
        (TEXT.encode("utf-16"), "line 1 is not UTF-8"),
        (gzip.compress(TEXT.encode())[:-20], "cannot be read"),
    ],
    ids=range(14),
)
def test_a_malformed_file_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read_model(written("bad.dpomdp", text))


PIECES = re.findall(r"\s+|[^\s]+", TEXT[TEXT.index("agents") :])
JUNK = [
    "",
    ":",
    "*",
    "\n",
    '"',
    "0",
    "1",
    "7",
    "-1",
    "1e999",
    "٣",
    "identity",
    "uniform",
    "R:",
    "#",
]


@settings(max_examples=600)
@given(
    st.lists(
        st.tuples(st.integers(0, len(PIECES) - 1), st.sampled_from(JUNK + PIECES) | st.text()),
        min_size=1,
        max_size=3,
    )
)
def test_any_damage_gives_a_sound_model_or_a_line_number(edits):
    pieces = list(PIECES)
    for place, junk in edits:
        pieces[place] = junk
    try:
        model = parse_model("".join(pieces))
    except BadInput as error:
        assert re.match(r"line \d+: \S", str(error))
    else:
        for table in (model.start, model.transitions, model.emissions):
            assert table.min() >= 0 and np.allclose(table.sum(axis=-1), 1)
        assert np.isfinite(model.rewards).all()


@pytest.mark.parametrize(("name", "bound"), [("boxPushingUAI07", 242.24), ("Mars", 29.16)])
def test_the_full_sight_bound_is_the_known_one(name, bound):
    file = shared_file(f"dpomdp/{name}.dpomdp")
    world = plan_for(f"world.name=dpomdp world.file={file} world.discount=0.9").world
    assert world.full_sight_bound() == pytest.approx(bound, abs=0.005)


@pytest.mark.parametrize("horizon", [1, 3, None])
def test_solve_gives_a_bound_that_matches_brute_force(horizon):
    settings = ON_RELAY + f" world.horizon={horizon}" * bool(horizon)
    world = plan_for(settings).world
    model, values = world.problem, np.zeros(len(world.problem.states))
    for _ in range(horizon or 400):
        values = (model.rewards + world.layout.discount * model.transitions @ values).max(axis=0)
    solved = in_this_process("solve", *sets(settings))
    assert solved == {"bound": pytest.approx(model.start @ values), "agents": 2}
    assert train(Path("run"), f"{settings} learner.name=random")["bound"] == solved["bound"]
