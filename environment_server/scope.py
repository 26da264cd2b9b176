"""How much agents are told during one stage of a run."""

from typing import NamedTuple

MAIL = -1
"""In place of a variable, for a flow of letters."""


class Flow(NamedTuple):
    """One thing that one agent receives about another."""

    reader: int
    source: int
    """An agent's id or, where neighbourhoods move, a distance."""
    variable: int


class Scope(NamedTuple):
    distance: int = 0
    """Of states, actions, rewards and mail, except where they have a distance of their own."""
    narrowed: int | None = None
    """A shorter distance for states alone."""
    flows: tuple[Flow, ...] | None = None
    """The only variables of others that are shown. None is all those in sight."""

    @property
    def states(self) -> int:
        return self.distance if self.narrowed is None else self.narrowed
