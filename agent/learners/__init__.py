"""The built-in learners. To add one, write its file and name it here."""

from nearsight.learner import Learner
from nearsight.plugins import find

LEARNERS = {
    "pja": "agent.learners.pja:PJA",
    "independent": "agent.learners.independent:Independent",
    "pairwise": "agent.learners.pairwise:Pairwise",
    "dvf": "agent.learners.dvf:DistributedValues",
    "max-plus": "agent.learners.max_plus:MaxPlus",
    "actor-critic": "agent.learners.actor_critic:ActorCritic",
    "poem": "agent.learners.poem:PoEM",
    "ppo": "agent.learners.ppo:PPO",
    "controller": "agent.learners.fixed_controller:FixedController",
    "constant": "agent.learners.constant:Constant",
    "random": "agent.learners.random_actions:RandomActions",
    "rule": "agent.learners.rule:Rule",
}
QUICK_TO_LOAD = LEARNERS.keys() - {"ppo"}


def find_learner(name: str) -> type[Learner]:
    learner: type[Learner] = find(name, LEARNERS, Learner)
    return learner
