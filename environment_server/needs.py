"""Flows by name, and the file that lists them: a row of reader, source and variable for each."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from environment_server.graph_files.rows import separated_rows
from environment_server.scope import MAIL, Flow
from nearsight.errors import BadInput
from nearsight.settings.validation import suggest
from nearsight.specs import EVERYONE, Variable, distance_name
from nearsight.system.files import errors_name, read_text

COLUMNS = ["reader", "source", "variable"]
MOST_BYTES = 2**26


class FlowNames:
    def __init__(self, agents: Sequence[str], variables: Sequence[Variable], moving: bool) -> None:
        self._agents, self._moving = agents, moving
        self._variables = [each.name for each in variables]
        self._numbers = {"agent": _numbered(agents), "variable": _numbered(self._variables)}

    def of(self, flow: Flow) -> list[str]:
        reader, source, variable = flow
        origin = f"distance {distance_name(source)}" if self._moving else self._agents[source]
        return [
            self._agents[reader],
            origin,
            "mail" if variable == MAIL else self._variables[variable],
        ]

    def read(self, path: Path) -> tuple[Flow, ...]:
        with errors_name(path):
            rows = separated_rows(read_text(path, MOST_BYTES))
            header = [cell.lower() for cell in rows[0].cells] if rows else []
            if not set(COLUMNS) <= set(header):
                raise BadInput(f"its first row must name the columns {', '.join(COLUMNS)}.")
            flows = set()
            for line, cells in rows[1:]:
                named = dict(zip(header, cells, strict=False))
                try:
                    flows.add(self._flow(*(named.get(column, "") for column in COLUMNS)))
                except BadInput as error:
                    raise BadInput(f"line {line}: {error}") from None
        return tuple(sorted(flows))

    def links(
        self, setting: str, pairs: Sequence[Sequence[str | int]]
    ) -> frozenset[tuple[int, int]]:
        """The ids in a setting that lists [from, to]."""
        try:
            return frozenset((self._number("agent", a), self._number("agent", b)) for a, b in pairs)
        except BadInput as error:
            raise BadInput(f"{setting}: {error}") from None

    def _flow(self, reader: str, source: str, variable: str) -> Flow:
        if not self._moving:
            origin = self._number("agent", source)
        elif distance := re.fullmatch(r"distance (\d{1,4}|all)", source.lower()):
            origin = EVERYONE if distance[1] == "all" else int(distance[1])
        else:
            raise BadInput(
                f'neighbourhoods move, so write a source as "distance 1", not {source!r}.'
            )
        flow = Flow(self._number("agent", reader), origin, self._number("variable", variable))
        if not self._moving and flow.reader == flow.source:
            raise BadInput(f"agent {reader} always sees itself, so leave this row out.")
        return flow

    def _number(self, kind: str, name: str | int) -> int:
        """needs.csv puts an apostrophe before a name that a spreadsheet would run."""
        numbers, text = self._numbers[kind], _plain(str(name))
        for spelling in (text, text.removeprefix("'")):
            if spelling in numbers:
                return numbers[spelling]
        raise BadInput(f"there is no {kind} {text!r}. {suggest(text, list(numbers)[:50])}")


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {_plain(name): number for number, name in enumerate(names)}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))
