"""Independent Proximal Policy Optimisation (Schulman and others, 2017): one network per agent.

To change it, copy this file and run the copy with --set learner.name=my_ppo.py:PPO
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.neural.distributions import Categorical, Normal
from agent.neural.inputs import Inputs
from agent.neural.layers import Linear, ValueHead, rms_norm
from agent.neural.memo import memoised
from agent.neural.returns import lambda_returns
from agent.neural.torch_library import Tensor, as_arrays, load_arrays, nn, torch
from nearsight.learner import Arrays, Episode, Learner
from nearsight.settings.validation import Section
from nearsight.specs import Brief
from nearsight.system.process import release_freed_memory
from nearsight.view import Outcome, View

EXTENSION_RATE = 0.1
"""The share of the learning rate for steps that are added once it has fallen to zero."""


class PPOSettings(Section):
    hidden: int = Field(32, ge=1, le=4096)
    epochs: int = Field(1, ge=1)
    minibatches: int = Field(32, ge=1)
    rollout: int = Field(1000, ge=1)  # An update comes after each episode, or this many ticks.
    learning_rate: float = Field(0.004, gt=0)  # This and the entropy's weight fall to zero.
    entropy: float = Field(0.02, ge=0)
    gae_lambda: float = Field(0.8, ge=0, le=1)
    clip: float = Field(0.2, gt=0)
    value_weight: float = Field(0.5, ge=0)
    greedy: bool = True  # whether evaluation takes the likeliest action, or samples one


class Network(nn.Module):
    """Tensors are [feature, sample], since PyTorch is slow along a short last axis."""

    def __init__(self, brief: Brief, inputs: int, hidden: int) -> None:
        super().__init__()
        self.first, self.second = Linear(inputs, hidden), Linear(hidden, hidden)
        self.policy = (Normal if brief.real_actions else Categorical)(brief, hidden)
        self.value = ValueHead(hidden)

    def forward(self, inputs: Tensor) -> Tensor:
        """The features that both heads read."""
        hidden = rms_norm(self.first(inputs)).relu_()
        return rms_norm(self.second(hidden)).relu_()


class Decision(NamedTuple):
    """What the network made of one view. The last axis runs over copies."""

    inputs: Tensor
    allowed: Tensor
    outputs: Tensor
    values: Tensor


class PPO(Learner):
    Settings = PPOSettings
    settings: PPOSettings
    defaults: ClassVar[dict[str, Any]] = {
        "training.steps": 3_000_000,
        "training.fewest_episodes": 28,
        "evaluation.copies": 4096,
    }

    def __init__(self, brief: Brief, settings: PPOSettings) -> None:
        super().__init__(brief, settings)
        self.inputs = Inputs(brief)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(brief.seed)
            self.network = Network(brief, self.inputs.size, settings.hidden)
        self.optimiser = self.new_optimiser()

    def new_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.parameters(), eps=1e-5, fused=True)

    async def play(self, episode: Episode) -> None:
        if self.settings.greedy and not episode.learning:
            await self.play_greedily(episode)
            return
        policy, view = self.network.policy, episode.view
        decision = self.decide(view, episode.learning)
        rollout: list[tuple[View, Decision, Tensor, Outcome]] = []
        while not episode.over:
            actions = policy.sample(decision.outputs, episode.rng)
            chances = policy.chances(decision.outputs, actions) if self.brief.record else None
            outcome = await episode.act(policy.for_the_world(actions), chances)
            if episode.learning:
                rollout.append((view, decision, actions, outcome))
            view, decision = outcome.view, self.decide(outcome.view, episode.learning)
            if rollout and (len(rollout) == self.settings.rollout or episode.over):
                self.learn(episode, rollout, decision.values.numpy())
                rollout = []

    async def play_greedily(self, episode: Episode) -> None:
        def likeliest(view: View) -> NDArray[Any]:
            policy = self.network.policy
            return policy.for_the_world(policy.sample(self.decide(view, False).outputs, None))

        choose = memoised(likeliest, self.brief)
        while not episode.over:
            await episode.act(choose(episode.view))

    @torch.no_grad()
    def decide(self, view: View, learning: bool) -> Decision:
        inputs, network = torch.from_numpy(self.inputs.of(view, learning)), self.network
        self.make_room_for_inputs()
        allowed = torch.ones(0, view.copies) if view.allowed is None else torch.tensor(view.allowed)
        features = network(inputs)
        return Decision(inputs, allowed, network.policy(features, allowed), network.value(features))

    def make_room_for_inputs(self) -> None:
        """Those newly in sight start at zero weight, so the policy is unchanged."""
        if self.inputs.size > self.network.first.in_features:
            self.network.first.grow_to(self.inputs.size)
            self.optimiser = self.new_optimiser()

    def learn(
        self,
        episode: Episode,
        rollout: list[tuple[View, Decision, Tensor, Outcome]],
        last_values: NDArray[np.float32],
    ) -> None:
        settings, network = self.settings, self.network
        remaining = 1 - episode.progress if episode.progress < 1 else EXTENSION_RATE
        views, decisions, taken, outcomes = zip(*rollout, strict=True)
        values = np.array([*(each.values.numpy() for each in decisions), last_values])
        returns, usable = lambda_returns(views, outcomes, values, settings.gae_lambda)
        if not len(samples := np.flatnonzero(usable)):
            return
        advantages = returns - values[:-1]
        advantages -= advantages[usable].mean()
        advantages /= advantages[usable].std() + 1e-8
        network.value.follow(returns[usable])

        release_freed_memory()
        inputs = _by_sample([each.inputs for each in decisions], self.inputs.size, 0.0)
        masks = [each.allowed for each in decisions]
        allowed = _by_sample(masks, max(map(len, masks)), True)
        actions = torch.cat(taken, dim=1)
        with torch.no_grad():
            outputs = torch.cat([each.outputs for each in decisions], dim=1)
            old_logs, _ = network.policy.log_probability_and_entropy(outputs, actions)
        targets = torch.from_numpy(np.array([advantages.ravel(), returns.ravel()]))

        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * remaining
        for _ in range(settings.epochs):
            for batch in torch.tensor(episode.rng.permutation(samples)).chunk(settings.minibatches):
                advantage, target = targets.index_select(1, batch)
                features = network(inputs.index_select(0, batch).T)
                logs, entropy = network.policy.log_probability_and_entropy(
                    network.policy(features, allowed.index_select(0, batch).T),
                    actions.index_select(1, batch),
                )
                ratio = (logs - old_logs.index_select(0, batch)).exp()
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                gain = torch.min(ratio * advantage, clipped * advantage).mean()
                value_loss, entropy = network.value.loss(features, target), entropy.mean()
                bonus = settings.entropy * remaining * entropy
                self.optimiser.zero_grad()
                torch.autograd.backward(settings.value_weight * value_loss - gain - bonus)
                self.optimiser.step()
        episode.log("value loss", value_loss.item())
        episode.log("entropy", entropy.item())

    def save(self) -> Arrays:
        return self.inputs.save() | as_arrays(self.network, self.optimiser)

    def restore(self, saved: Arrays) -> None:
        self.inputs.restore(saved)
        self.make_room_for_inputs()
        load_arrays(saved, self.network, self.optimiser)


def _by_sample(ticks: list[Tensor], rows: int, fill: float) -> Tensor:
    """As [sample, row]. A tick can lack rows: inputs that came later, or a mask."""
    joined = torch.full([len(ticks), ticks[0].shape[1], rows], fill)
    for into, tick in zip(joined, ticks, strict=True):
        into[:, : len(tick)] = tick.T
    return joined.flatten(end_dim=1)
