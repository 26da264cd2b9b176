"""The settings of an experiment. docs/settings.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from nearsight.limits import MAX_BATCHES, MAX_COPIES, MAX_STEPS, MAX_TICKS
from nearsight.settings.validation import Probability, Section
from nearsight.specs import EVERYONE, Sight

StepCount = Annotated[int, Field(ge=0, le=MAX_STEPS)]
Reach = Annotated[int, Field(ge=0, lt=EVERYONE)]
Link = Annotated[list[str | int], Field(min_length=2, max_length=2)]
"""From one agent to another, by name."""


def as_number(distance: int | Literal["all"]) -> int:
    return EVERYONE if distance == "all" else distance


class ViewSettings(Section):
    distance: Reach | Literal["all", "auto"] = 1
    action_distance: Reach | Literal["all"] | None = None
    reward_distance: Reach | Literal["all"] | None = None
    reward: Literal["partial", "global", "own"] = "partial"
    through: dict[str, str | int | list[str | int]] = Field(default_factory=dict)
    variables: list[str] = Field(default_factory=list)
    p: Annotated[float, Field(ge=1, le=16)] | Literal["max"] = 2.0
    unit: Annotated[float, Field(gt=0)] = 1.0
    miss: Probability | dict[str, dict[str, Probability]] = 0.0
    when_missed: Literal["absent", "last seen"] = "absent"
    cut: list[Link] = Field(default_factory=list)
    only: Annotated[Path, Field(strict=False)] | None = None
    prune: bool = False

    @property
    def first_distance(self) -> int:
        return 0 if self.distance == "auto" else as_number(self.distance)

    def sight(self, distance: int) -> Sight:
        """Actions and rewards are seen as far as states, unless they have their own distance."""
        actions, rewards = (
            distance if own is None else as_number(own)
            for own in (self.action_distance, self.reward_distance)
        )
        return Sight(distance, actions, rewards)


class TrainingSettings(Section):
    steps: StepCount = 1_000_000
    copies: Annotated[int, Field(ge=1, le=MAX_COPIES)] = 1
    batches: Annotated[int, Field(ge=1, le=MAX_BATCHES)] = 1
    episode_ticks: Annotated[int, Field(ge=1, le=MAX_TICKS)] = 50
    fewest_episodes: Annotated[int, Field(ge=1)] = 6
    snapshots: Annotated[int, Field(ge=0, le=1000)] = 16
    whole_episodes: bool = False
    restarts: Annotated[int, Field(ge=1, le=1000)] = 1
    record: bool = False
    offline_rounds: Annotated[int, Field(ge=0, le=10**9)] = 0


class EvaluationSettings(Section):
    episodes: Annotated[int, Field(ge=2, le=10**8)] = 1024
    copies: Annotated[int, Field(ge=1, le=MAX_COPIES)] = 1024


class SearchSettings(Section):
    stop: Literal["return", "paper"] = "return"
    tolerance: Annotated[float, Field(ge=0)] = 0.01
    epsilon: Annotated[float, Field(gt=0)] = 0.1
    patience: Annotated[int, Field(ge=1)] = 2
    max_distance: Reach = EVERYONE - 1
    narrow: bool = True
    retrainings: Annotated[int, Field(ge=1, le=10_000)] = 48


Span = Annotated[list[StepCount], Field(min_length=2, max_length=2)]


class Partition(Section):
    agents: list[str | int]
    steps: Span = Field(default_factory=lambda: [0, MAX_STEPS])
    ticks: Span = Field(default_factory=lambda: [0, MAX_STEPS])


class MailSettings(Section):
    distance: Reach | Literal["all"] | None = None
    loss: Probability = 0.0
    delay: Annotated[int, Field(ge=0, le=MAX_TICKS)] = 0
    budget: Annotated[int, Field(ge=0)] | None = None
    partitions: list[Partition] = Field(default_factory=list)
    cut: list[Link] = Field(default_factory=list)

    def reach(self, view_distance: int) -> int:
        return view_distance if self.distance is None else as_number(self.distance)


class TraceSettings(Section):
    enabled: bool = True
    payloads: Literal["one", "all", "none"] = "one"
    limit_mb: Annotated[float, Field(gt=0)] = 2048.0


class ClusterSettings(Section):
    confine: bool = True
    timeout: Annotated[float, Field(gt=0)] = 120.0
    memory_mb: Annotated[float, Field(gt=0, le=2**24)] = 4096.0
    workers: Annotated[int, Field(ge=1, le=256)] | None = None


class Experiment(Section):
    """All settings. The world and the learner each check their own table."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    world: dict[str, Any] = Field(default_factory=dict)
    view: ViewSettings = ViewSettings()
    learner: dict[str, Any] = Field(default_factory=dict)
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    search: SearchSettings = SearchSettings()
    mail: MailSettings = MailSettings()
    trace: TraceSettings = TraceSettings()
    cluster: ClusterSettings = ClusterSettings()
