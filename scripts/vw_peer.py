"""Vowpal Wabbit's best progressive loss on a stream, over settings chosen in hindsight."""

from __future__ import annotations

import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet"]
SETTINGS = ["-l 0.1", "-l 0.5", "-l 2", "-l 10", "--coin", "--ftrl", "--ftrl --ftrl_alpha 0.1"]
SETTINGS += ["--power_t 0 -l 0.01", "--power_t 0 -l 0.1", "--power_t 0 -l 0.5"]
REGRESSION_SETTINGS = ["-l 50", "-l 500", "--power_t 0 -l 0.003"]
TEXT_SETTINGS = ["--ngram t2", "--ngram t2 -l 2", "--ngram t2 --coin"]


def vw_features(features: dict[str, Any]) -> str:
    """Numbers and categories go to the namespace f, and the words of phrases to t."""
    cells, words = [], []
    for name, value in features.items():
        name = re.sub(r"[\s:|]", "_", name)
        if isinstance(value, list):
            cells += [f"{name}_{position}:{number}" for position, number in enumerate(value)]
        elif isinstance(value, str) and " " in value:
            words += re.findall(r"\w+", value.lower())
        elif isinstance(value, str | bool):
            cells.append(f"{name}={re.sub(r'[:|]', '_', str(value))}")
        elif value is not None:
            cells.append(f"{name}:{value}")
    return f"|f {' '.join(cells)}" + (f" |t {' '.join(words)}" if words else "")


def tuned_loss(task: str, examples: list[dict[str, Any]]) -> float:
    labels = [example["label"] for example in examples]
    options = "--loss_function logistic --link logistic"
    if task == "multiclass":
        classes = {label: position for position, label in enumerate(dict.fromkeys(labels), 1)}
        labels = [classes[label] for label in labels]
        options = f"--oaa {len(classes)} --probabilities --loss_function logistic"
    elif task == "binary":
        labels = [1 if label == 1 else -1 for label in labels]
    else:
        options = ""
    text = "".join(f"{label} {vw_features(it['features'])}\n" for label, it in zip(labels, examples, strict=True))

    def loss(label: Any, answer: str) -> float:
        if task == "regression":
            return float((float(answer) - label) ** 2)
        if task == "binary":
            return -math.log(max(float(answer) if label == 1 else 1 - float(answer), 1e-6))
        return -math.log(max(float(answer.split()[label - 1].split(":")[1]), 1e-6))

    means = []
    with tempfile.TemporaryDirectory() as folder:
        data, answers = Path(folder, "data.vw"), Path(folder, "answers")
        data.write_text(text)
        for setting in SETTINGS + REGRESSION_SETTINGS * (task == "regression") + TEXT_SETTINGS * (" |t " in text):
            arguments = f"-b 22 {options} {setting}".split()
            subprocess.run([*VW, "-d", str(data), "-p", str(answers), *arguments], check=True, capture_output=True)
            pairs = zip(labels, answers.read_text().splitlines(), strict=True)
            means.append(sum(loss(label, answer) for label, answer in pairs) / len(labels))
    best = min(mean for mean in means if math.isfinite(mean))
    return math.sqrt(best) if task == "regression" else best
