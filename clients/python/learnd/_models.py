"""Managing a model and its snapshots."""

import os
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from ._encoding import encode
from ._transport import Transport, check, new_key

Task = Literal["binary", "multiclass", "regression", "multilabel"]


def _escape(part: object) -> str:
    # Bare dots would be resolved as a relative path, and so reach another route.
    return quote(str(part), safe="").replace(".", "%2E")


class Management:
    """The part of `Client` that manages models. Methods that change a model return its status."""

    model: str
    _transport: Transport
    # How the model spells the classes that answers have named so far.
    _classes: dict[str, Any]

    def _path(self, *parts: object) -> str:
        return "/models/" + "/".join(map(_escape, (self.model, *parts)))

    def _replace(self, method: str, *parts: object) -> dict[str, Any]:
        """A request that would undo itself or newer learning if it took effect twice."""
        self._classes = {}
        return self._transport.json(method, self._path(*parts), is_repeatable=False)

    def create(self, task: Task, **spec: Any) -> dict[str, Any]:
        """Creates the model, unless it exists with this spec. Keywords are the spec's keys."""
        self._classes = {}
        return self._transport.json("PUT", self._path(), encode({"task": task, **spec}))

    def get(self) -> dict[str, Any]:
        """The model's status: `spec`, `examples`, `classes`, `quality` and more."""
        return self._transport.json("GET", self._path())

    def list_models(self) -> list[dict[str, Any]]:
        """The status of every model on the server."""
        return list(self._transport.json("GET", "/models")["models"])

    def patch(self, **changes: Any) -> dict[str, Any]:
        """Changes `pending` or `shadow_of`. None removes a setting."""
        return self._transport.json("PATCH", self._path(), encode(changes))

    def delete(self) -> None:
        """Deletes the model and its snapshots."""
        self._replace("DELETE")

    def promote(self) -> dict[str, Any]:
        """Swaps this challenger with the model that it shadows."""
        return self._replace("POST", "promote")

    def retire_class(self, name: str | int) -> None:
        """Stops the model from predicting a class."""
        self._replace("DELETE", "classes", str(name).lower() if isinstance(name, bool) else name)

    def snapshot(self) -> dict[str, Any]:
        """Takes a snapshot now, and returns its `id` and `examples`."""
        return self._transport.json("POST", self._path("snapshots"))

    def list_snapshots(self) -> list[dict[str, Any]]:
        """The model's snapshots, newest first."""
        return list(self._transport.json("GET", self._path("snapshots"))["snapshots"])

    def restore(self, snapshot: str) -> dict[str, Any]:
        """Replaces the live model with a snapshot, after taking one of its present state."""
        return self._replace("POST", "snapshots", snapshot, "restore")

    def download(self, path: str | os.PathLike[str], snapshot: str | None = None) -> Path:
        """Saves a snapshot, by default a new one, as a model file. The file appears whole or not at all."""
        source, target = self._path("snapshots", snapshot or self.snapshot()["id"]), Path(path)
        partial = target.with_name(f".{target.name}.{new_key()}")

        def attempt() -> None:
            with self._transport.http.stream("GET", source) as response, partial.open("wb") as file:
                check(response)
                file.writelines(response.iter_bytes())

        try:
            self._transport.retry(attempt)
            return partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def import_file(self, path: str | os.PathLike[str], *, replace: bool = False) -> dict[str, Any]:
        """Creates the model from a model file, or with `replace` swaps the live one for it."""
        self._classes = {}

        def attempt() -> dict[str, Any]:
            with open(path, "rb") as file:
                query, media_type = {"replace": replace}, "application/octet-stream"
                response = self._transport.send("PUT", self._path("import"), file, query, media_type=media_type)
            check(response)
            return dict(response.json())

        return self._transport.retry(attempt, is_repeatable=False)
