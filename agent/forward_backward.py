"""The forward and backward recursions of PoEM, over one agent's own histories.

They follow the paper's supplement, with equation 2 corrected as docs/poem.md explains. Arrays are
[episode, tick], and a tick on which the agent made no decision is skipped.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from nearsight.controller import Chances, Controller, observations
from nearsight.description import Brief
from nearsight.kernels import inline, kernel, reads, writes
from nearsight.logs import Log

Vector = Annotated[Chances, reads(np.float64, 1)]
Matrix = Annotated[Chances, reads(np.float64, 2)]
Cube = Annotated[Chances, reads(np.float64, 3)]
Moves = Annotated[Chances, reads(np.float64, 4)]
Seen = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
Done = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]
Logged = Annotated[NDArray[np.float32], reads(np.float32, 2)]

SMALLEST = 1e-300
"""An action that is less likely than this is impossible, so that 1 / c is a number."""


@dataclass(frozen=True)
class Histories:
    seen: Seen
    done: Done
    chances: Logged
    """b: the logged chance of each action, or zero where there was no decision."""

    @classmethod
    def of(cls, log: Log, brief: Brief) -> "Histories":
        seen = observations(brief.variables, np.moveaxis(log.states, 2, 0))
        return cls(np.ascontiguousarray(seen), log.actions, log.chances)


class Forward:
    """α[episode, tick, node] and c for a controller. Expected counts follow, for any weights."""

    def __init__(self, controller: Controller, histories: Histories) -> None:
        self.controller, self._chances = controller, histories.chances
        self._model = (
            _padded(controller.start),
            _padded(controller.choice.T),
            _padded(controller.move),
        )
        self._data = histories.seen, histories.done, histories.chances
        self.alpha, self.c = _forward(*self._model, *self._data)

    def log_ratios(self) -> NDArray[np.float32]:
        """log(c / b) at each decision and zero between: all that an agent tells the others."""
        with np.errstate(divide="ignore"):
            ratios = np.log(self.c / np.where(self._chances > 0, self._chances, np.float32(1)))
        return np.asarray(ratios, np.float32)

    def counts(self, sigma: Matrix) -> tuple[Chances, Chances, Chances]:
        """Σ_t σ_t × how often each entry of μ, λ and δ was used up to t, given the history to t."""
        (start, choice, move), nodes = map(np.zeros_like, self._model), len(self.controller.start)
        _backward(*self._model, *self._data, self.alpha, self.c, sigma, start, choice, move)
        return start[:nodes], choice.T[:nodes], move[..., :nodes] * self.controller.move


def _padded(table: Chances) -> Chances:
    """With nodes that are never reached, so that loops can take four at a time, in registers."""
    padded = np.zeros((*table.shape[:-1], table.shape[-1] + -table.shape[-1] % 4))
    padded[..., : table.shape[-1]] = table
    return padded


@inline
def _four(first: int) -> tuple[Any, Any, Any, Any]:
    return np.uint64(first), np.uint64(first + 1), np.uint64(first + 2), np.uint64(first + 3)


@kernel
def _forward(
    start: Vector, choice: Matrix, move: Moves, seen: Seen, done: Done, chances: Logged
) -> tuple[Cube, Matrix]:
    """α_τ(j) ∝ Σ_i α_τ-1(i) δ(i, m_τ-1, o_τ, j) λ(j, m_τ), and c_τ is what it summed to."""
    (episodes, ticks), nodes, width = done.shape, move.shape[2], len(start)
    alpha, c = np.empty((episodes, ticks, width)), np.ones((episodes, ticks))
    for episode in range(np.uint64(episodes)):
        before, begun = np.uint64(0), False
        for tick in range(np.uint64(ticks)):
            if not chances[episode, tick]:
                continue
            last, o, m, total = done[episode, before], seen[episode, tick], done[episode, tick], 0.0
            for block in range(0, width, 4):
                p, q, r, s = _four(block)
                to_p = to_q = to_r = to_s = 0.0
                if not begun:
                    to_p, to_q, to_r, to_s = start[p], start[q], start[r], start[s]
                for i in range(np.uint64(nodes if begun else 0)):
                    share = alpha[episode, before, i]
                    if not share:
                        continue
                    to_p += share * move[last, o, i, p]
                    to_q += share * move[last, o, i, q]
                    to_r += share * move[last, o, i, r]
                    to_s += share * move[last, o, i, s]
                to_p, to_q = to_p * choice[m, p], to_q * choice[m, q]
                to_r, to_s = to_r * choice[m, r], to_s * choice[m, s]
                alpha[episode, tick, p], alpha[episode, tick, q] = to_p, to_q
                alpha[episode, tick, r], alpha[episode, tick, s] = to_r, to_s
                total += (to_p + to_q) + (to_r + to_s)
            scale = 1 / total if total > SMALLEST else 0.0
            for block in range(0, width, 4):
                for j in _four(block):
                    alpha[episode, tick, j] *= scale
            c[episode, tick] = total if scale else 0.0
            before, begun = np.uint64(tick), True
    return alpha, c


@kernel
def _backward(
    start: Vector,
    choice: Matrix,
    move: Moves,
    seen: Seen,
    done: Done,
    chances: Logged,
    alpha: Cube,
    c: Matrix,
    sigma: Matrix,
    starts: Annotated[Chances, writes(np.float64, 1)],
    choices: Annotated[Chances, writes(np.float64, 2)],
    moves: Annotated[Chances, writes(np.float64, 4)],
) -> None:
    """One sweep serves every t: B_τ = Σ_{t ≥ τ} σ_t c_τ β_{t,τ}. `moves` lacks its factor δ."""
    (episodes, ticks), nodes, width = done.shape, np.uint64(move.shape[2]), len(starts)
    ahead, future = np.empty(width), np.zeros(width)  # λ B_τ+1 / c_τ+1, and B_τ
    for episode in range(np.uint64(episodes)):
        ahead[:] = 0
        later, earned = np.uint64(0), 0.0
        for back in range(ticks):
            tick = np.uint64(ticks - 1 - back)
            earned += sigma[episode, tick]  # A decision owns the ticks until the agent's next one.
            if not chances[episode, tick]:
                continue
            m, o = done[episode, tick], seen[episode, later]
            scale = 1 / c[episode, tick] if c[episode, tick] else 0.0
            for i in range(nodes):
                future[i] = earned
            for block in range(0, width, 4):
                p, q, r, s = _four(block)
                on_p, on_q, on_r, on_s = ahead[p], ahead[q], ahead[r], ahead[s]
                for i in range(nodes):
                    share = alpha[episode, tick, i]
                    if not share:
                        continue
                    first_two = move[m, o, i, p] * on_p + move[m, o, i, q] * on_q
                    future[i] += first_two + (move[m, o, i, r] * on_r + move[m, o, i, s] * on_s)
                    moves[m, o, i, p] += share * on_p
                    moves[m, o, i, q] += share * on_q
                    moves[m, o, i, r] += share * on_r
                    moves[m, o, i, s] += share * on_s
            for i in range(nodes):
                share = alpha[episode, tick, i]
                choices[m, i] += share * future[i]
                ahead[i] = choice[m, i] * scale * future[i] if share else 0.0
            later, earned = tick, 0.0
        for i in range(nodes):
            starts[i] += start[i] * ahead[i]
