"""The answer that a report leads with, and how value depends on distance and on information."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.filesize import decimal

from launcher.report import plots
from launcher.report.page import Part, Row, Tile
from launcher.results.caveats import caveats
from launcher.results.estimates import Estimate


@dataclass(frozen=True)
class Point:
    """What one series of runs achieved at one distance."""

    series: str
    distance: int | str
    value: Estimate
    bits: float | None
    """For one decision. None where it was not counted."""
    bytes_per_step: float
    memory_bytes: float
    optimum: float | None
    bound: float | None
    """What full sight of a hidden state would earn."""

    @property
    def reach(self) -> float:
        return math.inf if isinstance(self.distance, str) else self.distance

    @property
    def bits_text(self) -> str:
        return "–" if self.bits is None else f"{self.bits:,.2f}".rstrip("0").rstrip(".")

    @property
    def share(self) -> str:
        """A share of an optimum that is not positive would mislead."""
        return (
            f"{self.value.centre / self.optimum:.1%}" if self.optimum and self.optimum > 0 else ""
        )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def lead(point: Point, suffices: bool) -> str:
    claim = f"Distance {point.distance} suffices:" if suffices else f"At distance {point.distance},"
    share = f", {point.share} of the optimum" if point.share else ""
    cost = "" if point.bits is None else f", for {point.bits_text} bits a decision"
    return f"{claim} the team earns {_figure(point.value.centre)}{share}{cost}."


def tiles(point: Point, distances_tried: int) -> list[Tile]:
    centre, low, high = point.value
    interval = (
        "one seed, so no interval"
        if low is None or high is None
        else f"95%: {_figure(low)} to {_figure(high)}"
    )
    optimum = "no exact optimum at hand" if point.optimum is None else f"of {point.optimum:.4g}"
    best = Tile("Share of the optimum", point.share or "–", optimum)
    if point.bound is not None:
        best = Tile("Upper bound", _figure(point.bound), "if one controller saw the hidden state")
    if distances_tried > 1:
        distance = Tile(
            "Distance that suffices", str(point.distance), f"of {distances_tried} tried"
        )
    else:
        distance = Tile("Distance", str(point.distance), "no other was tried")
    return [
        Tile("Value", _figure(centre), interval),
        best,
        distance,
        Tile("Bits a decision", point.bits_text, "that an agent receives about others"),
        Tile("Memory", decimal(round(point.memory_bytes)), "all agents' tables"),
    ]


def trade_off(points: Sequence[Point], intervals: str, pruned: Sequence[Row] = ()) -> Part:
    """`pruned` has more marks of value against bits."""
    optima = {point.optimum for point in points}
    optimum = optima.pop() if len(optima) == 1 else None
    order = dict.fromkeys(point.distance for point in sorted(points, key=lambda each: each.reach))
    by_bits = [plots.mark(each.series, each.bits, each.value) for each in points]
    charts = [
        ("bits", [*by_bits, *pruned], plots.amounts("bits a decision about other agents", True)),
        (
            "distance",
            [plots.mark(each.series, each.distance, each.value) for each in points],
            plots.categories("how far each agent sees", list(order)),
        ),
        (
            "bytes",
            [plots.mark(each.series, each.bytes_per_step, each.value) for each in points],
            plots.amounts("bytes a step on the wire, in training"),
        ),
    ]
    figures = [
        plots.estimates(name, marks, x, "value", optimum)
        for name, marks, x in charts[: 1 if len(points) == 1 else None]
        if all(mark["x"] is not None for mark in marks)
    ]
    text = f"What sight earns, and what it costs. Bars are {intervals}."
    if len(points) == 1:
        text += ' Only one distance was tried. To search, set view.distance = "auto".'
    return Part("Value against distance and information", text, figures)


def before_believing(summaries: Sequence[dict[str, Any]]) -> list[Part]:
    notes = caveats(summaries)
    return [Part("What agents could know", " ".join(notes))] if notes else []
