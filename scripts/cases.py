"""The rows of the benchmark. The peer is Vowpal Wabbit on a file of its own text, unless a row says otherwise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from timing import BINARY, Bench, Measured, Spec


@dataclass
class Case:
    name: str
    ours: Callable[[], Measured]
    peer: Callable[[], Measured] | None = None
    target: str = ""


def named(algorithm: str) -> Spec:
    return {**BINARY, "learner": {"algorithm": algorithm}}


def cases(bench: Bench) -> Iterator[Case]:
    def learn(name: str, spec: Spec = BINARY, query: str = "") -> Callable[[], Measured]:
        return partial(bench.learn, name, spec, query)

    def vw(name: str = "click.vw", options: str = "") -> Callable[[], Measured]:
        return partial(bench.vw, name, options)

    vw_predicts = partial(bench.vw, "click.vw", predicts=True)
    vw_rule = {**named("adaptive"), "features": {"numbers": "raw"}}
    text, ngrams = {"task": "multiclass", "bits": 24}, "--oaa 20 --ngram 2 -b 24"

    yield Case("Click, NDJSON to /learn/stream", learn("click.ndjson"), vw(), "3x")
    yield Case("Click, VW text to /learn/stream, VW's rule", learn("click.vw", vw_rule), vw(), "5x")
    yield Case("Click, VW file to train", partial(bench.command, "train", "click.vw"), vw(), "3x")
    yield Case("Click, CSV file to train", partial(bench.command, "train", "click.csv"), vw(), "3x")
    yield Case("Click, NDJSON to /predict/stream", partial(bench.predict, "click.ndjson"), vw_predicts, "3x")
    yield Case("Text, 20 classes, to /learn/stream", learn("text.ndjson", text), vw("text.vw", ngrams), "6x")
    yield Case("POST /predict, against a bare handler", partial(bench.requests, "predict"), bench.bare_handler, "0.7x")
    yield Case("POST /learn, against a bare handler", partial(bench.requests, "learn"), bench.bare_handler, "0.4x")
    yield Case("Click, NDJSON through one node and one NATS server", bench.learn_on_nats, vw(), "1x")
    yield Case("p99 of /predict beside a stream", bench.latency_under_load, target="2 ms")
    yield Case("Peak memory in a 5 GB stream", bench.peak_memory, target="201 MB")

    yield Case("Keys shuffled", learn("shuffled.ndjson"), vw("shuffled.vw"))
    yield Case("Keys missing at random", learn("missing.ndjson"), vw("missing.vw"))
    yield Case("Keys nested", learn("nested.ndjson"), vw("nested.vw"))
    yield Case("A tenth of the rows", learn("small.ndjson"), vw("small.vw"))
    for algorithm, options in [
        ("sgd", "--sgd"),
        ("adaptive", ""),
        ("ftrl", "--ftrl"),
        ("pa", ""),
        ("arow", ""),
        ("cw", ""),
        ("scw", ""),
    ]:
        yield Case(f"Learner {algorithm}", learn("missing.ndjson", named(algorithm)), vw("missing.vw", options))
    yield Case("Task multiclass, as the default model", learn("click.ndjson", {"task": "multiclass"}), vw())
    yield Case("Task regression", learn("click.ndjson", {"task": "regression"}), vw(options="--loss_function squared"))
    yield Case("Task multilabel, from LIBSVM", learn("small.libsvm", {"task": "multilabel"}), vw("small.vw"))
    for extension in ["vw", "csv", "libsvm"]:
        yield Case(f"Format {extension} to /learn/stream", learn(f"small.{extension}"), vw("small.vw"))
    yield Case("One-hot LIBSVM, a million rows", learn("click.libsvm"), vw())
    for extension in ["libsvm", "vw"]:
        yield Case(f"Weighted terms as {extension}", learn(f"terms.{extension}"), vw("terms.vw"))
    yield Case("Format NDJSON in gzip", learn("small.ndjson.gz"), vw("small.vw.gz", "--compressed"))
    yield Case(
        "Crosses, 13 by 26",
        learn("small-nested.ndjson", {**BINARY, "features": {"cross": [["i", "c"]]}}),
        vw("small.vw", "-q ic"),
    )
    yield Case("Vectors of 384 numbers", learn("vectors.ndjson"), vw("vectors.vw"))
    yield Case("Text ten times as long", learn("long.ndjson", text), vw("long.vw", ngrams))
    yield Case("Text in Cyrillic", learn("cyrillic.ndjson", text), vw("cyrillic.vw", ngrams))
    for count in [100, 1000]:
        yield Case(
            f"Text, {count} classes",
            learn(f"classes{count}.ndjson", text),
            vw(f"classes{count}.vw", f"--oaa {count} --ngram 2 -b 24"),
        )
    for bits in [18, 28]:
        yield Case(f"bits {bits}", learn("click.ndjson", {**BINARY, "bits": bits}), vw(options=f"-b {bits}"))
    yield Case("Learning with answers", learn("click.ndjson", query="?predictions=true"), vw(options="-p /dev/null"))
    yield Case("Learning with a challenger", partial(bench.learn, "click.ndjson", challenger=True))
    yield Case("Remembering, then labelling", bench.late_labels)
    yield Case("Explaining", partial(bench.predict, "small.ndjson", "?explain=true"))
    for path in ["predict", "learn"]:
        yield Case(f"Arrays of 100 to /{path}, in rows", partial(bench.requests, path, 100))
    for writers, models in [(2, 1), (8, 1), (64, 1), (8, 8)]:
        yield Case(f"Writers: {writers} on {models} of the models", partial(bench.writers, writers, models), vw())
    yield Case("Command train --shuffle", partial(bench.command, "train", "click.vw", "--shuffle"), vw())
    for verb in ["predict", "eval"]:
        yield Case(f"Command {verb}", partial(bench.command, verb, "click.vw"), vw_predicts)
    yield Case("Command send", partial(bench.command, "send", "click.ndjson"), vw())
    yield Case("Python client, learn_many", bench.python_client)

    def took(name: str, spec: Spec = BINARY, models: int = 1) -> Callable[[], Measured]:
        return partial(bench.learning_time, name, spec, models)

    for what, more, less in [
        ("rows", took("click.ndjson"), took("small.ndjson")),
        ("features", took("long.ndjson", text), took("short.ndjson", text)),
        ("classes", took("classes1000.ndjson", text), took("classes100.ndjson", text)),
        ("models", took("small.ndjson", models=10), took("small.ndjson")),
    ]:
        yield Case(f"Ten times the {what}, against learnd itself", more, less, "at most 12x")
    for what in ["snapshot", "restore", "start from a snapshot", "recovery"]:
        yield Case(f"Operation: {what}", partial(bench.operation, what))
