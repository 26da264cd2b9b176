"""A policy's last layer and its distribution, for either kind of action."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.neural.layers import HEAD_SCALE, Linear
from agent.neural.torch_library import Tensor, nn, torch
from nearsight.specs import Brief

FORBIDDEN = -1e9
"""Not infinite, so that gradients stay finite where nothing is allowed."""
FIRST_LOG_DEVIATION = -0.5


class Categorical(nn.Module):
    """A softmax over the allowed actions. Actions are [1, sample]."""

    def __init__(self, brief: Brief, features: int) -> None:
        super().__init__()
        self.head = Linear(features, len(brief.actions), HEAD_SCALE)

    def forward(self, features: Tensor, allowed: Tensor) -> Tensor:
        """`allowed` has no rows if every action is."""
        scores: Tensor = self.head(features)
        return scores.masked_fill(allowed == 0, FORBIDDEN) if len(allowed) else scores

    def sample(self, outputs: Tensor, rng: np.random.Generator | None) -> Tensor:
        """Without `rng`, the likeliest action."""
        scores = outputs.numpy()
        if rng is None:
            return torch.from_numpy(scores.argmax(axis=0)[None])
        cumulative = np.exp(scores - scores.max(axis=0))
        for action in range(1, len(scores)):  # cumsum is far slower along a short axis.
            cumulative[action] += cumulative[action - 1]
        draws = (1 - rng.random(scores.shape[1], np.float32)) * cumulative[-1]
        return torch.from_numpy((cumulative[:-1] < draws).sum(axis=0, keepdims=True))

    def log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        logs = outputs.log_softmax(0)
        return logs.gather(0, actions)[0], -(logs.exp() * logs).sum(0)

    def chances(self, outputs: Tensor, actions: Tensor) -> NDArray[Any] | None:
        return outputs.softmax(0).gather(0, actions)[0].numpy()

    def for_the_world(self, actions: Tensor) -> NDArray[Any]:
        return actions.numpy().astype(np.uint8).ravel()


class Normal(nn.Module):
    """A normal distribution for each number in an action, scaled so that ±1 are its bounds."""

    def __init__(self, brief: Brief, features: int) -> None:
        super().__init__()
        self.head = Linear(features, len(brief.real_actions), HEAD_SCALE)
        self.log_deviation = nn.Parameter(torch.full([len(brief.actions), 1], FIRST_LOG_DEVIATION))
        low, high = self._bounds = np.array([each.span for each in brief.real_actions]).T[..., None]
        bounded = np.array([[each.bounded] for each in brief.real_actions])
        self._centre = np.where(bounded, (low + high) / 2, np.clip(0, low, high))
        self._scale = np.where(bounded, (high - low) / 2, 1)

    def forward(self, features: Tensor, allowed: Tensor) -> Tensor:
        means: Tensor = self.head(features)
        return means

    def sample(self, outputs: Tensor, rng: np.random.Generator | None) -> Tensor:
        if rng is None:
            return outputs
        noise = torch.from_numpy(rng.standard_normal(outputs.shape, np.float32))
        return outputs + self.log_deviation.detach().exp() * noise

    def log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        log_scale = (self.log_deviation + math.log(2 * math.pi) / 2).sum()
        squares = ((actions - outputs) / self.log_deviation.exp()).square().sum(0)
        return -squares / 2 - log_scale, log_scale + len(actions) / 2

    def chances(self, outputs: Tensor, actions: Tensor) -> NDArray[Any] | None:
        return None

    def for_the_world(self, actions: Tensor) -> NDArray[Any]:
        bounded: NDArray[Any] = (self._centre + self._scale * actions.numpy()).clip(*self._bounds)
        return bounded
