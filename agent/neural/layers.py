"""Layers for networks that learn from rewards, and whose view can widen."""

import numpy as np
from numpy.typing import NDArray

from agent.neural.torch_library import Tensor, nn, torch

HEAD_SCALE = 0.01
"""So a first policy is nearly uniform, and first values are near the mean."""
SLOWEST_TRACKING = 0.05


class Linear(nn.Linear):
    """From [input, sample] to [output, sample]."""

    def __init__(self, inputs: int, outputs: int, scale: float = 1) -> None:
        super().__init__(inputs, outputs)
        self.weight.data *= scale
        self.bias = nn.Parameter(self.bias.data[:, None] * scale)

    def forward(self, input: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.weight, input)

    @torch.no_grad()
    def grow_to(self, inputs: int) -> None:
        """New inputs get zero weight. The weights are a new parameter, so make a new optimiser."""
        self.weight = nn.Parameter(nn.functional.pad(self.weight, (0, inputs - self.in_features)))
        self.in_features = inputs


def rms_norm(features: Tensor) -> Tensor:
    """Scale each sample's features to a mean square of 1 (Zhang and Sennrich, 2019)."""
    return features * ((features * features).sum(0) / len(features) + 1e-5).rsqrt()


class ValueHead(nn.Module):
    """Learns returns in units of their own spread, so the reward's scale does not matter.

    This is PopArt (van Hasselt and others, 2016).
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.head = Linear(features, 1, HEAD_SCALE)
        self.moments = nn.Buffer(torch.tensor([0, 0, 0], dtype=torch.float64))
        """The count of updates, and the returns' mean and deviation."""

    def forward(self, features: Tensor) -> Tensor:
        _, mean, deviation = self.moments.tolist()
        values: Tensor = self.head(features)[0] * deviation + mean
        return values

    def loss(self, features: Tensor, returns: Tensor) -> Tensor:
        _, mean, deviation = self.moments.tolist()
        return nn.functional.mse_loss(self.head(features)[0], (returns - mean) / deviation)

    @torch.no_grad()
    def follow(self, returns: NDArray[np.float32]) -> None:
        """Move the mean and deviation towards those of these returns, keeping all values."""
        count, mean, deviation = self.moments.tolist()
        rate, shift = max(SLOWEST_TRACKING, 1 / (count + 1)), returns.mean(dtype=float) - mean
        variance = (1 - rate) * (deviation**2 + rate * shift**2) + rate * returns.var(dtype=float)
        new_deviation = max(variance**0.5, 1e-6 * abs(mean + shift), 1e-20)
        if count:
            self.head.weight *= deviation / new_deviation
            self.head.bias.copy_((self.head.bias * deviation - rate * shift) / new_deviation)
        self.moments.copy_(torch.tensor([count + 1, mean + rate * shift, new_deviation]))
