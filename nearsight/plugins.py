"""Finds a world or a learner by name: a built-in one, `file.py:Class` or `package:Class`."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from nearsight.errors import BadInput
from nearsight.sections import suggest


def canonical(name: str, folder: Path) -> str:
    """The spelling of a name that means the same from any working directory."""
    source, _, member = name.strip().rpartition(":")
    if source.endswith(".py"):
        return f"{(folder / Path(source).expanduser()).resolve()}:{member}"
    return name.strip() if source else member.lower()


def find(name: str, built_in: Mapping[str, str], contract: type) -> Any:
    """The subclass of `contract` that has this name."""
    kind = contract.__name__.lower()
    source, _, member = built_in.get(name, name).rpartition(":")
    if not source:
        raise BadInput(
            f"{kind}.name: there is no {kind} called {name!r}. {suggest(name, built_in)} "
            f'Your own goes by "file.py:Class".'
        )
    module = _load_file(Path(source)) if source.endswith(".py") else _load_package(source)
    found = getattr(module, member, None)
    if not (inspect.isclass(found) and issubclass(found, contract)):
        raise BadInput(f"{source} has no subclass of {contract.__name__} called {member!r}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise BadInput(f"{member} in {source} must define {', '.join(missing)}.")
    return found


def _load_package(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise BadInput(f"Cannot import {name}: {error}.") from None


def _load_file(path: Path) -> ModuleType:
    # A private name, because a user's file may well be called agent.py.
    name = f"_nearsight_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not (path.is_file() and spec and spec.loader):
            raise BadInput(f"There is no file {path}.")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
