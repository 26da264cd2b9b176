"""64-bit keys for views and joint actions, however many agents they hold.

A key is a sum over slots, so their order does not matter, and the key of a narrower view is the
same sum without the far slots.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from nearsight.draws import scramble
from nearsight.kernels import Keys, kernel, reads
from nearsight.specs import Sight
from nearsight.view import NOBODY, Distances, Ids, Joint, JointActions, States, View, per_copy

SlotKeys = Annotated[NDArray[np.uint64], reads(np.uint64, 2)]


def slot_keys(view: View, distance: int, relative: bool) -> SlotKeys:
    """A key for who is in each slot and in what state, or zero for none within `distance`."""
    return _slot_keys(view.roster.agents, view.roster.distances, view.states, distance, relative)


def state_keys(view: View, sight: Sight, relative: bool) -> Keys:
    keys: Keys = slot_keys(view, sight.states, relative).sum(axis=0)
    return keys


def entry_keys(view: View, joint: Joint, sight: Sight, relative: bool) -> Keys:
    slots, actors = slot_keys(view, sight.states, relative), joint.roster
    return _with_actions(slots, actors.agents, actors.distances, joint.actions, sight.actions)


@kernel
def _slot_keys(
    agents: Ids, distances: Distances, states: States, distance: int, relative: bool
) -> SlotKeys:
    slots, variables, copies = states.shape
    keys = np.empty((slots, copies), np.uint64)
    for slot in range(slots):
        key, who, how_far = keys[slot], per_copy(agents[slot], copies), distances[slot]
        for copy in range(copies):
            key[copy] = 1 + (slot > 0) if relative else 1 + who[copy]
        for variable in range(variables):
            values = states[slot, variable]
            for copy in range(copies):
                key[copy] = key[copy] * np.uint64(0xD1342543DE82EF95) + values[copy]
        far = per_copy(how_far, copies)
        for copy in range(copies):
            seen = (who[copy] != NOBODY) & (far[copy] <= distance)
            key[copy] = scramble(key[copy]) if seen else np.uint64(0)
    return keys


@kernel
def _with_actions(
    slots: SlotKeys, agents: Ids, distances: Distances, actions: JointActions, distance: int
) -> Keys:
    copies = slots.shape[1]
    keys = np.zeros(copies, np.uint64)
    for slot in range(len(slots)):
        keys += slots[slot]
    unseen = np.zeros(copies, np.uint64)
    for slot in range(len(actions)):
        who, far = per_copy(agents[slot], copies), per_copy(distances[slot], copies)
        state, action = slots[slot] if slot < len(slots) else unseen, actions[slot]
        for copy in range(copies):
            # An agent whose action is seen, but not its state, goes by its id.
            actor = state[copy] if state[copy] else np.uint64(who[copy]) << np.uint64(16)
            seen = (who[copy] != NOBODY) & (far[copy] <= distance)
            part = scramble(actor + action[copy] + np.uint64(1))
            keys[copy] += part if seen else np.uint64(0)
    return keys
