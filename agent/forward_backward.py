"""The forward and backward recursions of PoEM, over one agent's own histories.

They follow the paper's supplement, with equation 2 corrected as docs/poem.md explains. Arrays are
[episode, tick], and a tick on which the agent made no decision is skipped.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from nearsight.controller import Chances, Controller, observations
from nearsight.description import Brief
from nearsight.kernels import kernel, reads, writes
from nearsight.logs import Log

Vector = Annotated[Chances, reads(np.float64, 1)]
Matrix = Annotated[Chances, reads(np.float64, 2)]
Cube = Annotated[Chances, reads(np.float64, 3)]
Moves = Annotated[Chances, reads(np.float64, 4)]
Seen = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
Done = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]
Logged = Annotated[NDArray[np.float32], reads(np.float32, 2)]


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
    """α and c for a controller, from which expected counts follow for any weights."""

    def __init__(self, controller: Controller, histories: Histories) -> None:
        self.controller, self._histories = controller, histories
        self._by_action = np.ascontiguousarray(controller.choice.T)
        self._data = histories.seen, histories.done, histories.chances
        self.alpha, self.c = _forward(
            controller.start, self._by_action, controller.move, *self._data
        )

    def log_ratios(self) -> NDArray[np.float32]:
        """log(c / b) at each decision and zero between: all that an agent tells the others."""
        chances = self._histories.chances
        with np.errstate(divide="ignore"):
            ratios = np.log(self.c / np.where(chances > 0, chances, np.float32(1)))
        return np.asarray(ratios, np.float32)

    def counts(self, sigma: Matrix) -> tuple[Chances, Chances, Chances]:
        """Σ_t σ_t × how often each entry of μ, λ and δ was used up to t, given the history to t."""
        start, choice, move = map(
            np.zeros_like, (self.controller.start, self._by_action, self.controller.move)
        )
        model = self._by_action, self.controller.move
        _backward(*model, *self._data, self.alpha, self.c, sigma, start, choice, move)
        return start, choice.T, move * self.controller.move


@kernel
def _forward(
    start: Vector, choice: Matrix, move: Moves, seen: Seen, done: Done, chances: Logged
) -> tuple[Cube, Matrix]:
    """α_τ(j) ∝ Σ_i α_τ-1(i) δ(i, m_τ-1, o_τ, j) λ(j, m_τ), and c_τ is what it summed to."""
    episodes, ticks = done.shape
    nodes = np.uint64(len(start))
    alpha, c = np.empty((episodes, ticks, len(start))), np.ones((episodes, ticks))
    reached = np.empty(len(start))
    for episode in range(episodes):
        last = np.int64(-1)
        for tick in range(ticks):
            if not chances[episode, tick]:
                continue
            if last < 0:
                for j in range(nodes):
                    reached[j] = start[j]
            else:
                m, o, before = done[episode, last], seen[episode, tick], np.uint64(last)
                for j in range(nodes):
                    reached[j] = 0
                for i in range(nodes):
                    share = alpha[episode, before, i]
                    if share:
                        for j in range(nodes):
                            reached[j] += share * move[m, o, i, j]
            total, m = 0.0, done[episode, tick]
            for j in range(nodes):
                reached[j] *= choice[m, j]
                total += reached[j]
            scale = 1 / total if total > 1e-300 else 0.0
            for j in range(nodes):
                alpha[episode, tick, j] = reached[j] * scale
            c[episode, tick] = total if scale else 0.0
            last = tick
    return alpha, c


@kernel
def _backward(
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
    episodes, ticks = done.shape
    nodes = np.uint64(len(starts))
    future, ahead = np.empty(len(starts)), np.empty(len(starts))  # B_τ, and λ B_τ+1 / c_τ+1
    for episode in range(episodes):
        later, earned = np.int64(-1), 0.0
        for tick in range(ticks - 1, -1, -1):
            earned += sigma[episode, tick]  # A decision owns the ticks until the agent's next one.
            if not chances[episode, tick]:
                continue
            now, m, o = np.uint64(tick), done[episode, tick], seen[episode, later]
            for i in range(nodes):
                share, total = alpha[episode, now, i], earned
                if share and later >= 0:
                    for j in range(nodes):
                        total += move[m, o, i, j] * ahead[j]
                        moves[m, o, i, j] += share * ahead[j]
                future[i] = total if share else 0.0
                choices[m, i] += share * future[i]
            scale = 1 / c[episode, now] if c[episode, now] else 0.0
            for j in range(nodes):
                ahead[j] = choice[m, j] * future[j] * scale
            later, earned = tick, 0.0
        if later >= 0:
            for i in range(nodes):
                starts[i] += alpha[episode, later, i] * future[i]
