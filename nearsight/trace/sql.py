"""A trace as SQL tables. The logs of a run that is unfinished read the same as sealed Parquet."""

import contextlib
import glob
import itertools
import json
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from nearsight.errors import BadInput, RunFailed
from nearsight.system.files import replacing
from nearsight.trace import format as tf
from nearsight.trace.logs import content_blocks, find_logs, message_blocks

log = logging.getLogger(__name__)

Database = duckdb.DuckDBPyConnection

TABLES = {
    "messages": (tf.MESSAGES, tf.ROWS_LOG, message_blocks),
    "contents": (tf.CONTENTS, tf.CONTENTS_LOG, content_blocks),
}
COLUMNS = {
    "messages": """nullif(tick, -1) AS tick, nullif(round, -1) AS round,
        getvariable('phases')[phase + 1] AS phase,
        getvariable('names')[sender + 2] AS sender,
        getvariable('names')[receiver + 2] AS receiver,
        getvariable('kinds')[kind + 1] AS kind,
        bytes::BIGINT AS bytes, time, delivered::BIGINT AS delivered, lost::BIGINT AS lost,
        late::BIGINT AS late, refused::BIGINT AS refused, count::BIGINT AS count,
        nullif(episode, -1) AS episode, nullif(batch, -1) AS batch, start""",
    "contents": "round, nullif(tick, -1) AS tick, record::BLOB AS record, start",
}
STREAMING = {"threads": 1, "enable_external_file_cache": False, "enable_caching_operators": False}
"""With these, DuckDB neither buffers rows to keep them in order, nor gathers small blocks."""
FEWEST_ROWS_IN_A_GROUP = {"messages": 2**16, "contents": 1}
"""Records can be large, so each block of them is written as it comes, as its own row group."""


def describe(folder: Path) -> dict[str, Any]:
    if not (file := folder / tf.DESCRIPTION).exists():
        raise BadInput(f"{folder.parent} has no trace. Was trace.enabled = false?")
    try:
        description: dict[str, Any] = json.loads(file.read_bytes())
        if description["format"] not in range(1, tf.FORMAT + 1):
            raise BadInput(f"This trace has format {description['format']}. Upgrade Nearsight.")
        _ = [description[key] for key in tf.DESCRIPTION_KEYS]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedTrace(f"{file} is damaged: {error!r}") from None
    return description


class DamagedTrace(BadInput):
    pass


def server_name(agents: list[str]) -> str:
    name = "server"
    while name in agents:
        name = f"({name})"
    return name


@contextlib.contextmanager
def connect(
    folder: Path, streaming: bool = False, scratch: Path | None = None
) -> Iterator[Database]:
    """A database with `messages` and `contents`. A `streaming` one is slower, and stays small.

    Logs that are too long to hold in memory are converted in `scratch`, or a temporary folder.
    """
    agents = describe(folder)["agents"]
    config: dict[str, Any] = {"autoinstall_known_extensions": False} | (
        STREAMING if streaming else {}
    )
    with (
        tempfile.TemporaryDirectory(prefix=".nearsight-", dir=scratch) as parts,
        duckdb.connect(config=config) as database,
    ):
        names = [server_name(agents), *agents]
        for variable, values in (("names", names), ("kinds", tf.KINDS), ("phases", tf.PHASES)):
            database.execute(f"SET VARIABLE {variable} = ?", [list(values)])
        try:
            for table in TABLES:
                _create_view(database, table, folder, Path(parts))
            yield database
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            raise DamagedTrace(
                f"Cannot read the trace in {folder}. Is it damaged? {error}"
            ) from None


def rows_of(database: Database, query: str, **parameters: object) -> list[dict[str, Any]]:
    result = database.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def seal(folder: Path) -> None:
    """Turn the logs into Parquet."""
    try:
        with connect(folder, streaming=True, scratch=folder) as database:
            for table, (file, _, _) in TABLES.items():
                with replacing(folder / file) as partial:
                    path, rows = str(partial.resolve()), FEWEST_ROWS_IN_A_GROUP[table]
                    database.table(table).write_parquet(
                        path, compression="zstd", row_group_size=rows
                    )
    except (duckdb.Error, DamagedTrace) as error:
        raise RunFailed(f"The result is saved, but sealing its trace failed. {error}") from None
    # Oldest first, so that after a crash here the logs that remain are the newest.
    for each in sorted([*folder.glob(f"*{tf.ROWS_LOG}"), *folder.glob(f"*{tf.CONTENTS_LOG}")]):
        each.unlink()


def set_aside_if_damaged(folder: Path) -> None:
    """A damaged trace cannot be added to, and must not keep its run from going on."""
    if not (folder / tf.DESCRIPTION).exists():
        return
    try:
        with connect(folder, streaming=True, scratch=folder) as database:
            for table in TABLES:
                database.execute(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()
    except (DamagedTrace, duckdb.Error) as error:
        names = (folder.with_name(f"{folder.name}-damaged-{n}") for n in itertools.count(1))
        aside = folder.rename(next(name for name in names if not name.exists()))
        log.warning("%s\nIt is now in %s, and a new trace starts from here.", error, aside)


def _create_view(database: Database, table: str, folder: Path, scratch: Path) -> None:
    """The view is always one scan, since DuckDB does not keep the parts of a union in order."""
    file, suffix, read_logs = TABLES[table]
    sealed = folder / file
    if not (logs := find_logs(folder, suffix)):
        _read_parquet(database, [sealed]).create_view(table)
        return
    rewinds, blocks = read_logs(logs)
    block, parts = f"{table}_block", list[Path]()
    from_block = f"SELECT {COLUMNS[table]} FROM {block}"

    def write_part() -> None:
        parts.append((scratch / f"{table}-{len(parts)}.parquet").resolve())
        database.sql(from_block).write_parquet(str(parts[-1]), compression="lz4")

    database.register(block, next(blocks))
    for each in blocks:
        write_part()
        database.register(block, each)
    if not (parts or sealed.exists()):
        database.execute(f"CREATE VIEW {table} AS {from_block}")
        return
    write_part()
    files = [sealed] * sealed.exists() + parts
    standing = f"start < {min(logs)} AND (round IS NULL OR round < {rewinds.earliest})"
    rows = _read_parquet(database, files, filename=True)
    rows = rows.filter(f"parse_filename(filename) <> '{file}' OR {standing}")
    rows.project("* EXCLUDE (filename)").create_view(table)


def _read_parquet(
    database: Database, paths: list[Path], filename: bool = False
) -> duckdb.DuckDBPyRelation:
    files = [glob.escape(str(path.resolve())) for path in paths]
    return database.read_parquet(files, hive_partitioning=False, filename=filename)
