"""How many copies and episodes a run gets by default, and the most that fit in a message."""

import math

from environment_server.training.batches import batches_for
from nearsight.errors import BadInput
from nearsight.limits import MAX_BATCHES, MAX_MESSAGE_BYTES, MAX_SIGHTINGS, MAX_TICKS
from nearsight.settings.experiment import Experiment
from nearsight.specs import state_dtype
from nearsight.world import Layout

FEWEST_UPDATES = 700
FEWEST_HORIZONS = 35
"""Values spread back one step per update, however many copies there are."""
UPDATES_PER_ROOT_STEP = 1.5
"""A short run lacks samples more than updates, so it gets by with fewer."""
MOST_DEFAULT_COPIES = 2**19
AGENT_STEPS_PER_TICK = 2**22
HEADROOM = 16
"""Learning from a view takes many times its size in working memory."""
EVALUATED_AGENT_EPISODES = 2**18


def default_sizes(
    experiment: Experiment, layout: Layout, most_copies: int, moving: bool
) -> dict[str, int]:
    agents = len(layout.agents)
    widest = min(MOST_DEFAULT_COPIES, AGENT_STEPS_PER_TICK // agents, most_copies // HEADROOM)
    # The team's mean return varies less in a larger team, so it needs fewer episodes.
    episodes = min(max(EVALUATED_AGENT_EPISODES // agents, 256), 2**16)
    training, longest = experiment.training, int(layout.horizon or MAX_TICKS)
    own_length = "episode_ticks" in training.model_fields_set or not layout.horizon
    episode_ticks = training.episode_ticks if own_length else longest
    horizon = round(1 / max(1 - layout.discount, 1 / longest))
    updates = max(FEWEST_UPDATES, FEWEST_HORIZONS * horizon)
    updates = min(updates, 1 + int(UPDATES_PER_ROOT_STEP * math.sqrt(training.steps)))
    in_a_batch = _power_of_two(training.steps // updates)
    for_the_episodes = training.steps // (training.fewest_episodes * episode_ticks)
    # Each batch brings an update of its own, so a second one doubles the copies at no cost.
    copies = _power_of_two(min(MAX_BATCHES * in_a_batch, for_the_episodes, widest))
    if "copies" in training.model_fields_set:
        batches = batches_for(training.copies, moving)
    else:
        batches = max(copies // in_a_batch, batches_for(copies, moving))
    return {
        "training.copies": copies,
        "training.batches": batches,
        "training.episode_ticks": episode_ticks,
        "evaluation.episodes": episodes,
        "evaluation.copies": min(episodes, most_copies),
    }


def _power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)


def copies_that_fit(layout: Layout, in_sight: int) -> int:
    per_slot = len(layout.variables) * state_dtype(layout.variables).itemsize + (
        4 * layout.action_width or 1
    )
    in_one_message = MAX_MESSAGE_BYTES // (in_sight * per_slot + 8)
    return max(min(in_one_message, MAX_SIGHTINGS // (in_sight * len(layout.agents))), 1)


def check_copies(experiment: Experiment, most: int) -> None:
    for key, copies in [
        ("training.copies", experiment.training.copies),
        ("evaluation.copies", min(experiment.evaluation.copies, experiment.evaluation.episodes)),
    ]:
        if copies > most:
            raise BadInput(
                f"{key} = {copies}: with this many agents in sight, the most that fit is {most}."
            )
