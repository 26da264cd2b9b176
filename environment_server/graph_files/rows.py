"""Splits edge lists and CSV files into rows of cells.

networkx's read_edgelist is not used: it makes nodes of the first two words of any text.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from environment_server.graph_files.ambiguity import refuse_if_ambiguous
from environment_server.graph_files.link_table import LinkTable, Row
from environment_server.graph_files.network import Network
from nearsight.errors import BadInput

DELIMITERS = "\t;,"  # a tie goes to the one that is least likely to be part of a name
SAMPLE_ROWS = 100
WORD = re.compile(r'"([^"]*)"|(\S+)')
SEPARATED = re.compile(r'\s*(?:"[^"]*"|[^\s,;"]+)[,;][^\t]*$')
COMMENT = re.compile(r"^[ \t]*[#%].*", re.MULTILINE)
# A comment, or the dictionary of attributes that networkx writes after each link.
IGNORED = re.compile(r"^\s*[#%].*|\s#(?:\s.*)?$|\s\{(?:'.*)?\}\s*$")


def parse_edge_list(text: str, literal: bool) -> Network:
    if text.startswith("%%MatrixMarket"):
        raise BadInput("this is a Matrix Market file, so its name must end in .mtx")
    lines = [IGNORED.sub("", line) for line in text.split("\n")]
    if SEPARATED.match(next(filter(str.strip, lines), "")):
        return _network(separated_rows("\n".join(lines)), text, literal, plain_text=True)
    rows = (_row(number, _words(line)) for number, line in enumerate(lines, start=1))
    return _network([row for row in rows if row.cells], text, literal, plain_text=True)


def parse_csv(text: str, literal: bool) -> Network:
    return _network(separated_rows(text), text, literal, plain_text=False)


def _network(rows: list[Row], text: str, literal: bool, plain_text: bool) -> Network:
    table = LinkTable.of(rows, [each.strip() for each in COMMENT.findall(text)])
    if not literal:
        refuse_if_ambiguous(table, plain_text)
    return table.network(with_stated_direction=not literal)


def separated_rows(text: str) -> list[Row]:
    # csv.Sniffer is misled by title rows, and can settle on a letter.
    delimiter = max(DELIMITERS, key=lambda delimiter: _rows_split(text, delimiter))
    return list(_csv_rows(text, delimiter, strict=True))


def _words(line: str) -> list[str]:
    # Between tabs a name may hold spaces, but a row of numbers splits at either.
    if "\t" in line.strip() and any(character.isalpha() for character in line):
        return [cell.strip(' "') for cell in line.split("\t")]
    return [quoted or bare for quoted, bare in WORD.findall(line)]


def _rows_split(text: str, delimiter: str) -> int:
    sample = islice(_csv_rows(text, delimiter, strict=False), SAMPLE_ROWS)
    return sum(len(row.cells) > 1 for row in sample)


def _csv_rows(text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    first_line = 1
    try:
        for cells in reader:
            row = _row(first_line, cells)
            # The space sets a comment apart from cells such as "#1" and "#N/A".
            if row.cells and not row.cells[0].startswith("# "):
                yield row
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"line {first_line}: not valid CSV ({error}); check the quotes") from error


def _row(line: int, cells: list[str]) -> Row:
    # A name is also the node's id here, so spellings that look alike must be one string.
    cells = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells)
