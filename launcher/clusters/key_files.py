"""Where the key files of a team go."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from nearsight.errors import BadInput
from nearsight.protocol.keys import AgentKeys, ServerKeys, new_keys

SERVER_FILE = "server.key"


def service_name(agent: int) -> str:
    """By index, since a name from a graph file can hold anything."""
    return f"agent-{agent}"


def write_keys(names: Sequence[str], folder: Path) -> dict[str, Path]:
    """Return each agent's file."""
    if any(folder.glob("*.key")):
        raise BadInput(f"{folder} already holds keys. Remove them, or choose another --out.")
    server, agents = new_keys(list(names))
    files = {name: folder / f"{service_name(agent)}.key" for agent, name in enumerate(names)}
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        server.write(folder / SERVER_FILE)
        for keys in agents:
            keys.write(files[keys.name])
    except OSError as error:
        raise BadInput(f"Cannot write keys in {folder}: {error.strerror}.") from None
    return files


def keys_in_volumes(names: Sequence[str], folder: Path, agent_user: int) -> ServerKeys:
    """Give each agent's volume its key, unless they hold a whole set for this team already."""
    server_file = folder / "server" / SERVER_FILE
    files = [folder / service_name(agent) / "agent.key" for agent in range(len(names))]
    with contextlib.suppress(BadInput):
        server = ServerKeys.read(server_file)
        held = [(keys.name, keys.public_key) for keys in map(AgentKeys.read, files)]
        if held == [(name, server.agents.get(name)) for name in names]:
            return server
    server, agents = new_keys(list(names))
    for keys, file in zip([server, *agents], [server_file, *files], strict=True):
        partial = file.with_suffix(".partial")  # An agent may be waiting to read it.
        partial.unlink(missing_ok=True)
        keys.write(partial)
        os.chown(partial, agent_user, agent_user)
        partial.replace(file)
    return server
