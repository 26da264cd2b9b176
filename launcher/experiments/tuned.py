"""Defaults for particular pairs of a built-in world and a built-in learner.

They are here because worlds and learners know nothing of each other.
"""

from typing import Any

TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("highway", "pairwise"): {"training.steps": 10_000_000, "learner.step": 0.03},
    ("wireless", "pairwise"): {"learner.step": 0.005},
    ("sysadmin", "rule"): {"learner.rule": "reboot-when-sick"},
    ("lookout", "rule"): {"learner.rule": "copy-farthest-ahead"},
    ("highway", "rule"): {"learner.rule": "keep-a-gap"},
}


def tuned_defaults(world: str, learner: str) -> dict[str, Any]:
    return TUNED.get((world, learner), {})
