"""Plays one episode in every copy of the world."""

import functools
from collections import defaultdict, deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from environment_server.journal import Journal
from environment_server.plan import Plan
from environment_server.post_office import PostOffice
from environment_server.recorder import Moment
from environment_server.rounds import AgentFault, Rounds, all_of_kind
from environment_server.samples import Truth
from environment_server.views import Door
from environment_server.world_guard import WorldGuard
from nearsight.description import Sight
from nearsight.digits import DigitCodec, OutOfRange
from nearsight.messages import MAX_BATCHES, Act, Begin, Done, Inbox, Message, Post, Request
from nearsight.view import JointActions
from nearsight.world import State

SMALLEST_SPLIT = 8192
"""With fewer copies than this, a second message costs more than the overlap gains."""


@dataclass(frozen=True)
class Play:
    place: tuple[object, ...]
    """Where this comes in the schedule. It decides every random number."""
    sight: Sight
    copies: int
    ticks: int
    learning: bool
    progress: float = 1.0


@dataclass
class Played:
    returns: NDArray[np.float64]
    """Each copy's discounted sum of the team's mean reward."""
    steps: int = 0
    events: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    exhausted: list[int] = field(default_factory=list)
    undelivered: list[Moment] = field(default_factory=list)


Batch = Generator[tuple[Iterable[Request], Moment], list[Message], None]
"""Yields a request for each agent, and is sent their replies."""


async def play_episode(plan: Plan, rounds: Rounds, journal: Journal, play: Play) -> Played:
    """Large episodes run as two batches, so the server steps one while agents act on the other.

    The batches take strict turns, so what an agent learns does not depend on timing.
    """
    played = Played(np.zeros(play.copies))
    shares = np.array_split(played.returns, MAX_BATCHES if play.copies >= SMALLEST_SPLIT else 1)
    batches = [_batch(plan, journal, play, *share, played) for share in enumerate(shares)]
    in_flight = deque((batch, rounds.post(*next(batch))) for batch in batches)
    while in_flight:
        batch, posted = in_flight.popleft()
        replies = await posted
        try:
            in_flight.append((batch, rounds.post(*batch.send(replies))))
        except StopIteration:
            continue
    for moment in played.undelivered:
        rounds.recorder.letters(moment)
    journal.episodes += 1
    journal.ticks += play.ticks + 1
    return played


def _batch(
    plan: Plan,
    journal: Journal,
    play: Play,
    batch: int,
    returns: NDArray[np.float64],
    played: Played,
) -> Batch:
    copies, place = len(returns), (*play.place, batch)
    world = WorldGuard(plan.world, copies, plan.seed("world", *place))
    # Sight and mail have random numbers of their own, so the world's are the same whatever they do.
    noise = np.random.default_rng(plan.seed("sight", *place))
    post_office = PostOffice(plan, copies, journal.steps, place)
    door = Door(plan, play.sight, copies, with_rewards=play.learning)
    codec = DigitCodec("actions", list(map(len, plan.layout.actions)), copies)
    phase = "training" if play.learning else "evaluation"
    moment = functools.partial(Moment, phase, journal.episodes, journal.ticks, batch, copies)

    now, tick, over = door.look(world.state, noise), 0, world.over
    begin = functools.partial(Begin, batch, copies, play.learning, play.progress, play.sight, over)
    begins = (begin(plan.seed(agent, *place), view) for agent, view in enumerate(door.views(now)))
    replies = yield begins, moment(tick, Truth(now))
    while True:
        while isinstance(replies[0], Post) and (play.learning or not over):
            inboxes, fates = post_office.deliver(all_of_kind(Post, replies), now, tick, over)
            replies = yield (Inbox(batch, each) for each in inboxes), moment(tick, None, fates)
        if over:
            break
        actions = _joint_action(all_of_kind(Act, replies), codec, world.state)
        rewards = world.step(actions, returns)
        before, now, tick = now, door.look(world.state, noise), tick + 1
        over = world.over or tick == play.ticks
        played.steps += copies
        for name, count in world.state.events.items():
            played.events[name] += count
        ticks = door.ticks(batch, before, actions, rewards, now, over)
        replies = yield ticks, moment(tick, Truth(now, before, actions, rewards))
    played.undelivered.append(moment(tick, None, post_office.undelivered()))
    dones = all_of_kind(Done, replies)
    played.exhausted += [agent for agent, done in enumerate(dones) if done.exhausted]


def _joint_action(acts: list[Act], codec: DigitCodec, state: State) -> JointActions:
    for agent, act in enumerate(acts):
        if len(act.actions) != codec.row_bytes:
            raise AgentFault(
                agent, f"its actions take {len(act.actions)} bytes, not {codec.row_bytes}"
            )
    try:
        actions = codec.unpack(b"".join([act.actions for act in acts]), len(acts))
    except OutOfRange as error:
        raise AgentFault(error.row, "it chose an action that it does not have") from None
    deciding = True if state.deciding is None else state.deciding
    if state.allowed is not None:
        allowed = np.take_along_axis(state.allowed, actions[:, None], axis=1)[:, 0]
        for agent in np.flatnonzero((deciding & ~allowed).any(axis=1)).tolist():
            raise AgentFault(agent, "it chose an action that was not allowed")
    return actions if state.deciding is None else actions * state.deciding
