"""Starts a learnd server on a free port and talks to it, for the scripts beside this file."""

from __future__ import annotations

import http.client
import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RELEASE_BINARY = ROOT / "target" / "release" / "learnd"


def wait_for(pattern: str, log: Path, process: subprocess.Popen[bytes]) -> re.Match[str]:
    while not (found := re.search(pattern, log.read_text(), re.S)):
        if process.poll() is not None:
            raise RuntimeError(f"the server did not start:\n{log.read_text()}")
        time.sleep(0.002)
    return found


class Server:
    """A running server, and one connection to it."""

    def __init__(self, binary: Path, data_dir: Path, *options: str) -> None:
        log = data_dir / "server.log"
        command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--data-dir", str(data_dir), *options]
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, stderr=stderr)
        self.port = int(wait_for(r"http://127\.0\.0\.1:(\d+).* ready\n", log, self.process)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = data_dir

    def send(self, method: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None) -> bytes:
        """The body of the answer, which must be a success."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status} {answer[:500]!r}")
        return answer

    def json(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.send(method, path, b"" if body is None else json.dumps(body).encode()) or b"null")

    @contextmanager
    def model(self, spec: dict[str, Any], name: str = "m") -> Iterator[str]:
        """The path of a model that is deleted afterwards."""
        path = f"/models/{name}"
        self.json("PUT", path, spec)
        try:
            yield path
        finally:
            self.send("DELETE", path)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def serving(binary: Path, parent: Path | None = None, *options: str) -> Iterator[Server]:
    """A server with an empty data directory under `parent`."""
    with tempfile.TemporaryDirectory(dir=parent) as data_dir:
        server = Server(binary, Path(data_dir), *options)
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def nats(parent: Path) -> Iterator[tuple[str, int]]:
    """The URL and the process id of a NATS server with an empty JetStream under `parent`."""
    program = shutil.which("nats-server") or "/usr/sbin/nats-server"
    with tempfile.TemporaryDirectory(dir=parent) as store:
        log = Path(store) / "log"
        log.touch()
        with subprocess.Popen([program, "-a", "127.0.0.1", "-p", "-1", "-js", "-sd", store, "-l", log]) as process:
            try:
                found = wait_for(r"client connections on (\S+).*Server is ready", log, process)
                yield f"nats://{found[1]}", process.pid
            finally:
                process.kill()
