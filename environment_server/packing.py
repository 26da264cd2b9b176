"""Packs the parts of a view as they travel. It is told whom to include, and decides nothing."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from environment_server.gathering import gather, mean_over, sum_over
from nearsight.protocol.bitpack import BitPacker
from nearsight.protocol.messages import PackedRoster, WholeReward
from nearsight.specs import Variable
from nearsight.view import Ids, Roster, States
from nearsight.world import Rewards


class RowPacker:
    """For an array of [agent, variable, copy]: states, or actions."""

    def __init__(self, name: str, variables: Sequence[Variable], copies: int, moving: bool) -> None:
        self._bits = BitPacker(name, [each.size for each in variables], copies)
        self._periods = np.array([each.size if each.relative else 0 for each in variables])
        self._same_for_every_reader = not moving and not self._periods.any()

    def selector(self, everyone: States) -> Callable[[Roster], bytes]:
        """A function from a roster to the packed rows of the agents in it, and of no others."""
        agents, _, copies = everyone.shape
        if self._same_for_every_reader:  # Then each agent's rows need packing only once.
            packed = self._bits.pack(everyone.reshape(-1, copies)).reshape(agents, -1)
            rows = [each.tobytes() for each in packed]
            return lambda roster: b"".join([rows[seen] for seen in roster.agents.ravel().tolist()])

        def gathered(roster: Roster) -> bytes:
            seen = gather(roster.agents, everyone, self._periods)
            return self._bits.pack(seen.reshape(-1, copies)).tobytes()

        return gathered


class RewardPacker:
    def __init__(self, highest_reward: float, copies: int) -> None:
        self._highest = int(highest_reward)
        self._bits = functools.cache(lambda size: BitPacker("reward", [size], copies))

    def mean(self, rewards: Rewards, over: Ids) -> bytes | WholeReward:
        """Small whole numbers travel as their sum, which takes only a few bits."""
        size = len(over) * self._highest + 1
        if rewards.itemsize == 1 and over.shape[1] == 1 and size <= 256:
            sums, count = sum_over(over, rewards)
            return WholeReward(self._bits(size).pack(sums).tobytes(), size, count)
        return mean_over(over, rewards).tobytes()


def pack_roster(roster: Roster) -> PackedRoster:
    return PackedRoster(len(roster), roster.agents.tobytes(), roster.distances.tobytes())
