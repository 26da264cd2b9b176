"""Agents that invent a code. Gradients cross from one process to another by mail.

This is differentiable inter-agent learning (Foerster and others, 2016) at its smallest. On
`lookout`, an agent that sees nobody can score only 1. Here it learns what to tell its neighbours
from the gradients that they send back, and the team scores 2:

    nearsight run --set world.name=lookout --set learner.name=examples/learned_messages.py:Speaker
"""

from typing import ClassVar

import numpy as np
import torch

from agent.neural.torch_library import as_arrays, load_arrays
from nearsight import BadInput, Learner, Letter


class Speaker(Learner):
    defaults: ClassVar = {
        "view.distance": 0,
        "view.reward": "own",
        "mail.distance": 1,
        "training.steps": 50_000,
        "training.copies": 128,
    }

    def __init__(self, brief, settings):
        super().__init__(brief, settings)
        self.others = brief.recipients
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(brief.seed)
            self.speak = torch.nn.Embedding(brief.variables[0].size, 1)
            self.listen = torch.nn.Linear(len(self.others or ()), len(brief.actions))
        torch.nn.init.zeros_(self.speak.weight)  # At first it says the same whatever it sees.
        self.both = torch.nn.ModuleList([self.speak, self.listen])
        self.optimiser = torch.optim.Adam(self.both.parameters(), lr=0.02)

    def check(self, experiment, in_sight):
        if not self.others or experiment.mail.delay:
            raise BadInput("Speaker needs fixed neighbours to mail, and no delay.")

    async def play(self, episode):
        while not episode.over:
            own = torch.tensor(episode.view.states[0, 0].astype(int))
            letters = await episode.talk(self.speak(own).detach().numpy().T, "message")
            heard = self.side_by_side(letters, len(own)).requires_grad_()
            values = self.listen(heard).detach()
            actions = episode.explore(values.argmax(1).byte().numpy(), 0.5 * episode.learning)
            outcome = await episode.act(actions)
            if episode.learning:
                await self.learn(episode, own, letters, heard, actions, outcome.reward)

    async def learn(self, episode, own, letters, heard, actions, rewards):
        """Bits are redrawn each tick, so an action's value is just its reward."""
        values = self.listen(heard)[np.arange(len(own)), actions.astype(int)]
        loss = (values - torch.tensor(rewards)).square().mean()
        gradients = torch.autograd.grad(loss, [heard, *self.listen.parameters()])
        by_sender = dict(zip(self.others, gradients[0].numpy().T, strict=True))
        answers = {each.sender: by_sender[each.sender] * each.arrived for each in letters}
        replies = await episode.talk(answers, "gradient")

        # Another batch may have run during that await, so gradients are set only now.
        self.optimiser.zero_grad()
        self.listen.weight.grad, self.listen.bias.grad = gradients[1:]
        self.speak(own).backward(self.side_by_side(replies, len(own)).sum(1, keepdim=True))
        self.optimiser.step()
        episode.log("loss", loss.item())

    def side_by_side(self, letters: list[Letter], copies):
        """[copy, sender], with zeros for what was lost."""
        numbers = torch.zeros(copies, len(self.others))
        for letter in letters:
            numbers[:, self.others.index(letter.sender)] = torch.tensor(letter.data[0])
        return numbers

    def save(self):
        return as_arrays(self.both, self.optimiser)

    def restore(self, saved):
        load_arrays(saved, self.both, self.optimiser)
