"""Compiled loops that pick out the agents in a roster. Empty slots add nothing and read as zero."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.bitpack import Bytes
from nearsight.kernels import Floats, Integers, inline, kernel
from nearsight.view import NOBODY, AnyStates, Ids, per_copy
from nearsight.world import Rewards

FEW_AGENTS = 16
"""Up to this many, a vectorised pass over each agent's row beats a look-up for each copy."""


@inline
def _pick(values: NDArray[Any], seen: Ids, slot: int, everyone: AnyStates, variable: int) -> None:
    """Fill `values` with one variable of whoever is in that slot in each copy."""
    who = seen[slot]
    values[:] = 0
    if len(who) < len(values):  # All copies have the same agent here.
        theirs = everyone[max(who[0], 0), variable]
        for copy in range(0 if who[0] == NOBODY else len(values)):
            values[copy] = theirs[copy]
    elif len(everyone) <= FEW_AGENTS:
        for agent in range(len(everyone)):
            theirs, wanted = everyone[agent, variable], np.int16(agent)
            for copy in range(len(values)):
                old, new = values[copy], theirs[copy]
                values[copy] = new if who[copy] == wanted else old
    else:
        for copy in range(len(values)):
            value = everyone[np.uint64(max(who[copy], 0)), variable, copy]
            values[copy] = values[copy] if who[copy] == NOBODY else value


@kernel
def gather(seen: Ids, states: AnyStates, periods: Integers) -> AnyStates:
    """`periods` is zero, except for relative variables: their size, or -1 if they are real."""
    _, variables, copies = states.shape
    view = np.empty((len(seen), variables, copies), states.dtype)
    for slot in range(len(seen)):
        for variable in range(variables):
            values, period = view[slot, variable], np.int32(periods[variable])
            _pick(values, seen, slot, states, variable)
            if not period:
                continue
            own, who = states[seen[0, 0], variable], per_copy(seen[slot], copies)
            if period < 0:
                values -= own
            for copy in range(copies if period > 0 else 0):
                value = np.int32(np.int32(values[copy]) - np.int32(own[copy]))
                values[copy] = np.int32(value + period) if value < 0 else value
            for copy in range(copies):
                values[copy] = 0 if who[copy] == NOBODY else values[copy]
    return view


@kernel
def sum_over(seen: Ids, rewards: Bytes) -> tuple[NDArray[np.uint8], int]:
    """For a roster that all copies share: the sums, and how many were summed."""
    sums, count = np.zeros(rewards.shape[1], np.uint8), 0
    for agent in seen[:, 0]:
        if agent != NOBODY:
            theirs = rewards[agent]
            for copy in range(len(sums)):
                sums[copy] += theirs[copy]
            count += 1
    return sums, count


@kernel
def mean_over(seen: Ids, rewards: Rewards) -> Floats:
    """Summed in double precision, so that the order of the slots does not show in the result."""
    copies = rewards.shape[1]
    total, count = np.zeros(copies, np.float64), np.zeros(copies, np.float32)
    reward, by_agent = np.empty(copies, rewards.dtype), rewards.reshape(len(rewards), 1, copies)
    for slot in range(len(seen)):
        _pick(reward, seen, slot, by_agent, 0)
        who = per_copy(seen[slot], copies)
        for copy in range(copies):
            total[copy] += reward[copy]
            count[copy] += np.float32(who[copy] != NOBODY)
    means = np.empty(copies, np.float32)
    for copy in range(copies):
        means[copy] = np.float32(total[copy]) / count[copy]
    return means
