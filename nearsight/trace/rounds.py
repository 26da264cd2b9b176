"""The contents of a trace, decoded round by round into what was true and what each agent got."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from nearsight.errors import ProtocolError
from nearsight.limits import MAX_BATCHES
from nearsight.protocol import messages as m
from nearsight.protocol.letters import unpack_letter
from nearsight.protocol.view_decoder import ViewDecoder
from nearsight.protocol.wire import unpack, validated
from nearsight.specs import Brief, Sight, Variable, state_dtype
from nearsight.trace.logs import NEVER
from nearsight.trace.sql import connect, describe
from nearsight.view import Letter, Outcome, View


class UnreadableMessage(Exception):
    def __init__(self, tick: int, agent: int, cause: ProtocolError) -> None:
        super().__init__(str(cause))
        self.tick, self.agent = tick, agent


@dataclass
class RecordedRound:
    """A request to every agent and their replies, in the recorded copies. Lists are by agent."""

    round: int
    tick: int
    phase: str
    batch: int
    first_copy: int
    sight: Sight
    states: NDArray[Any]
    """The true [agent, variable, copy] on this tick."""
    scope: list[Any] | None
    """The episode's distance, narrowed distance and flows, as the server says. None in format 1."""
    views: list[View] = field(default_factory=list)
    """Empty in a round of mail."""
    outcomes: list[Outcome] = field(default_factory=list)
    """Of the tick before. Empty at the start of an episode, and in a round of mail."""
    actions: NDArray[Any] | None = None
    rewards: NDArray[np.float32] | None = None
    """With `actions`, the true [agent, copy] behind `outcomes`."""
    rewarded: list[NDArray[np.int16]] | None = None
    """Whose rewards the server says that it averaged, where no message shows that."""
    inboxes: list[list[Letter]] = field(default_factory=list)
    posts: dict[int, list[tuple[int | None, NDArray[Any]]]] = field(default_factory=dict)
    """What each agent sent in reply, and to whom: None is everyone in reach."""
    labels: list[list[str | None]] = field(default_factory=list)
    """The label that each letter in `inboxes` was posted with."""
    chosen: dict[int, NDArray[Any]] = field(default_factory=dict)
    """The actions sent in reply."""


def variables_of(description: dict[str, Any]) -> tuple[Variable, ...]:
    return TypeAdapter(tuple[Variable, ...]).validate_python(description["variables"])


def real_actions_of(description: dict[str, Any]) -> list[tuple[Variable, ...]]:
    """For each agent. Format 1 has none."""
    listed = description.get("real_actions", [()] * len(description["agents"]))
    return TypeAdapter(list[tuple[Variable, ...]]).validate_python(listed)


def action_text(names: Sequence[str], real: Sequence[Variable], action: NDArray[Any]) -> str:
    """One agent's action in one copy, given the names of its actions and its real ones."""
    numbers = np.atleast_1d(action)
    return " ".join(map(Variable.text, real, numbers)) if real else names[int(numbers[0])]


def records(folder: Path, first: int | None = None, until: int = NEVER) -> Iterator[dict[str, Any]]:
    """Undecoded rounds in order. With `first`, from the start of that tick's episode."""
    # A round is logged when its last reply comes, so it may follow the other batch's next one.
    waiting: list[tuple[int, int, bytes]] = []
    for row in _logged(folder, first, until):
        heapq.heappush(waiting, row)
        if len(waiting) > MAX_BATCHES:
            yield _unpacked(*heapq.heappop(waiting))
    yield from itertools.starmap(_unpacked, sorted(waiting))


def _unpacked(number: int, tick: int, record: bytes) -> dict[str, Any]:
    return {"round": number, "tick": tick, **msgpack.unpackb(record)}


def _logged(folder: Path, first: int | None, until: int) -> Iterator[tuple[int, int, bytes]]:
    with connect(folder, streaming=True) as database:
        if first is None:
            database.execute("SELECT round, tick, record FROM contents")
        else:
            database.execute(
                """SELECT round, tick, record FROM contents WHERE tick < $until AND tick >= (
                    SELECT coalesce(max(tick), 0) FROM messages
                    WHERE kind = 'begin' AND tick <= $first
                )""",
                {"first": first, "until": until},
            )
        while rows := database.fetchmany(4):
            yield from rows


