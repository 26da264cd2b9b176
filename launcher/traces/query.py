"""A user's SQL over a trace."""

import re
from collections.abc import Iterator
from typing import Any

import duckdb

from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.trace.sql import connect

DECODED_TABLES = ("truth", "views", "letters")


def query(run: RunFolder, sql: str) -> Iterator[tuple[Any, ...]]:
    """The names of the columns, and then the rows."""
    with connect(run.trace_folder) as database:
        for table in DECODED_TABLES:  # Decoding takes a while, so it waits to be asked for.
            if re.search(rf"\b{table}\b", sql, re.IGNORECASE):
                from nearsight.trace.frames import contents_frame

                database.register(table, contents_frame(run.trace_folder, table))
        try:
            result = database.execute(sql)
            if result is None or result.description is None:
                raise BadInput("The query is empty.")
            names = [column[0] for column in result.description]
            yield tuple(n if names.index(n) == i else f"{n}:{i + 1}" for i, n in enumerate(names))
            while rows := result.fetchmany(4096):
                yield from rows
        except duckdb.Error as error:
            tables = ", ".join(("messages", *DECODED_TABLES))
            raise BadInput(f"{error}\nThe tables are {tables}.") from None
