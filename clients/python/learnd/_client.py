"""Learning and predicting."""

from __future__ import annotations

import copy
import json
import ssl
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

import httpx

from . import _streams
from ._encoding import encode
from ._errors import LearndError, Summary
from ._frames import is_frame
from ._models import Management
from ._transport import Transport, new_key

Features = Mapping[Any, Any]


def _json_key(label: Any) -> str:
    return label if isinstance(label, str) else json.dumps(label)


class Client(Management):
    """One model on one server. Threads may share it.

    `timeout` bounds each wait on the network. A failed request is sent again for up to
    `retry_seconds`, if that is safe. `verify` and `transport` go to httpx.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        model: str = "default",
        api_key: str | None = None,
        *,
        timeout: float | None = 60.0,
        retry_seconds: float = 30.0,
        verify: ssl.SSLContext | bool = True,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        if httpx.URL(url).scheme not in ("http", "https"):
            raise ValueError(f"the URL must start with http:// or https://, unlike {url!r}")
        headers = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        http = httpx.Client(base_url=url, headers=headers, timeout=timeout, verify=verify, transport=transport)
        self.model, self._transport, self._classes = model, Transport(http, retry_seconds), {}

    def with_model(self, model: str) -> Client:
        """A client for another model, on the same connections. Closing either closes both."""
        other = copy.copy(self)
        other.model, other._classes = model, {}
        return other

    def close(self) -> None:
        """Closes the connections."""
        self._transport.http.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def learn_one(self, x: Features, y: Any, weight: float = 1.0, *, key: str | None = None) -> dict[str, Any]:
        """Learns an example, and returns the answer made before that.

        Give a `key`, such as an event's id, to make it safe to repeat the call itself.
        """
        body = encode({"features": x, "label": y, "weight": weight})
        return self._transport.json("POST", self._path("learn"), body, key=key or new_key())

    def predict(self, x: Features, *, top: int | None = None) -> dict[str, Any]:
        """The server's whole answer, with at most `top` classes."""
        return self._transport.json("POST", self._path("predict"), encode({"features": x}), {"top": top})

    def predict_one(self, x: Features) -> Any:
        """The class, the number or the list of classes. None if the model knows no class yet."""
        return self.predict(x)["prediction"]

    def predict_proba_one(self, x: Features) -> dict[Any, float]:
        """Each class's probability, with the classes spelled as they were taught."""
        answer = self.predict(x)
        if "probabilities" in answer:
            classes = self._spellings(answer["probabilities"])
            return {classes[name]: probability for name, probability in answer["probabilities"].items()}
        if "probability" not in answer:
            raise TypeError(f"the model {self.model!r} is a regression, and has no probabilities; use predict_one")
        # A binary answer names only the likelier class, and its score says which of the two that is.
        likelier, is_positive = answer["prediction"], answer["score"] > 0
        name = _json_key(likelier)
        others = [label for key, label in self._spellings([name], at_least=2).items() if key != name]
        other = others[0] if others else not is_positive
        negative, positive = (other, likelier) if is_positive else (likelier, other)
        return {negative: 1 - answer["probability"], positive: answer["probability"]}

    def _spellings(self, names: Iterable[str], at_least: int = 0) -> dict[str, Any]:
        """JSON keys are strings, so only the model's status tells the class 3 from the class "3"."""
        classes = self._classes
        if len(classes) < at_least or any(name not in classes for name in names):
            try:
                status = self.get()
                labels = status["spec"].get("classes") or status["classes"]
            except LearndError as error:
                # A key that may only predict still gets its probabilities.
                if error.status != 403:
                    raise
                labels = []
            self._classes = classes = {name: name for name in names} | {_json_key(label): label for label in labels}
        return classes

    def explain(self, x: Features) -> dict[str, Any]:
        """The answer, with each feature's share of the score under `contributions`, largest first."""
        return self._transport.json("POST", self._path("predict"), encode({"features": x}), {"explain": True})

    def remember(self, x: Features, id: str | int, weight: float = 1.0) -> dict[str, Any]:
        """Predicts, and keeps the example for `label`. The answer's `remembered` says whether it was kept."""
        body = encode({"features": x, "id": id, "weight": weight})
        return self._transport.json("POST", self._path("predict"), body, {"remember": True}, new_key())

    def label(self, id: str | int, y: Any) -> dict[str, Any]:
        """Gives a remembered example its label."""
        return self._transport.json("POST", self._path("label"), encode({"id": id, "label": y}), key=new_key())

    def learn_many(
        self,
        examples: Iterable[Any],
        y: Iterable[Any] | None = None,
        *,
        label: str | None = None,
        weight: str | None = None,
        id: str | None = None,
        max_delay: float | None = 0.1,
        strict: bool = True,
    ) -> Summary:
        """Learns a pandas frame, or an iterable of dict examples, (x, y) or (x, y, weight), in order.

        `label`, `weight` and `id` name the fields of flat records that have those roles. No example
        waits longer than `max_delay` seconds for others to join it. Bad examples do not stop the
        rest; they are logged, and with `strict` they raise `RejectedError` at the end.
        """
        roles = {"label": label, "weight": weight, "id": id}
        lines, query = _streams.read(examples, y, roles, _streams.WRITE_LINES)
        return _streams.write(self._transport, self._path("learn", "stream"), lines, query, max_delay, strict)

    def label_many(
        self, labels: Iterable[tuple[str | int, Any]], *, max_delay: float | None = 0.1, strict: bool = True
    ) -> Summary:
        """Streams (id, y) pairs for remembered examples, as `learn_many` streams examples."""
        lines = ((encode({"id": id, "label": y}) + b"\n", 1) for id, y in labels)
        return _streams.write(self._transport, self._path("label", "stream"), lines, {}, max_delay, strict)

    def predict_many(
        self,
        examples: Iterable[Any],
        *,
        label: str | None = None,
        weight: str | None = None,
        id: str | None = None,
        top: int | None = None,
        explain: bool = False,
        remember: bool = False,
        max_delay: float | None = 0.1,
        strict: bool = True,
    ) -> Generator[dict[str, Any], None, None]:
        """Yields an answer for each example, in order. It takes the inputs that `learn_many` does.

        So that answers come while a source is blocked, an iterator is read on another thread. For
        one that is bound to its thread, such as a SQLite cursor, pass `max_delay=None`.
        A bad example raises `RejectedError`; without `strict` its answer is `{"line", "error"}`.
        """
        roles = {"label": label, "weight": weight, "id": id}
        lines, roles = _streams.read(examples, None, roles, _streams.PREDICT_LINES)
        query = {**roles, "top": top, "explain": explain, "remember": remember}
        if is_frame(examples) or isinstance(examples, Sequence):
            max_delay = None
        return _streams.predict(self._transport, self._path("predict", "stream"), lines, query, max_delay, strict)
