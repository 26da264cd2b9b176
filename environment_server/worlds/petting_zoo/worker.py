"""A process that hosts some of the environments, and the server's handle on it."""

import base64
import itertools
import os
import sys
import time
import tomllib
from collections.abc import Sequence

import tomli_w

from environment_server.worlds.petting_zoo.host import Host, Task
from environment_server.worlds.petting_zoo.settings import EnvironmentSettings
from nearsight.errors import BadInput, RunFailed
from nearsight.plugins import blamed
from nearsight.system.json_lines import Child, channel_to_parent
from nearsight.system.process import describe_exit, die_with_parent

CLOSING_SECONDS = 3


class Worker:
    def __init__(self, settings: EnvironmentSettings) -> None:
        self.child = Child("environment_server.worlds.petting_zoo.worker")
        table = settings.model_dump(
            include=set(EnvironmentSettings.model_fields), exclude_none=True
        )
        self.child.send([os.getpid(), sys.path, tomli_w.dumps(table)])

    def begin(self, tasks: Sequence[Task]) -> None:
        self.child.send(tasks)

    def reports(self) -> bytes:
        try:
            outcome, content = self.child.receive()
        except EOFError:
            ending = describe_exit(self.child.process.wait())
            raise RunFailed(f"A process that runs the environment {ending}.") from None
        if outcome != "reports":
            raise (BadInput if outcome == "BadInput" else RunFailed)(content)
        return base64.b64decode(content)


def stop_all(workers: Sequence[Worker]) -> None:
    """Together, so that those that hang are waited for only once."""
    deadline = time.monotonic() + CLOSING_SECONDS
    for worker in workers:
        worker.child.outgoing.close()
    for worker in workers:
        worker.child.stop(max(deadline - time.monotonic(), 0))


def main() -> None:
    server = channel_to_parent()
    parent, sys.path[:], table = server.receive()
    die_with_parent(parent)  # An environment that hangs would never see its input close.
    host = Host(EnvironmentSettings.model_validate(tomllib.loads(table)))
    for tasks in server:
        try:
            with blamed("The environment failed."):
                reports = host.carry_out(list(itertools.starmap(Task, tasks)))
            server.send(["reports", base64.b64encode(reports.tobytes()).decode()])
        except (BadInput, RunFailed) as error:
            server.send([type(error).__name__, str(error)])
    host.close()


if __name__ == "__main__":
    main()
