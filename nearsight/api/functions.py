"""Nearsight for scripts and notebooks. `settings` are always by dotted key, as --set takes them."""

import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearsight.api.command import command
from nearsight.api.own_packages import own_packages
from nearsight.api.run import Run, open_run
from nearsight.errors import BadInput
from nearsight.settings.inline_toml import inline

if TYPE_CHECKING:
    from launcher.api.parallel_env import WorldEnv

AnyPath = str | os.PathLike[str]
Settings = Mapping[str, Any]


def run(
    path: AnyPath | None = None, settings: Settings | None = None, out: AnyPath | None = None
) -> Run:
    """Train and evaluate with one process per agent, as `nearsight run` does."""
    from nearsight.plugins import loading

    if loading:  # Or a script that names itself as a plug-in would start runs without end.
        raise BadInput(
            f"{loading[-1]} calls nearsight.run() when it is loaded as a plug-in. "
            'Put the call under: if __name__ == "__main__":'
        )
    options = [_option(key, _plain(value)) for key, value in (settings or {}).items()]
    options += [] if out is None else [f"--out={os.fspath(out)}"]
    summary = command("run", *options, *([] if path is None else ["--", os.fspath(path)]))
    return open_run(Path(summary["folder"]).absolute())


def check_world(world: type | str, settings: Settings | None = None) -> None:
    """Play a world at random, and raise AssertionError where it breaks the World contract."""
    with own_packages():
        from launcher.api import world_check

        world_check.check_world(_for_this_process({**(settings or {}), "world.name": world}))


def check_learner(learner: type | str, settings: Settings | None = None) -> None:
    """Train a learner briefly, and raise AssertionError where it breaks the Learner contract."""
    with own_packages():
        from launcher.api import learner_check

        learner_check.check_learner(
            _for_this_process({**(settings or {}), "learner.name": learner})
        )


def parallel_env(path: AnyPath | None = None, settings: Settings | None = None) -> "WorldEnv":
    """An experiment's world as a PettingZoo ParallelEnv, seen as its [view] table says."""
    with own_packages():
        from launcher.api.parallel_env import WorldEnv

        return WorldEnv(None if path is None else Path(path), _for_this_process(settings or {}))


def _option(key: str, value: Any) -> str:
    try:
        return f"--set={key}={inline(value)}"
    except TypeError:
        raise BadInput(f"{key} cannot be {value!r:.60}. For its default, leave it out.") from None


def _for_this_process(settings: Settings) -> dict[str, Any]:
    return {key: _plain(value, same_process=True) for key, value in settings.items()}


def _plain(value: Any, same_process: bool = False) -> Any:
    """A value as an experiment file would hold it. Classes and functions become their names."""
    from nearsight.plugins import local_name

    if inspect.isclass(value) or inspect.isfunction(value):
        return local_name(value) if same_process else _name_by_file(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(each, same_process) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each, same_process) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # numpy's numbers and arrays


def _name_by_file(member: Any) -> str:
    module = sys.modules.get(member.__module__)
    file = getattr(module, "__file__", None)
    at_top_level = getattr(module, member.__name__, None) is member
    if not (file and at_top_level):
        raise BadInput(
            f"Other processes must load {member.__name__}, so define it at the top level of a "
            ".py file."
        )
    source = member.__module__ if getattr(module, "__package__", "") else file
    return f"{source}:{member.__name__}"
