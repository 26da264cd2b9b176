"""Reads a table of links: finds the two columns of ends, and the direction if it is stated."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from environment_server.graph_files.network import Network
from nearsight.errors import BadInput

ROLES = [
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
MAX_COLUMNS = 1000
# As Gephi's Type column spells it, and as a Directed column does.
ONE_WAY_BY_COLUMN = {
    "type": {"directed": True, "undirected": False, "mutual": False},
    "directed": {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False},
}
# As the first lines of SNAP's and KONECT's files do.
ONE_WAY_COMMENT = re.compile(r"#\s*directed\b[\w ]*\bgraph\b|%\s*asym\b", re.IGNORECASE)
TWO_WAY_COMMENT = re.compile(r"#\s*undirected\b[\w ]*\bgraph\b|%\s*sym\b", re.IGNORECASE)
ADD_HEADER = "head the two columns of node names 'source' and 'target'"


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty cells at the end

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def refusal(self, cause: str) -> BadInput:
        return BadInput(f"line {self.line} ({' | '.join(self.cells)[:60]!r}) {cause}")


class LinkTable(NamedTuple):
    comments: list[str]
    titles: list[Row]
    header: Row | None
    body: list[Row]
    ends: list[Row]
    """The two names in each row of the body."""

    @classmethod
    def of(cls, rows: list[Row], comments: list[str]) -> "LinkTable":
        header, columns, first = None, (0, 1), 0
        for position, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            if named := _named_columns(row):
                header, columns, first = row, named, position
                break
        body = [row for row in rows[first:] if not header or row.cells != header.cells]
        ends = [Row(row.line, [row.cell(column) for column in columns]) for row in body]
        return cls(comments, rows[:first], header, body, ends)

    def network(self, with_stated_direction: bool) -> Network:
        for row in self.ends:
            if not all(row.cells):
                raise row.refusal("is not a link: it needs two node names")
        links = [(row.cells[0], row.cells[1]) for row in self.ends]
        labels: dict[Hashable, str] = {name: "" for link in links for name in link}
        if not (with_stated_direction and (one_way := self._directions())):
            return Network(labels, links, directed=None)
        back = [link[::-1] for link, only in zip(links, one_way, strict=True) if not only]
        return Network(labels, links + back, directed=any(one_way))

    def _directions(self) -> list[bool] | None:
        """Whether each link is one-way, if the table says."""
        for column, heading in enumerate(self.header.cells if self.header else ()):
            meanings = ONE_WAY_BY_COLUMN.get(heading.lower(), {})
            words = [row.cell(column).lower() for row in self.body]
            if any(word in meanings for word in words):
                for row, word in zip(self.body, words, strict=True):
                    if word not in meanings:
                        raise row.refusal(f"does not state its direction under {heading!r}")
                return [meanings[word] for word in words]
        for comment in self.comments:
            if (one_way := ONE_WAY_COMMENT.match(comment)) or TWO_WAY_COMMENT.match(comment):
                return [bool(one_way)] * len(self.body)
        return None


def _named_columns(row: Row) -> tuple[int, int] | None:
    """Two headings that differ only in their role, such as "From Bus" and "To Bus"."""
    headings = [_words(cell) for cell in row.cells[:MAX_COLUMNS]]
    for plain_only in (True, False):
        pairs = [
            (one, other)
            for source, target in ROLES
            for one, words in enumerate(headings)
            if words == [source] or (not plain_only and source in (words[0], words[-1]))
            for other, theirs in enumerate(headings)
            if theirs == [target if word == source else word for word in words]
        ]
        if len({one for one, _ in pairs}) > 1 or (len(pairs) > 1 and not plain_only):
            raise row.refusal(f"has several pairs of columns that could be the ends; {ADD_HEADER}")
        if pairs:
            return pairs[0]
    return None


def _words(heading: str) -> list[str]:
    """From, from_node and FromNodeId all give ["from"], and FromBus gives ["from", "bus"]."""
    joined = re.sub(r"(?:node)?(?:id|name)?$", "", re.sub(r"[\W_]", "", heading.lower()))
    if any(joined in pair for pair in ROLES):
        return [joined]
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()) or [""]
