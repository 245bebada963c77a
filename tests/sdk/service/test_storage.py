"""The event log, the outbox, and the recorder that writes both."""

import json
import random
from collections import deque
from contextlib import closing

import pytest

from support.waiting import wait_until
from tinysight.service.event_log import EventLog
from tinysight.service.events import encode_json
from tinysight.service.outbox import Outbox
from tinysight.service.recorder import Recorder


def encode_event(sequence):
    return encode_json({"id": "೫", "sequence": sequence})


def read_sequences(directory):
    paths = [directory / f"events.{index}.jsonl" for index in range(9, 0, -1)] + [directory / "events.jsonl"]
    lines = [line for path in paths if path.exists() for line in path.read_bytes().splitlines()]
    return [json.loads(line)["sequence"] for line in lines]


def drain_outbox(outbox):
    sequences = []
    while entry := outbox.peek_oldest(0):
        sequences.append(json.loads(entry[1])["sequence"])
        outbox.remove(entry[0])
    return sequences


def test_the_log_rotates_within_its_limit_and_keeps_the_newest_events(tmp_path):
    log = EventLog(tmp_path, 2000)
    for sequence in range(1, 201):
        log.append(sequence, encode_event(sequence))
    sequences = read_sequences(tmp_path)
    assert len(sequences) > 50 and sequences == list(range(sequences[0], 201))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2000


@pytest.mark.parametrize("tail", [b'{"id":"\xe0', bytes(4096)], ids=["partial line", "zeros"])
def test_numbering_continues_after_a_power_failure(tmp_path, tail):
    (tmp_path / "events.1.jsonl").write_bytes(encode_event(7) + b"\n")
    (tmp_path / "events.jsonl").write_bytes(tail)
    with closing(Recorder(EventLog(tmp_path, 1e6), None)) as recorder:
        recorder.record({"id": "a"})
    assert read_sequences(tmp_path) == [7, 8]


def test_the_outbox_matches_a_bounded_queue_across_restarts(tmp_path):
    rng, expected, outbox = random.Random(0), deque(), Outbox(tmp_path / "queue", 500)
    for sequence in range(1, 300):
        expected.append((sequence, rng.randbytes(rng.randint(1, 100))))
        outbox.append(*expected[-1])
        while sum(len(payload) for _, payload in expected) > 500:
            outbox.remove(expected.popleft()[0])  # A late acknowledgment of a dropped event removes no other.
        if rng.random() < 0.6:
            assert outbox.peek_oldest(0) == expected[0]
            outbox.remove(expected.popleft()[0])
        if rng.random() < 0.05:
            outbox.close()
            outbox = Outbox(tmp_path / "queue", 500)
        assert (outbox.event_count, outbox.last_sequence) == (len(expected), sequence)


def test_dropped_events_are_counted_and_logged_once(tmp_path, caplog):
    outbox = Outbox(tmp_path / "queue", 3 * len(encode_event(1)))
    for sequence in range(1, 9):
        outbox.append(sequence, encode_event(sequence))
    assert (drain_outbox(outbox), outbox.dropped_count, len(caplog.records)) == ([6, 7, 8], 5, 1)


def test_a_damaged_outbox_is_named(tmp_path):
    (tmp_path / "queue").write_text("not a database" * 100)
    with pytest.raises(OSError, match="MQTT queue"):
        Outbox(tmp_path / "queue", 1e6)


@pytest.mark.parametrize("count", [1, 40])
def test_events_that_reached_only_the_log_are_queued_at_the_next_start(tmp_path, count):
    log, outbox = EventLog(tmp_path, 200 * len(encode_event(1))), Outbox(tmp_path / "queue", 1e6)
    for sequence in range(1, count + 1):
        log.append(sequence, encode_event(sequence))
    for _ in range(2):
        with closing(Recorder(log, outbox)) as recorder:
            recorder.record({"id": "a"})
    assert drain_outbox(outbox) == read_sequences(tmp_path) == list(range(1, count + 3))


def test_a_failing_log_delays_neither_mqtt_nor_loses_its_own_events(tmp_path):
    log, outbox = EventLog(tmp_path, 1e6), Outbox(tmp_path / "queue", 1e6)
    with closing(Recorder(log, outbox)) as recorder:
        (tmp_path / "events.jsonl").unlink()
        (tmp_path / "events.jsonl").mkdir()
        for _ in range(3):
            recorder.record({"id": "a"}).result()
        assert recorder.outputs["log"].error and drain_outbox(outbox) == [1, 2, 3]
        (tmp_path / "events.jsonl").rmdir()
        wait_until(lambda: not recorder.outputs["log"].error)
    assert read_sequences(tmp_path) == [1, 2, 3]
