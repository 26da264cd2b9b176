"""Decides which rows of a table are links, and refuses tables that are something else."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from environment_server.graph_files.network import Network
from nearsight.errors import BadInput

HEADERS = [
    ("source", "target"),
    ("source", "destination"),
    ("origin", "destination"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("node1", "node2"),
    ("nodea", "nodeb"),
]
MAX_TITLE_ROWS = 10
MAX_UNNAMED_COLUMNS = 4  # two ends, a weight and a time
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
WHOLE = re.compile(r"\d+(?:\.0+)?|\d(?:\.\d+)?[eE]\+\d\d")  # as number columns are saved
# Brackets, separators, arrows and "key:" are what other formats leave behind when split at spaces.
PUNCTUATION = re.compile(r'[\[\]{}<>;="]|,(?! )|:$|^[-:|]+$')
MISSING_VALUE = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|NUM|NULL|DIV/0)!)|N/A|n/a|NaN|nan|NULL")
ADD_HEADER = "head the two columns of node names 'source' and 'target'"


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty cells at the end

    def refusal(self, cause: str) -> BadInput:
        return BadInput(f"line {self.line} ({' | '.join(self.cells)[:60]!r}) {cause}")


def network_from_rows(rows: list[Row], strict_names: bool) -> Network:
    """`strict_names` is for plain text, where punctuation betrays some other format."""
    below_header = _ends_below_header(rows)
    ends = _ends_without_header(rows) if below_header is None else below_header
    for row in ends:
        if not all(row.cells):
            raise row.refusal("is not a link: it needs two node names")
        if any(MISSING_VALUE.fullmatch(name) for name in row.cells):
            raise row.refusal("has a missing value or a spreadsheet error in place of a name")
        if strict_names and any(PUNCTUATION.search(name) for name in row.cells):
            raise row.refusal("is not a link of an edge list; is the file's extension right?")
    if below_header is None and len(ends) > 1 and _may_be_heading(ends[0], ends[1:]):
        raise ends[0].refusal(f"could be a heading or a link; {ADD_HEADER}")
    _check_spellings(ends)
    links = [(row.cells[0], row.cells[1]) for row in ends]
    return Network({name: "" for link in links for name in link}, links, directed=None)


def _ends_below_header(rows: list[Row]) -> list[Row] | None:
    for position, header in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        if columns := _named_columns(header):
            body = [row for row in rows[position:] if row.cells != header.cells]
            for row in body:
                if len(row.cells) > len(header.cells):
                    raise row.refusal("has more cells than the header; does a name need quotes?")
            ends = [_pick(row, columns) for row in body]
            names = _names(ends)
            for title in rows[:position]:
                if len(title.cells) > 1 and names.intersection(title.cells):
                    raise title.refusal(f"names a node above the header on line {header.line}")
            return ends
    return None


def _named_columns(row: Row) -> tuple[int, int] | None:
    # "From", "from_node" and "FromNodeId" all say the same.
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]
    words = [re.sub(r"(?:node)?(?:id|name)?$", "", word) for word in words]
    for source, target in HEADERS:
        if source in words and target in words:
            return words.index(source), words.index(target)
    return None


def _ends_without_header(rows: list[Row]) -> list[Row]:
    if not rows:
        return []
    first = rows[0]
    for row in rows:
        if len(row.cells) < 2 or not all(NUMBER.fullmatch(cell) for cell in row.cells[2:]):
            raise row.refusal(
                "is not a link: two node names, then at most numbers. "
                f"If this is a table of links with a title or more columns, {ADD_HEADER}"
            )
        if len(row.cells) != len(first.cells):
            raise row.refusal(f"does not have as many cells as line {first.line}; {ADD_HEADER}")
    if len(first.cells) > MAX_UNNAMED_COLUMNS or _is_matrix(rows):
        raise first.refusal(f"seems to start a matrix. If the rows are links, {ADD_HEADER}")
    return [_pick(row, (0, 1)) for row in rows]


def _is_matrix(rows: list[Row]) -> bool:
    size = len(rows)
    if size < 3 or len(rows[0].cells) != size:
        return False
    empty_diagonal = all(not row.cells[index].strip("0.,") for index, row in enumerate(rows))
    return empty_diagonal or _names(rows) <= {"0", "1"}


def _may_be_heading(first: Row, others: list[Row]) -> bool:
    """A heading is either two words that are never used again, or counts of nodes and links."""
    names = _names(others)
    if all(NUMBER.fullmatch(cell) for cell in first.cells):
        counts = [str(len(names)), str(len(others))]
        return first.cells == counts and not names.issuperset(counts)
    return names.isdisjoint(first.cells)


def _check_spellings(ends: list[Row]) -> None:
    """A table declares no nodes, so "Bern" and "BERN", or 1 and 1.0, would split one in two."""
    spellings: dict[str | Decimal, str] = {}
    last_rows = {name: row for row in ends for name in row.cells}
    for name, row in last_rows.items():
        folded = unicodedata.normalize("NFKC", name).casefold()
        other = spellings.setdefault(Decimal(name) if WHOLE.fullmatch(name) else folded, name)
        if other != name:
            raise row.refusal(f"has {name!r}, spelled {other!r} elsewhere; use one, or rename one")


def _pick(row: Row, columns: tuple[int, int]) -> Row:
    return Row(row.line, [row.cells[index] if index < len(row.cells) else "" for index in columns])


def _names(rows: list[Row]) -> set[str]:
    return {cell for row in rows for cell in row.cells}
