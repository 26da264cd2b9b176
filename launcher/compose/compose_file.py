"""Writes the Compose file for an experiment: a container for the server, and one per agent."""

import json
import math
import os
import zlib
from importlib.metadata import version
from pathlib import Path

from agent.learners import LEARNERS
from environment_server.plan import Plan
from launcher.clusters.key_files import service_name
from nearsight.plugin_code import code_of_file
from nearsight.settings.inline_toml import inline
from nearsight.settings.named_files import NamedFile, named_files
from nearsight.settings.toml_files import TomlTable

CHECKOUT = Path(__file__).parents[2]
AGENT_USER = 10001
MOST_AUTOMATIC_NETWORKS = 16  # Docker's own address pools run out at about 30.
AGENT_PATIENCE_SECONDS = 60  # beyond the server's
AGENT_PROCESSES = 256  # Threads count too.
AGENT_BASE_MB = 1024
TABLE_COPIES = 4  # Growing, saving and loading a table each copy it.

HEADER = """\
# Written by `nearsight compose`. Start it with `docker compose up`; the run goes in ./runs.
# To exit with the run's own code, add --exit-code-from server.
# Each agent has a network that only the server shares, and a volume with only its own key.

x-confined: &confined
  image: {image}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-agent: &agent
  <<: *confined
  pull_policy: never
  depends_on: [server]
  restart: on-failure
  mem_limit: {agent_mb}m
  memswap_limit: {agent_mb}m
  pids_limit: {agent_processes}
  command: {agent_command}

# The host gets no address on these networks, so an agent has no way to its services.
x-network: &network
  internal: true
  driver_opts: {{com.docker.network.bridge.inhibit_ipv4: "true"}}

services:
  server:
    <<: *confined
{build}
    # Root only until it has dealt out the keys. Then it becomes the owner of this folder.
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID]
    working_dir: /project
    command: {server_command}
    networks: {networks}
    volumes:
      - .:/project
      - key-server:/keys/server"""
BUILD = """\
    pull_policy: build
    build:
      context: {context}
      args: [BASE_IMAGE, PIP_FIND_LINKS, PIP_NO_INDEX]"""
OWN_IMAGE = "${COMPOSE_PROJECT_NAME:-local}-nearsight"
NO_BUILD = """\
    # Build the image once, in a clone of this version: docker build -t {image} .
    pull_policy: never"""


def compose_file(plan: Plan, file: Path | None, overrides: TomlTable, folder: Path) -> str:
    """`folder` is where the Compose file will be. Inputs keep their paths inside the server."""
    experiment, services = plan.experiment, list(map(service_name, range(len(plan.layout.agents))))
    inputs = {each.key: each for each in named_files(experiment.model_dump())}
    # Paths that were typed relative to here must mean the same inside the container.
    typed = overrides | {
        key: each.spelled(each.path) for key, each in inputs.items() if key in overrides
    }
    server_command = ["serve-in-compose", *([str(file.resolve())] if file else [])]
    for key, value in typed.items():
        server_command += ["--set", f"{key}={inline(value)}"]
    agent_command = ["agent", "/key/agent.key", "--server", "server", "--supervised"]
    agent_command += ["--timeout", f"{experiment.cluster.timeout + AGENT_PATIENCE_SECONDS:g}"]
    if experiment.learner["name"] not in LEARNERS:
        agent_command += ["--learner", experiment.learner["name"]]

    def mount(path: Path) -> str:
        return _yaml(
            {
                "type": "bind",
                "source": _relative(path, folder),
                "target": str(path),
                "read_only": True,
            }
        )

    memory_mb = experiment.cluster.memory_mb
    context = _yaml(_relative(CHECKOUT, folder))
    builds = (CHECKOUT / "Dockerfile").exists()
    image = OWN_IMAGE if builds else f"nearsight:{version('nearsight')}"
    lines = [
        HEADER.format(
            agent_command=_yaml(agent_command),
            agent_mb=math.ceil(AGENT_BASE_MB + TABLE_COPIES * memory_mb / len(services)),
            agent_processes=AGENT_PROCESSES,
            server_command=_yaml(server_command),
            image=image,
            build=(BUILD if builds else NO_BUILD).format(context=context, image=image),
            networks=f"[{', '.join(services)}]",
        )
    ]
    server_reads = {path for each in inputs.values() for path in _mounted_for(each)}
    server_reads |= {file.resolve()} if file else set()
    lines += [f"      - key-{service}:/keys/{service}" for service in services]
    lines += [f"      - {mount(path)}" for path in sorted(server_reads)]
    learner = inputs.get("learner.name")
    code = list(map(mount, _mounted_for(learner))) if learner else []
    for service in services:
        volumes = ", ".join([f'"key-{service}:/key:ro"', *code])
        lines += ["", f"  {service}:", "    <<: *agent"]
        lines += [f"    networks: [{service}]", f"    volumes: [{volumes}]"]
    lines += ["", "networks:"]
    lines += [
        f"  {name}: {{<<: *network{_subnet(index, services, folder)}}}"
        for index, name in enumerate(services)
    ]
    lines += ["", "volumes:", *(f"  key-{name}:" for name in ["server", *services])]
    return "\n".join(lines) + "\n"


def _mounted_for(file: NamedFile) -> list[Path]:
    """A world may read any file beside it. Those beside a learner could hold the experiment."""
    if not file.member:
        return [file.path]
    if file.key.startswith("world."):
        return [file.path.parent]
    return [file.path.parent / path for path in code_of_file(file.path).files]


def _subnet(index: int, services: list[str], folder: Path) -> str:
    if len(services) <= MOST_AUTOMATIC_NETWORKS:
        return ""
    project = 128 + zlib.crc32(bytes(folder.resolve())) % 128
    return f", ipam: {{config: [{{subnet: 10.{project}.{index // 32}.{index % 32 * 8}/29}}]}}"


def _relative(path: Path, folder: Path) -> str:
    relative = os.path.relpath(path, folder.resolve())
    return relative if relative.startswith(("../", ".")) else f"./{relative}"


def _yaml(value: object) -> str:
    """JSON is YAML. Dollars are doubled, or Compose would put variables in their place."""
    return json.dumps(value, ensure_ascii=False).replace("$", "$$")
