"""A learner that sees farther than its view by passing bits on.

On `lookout` with reach 2, no agent at distance 1 can score above 1 by itself. Here each agent
tells its neighbours the bits that it sees, and learns from what it hears:

    nearsight run --set world.name=lookout --set world.reach=2 \
        --set learner.name=examples/relay.py:Relay
"""

import numpy as np

from nearsight.learner import Learner

NOT_HEARD = 2


class Relay(Learner):
    def __init__(self, brief, settings):
        super().__init__(brief, settings)
        # By the bit beyond each of the two neighbours, and by action.
        self.earned = np.zeros((3, 3, 2))
        self.tries = np.zeros((3, 3, 2))

    async def play(self, episode):
        while not episode.over:
            _, left, right = episode.view.roster.agents[:, 0].tolist()
            _, left_bit, right_bit = episode.view.states[:, 0]
            heard = np.full((2, episode.view.copies), NOT_HEARD)
            for letter in await episode.talk({left: right_bit, right: left_bit}):
                side = int(letter.sender == right)
                heard[side] = np.where(letter.arrived, letter.data[0], NOT_HEARD)

            means = self.earned / np.maximum(self.tries, 1)
            greedy = means.argmax(axis=2)[*heard].astype(np.uint8)
            action = episode.explore(greedy, 0.3 if episode.learning else 0)
            outcome = await episode.act(action)
            if episode.learning:  # Bits are redrawn each tick, so only the next reward matters.
                np.add.at(self.earned, (*heard, action), outcome.reward)
                np.add.at(self.tries, (*heard, action), 1)

    def save(self):
        return {"earned": self.earned, "tries": self.tries}

    def restore(self, saved):
        self.earned, self.tries = saved["earned"], saved["tries"]
