"""check_world and check_learner pass what is right, and name each kind of mistake."""

import pytest

import nearsight

from support.running import PLUGINS, ROOT

WORLD = (ROOT / "examples/own_world.py").read_text()
LEARNER = (ROOT / "examples/own_learner.py").read_text()
RESET = "        return State(rng.random((self.settings.villages, 1, copies)) < 0.3)"


def changed(source, name, *changes):
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    exec(source, namespace := {"__name__": "changed"})
    return namespace[name]


@pytest.mark.parametrize("world", ["sysadmin", "lookout", "highway", "wireless", "rescue"])
def test_built_in_worlds_pass(world):
    nearsight.check_world(world)


@pytest.mark.parametrize("learner", ["pja", "pairwise", "dvf", "max-plus", "actor-critic", "poem"])
def test_built_in_learners_pass(learner):
    nearsight.check_learner(learner)


WORLD_MISTAKES = {
    r"variables with shape \(6, 1\)": ("State(ill[:, None])", "State(ill)"),
    "rewards with shape": ("), rewards\n", "), rewards.T\n"),
    "health = 2, outside 0 to 1": ("State(ill[:, None])", "State(2 * ill[:, None])"),
    "health = -1": ("State(ill[:, None])", "State(-1 * ill[:, None])"),
    "health = 0.5": ("State(ill[:, None])", "State(ill[:, None] / 2)"),
    "outside its reward_range": ("(-1, 1)", "(0, 1)"),
    "rewards from nan": ("-1.0", "np.nan"),
    r"where \(State, rewards\) is needed": ("), rewards\n", ")\n"),
    "ndarray where a State is needed": ("return State(rng", "return (rng"),
    "needs a comma": ('"ill"),)', '"ill"))'),
    "reward_range is": ("(-1, 1)", "(-1, np.inf)"),
    "graph's nodes": ("cycle_graph(settings.villages)", "cycle_graph(2)"),
    "same seed gave different": ("rng.random(ill.shape)", "np.random.random(ill.shape)"),
    "two different worlds": ("discount=0.9", "discount=np.random.random()"),
    "another ran beside it": (
        *(RESET, "        self.age = 0\n" + RESET),
        *("        exposed =", "        self.age += 1\n        exposed ="),
        *("0.7, np.where", "0.7 * (self.age % 2), np.where"),
    ),
    "step changed the state": ("rewards = np", "state.variables[:, 0] = ill; rewards = np"),
    "share their random numbers": (
        *("rng.random(ill.shape)", "rng.random()"),
        *("< 0.3)", "< 0)"),
    ),
    "allowed no action": (
        *("State(ill[:, None])", "State(ill[:, None], allowed=np.stack([ill, ill], 1))"),
    ),
    "(?s)Traceback.*NameError": ("is_open, 1.0", "opened, 1.0"),
}  # fmt: skip


@pytest.mark.parametrize("cause", WORLD_MISTAKES)
def test_a_worlds_mistake_is_named(cause):
    with pytest.raises(AssertionError, match=cause):
        nearsight.check_world(changed(WORLD, "Epidemic", *WORLD_MISTAKES[cause]))


LEARNER_MISTAKES = {
    "same seed gave different": ("if episode.learning else 0", "* np.random.random()"),
    "Evaluation changed": ("if episode.learning:", "if True:"),
    "other than what was restored": ('self.weights = saved["weights"]', "pass"),
    "leaves something out": (
        *("    async def play", "    updates = 0\n\n    async def play"),
        *("        used =", "        self.updates += 1\n        used ="),
        *("self.settings.step *", "1 / self.updates *"),
    ),
    "save or restore leaves": (
        *('{"weights": self.weights}', "{}"),
        *('self.weights = saved["weights"]', "pass"),
    ),
    "two calls of play": (
        *("        view = episode.view", "        self.view = episode.view"),
        *("self.learn(view,", "self.learn(self.view,"),
        *("view, action = outcome", "self.view, action = outcome"),
    ),
}


@pytest.mark.parametrize("cause", LEARNER_MISTAKES)
def test_a_learners_mistake_is_named(cause):
    with pytest.raises(AssertionError, match=cause):
        nearsight.check_learner(changed(LEARNER, "LinearSarsa", *LEARNER_MISTAKES[cause]))


@pytest.mark.parametrize(
    ("actions", "cause"), [("action[:1]", "one integer for each"), ("action + 2", "from 0 to 1")]
)
def test_wrong_actions_raise_in_the_learner(actions, cause):
    with pytest.raises(ValueError, match=cause):
        nearsight.check_learner(changed(LEARNER, "LinearSarsa", "act(action)", f"act({actions})"))


def test_a_forbidden_action_is_caught():
    careless = changed(LEARNER, "LinearSarsa", "act(action)", "act(action * 0 + 2)")
    world = {"name": "pettingzoo", "env": f"{PLUGINS}/corridor.py:Corridor", "topology": "line"}
    with pytest.raises(AssertionError, match="not allowed"):
        nearsight.check_learner(careless, {"world": world})


def test_a_malformed_key_fails_the_learners_check():
    with pytest.raises(AssertionError, match="should be a table"):
        nearsight.check_learner("pja", {"seed": 1, "seed.x": 2})
