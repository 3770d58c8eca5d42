"""Generates the benchmark's inputs. Each file is made once, from a fixed seed, and then reused."""

from __future__ import annotations

import gzip
import json
import random
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Row = tuple[int, dict[str, Any]]
NUMBERS, CATEGORIES = 13, 26


def click_rows(count: int) -> Iterator[Row]:
    """Shaped like Criteo's log: heavy-tailed integers, Zipf categories and a planted logistic model."""
    rng = np.random.default_rng(1)
    numbers = np.floor(rng.lognormal(np.linspace(0, 5, NUMBERS), 1.5, (count, NUMBERS))).astype(np.int64)
    sizes = np.geomspace(3, 10_000_000, CATEGORIES)
    ranks = np.floor((sizes + 1) ** rng.random((count, CATEGORIES))).astype(np.uint64)
    codes = (ranks * np.uint64(2654435761) + np.arange(CATEGORIES, dtype=np.uint64) * np.uint64(40503)) % np.uint64(
        2**32
    )
    effects = np.sin(codes.astype(np.float64)) * 0.4
    score = effects.sum(axis=1) + (np.log1p(numbers) - np.log1p(numbers).mean(axis=0)) @ rng.normal(0, 0.15, NUMBERS)
    labels = rng.random(count) < 1 / (1 + np.exp(score.mean() + 1.2 - score))
    names = [f"I{n + 1}" for n in range(NUMBERS)] + [f"C{c + 1}" for c in range(CATEGORIES)]
    for label, row_numbers, row_codes in zip(labels, numbers, codes, strict=True):
        values = [*row_numbers.tolist(), *(f"{code:08x}" for code in row_codes.tolist())]
        yield int(label), dict(zip(names, values, strict=True))


def text_rows(count: int, classes: int, words: int, alphabet: str) -> Iterator[Row]:
    """Documents of Zipf words, a tenth of which come from their class's own vocabulary."""
    rng, pick = np.random.default_rng(2), random.Random(2)
    vocabulary = ["".join(pick.choices(alphabet, k=2 + len(str(rank)))) for rank in range(100_000)]
    for _ in range(count):
        label = int(rng.integers(classes))
        ranks = np.floor(100_000 ** rng.random(words)).astype(int)
        own = rng.random(words) < 0.1
        ranks[own] = (1000 + label * 97 + rng.integers(90, size=int(own.sum()))) % 100_000
        yield label + 1, {"text": " ".join(vocabulary[rank] for rank in ranks)}


def vector_rows(count: int) -> Iterator[Row]:
    rng = np.random.default_rng(3)
    direction = rng.normal(size=384)
    for vector in rng.normal(0, 0.05, (count, 384)):
        yield int(rng.logistic() < 2 * vector @ direction), {"embedding": np.round(vector, 6).tolist()}


def term_rows(count: int) -> Iterator[Row]:
    """Documents as weighted terms, as in RCV1: about 75 of 50,000, each named by its rank."""
    rng = np.random.default_rng(5)
    for _ in range(count):
        ranks = np.unique(np.floor(50_000 ** rng.random(85)).astype(int))
        weights = np.log1p(ranks) * rng.uniform(1, 2, len(ranks))
        weights = np.round(weights / np.linalg.norm(weights), 7)
        label = int(rng.logistic() < 4 * weights @ np.sin(ranks))
        yield label, {"terms": dict(zip(ranks.tolist(), weights.tolist(), strict=True))}


def reshaped(rows: Iterable[Row], how: str) -> Iterator[Row]:
    pick = random.Random(4)
    for label, features in rows:
        items = list(features.items())
        if how == "shuffled":
            pick.shuffle(items)
        elif how == "missing":
            items = [item for item in items if pick.random() < 0.8]
        yield label, {"i": dict(items[:NUMBERS]), "c": dict(items[NUMBERS:])} if how == "nested" else dict(items)


