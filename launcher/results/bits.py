"""The information that a result cost, in brief."""

from typing import Any


def total_bits(figures: dict[str, Any], key: str = "bits_per_decision") -> float | None:
    """None for a result from release 0.1, which did not count bits."""
    return float(sum(figures[key].values())) if key in figures else None


def distance_text(figures: dict[str, Any]) -> str:
    """As in "1", or "0, with actions at 2 and rewards at 2"."""
    distance = figures["distance"]
    own = {kind: figures.get(f"{kind}_distance", distance) for kind in ("action", "reward")}
    others = [f"{kind}s at {each}" for kind, each in own.items() if each != distance]
    return f"{distance}, with {' and '.join(others)}" if others else str(distance)
