"""Partial Joint Action Q-learning: Algorithm 1 of Laumonier and Chaib-draa."""

from agent.learners.tabular import Tabular
from nearsight.learner import Episode


class PJA(Tabular):
    """Q-learning over the visible states and the visible joint action."""

    handles_macro_actions = False  # There is no joint action when agents choose at different ticks.

    async def play(self, episode: Episode) -> None:
        q = self.q_function(episode)
        exploration = self.settings.exploration(episode)
        view = episode.view
        state = q.rows(view, episode.learning)
        while not episode.over:
            action = episode.explore(q.best_action(state), exploration)
            outcome = await episode.act(action)
            next_state = q.rows(outcome.view, episode.learning)
            if episode.learning:
                target = q.backup(outcome, next_state)  # r + γ max Q(s', ·)
                # Q += α (target - Q), which is q_update in agent/tables/update_rule.py
                q.update(state, view, outcome.joint, target)
            view, state = outcome.view, next_state
