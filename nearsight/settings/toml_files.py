"""Reads a TOML file, with errors written for users."""

import re
import tomllib
from pathlib import Path
from typing import Any

from nearsight.errors import BadInput
from nearsight.limits import MAX_EXPERIMENT_BYTES
from nearsight.system.files import errors_name, read_text

TomlTable = dict[str, Any]


def read_toml(path: Path, most_bytes: int = MAX_EXPERIMENT_BYTES) -> TomlTable:
    with errors_name(path):
        text = read_text(path, most_bytes)
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise BadInput(
                f"this is not valid TOML: {error}. Text needs straight quotes, and paths forward "
                f"slashes.{_line_of(error, text)}"
            ) from None
        except RecursionError:
            raise BadInput("its values are nested too deeply.") from None


def _line_of(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The line is quoted with repr, which shows the no-break spaces of text pasted from a page."""
    place = re.search(r"\(at line (\d+),", str(error))
    lines = text.split("\n")
    return f" The line is {lines[int(place[1]) - 1]!r:.120}" if place else ""
