"""Agents and ticks as users name them."""

import re
import unicodedata
from typing import Any

from nearsight.errors import BadInput
from nearsight.settings.validation import suggest
from nearsight.trace.logs import NEVER


def agent_id(description: dict[str, Any], name: str) -> int:
    agents: list[str] = description["agents"]
    for spelling in (name, unicodedata.normalize("NFC", name)):
        if spelling in agents:
            return agents.index(spelling)
    raise BadInput(f"There is no agent {name!r}. {suggest(name, agents[:50])}")


def tick_span(text: str) -> tuple[int, int]:
    """`7`, `10:20` (without 20), `10-20` (with it), `10:` or `:20`."""
    parts = re.fullmatch(r"(\d{0,15})(?:([:-])(\d{0,15}))?", text.strip())
    if not parts or not text.strip():
        raise BadInput(f"--ticks {text}: write one tick, as in 7, or a span, as in 10:20.")
    first = int(parts[1] or 0)
    if not parts[2]:
        return first, first + 1
    return first, int(parts[3]) + (parts[2] == "-") if parts[3] else NEVER
