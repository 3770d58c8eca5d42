"""Sends a stream as segments, each of which can be sent again."""

import json
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from ._encoding import Lines, example_lines
from ._errors import LearndError, RejectedError, Rejection, Summary
from ._frames import frame_lines, is_frame
from ._segments import pull, push
from ._transport import Transport, check, log, new_key

NDJSON = "application/x-ndjson"
LISTED_ERRORS = 100
WRITE_LINES = 20_000
# An answer has a probability for each class, so it can be far longer than its example.
PREDICT_LINES = 1000

Roles = dict[str, str | None]


def read(data: Any, labels: Any, roles: Roles, max_rows: int) -> tuple[Iterable[Lines], Roles]:
    """The lines of `data`, and the query that tells the server how to read them."""
    if is_frame(data):
        # Naming the label keeps a column called "features" an ordinary field.
        label = roles.get("label") or "label"
        return frame_lines(data, labels, label, max_rows), roles | {"label": label}
    if isinstance(data, str | bytes | Mapping):
        raise TypeError(f"expected an iterable of examples or a pandas frame, not a {type(data).__name__}")
    return example_lines(data if labels is None else zip(data, labels, strict=True), any(roles.values())), roles


def write(
    transport: Transport, path: str, lines: Iterable[Lines], query: Roles, max_delay: float | None, strict: bool
) -> Summary:
    summary, sent = Summary(), 0

    def attempt(body: bytes, key: str) -> Any:
        response = transport.send("POST", path, body, query, key, NDJSON)
        # A segment of only bad lines is answered with 422, but the stream goes on.
        if response.status_code != 422 or b'"rejected"' not in response.content:
            check(response)
        return response.json()

    def send(segment: Lines) -> None:
        nonlocal sent
        report = transport.retry(partial(attempt, segment[0], new_key()))
        # The key is new, so whatever is skipped was learned by an earlier attempt.
        summary.learned += report["learned"] + report["skipped"]
        summary.rejected += report["rejected"]
        errors = [Rejection(sent + error["line"], error["code"], error["detail"]) for error in report["errors"]]
        summary.errors += errors[: LISTED_ERRORS - len(summary.errors)]
        sent += segment[1]
        if errors:
            # An endless stream never gets to raise.
            log.warning("%s", _describe(report["rejected"], errors[0]))

    try:
        push(lines, send, WRITE_LINES, max_delay)
    except LearndError as error:
        error.summary = error.summary or summary
        raise
    if strict and summary.errors:
        raise RejectedError(422, summary.errors[0].code, _describe(summary.rejected, summary.errors[0]), summary)
    return summary


def _describe(count: int, first: Rejection) -> str:
    return f"{count} rejected, starting with example {first.line}: {first.detail}"


def predict(
    transport: Transport,
    path: str,
    lines: Iterable[Lines],
    query: Mapping[str, Any],
    max_delay: float | None,
    strict: bool,
) -> Generator[dict[str, Any], None, None]:
    def attempt(body: bytes, count: int, key: str | None) -> list[Any]:
        response = transport.send("POST", path, body, query, key, NDJSON)
        check(response)
        answers: list[Any] = json.loads(b"[" + b",".join(response.content.splitlines()) + b"]")
        if answers and "error" in answers[-1] and "line" not in answers[-1]:
            raise LearndError(response.status_code, answers[-1]["error"]["code"], answers[-1]["error"]["detail"])
        if len(answers) != count:
            raise LearndError(response.status_code, "connection_lost", f"{len(answers)} of {count} answers came")
        return answers

    sent = 0
    with closing(pull(lines, PREDICT_LINES, max_delay)) as segments:
        for body, count in segments:
            for answer in transport.retry(partial(attempt, body, count, new_key() if query["remember"] else None)):
                sent += 1
                if error := answer.get("error"):
                    answer["line"] = sent
                    if strict:
                        raise RejectedError(422, error["code"], f"example {sent}: {error['detail']}")
                yield answer
