"""Checks that nothing recorded in a trace went beyond an agent's neighbourhood."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher.traces.distances import TrueDistances
from launcher.traces.permitted import Permitted
from nearsight.errors import BadInput, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import validate
from nearsight.specs import EVERYONE
from nearsight.trace.rounds import RecordedRound, UnreadableMessage, recorded_rounds, variables_of
from nearsight.trace.sql import connect, describe
from nearsight.view import NOBODY, Letter, Roster

Faults = Iterator[str]


def audit(run: RunFolder) -> dict[str, Any]:
    """Say how much was checked, or raise RunFailed at the first leak."""
    auditor = Auditor(run)
    try:
        for now in recorded_rounds(run.trace_folder):
            auditor.check(now)
    except UnreadableMessage as error:
        raise auditor.leak(
            error.tick, error.agent, f"a message that does not fit: {error}"
        ) from None
    if not auditor.views:
        raise BadInput('This trace has no contents to audit. Run with trace.payloads = "one".')
    with connect(run.trace_folder, streaming=True) as database:
        [(views, letters)] = database.sql(
            """SELECT sum(delivered) FILTER (kind IN ('begin', 'tick')),
                coalesce(sum(delivered + late) FILTER (kind = 'letter'), 0) FROM messages"""
        ).fetchall()
    checked = {"views_checked": auditor.views, "letters_checked": auditor.letters}
    return {"passed": True, **checked, "views_sent": views, "letters_sent": letters}


class Auditor:
    def __init__(self, run: RunFolder) -> None:
        description = describe(run.trace_folder)
        experiment = validate(Experiment, run.settings)
        self._view, self._mail = experiment.view, experiment.mail
        self._names, self._variables = description["agents"], variables_of(description)
        self._true_distances = TrueDistances(description, experiment.view.model_dump())
        self._permitted = Permitted(run, experiment, description)
        self._missed_are_absent = self._view.miss and not self._permitted.may_be_stale
        # By batch, for the episode under way:
        self._seen: defaultdict[int, dict[int, RecordedRound]] = defaultdict(dict)
        self._posted: defaultdict[int, dict[tuple[int, int], list[Any]]] = defaultdict(dict)
        self.views = self.letters = 0

    def leak(self, tick: int, agent: int, what: str) -> RunFailed:
        return RunFailed(
            f"The audit failed. On tick {tick}, agent {self._names[agent]} got {what}."
        )

    def check(self, now: RecordedRound) -> None:
        seen, posted = self._seen[now.batch], self._posted[now.batch]
        if now.views and not now.outcomes:
            seen.clear()
            posted.clear()
            self._permitted.begin(now)
        if now.views:
            seen[now.tick] = now
            seen.pop(forgotten := now.tick - self._mail.delay - 2, None)
            for sender in range(len(self._names)):
                posted.pop((forgotten, sender), None)
        for agent in range(len(self._names)):
            for fault in self._faults(agent, now):
                raise self.leak(now.tick, agent, fault)
        for sender, letters in now.posts.items():
            posted.setdefault((now.tick, sender), []).extend(letters)
        self.views += sum(view.copies for view in now.views)

    def _faults(self, agent: int, now: RecordedRound) -> Faults:
        sight, reach = self._permitted.sight, self._permitted.mail_reach
        if now.views:
            view = now.views[agent]
            yield from self._beyond("state", agent, view.roster.agents, now, sight.states)
            yield from self._wrong_distances(agent, view.roster, now)
            yield from self._wrong_states(agent, now)
        if now.outcomes and now.actions is not None:
            before, joint = self._seen[now.batch][now.tick - 1], now.outcomes[agent].joint
            yield from self._beyond("action", agent, joint.roster.agents, before, sight.actions)
            yield from self._wrong_distances(agent, joint.roster, before)
            yield from self._wrong_actions(agent, now)
            yield from self._wrong_reward(agent, before, now, sight.rewards)
        for letter in now.inboxes[agent] if now.inboxes else ():
            yield from self._wrong_letter(agent, letter, now, reach)

    def _beyond(
        self, what: str, agent: int, others: NDArray[Any], then: RecordedRound, reach: int
    ) -> Faults:
        if others.max() >= len(self._names):
            yield f"the {what} of an agent that does not exist"
        if (
            what != "mail"
            and not self._view.variables
            and (self._view.through or self._missed_are_absent)
        ):
            reach = min(reach, EVERYONE - 1)  # Here "all" still needs a path.
        far = _picked(self._true_distances.from_agent(agent, then.states), others) > reach
        if far.any():
            other = self._names[np.broadcast_to(others, far.shape)[far][0]]
            yield f"the {what} of agent {other}, which was farther than {reach}"

    def _wrong_distances(self, agent: int, roster: Roster, then: RecordedRound) -> Faults:
        true = _picked(self._true_distances.from_agent(agent, then.states), roster.agents)
        if (true != roster.distances).any():
            yield "a distance that is not the visible agent's"

    def _wrong_states(self, agent: int, now: RecordedRound) -> Faults:
        view, last = now.views[agent], self._seen[now.batch].get(now.tick - 1)
        shown = self._permitted.shown(agent, view.roster)
        for index, variable in enumerate(self._variables):
            true = now.states[:, index].astype(np.float32 if variable.is_real else int)
            if variable.relative:
                true = (
                    true - true[agent] if variable.is_real else (true - true[agent]) % variable.size
                )
            got = view.states[:, index]
            if (got * ~shown[:, index] * (view.roster.agents != NOBODY)).any():
                yield f"a {variable.name} that was to be withheld from it"
            wrong = got != _picked(true, view.roster.agents) * shown[:, index]
            if self._permitted.may_be_stale:
                wrong &= got != (last.views[agent].states[:, index] if last else 0)
            if wrong.any():
                yield f"a state whose {variable.name} is not the visible agent's"

    def _wrong_actions(self, agent: int, now: RecordedRound) -> Faults:
        assert now.actions is not None
        joint, permitted = now.outcomes[agent].joint, self._permitted
        true, got = (
            each.reshape(len(each), -1, each.shape[-1]) for each in (now.actions, joint.actions)
        )
        due = np.stack([_picked(true[:, n], joint.roster.agents) for n in range(true.shape[1])], 1)
        if hiding := permitted.hides_some and now.phase == "evaluation":
            due = due * permitted.shown(agent, joint.roster).any(axis=1, keepdims=True)
        if ((got != due) & (got != 0 if hiding else True)).any():
            yield "an action that is not the visible agent's"

    def _wrong_reward(
        self, agent: int, before: RecordedRound, now: RecordedRound, reach: int
    ) -> Faults:
        assert now.rewards is not None
        if now.phase == "evaluation":
            due = np.zeros(1)
        elif self._view.reward == "own":
            due = now.rewards[agent]
        elif self._view.reward == "global":
            due = now.rewards.mean(axis=0, dtype=float)
        else:
            if self._missed_are_absent or (self._view.through and reach == EVERYONE):
                others = now.rewarded[agent] if now.rewarded else before.views[agent].roster.agents
                yield from self._beyond("reward", agent, others, before, reach)
            else:
                near = self._true_distances.from_agent(agent, before.states) <= reach
                others = np.where(near, np.arange(len(near))[:, None], NOBODY)
            due = _picked(now.rewards, others).sum(axis=0, dtype=float) / (others >= 0).sum(axis=0)
        if (np.abs(now.outcomes[agent].reward - due) > 1e-6 * np.abs(due)).any():
            yield f"a reward that is not the {self._view.reward} reward due to it"

    def _wrong_letter(self, agent: int, letter: Letter, now: RecordedRound, reach: int) -> Faults:
        sent = now.tick - letter.late
        posted = self._posted[now.batch].get((sent, letter.sender), [])
        carried = letter.data[:, letter.arrived].tobytes()
        if carried not in [
            d[:, letter.arrived].tobytes() for to, d in posted if to in (None, agent)
        ]:
            yield "mail that nobody had posted to it"
        sender = np.where(letter.arrived, letter.sender, NOBODY)[None]
        then = self._seen[now.batch][sent]
        yield from self._beyond("mail", agent, sender, then, reach)
        if (letter.sender, agent) in self._permitted.mail_cuts:
            yield f"the mail of agent {self._names[letter.sender]}, over a link that was cut"
        if self._mail.distance is None and reach == self._permitted.sight.states:
            # Then mail goes only where sight did.
            in_sight = (then.views[agent].roster.agents == letter.sender).any(axis=0)
            if (letter.arrived & ~in_sight).any():
                yield f"the mail of agent {self._names[letter.sender]}, which was out of sight"
        self.letters += int(letter.arrived.sum())


def _picked(by_agent: NDArray[Any], agents: NDArray[Any]) -> NDArray[Any]:
    """[slot, copy] of an array of [agent, copy], with zero in empty slots."""
    return np.where(agents == NOBODY, 0, np.take_along_axis(by_agent, agents, axis=0))
