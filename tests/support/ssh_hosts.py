"""Hosts with real sshd servers, each in a network namespace with a link to the launcher's."""

import contextlib
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

from support.processes import Command
from support.running import wait_until

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin")


def ip(command):
    return subprocess.run(
        ["ip", *command.split()], check=True, capture_output=True, text=True
    ).stdout


class SshHosts:
    """They are called host0, host1 and so on. The last is reached over IPv6."""

    def __init__(self, count, folder, stack):
        self.home, *self.namespaces = (
            f"nearsight-{secrets.token_hex(3)}" for _ in range(count + 1)
        )
        self.temporary = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        for name in (self.home, *self.namespaces):
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        Path("/run/sshd").mkdir(exist_ok=True)
        known = (
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\nLogLevel ERROR"
        )
        config = [f"IdentityFile {folder}/user\n{known}"]
        for n, name in enumerate(self.namespaces):
            ours, theirs = (
                f"fd00:{n}::{end}" if n == count - 1 else f"192.0.2.{4 * n + end}" for end in (1, 2)
            )
            size, flag = (64, "nodad") if n == count - 1 else (30, "")
            ip(f"-n {self.home} link add to{n} type veth peer name up0 netns {name}")
            for host, device, address in ((self.home, f"to{n}", ours), (name, "up0", theirs)):
                ip(f"-n {host} address add {address}/{size} dev {device} {flag}")
                ip(f"-n {host} link set {device} up")
            self._start_sshd(name, folder, stack)
            config.append(f"Host host{n}\n  HostName {theirs}")
        (folder / "config").write_text("\n".join(config) + "\n")
        self.launcher = "--launcher", f"ssh -F {folder}/config"

    def _start_sshd(self, name, folder, stack):
        options = {
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "StrictModes": "no",
            "PidFile": "none",
            "UsePAM": "yes",
            "SetEnv": f"TMPDIR={self.temporary}",
        }
        command = [
            SSHD,
            "-De",
            "-f",
            "/dev/null",
            *(f"-o{key}={each}" for key, each in options.items()),
        ]
        log = folder / f"{name}.log"
        sshd = subprocess.Popen(["ip", "netns", "exec", name, *command], stderr=log.open("w"))
        stack.enter_context(sshd)
        stack.callback(sshd.kill)
        wait_until(lambda: "Server listening on ::" in log.read_text())

    def command(self, *arguments):
        return Command(*arguments, *self.launcher, prefix=["ip", "netns", "exec", self.home])

    def set_link(self, host, state):
        ip(f"-n {self.home} link set to{host} {state}")

    def runners(self):
        """Every process that ssh has started on any of these hosts, confined ones included."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                variables = process.environ()
                if variables.get("TMPDIR") == str(self.temporary) and "sshd" not in process.name():
                    found.append(process)
        return found
