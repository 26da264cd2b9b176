"""Relays mail between agents: only within reach, and through the model of the links."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from environment_server.plan import Plan
from environment_server.rounds import AgentFault
from environment_server.tracing.writer import Delivery
from environment_server.views import Visibility
from nearsight.errors import BadInput
from nearsight.kernels import Flags
from nearsight.protocol.letters import ITEM_BYTES
from nearsight.protocol.messages import PackedLetter, Post
from nearsight.settings.validation import suggest
from nearsight.view import NOBODY, Roster

MOST_ROUNDS_PER_TICK = 10_000

Where = Flags | bool
"""Some of the copies. True is all of them and False is none, which spares most mail any arrays."""


class InTransit(NamedTuple):
    letter: PackedLetter | None
    """None if it arrives in no copy."""
    delivery: Delivery


class MailRouter:
    """For one batch of one episode. Nothing outlives it, so checkpoints hold no mail."""

    def __init__(self, plan: Plan, copies: int, step: int, place: tuple[object, ...]) -> None:
        self._plan, self._settings, self._place = plan, plan.experiment.mail, place
        self._copies = copies
        self._rosters: Sequence[Roster] = ()
        self._reach: list[dict[int, Where]] = []
        self._reaches_all = self._settings.distance == "all"
        self._step = step
        self._spent: defaultdict[int, np.typing.NDArray[np.int64]] = defaultdict(
            lambda: np.zeros(copies, np.int64)
        )
        self._tick, self._round = -1, 0
        self._due: defaultdict[tuple[int, int], list[InTransit]] = defaultdict(list)

    @functools.cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._plan.seed("mail", *self._place))

    def deliver(
        self, posts: list[Post], visibility: Visibility, tick: int, over: bool
    ) -> tuple[list[list[PackedLetter]], list[Delivery]]:
        """Each agent's inbox for this round, and what became of each letter that it settles."""
        self._tick, self._round = tick, self._round + 1 if tick == self._tick else 0
        if self._round == MOST_ROUNDS_PER_TICK:
            raise AgentFault(0, f"it talked {MOST_ROUNDS_PER_TICK} times without acting")
        # Between episodes everyone waits for the mail, so it is not late.
        delay = 0 if over else self._settings.delay
        cuts = [
            side
            for side, cut in zip(self._sides, self._settings.partitions, strict=True)
            if self._step in range(*cut.steps) and tick in range(*cut.ticks)
        ]
        if visibility.mail is not self._rosters:
            self._rosters, self._reach = visibility.mail, list(map(self._in_reach, visibility.mail))
        due = self._due[tick + delay, self._round]
        for sender, post in enumerate(posts):
            for receiver, letter, in_reach in self._addressed(sender, post):
                cut_off = bool(cuts) and any((sender in s) != (receiver in s) for s in cuts)
                cut_off |= (sender, receiver) in self._plan.mail_cuts
                due.append(self._send(sender, receiver, letter, in_reach, cut_off, delay))

        inboxes: list[list[PackedLetter]] = [[] for _ in posts]
        arriving = self._due.pop((tick, self._round), [])
        for each in arriving:
            if each.letter:
                inboxes[each.delivery.receiver].append(each.letter)
        return inboxes, [each.delivery for each in arriving]

    def undelivered(self) -> list[Delivery]:
        """What is still on its way is lost when the episode ends."""
        deliveries = (each.delivery for waiting in self._due.values() for each in waiting)
        return [
            Delivery(tick, sender, receiver, 0, (delivered, lost + late, 0, refused))
            for tick, sender, receiver, _, (delivered, lost, late, refused) in deliveries
        ]

    @functools.cached_property
    def _sides(self) -> list[set[int]]:
        return partition_sides(self._plan)

    def _in_reach(self, roster: Roster) -> dict[int, Where]:
        """Whom the roster's owner can write to, and in which copies."""
        owner, others = roster.agents[0, 0], roster.agents[1:]
        if self._reaches_all:
            return {agent: True for agent in range(len(self._plan.layout.agents)) if agent != owner}
        fixed, seen = others.shape[1] == 1, np.unique(others).tolist()
        return {each: fixed or (others == each).any(axis=0) for each in seen if each != NOBODY}

    def _addressed(self, sender: int, post: Post) -> Iterator[tuple[int, PackedLetter, Where]]:
        """Each receiver and its letter, with the copies in which it is in reach."""
        agents, copies, reach = len(self._reach), self._copies, self._reach[sender]
        if len({letter.agent for letter in post.letters}) < len(post.letters):
            raise AgentFault(sender, "it posted two letters to one address in one round")
        for letter in post.letters:
            if len(letter.data) != letter.numbers * copies * ITEM_BYTES[letter.dtype]:
                raise AgentFault(sender, "a letter's size does not match its shape")
            if letter.agent == sender or (letter.agent or 0) >= agents:
                raise AgentFault(
                    sender, f"it wrote to {letter.agent}, which is no other agent's id"
                )
            for receiver in reach if letter.agent is None else [letter.agent]:
                yield receiver, letter, reach.get(receiver, False)

    def _send(
        self,
        sender: int,
        receiver: int,
        letter: PackedLetter,
        in_reach: Where,
        cut_off: bool,
        delay: int,
    ) -> InTransit:
        copies, settings, accepted = self._copies, self._settings, in_reach
        if settings.budget is not None:
            cost, spent = len(letter.data) // copies, self._spent[sender]
            accepted = in_reach & (spent + cost <= settings.budget * (self._tick + 1))
            spent += cost * accepted
        arrived = accepted & (not cut_off)
        if settings.loss:
            arrived = arrived & (self._rng.random(copies, np.float32) >= settings.loss)

        offered = self._count(in_reach) if letter.agent is None else copies
        sent, count = self._count(accepted), self._count(arrived)
        data, marks = letter.data if count else b"", None
        if 0 < count < copies:
            data = np.frombuffer(data, letter.dtype).reshape(-1, copies)[:, arrived].tobytes()
            marks = np.asarray(arrived).tobytes()
        on_time, late = (0, count) if delay else (count, 0)
        counts = on_time, sent - count, late, offered - sent
        delivered = PackedLetter(sender, letter.dtype, letter.numbers, data, marks, delay)
        delivery = Delivery(self._tick, sender, receiver, len(data), counts)
        return InTransit(delivered if count else None, delivery)

    def _count(self, where: Where) -> int:
        return self._copies * where if isinstance(where, bool) else int(np.count_nonzero(where))


def partition_sides(plan: Plan) -> list[set[int]]:
    """The ids on the listed side of each partition."""
    names, sides = list(plan.layout.agents), []
    for partition in plan.experiment.mail.partitions:
        for name in set(map(str, partition.agents)) - set(names):
            raise BadInput(
                f"mail.partitions: there is no agent {name!r}. {suggest(name, names[:50])}"
            )
        if partition.steps[0] >= partition.steps[1] or partition.ticks[0] >= partition.ticks[1]:
            raise BadInput("mail.partitions: steps and ticks are [from, until], with from < until.")
        sides.append({names.index(str(name)) for name in partition.agents})
    return sides
