"""`tinysight serve` on loopback: the overhead of an HTTP reading, and a soak test.

    python benchmarks/serving.py overhead
    python benchmarks/serving.py soak --minutes 60

The images are synthetic. The soak needs Linux and mosquitto, and exits with status 1 if it fails.
"""

from __future__ import annotations

import re
import sys
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import cv2
from timing import print_table

import tinysight

sys.path.extend(str(Path(__file__).parent.parent / name) for name in ("tests", "examples"))

from envelopes import generate_belt_frames

from support.images import SAMPLES_DIRECTORY
from support.stations import Broker, MjpegCamera, StationProcess, Subscriber, build_renamed_model
from support.waiting import wait_until

CODES = ("560037", "400053", None, "682024")
FRAMES_PER_ITEM = 30
FAULT_INTERVAL_SECONDS = 15
MAX_GROWTH_MEGABYTES = 10


def measure_overhead(directory: Path, request_count: int) -> None:
    """Alternate a reading over a persistent connection with the same one in this process."""
    rows = []
    for model, name in (
        ("arabic-letter", "arabic-letter.png"),
        ("latin-number", "number.png"),
        ("latin-number", "envelope.jpg"),
    ):
        image, reader = (SAMPLES_DIRECTORY / name).read_bytes(), tinysight.load(model)
        station = StationProcess(directory, f"[reader]\nmodel = '{model}'")
        local_ms, http_ms = [], []
        with ExitStack() as stack:
            stack.callback(station.kill)
            connection = stack.enter_context(closing(station.start().connect()))
            for _ in range(request_count):
                start_time = time.perf_counter()
                reader.read(image).to_dict()
                request_time = time.perf_counter()
                connection.request("POST", "/read", image)
                (response := connection.getresponse()).read()
                http_ms.append(1000 * (time.perf_counter() - request_time))
                local_ms.append(1000 * (request_time - start_time))
                assert response.status == 200
        overhead_ms = [remote - local for remote, local in zip(http_ms, local_ms, strict=True)]
        figures = median(local_ms), median(http_ms), median(overhead_ms), quantiles(overhead_ms, n=20)[-1]
        rows.append([model, name, *(f"{value:.2f}" for value in figures)])
    print_table(["Model", "Image", "In process, ms", "HTTP, ms", "Overhead, ms", "Its 95th percentile"], rows)


def play_belt(
    camera: MjpegCamera, jpegs: list[bytes], stopped: threading.Event, shown_codes: list[str | None]
) -> None:
    """Show whole envelopes until `stopped` is set."""
    for index in cycle(range(len(CODES))):
        if stopped.is_set():
            return
        for camera.jpeg in jpegs[index * FRAMES_PER_ITEM : (index + 1) * FRAMES_PER_ITEM]:
            time.sleep(1 / camera.fps)
        shown_codes.append(CODES[index])


def post_images(
    station: StationProcess, pause_seconds: float, stopped: threading.Event, status_counts: Counter[int]
) -> None:
    """Post images and poll the status page's routes, until `stopped` is set."""
    requests: list[tuple[str, str, bytes | None]] = [
        ("POST", "/read", (SAMPLES_DIRECTORY / name).read_bytes())
        for name in ("number.png", "envelope.jpg", "kannada-number.png")
    ]
    requests += [("GET", path, None) for path in ("/status", "/metrics", "/cameras/belt/view.jpg")]
    for request in cycle(requests):
        if stopped.wait(pause_seconds):
            return
        try:
            status_counts[station.request(*request).status] += 1
        except OSError:
            status_counts[0] += 1


def read_resident_megabytes(process_id: int) -> float:
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) * 1024 / 1e6


def print_first_mismatch(events: list[dict[str, Any]], shown_codes: list[str | None]) -> None:
    pairs = enumerate(zip(events, shown_codes, strict=False))
    index = next((index for index, (event, code) in pairs if event["text"] != code), len(shown_codes))
    print(f"The events differ from the envelopes at number {index + 1}:")
    for event in events[max(0, index - 2) : index + 2]:
        print(*(event[key] for key in ("sequence", "capture_time", "last_capture_time", "text", "reason")))


