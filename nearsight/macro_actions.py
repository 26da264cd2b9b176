"""What is said to a learner that cannot take actions that last several ticks."""

from nearsight.errors import BadInput


def refusal_of_macro_actions(learner: str) -> BadInput:
    return BadInput(
        f"This world has macro-actions, which last several ticks, and {learner} takes every "
        "action to last one. Use independent, pairwise or poem."
    )
