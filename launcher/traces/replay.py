"""Runs one agent again from the messages that it received, and from nothing else."""

import functools
import hashlib
from dataclasses import replace
from typing import Any

from agent.learners import make_learner
from agent.protocol import Agent
from launcher.experiments.given import GivenSettings
from launcher.experiments.tuned import tuned_defaults
from launcher.runs.saved_agents import SavedAgents
from launcher.traces.names import agent_id
from nearsight.errors import BadInput, ProtocolError, RunFailed
from nearsight.learner import Learner
from nearsight.protocol import messages as m
from nearsight.protocol.wire import decode, pack, validated
from nearsight.run_folder import RunFolder
from nearsight.settings.toml_files import TomlTable, read_toml
from nearsight.specs import Brief
from nearsight.trace.rounds import records
from nearsight.trace.sql import describe


def replay(run: RunFolder, name: str) -> dict[str, Any]:
    settings, description = read_toml(run.settings_file), describe(run.trace_folder)
    index = agent_id(description, name)
    if settings["trace"]["payloads"] != "all":
        raise BadInput("Replay needs every copy. Run again with --set trace.payloads=all.")
    if description["contents_dropped_from_round"] is not None:
        raise BadInput("This trace dropped contents at its size limit. Raise trace.limit_mb.")
    stored = hashlib.sha256(SavedAgents(run).state(index))

    agent = Agent(name, "replay", functools.partial(_learner, settings))
    saved, loaded, messages = hashlib.sha256(), hashlib.sha256(), 0
    saves: list[bytes] = []
    for messages, record in enumerate(records(run.trace_folder), start=1):
        when = f"message {messages}" if record["tick"] is None else f"tick {record['tick']}"
        kind, body = record["requests"][index]
        try:
            payload = agent.receive(pack([kind, record["epoch"], record["number"], body]))
            if payload is None:
                raise ProtocolError("a message before this one is missing")
            reply, recorded = decode(payload).message, validated(*record["replies"][index])
        except ProtocolError as error:
            raise RunFailed(f"The replay of agent {name} failed at {when}: {error}.") from None
        if isinstance(reply, m.Chunk):
            saved = saved if body["chunk"] else hashlib.sha256()
            saved.update(reply.data)
            saves += [saved.digest()] * reply.last
        elif reply != recorded:
            raise RunFailed(f"The replay of agent {name} differs from the trace at {when}.")
        elif kind == "load":
            loaded.update(body["data"])
            # Before the first save, a load is a state that the settings named.
            if body["last"] and saves and loaded.digest() not in saves:
                raise RunFailed(f"At {when}, agent {name} is handed a state that it never had.")
            loaded = hashlib.sha256() if body["last"] else loaded
    if saves[-1:] != [stored.digest()]:
        raise RunFailed(f"Agent {name} acted the same in the replay, but learned something else.")
    return {"passed": True, "agent": name, "messages": messages, "digest": stored.hexdigest()}


def _learner(settings: TomlTable, brief: Brief) -> Learner:
    """A setting that is newer than the run takes the default that the run would get today."""
    own = settings["learner"]["name"]
    defaults = GivenSettings().with_overrides(tuned_defaults(settings["world"]["name"], own))
    return make_learner(
        replace(brief, settings=defaults.table.get("learner", {}) | brief.settings), own
    )
