"""How far a run has got: one record for each stage of its schedule that has begun."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from environment_server.information import Information
from environment_server.scope import Flow, Scope

CURVE_POINTS = 500


class Tally(BaseModel):
    """Of one figure that agents logged."""

    count: int = 0
    mean: float = 0
    lowest: float = 0
    highest: float = 0

    def add(self, value: float) -> None:
        self.lowest = min(self.lowest, value) if self.count else value
        self.highest = max(self.highest, value) if self.count else value
        self.count += 1
        self.mean += value / self.count - self.mean / self.count


class CurvePoint(BaseModel):
    steps: int
    seconds: float
    episodes: int
    total_return: float
    logged: dict[str, Tally] = Field(default_factory=dict)


class Scoped(BaseModel):
    scope: Scope = Scope()

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"scope": [fields["distance"]], **fields} if "distance" in fields else fields


class Training(Scoped):
    kind: Literal["training"] = "training"
    extension: bool = False
    episodes: int = 0
    steps: int = 0
    seconds: float = 0
    bytes_carried: int = 0
    information: Information = Field(default_factory=Information)
    exhausted: list[int] = Field(default_factory=list)
    reason: str = ""
    """Why the first of those agents ended training, if it said."""
    curve: list[CurvePoint] = Field(default_factory=list)
    snapshots: list[tuple[int, int]] = Field(default_factory=list)
    """The steps and the number of each checkpoint that is kept for the report to evaluate."""


class MailRounds(BaseModel):
    kind: Literal["study"] = "study"  # as checkpoints spell it
    rounds: int = 0
    seconds: float = 0
    exhausted: bool = False
    """Whether an agent said that it could learn no more."""
    reason: str = ""


class Evaluation(BaseModel):
    kind: Literal["evaluation"] = "evaluation"
    value: float = 0
    blocks: list[float] = Field(default_factory=list)
    """The mean returns of equal blocks of episodes, from which intervals are worked out."""
    events: dict[str, float] = Field(default_factory=dict)
    """How often each happened, per agent-step."""
    results: dict[str, tuple[float, list[float]]] = Field(default_factory=dict)
    """The world's own figures: the mean of each over episodes, and over blocks of them."""
    tail: tuple[float, float] = (0, 0)
    """The least and the most that the ticks after the last one played could add to the value."""
    bits_per_decision: dict[str, float] | None = None


class Saving(Scoped):
    kind: Literal["saving"] = "saving"
    checkpoint: int = 0
    digest: str = ""
    memory: int = 0
    value_change: float | None = None
    value_functions: dict[str, list[int]] = Field(default_factory=dict)
    """The agents that use each form of value, for learners that report one."""


class Loading(BaseModel):
    kind: Literal["loading"] = "loading"
    done: bool = False


class FlowWorth(BaseModel):
    """What came of shuffling one flow."""

    flow: Flow
    bits: float
    """For each of the reader's decisions."""
    decisions_changed: float
    value_lost: float
    standard_error: float
    episodes: int


class Explanation(BaseModel):
    kind: Literal["explanation"] = "explanation"
    value: float = 0
    flows: list[FlowWorth] | None = None


Record = Training | MailRounds | Evaluation | Saving | Loading | Explanation


class Journal(Scoped):
    """Its scope is that in which the agents' present state was learned."""

    episodes: int = 0
    ticks: int = 0
    rounds: int = 0
    """The trace numbers its episodes, ticks and rounds with these counters."""
    unverified: list[int] = Field(default_factory=list)
    """The agents that have taken part without a hash of their learner's code."""
    untrained: Saving | None = None
    """The agents as they began, if the schedule will start them afresh."""
    records: list[Annotated[Record, Field(discriminator="kind")]] = Field(default_factory=list)

    def snapshots(self) -> Iterator[tuple[Training, list[tuple[int, int]]]]:
        """Each training, with the steps and the number of each checkpoint that is kept of it."""
        for place, record in enumerate(self.records):
            if isinstance(record, Training):
                ends = (
                    each for each in self.records[place : place + 3] if isinstance(each, Saving)
                )
                yield record, [*record.snapshots, *((record.steps, e.checkpoint) for e in ends)]

    @property
    def steps(self) -> int:
        return sum(record.steps for record in self.records if isinstance(record, Training))
