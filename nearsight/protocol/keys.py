"""Key files: one for the server, and one for each agent that is good for that agent only."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

import zmq
from pydantic import BaseModel, Field, ValidationError

from nearsight.errors import BadInput

Z85Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]


class KeyFile(BaseModel):
    format: Literal[1] = 1
    public_key: Z85Key
    secret_key: Annotated[Z85Key, Field(repr=False)]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise BadInput(f"Cannot read the key file {path}: {error.strerror}.") from None
        except (ValidationError, UnicodeError):
            whose = "the server's" if cls is ServerKeys else "an agent's"
            raise BadInput(f"{path} is not {whose} key file from `nearsight keys`.") from None

    def write(self, path: Path) -> None:
        """Readable by its owner alone from the first byte, and never over an older key."""
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(self.model_dump_json(indent=2) + "\n")


class AgentKeys(KeyFile):
    name: str
    server_key: Z85Key


class ServerKeys(KeyFile):
    agents: dict[str, Z85Key]
    """Each agent's public key, by name."""


def new_keys(names: list[str]) -> tuple[ServerKeys, list[AgentKeys]]:
    def pair() -> dict[str, str]:
        public, secret = zmq.curve_keypair()
        return {"public_key": public.decode(), "secret_key": secret.decode()}

    server = pair()
    agents = [
        AgentKeys.model_validate({"name": name, "server_key": server["public_key"], **pair()})
        for name in names
    ]
    listed = {agent.name: agent.public_key for agent in agents}
    return ServerKeys.model_validate({"agents": listed, **server}), agents
