"""Writes the stored-format fixture of a new format version.

    cargo build
    .venv/bin/python scripts/make_fixture.py tests/fixtures/v2

tests/fixtures/README.md says what it holds.
"""

from __future__ import annotations

import argparse
import json
import random
import time
from pathlib import Path
from typing import Any

from harness import ROOT, Server

# A model of each task and each cell layout. A challenger follows its champion.
SPECS: dict[str, dict[str, Any]] = {
    "clicks": {"task": "binary"},
    "sgd": {"task": "binary", "shadow_of": "clicks", "learner": {"algorithm": "sgd", "l1": 1e-4, "l2": 1e-3}},
    "demand": {"task": "regression", "features": {"cross": [["x", "u"]]}},
    "adaptive": {"task": "regression", "shadow_of": "demand", "learner": {"algorithm": "adaptive"}},
    "kinds": {"task": "multiclass"},
    "arow": {
        "task": "multiclass",
        "shadow_of": "kinds",
        "learner": {"algorithm": "arow"},
        "features": {"numbers": "raw"},
    },
    "tags": {"task": "multilabel", "learner": {"algorithm": "ftrl"}},
}
CHAMPIONS = [name for name, spec in SPECS.items() if "shadow_of" not in spec]


def examples(rng: random.Random, task: str, count: int) -> bytes:
    """NDJSON with a value of every kind."""
    lines = []
    for _ in range(count):
        x, n, kind = round(rng.gauss(0, 1.5), 3), rng.randrange(7), rng.choice(["red", "green", "blue"])
        features = {
            "x": x,
            "n": n,
            "big": 2**60 + rng.randrange(3),
            "q": str(rng.randrange(3)),
            f"hot{n % 4}": 1,
            "u": {"kind": kind, "code": "A+"},
            "t": f"Søme {kind} things, 退款",
            "at": f"2027-01-0{n + 1}T09:30:00Z",
            "tags": ["a", kind],
            "v": [round(x, 2), 1],
            "ok": x > 0,
        }
        labels = {
            "binary": int(x > -0.5),
            "regression": round(3 * x + 5, 2),
            "multiclass": kind,
            "multilabel": [kind, "big"] if x > 0 else [kind],
        }
        lines.append(json.dumps({"features": features, "label": labels[task]}, ensure_ascii=False) + "\n")
    return "".join(lines).encode()


def teach(server: Server, rng: random.Random, count: int, name: str) -> None:
    """Teaches every model, and leaves an idempotency key and a pending example that are both called `name`."""
    for model in CHAMPIONS:
        server.send("POST", f"/models/{model}/learn/stream", examples(rng, SPECS[model]["task"], count))
    keyed = json.dumps({"a": name, "label": 1}).encode()
    server.send("POST", "/models/clicks/learn", keyed, {"Idempotency-Key": name})
    server.json("POST", "/models/clicks/predict?remember=true", {"id": name, "features": {"a": name}})


def log_every_kind_of_entry(server: Server, snapshots: dict[str, str]) -> None:
    server.json("POST", "/models/clicks/predict?remember=true", {"id": "labelled", "features": {"a": "labelled"}})
    server.json("POST", "/models/clicks/label", {"id": "labelled", "label": 1})
    server.json("PATCH", "/models/clicks", {"pending": {"ttl_seconds": 7200}})
    with server.model({"task": "binary", "bits": 10, "shadow_of": "clicks"}, "gone"):
        pass
    server.send("POST", "/models/adaptive/promote")
    server.send("DELETE", "/models/kinds/classes/blue")
    server.send("PUT", "/models/tags/import?replace=true", server.send("GET", snapshots["tags"]))
    # The clock of pending examples ticks once a second.
    time.sleep(1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target" / "debug" / "learnd")
    args = parser.parse_args()
    data, rng = args.folder / "data", random.Random(1)
    data.mkdir(parents=True)
    server, probes = Server(args.binary, data), examples(rng, "binary", 3)

    def predict(model: str) -> bytes:
        return server.send("POST", f"/models/{model}/predict/stream", probes)

    try:
        for name, spec in SPECS.items():
            server.json("PUT", f"/models/{name}", {"bits": 10, **spec})
        teach(server, rng, 12, "saved")
        paths = {model: f"/models/{model}/snapshots" for model in CHAMPIONS}
        snapshots = {model: f"{path}/{server.json('POST', path)['id']}" for model, path in paths.items()}
        (args.folder / "snapshot-answers.ndjson").write_bytes(predict("clicks"))
        teach(server, rng, 4, "logged")
        log_every_kind_of_entry(server, snapshots)
        (args.folder / "answers.ndjson").write_bytes(b"".join(map(predict, sorted([*SPECS, "default"]))))
        (args.folder / "probes.ndjson").write_bytes(probes)
    finally:
        server.stop()
    for file in data.iterdir():
        if file.is_file():
            file.unlink()


if __name__ == "__main__":
    main()
