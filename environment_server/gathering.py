"""Compiled loops that pick out the agents in a roster. Empty slots add nothing and read as zero."""

import numpy as np

from nearsight.kernels import Floats, Integers, kernel
from nearsight.protocol.bitpack import Bytes
from nearsight.view import NOBODY, AnyStates, Ids
from nearsight.world import Rewards


@kernel
def gather(seen: Ids, states: AnyStates, periods: Integers) -> AnyStates:
    """`periods` is zero, except for relative variables: their size, or -1 if they are real."""
    _, variables, copies = states.shape
    view, flat = np.empty((len(seen), variables, copies), states.dtype), states.ravel()
    sources = np.empty(copies, np.uint64)
    for slot in range(len(seen)):
        who = seen[slot] if seen.shape[1] == copies else np.full(copies, seen[slot, 0])
        for copy in range(copies):
            sources[copy] = max(who[copy], 0) * variables * copies + copy
        for variable in range(variables):
            values, period, shifted = (
                view[slot, variable],
                periods[variable],
                flat[variable * copies :],
            )
            for copy in range(copies):
                values[copy] = shifted[sources[copy]]
            own = states[seen[0, 0], variable]
            if period < 0:
                values -= own
            for copy in range(copies if period > 0 else 0):
                value = np.int32(values[copy]) - np.int32(own[copy])
                values[copy] = np.int32(value + period) if value < 0 else value
            for copy in range(copies):
                values[copy] = 0 if who[copy] == NOBODY else values[copy]
    return view


@kernel
def sum_over(seen: Ids, rewards: Bytes) -> tuple[Bytes, int]:
    """For a roster that all copies share: the sums as one row, and how many were summed."""
    sums, count = np.zeros((1, rewards.shape[1]), np.uint8), 0
    for agent in seen[:, 0]:
        if agent != NOBODY:
            total, theirs = sums[0], rewards[agent]
            for copy in range(len(total)):
                total[copy] += theirs[copy]
            count += 1
    return sums, count


@kernel
def mean_over(seen: Ids, rewards: Rewards) -> Floats:
    """Summed in double precision, so that the order of the slots does not show in the result."""
    copies = rewards.shape[1]
    total, count = np.zeros(copies, np.float64), np.zeros(copies, np.float32)
    for slot in range(len(seen)):
        who = seen[slot] if seen.shape[1] == copies else np.full(copies, seen[slot, 0])
        for copy in range(copies):
            reward = np.float64(rewards[np.uint64(max(who[copy], 0)), np.uint64(copy)])
            total[copy] += 0.0 if who[copy] == NOBODY else reward
            count[copy] += np.float32(who[copy] != NOBODY)
    return total.astype(np.float32) / count
