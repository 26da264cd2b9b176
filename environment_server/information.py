"""Counts the bits about other agents that each agent receives. docs/run-folder.md defines them.

These are properties of the task and the policy. Unlike bytes on the wire, they do not depend on
framing, or on how many copies share a message.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from environment_server.plan import Plan
from environment_server.tracing.writer import Delivery
from environment_server.views import Visibility
from nearsight.kernels import Flags, kernel, reads
from nearsight.specs import REAL_BITS, action_variables
from nearsight.view import NOBODY, Ids, Roster
from nearsight.world import Layout

ACTING = ("sight", "mail")
TRAINING = (*ACTING, "actions", "rewards")

Bits = Annotated[NDArray[np.float64], reads(np.float64, 1)]
Mask = NDArray[np.bool_]


class Information(BaseModel):
    """Totals for each agent."""

    decisions: list[float] = Field(default_factory=list)
    bits: dict[str, list[float]] = Field(default_factory=dict)

    def add(self, other: "Information") -> None:
        self.decisions = np.add(self.decisions or 0, other.decisions).tolist()
        for kind, bits in other.bits.items():
            self.bits[kind] = np.add(self.bits.get(kind, 0), bits).tolist()

    def per_decision(self, kinds: Sequence[str]) -> dict[str, float]:
        """The mean over the agents that made any decision."""
        decisions = np.array(self.decisions)
        if not (decided := decisions > 0).any():
            return dict.fromkeys(kinds, 0.0)
        rates = {kind: np.array(self.bits[kind])[decided] / decisions[decided] for kind in kinds}
        return {kind: round(float(each.mean()), 9) for kind, each in rates.items()}


class InformationMeter:
    """For one batch of one episode."""

    def __init__(self, plan: Plan, copies: int, learning: bool) -> None:
        layout, agents = plan.layout, len(plan.layout.agents)
        self._plan, self._copies, self._learning = plan, copies, learning
        self._state_bits = layout.has_variable @ np.array([float(v.bits) for v in layout.variables])
        actions = map(action_variables, layout.actions)
        self._action_bits = np.array([sum(v.bits for v in own) for own in actions], np.float64)
        self._decisions, self._mail = np.zeros(agents), [0] * agents
        self._bits = np.zeros((3, agents))
        self._everywhere = np.ones((agents, copies), np.bool_)
        self._plain_ticks, self._plain_bits = 0, np.zeros((3, agents))

    def count_tick(self, then: Visibility, finished: Mask | None, whole_rewards: bool) -> None:
        """Count the view that was acted on, and the actions and the reward that followed."""
        deciding = then.truth.deciding
        if deciding is None and not (self._plan.neighbourhood.moving or self._plan.misses):
            if not self._plain_ticks:  # Every such tick costs the same.
                self._plain_bits = self._tick_bits(then, self._everywhere, whole_rewards)
            self._plain_ticks += 1
            return
        running = self._everywhere if finished is None else ~finished
        self._bits += self._tick_bits(then, running, whole_rewards)
        self._decisions += self._copies if deciding is None else np.count_nonzero(deciding, axis=1)

    def count_mail(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            self._mail[delivery.receiver] += 8 * delivery.bytes

    def totals(self) -> Information:
        sight, actions, rewards = (self._bits + self._plain_ticks * self._plain_bits).tolist()
        return Information(
            decisions=(self._decisions + self._plain_ticks * self._copies).tolist(),
            bits=dict(zip(TRAINING, (sight, self._mail, actions, rewards), strict=True)),
        )

    def _tick_bits(self, then: Visibility, running: Mask, whole_rewards: bool) -> Bits:
        bits = np.zeros_like(self._bits)
        if then.shown:
            seen = zip(then.states, then.shown, running, strict=True)
            bits[0] = [bits_shown(self._plan.layout, *each).sum() for each in seen]
        else:
            bits[0] = _over_others(then.states, self._state_bits, running)
        if not self._learning:
            return bits
        bits[1] = _over_others(then.actions, self._action_bits, running)
        # A mean of k whole rewards can take k × highest + 1 values. One's own reward is free.
        averaged = np.arange(len(running) + 1)
        highest = int(self._plan.layout.reward_range[1])
        values = averaged * highest + 1 if whole_rewards else np.full(len(averaged), 2.0**REAL_BITS)
        costs = np.log2(values)
        costs[:2] = 0
        match self._plan.experiment.view.reward:
            case "global":
                bits[2] = costs[-1] * np.count_nonzero(running, axis=1)
            case "partial":
                pairs = zip(then.rewards, running, strict=True)
                bits[2] = [_by_roster_size(roster.agents, costs, where) for roster, where in pairs]
        return bits


def bits_shown(layout: Layout, roster: Roster, shown: Mask | None, running: Mask) -> Bits:
    """One agent's bits about others, as [slot, variable, copy] or summed into one column."""
    owned = layout.has_variable[roster.agents].swapaxes(1, 2) & (roster.agents != NOBODY)[:, None]
    owned[0] = False
    counted = owned if shown is None else owned & shown
    copies = running if counted.shape[2] > 1 else np.count_nonzero(running)
    return np.asarray(counted * copies * np.array([[each.bits] for each in layout.variables]))


def _over_others(rosters: Sequence[Roster], bits: Bits, running: Mask) -> list[float]:
    pairs = zip(rosters, running, strict=True)
    return [_sum_over_others(roster.agents, bits, where) for roster, where in pairs]


@kernel
def _sum_over_others(roster: Ids, bits: Bits, running: Flags) -> float:
    if roster.shape[1] < len(running):  # One column stands for all copies.
        return float(bits[roster[1:, 0]].sum() * np.count_nonzero(running))
    alike, total = bits.min() == bits.max(), 0.0
    for slot in range(1, len(roster)):
        seen, count = roster[slot], 0
        for copy in range(len(running)):
            count += running[copy] & (seen[copy] != NOBODY)
        total += count * bits[0]
        for copy in range(0 if alike else len(running)):
            if running[copy] and seen[copy] != NOBODY:
                total += bits[seen[copy]] - bits[0]
    return total


@kernel
def _by_roster_size(roster: Ids, costs: Bits, running: Flags) -> float:
    """Σ over running copies of costs[the number of agents in the roster]."""
    if roster.shape[1] < len(running):
        return float(costs[len(roster)] * np.count_nonzero(running))
    total = 0.0
    for slot in range(1, len(roster)):  # Empty slots come last, so each full one adds a step.
        seen, count = roster[slot], 0
        for copy in range(len(running)):
            count += running[copy] & (seen[copy] != NOBODY)
        total += count * (costs[slot + 1] - costs[slot])
    return total
