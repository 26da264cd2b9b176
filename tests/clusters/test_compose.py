"""The committed Compose file, in real containers."""

import json
import os
import secrets
import shutil
import signal
import subprocess

import psutil
import pytest

from nearsight.run_folder import RunFolder

from support.running import PLUGINS, ROOT, cli, in_this_process, sets, train, wait_until
from support.stand_in_image import download_wheels, ensure_base_image

OWNER = 4242
LONGER = "training.steps=3e8"
FAILING = """
from environment_server.worlds.lookout import Lookout


class Failing(Lookout):
    def __init__(self, settings):
        super().__init__(Lookout.Settings(agents=4))

    def step(self, state, actions, rng):
        return 1 / 0
"""
pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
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


@pytest.fixture(scope="module")
def compose_command():
    if not succeeds("docker", "info"):
        pytest.skip("no Docker engine answers")
    for command in (["docker", "compose"], ["docker-compose"]):
        if succeeds(*command, "ls"):  # Version 1 has no such command.
            return command
    return pytest.skip("Docker Compose v2 or later is not installed")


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


class Clone:
    """A copy of the project in a folder that an ordinary user owns."""

    def __init__(self, folder, compose_command):
        self.folder, self.project = folder, f"nearsighttest{secrets.token_hex(4)}"
        shutil.copytree(ROOT, folder, ignore=not_source)
        download_wheels(folder / "wheels")
        self.owner = OWNER if os.getuid() == 0 else os.getuid()
        os.chown(folder, self.owner, -1)
        offline = {"PIP_FIND_LINKS": "/source/wheels", "PIP_NO_INDEX": "1"}
        self._environment = {**os.environ, "BASE_IMAGE": ensure_base_image(), **offline}
        self._compose = [*compose_command, "--project-name", self.project]
        self._committed = (folder / "docker-compose.yml").read_text()
        self.log, self.started = folder.parent / "up.log", []

    def configure(self, settings):
        serve = '"serve-in-compose"'
        command = ", ".join([serve, *map(json.dumps, sets(settings))])
        (self.folder / "docker-compose.yml").write_text(self._committed.replace(serve, command))
        shutil.rmtree(self.folder / "runs", ignore_errors=True)

    def compose(self, *arguments):
        output = self.log.open("w") if arguments[0] == "up" else subprocess.DEVNULL
        options = {"cwd": self.folder, "env": self._environment, "stdout": output, "stderr": -2}
        self.started.append(subprocess.Popen([*self._compose, *arguments], **options))
        return self.started[-1]

    def up_until_a_checkpoint(self):
        up, checkpoints = self.compose("up"), "runs/*/checkpoints/*.zip"
        wait_until(lambda: up.poll() is not None or any(self.folder.glob(checkpoints)), 800)
        assert up.poll() is None, self.log.read_text()
        return up

    def container(self, service):
        labels = (
            f"com.docker.compose.{x}" for x in (f"project={self.project}", f"service={service}")
        )
        return docker("ps", "-aq", *(f"--filter=label={each}" for each in labels)).stdout.strip()

    def inspect(self, service):
        return json.loads(docker("inspect", self.container(service)).stdout)[0]

    def python_in(self, service, code, *options):
        return docker("exec", *options, self.container(service), "python", "-c", code, check=False)

    @property
    def run(self):
        [folder] = (self.folder / "runs").iterdir()
        return RunFolder.open(folder)


@pytest.fixture(scope="module")
def clone(compose_command, tmp_path_factory):
    yield (made := Clone(tmp_path_factory.mktemp("compose") / "clone", compose_command))
    for process in made.started:
        process.kill()
    made.compose("down", "--volumes", "--timeout", "1", "--rmi", "all").wait()


