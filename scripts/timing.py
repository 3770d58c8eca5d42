"""One timed run of learnd or of a peer, through each interface."""

from __future__ import annotations

import http.client
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Server, nats, serving
from workloads import Workloads

Spec = dict[str, Any]
BINARY: Spec = {"task": "binary"}
WRK_SECONDS = 3


@dataclass
class Measured:
    value: float
    unit: str = "/s"
    loss: float | None = None

    def __str__(self) -> str:
        figure = f"{float(f'{self.value:.3g}'):,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{figure}{self.unit}" + (f", loss {self.loss:.4f}" if self.loss is not None else "")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout


def upload(server: Server, path: str, file: Path) -> subprocess.Popen[bytes]:
    """Starts curl. The format and the compression follow the file's name."""
    url = f"{server.url}{path}{'&' if '?' in path else '?'}format={file.suffixes[0][1:]}"
    encoding = "gzip" if file.suffix == ".gz" else "identity"
    command = [
        "curl",
        "-sSf",
        "-o",
        "/dev/null",
        "-X",
        "POST",
        "-H",
        f"Content-Encoding: {encoding}",
        "-T",
        str(file),
        url,
    ]
    return subprocess.Popen(command)


def finish(*uploads: subprocess.Popen[bytes]) -> None:
    if any(process.wait() for process in uploads):
        raise RuntimeError("an upload failed")


def loss_of(server: Server, examples: int) -> float:
    status = server.json("GET", "/models/m")
    if status["examples"] != examples:
        raise RuntimeError(f"{status['examples']} examples were learned, not {examples}")
    lifetime = status["quality"]["lifetime"]
    return float(lifetime["rmse"] ** 2 if "rmse" in lifetime else lifetime["log_loss"])


