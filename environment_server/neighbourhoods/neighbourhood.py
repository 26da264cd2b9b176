"""What every kind of neighbourhood does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from nearsight.view import AnyStates, Roster


class Neighbourhood(ABC):
    moving: bool
    """Whether who is in sight depends on the state or on random draws."""

    @abstractmethod
    def rosters(
        self, states: AnyStates, distance: int, rng: np.random.Generator
    ) -> Sequence[Roster]:
        """Whom each agent sees. A fixed neighbourhood returns the same objects every time."""

    @abstractmethod
    def widest(self) -> int:
        """The distance past which nobody new can come into sight."""

    def fixed(self, distance: int) -> Sequence[Roster] | None:
        """Whom each agent sees, if that is known in advance."""
        return None

    def most_in_sight(self, distance: int) -> int | None:
        """The size of the largest roster, if that is known in advance."""
        return None
