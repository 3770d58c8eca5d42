"""Runs the real binary for the tests that need Python: peers, the client, guides and the browser."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("LEARND_BINARY", ROOT / "target" / "debug" / "learnd")).resolve()


class Server:
    """`learnd serve` or `learnd demo` on a free loopback port."""

    def __init__(self, folder, env=None, command="serve"):
        self.folder, self.env, self.command, self.port = folder, env or {}, command, 0
        self.start()

    def start(self):
        """After a stop, it comes back on the same port with the same data."""
        log = self.folder / "server.log"
        arguments = [self.command, "--listen", f"127.0.0.1:{self.port}", "--data-dir", self.folder / "data"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("LEARND_")}
        with log.open("w") as output:
            self.process = subprocess.Popen([BINARY, *arguments], env=env | self.env, stdout=output, stderr=output)
        deadline = time.monotonic() + 60
        while not (found := re.search(r"(https?://127\.0\.0\.1:(\d+)).* ready\n", log.read_text(), re.S)):
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.01)
        self.url, self.port = found[1], int(found[2])

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def binary():
    return BINARY


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def start_server(tmp_path_factory):
    servers = []

    def start(**options):
        servers.append(Server(tmp_path_factory.mktemp("server"), **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(start_server):
    return start_server()
