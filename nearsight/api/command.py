"""Runs the `nearsight` command from Python."""

import collections
import json
import subprocess
import sys
import tempfile
from typing import Any

from nearsight.errors import BadInput, RunFailed

ERROR_MARK = "nearsight: "
LINES_KEPT = 400


def command(*arguments: str) -> dict[str, Any]:
    """Run the `nearsight` command, passing on its progress. Return its answer, or raise."""
    # -P, because the working directory may hold a user's own launcher.py.
    line = [sys.executable, "-P", "-m", "launcher.cli", arguments[0], "--json", *arguments[1:]]
    said: collections.deque[str] = collections.deque(maxlen=LINES_KEPT)
    with (
        tempfile.TemporaryFile() as answer,
        subprocess.Popen(line, stdout=answer, stderr=subprocess.PIPE, errors="replace") as process,
    ):
        assert process.stderr
        try:
            for text in process.stderr:
                said.append(text)
                print(text, end="", file=sys.stderr)
        except BaseException:
            process.terminate()  # It stops its agents, and leaves a run that can be resumed.
            process.communicate()
            raise
        if process.wait() == 0:
            answer.seek(0)
            return dict(json.load(answer))
    cause = "".join(said).rpartition(ERROR_MARK)[2].strip()
    if process.returncode == 2:
        raise BadInput(cause)
    raise RunFailed(cause or f"The launcher exited with {process.returncode}.")
