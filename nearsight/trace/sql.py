"""A trace as SQL tables. The logs of a run that is unfinished read the same as sealed Parquet."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from nearsight.errors import BadInput, RunFailed
from nearsight.system.files import replacing
from nearsight.trace import format as tf

NEVER = 2**62
BLOCK_ROWS = 2**20
BLOCK_BYTES = 2**25


def describe(folder: Path) -> dict[str, Any]:
    try:
        description: dict[str, Any] = json.loads((folder / tf.DESCRIPTION).read_bytes())
    except (OSError, ValueError):
        raise BadInput(f"{folder.parent} has no trace. Was trace.enabled = false?") from None
    if description["format"] != tf.FORMAT:
        raise BadInput(f"This trace has format {description['format']}. Upgrade Nearsight.")
    return description


def server_name(agents: list[str]) -> str:
    name = "server"
    while name in agents:
        name = f"({name})"
    return name


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    """A database in memory with `messages` and `contents`. It changes nothing in the folder."""
    description = describe(folder)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    try:
        for table, file, suffix in (
            ("messages", tf.MESSAGES, tf.ROWS_LOG),
            ("contents", tf.CONTENTS, tf.CONTENTS_LOG),
        ):
            logs = {int(path.stem): path for path in sorted(folder.glob(f"*{suffix}"))}
            if not logs:
                _read_parquet(database, folder / file).create_view(table)
                continue
            load = _load_rows if table == "messages" else _load_contents
            undone_from = load(database, logs, description["agents"])
            earlier = ""
            if (folder / file).exists():
                _read_parquet(database, folder / file).create_view(f"sealed_{table}")
                earlier = (
                    f"FROM sealed_{table} WHERE start < {min(logs)} "
                    f"AND (round IS NULL OR round < {undone_from}) UNION ALL"
                )
            database.execute(f"CREATE VIEW {table} AS {earlier} FROM logged_{table}")
    except duckdb.Error as error:
        raise BadInput(f"The trace in {folder} is damaged: {error}") from None
    return database


def rows_of(
    database: duckdb.DuckDBPyConnection, query: str, **parameters: object
) -> list[dict[str, Any]]:
    result = database.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def seal(folder: Path) -> None:
    """Turn the logs into Parquet."""
    with connect(folder) as database:
        for table, file in (("messages", tf.MESSAGES), ("contents", tf.CONTENTS)):
            try:
                with replacing(folder / file) as partial:
                    database.table(table).write_parquet(str(partial.resolve()), compression="zstd")
            except duckdb.Error as error:
                raise RunFailed(f"Cannot write the trace: {error}") from None
    # Oldest first, so that after a crash here the logs that remain are the newest.
    for log in sorted([*folder.glob(f"*{tf.ROWS_LOG}"), *folder.glob(f"*{tf.CONTENTS_LOG}")]):
        log.unlink()


def _read_parquet(database: duckdb.DuckDBPyConnection, path: Path) -> duckdb.DuckDBPyRelation:
    return database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)


def _load_rows(
    database: duckdb.DuckDBPyConnection, logs: dict[int, Path], agents: list[str]
) -> int:
    """Make `logged_messages`. Return the first round that the logs replace."""
    undone_from = NEVER
    parts: list[str] = []
    for start, path in reversed(logs.items()):
        count = path.stat().st_size // tf.ROW.itemsize  # A crash can leave part of a row.
        for end in range(count, 0, -BLOCK_ROWS) if count else [0]:
            first = max(end - BLOCK_ROWS, 0)
            rows = np.fromfile(path, tf.ROW, end - first, offset=first * tf.ROW.itemsize)
            kept, undone_from = _surviving(rows, undone_from)
            columns = {name: rows[name][kept] for name in tf.ROW.names or ()}
            database.register(block := f"block_{len(parts)}", columns)
            parts.insert(0, f"SELECT *, {start} AS start FROM {block}")
    names = [server_name(agents), *agents]
    for variable, values in (("names", names), ("kinds", tf.KINDS), ("phases", tf.PHASES)):
        database.execute(f"SET VARIABLE {variable} = ?", [list(values)])
    database.execute(
        f"""CREATE VIEW logged_messages AS SELECT
            nullif(tick, -1) AS tick, nullif(round, -1) AS round,
            getvariable('phases')[phase + 1] AS phase,
            getvariable('names')[sender + 2] AS sender,
            getvariable('names')[receiver + 2] AS receiver,
            getvariable('kinds')[kind + 1] AS kind,
            bytes::BIGINT AS bytes, time, delivered::BIGINT AS delivered, lost::BIGINT AS lost,
            late::BIGINT AS late, refused::BIGINT AS refused, count::BIGINT AS count,
            nullif(episode, -1) AS episode, nullif(batch, -1) AS batch, start
        FROM ({" UNION ALL ".join(parts)})"""
    )
    return undone_from


def _surviving(rows: NDArray[np.void], undone_from: int) -> tuple[NDArray[np.bool_], int]:
    """A row stands unless a later rewind went back to its round or before."""
    is_rewind = rows["kind"] == tf.KINDS.index("rewind")
    rewinds = np.append(np.where(is_rewind, rows["round"], NEVER), undone_from)
    limits = np.minimum.accumulate(rewinds[::-1])[::-1]
    return rows["round"] < limits[:-1], int(limits[0])


def _load_contents(
    database: duckdb.DuckDBPyConnection, logs: dict[int, Path], agents: list[str]
) -> int:
    """Make `logged_contents`. Return the first round that the logs replace."""
    database.execute(
        "CREATE TABLE logged_contents (round BIGINT, tick BIGINT, record BLOB, start INTEGER)"
    )
    undone_from = NEVER
    for start, path in logs.items():
        for records, rewind in _runs_of_records(path):
            if records:
                rounds, ticks, bodies = zip(*records, strict=True)
                database.execute(
                    "INSERT INTO logged_contents SELECT unnest(?), nullif(unnest(?), -1), "
                    "unnest(?), ?",
                    [rounds, ticks, bodies, start],
                )
            undone_from = min(undone_from, rewind)
            if rewind != NEVER:
                database.execute("DELETE FROM logged_contents WHERE round >= ?", [rewind])
    return undone_from


def _runs_of_records(path: Path) -> Iterator[tuple[list[Any], int]]:
    """Records in blocks, each with the round that a rewind after it went back to."""
    records, size, end = [], 0, path.stat().st_size
    with path.open("rb") as file:
        while len(header := file.read(tf.RECORD.size)) == tf.RECORD.size:
            number, tick, length = tf.RECORD.unpack(header)
            if tick != tf.REWIND:
                # A crash can leave part of a record at the end, and a power cut zeros.
                if not 0 < length <= end - file.tell():
                    break
                records.append((number, tick, file.read(length)))
            size += length
            if tick == tf.REWIND or size > BLOCK_BYTES:
                yield records, number if tick == tf.REWIND else NEVER
                records, size = [], 0
    yield records, NEVER
