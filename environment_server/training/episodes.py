"""Plays one episode in every copy of the world."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from environment_server.information import Information, InformationMeter
from environment_server.interventions import Intervention
from environment_server.joint_actions import ActionJoiner
from environment_server.mail import MailRouter
from environment_server.packing import pack_roster
from environment_server.plan import Plan
from environment_server.rounds import AgentFault, Rounds, all_of_kind, in_turns
from environment_server.scope import Scope
from environment_server.tracing.payloads import Truth
from environment_server.tracing.recorder import RoundContext
from environment_server.training.journal import Journal
from environment_server.views import ViewBuilder, Visibility
from environment_server.worlds.guard import WorldGuard
from nearsight.protocol.messages import (
    Act,
    Begin,
    Done,
    Inbox,
    Message,
    PackedRoster,
    Post,
    Request,
)
from nearsight.specs import state_dtype
from nearsight.world import Rewards, State


@dataclass(frozen=True)
class EpisodeSpec:
    place: tuple[object, ...]
    """Where this episode comes in the schedule. It decides every random number."""
    scope: Scope
    copies: int
    ticks: int
    """With none, the episode is over as it begins: agents see no world, and can only send mail."""
    learning: bool
    progress: float = 1.0
    first_evaluated: int | None = None
    """In evaluation: the number of the first copy's episode."""
    secret: int | None = None
    """Changes the random numbers of the world, sight and mail, and not those of the agents."""
    intervention: Intervention | None = None
    restart: int = 0
    batches: int = 1


