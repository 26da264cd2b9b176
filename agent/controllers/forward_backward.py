"""The forward and backward recursions of PoEM, over one agent's own histories.

They follow the paper's supplement, with equation 2 corrected as docs/poem.md explains. Arrays are
[episode, tick], and a tick on which the agent made no decision is skipped.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from agent.controllers.controller import Controller, Probabilities
from agent.controllers.logs import Log
from agent.indexing import state_indices
from agent.lanes import (
    LANES,
    load,
    padded,
    room_for,
    spread,
    store,
    total,
    where,
    zeros,
)
from nearsight.kernels import kernel, reads, writes
from nearsight.specs import Brief

Vector = Annotated[Probabilities, reads(np.float64, 1)]
Matrix = Annotated[Probabilities, reads(np.float64, 2)]
Moves = Annotated[Probabilities, reads(np.float64, 4)]
Observations = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
LoggedActions = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]
Logged = Annotated[NDArray[np.float32], reads(np.float32, 2)]
Sums = Annotated[Probabilities, writes(np.float64, 1)]

INTERLEAVED_EPISODES = 4
"""Episodes are swept this many at a time, since each decision has to wait for the one before."""
NONE = -1
SMALLEST = 1e-300
"""An action that is less likely than this is impossible, so that 1 / c is a number."""


@dataclass(frozen=True)
class Histories:
    moves: Observations
    """Which of δ's matrices each decision follows: the one for the last action and what it saw."""
    actions: LoggedActions
    probabilities: Logged
    """b: the logged probability of each action, or zero where there was no decision."""

    @classmethod
    def of(cls, log: Log, brief: Brief) -> Self:
        values = np.ascontiguousarray(log.states.reshape(log.actions.size, -1).T)
        observed = state_indices(brief.variables, values).reshape(log.actions.shape)
        observations = math.prod(variable.size for variable in brief.variables)
        return cls.observing(observed, observations, log.actions, log.chances)

    @classmethod
    def observing(
        cls, observed: Observations, observations: int, actions: LoggedActions, chances: Logged
    ) -> Self:
        return cls(_moves(observed, observations, actions, chances), actions, chances)

    def compacted(self) -> tuple[NDArray[np.intp], Self]:
        """The matrices that occur, and these histories for a controller that has only those."""
        occurs = np.bincount(self.moves.ravel()) > 0
        numbers = (np.cumsum(occurs) - 1).astype(np.uint32)
        return np.flatnonzero(occurs), replace(self, moves=numbers[self.moves])


class Forward:
    """α[episode, tick, node] and c for a controller. Expected counts follow, for any weights."""

    def __init__(self, controller: Controller, histories: Histories) -> None:
        self.controller, self._probabilities = controller, histories.probabilities
        start, self._choice = padded(controller.start), padded(controller.choice.T)
        self._data = histories.moves, histories.actions, histories.probabilities
        self.alpha = room_for(*histories.actions.shape, len(start))
        self.c = np.ones(histories.actions.shape)
        model = start, self._choice, padded(controller.move)
        _forward(*model, *self._data, self.alpha.ravel(), self.c)

    def log_ratios(self) -> NDArray[np.float32]:
        """log(c / b) at each decision and zero between: all that an agent tells the others."""
        with np.errstate(divide="ignore"):
            ratios = np.log(
                self.c / np.where(self._probabilities > 0, self._probabilities, np.float32(1))
            )
        return np.asarray(ratios, np.float32)

    @functools.cached_property
    def _back(self) -> Probabilities:
        return padded(self.controller.move.swapaxes(2, 3))

    def counts(self, sigma: Matrix) -> tuple[Probabilities, Probabilities, Probabilities]:
        """Σ_t σ_t × how often each entry of μ, λ and δ was used up to t, given the history to t."""
        back, nodes = self._back, len(self.controller.start)
        choice, move = zeros(*self._choice.shape), zeros(*back.shape)
        given = self._choice, back, *self._data, self.alpha.ravel(), self.c, sigma
        ahead = zeros(len(sigma) + 1, nodes)
        _backward(*given, ahead.ravel(), choice.ravel(), move.ravel())
        start = ahead[:-1].sum(axis=0)
        used = move[..., :nodes].swapaxes(2, 3) * self.controller.move
        return start[:nodes] * self.controller.start, choice.T[:nodes], used


