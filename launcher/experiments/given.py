"""Reads what the user asked for: an experiment file, and `--set` on top of it."""

import copy
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nearsight.errors import BadInput
from nearsight.settings.dotted import section_of
from nearsight.settings.toml_files import TomlTable, read_toml

DEFAULT_WORLD, DEFAULT_LEARNER = "sysadmin", "pja"


@dataclass(frozen=True)
class Provenance:
    """What a table of settings no longer shows once its defaults are filled in."""

    files: Collection[str]
    """The keys that name files. Any other text may be a learner's, and must not open a file."""
    widened: Mapping[str, Any]
    """The learner's defaults that let agents see or mail more."""


@dataclass(frozen=True)
class GivenSettings:
    """Settings as given, before defaults and checks."""

    table: TomlTable = field(default_factory=dict)
    file_folder: Path = Path()
    overridden: frozenset[str] = frozenset()
    provenance: Provenance | None = None
    """Set where the table is that of an earlier plan, such as a run's."""

    @classmethod
    def read(cls, path: Path | None, overrides: Mapping[str, Any]) -> "GivenSettings":
        request = cls(read_toml(path), path.parent) if path else cls()
        return request.with_overrides(overrides)

    def with_overrides(self, overrides: Mapping[str, Any]) -> "GivenSettings":
        table = copy.deepcopy(self.table)
        for key, value in overrides.items():
            section_of(table, key)[key.rpartition(".")[2]] = value
        return replace(self, table=table, overridden=self.overridden | set(overrides))

    @property
    def built_in_learner(self) -> str:
        """The learner's name if it may be a built-in one's, known before anything is checked."""
        match self.table.get("learner"):
            case {"name": str(name)}:
                return "" if ":" in name else name
        return DEFAULT_LEARNER

    def folder_of(self, key: str) -> Path:
        """Paths in a file start at that file, and paths on the command line where it was typed."""
        typed = key in self.overridden or key.partition(".")[0] in self.overridden
        return Path() if typed else self.file_folder


def parse_overrides(assignments: Iterable[str]) -> TomlTable:
    """KEY=VALUE pairs. A value is TOML, and a bare word is a string."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (equals and all(key.split("."))):
            raise BadInput(f"--set {assignment}: write it as KEY=VALUE, as in view.distance=2.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            # TOML wants a digit on each side of the point, and people leave one out.
            overrides[key] = float(text) if re.fullmatch(r"-?(\.\d+|\d+\.)", text) else text
    return overrides
