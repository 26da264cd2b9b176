"""When it pays to run an episode as two batches."""

from nearsight.limits import MAX_BATCHES

SMALLEST_SPLIT = 2**17
"""With fewer copies than this, a second message costs more than the overlap gains."""
SMALLEST_MOVING_SPLIT = 2**13
"""Each copy is far more work where it has its own rosters."""


def batches_for(copies: int, moving: bool) -> int:
    return MAX_BATCHES if copies >= (SMALLEST_MOVING_SPLIT if moving else SMALLEST_SPLIT) else 1