@dataclass
class Bench:
    binary: Path
    files: Workloads

    @contextmanager
    def server(self, spec: Spec, taught: str | None = None) -> Iterator[Server]:
        with serving(self.binary, self.files.folder) as server:
            server.json("PUT", "/models/m", spec)
            if taught:
                finish(upload(server, "/models/m/learn/stream", self.files[taught]))
            yield server

    def vw(self, name: str, options: str = "", predicts: bool = False) -> Measured:
        """Its loss is shown where it is the same measure as learnd's."""
        file, model = self.files[name], self.files.folder / "peer.model"
        command = [sys.executable, "-m", "vowpalwabbit", "-d", file]
        options += "" if "-b" in options.split() else " -b 22"
        options += "" if "--loss_function" in options else " --loss_function logistic"
        if predicts:
            run(*command, *options.split(), "--quiet", "-f", model)
            options = f"-t -i {model} -p /dev/null"
        start = time.perf_counter()
        loss = re.search(r"average loss = ([\d.]+)", run(*command, *options.split()))
        rate = self.files.rows(name) / (time.perf_counter() - start)
        return Measured(rate, loss=float(loss[1]) if loss and "logistic" in options and "oaa" not in options else None)

    def learn(self, name: str, spec: Spec = BINARY, query: str = "", challenger: bool = False) -> Measured:
        file, rows = self.files[name], self.files.rows(name)
        with self.server(spec) as server:
            if challenger:
                server.json("PUT", "/models/challenger", {**spec, "shadow_of": "m"})
            seconds = timed(lambda: finish(upload(server, f"/models/m/learn/stream{query}", file)))
            return Measured(rows / seconds, loss=loss_of(server, rows))

    def learning_time(self, name: str, spec: Spec = BINARY, models: int = 1) -> Measured:
        """For each of `models` to learn the file, all at once."""
        file = self.files[name]
        with self.server(spec) as server:
            for model in range(models):
                server.json("PUT", f"/models/m{model}", spec)
            paths = [f"/models/m{model}/learn/stream" for model in range(models)]
            return Measured(1000 * timed(lambda: finish(*[upload(server, path, file) for path in paths])), " ms")

    def learn_on_nats(self) -> Measured:
        file, rows, folder = self.files["click.ndjson"], self.files.rows("click"), self.files.folder
        with nats(folder) as (url, _), serving(self.binary, folder, "--nats", url) as server:
            server.json("PUT", "/models/m", BINARY)
            seconds = timed(lambda: finish(upload(server, "/models/m/learn/stream", file)))
            return Measured(rows / seconds, loss=loss_of(server, rows))

    def predict(self, name: str, query: str = "") -> Measured:
        file = self.files[name]
        with self.server(BINARY, name) as server:
            return Measured(
                self.files.rows(name) / timed(lambda: finish(upload(server, f"/models/m/predict/stream{query}", file)))
            )

    def writers(self, count: int, models: int) -> Measured:
        """The click workload, dealt among several streams."""
        lines = self.files["click.ndjson"].read_bytes().splitlines(keepends=True)
        parts = [self.files.folder / f"part{part}.ndjson" for part in range(count)]
        for position, part in enumerate(parts):
            part.write_bytes(b"".join(lines[position::count]))
        run("sync")
        with self.server(BINARY) as server:
            for model in range(models):
                server.json("PUT", f"/models/m{model}", BINARY)
            paths = [f"/models/m{position % models}/learn/stream" for position in range(count)]
            seconds = timed(
                lambda: finish(*[upload(server, path, part) for path, part in zip(paths, parts, strict=True)])
            )
        for part in parts:
            part.unlink()
        return Measured(len(lines) / seconds)

    def late_labels(self) -> Measured:
        """Every example is remembered, and then labelled."""
        examples = [json.loads(line) | {"id": at} for at, line in enumerate(self.files["small.ndjson"].open())]
        shown, labels = self.files.folder / "shown.ndjson", self.files.folder / "labels.ndjson"
        shown.write_text("".join(json.dumps(example, separators=(",", ":")) + "\n" for example in examples))
        labels.write_text("".join(json.dumps({"id": it["id"], "label": it["label"]}) + "\n" for it in examples))
        with self.server(BINARY) as server:
            seconds = timed(lambda: finish(upload(server, "/models/m/predict/stream?remember=true", shown)))
            seconds += timed(lambda: finish(upload(server, "/models/m/label/stream", labels)))
            loss_of(server, len(examples))
        return Measured(len(examples) / seconds)

    def body(self, rows: int) -> str:
        with self.files["small.ndjson"].open() as file:
            lines = [line.strip() for line in itertools.islice(file, rows)]
        return lines[0] if rows == 1 else f"[{','.join(lines)}]"

    def wrk(self, url: str, rows: int) -> Measured:
        script = self.files.folder / "request.lua"
        script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{self.body(rows)}]==]\n')
        report = run("wrk", "-t1", "-c32", f"-d{WRK_SECONDS}s", "-s", script, url)
        rate = re.search(r"Requests/sec:\s+([\d.]+)", report)
        if not rate or "Non-2xx" in report:
            raise RuntimeError(report)
        return Measured(rows * float(rate[1]))

    def requests(self, path: str, rows: int = 1) -> Measured:
        with self.server(BINARY, "small.ndjson") as server:
            return self.wrk(f"{server.url}/models/m/{path}", rows)

    def bare_handler(self) -> Measured:
        with subprocess.Popen(
            [self.binary.parent / "examples" / "bare_handler"], stdout=subprocess.PIPE, text=True
        ) as peer:
            try:
                return self.wrk(peer.stdout.readline().strip() if peer.stdout else "", 1)
            finally:
                peer.kill()

    def latency_under_load(self) -> Measured:
        """The 99th percentile of one prediction each millisecond, beside a stream and its snapshots."""
        body, file, waits = self.body(1).encode(), self.files["click.ndjson"], []
        with self.server(BINARY, "small.ndjson") as server:
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            for _ in range(3):
                stream = upload(server, "/models/m/learn/stream", file)
                while stream.poll() is None:
                    start = time.perf_counter()
                    connection.request("POST", "/models/m/predict", body)
                    connection.getresponse().read()
                    waits.append(time.perf_counter() - start)
                    time.sleep(max(0.0, 0.001 - waits[-1]))
                finish(stream)
        return Measured(1000 * sorted(waits)[len(waits) * 99 // 100], " ms")

    def peak_memory(self) -> Measured:
        """During the click workload nine times over, piped in as one stream."""
        files = [self.files["click.ndjson"]] * 9
        with self.server(BINARY) as server:
            run("sh", "-c", f'cat "$@" | curl -sSf -X POST -T - {server.url}/models/m/learn/stream', "sh", *files)
            loss_of(server, len(files) * self.files.rows("click"))
            kibibytes = int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            return Measured(kibibytes * 1024 / 1e6, " MB")

    def command(self, verb: str, name: str, *options: str) -> Measured:
        file, model, rows = self.files[name], self.files.folder / "model.learnd", self.files.rows(name)
        train = [self.binary, "train", file, "--task", "binary", "-o", model, *options]
        if verb == "send":
            with self.server(BINARY) as server:
                seconds = timed(lambda: run(self.binary, "send", file, "--url", server.url, "--model", "m"))
                return Measured(rows / seconds, loss=loss_of(server, rows))
        seconds = timed(lambda: run(*train))
        if verb == "train":
            quality = json.loads(run(self.binary, "inspect", model, "--json"))["quality"]
            return Measured(rows / seconds, loss=quality["lifetime"]["log_loss"])
        return Measured(
            rows
            / timed(lambda: subprocess.run([self.binary, verb, model, file], stdout=subprocess.DEVNULL, check=True))
        )

    def python_client(self) -> Measured:
        sys.path.insert(0, str(ROOT / "clients" / "python"))
        from learnd import Client

        examples = [json.loads(line) for line in self.files["small.ndjson"].open()]
        with self.server(BINARY) as server:
            seconds = timed(lambda: Client(server.url, model="m").learn_many(examples))
            return Measured(len(examples) / seconds, loss=loss_of(server, len(examples)))

    def operation(self, what: str) -> Measured:
        """The time of one operation on a model that has learned half the click workload."""
        with self.server(BINARY, "missing.ndjson") as server:
            snapshots = "/models/m/snapshots"
            seconds = 0.0 if what == "recovery" else timed(lambda: server.json("POST", snapshots))
            if what == "restore":
                path = f"{snapshots}/{server.json('POST', snapshots)['id']}/restore"
                seconds = timed(lambda: server.json("POST", path))
            elif what != "snapshot":
                server.stop()
                start = time.perf_counter()
                restarted = Server(self.binary, server.data_dir)
                seconds = time.perf_counter() - start
                restarted.stop()
        return Measured(1000 * seconds, " ms")
