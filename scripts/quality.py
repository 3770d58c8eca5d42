"""Prints the quality of learnd's defaults on each stream in a folder, as a Markdown table.

    python3 scripts/quality.py FOLDER [--vw] [--spec JSON]

A stream is NAME.ndjson, or NAME.train.ndjson with NAME.test.ndjson, gzipped or not. Its lines are
{"features": {...}, "label": ...}. The loss is log loss, or RMSE for a regression.
"""

from __future__ import annotations

import argparse
import gzip
import json
import math
import statistics
from pathlib import Path
from typing import Any

from harness import RELEASE_BINARY, Server, serving

LATE_BLOCK = 100


def read_lines(path: Path) -> list[bytes]:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines(keepends=True)


def task_of(labels: list[Any]) -> str:
    distinct = set(labels)
    if distinct <= {0, 1} or distinct <= {-1, 1}:
        return "binary"
    are_numbers = all(isinstance(label, int | float) for label in distinct)
    return "regression" if are_numbers and len(distinct) > 32 else "multiclass"


def loss_of(task: str, answer: dict[str, Any], label: Any) -> float:
    """Log loss, or squared error."""
    if task == "regression":
        return float((answer["prediction"] - label) ** 2)
    if task == "binary":
        probability = answer["probability"] if label == 1 else 1 - answer["probability"]
    else:
        probability = answer["probabilities"].get(str(label), 0)
    return -math.log(max(probability, 1e-6))


def predict(server: Server, model: str, lines: list[bytes]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in server.send("POST", f"{model}/predict/stream", b"".join(lines)).splitlines()]


def late_loss(server: Server, spec: dict[str, Any], lines: list[bytes], labels: list[Any]) -> float:
    """Each block is predicted before any of it is learned. The first is not scored."""
    losses: list[float] = []
    with server.model(spec) as model:
        for start in range(0, len(lines), LATE_BLOCK):
            block = lines[start : start + LATE_BLOCK]
            if start:
                answers = zip(predict(server, model, block), labels[start : start + LATE_BLOCK], strict=True)
                losses += [loss_of(spec["task"], answer, label) for answer, label in answers]
            server.send("POST", f"{model}/learn/stream", b"".join(block))
    mean = statistics.fmean(losses) if losses else math.nan
    return math.sqrt(mean) if spec["task"] == "regression" else mean


def measure(server: Server, path: Path, more: dict[str, Any], with_vw: bool) -> dict[str, Any]:
    lines = read_lines(path)
    examples = [json.loads(line) for line in lines]
    labels = [example["label"] for example in examples]
    spec = {"task": task_of(labels), **more}
    row: dict[str, Any] = {"Stream": path.name.split(".")[0], "Task": spec["task"], "Rows": f"{len(lines):,}"}
    with server.model(spec) as model:
        summary = json.loads(server.send("POST", f"{model}/learn/stream", b"".join(lines)))
        if summary["rejected"]:
            raise RuntimeError(f"{path}: {summary['errors'][0]}")
        lifetime = server.json("GET", model)["quality"]["lifetime"]
        row["Loss"] = lifetime.get("rmse", lifetime.get("log_loss"))
        row["Test accuracy"] = None
        if ".train." in path.name:
            test = read_lines(path.with_name(path.name.replace(".train.", ".test.")))
            pairs = zip(predict(server, model, test), test, strict=True)
            row["Test accuracy"] = statistics.fmean(a["prediction"] == json.loads(line)["label"] for a, line in pairs)
    row["Late labels"] = late_loss(server, spec, lines, labels)
    if with_vw:
        from vw_peer import tuned_loss

        row["VW tuned"] = tuned_loss(spec["task"], examples)
        row["Ratio"] = row["Loss"] / row["VW tuned"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--spec", type=json.loads, default={}, help="JSON to add to each spec")
    parser.add_argument("--vw", action="store_true", help="also tune Vowpal Wabbit on each stream")
    args = parser.parse_args()
    paths = sorted(path for path in args.folder.glob("*.ndjson*") if ".test." not in path.name)
    rows: list[dict[str, Any]] = []
    with serving(args.binary) as server:
        for path in paths:
            rows.append(measure(server, path, args.spec, args.vw))
            if len(rows) == 1:
                print(f"| {' | '.join(rows[0])} |\n|{' --- |' * len(rows[0])}")
            cells = (f"{cell:.4g}" if isinstance(cell, float) else cell or "" for cell in rows[-1].values())
            print(f"| {' | '.join(cells)} |", flush=True)
    if args.vw and rows:
        print(f"\nGeometric mean against VW tuned: {statistics.geometric_mean(row['Ratio'] for row in rows):.3f}")


if __name__ == "__main__":
    main()
