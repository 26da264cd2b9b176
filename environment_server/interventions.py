"""Watches or tampers with an evaluation, to learn what each flow of information is worth."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.information import bits_shown
from environment_server.plan import Plan
from environment_server.scope import MAIL, Flow
from environment_server.views import Visibility
from environment_server.withholding import sources_in
from nearsight.kernels import Flags
from nearsight.protocol.letters import unpack_letter
from nearsight.protocol.messages import PackedLetter
from nearsight.specs import EVERYONE
from nearsight.view import AnyStates

Inboxes = list[list[PackedLetter]]


class Intervention:
    """What an episode calls on as it goes. This one changes nothing."""

    def __init__(self, plan: Plan, copies: int) -> None:
        self._plan, self._copies = plan, copies
        self.tampering: dict[int, Callable[[AnyStates, Visibility], None]] = {}

    def inboxes(self, inboxes: Inboxes, now: Visibility) -> Inboxes:
        return inboxes

    def actions(self, tick: int, chosen: NDArray[Any], now: Visibility) -> NDArray[Any]:
        """Those that the world gets."""
        return chosen

    def _running(self, reader: int, now: Visibility) -> Flags:
        running = np.ones(self._copies, np.bool_)
        for ended in (now.truth.terminated, now.truth.truncated):
            if ended is not None:
                running &= ~ended[reader]
        return running

    def _source_of(self, sender: int, reader: int, now: Visibility) -> NDArray[Any]:
        """[copy]: the source that a letter counts under."""
        if not self._plan.neighbourhood.moving:
            return np.full(self._copies, sender)
        roster = now.mail[reader]
        return np.asarray(np.where(roster.agents == sender, roster.distances, EVERYONE).min(axis=0))


class Baseline(Intervention):
    """Notes every action, and with `census` the bits in every flow."""

    def __init__(self, plan: Plan, copies: int, census: bool) -> None:
        super().__init__(plan, copies)
        self._census = census
        self.taken: list[NDArray[Any]] = []
        self.decisions = np.zeros((len(plan.layout.agents), copies), np.int64)
        self.bits: defaultdict[Flow, float] = defaultdict(float)

    def inboxes(self, inboxes: Inboxes, now: Visibility) -> Inboxes:
        for reader, letters in enumerate(inboxes if self._census else ()):
            for packed in letters:
                letter = unpack_letter(packed, self._copies)
                sources = self._source_of(letter.sender, reader, now)[letter.arrived]
                for source, count in Counter(sources.tolist()).items():
                    self.bits[Flow(reader, source, MAIL)] += 8 * count * letter.data[:, 0].nbytes
        return inboxes

    def actions(self, tick: int, chosen: NDArray[Any], now: Visibility) -> NDArray[Any]:
        if self._census:
            self.taken.append(chosen.copy())
            self.decisions += True if now.truth.deciding is None else now.truth.deciding
            for reader in range(len(chosen)):
                self._count_sight(reader, now)
        return chosen

    def _count_sight(self, reader: int, now: Visibility) -> None:
        roster, shown = now.states[reader], now.shown[reader] if now.shown else None
        bits = bits_shown(self._plan.layout, roster, shown, self._running(reader, now))
        sources = np.broadcast_to(
            sources_in(roster, self._plan.neighbourhood.moving), bits[:, 0].shape
        )
        for variable in range(bits.shape[1]):
            by_source = np.bincount(sources.clip(min=0).ravel(), bits[:, variable].ravel())
            for source in np.flatnonzero(by_source).tolist():
                self.bits[Flow(reader, source, variable)] += by_source[source]


class Shuffle(Intervention):
    """Within each flow's block of copies, its reader gets what was meant for another copy.

    That keeps the flow's distribution and destroys its meaning. With `following`, the world takes
    the baseline's actions, so each decision is compared in the very state that the baseline met.
    """

    def __init__(
        self,
        plan: Plan,
        copies: int,
        blocks: Mapping[Flow, slice],
        seed: int,
        following: Baseline | None = None,
    ) -> None:
        super().__init__(plan, copies)
        self._rng, self._following = np.random.default_rng(seed), following
        self._of_mail = defaultdict[int, list[tuple[Flow, slice]]](list)
        of_sight = defaultdict[int, list[tuple[Flow, slice]]](list)
        for flow, block in blocks.items():
            (self._of_mail if flow.variable == MAIL else of_sight)[flow.reader].append(
                (flow, block)
            )
        for reader, own in of_sight.items():
            self.tampering[reader] = functools.partial(self._states, reader, own)
        self.changed = np.zeros((len(plan.layout.agents), copies), np.int64)

    def _states(
        self, reader: int, blocks: list[tuple[Flow, slice]], states: AnyStates, now: Visibility
    ) -> None:
        sources = sources_in(now.states[reader], self._plan.neighbourhood.moving)
        running = self._running(reader, now)
        for flow, block in blocks:
            holds_it = (sources if sources.shape[1] == 1 else sources[:, block]) == flow.source
            if len(found := np.flatnonzero(holds_it.any(axis=1))):
                slots = slice(found[0], found[-1] + 1)
                where = holds_it[slots] & running[block]
                self._rotate(states[None, slots, flow.variable, block], where)

    def inboxes(self, inboxes: Inboxes, now: Visibility) -> Inboxes:
        for reader, blocks in self._of_mail.items():
            running = self._running(reader, now)
            for place, packed in enumerate(inboxes[reader]):
                letter = unpack_letter(packed, self._copies)
                data, sources = letter.data.copy(), self._source_of(letter.sender, reader, now)
                for flow, block in blocks:
                    where = (sources == flow.source) & letter.arrived & running
                    self._rotate(data[:, block], where[block])
                inboxes[reader][place] = replace(packed, data=data[:, letter.arrived].tobytes())
        return inboxes

    def actions(self, tick: int, chosen: NDArray[Any], now: Visibility) -> NDArray[Any]:
        if not self._following or tick >= len(self._following.taken):
            return chosen
        taken = self._following.taken[tick]
        differ = (chosen != taken).reshape(len(chosen), -1, self._copies).any(axis=1)
        self.changed += differ if now.truth.deciding is None else differ & now.truth.deciding
        return taken.copy()

    def _rotate(self, values: NDArray[Any], where: NDArray[np.bool_]) -> None:
        """Move the chosen entries of [number, ...] round by a random step, so that none stays."""
        if (count := np.count_nonzero(where)) > 1:
            chosen = slice(None) if count == where.size else where  # A mask is ten times slower.
            old = values[:, chosen]
            moved = np.roll(old.reshape(len(old), -1), self._rng.integers(1, count), axis=1)
            values[:, chosen] = moved.reshape(old.shape)
