"""Lets our top-level packages load even where a user's files have the same names."""

import contextlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

PACKAGES = ("agent", "environment_server", "launcher")
HOME = Path(__file__).parents[2]

_ours: dict[str, ModuleType] = {}


@contextlib.contextmanager
def own_packages() -> Iterator[None]:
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
