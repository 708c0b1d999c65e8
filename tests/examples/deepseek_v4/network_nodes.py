"""Nodes on one machine: network namespaces that are joined by a bridge, and reach nothing else."""

import os
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import suppress

import pytest
from torch_checks import child_environment

FIRST_ADDRESS = "192.0.2.1"
PATIENCE = 900


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


class Nodes:
    def __init__(self, folder):
        self.folder, self.names, self.processes = folder, [], []

    def _add(self):
        name, number = f"dsv4-{uuid.uuid4().hex[:12]}", len(self.names)
        if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode != 0:
            pytest.skip("needs iproute2, and the right to make network namespaces")
        self.names.append(name)
        first = self.names[0]
        if number == 0:
            ip("-n", name, "link", "add", "name", "fabric", "type", "bridge")
        else:
            port = f"port{number}"
            ip("-n", first, "link", "add", port, "type", "veth", "peer", "name", "fabric", "netns", name)
            ip("-n", first, "link", "set", port, "master", "fabric", "up")
        ip("-n", name, "address", "add", f"192.0.2.{number + 1}/24", "dev", "fabric")
        for link in ("lo", "fabric"):
            ip("-n", name, "link", "set", link, "up")

    def start(self, count, command, **variables):
        """Runs `command(number)` on each of `count` new nodes."""
        for number in range(count):
            self._add()
            own = {"NODE_RANK": str(number), "MASTER_ADDR": FIRST_ADDRESS, "GLOO_SOCKET_IFNAME": "fabric"}
            words = ["ip", "netns", "exec", self.names[number], *map(str, command(number))]
            with (self.folder / f"node-{number}.log").open("w") as log:
                environment = child_environment(**own, **variables)
                self.processes.append(subprocess.Popen(words, env=environment, stdout=log, stderr=log))

    def output(self, number):
        return (self.folder / f"node-{number}.log").read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline and all(process.poll() is None for process in self.processes)
            time.sleep(0.05)

    def statuses(self, patience=PATIENCE):
        return [process.wait(patience) for process in self.processes]

    def kill(self, number, how=signal.SIGKILL):
        for process in ip("netns", "pids", self.names[number]).split():
            with suppress(ProcessLookupError):
                os.kill(int(process), how)

    def close(self):
        for number, name in enumerate(self.names):
            self.kill(number)
            ip("netns", "delete", name)
        for number, process in enumerate(self.processes):
            print(f"node {number} ended with {process.wait()}:\n{self.output(number)[-6000:]}")
