"""A stretch of a trace as a conversation, in copy 0, with states and actions by name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.run_folder import RunFolder
from nearsight.trace.rounds import (
    RecordedRound,
    action_text,
    real_actions_of,
    recorded_rounds,
    variables_of,
)
from nearsight.trace.sql import describe
from nearsight.view import NOBODY, Outcome, View

Line = dict[str, Any]
NUMBERS_SHOWN = 8


class Conversation:
    def __init__(self, run: RunFolder) -> None:
        self._folder = run.trace_folder
        self.description = describe(self._folder)
        self._names, self._actions = self.description["agents"], self.description["actions"]
        self._real_actions = real_actions_of(self.description)
        self._variables = variables_of(self.description)

    def lines(self, agents: list[int], first: int, until: int) -> Iterator[Line]:
        for now in recorded_rounds(self._folder, first, until):
            for agent in agents if now.batch == 0 else ():
                for verb, text in self._said(agent, now):
                    who = {"tick": now.tick, "phase": now.phase, "agent": self._names[agent]}
                    yield who | {"verb": verb, "text": text}

    def _said(self, agent: int, now: RecordedRound) -> Iterator[tuple[str, str]]:
        if now.outcomes:
            yield "learns", self._outcome(now.outcomes[agent], now.phase)
        if now.views:
            yield "sees", self._view(now.views[agent])
        for letter in now.inboxes[agent] if now.inboxes else ():
            late = f", {letter.late} late" if letter.late else ""
            if letter.arrived[0]:
                yield "hears", f"from {self._names[letter.sender]}{late}: {_numbers(letter.data)}"
        for to, data in now.posts.get(agent, ()):
            receiver = "all in reach" if to is None else self._names[to]
            yield "says", f"to {receiver}: {_numbers(data)}"
        if agent in now.chosen:
            yield "does", self._action(agent, now.chosen[agent][..., 0])

    def _action(self, agent: int, action: NDArray[Any]) -> str:
        return action_text(self._actions[agent], self._real_actions[agent], action)

    def _view(self, view: View) -> str:
        return "; ".join(
            f"{self._names[other]}: {self._state(state)}"
            for other, state in zip(view.roster.agents[:, 0], view.states[..., 0], strict=True)
            if other != NOBODY
        )

    def _state(self, values: NDArray[Any]) -> str:
        return " ".join(
            f"{variable.name}={variable.text(value)}"
            for variable, value in zip(self._variables, values, strict=True)
        )

    def _outcome(self, outcome: Outcome, phase: str) -> str:
        actors = zip(outcome.joint.roster.agents[:, 0], outcome.joint.actions[..., 0], strict=True)
        did = [f"{self._names[i]} did {self._action(i, a)}" for i, a in actors if i != NOBODY]
        return "; ".join([f"reward {outcome.reward[0]:.4g}"] * (phase == "training") + did)


def _numbers(data: NDArray[np.generic]) -> str:
    more = f" and {len(data) - NUMBERS_SHOWN} more" if len(data) > NUMBERS_SHOWN else ""
    return " ".join(f"{number:.4g}" for number in data[:NUMBERS_SHOWN, 0]) + more
