"""Rows of results as a data frame, and as the files that other programs read."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from launcher.results.spreadsheets import spreadsheet_cell
from nearsight.system.files import atomically, replacing

Row = dict[str, Any]


def as_frame(rows: Sequence[Row], first: Sequence[str]) -> pd.DataFrame:
    names = dict.fromkeys([*first, *(name for row in rows for name in row)])
    return pd.DataFrame({name: _column([row.get(name) for row in rows]) for name in names})


def _column(values: list[Any]) -> Any:
    """A column has one type, so one that mixes 1 and "all" becomes text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds and (kinds <= {int, float} or kinds == {bool}):
        return pd.array(values, "Float64" if float in kinds else None)
    return pd.array([None if value is None else as_text(value) for value in values], "string")


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.astype(object).map(spreadsheet_cell).rename(columns=spreadsheet_cell)
    with atomically(path) as file:
        file.write(safe.to_csv(index=False).encode())


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as partial, duckdb.connect() as database:
        database.from_df(frame).write_parquet(str(partial.resolve()))
