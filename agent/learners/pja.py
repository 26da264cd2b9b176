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
                # Q(s, a) += α (r + γ max Q(s', ·) − Q(s, a)), where a is the visible joint action
                q.learn(state, view, outcome, next_state)
            view, state = outcome.view, next_state
