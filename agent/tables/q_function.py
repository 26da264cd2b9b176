"""What Q-learning needs of its values, whether they are a table or a sum of terms."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import Floats, reads
from nearsight.learner import Arrays
from nearsight.view import Actions, Joint, Outcome, View

Rows = TypeVar("Rows")
"""Where each copy's view is found among the values."""
EntryKeys = Annotated[NDArray[np.uint32], reads(np.uint32, 2)]
"""[number, copy]: all that is needed to update one decision later."""


def backup(reward: Any, discount: Any, next_value: Any) -> Any:
    return reward + discount * next_value


class QFunction(ABC, Generic[Rows]):
    kind: str
    """What the summary calls it."""
    full = False
    """Whether it has reached its memory limit, and so stopped learning."""
    progress = 0.0
    """The share of training that is done."""

    @abstractmethod
    def rows(self, view: View, grow: bool) -> Rows:
        """Without `grow`, rows that are new last only until the next call."""

    @abstractmethod
    def best_value(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def best_action(self, rows: Rows) -> Actions:
        """The agent's own part of each row's best joint action."""

    def learn(self, rows: Rows, view: View, outcome: Outcome, next_rows: Rows) -> None:
        """Q(s, a) += α (r + γ max Q(s', ·) − Q(s, a))"""
        targets = backup(outcome.reward, outcome.discount, self.best_value(next_rows))
        self.update(rows, view, outcome.joint, targets)

    def update(self, rows: Rows, view: View, joint: Joint, targets: Floats) -> None:
        """Move the value of each decision towards its target."""
        chosen = self.chosen_entries(rows, view, joint)
        self.update_entries(chosen, targets if view.deciding is None else targets[view.deciding])

    @abstractmethod
    def chosen_entries(self, rows: Rows, view: View, joint: Joint) -> EntryKeys:
        """For each copy in which the agent decided. Of no use once `full`."""

    @abstractmethod
    def update_entries(self, chosen: EntryKeys, targets: Floats) -> None: ...

    @abstractmethod
    def save(self) -> Arrays: ...

    @property
    @abstractmethod
    def memory(self) -> int: ...

    def value_change(self) -> float | None:
        """The paper's stopping measure: the most that a value has moved since the view widened."""
        return None
