"""Runs one agent again from the messages that it received, and from nothing else."""

import hashlib
from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from agent.learner_source import LearnerSource
from agent.protocol import Agent
from launcher.experiments.given import GivenSettings
from launcher.experiments.tuned import tuned_defaults
from launcher.runs.saved_agents import SavedAgents
from launcher.runs.saved_settings import saved_settings
from launcher.traces.names import agent_id
from nearsight.errors import BadInput, ProtocolError, RunFailed
from nearsight.learner import Learner
from nearsight.protocol import messages as m
from nearsight.protocol.wire import decode, pack, validated
from nearsight.run_folder import RunFolder
from nearsight.settings.toml_files import TomlTable
from nearsight.specs import Brief
from nearsight.trace.rounds import records
from nearsight.trace.sql import describe


def replay(run: RunFolder, name: str) -> dict[str, Any]:
    settings, description = saved_settings(run, ["learner"]).table, describe(run.trace_folder)
    index = agent_id(description, name)
    if settings["trace"]["payloads"] != "all":
        raise BadInput("Replay needs every copy. Run again with --set trace.payloads=all.")
    if description["contents_dropped_from_round"] is not None:
        raise BadInput("This trace dropped contents at its size limit. Raise trace.limit_mb.")
    stored = hashlib.sha256(SavedAgents(run).state(index))
    try:
        messages, saves = _feed(Agent(name, "replay", _Source(settings)), run, index, name)
        if saves[-1:] != [stored.digest()]:
            raise RunFailed(
                f"Agent {name} acted the same in the replay, but learned something else."
            )
    except RunFailed as failure:
        if (made_by := run.manifest.get("nearsight")) != version("nearsight"):
            failure.add_note(
                f"Another build made this run: Nearsight {made_by}. Its learner may have changed "
                "since, so replay it with that version."
            )
        raise
    return {"passed": True, "agent": name, "messages": messages, "digest": stored.hexdigest()}


def _feed(agent: Agent, run: RunFolder, index: int, name: str) -> tuple[int, list[bytes]]:
    """Check each reply. Return how many there were, and a hash of each state that was saved."""
    saved, loaded, messages = hashlib.sha256(), hashlib.sha256(), 0
    saves: list[bytes] = []
    first_state: list[bytes] = []
    numbers, last_round = Counter[int](), None
    for messages, record in enumerate(records(run.trace_folder), start=1):
        when = f"message {messages}" if record["tick"] is None else f"tick {record['tick']}"
        (kind, body), epoch = record["requests"][index], record["epoch"]
        try:
            # Requests are numbered afresh, since plays with shuffled flows are not traced.
            payload = agent.receive(pack([kind, epoch, numbers[epoch], body]))
            if payload is None or last_round not in (None, record["round"] - 1):
                raise ProtocolError("a message before this one is missing")
            numbers[epoch], last_round = numbers[epoch] + 1, record["round"]
            reply, recorded = decode(payload).message, validated(*record["replies"][index])
        except ProtocolError as error:
            raise RunFailed(f"The replay of agent {name} failed at {when}: {error}.") from None
        if isinstance(reply, m.Chunk):
            saved = saved if body["chunk"] else hashlib.sha256()
            saved.update(reply.data)
            saves += [saved.digest()] * reply.last
        elif _decision(reply) != _decision(recorded):
            raise RunFailed(f"The replay of agent {name} differs from the trace at {when}.")
        elif kind == "load":
            loaded.update(body["data"])
            # Before the first save, a load is a state that the settings named.
            if body["last"] and saves and loaded.digest() not in saves:
                raise RunFailed(f"At {when}, agent {name} is handed a state that it never had.")
            first_state = first_state or [loaded.digest()] * body["last"]
            loaded = hashlib.sha256() if body["last"] else loaded
    return messages, saves or first_state  # An evaluation saves nothing.


class _Source(LearnerSource):
    """A setting that is newer than the run takes the default that the run would get today."""

    def __init__(self, settings: TomlTable) -> None:
        world, learner = settings["world"]["name"], settings["learner"]["name"]
        super().__init__(learner)
        self._defaults = GivenSettings().with_overrides(tuned_defaults(world, learner)).table

    def make(self, brief: Brief) -> Learner:
        settings = self._defaults.get("learner", {}) | brief.settings
        return super().make(replace(brief, settings=settings))


def _decision(reply: m.Message) -> object:
    """A reply without the parts that only describe the agent."""
    match reply:
        case m.Ready():
            return m.Ready()
        case m.Done():
            return m.Done(reply.exhausted)
        case m.Post():
            return m.Post(reply.letters)
    return reply
