"""Prints the processor time that each step of a cluster takes for one click example.

    .venv/bin/python scripts/cluster_costs.py [--runs 3]

One node is sent the click stream, and a second only follows the log. Both share one NATS server.
"""

from __future__ import annotations

import argparse
import os
import statistics
from pathlib import Path

from harness import RELEASE_BINARY, ROOT, nats, serving
from timing import BINARY, finish, loss_of, upload
from workloads import Workloads


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(binary: Path, files: Workloads, has_follower: bool) -> dict[str, float]:
    """Microseconds for each example."""
    rows = files.rows("click")
    with nats(files.folder) as (url, broker), serving(binary, files.folder, "--nats", url) as writer:
        writer.json("PUT", "/models/m", BINARY)
        # A node in another cluster is the same process with nothing to follow.
        os.environ["LEARND_NATS_CLUSTER"] = "learnd" if has_follower else "idle"
        with serving(binary, files.folder, "--nats", url) as follower:
            del os.environ["LEARND_NATS_CLUSTER"]
            pids = {"writer": writer.process.pid, "follower": follower.process.pid, "nats": broker}
            before = {name: processor_seconds(pid) for name, pid in pids.items()}
            finish(upload(writer, "/models/m/learn/stream", files["click.ndjson"]))
            loss_of(follower if has_follower else writer, rows)
            return {name: 1e6 * (processor_seconds(pid) - before[name]) / rows for name, pid in pids.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--folder", type=Path, default=ROOT / "target" / "benchmark")
    args = parser.parse_args()
    files = Workloads(args.folder, 1_000_000)
    runs = [[measure(args.binary, files, has_follower) for has_follower in (False, True)] for _ in range(args.runs)]
    steps = {
        "The node that is sent the example: receive, decode, publish, read back, learn": [a["writer"] for a, _ in runs],
        "Each other node: read and learn": [both["follower"] for _, both in runs],
        "NATS: store, and send to one node": [alone["nats"] for alone, _ in runs],
        "NATS: send to each other node": [both["nats"] - alone["nats"] for alone, both in runs],
    }
    print("| Step | µs of one core |\n| --- | --- |")
    for step, costs in steps.items():
        print(f"| {step} | {statistics.median(costs):.2f} |")


if __name__ == "__main__":
    main()
