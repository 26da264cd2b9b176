"""Which hosts there are, how a program is started on each, and which agents it gets."""

import itertools
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nearsight.errors import BadInput
from nearsight.limits import MAX_EXPERIMENT_BYTES
from nearsight.system.files import errors_name, read_text

# -P, because the working directory may hold a user's own agent.py or launcher.py.
RUNNER = ["-P", "-u", "-m", "launcher.hosts.runner"]


class Host(NamedTuple):
    name: str
    agents: int | None = None
    """None is an even share of those that are left."""
    python: str | None = None


def hosts_from(names: Sequence[str], file: Path | None, python: str | None) -> list[Host]:
    hosts = [Host(name.strip()) for each in names for name in each.split(",")]
    if file:
        with errors_name(file):
            lines = enumerate(read_text(file, MAX_EXPERIMENT_BYTES).splitlines(), start=1)
            if not (listed := [host for line in lines if (host := _host_on(*line))]):
                raise BadInput("it lists no host.")
        hosts += listed
    for host in hosts:
        if not re.fullmatch(r"[\w\[][\w.@:%\[\]/-]*", host.name):
            raise BadInput(f"{host.name!r} is not the name of a host.")
    return [host._replace(python=host.python or python) for host in hosts]


def _host_on(number: int, line: str) -> Host | None:
    parts = re.fullmatch(
        r"(\S+)(?:\s+(?:slots=)?(\d{1,9})(?!\S))?\s*(.*)", text := line.partition("#")[0].strip()
    )
    if not parts:
        return None
    name, count, python = parts.groups()
    if python and not ("/" in python or "python" in python):
        raise BadInput(f"line {number}: write {text!r} as HOST [AGENTS] [PYTHON].")
    return Host(name, int(count) if count else None, python.strip("\"'") or None)


def shares(hosts: Sequence[Host], agents: int) -> list[range]:
    """Each host's agents. Neighbouring ids stay together."""
    open_hosts = sum(host.agents is None for host in hosts)
    left = agents - sum(host.agents or 0 for host in hosts)
    if left > 0 and not open_hosts:
        raise BadInput(f"The hosts have room for {agents - left} agents, and there are {agents}.")
    even = ((max(left, 0) + n) // open_hosts for n in reversed(range(open_hosts)))
    counts = [next(even) if host.agents is None else host.agents for host in hosts]
    ends = itertools.pairwise([0, *itertools.accumulate(counts)])
    return [range(min(first, agents), min(until, agents)) for first, until in ends]


def command_for(host: Host, launcher: str) -> list[str]:
    """A launcher with `{host}` is given a program to run. Any other is called as ssh is."""
    try:
        words = shlex.split(launcher) or ["ssh"]
    except ValueError as error:
        raise BadInput(f"--launcher {launcher}: {error}.") from None
    if "{host}" in launcher:
        program = host.python or sys.executable
        return [*(word.replace("{host}", host.name) for word in words), program, *RUNNER]
    runner, ours = shlex.join(RUNNER), shlex.quote(sys.executable)
    if host.python:
        home, path = ("~/", host.python[2:]) if host.python.startswith("~/") else ("", host.python)
        return [*words, host.name, f"exec {home}{shlex.quote(path)} {runner}"]
    return [*words, host.name, f"test -x {ours} && exec {ours} {runner} || exec python3 {runner}"]
