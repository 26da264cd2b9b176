"""Independent Q-learning: PJA's loop, over a table that leaves the others' actions out."""

from agent.learners.pja import PJA


class Independent(PJA):
    joint_actions = False
