"""The information that a result cost, as one number."""

from typing import Any


def total_bits(figures: dict[str, Any], key: str = "bits_per_decision") -> float | None:
    """None for a result from release 0.1, which did not count bits."""
    return float(sum(figures[key].values())) if key in figures else None
