"""How the Python API reaches the launcher, which nothing in this package may import."""

import collections
import contextlib
import importlib
import importlib.machinery
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from nearsight.errors import BadInput, RunFailed

PACKAGES = ("agent", "environment_server", "launcher")
HOME = Path(__file__).parents[1]
ERROR_MARK = "nearsight: "
LINES_KEPT = 400

_ours: dict[str, ModuleType] = {}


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


def call(module: str, function: str, *arguments: Any) -> Any:
    """Call a function of the launcher in this process."""
    with _own_packages():
        return getattr(importlib.import_module(f"launcher.{module}"), function)(*arguments)


@contextlib.contextmanager
def _own_packages() -> Iterator[None]:
    """A script's folder comes first on the path, and may hold an agent.py or a launcher.py.

    Our packages stand in for those while our code loads. Afterwards the names are the user's again.
    """
    hidden = [name for name in PACKAGES if not _is_ours(name)]
    theirs = {name: sys.modules[name] for name in hidden if name in sys.modules}
    for name in hidden:
        if name not in _ours:
            spec = importlib.machinery.PathFinder.find_spec(name, [str(HOME)])
            assert spec
            _ours[name] = importlib.util.module_from_spec(spec)  # Its __init__.py has no code.
        sys.modules[name] = _ours[name]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        sys.modules.update(theirs)


def _is_ours(name: str) -> bool:
    spec = sys.modules[name].__spec__ if name in sys.modules else importlib.util.find_spec(name)
    return bool(spec and spec.origin and Path(spec.origin) == HOME / name / "__init__.py")