def run_soak(directory: Path, minutes: float, fps: float, pause_seconds: float) -> bool:
    """Print the results, and return whether the station passed."""
    frames = generate_belt_frames(CODES, (960, 540), frames_per_item=FRAMES_PER_ITEM)
    jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames]
    model_path, broker = directory / "model.tflite", Broker(directory)
    model_path.write_bytes(build_renamed_model("first"))
    stopped, status_counts = threading.Event(), Counter[int]()
    shown_codes: list[str | None] = []
    memory_samples: list[float] = []
    with ExitStack() as stack:
        stack.callback(broker.kill)
        broker.start()
        subscriber = stack.enter_context(closing(Subscriber(broker.port)))
        camera = stack.enter_context(closing(MjpegCamera(fps)))
        camera.jpeg = jpegs[0]
        station = StationProcess(
            directory,
            f"[reader]\nmodel = 'model.tflite'\npattern = '\\d{{6}}'\n"
            f"[cameras.belt]\nsource = '{camera.url}'\n"
            f"[mqtt]\nhost = '127.0.0.1'\nport = {broker.port}\n[dataset]\nmax_samples = 200",
        )
        stack.callback(station.kill)
        station.start().wait_for_camera("belt", "running")
        threads = [
            threading.Thread(target=play_belt, args=(camera, jpegs, stopped, shown_codes)),
            threading.Thread(target=post_images, args=(station, pause_seconds, stopped, status_counts)),
        ]
        stack.callback(stopped.set)
        for thread in threads:
            thread.start()
        faults = cycle(
            [
                broker.stop,
                lambda: model_path.write_bytes(b"damaged"),
                broker.start,
                lambda: model_path.write_bytes(build_renamed_model(f"model-{len(memory_samples)}")),
            ]
        )
        for _ in range(4 * max(1, round(15 * minutes / FAULT_INTERVAL_SECONDS))):
            next(faults)()
            time.sleep(FAULT_INTERVAL_SECONDS)
            memory_samples.append(read_resident_megabytes(station.process.pid))
        stopped.set()
        for thread in threads:
            thread.join()
        time.sleep(2)  # The last item is reported a few frames after it has left.
        wait_until(lambda: not station.get_status()["mqtt"]["queued"])
        metrics = station.request("GET", "/metrics").body.decode()
        frame_count = float(re.findall(r"tinysight_frame_seconds_count\S* (\S+)", metrics)[0])
        cpu_seconds = float(re.findall(r"^process_cpu_seconds_total (\S+)", metrics, re.MULTILINE)[0])
        reloads, exit_status = station.get_status()["model_reloads"], station.stop()
        events = station.read_events()
        with suppress(AssertionError):
            wait_until(lambda: len(subscriber.get_distinct_events()) >= len(events))
    quarter = len(memory_samples) // 4  # The first quarter is the warm-up.
    early_megabytes, late_megabytes = (
        median(memory_samples[quarter : 2 * quarter]),
        median(memory_samples[-quarter:]),
    )
    soak_seconds = FAULT_INTERVAL_SECONDS * len(memory_samples)
    is_delivered = subscriber.get_distinct_events() == events
    texts = [event["text"] for event in events]
    wrong_count = sum(text not in (None, *CODES) for text in texts)
    has_expected_items = texts == shown_codes
    if not has_expected_items:
        print_first_mismatch(events, shown_codes)
        print(station.read_stderr())
    print_table(
        ["Measure", "Result"],
        [
            ["envelopes shown, and events logged", f"{len(shown_codes)}, {len(events)}"],
            [
                "accepted, and wrong among them",
                f"{sum(event['accepted'] for event in events)}, {wrong_count}",
            ],
            ["frames shown, and read", f"{FRAMES_PER_ITEM * len(shown_codes)}, {frame_count:.0f}"],
            ["all events delivered in order", is_delivered],
            ["repeated deliveries", len(subscriber.events) - len(subscriber.get_distinct_events())],
            ["HTTP responses by status", str(dict(status_counts))],
            ["model reloads", reloads],
            ["the station's load, % of a core", f"{100 * cpu_seconds / soak_seconds:.0f}"],
            ["resident MB in the second and last quarters", f"{early_megabytes:.1f}, {late_megabytes:.1f}"],
        ],
    )
    return (
        is_delivered
        and has_expected_items
        and (exit_status, set(status_counts)) == (0, {200})
        and late_megabytes - early_megabytes < MAX_GROWTH_MEGABYTES
    )


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("overhead", "soak"), help="the benchmark to run")
    parser.add_argument("--requests", type=int, default=1000, help="for each image; default: %(default)s")
    parser.add_argument("--minutes", type=float, default=60, help="default: %(default)s")
    parser.add_argument("--fps", type=float, default=15, help="of the belt; default: %(default)s")
    parser.add_argument("--pause", type=float, default=0, help="seconds between the soak's requests")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.mode == "soak":
            return 0 if run_soak(Path(directory), options.minutes, options.fps, options.pause) else 1
        measure_overhead(Path(directory), options.requests)
    return 0


if __name__ == "__main__":
    sys.exit(main())