def test_up_survives_killed_processes_and_a_cut_off_container(clone, tmp_path):
    clone.configure(LONGER)
    up, network = clone.up_until_a_checkpoint(), f"{clone.project}_agent-2"
    inspect, python_in = clone.inspect, clone.python_in
    docker("network", "disconnect", network, clone.container("agent-2"))

    # While the run is held up, see what an agent can reach.
    assert python_in("agent-0", "import os; print(os.getuid())").stdout == "10001\n"
    assert [mount["Destination"] for mount in inspect("agent-0")["Mounts"]] == ["/key"]
    listing = python_in("agent-0", "import os; print(*sorted(os.listdir('/key')))")
    assert listing.stdout == "agent.key server-state\n"
    assert list(inspect("agent-0")["NetworkSettings"]["Networks"]) == [f"{clone.project}_agent-0"]
    limits = inspect("agent-0")["HostConfig"]
    assert (limits["Memory"], limits["PidsLimit"]) == (5 * 2**30, 256)
    [own] = json.loads(docker("network", "inspect", f"{clone.project}_agent-0").stdout)
    assert own["Internal"]
    bridge = ["ip", "-4", "-json", "address", "show", "dev", f"br-{own['Id'][:12]}"]
    assert json.loads(subprocess.check_output(bridge)) == []  # The host has no address there.
    wait_until(lambda: in_this_process("watch", clone.run.folder)["agents"][0]["name"] == "2")

    # From inside, because Docker restarts no container that it was asked to kill.
    python_in("agent-1", f"import os; os.kill(-1, {signal.SIGKILL})")
    wait_until(lambda: inspect("agent-1")["RestartCount"] == 1)
    [supervisor] = psutil.Process(inspect("server")["State"]["Pid"]).children()
    supervisor.children()[0].kill()
    docker("network", "connect", network, clone.container("agent-2"))

    assert up.wait(timeout=200) == 0, clone.log.read_text()
    services = ["server", *(f"agent-{agent}" for agent in range(4))]
    assert [inspect(each)["State"]["ExitCode"] for each in services] == [0] * 5
    summary = clone.run.summary
    assert (summary["confined"], summary["seed"]) == (True, 0) and summary["resumed_from_step"]
    assert summary["digest"] == train(tmp_path / "local", f"{LONGER} trace.enabled=false")["digest"]
    assert {path.stat().st_uid for path in clone.run.folder.rglob("*")} == {clone.owner}


def test_stop_reaches_the_server_and_up_goes_on_from_there(clone):
    clone.configure(LONGER)
    up = clone.up_until_a_checkpoint()
    assert clone.compose("stop").wait(60) == 0
    up.wait(60)
    assert clone.inspect("server")["State"]["ExitCode"] == 130, clone.log.read_text()
    assert clone.compose("up", "--exit-code-from", "server").wait(200) == 0, clone.log.read_text()
    assert "Going on with the unfinished run" in clone.log.read_text()
    assert clone.run.summary["resumed_from_step"] > 0


def test_a_failure_ends_everything_with_its_cause_and_is_not_tried_again(clone):
    clone.configure("world.name=failing.py:Failing")
    (clone.folder / "failing.py").write_text(FAILING)
    assert clone.compose("up").wait(60) == 0
    printed = [line for line in clone.log.read_text().splitlines() if " | " in line]
    assert "server" in printed[-1] and "the world Failing failed" in printed[-1]
    assert clone.inspect("server")["State"]["ExitCode"] == 1
    assert clone.run.manifest["starts"] == 1


def test_an_edit_is_built_without_the_dependencies_and_the_exit_code_is_the_runs(clone):
    def layers():
        image = docker("inspect", clone.inspect("agent-0")["Image"]).stdout
        return json.loads(image)[0]["RootFS"]["Layers"]

    clone.configure("view.distnace=1")  # The agents never get to join.
    assert clone.compose("up", "--exit-code-from", "server").wait(800) == 2, clone.log.read_text()
    before, cli_file = layers(), clone.folder / "launcher" / "cli.py"
    cli_file.write_text(cli_file.read_text().replace('f"nearsight: ', 'f"edited: '))
    assert clone.compose("up").wait(60) == 0
    assert "edited: view.distnace" in clone.log.read_text()
    assert layers()[:-1] == before[:-1] and layers()[-1] != before[-1]
    assert clone.inspect("agent-0")["Config"]["Image"] == f"{clone.project}-nearsight"
