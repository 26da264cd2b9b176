"""Plays an episode with a controller."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from agent.controllers.controller import Controller, Probabilities
from agent.controllers.forward_backward import Matrix, Moves, Vector
from agent.controllers.logs import Log
from agent.controllers.recording import logged_tick
from agent.indexing import state_indices
from nearsight.draws import sample_index
from nearsight.kernels import Flags, Floats, Indices, kernel, writes
from nearsight.learner import Episode, Learner
from nearsight.specs import Brief
from nearsight.view import Actions, Allowed

NO_ACTION = -1


class ControllerLearner(Learner):
    """A learner whose policy is a controller, which commands can export, draw and value."""

    @abstractmethod
    def policy(self) -> Controller:
        """The controller that is evaluated."""


async def rollout(episode: Episode, brief: Brief, controller: Controller) -> Log | None:
    """Return what happened, if this is a learning episode.

    The agent draws no node. It keeps α, the probability of each node given its history. Its actions
    are distributed just the same, and it knows how likely each was given that history alone.
    """
    copies, ticks = episode.view.copies, []
    alpha, last = np.tile(controller.start, (copies, 1)), np.full(copies, NO_ACTION, np.int16)
    everywhere = np.ones((len(brief.actions), copies), np.bool_)
    while not episode.over:
        view = episode.view
        actions, probabilities = _decide(
            controller.choice,
            controller.move,
            state_indices(brief.variables, view.states[0]),
            everywhere[0] if view.deciding is None else view.deciding,
            everywhere if view.allowed is None else view.allowed,
            episode.rng.random(copies),
            alpha,
            last,
        )
        outcome = await episode.act(actions, probabilities)
        if episode.learning:
            ticks.append(logged_tick(view, actions, probabilities, outcome))
    return Log.of_ticks(ticks) if ticks else None


@kernel
def _decide(
    choice: Matrix,
    move: Moves,
    seen: Indices,
    deciding: Flags,
    allowed: Allowed,
    draws: Vector,
    alpha: Annotated[Probabilities, writes(np.float64, 2)],
    last: Annotated[NDArray[np.int16], writes(np.int16, 1)],
) -> tuple[Actions, Floats]:
    nodes, options = np.uint64(choice.shape[0]), np.uint64(choice.shape[1])
    actions, probabilities = np.zeros(len(seen), np.uint8), np.zeros(len(seen), np.float32)
    reached, weights = np.empty(choice.shape[0]), np.empty(choice.shape[1])
    for copy in range(len(seen)):
        if not deciding[copy]:
            continue
        for j in range(nodes):
            reached[j] = alpha[copy, j] if last[copy] == NO_ACTION else 0.0
        for i in range(nodes):
            if alpha[copy, i] and last[copy] != NO_ACTION:
                share, before, o = alpha[copy, i], np.uint64(last[copy]), seen[copy]
                for j in range(nodes):
                    reached[j] += share * move[before, o, i, j]
        for m in range(options):
            weights[m] = 0
        for j in range(nodes):
            if reached[j]:
                for m in range(options):
                    weights[m] += reached[j] * choice[j, m]
        total = 0.0
        for m in range(options):
            # The tiny term makes the choice uniform if all that the controller wants is forbidden.
            weights[m] = (weights[m] + 1e-100) * allowed[m, copy]
            total += weights[m]
        action = sample_index(weights, draws[copy] * total)
        for j in range(nodes):
            alpha[copy, j] = reached[j] * (choice[j, action] + 1e-100) / weights[action]
        actions[copy], last[copy], probabilities[copy] = action, action, weights[action] / total
    return actions, probabilities