@kernel
def _moves(
    observed: Observations, observations: int, actions: LoggedActions, probabilities: Logged
) -> Observations:
    moves = np.zeros(observed.shape, np.uint32)
    for episode in range(len(moves)):
        last_action = 0
        for tick in range(len(moves[episode])):
            if probabilities[episode, tick]:
                moves[episode, tick] = last_action * observations + observed[episode, tick]
                last_action = actions[episode, tick]
    return moves


@kernel
def _forward(
    start: Vector,
    choice: Matrix,
    move: Moves,
    followed: Observations,
    actions: LoggedActions,
    probabilities: Logged,
    alpha: Sums,
    c: Annotated[Probabilities, writes(np.float64, 2)],
) -> None:
    """α_τ(j) ∝ Σ_i α_τ-1(i) δ(i, m_τ-1, o_τ, j) λ(j, m_τ), and c_τ is what it summed to."""
    (episodes, ticks), (_, _, nodes, width) = actions.shape, move.shape
    latest = np.full(episodes, NONE)
    for first in range(0, episodes, INTERLEAVED_EPISODES):
        for tick in range(ticks):
            for episode in range(first, min(first + INTERLEAVED_EPISODES, episodes)):
                e, t = np.uint64(episode), np.uint64(tick)
                if not probabilities[e, t]:
                    continue
                m, before, now = actions[e, t], latest[e], (episode * ticks + tick) * width
                row = followed[e, t] * nodes
                sums = spread(0.0)
                for block in range(width // LANES):
                    j = block * LANES
                    reached = load(start, j) if before == NONE else spread(0.0)
                    for i in range(0 if before == NONE else nodes):
                        share = alpha[np.uint64(before + i)]
                        if share:
                            reached = reached + spread(share) * load(move, (row + i) * width + j)
                    sums = sums + store(alpha, now + j, reached * load(choice, m * width + j))
                probability = total(sums) if total(sums) > SMALLEST else 0.0
                scale = spread(1 / probability if probability else 0.0)
                for block in range(width // LANES):
                    store(alpha, now + block * LANES, load(alpha, now + block * LANES) * scale)
                c[e, t], latest[e] = probability, now


@kernel
def _backward(
    choice: Matrix,
    back: Moves,
    followed: Observations,
    actions: LoggedActions,
    probabilities: Logged,
    alpha: Vector,
    c: Matrix,
    sigma: Matrix,
    ahead: Sums,
    choices: Sums,
    moves: Sums,
) -> None:
    """One sweep serves every t: B_τ = Σ_{t ≥ τ} σ_t c_τ β_{t,τ}.

    `back` is δ[action, observation, next node, node]. `moves` gathers the expected counts of δ in
    that order too, and the caller must still multiply them by δ. `ahead` holds λ B_τ+1 / c_τ+1 for
    each episode, and has one more row for working in.
    """
    (episodes, ticks), (_, _, nodes, width) = actions.shape, back.shape
    future = ahead[episodes * width :]  # λ B_τ
    earned, next_move = np.zeros(episodes), np.zeros(episodes, np.uint32)
    for first in range(0, episodes, INTERLEAVED_EPISODES):
        for ago in range(ticks):
            for episode in range(first, min(first + INTERLEAVED_EPISODES, episodes)):
                e, t = np.uint64(episode), np.uint64(ticks - 1 - ago)
                earned[e] += sigma[e, t]  # A decision owns the ticks until the agent's next one.
                if not probabilities[e, t]:
                    continue
                now, own = (episode * ticks + ticks - 1 - ago) * width, episode * width
                row, chosen = next_move[e] * nodes, actions[e, t] * width
                for block in range(width // LANES):
                    i = block * LANES
                    shares, onward = load(alpha, now + i), spread(earned[e])
                    for j in range(nodes if total(shares) else 0):
                        on, place = ahead[np.uint64(own + j)], (row + j) * width + i
                        if on:
                            onward = onward + spread(on) * load(back, place)
                            store(moves, place, load(moves, place) + spread(on) * shares)
                    store(choices, chosen + i, load(choices, chosen + i) + shares * onward)
                    # In a node that cannot be reached, B could grow beyond a float.
                    store(future, i, where(shares, onward) * load(choice, chosen + i))
                scale = spread(1 / c[e, t] if c[e, t] else 0.0)
                for block in range(width // LANES):
                    store(ahead, own + block * LANES, load(future, block * LANES) * scale)
                earned[e], next_move[e] = 0.0, followed[e, t]
