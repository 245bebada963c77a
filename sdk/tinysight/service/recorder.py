"""Numbers the events, and writes them to the log and the outbox on a thread of its own."""

from __future__ import annotations

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from tinysight.service.event_log import EventLog
from tinysight.service.events import Event, encode_json
from tinysight.service.outbox import Outbox

_logger = logging.getLogger(__name__)

MAX_BACKLOG_EVENTS = 10_000
_RETRY_SECONDS = 1.0


class BufferedOutput:
    """Holds events in memory while their output fails, as on a full disk.

    Attributes:
        error: Why the latest write failed, or None.
        dropped_count: The number of events that exceeded `MAX_BACKLOG_EVENTS`.
    """

    def __init__(self, append: Callable[[int, bytes], None]) -> None:
        self._append = append
        self.backlog: deque[tuple[int, bytes]] = deque(maxlen=MAX_BACKLOG_EVENTS)
        self.error: str | None = None
        self.dropped_count = 0

    def write(self, sequence: int, payload: bytes) -> None:
        self.dropped_count += len(self.backlog) == self.backlog.maxlen
        self.backlog.append((sequence, payload))
        self.flush()

    def flush(self) -> None:
        try:
            while self.backlog:
                self._append(*self.backlog[0])
                self.backlog.popleft()
        except OSError as error:
            if not self.error:
                _logger.error("Events are held in memory until they can be written: %s", error)
            self.error = str(error)
        else:
            self.error = None


class Recorder:
    """A slow fsync blocks only this thread, so that it cannot make a camera drop frames.

    Attributes:
        outputs: The log's buffer under "log", and the outbox's under "mqtt".
        last_sequence: The sequence number of the newest event.
    """

    def __init__(self, log: EventLog, outbox: Outbox | None) -> None:
        self.outputs = {"log": BufferedOutput(log.append)}
        last_event = log.read_last_event()
        self.last_sequence: int = last_event["sequence"] if last_event else 0
        if outbox:
            self.outputs["mqtt"] = BufferedOutput(outbox.append)
            # The log is ahead after a kill between the two writes, or while the outbox was failing.
            if self.last_sequence > outbox.last_sequence:
                for event in log.read_events_after(outbox.last_sequence):
                    outbox.append(event["sequence"], encode_json(event))
            self.last_sequence = outbox.last_sequence
        self._queue: queue.Queue[tuple[Event, Future[Event]] | None] = queue.Queue(MAX_BACKLOG_EVENTS)
        self._thread = threading.Thread(target=self._write_events, name="tinysight-recorder", daemon=True)
        self._thread.start()

    def record(self, event: Event) -> Future[Event]:
        """Queue `event`. The future gives it with its sequence number, once the outputs have been written."""
        future: Future[Event] = Future()
        self._queue.put((event, future))
        return future

    def close(self) -> None:
        """Write the queued events, and stop."""
        self._queue.put(None)
        self._thread.join()
        for name, output in self.outputs.items():
            output.flush()
            if output.backlog:
                _logger.error("%d events could not be written to the %s output.", len(output.backlog), name)

    def _write_events(self) -> None:
        while True:
            with suppress(queue.Empty):
                if (entry := self._queue.get(timeout=_RETRY_SECONDS)) is None:
                    return
                self._write_event(*entry)
            for output in self.outputs.values():
                output.flush()

    def _write_event(self, event: Event, future: Future[Event]) -> None:
        event = event | {"sequence": self.last_sequence + 1}
        try:
            payload = encode_json(event)
        except (TypeError, ValueError) as error:  # The thread must outlive a faulty reading.
            _logger.exception("Cannot serialize event %s.", event["id"])
            future.set_exception(error)
            return
        for output in self.outputs.values():
            output.write(event["sequence"], payload)
        self.last_sequence += 1
        future.set_result(event)
