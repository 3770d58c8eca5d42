"""Times learnd and its peers in turn, and prints a Markdown table of medians.

    cargo build --release --bins --examples
    .venv/bin/python scripts/benchmark.py [--only REGEX] [--runs 3] [--rows 1000000]

It needs curl, wrk and nats-server, and the packages in scripts/requirements.txt. Inputs are generated once, under
target/benchmark. The server runs with its default durability, on that same disk.
"""

from __future__ import annotations

import argparse
import re
import statistics
from pathlib import Path

from cases import cases
from harness import RELEASE_BINARY, ROOT
from timing import Bench, Measured
from workloads import Workloads


def median(runs: list[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.value)[len(runs) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", type=re.compile, default="", help="run the rows whose names match")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the length of the click workload")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--folder", type=Path, default=ROOT / "target" / "benchmark")
    args = parser.parse_args()
    bench = Bench(args.binary, Workloads(args.folder, args.rows))
    print("| Work | learnd | Peer | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for case in (case for case in cases(bench) if args.only.search(case.name)):
        pairs = [(case.ours(), case.peer() if case.peer else None) for _ in range(args.runs)]
        ours, peers = median([pair[0] for pair in pairs]), [pair[1] for pair in pairs if pair[1]]
        # A shared machine's speed drifts, so each run is held against the one beside it.
        ratios = [own.value / peer.value for own, peer in pairs if peer]
        ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.1f} to {max(ratios):.1f})" if ratios else ""
        print(f"| {case.name} | {ours} | {median(peers) if peers else ''} | {ratio} | {case.target} |", flush=True)


if __name__ == "__main__":
    main()
