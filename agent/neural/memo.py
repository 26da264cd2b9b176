"""Spares a network the views that it has met before, once its policy no longer changes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.tables.fingerprints import slot_keys
from agent.tables.key_index import ABSENT, KeyIndex
from nearsight.specs import EVERYONE, Brief
from nearsight.view import View

Policy = Callable[[View], NDArray[Any]]
MOST_VIEWS = 2**15


def memoised(policy: Policy, brief: Brief) -> Policy:
    """For one episode of a deterministic policy. It helps where views recur."""
    if brief.has_real_values or brief.moving:
        return policy
    index, known = KeyIndex(MOST_VIEWS), np.zeros(MOST_VIEWS + 1, np.uint8)

    def choose(view: View) -> NDArray[Any]:
        if view.allowed is not None:
            return policy(view)
        first_new = index.count
        numbers = index.add(slot_keys(view, EVERYONE, relative=False).sum(axis=0))
        actions = known.take(numbers)
        if len(new := np.flatnonzero((numbers >= first_new) | (numbers == ABSENT))):
            known[numbers[new]] = actions[new] = policy(view.select(new))
        return actions

    return choose
