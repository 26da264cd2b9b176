"""Packs the parts of a view as they travel. It is told whom to include, and decides nothing."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from environment_server.gathering import mean_over, sum_over
from nearsight.bitpack import BitPacker, SmallInts
from nearsight.protocol.messages import PackedRoster, WholeReward
from nearsight.protocol.rows import packer_for
from nearsight.specs import Variable
from nearsight.view import AnyStates, Ids, Roster
from nearsight.world import Rewards


class RowPacker:
    """Packs arrays of [agent, variable, copy]: states, or actions."""

    def __init__(self, name: str, variables: Sequence[Variable], copies: int) -> None:
        self._rows = packer_for(name, variables, copies)
        self.periods = np.array([(each.size or -1) * each.relative for each in variables])
        """As `gather` takes them."""

    def together(self, values: AnyStates) -> bytes:
        return self._rows.pack(values.reshape(-1, values.shape[2])).tobytes()

    def by_agent(self, values: AnyStates) -> list[memoryview]:
        """The rows of each agent."""
        packed = self._rows.pack(values.reshape(-1, values.shape[2]))
        whole, size = packed.data.cast("B"), packed.nbytes // len(values)
        return [whole[start : start + size] for start in range(0, len(whole), size)]


class RewardPacker:
    def __init__(self, highest_reward: float, copies: int) -> None:
        self._highest = int(highest_reward)
        self._bits = functools.cache(lambda size: BitPacker("reward", [size], copies))

    def means(self, rewards: Rewards) -> Callable[[Ids], bytes | WholeReward]:
        """For any agents, their mean reward. Small whole numbers travel as their sum.

        That takes only a few bits. The rewards are packed first, and many are then added at once.
        """
        packed: dict[int, SmallInts] = {}

        def mean(over: Ids) -> bytes | WholeReward:
            size = len(over) * self._highest + 1
            if rewards.itemsize > 1 or over.shape[1] > 1 or size > 256:
                return mean_over(over, rewards).tobytes()
            packer = self._bits(size)
            if packer.bits not in packed:
                packed[packer.bits] = packer.pack(rewards)
            sums, count = sum_over(over, packed[packer.bits])
            return WholeReward(sums.tobytes(), size, count)

        return mean


def pack_roster(roster: Roster) -> PackedRoster:
    return PackedRoster(len(roster), roster.agents.tobytes(), roster.distances.tobytes())
