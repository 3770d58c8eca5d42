"""What came of a stream, and why a request failed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rejection:
    """An example that the server refused. `line` counts from 1 over the whole input."""

    line: int
    code: str
    detail: str


@dataclass
class Summary:
    """The counts of a stream, with its first 100 rejections."""

    learned: int = 0
    rejected: int = 0
    errors: list[Rejection] = field(default_factory=list)


class LearndError(Exception):
    """A failed request. `code` is stable, and `detail` names the cause and the remedy.

    If it ended a stream, `summary` counts what the server had confirmed by then.
    """

    def __init__(self, status: int | None, code: str, detail: str, summary: Summary | None = None) -> None:
        super().__init__(status, code, detail)
        self.status, self.code, self.detail, self.summary = status, code, detail, summary

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class UnreachableError(LearndError):
    """No answer came, so `status` is None and the request may or may not have taken effect."""


class RejectedError(LearndError):
    """Some examples of a stream were refused. `code` is that of the first."""