@dataclass
class EpisodeResult:
    returns: NDArray[np.float64]
    """Each copy's discounted sum of the team's mean reward."""
    steps: int = 0
    mail_rounds: int = 0
    events: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    results: defaultdict[str, list[NDArray[np.float64]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """The world's own figures for each copy, by batch."""
    logged: list[dict[str, float]] = field(default_factory=list)
    """What each agent logged, in each batch."""
    information: Information = field(default_factory=Information)
    exhausted: dict[int, str] = field(default_factory=dict)
    """The agents that can learn no more, each with its reason, which may be empty."""
    cut_off: bool = False
    """Whether the ticks ran out while the world was still going."""
    reward_bounds: tuple[float, float] = (0.0, 0.0)
    """In evaluation: the lowest and the highest of zero and every local reward."""
    undelivered: list[RoundContext] = field(default_factory=list)


async def play_episode(
    plan: Plan, rounds: Rounds, journal: Journal, spec: EpisodeSpec
) -> EpisodeResult:
    """With two batches, the server steps one while agents act on the other."""
    result = EpisodeResult(np.zeros(spec.copies))
    shares = np.array_split(result.returns, min(spec.batches, spec.copies))
    batches = [_Batch(plan, rounds, journal, spec, result, *share) for share in enumerate(shares)]
    await in_turns(batch.play() if spec.ticks else batch.exchange_mail() for batch in batches)
    for context in result.undelivered:
        rounds.recorder.letters(context)
    journal.episodes += 1
    journal.ticks += spec.ticks + 1
    return result


class _Batch:
    """The copies of an episode that travel in one message."""

    def __init__(
        self,
        plan: Plan,
        rounds: Rounds,
        journal: Journal,
        spec: EpisodeSpec,
        result: EpisodeResult,
        index: int,
        returns: NDArray[np.float64],
    ) -> None:
        self._plan, self._rounds, self._spec, self._result = plan, rounds, spec, result
        self._index, self._returns, self._copies = index, returns, len(returns)
        self._agents_place = (*spec.place, index)
        self._place = (*self._agents_place, spec.secret) if spec.secret else self._agents_place
        self._intervention = spec.intervention or Intervention(plan, self._copies)
        tampering = self._intervention.tampering
        self._builder = ViewBuilder(plan, spec.scope, self._copies, spec.learning, tampering)
        # Sight and mail draw from their own generators, so the world's draws never depend on them.
        self._sight_rng = np.random.default_rng(plan.seed("sight", *self._place))
        self._mail = MailRouter(plan, self._copies, journal.steps, self._place)
        self._meter = InformationMeter(plan, self._copies, spec.learning)
        phase = "training" if spec.learning else "evaluation"
        self._context = functools.partial(
            RoundContext, phase, journal.episodes, journal.ticks, index, self._copies
        )
        earlier_copies = index * (spec.copies - self._copies)
        self._first = (
            None if spec.first_evaluated is None else spec.first_evaluated + earlier_copies
        )
        self._tick = 0
        self._now: Visibility

    async def play(self) -> None:
        plan, builder = self._plan, self._builder
        world = WorldGuard(plan.world, self._copies, plan.seed("world", *self._place), self._first)
        joiner = ActionJoiner(plan.layout, self._copies)
        over, last_tick = world.over, self._spec.ticks
        if with_results := world.state.results and not (
            self._spec.learning or self._spec.intervention
        ):
            # They are not discounted, so they need the ticks that add nothing to the value.
            last_tick = max(last_tick, plan.experiment.training.episode_ticks)
        replies = await self._begin(world.state, over)
        while not over:
            actions = joiner.join(all_of_kind(Act, replies), world.state)
            actions = self._intervention.actions(self._tick, actions, self._now)
            finished = world.finished
            rewards = world.step(actions, self._returns)
            self._meter.count_tick(self._now, finished, whole_rewards=rewards.itemsize == 1)
            before, self._now = self._now, builder.visibility(world.state, self._sight_rng)
            self._tick += 1
            self._count_step(world.state, rewards)
            over = world.over or self._tick == last_tick
            ticks = builder.ticks(
                self._index, before, actions, rewards, self._now, over, world.just_truncated
            )
            replies = await self._ask(ticks, Truth(self._now, before, actions, rewards), over)
        for name, figures in world.results().items() if with_results else ():
            self._result.results[name].append(figures)
        self._result.cut_off |= not world.over
        self._end(replies)

    async def exchange_mail(self) -> None:
        """The protocol begins each episode with a view, so agents are sent one of zeros."""
        layout = self._plan.layout
        agents, variables = len(layout.agents), len(layout.variables)
        zeros = np.zeros((agents, variables, self._copies), state_dtype(layout.variables))
        nobody = np.zeros((agents, self._copies), np.bool_)
        self._end(await self._begin(State(zeros, deciding=nobody), over=True))

    async def _begin(self, state: State, over: bool) -> list[Message]:
        spec, self._now = self._spec, self._builder.visibility(state, self._sight_rng)
        sight = self._plan.sight(spec.scope)
        shared = self._index, self._copies, spec.learning, spec.progress, sight, over
        begins = (
            Begin(*shared, self._seed(agent), view, *self._shape(agent), spec.restart)
            for agent, view in enumerate(self._builder.views(self._now))
        )
        return await self._ask(begins, Truth(self._now, scope=spec.scope), over)

    def _seed(self, agent: int) -> int:
        return self._plan.seed(agent, *self._agents_place)

    def _shape(self, agent: int) -> tuple[PackedRoster | None, bytes | None]:
        """Whose actions an agent will see, and which variables, so that it can size its tables."""
        now, shown = self._now, None
        if self._spec.scope.flows is not None and not self._plan.neighbourhood.moving:
            shown = self._builder.withholding.listed(agent, now.states[agent]).tobytes()
        return None if now.actions is now.states else pack_roster(now.actions[agent]), shown

    async def _ask(self, requests: Iterable[Request], truth: Truth, over: bool) -> list[Message]:
        """Send the requests, relay mail for as long as agents talk, and return their answers."""
        replies = await self._rounds.post(requests, self._context(self._tick, truth))
        while (self._spec.learning or not over) and (posts := _posts(replies)):
            inboxes, deliveries = self._mail.deliver(posts, self._now, self._tick, over)
            inboxes = self._intervention.inboxes(inboxes, self._now)
            self._result.mail_rounds += 1
            self._meter.count_mail(deliveries)
            replies = await self._rounds.post(
                (Inbox(self._index, letters) for letters in inboxes),
                self._context(self._tick, None, deliveries),
            )
        return replies

    def _count_step(self, state: State, rewards: Rewards) -> None:
        result = self._result
        result.steps += self._copies
        for name, count in state.events.items():
            result.events[name] += count
        if not self._spec.learning:
            low, high = result.reward_bounds
            result.reward_bounds = min(low, float(rewards.min())), max(high, float(rewards.max()))

    def _end(self, replies: list[Message]) -> None:
        self._result.undelivered.append(self._context(self._tick, None, self._mail.undelivered()))
        dones = all_of_kind(Done, replies)
        self._result.exhausted |= {
            n: done.reason or "" for n, done in enumerate(dones) if done.exhausted
        }
        self._result.logged += [done.logged for done in dones if done.logged]
        self._result.information.add(self._meter.totals())


def _posts(replies: list[Message]) -> list[Post]:
    """Every agent's post, or none. Where only some talk, the smaller group is at fault."""
    posts = [reply for reply in replies if isinstance(reply, Post)]
    if len(posts) in (0, len(replies)):
        return posts
    most_talked = 2 * len(posts) >= len(replies)
    odd_one = next(n for n, reply in enumerate(replies) if isinstance(reply, Post) != most_talked)
    did = "did not talk when" if most_talked else "talked when only"
    raise AgentFault(
        odd_one,
        f"it {did} {len(posts)} of the {len(replies)} agents did. All must call talk() equally "
        "often, with {} if they have nothing to say",
    )
