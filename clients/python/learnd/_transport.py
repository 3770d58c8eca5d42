"""Requests, and when it is safe to send one again."""

import logging
import random
import ssl
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import httpx

from ._errors import LearndError, UnreachableError

T = TypeVar("T")

log = logging.getLogger("learnd")

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2.0
TRANSIENT_STATUSES = {408, 429, 502, 503, 504, 507}
# These end a stream of answers after its status has been sent.
TRANSIENT_CODES = {"overloaded", "recovering", "shutting_down", "storage_unavailable"}
# After these, the request is known to have changed nothing.
UNSTARTED_CODES = {"connection_failed", "overloaded", "recovering"}


def new_key() -> str:
    return uuid.uuid4().hex


def _problem(response: httpx.Response) -> tuple[str, str]:
    try:
        problem = response.json()
        return problem["code"], problem["detail"]
    except (ValueError, KeyError, TypeError):
        # A proxy's own error page.
        return "http_error", f"{response.status_code} {response.reason_phrase}: {response.text[:200]}"


def check(response: httpx.Response) -> None:
    if not response.is_success:
        response.read()
        raise LearndError(response.status_code, *_problem(response))


def _unreachable(error: httpx.TransportError, url: httpx.URL) -> UnreachableError:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause is not None:
        code = "untrusted_certificate"
    elif isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout):
        code = "connection_failed"
    elif isinstance(error, httpx.LocalProtocolError):
        # Its message may quote the header that holds the key.
        return UnreachableError(None, "invalid_request", "a key holds characters that HTTP does not allow in a header")
    else:
        code = "connection_lost"
    return UnreachableError(None, code, f"no answer from {url.netloc.decode()}: {error or type(error).__name__}")


def _may_retry(error: LearndError, is_repeatable: bool) -> bool:
    if error.code in UNSTARTED_CODES:
        return True
    is_transient = error.status in TRANSIENT_STATUSES or error.code in TRANSIENT_CODES | {"connection_lost"}
    return is_repeatable and is_transient and error.code != "model_stopped"


class Transport:
    def __init__(self, http: httpx.Client, retry_seconds: float) -> None:
        self.http, self.retry_seconds = http, retry_seconds

    def retry(self, attempt: Callable[[], T], is_repeatable: bool = True) -> T:
        """Calls `attempt` until it works. `is_repeatable` says that taking effect twice does no harm."""
        pause, deadline = FIRST_PAUSE_SECONDS, None
        while True:
            try:
                try:
                    return attempt()
                except httpx.TransportError as error:
                    raise _unreachable(error, self.http.base_url) from error
            except LearndError as error:
                now = time.monotonic()
                deadline = deadline or now + self.retry_seconds
                if now >= deadline or not _may_retry(error, is_repeatable):
                    raise
                log.info("trying again: %s", error)
            # Jitter keeps clients that failed together from coming back together.
            time.sleep(min(pause * random.uniform(0.5, 1.0), deadline - now))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def send(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
        media_type: str = "application/json",
    ) -> httpx.Response:
        """One attempt. Parameters that are None are left out."""
        headers = {"content-type": media_type} | ({} if key is None else {"idempotency-key": key})
        params = {name: value for name, value in (query or {}).items() if value is not None}
        return self.http.request(method, path, content=body, params=params, headers=headers)

    def json(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
        is_repeatable: bool = True,
    ) -> dict[str, Any]:
        def attempt() -> dict[str, Any]:
            response = self.send(method, path, body, query, key)
            check(response)
            return dict(response.json()) if response.content else {}

        return self.retry(attempt, is_repeatable)
