"""Agents that their user starts, each with its key file."""

import contextlib
import logging
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from nearsight.errors import BadInput, NothingToJoin, RunFailed
from nearsight.protocol.keys import AgentKeys
from nearsight.system.process import describe_exit, die_with_parent
from nearsight.system.run_marker import exit_when_ended

log = logging.getLogger(__name__)

KEY_WAIT_SECONDS = 60


def be_agent(
    key_file: Path, endpoint: str, learner: str | None, timeout: float, supervised: bool
) -> None:
    watcher = exit_when_ended(key_file.parent) if supervised else None
    from agent.connection import Connection
    from agent.learner_source import LearnerSource
    from agent.protocol import Agent
    from nearsight.plugins import canonical
    from nearsight.system.process import keep_freed_memory, use_batch_scheduling

    give_up = time.monotonic() + KEY_WAIT_SECONDS
    while supervised and not key_file.exists() and time.monotonic() < give_up:
        time.sleep(0.1)
    try:
        if supervised and not key_file.exists():
            raise NothingToJoin(f"{key_file} did not appear in {KEY_WAIT_SECONDS} s.")
        keys = AgentKeys.read(key_file)
        source = LearnerSource(learner and canonical(learner, Path()))
        keep_freed_memory()
        use_batch_scheduling()
        log.info("Agent %s is looking for the server at %s", keys.name, endpoint)
        Connection(endpoint, keys, timeout=timeout).run(
            Agent(keys.name, secrets.token_hex(8), source)
        )
        log.info("The run is finished.")
    except NothingToJoin as error:
        if not supervised:
            raise
        log.warning("%s", error)
    if watcher:
        watcher.wait_for_the_server()


def be_agents(key_files: Sequence[Path], options: Sequence[str], supervised: bool) -> None:
    """A process for each. They end with this one."""
    names = [] if supervised else [AgentKeys.read(file).name for file in key_files]
    for name in (name for name in names if names.count(name) > 1):
        raise BadInput(f"Two of these keys are for agent {name}.")
    command = [sys.executable, "-P", "-m", "launcher.cli", "agent", *options, "--"]
    parent = os.getpid()
    with contextlib.ExitStack() as stack:
        processes = {}
        for file in key_files:
            process = subprocess.Popen([*command, file], preexec_fn=lambda: die_with_parent(parent))
            processes[file] = stack.enter_context(process)
            stack.callback(process.terminate)
        codes = {file: process.wait() for file, process in processes.items()}
    if failed := [
        f"The agent of {file} {describe_exit(code)}." for file, code in codes.items() if code
    ]:
        raise RunFailed("\n".join(failed))
