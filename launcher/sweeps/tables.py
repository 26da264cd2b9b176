"""A sweep's two tables: one row per cell, and one per combination of settings and metric.

Neither holds a timing, so they are the same wherever the cells ran.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from launcher.experiment_file import Table
from launcher.sweeps.folder import Finished, Sweep
from launcher.sweeps.statistics import STATISTICS, estimate
from launcher.traces.query import spreadsheet_cell
from nearsight.run_folder import atomically

METRICS = ("value", "share_of_optimum", "distance", "bytes_per_step", "memory_bytes", "steps")


def metrics(summary: dict[str, Any]) -> dict[str, float]:
    """A distance of "all" is no number, so it is left out."""
    found = {name: summary[name] for name in METRICS if summary.get(name, "all") != "all"}
    return found | {f"events.{name}": rate for name, rate in summary.get("events", {}).items()}


def combinations(cells: Iterable[Finished]) -> list[tuple[Table, list[Finished]]]:
    """The cells that differ only in their seed, with the settings that they share."""
    groups: dict[str, tuple[Table, list[Finished]]] = {}
    for cell in cells:
        shared = {key: value for key, value in cell.varied.items() if key != "seed"}
        groups.setdefault(repr(shared), (shared, []))[1].append(cell)
    return list(groups.values())


def cell_rows(sweep: Sweep) -> list[Table]:
    summaries = {cell.id: cell.summary for cell in sweep.finished()}
    return [
        {
            **cell["varied"],
            **metrics(summary := summaries.get(cell["id"], {})),
            "digest": summary.get("digest"),
            "cell": cell["id"],
            "stopped": summary.get("stopped"),
            "error": cell["error"],
        }
        for cell in sweep.manifest["cells"]
    ]


def result_rows(sweep: Sweep) -> list[Table]:
    rows = []
    for settings, cells in combinations(sweep.finished()):
        measured = [metrics(cell.summary) for cell in cells]
        for metric in dict.fromkeys(name for each in measured for name in each):
            samples = [each[metric] for each in measured if metric in each]
            row = {**settings, "metric": metric, "seeds": len(samples)}
            for name in STATISTICS:
                columns = name, f"{name}_low", f"{name}_high"
                row |= zip(columns, estimate(samples, name), strict=True)
            rows.append(row)
    return rows


def write_tables(sweep: Sweep) -> list[Table]:
    keys, results = sweep.manifest["keys"], result_rows(sweep)
    frames = {
        "cells": as_frame(cell_rows(sweep), [*keys, *METRICS]),
        "results": as_frame(results, [*(key for key in keys if key != "seed"), "metric"]),
    }
    for name, frame in frames.items():
        write_csv(frame, sweep.folder / f"{name}.csv")
        partial = sweep.folder / f".{name}.parquet.partial"
        with duckdb.connect() as database:
            database.from_df(frame).write_parquet(str(partial.resolve()))
        partial.replace(sweep.folder / f"{name}.parquet")
    return results


def as_frame(rows: Sequence[Table], first: Sequence[str]) -> pd.DataFrame:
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
