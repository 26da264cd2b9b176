"""The answer that a report leads with, and how value depends on distance and on information."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.filesize import decimal

from launcher.report import plots
from launcher.report.page import Part, Tile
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


def lead(point: Point, suffices: bool) -> str:
    claim = f"Distance {point.distance} suffices:" if suffices else f"At distance {point.distance},"
    share = f", {point.share} of the optimum" if point.share else ""
    cost = "" if point.bits is None else f", for {point.bits_text} bits a decision"
    return f"{claim} the team earns {point.value.centre:.4g}{share}{cost}."


def tiles(point: Point, distances_tried: int) -> list[Tile]:
    centre, low, high = point.value
    interval = "one seed, so no interval" if low is None else f"95%: {low:.4g} to {high:.4g}"
    optimum = "no exact optimum at hand" if point.optimum is None else f"of {point.optimum:.4g}"
    if distances_tried > 1:
        distance = Tile(
            "Distance that suffices", str(point.distance), f"of {distances_tried} tried"
        )
    else:
        distance = Tile("Distance", str(point.distance), "no other was tried")
    return [
        Tile("Value", f"{centre:.4g}", interval),
        Tile("Share of the optimum", point.share or "–", optimum),
        distance,
        Tile("Bits a decision", point.bits_text, "that an agent receives about others"),
        Tile("Memory", decimal(round(point.memory_bytes)), "all agents' tables"),
    ]


def trade_off(points: Sequence[Point], intervals: str) -> Part:
    heading = "Value against distance and information"
    if len(points) == 1:
        return Part(heading, 'Only one distance was tried. To search, set view.distance = "auto".')
    optima = {point.optimum for point in points}
    optimum = optima.pop() if len(optima) == 1 else None
    order = dict.fromkeys(point.distance for point in sorted(points, key=lambda each: each.reach))
    by_distance = [plots.mark(each.series, each.distance, each.value) for each in points]
    x_distance = plots.categories("how far each agent sees", list(order))
    figures = [
        plots.estimates("distance", by_distance, x_distance, "value", optimum),
    ]
    axes: list[tuple[str, str, Sequence[float | None]]] = [
        ("bits", "bits a decision about other agents", [each.bits for each in points]),
        (
            "bytes",
            "bytes a step on the wire, in training",
            [each.bytes_per_step for each in points],
        ),
    ]
    for name, title, costs in axes:
        if None not in costs:
            pairs = zip(points, costs, strict=True)
            marks = [plots.mark(point.series, cost, point.value) for point, cost in pairs]
            figures.append(plots.estimates(name, marks, plots.amounts(title), "value", optimum))
    return Part(heading, f"What sight earns, and what it costs. Bars are {intervals}.", figures)


def before_believing(summaries: Sequence[dict[str, Any]]) -> list[Part]:
    notes = caveats(summaries)
    return [Part("What agents could know", " ".join(notes))] if notes else []
