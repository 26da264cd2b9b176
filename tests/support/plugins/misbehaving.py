"""Learners that go wrong on purpose."""

import os
import time

from agent.learners.pja import PJA


class Crashing(PJA):
    async def play(self, episode):
        if self.brief.name == "2":
            raise ZeroDivisionError("agent 2 cannot count")
        await super().play(episode)


class Vanishing(PJA):
    async def play(self, episode):
        if self.brief.name == "2":
            os._exit(7)
        await super().play(episode)


class Stalling(PJA):
    async def play(self, episode):
        if self.brief.name == "1":
            time.sleep(1000)
        await super().play(episode)


class Shouting(PJA):
    """Writes to every agent, in reach or not."""

    async def play(self, episode):
        while not episode.over:
            mine = episode.view.states[0, 0]
            await episode.talk({other: mine for other in range(6) if other != self.brief.id})
            await episode.act(mine * 0)


class Chatty(PJA):
    async def play(self, episode):
        print("a learner's own output")
        await super().play(episode)
