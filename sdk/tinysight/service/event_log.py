"""The JSON-lines log of events: synced at every line, and rotated by size."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from tinysight.service.events import Event

_logger = logging.getLogger(__name__)

_FILE_COUNT = 10
_TAIL_BYTES = 1 << 20


class EventLog:
    """events.jsonl in `directory`, and before it events.1.jsonl to events.9.jsonl. Not thread-safe."""

    def __init__(self, directory: Path, max_bytes: float) -> None:
        self._paths = [
            directory / f"events{f'.{index}' if index else ''}.jsonl" for index in range(_FILE_COUNT)
        ]
        self._max_file_bytes = max_bytes / _FILE_COUNT
        self._truncate_partial_line()

    def append(self, sequence: int, payload: bytes) -> None:
        """Append one line. The file is opened each time, so another program may move or delete it.

        Raises:
            OSError: The line was not written.
        """
        line, path = payload + b"\n", self._paths[0]
        if path.exists() and 0 < path.stat().st_size > self._max_file_bytes - len(line):
            self._rotate_files()
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                if file.write(line) != len(line):
                    raise OSError(f"Cannot write event {sequence} to {path}: the disk is full.")
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    def read_last_event(self) -> Event | None:
        """Return the newest event, or None if there is none."""
        return next(self._iter_events_backward(_read_tail), None)

    def read_events_after(self, sequence: int) -> list[Event]:
        """Return the events whose sequence number exceeds `sequence`, oldest first."""
        events = self._iter_events_backward(Path.read_bytes)
        return list(takewhile(lambda event: event["sequence"] > sequence, events))[::-1]

    def _iter_events_backward(self, read_file: Callable[[Path], bytes]) -> Iterator[Event]:
        for path in filter(Path.exists, self._paths):
            for line in reversed(read_file(path).splitlines()):
                with suppress(ValueError, LookupError, TypeError):
                    if isinstance((event := json.loads(line))["sequence"], int):
                        yield dict(event)

    def _rotate_files(self) -> None:
        # Shifting only up to the first gap keeps a retry after a failure from deleting more files.
        gap_index = next(
            (index for index, path in enumerate(self._paths) if not path.exists()), _FILE_COUNT - 1
        )
        for index in range(gap_index, 0, -1):
            self._paths[index - 1].replace(self._paths[index])

    def _truncate_partial_line(self) -> None:
        """A power failure may leave part of a line, which would corrupt the next one."""
        with self._paths[0].open("ab") as file:
            if partial_line := _read_tail(self._paths[0]).rpartition(b"\n")[2]:
                _logger.warning("Removed a partial line of %d bytes from %s.", len(partial_line), file.name)
                file.truncate(file.tell() - len(partial_line))


def _read_tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read(_TAIL_BYTES)
