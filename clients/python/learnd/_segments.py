"""Cuts a stream into segments that are small enough to keep until the server confirms them.

A segment ends when it is full or its first line has waited long enough. Only a second thread can
notice the latter while the source is blocked.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator

from ._encoding import Lines

SEGMENT_BYTES = 1 << 20


class _Buffer:
    """Holds at most one segment, between a thread that fills it and one that iterates over it."""

    def __init__(self, max_lines: int, max_delay: float | None) -> None:
        self.max_lines, self.max_delay = max_lines, max_delay
        self.changed = threading.Condition()
        self.data, self.count, self.since = bytearray(), 0, 0.0
        self.is_closed = False
        self.error: BaseException | None = None

    def is_full(self) -> bool:
        return self.count >= self.max_lines or len(self.data) >= SEGMENT_BYTES

    def fill(self, source: Iterable[Lines]) -> None:
        for data, count in source:
            with self.changed:
                if not self.count:
                    self.since = time.monotonic()
                    self.changed.notify_all()
                self.data += data
                self.count += count
                while self.is_full() and not self.is_closed:
                    self.changed.notify_all()
                    self.changed.wait()
                if self.is_closed:
                    return

    def close(self, error: BaseException | None = None) -> None:
        with self.changed:
            self.is_closed, self.error = True, self.error or error
            self.changed.notify_all()

    def __iter__(self) -> Iterator[Lines]:
        while True:
            with self.changed:
                while not (self.is_closed or self.is_full()):
                    left = None
                    if self.count and self.max_delay is not None:
                        left = self.since + self.max_delay - time.monotonic()
                    if not self.changed.wait(left):
                        break
                segment = bytes(self.data), self.count
                self.data, self.count = bytearray(), 0
                self.changed.notify_all()
            if not segment[1]:
                return
            yield segment

    def start(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                self.close(error)
            else:
                self.close()

        thread = threading.Thread(target=run, name="learnd", daemon=True)
        thread.start()
        return thread


def push(source: Iterable[Lines], send: Callable[[Lines], None], max_lines: int, max_delay: float | None) -> None:
    """Reads on this thread, since a database cursor may be bound to it, and sends in order on another."""
    buffer = _Buffer(max_lines, max_delay)

    def send_all() -> None:
        for segment in buffer:
            send(segment)

    sender = buffer.start(send_all)
    try:
        buffer.fill(source)
    finally:
        # What a failing source has already given up would otherwise be lost.
        buffer.close()
        sender.join()
        if buffer.error:
            raise buffer.error


def pull(source: Iterable[Lines], max_lines: int, max_delay: float | None) -> Generator[Lines, None, None]:
    """Yields segments. With a `max_delay`, the source is read on another thread."""
    if max_delay is None:
        yield from _cut(source, max_lines)
        return
    buffer = _Buffer(max_lines, max_delay)
    buffer.start(lambda: buffer.fill(source))
    try:
        yield from buffer
    finally:
        buffer.close()
    if buffer.error:
        raise buffer.error


def _cut(source: Iterable[Lines], max_lines: int) -> Iterator[Lines]:
    segment, total = bytearray(), 0
    for data, count in source:
        segment += data
        total += count
        if total >= max_lines or len(segment) >= SEGMENT_BYTES:
            yield bytes(segment), total
            segment, total = bytearray(), 0
    if total:
        yield bytes(segment), total
