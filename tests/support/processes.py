"""Real commands running in the background, and their descendants."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile

import psutil

from support.running import NEARSIGHT, wait_until


class Command:
    def __init__(self, *arguments, prefix=()):
        self._out, self._err = tempfile.NamedTemporaryFile(), tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [*prefix, *NEARSIGHT, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=self._out, stderr=self._err)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    @property
    def stderr(self):
        with open(self._err.name) as file:  # noqa: PTH123
            return file.read()

    def says(self, pattern):
        return wait_until(lambda: re.search(pattern, self.stderr))

    def ends_with(self, code):
        assert self.process.wait(200) == code, self.stderr
        return self.stderr

    def summary(self):
        self.ends_with(0)
        self._out.seek(0)
        return json.load(self._out)


def agent_process(folder, agent):
    """The newest process of a local agent."""
    log = folder / "logs" / f"agent-{agent}.log"
    pids = wait_until(lambda: log.exists() and re.findall(r"as process (\d+)", log.read_text()))
    return psutil.Process(int(pids[-1]))


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_training(folder):
    return any(path.stat().st_size > 20_000 for path in folder.glob("trace/*.rows"))


def has_checkpoint(folder):
    return any(folder.glob("checkpoints/*.zip"))


def serve_to_bare_agents(script, keys, *arguments, built_in=()):
    """Serve a run to bare agents, and to Nearsight's own under the names in `built_in`."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            Command("serve", *arguments, "--listen", "127.0.0.1:0", "--json")
        )
        address, agents = server.says(r"Listening on tcp://(\S+)")[1], []
        for name, key in keys.items():
            ours = [*NEARSIGHT, "agent", key, "--server"]
            command = ours if name in built_in else [sys.executable, script, key]
            agents.append(stack.enter_context(subprocess.Popen([*command, address])))
            stack.callback(agents[-1].kill)
        assert [agent.wait(100) for agent in agents] == [0] * len(agents)
        return server.summary()
