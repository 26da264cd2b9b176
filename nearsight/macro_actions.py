"""Actions that last several ticks, and what is said to a learner that cannot take them."""

from nearsight.errors import BadInput
from nearsight.world import World


class MacroActionWorld(World):
    """A world in which agents skip ticks between decisions, as `State.deciding` says.

    Deriving from this gets an unfit learner refused before the run starts, and not once it has.
    """


def refusal_of_macro_actions(learner: str) -> BadInput:
    return BadInput(
        f"This world has macro-actions, which last several ticks, and {learner} takes every "
        "action to last one. Use independent, pairwise or poem."
    )
