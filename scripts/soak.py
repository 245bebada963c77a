"""Soak test: `python scripts/soak.py [READINGS]`, by default a million, in one process. Linux only.

It fails if memory grows by 5 MB after the warm-up, or if eight threads do not reproduce the serial results.
The images are synthetic, and almost all differ in size.
"""

from __future__ import annotations

import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

import tinysight
from tinysight.images import ImageLike, to_bgr

SAMPLES = Path(__file__).parent.parent / "examples" / "samples"
MAX_GROWTH_MB, THREAD_COUNT = 5, 8
WARM_UP_FRACTION, THREADED_FRACTION = 0.1, 0.1  # Of the reading count.
MIN_WARM_UP_READINGS = 2000


class SoakWorkload:
    """A workload that is deterministic in its index, so that it can be repeated."""

    def __init__(self) -> None:
        self._number_reader = tinysight.load("latin-number", rotations=(0, 180), lexicon=["560037", "110001"])
        self._letter_reader = tinysight.load("arabic-letter")
        names = ("number.png", "arabic-letter.png", "envelope.jpg")
        self._number_image, self._letter_image, self._frame = (to_bgr(SAMPLES / name) for name in names)

    def fill_interpreter_cache(self) -> None:
        """Create the interpreter of each input width. Random inputs would reach the rare widths late."""
        for stretch in np.linspace(6, 0.3, 60):
            self._number_reader.read(cv2.resize(self._number_image, None, fx=stretch / 2, fy=0.5))

    def read(self, index: int) -> object:
        rng = np.random.default_rng(index)
        if index % 50 == 0:
            return self._number_reader.read_all(_resize_randomly(self._frame, rng, 0.6, 1.5))
        if index % 3 == 0:
            return self._letter_reader.read(_resize_randomly(self._letter_image, rng, 0.15, 0.6))
        pattern = rf"\d{{1,{rng.integers(1, 200)}}}" if index % 20 == 1 else None
        return self._number_reader.read(_resize_randomly(self._number_image, rng, 0.3, 0.8), pattern=pattern)


def _resize_randomly(
    image: np.ndarray, rng: np.random.Generator, min_scale: float, max_scale: float
) -> ImageLike:
    scale = rng.uniform(min_scale, max_scale)
    resized = cv2.resize(image, None, fx=scale * rng.uniform(0.5, 1.6), fy=scale)
    return cv2.imencode(".jpg", resized)[1].tobytes() if rng.random() < 0.1 else resized


def get_resident_mb() -> float:
    """Return resident memory without file-backed pages, whose eviction could hide a leak."""
    _, resident, file_backed, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - file_backed) * mmap.PAGESIZE / 1e6


def main(reading_count: int) -> int:
    cv2.setNumThreads(1)
    workload = SoakWorkload()
    workload.fill_interpreter_cache()
    for index in range(
        reading_count, reading_count + max(MIN_WARM_UP_READINGS, int(WARM_UP_FRACTION * reading_count))
    ):
        workload.read(index)
    baseline_mb = get_resident_mb()
    for index in range(reading_count):
        workload.read(index)
    growth_mb = get_resident_mb() - baseline_mb
    print(
        f"{reading_count:,} readings: memory {baseline_mb:.1f} MB -> {baseline_mb + growth_mb:.1f} MB.",
        flush=True,
    )
    indices = range(min(int(THREADED_FRACTION * reading_count), 20_000))
    serial = list(map(workload.read, indices))
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        mismatch_count = sum(
            a != b for a, b in zip(serial, executor.map(workload.read, indices), strict=True)
        )
    print(f"On {THREAD_COUNT} threads, {mismatch_count} of {len(indices):,} readings differ from serial.")
    return int(growth_mb >= MAX_GROWTH_MB or mismatch_count > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
