"""Relays mail between agents: only within reach, and through the model of the links."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from environment_server.plan import Plan
from environment_server.rounds import AgentFault
from environment_server.trace_log import Fate
from environment_server.views import Scene
from nearsight.errors import BadInput
from nearsight.kernels import Flags
from nearsight.messages import PackedLetter, Post
from nearsight.sections import suggest
from nearsight.view import NOBODY

MOST_ROUNDS_PER_TICK = 10_000


class InTransit(NamedTuple):
    letter: PackedLetter | None
    """None if it arrives in no copy."""
    fate: Fate


class PostOffice:
    """For one batch of one episode. Nothing outlives it, so checkpoints hold no mail."""

    def __init__(self, plan: Plan, copies: int, step: int, place: tuple[object, ...]) -> None:
        self._plan, self._settings, self._place = plan, plan.experiment.mail, place
        self._everywhere = np.ones(copies, np.bool_)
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
        self, posts: list[Post], scene: Scene, tick: int, over: bool
    ) -> tuple[list[list[PackedLetter]], list[Fate]]:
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
        for sender, post in enumerate(posts):
            for receiver, letter, in_reach in self._addressed(sender, post, scene):
                cut_off = any((sender in side) != (receiver in side) for side in cuts)
                sent = self._send(sender, receiver, letter, in_reach, cut_off, delay)
                self._due[tick + delay, self._round].append(sent)

        inboxes: list[list[PackedLetter]] = [[] for _ in posts]
        arriving = self._due.pop((tick, self._round), [])
        for each in arriving:
            if each.letter:
                inboxes[each.fate.receiver].append(each.letter)
        return inboxes, [each.fate for each in arriving]

    def undelivered(self) -> list[Fate]:
        """What is still on its way is lost when the episode ends."""
        fates = (each.fate for waiting in self._due.values() for each in waiting)
        return [fate._replace(bytes=0, late=0, lost=fate.lost + fate.late) for fate in fates]

    @functools.cached_property
    def _sides(self) -> list[set[int]]:
        return partition_sides(self._plan)

    def _addressed(
        self, sender: int, post: Post, scene: Scene
    ) -> Iterator[tuple[int, PackedLetter, Flags]]:
        """Each receiver and its letter, with the copies in which it is in reach."""
        agents, copies = len(scene.mail), len(self._everywhere)
        if len({letter.agent for letter in post.letters}) < len(post.letters):
            raise AgentFault(sender, "it posted two letters to one address in one round")
        for letter in post.letters:
            if len(letter.data) != letter.numbers * copies * np.dtype(letter.dtype).itemsize:
                raise AgentFault(sender, "a letter's size does not match its shape")
            if letter.agent == sender or (letter.agent or 0) >= agents:
                raise AgentFault(
                    sender, f"it wrote to {letter.agent}, which is no other agent's id"
                )
            others = scene.mail[sender].agents[1:]
            if letter.agent is not None:
                receivers = [letter.agent]
            elif self._reaches_all:
                receivers = [agent for agent in range(agents) if agent != sender]
            else:
                receivers = [agent for agent in np.unique(others).tolist() if agent != NOBODY]
            for receiver in receivers:
                near = self._reaches_all or (others == receiver).any(axis=0)
                yield receiver, letter, self._everywhere & near

    def _send(
        self,
        sender: int,
        receiver: int,
        letter: PackedLetter,
        in_reach: Flags,
        cut_off: bool,
        delay: int,
    ) -> InTransit:
        copies, accepted = len(in_reach), in_reach
        if self._settings.budget is not None:
            cost, spent = len(letter.data) // copies, self._spent[sender]
            accepted = in_reach & (spent + cost <= self._settings.budget * (self._tick + 1))
            spent += cost * accepted
        arrived = accepted & (not cut_off)
        if self._settings.loss:
            arrived &= self._rng.random(copies, np.float32) >= self._settings.loss

        offered = int(np.count_nonzero(in_reach)) if letter.agent is None else copies
        sent, count = int(np.count_nonzero(accepted)), int(np.count_nonzero(arrived))
        letter = replace(letter, agent=sender, arrived=None, late=delay)
        if count < copies:
            data = np.frombuffer(letter.data, letter.dtype).reshape(-1, copies)[:, arrived]
            letter = replace(letter, data=data.tobytes(), arrived=arrived.tobytes())
        on_time, late = (0, count) if delay else (count, 0)
        counts = on_time, sent - count, late, offered - sent
        fate = Fate(self._tick, sender, receiver, len(letter.data), *counts)
        return InTransit(letter if count else None, fate)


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
