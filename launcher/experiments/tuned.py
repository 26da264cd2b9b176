"""Defaults for particular pairs of a built-in world and a built-in learner.

They are here because worlds and learners know nothing of each other.
"""

from typing import Any

# Among drivers who act at random it pays to stand still, and once all do, it still pays. So tables
# explore little on the highway, and take long steps that soon forget how the others used to drive.
CAREFUL_TRAFFIC = {
    "learner.exploration_start": 0.2,
    "learner.exploration_end": 0.01,
    "learner.step_halves_after": 200.0,
}

TUNED: dict[tuple[str, str], dict[str, Any]] = {
    **{("highway", name): CAREFUL_TRAFFIC for name in ("pja", "independent", "dvf")},
    ("highway", "pairwise"): {
        "training.steps": 6_000_000,
        "training.episode_ticks": 25,
        "learner.largest_step": 0.8,
        "learner.exploration_start": 0.2,
    },
    ("sysadmin", "pairwise"): {"training.steps": 12_000_000},
    # Users who all answer each other's last move at once would never settle on who sends.
    ("wireless", "pairwise"): {
        "training.copies": 1024,
        "learner.step": 0.05,
        "learner.largest_step": 0.1,
        "learner.exploration_start": 0.2,
    },
    # An action lasts a tenth of a second, so its effect is small beside the critic's errors.
    ("platoon", "ppo"): {
        "training.steps": 5_000_000,
        "training.copies": 128,
        "learner.epochs": 2,
        "learner.minibatches": 64,
        "learner.gae_lambda": 0.95,
        "learner.value_weight": 2.0,
        "learner.entropy": 0.005,
    },
    # Steps are dear here, so each is used several times.
    ("pettingzoo", "ppo"): {
        "training.steps": 100_000,
        "learner.epochs": 4,
        "learner.minibatches": 4,
    },
    ("platoon", "constant"): {"learner.action": 3},
    ("sysadmin", "rule"): {"learner.rule": "reboot-when-sick"},
    ("lookout", "rule"): {"learner.rule": "copy-farthest-ahead"},
    ("highway", "rule"): {"learner.rule": "keep-a-gap"},
}


def tuned_defaults(world: str, learner: str) -> dict[str, Any]:
    return TUNED.get((world, learner), {})
