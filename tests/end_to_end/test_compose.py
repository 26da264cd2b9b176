"""The committed Compose file, in real containers."""

import json
import os
import secrets
import shutil
import signal
import subprocess

import pytest

from nearsight.run_folder import RunFolder

from support.running import PLUGINS, ROOT, cli, sets, train, wait_until
from support.stand_in_image import download_wheels, ensure_base_image

OWNER = 4242
NOT_SOURCE = ".venv", ".git", "runs"


def succeeds(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def not_source(folder, names):
    return [
        name for name in names if (folder == str(ROOT) and name in NOT_SOURCE) or "cache" in name
    ]


def docker(*arguments, check=True):
    done = subprocess.run(["docker", *arguments], capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


@pytest.fixture
def compose_command():
    if not succeeds("docker", "info"):
        pytest.skip("no Docker engine answers")
    for command in (["docker", "compose"], ["docker-compose"]):
        if succeeds(*command, "version"):
            return command
    return pytest.skip("Docker Compose is not installed")


def test_the_committed_file_is_the_commands_output():
    assert cli("compose", cwd=ROOT).stdout == (ROOT / "docker-compose.yml").read_text()


def test_any_experiment_gives_a_valid_file_in_which_agents_mount_only_key_and_code(
    compose_command, tmp_path
):
    experiment = tmp_path / "my $HOME: é.toml"
    experiment.write_text("[world]\nagents = 20\n")
    learner = f"learner.name={PLUGINS / 'misbehaving.py'}:Crashing"
    cli("compose", experiment, *sets(learner), "--out", "docker-compose.yml")
    config = subprocess.run(
        [*compose_command, "config"], capture_output=True, text=True, check=True
    )
    agents, server = config.stdout.split("\n  server:\n")
    assert agents.count("restart: on-failure") >= 20
    assert "misbehaving.py" in agents
    assert ".toml" not in agents
    assert "HOME" in server  # It was not read as a variable.


@pytest.mark.timeout(900)
def test_up_survives_a_killed_and_a_cut_off_container(compose_command, tmp_path):
    clone, project = tmp_path / "clone", f"nearsighttest{secrets.token_hex(4)}"
    shutil.copytree(ROOT, clone, ignore=not_source)
    download_wheels(clone / "wheels")
    # The default run is over before its first checkpoint, and so before it can be disturbed.
    longer, file = "training.steps=6e8", clone / "docker-compose.yml"
    serve = '"serve-in-compose"'
    file.write_text(file.read_text().replace(serve, f'{serve}, "--set", "{longer}"'))
    owner = OWNER if os.getuid() == 0 else os.getuid()
    os.chown(clone, owner, -1)
    offline = {"PIP_FIND_LINKS": "/source/wheels", "PIP_NO_INDEX": "1"}
    options = {"cwd": clone, "env": {**os.environ, "BASE_IMAGE": ensure_base_image(), **offline}}
    compose = [*compose_command, "--project-name", project]

    def container(service):
        labels = f"com.docker.compose.project={project}", f"com.docker.compose.service={service}"
        return docker("ps", "-aq", *(f"--filter=label={each}" for each in labels)).stdout.strip()

    def inspect(service):
        return json.loads(docker("inspect", container(service)).stdout)[0]

    def python_in(service, code):
        return docker("exec", container(service), "python", "-c", code, check=False)

    log = tmp_path / "up.log"
    up = subprocess.Popen([*compose, "up", "--build"], stdout=log.open("w"), stderr=-2, **options)
    try:
        wait_until(
            lambda: up.poll() is not None or any(clone.glob("runs/*/checkpoints/*.zip")), 800
        )
        assert up.poll() is None, log.read_text()
        network = f"{project}_agent-2"
        docker("network", "disconnect", network, container("agent-2"))

        # While the run is held up, see what an agent can reach.
        assert python_in("agent-0", "import os; print(os.getuid())").stdout == "10001\n"
        assert [mount["Destination"] for mount in inspect("agent-0")["Mounts"]] == ["/key"]
        assert python_in("agent-0", "import os; print(*os.listdir('/key'))").stdout == "agent.key\n"
        assert list(inspect("agent-0")["NetworkSettings"]["Networks"]) == [f"{project}_agent-0"]
        limits = inspect("agent-0")["HostConfig"]
        assert (limits["Memory"], limits["PidsLimit"]) == (5 * 2**30, 256)
        [own] = json.loads(docker("network", "inspect", f"{project}_agent-0").stdout)
        assert own["Internal"]
        bridge = ["ip", "-4", "-json", "address", "show", "dev", f"br-{own['Id'][:12]}"]
        assert json.loads(subprocess.check_output(bridge)) == []  # The host has no address there.

        # From inside, because Docker restarts no container that it was asked to kill.
        python_in("agent-1", f"import os; os.kill(-1, {signal.SIGKILL})")
        wait_until(lambda: inspect("agent-1")["RestartCount"] == 1)
        docker("network", "connect", network, container("agent-2"))

        assert up.wait(timeout=200) == 0, log.read_text()
        services = ["server", *(f"agent-{agent}" for agent in range(4))]
        assert [inspect(each)["State"]["ExitCode"] for each in services] == [0] * 5, log.read_text()
    finally:
        up.kill()
        subprocess.run(
            [*compose, "down", "--volumes", "--timeout", "1"], capture_output=True, **options
        )

    [folder] = (clone / "runs").iterdir()
    summary = RunFolder.open(folder).summary
    assert (summary["recoveries"], summary["confined"], summary["seed"]) == (1, True, 0)
    assert summary["digest"] == train(tmp_path / "local", f"{longer} trace.enabled=false")["digest"]
    assert {path.stat().st_uid for path in [folder, *folder.rglob("*")]} == {owner}
