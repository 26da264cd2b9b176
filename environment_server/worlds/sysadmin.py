"""SysAdmin: machines run jobs, fall sick, infect their neighbours, and can be rebooted."""

import itertools
from typing import Annotated, Any, Literal, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from environment_server.worlds.networks import NetworkSettings
from nearsight.draws import block_of_bits, fresh_key, uniform
from nearsight.kernels import BLOCK, Integers, Key, inline, kernel, reads, writes
from nearsight.settings.validation import Probability
from nearsight.specs import Variable
from nearsight.view import JointActions
from nearsight.world import Layout, LocalModel, Rewards, State, World

GOOD, FAULTY, DEAD = range(3)
IDLE, LOADED, SUCCESS = range(3)


class Probabilities(NamedTuple):
    fail: Any
    faulty_bonus: Any
    die: Any
    dead_bonus: Any
    job_arrives: Any
    done_if_good: Any
    done_if_faulty: Any


PRESETS = {
    "contagious": Probabilities(0.1, 0.8, 0.05, 0.9, 0.3, 0.2, 0.1),
    "ai-toolbox": Probabilities(0.1, 0.2, 0.3, 0.4, 0.4, 0.4, 0.3),
}
NEVER = np.float32(0)


# These four functions are the rules. The simulator and the exact model both call them.


@inline
def contagion(status: int, probabilities: Probabilities) -> Any:
    bonus = probabilities.faulty_bonus if status == FAULTY else probabilities.dead_bonus
    return NEVER if status == GOOD else bonus


@inline
def worsening_probability(status: int, mean_contagion: Any, probabilities: Probabilities) -> Any:
    risk = mean_contagion + (probabilities.fail if status == GOOD else probabilities.die)
    return NEVER if status == DEAD else risk


@inline
def progress_probability(status: int, load: int, probabilities: Probabilities) -> Any:
    done = probabilities.done_if_good if status == GOOD else probabilities.done_if_faulty
    return probabilities.job_arrives if load == IDLE else done


@inline
def advance(
    status: int, load: int, reboot: int, worsens: bool, progresses: bool
) -> tuple[Any, Any]:
    keeps_job = (reboot == 0) & (status != DEAD) & (load != SUCCESS)
    new_status = np.uint8(GOOD) if reboot else np.uint8(status + worsens)
    return new_status, np.uint8(load + progresses) if keeps_job else np.uint8(IDLE)


class SysAdmin(World):
    class Settings(NetworkSettings):
        preset: Literal["contagious", "ai-toolbox"] = "contagious"
        discount: Annotated[float, Field(ge=0, lt=1)] = 0.95
        fail: Probability | None = None
        faulty_bonus: Probability | None = None
        die: Probability | None = None
        dead_bonus: Probability | None = None
        job_arrives: Probability | None = None
        done_if_good: Probability | None = None
        done_if_faulty: Probability | None = None

    def __init__(self, settings: Settings) -> None:
        names, influence = settings.network()
        given = settings.model_dump(include=set(Probabilities._fields), exclude_none=True)
        self._probabilities = PRESETS[settings.preset]._replace(**given)
        self._single_precision = Probabilities(*map(np.float32, self._probabilities))
        self._parents = [sorted(influence.predecessors(machine)) for machine in range(len(names))]
        self._all_parents = np.fromiter(itertools.chain(*self._parents), np.int64)
        self._first_parent = np.cumsum([0, *map(len, self._parents)])
        self.layout = Layout(
            agents=names,
            variables=(
                Variable.of("status", "good", "faulty", "dead"),
                Variable.of("load", "idle", "loaded", "success"),
            ),
            actions=[("wait", "reboot")] * len(names),
            discount=settings.discount,
            reward_range=(0, 1),
            graph=influence.to_undirected(),
        )

    def defaults(self, learner: str) -> dict[str, Any]:
        return {"training.steps": 50_000_000}

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        return State(np.zeros((len(self._parents), 2, copies), np.uint8))

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        machines, rewards = np.empty_like(state.variables), np.empty_like(actions)
        before = state.variables, actions, self._first_parent, self._all_parents
        arguments = *before, self._single_precision, fresh_key(rng), machines, rewards
        self.workers.split(_step, len(machines), 0.4 * actions.shape[1], *arguments)
        return State(machines), rewards

    def model(self) -> list[LocalModel]:
        statuses = [state // 3 for state in range(9)]
        return [LocalModel(np.eye(9)[0], statuses, each, self._rule) for each in self._parents]

    def _rule(
        self, state: int, reboot: int, parents: tuple[int, ...]
    ) -> tuple[NDArray[np.float64], float]:
        status, load = divmod(state, 3)
        probabilities = self._probabilities
        sickness = [float(_python(contagion)(parent, probabilities)) for parent in parents]
        mean_contagion = sum(sickness) / len(sickness) if sickness else 0.0
        worsen = min(
            1.0, float(_python(worsening_probability)(status, mean_contagion, probabilities))
        )
        progress = _python(progress_probability)(status, load, probabilities)
        after = np.zeros((3, 3))
        for worsens, progresses in itertools.product((False, True), repeat=2):
            probability = (worsen if worsens else 1 - worsen) * (
                progress if progresses else 1 - progress
            )
            if probability:
                after[_python(advance)(status, load, reboot, worsens, progresses)] += probability
        return after.ravel(), after[:, SUCCESS].sum()


def _python(rule: Any) -> Any:
    """The uncompiled rule, which keeps double precision and needs no compiling."""
    return rule.py_func


@kernel
def _step(
    machines: Annotated[NDArray[Any], reads(np.uint8, 3)],
    reboots: JointActions,
    first_parent: Integers,
    parents: Integers,
    probabilities: Annotated[
        Probabilities, numba.types.NamedUniTuple(numba.float32, 7, Probabilities)
    ],
    key: Key,
    after: Annotated[NDArray[np.uint8], writes(np.uint8, 3)],
    rewards: Annotated[NDArray[np.uint8], writes(np.uint8, 2)],
    first: int,
    stop: int,
) -> None:
    copies = machines.shape[2]
    exposure = np.empty(BLOCK, np.float32)
    worsens, progresses = np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.uint8)
    for machine in range(first, stop):
        influences = parents[first_parent[machine] : first_parent[machine + 1]]
        per_parent = np.float32(1 / max(len(influences), 1))
        for start in range(0, copies, BLOCK):
            size = min(BLOCK, copies - start)
            bits = block_of_bits(key, machine * copies + start, 2 * size)
            status_bits, load_bits = bits[:size], bits[size:]
            status, load = machines[machine, 0, start:], machines[machine, 1, start:]
            exposure[:size] = 0
            for parent in influences:
                parent_status = machines[parent, 0, start:]
                for copy in range(size):
                    exposure[copy] += contagion(parent_status[copy], probabilities)
            for copy in range(size):
                mean_contagion = exposure[copy] * per_parent
                risk = worsening_probability(status[copy], mean_contagion, probabilities)
                worsens[copy] = uniform(status_bits[copy]) < risk
                progress = progress_probability(status[copy], load[copy], probabilities)
                progresses[copy] = uniform(load_bits[copy]) < progress
            new_status, new_load = after[machine, 0, start:], after[machine, 1, start:]
            reboot, reward = reboots[machine, start:], rewards[machine, start:]
            for copy in range(size):  # A separate loop over bytes uses wider vectors.
                status_after, load_after = advance(
                    status[copy], load[copy], reboot[copy], worsens[copy], progresses[copy]
                )
                new_status[copy], new_load[copy] = status_after, load_after
                reward[copy] = load_after == SUCCESS
