"""Refuses a table that could be something other than a list of links. Nothing here guesses."""

import re
import unicodedata
from decimal import Decimal

from environment_server.graph_files.link_table import ADD_HEADER, LinkTable, Row
from nearsight.errors import BadInput

MAX_UNNAMED_COLUMNS = 4  # two ends, a weight and a time
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
WHOLE = re.compile(r"\d+(?:\.0+)?|\d(?:\.\d+)?[eE]\+\d\d")  # as number columns are saved
GROUPED_DIGITS = re.compile(r"\d{1,3}(?:[, ']\d{3})+")
# Brackets, separators, arrows and "key:" are what other formats leave behind when split at spaces.
PUNCTUATION = re.compile(r'[\[\]{}<>;="]|,(?! )|:$|^[-:|]+$')
MISSING_VALUE = re.compile(
    r"#(?:N/A|NAME\?|(?:REF|VALUE|NUM|NULL|DIV/0)!)|N/?A|n/a|<NA>|NaN|nan|NULL|null|None|\\N|[-?]"
)
TWO_KINDS_OF_NODE = re.compile(r"%\s*bip\b")


def refuse_if_ambiguous(table: LinkTable, plain_text: bool) -> None:
    if any(map(TWO_KINDS_OF_NODE.match, table.comments)):
        raise BadInput(
            "it is bipartite, so each column numbers its own nodes. Give the two kinds of node "
            "different names, and delete the line '% bip'"
        )
    if table.header:
        _check_under_header(table, table.header)
    elif table.body:
        _check_shape(table.body)
    for row in table.ends:
        if any(MISSING_VALUE.fullmatch(name) for name in row.cells):
            raise row.refusal("has a missing value or a spreadsheet error in place of a name")
        if any(map(GROUPED_DIGITS.fullmatch, row.cells)):
            raise row.refusal("has a number with a thousands separator as a name; remove that")
        if plain_text and any(PUNCTUATION.search(name) for name in row.cells):
            raise row.refusal("is not a link of an edge list; is the file's extension right?")
    if not table.header and len(table.body) > 1 and _may_be_heading(table):
        raise table.body[0].refusal(f"could be a heading or a link; {ADD_HEADER}")
    _check_spellings(table.ends)


def _check_under_header(table: LinkTable, header: Row) -> None:
    for row in table.body:
        if len(row.cells) > len(header.cells):
            raise row.refusal("has more cells than the header; does a name need quotes?")
    names = _names(table.ends)
    for title in table.titles:
        if len(title.cells) > 1 and names.intersection(title.cells):
            raise title.refusal(f"names a node above the header on line {header.line}")


def _check_shape(rows: list[Row]) -> None:
    first, width = rows[0], len(rows[0].cells)
    for row in rows:
        if len(row.cells) < 2 or not all(NUMBER.fullmatch(cell) for cell in row.cells[2:]):
            raise row.refusal(
                "is not a link: two node names, then at most numbers. "
                f"If this is a table of links with a title or more columns, {ADD_HEADER}"
            )
        if len(row.cells) != width:
            raise row.refusal(f"does not have as many cells as line {first.line}; {ADD_HEADER}")
    cells = [row.cells for row in rows]
    # A matrix may have a row of labels, a column of labels, or both.
    parts = ([each[left:] for each in cells[top:]] for top in (0, 1) for left in (0, 1))
    fractions = any(
        NUMBER.fullmatch(c) and re.search(r"[.,]\d*[1-9]\d*$", c) for c in first.cells[:2]
    )
    if width > MAX_UNNAMED_COLUMNS or (width > 2 and (fractions or any(map(_is_matrix, parts)))):
        raise first.refusal(f"seems to start a matrix. If the rows are links, {ADD_HEADER}")
    if width > 2 and len(rows) > 1 and _is_counted(cells):
        raise first.refusal(
            f"could start with a row number, or list a node's neighbours. If not, {ADD_HEADER}"
        )


def _is_matrix(cells: list[list[str]]) -> bool:
    if len(cells) < 2 or len(cells) != len(cells[0]):
        return False
    values = [
        [cell.rstrip("0").rstrip(".,") if "." in cell else cell for cell in row] for row in cells
    ]
    only_flags = all(cell in ("", "0", "1") for row in values for cell in row)
    empty_diagonal = all(row[index] in ("", "0") for index, row in enumerate(values))
    symmetric = values == [list(column) for column in zip(*values, strict=True)]
    return (only_flags and len(cells) > 2) or empty_diagonal or (symmetric and len(cells) > 2)


def _is_counted(cells: list[list[str]]) -> bool:
    """Whether the first column counts the rows, and the third could hold nodes as well."""
    firsts, thirds = [row[0] for row in cells], {row[2] for row in cells}
    counts = ([str(start + n) for n in range(len(cells))] for start in (0, 1))
    return firsts in counts and len(thirds) > 1 and all(map(str.isdecimal, thirds))


def _may_be_heading(table: LinkTable) -> bool:
    """A heading is two names that are never used again, or the counts of nodes and links."""
    first, names = table.body[0].cells, _names(table.ends[1:])
    if not all(map(NUMBER.fullmatch, {*first, *names})):
        return names.isdisjoint(first[:2])
    if not all(cell.isdecimal() and len(cell) < 19 for cell in first):
        return False
    nodes, *others = map(int, first)
    counts_the_links = len(table.body) - 1 in others
    return counts_the_links and nodes >= len(names)


def _check_spellings(ends: list[Row]) -> None:
    """A table declares no nodes, so "Bern" and "BERN", or 1 and 1.0, would split one in two."""
    spellings: dict[str | Decimal, str] = {}
    last_rows = {name: row for row in ends for name in row.cells}
    for name, row in last_rows.items():
        folded = unicodedata.normalize("NFKC", name).casefold()
        other = spellings.setdefault(Decimal(name) if WHOLE.fullmatch(name) else folded, name)
        if other != name:
            raise row.refusal(f"has {name!r}, spelled {other!r} elsewhere; use one, or rename one")


def _names(rows: list[Row]) -> set[str]:
    return {cell for row in rows for cell in row.cells}