def recorded_rounds(folder: Path, first: int = 0, until: int = NEVER) -> Iterator[RecordedRound]:
    """The rounds of play with first <= tick < until. `folder` is a run's trace folder."""
    briefs = _briefs(describe(folder))
    episodes: dict[int, _Episode] = {}
    for record in records(folder, first, until):
        if record["requests"][0][0] == "begin":
            first_copy = episodes[0].copies if record["batch"] else 0
            episodes[record["batch"]] = _Episode(briefs, record, first_copy)
        decoded = episodes[record["batch"]].decode(record)
        if decoded.tick >= first:
            yield decoded


class _Episode:
    def __init__(self, briefs: list[Brief], begin: dict[str, Any], first_copy: int) -> None:
        self.copies: int = begin["copies"]
        self._first_copy = first_copy
        self._sight = Sight(**begin["requests"][0][1]["sight"])
        self._variables = briefs[0].variables
        width = briefs[0].action_width
        self._actions_type = (np.float32, len(briefs), width) if width else (np.uint8, len(briefs))
        self._decoders = [ViewDecoder(brief, self.copies) for brief in briefs]
        self._views: list[View] = []
        self._scope = begin["truth"].get("scope")
        self._labels: dict[tuple[int, int, int], str | None] = {}
        """By tick, round of mail within it, and sender."""
        self._mail_rounds = 0

    def decode(self, record: dict[str, Any]) -> RecordedRound:
        agents, truth = len(self._decoders), record["truth"] or {}
        self._mail_rounds = 0 if truth else self._mail_rounds + 1
        if truth:
            shape = agents, len(self._variables), self.copies
            self._states = unpack("states", truth["states"], state_dtype(self._variables), *shape)
        place = record["round"], record["tick"], record["phase"], record["batch"], self._first_copy
        decoded = RecordedRound(*place, self._sight, self._states, self._scope)
        if "actions" in truth:
            decoded.actions = unpack("actions", truth["actions"], *self._actions_type, self.copies)
            decoded.rewards = unpack("rewards", truth["rewards"], np.float32, agents, self.copies)
        if "rewarded" in truth:
            rosters = (np.frombuffer(each, np.int16) for each in truth["rewarded"])
            decoded.rewarded = [roster.reshape(-1, self.copies) for roster in rosters]
        for agent in range(agents):
            try:
                for kind, body in (record["requests"][agent], record["replies"][agent]):
                    self._add(decoded, agent, validated(kind, body))
            except ProtocolError as error:
                raise UnreadableMessage(decoded.tick, agent, error) from None
        self._views = decoded.views or self._views
        return decoded

    def _add(self, decoded: RecordedRound, agent: int, message: m.Message) -> None:
        decoder = self._decoders[agent]
        match message:
            case m.Begin():
                decoded.views.append(decoder.view(message.view, None))
            case m.Tick():
                decoded.outcomes.append(decoder.outcome(message, self._views[agent]))
                decoded.views.append(decoded.outcomes[-1].view)
            case m.Inbox():
                letters = [unpack_letter(each, self.copies) for each in message.letters]
                posted = [(decoded.tick - x.late, self._mail_rounds - 1, x.sender) for x in letters]
                decoded.inboxes.append(letters)
                decoded.labels.append(list(map(self._labels.get, posted)))
            case m.Post():
                if message.label:
                    self._labels[decoded.tick, self._mail_rounds, agent] = message.label
                decoded.posts[agent] = [
                    (each.agent, unpack_letter(each, self.copies).data) for each in message.letters
                ]
            case m.Act():
                decoded.chosen[agent] = decoder.actions(message.actions, 1).unpacked()[0]


def _briefs(description: dict[str, Any]) -> list[Brief]:
    """As much of each agent's brief as decoding needs."""
    real = real_actions_of(description)
    shared = {
        "action_width": max(map(len, real)),
        "variables": variables_of(description),
        "most_actions": max(map(len, description["actions"])),
        "moving": description["moving"],
        **{"discount": 1.0, "reward_range": (0, 0), "memory_limit": 0, "seed": 0},
        **{"learner": "", "settings": {}},
    }
    agents = enumerate(zip(description["agents"], description["actions"], strict=True))
    return [
        Brief(name, agent, actions=tuple(own), real_actions=real[agent], **shared)
        for agent, (name, own) in agents
    ]
