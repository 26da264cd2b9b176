"""Independent Q-learning: a table that leaves the others' actions out."""

from typing import Any

from agent.decisions import Decisions, all_last_one_tick, deciders
from agent.learners.tabular import Tabular
from agent.tables.q_function import QFunction
from nearsight.learner import Episode


class Independent(Tabular):
    """PJA's loop, in which an action may also last many ticks (semi-Markov Q-learning)."""

    joint_actions = False

    async def play(self, episode: Episode) -> None:
        await q_learning(episode, self.q_function(episode), self.settings.exploration(episode))


async def q_learning(episode: Episode, q: QFunction[Any], exploration: float) -> None:
    view, decisions = episode.view, Decisions(episode.view.copies)
    state = q.rows(view, episode.learning)
    while not episode.over:
        outcome = await episode.act(episode.explore(q.best_action(state), exploration))
        next_state = q.rows(outcome.view, episode.learning)
        if episode.learning and all_last_one_tick(view, outcome):
            q.learn(state, view, outcome, next_state)
        elif episode.learning:
            entries = q.chosen_entries(state, view, outcome.joint)
            if not q.full:
                decisions.begin(deciders(view), entries)
                ended = decisions.advance(outcome)
                ahead = q.best_value(next_state)[ended.copies]
                q.update_entries(ended.keys, ended.reward + ended.discount * ahead)
        view, state = outcome.view, next_state
