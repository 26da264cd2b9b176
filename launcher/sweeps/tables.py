"""A sweep's two tables: one row per cell, and one per combination of settings and metric.

Neither holds a timing, so they are the same wherever the cells ran.
"""

from collections.abc import Iterable
from typing import Any

from launcher.results.bits import total_bits
from launcher.results.caveats import widened_text
from launcher.results.estimates import TRIMMED, estimate
from launcher.results.frames import Row, as_frame, write_csv, write_parquet
from launcher.sweeps.folder import Finished, Sweep
from nearsight.settings.toml_files import TomlTable

METRICS = ("value", "share_of_optimum", "distance", "bytes_per_step", "memory_bytes", "steps")
BITS = ("bits_per_decision", "training_bits_per_decision")


def metrics(summary: dict[str, Any]) -> dict[str, float]:
    """A distance of "all" is no number, so it is left out."""
    found = {name: summary[name] for name in METRICS if summary.get(name, "all") != "all"}
    found |= {name: bits for name in BITS if (bits := total_bits(summary, name)) is not None}
    for group in (*BITS, "events", "results"):
        found |= {f"{group}.{name}": part for name, part in summary.get(group, {}).items()}
    return found


def combinations(cells: Iterable[Finished]) -> list[tuple[TomlTable, list[Finished]]]:
    """The cells that differ only in their seed, with the settings that they share."""
    groups: dict[str, tuple[TomlTable, list[Finished]]] = {}
    for cell in cells:
        shared = {key: value for key, value in cell.varied.items() if key != "seed"}
        groups.setdefault(repr(shared), (shared, []))[1].append(cell)
    return list(groups.values())


def cell_rows(sweep: Sweep) -> list[Row]:
    summaries = {cell.id: cell.summary for cell in sweep.finished()}
    return [
        {
            **cell["varied"],
            **metrics(summary := summaries.get(cell["id"], {})),
            "digest": summary.get("digest"),
            "cell": cell["id"],
            "confined": summary.get("confined"),
            "widened_by_learner": widened_text(summary) or None,
            "stopped": summary.get("stopped"),
            "error": cell["error"],
        }
        for cell in sweep.manifest["cells"]
    ]


def result_rows(sweep: Sweep) -> list[Row]:
    rows = []
    for settings, cells in combinations(sweep.finished()):
        measured = [metrics(cell.summary) for cell in cells]
        for metric in dict.fromkeys(name for each in measured for name in each):
            samples = [each[metric] for each in measured if metric in each]
            row = {**settings, "metric": metric, "seeds": len(samples)}
            for name in TRIMMED:
                columns = name, f"{name}_low", f"{name}_high"
                row |= zip(columns, estimate(samples, name), strict=True)
            rows.append(row)
    return rows


def write_tables(sweep: Sweep) -> list[Row]:
    keys, results = sweep.manifest["keys"], result_rows(sweep)
    frames = {
        "cells": as_frame(cell_rows(sweep), [*keys, *METRICS]),
        "results": as_frame(results, [*(key for key in keys if key != "seed"), "metric"]),
    }
    for name, frame in frames.items():
        write_csv(frame, sweep.folder / f"{name}.csv")
        write_parquet(frame, sweep.folder / f"{name}.parquet")
    return results