def json_line(label: int, features: dict[str, Any]) -> str:
    return json.dumps({"features": features, "label": label}, separators=(",", ":"), ensure_ascii=False)


def pairs(cells: dict[int, Any]) -> str:
    return " ".join(f"{index}:{value}" for index, value in sorted(cells.items()))


def vw_line(label: int, features: dict[str, Any]) -> str:
    if "text" in features:
        return f"{label} |text {features['text']}"
    if "embedding" in features:
        return f"{label or -1} |e {pairs(dict(enumerate(features['embedding'])))}"
    if "terms" in features:
        return f"{label or -1} | {pairs(features['terms'])}"
    items = [*features["i"].items(), *features["c"].items()] if "i" in features else features.items()
    numbers = " ".join(f"{name}:{value}" for name, value in items if name[0] == "I")
    return f"{label or -1} |i {numbers} |c " + " ".join(f"{name}={value}" for name, value in items if name[0] == "C")


def libsvm_line(label: int, features: dict[str, Any]) -> str:
    """A category's index is its code."""
    cells = features.get("terms") or {
        int(value, 16) + 99 if name[0] == "C" else int(name[1:]): 1 if name[0] == "C" else value
        for name, value in features.items()
    }
    return f"{label} {pairs(cells)}"


def csv_line(label: int, features: dict[str, Any]) -> str:
    return ",".join(map(str, [label, *features.values()]))


class Workloads:
    """`workloads["click.vw"]` is that file, and `rows("click")` its length."""

    def __init__(self, folder: Path, click_count: int) -> None:
        self.folder = folder / str(click_count)
        self.folder.mkdir(parents=True, exist_ok=True)
        latin, cyrillic = "etaoinshrdlcumwfgypb", "оеаинтсрвлкмдпуяыьгз"
        self.sources: dict[str, tuple[int, Callable[[int], Iterator[Row]]]] = {
            "click": (click_count, click_rows),
            "small": (click_count // 10, click_rows),
            "shuffled": (click_count // 2, lambda count: reshaped(click_rows(count), "shuffled")),
            "missing": (click_count // 2, lambda count: reshaped(click_rows(count), "missing")),
            "nested": (click_count // 2, lambda count: reshaped(click_rows(count), "nested")),
            "small-nested": (click_count // 10, lambda count: reshaped(click_rows(count), "nested")),
            "text": (click_count // 20, lambda count: text_rows(count, 20, 300, latin)),
            "long": (click_count // 500, lambda count: text_rows(count, 20, 3000, latin)),
            "short": (click_count // 500, lambda count: text_rows(count, 20, 300, latin)),
            "cyrillic": (click_count // 50, lambda count: text_rows(count, 20, 300, cyrillic)),
            "classes100": (click_count // 50, lambda count: text_rows(count, 100, 30, latin)),
            "classes1000": (click_count // 50, lambda count: text_rows(count, 1000, 30, latin)),
            "terms": (click_count // 4, term_rows),
            "vectors": (click_count // 20, vector_rows),
        }

    def rows(self, name: str) -> int:
        return self.sources[name.split(".")[0]][0]

    def __getitem__(self, name: str) -> Path:
        path, draft = self.folder / name, self.folder / f"{name}.draft"
        if path.exists():
            return path
        if name.endswith(".gz"):
            with self[name.removesuffix(".gz")].open("rb") as plain, gzip.open(draft, "wb", compresslevel=6) as packed:
                shutil.copyfileobj(plain, packed)
            return draft.rename(path)
        source, extension = name.split(".")
        count, rows = self.sources[source]
        write = {"ndjson": json_line, "vw": vw_line, "csv": csv_line, "libsvm": libsvm_line}[extension]
        with draft.open("w", encoding="utf-8") as out:
            for position, (label, features) in enumerate(rows(count)):
                if position == 0 and extension == "csv":
                    out.write(",".join(["label", *features]) + "\n")
                out.write(write(label, features) + "\n")
        return draft.rename(path)
