"""logs/status.json: how a run is going. Its server writes this twice a second."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from nearsight.errors import BadInput


class AgentStatus(BaseModel):
    name: str
    host: str
    state: Literal["absent", "late", "working", "ready"]
    reply_seconds: float | None
    restarts: int


class Status(BaseModel):
    format: Literal[1] = 1
    state: Literal["running", "finished", "failed", "stopped"] = "running"
    stage: str = "Starting"
    progress: float = 0
    seconds_left: float | None = None
    steps: int = 0
    value: float | None = None
    value_is: Literal["evaluated", "with exploration"] = "evaluated"
    agents: list[AgentStatus] = Field(default_factory=list)
    """Whoever is holding things up comes first."""
    error: str = ""

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            raise BadInput(f"{path} is damaged. Resuming the run writes it again.") from None
