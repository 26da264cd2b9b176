"""Remembers which run folders' code this user has agreed to run.

As with Jupyter's notebooks, the record is a hash, and it is kept outside the folder. It covers
all that decides which code runs, and so survives a move but not an edit.
"""

import contextlib
import hashlib
import json
import os
import shlex
from collections.abc import Collection
from pathlib import Path

from agent.learners import LEARNERS
from environment_server.worlds import WORLDS
from launcher.runs.manifest import Manifest
from launcher.runs.saved_files import with_saved_files
from nearsight.errors import BadInput
from nearsight.plugin_code import code_of_file
from nearsight.run_folder import RunFolder
from nearsight.settings.named_files import NamedFile, replace_files
from nearsight.settings.toml_files import TomlTable

NAMES_NO_CODE = {"world": WORLDS.keys() - {"pettingzoo"}, "learner": LEARNERS.keys()}
ANY_RUN = "compose"

_trusted_now: set[str] = set()


def trust(run: RunFolder) -> None:
    if _plug_ins(run.settings, NAMES_NO_CODE):
        _record(_signature(Manifest.read(run).id, contents_of_run(run)))


def trust_runs_of(table: TomlTable) -> None:
    """Trust the runs that a container will make from these settings."""
    if _plug_ins(table, NAMES_NO_CODE):
        _record(_signature(ANY_RUN, contents_of_settings(table)))


def check_trusted(run: RunFolder, sections: Collection[str]) -> None:
    """Call this before loading the code that these sections of the run's settings name."""
    if not (names := _plug_ins(run.settings, sections)):
        return
    contents = contents_of_run(run)
    signatures = [_signature(each, contents) for each in (Manifest.read(run).id, ANY_RUN)]
    if not any(each in _trusted_now or os.path.exists(_store() / each) for each in signatures):  # noqa: PTH110
        raise BadInput(
            f"This would run the code of {' and '.join(names)}, and {run.folder} was not made by "
            f"you with this version of Nearsight. Read {shlex.quote(str(run.settings_file))} and "
            "the code that it names. If you trust them, add --trust-code to a command such as "
            "evaluate, or trust_code=True to open_run. Once is enough."
        )


def _plug_ins(table: TomlTable, sections: Collection[str]) -> list[str]:
    names = {section: str(table[section].get("name")) for section in sections}
    return [
        f"the {each} {name!r}" for each, name in names.items() if name not in NAMES_NO_CODE[each]
    ]


def contents_of_settings(table: TomlTable) -> TomlTable:
    """With a hash in place of each file, as `contents_of_run` has."""
    return replace_files(table, _contents)


def contents_of_run(run: RunFolder) -> TomlTable:
    return with_saved_files(
        run, lambda file, kept: [kept.origin, file.member, kept.sha256] if kept else _contents(file)
    )


def _contents(file: NamedFile) -> object:
    if not file.path.is_file():
        return None
    if file.member:
        return [str(file.path), file.member, code_of_file(file.path).digest]
    with file.path.open("rb") as data:
        return [file.path.name, hashlib.file_digest(data, "sha256").hexdigest()]


def _signature(run_id: str, table: TomlTable) -> str:
    parts = [run_id, table["world"], table["learner"], table["cluster"].get("confine")]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def _record(signature: str) -> None:
    _trusted_now.add(signature)
    with contextlib.suppress(OSError):  # With no home to write in, the user is asked each time.
        _store().mkdir(mode=0o700, parents=True, exist_ok=True)
        (_store() / signature).touch()


def _store() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")  # noqa: PTH111
    return Path(data, "nearsight", "trusted")
