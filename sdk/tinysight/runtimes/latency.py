"""Measures a runtime's latency on synthetic inputs, to compare devices."""

from __future__ import annotations

import time
from statistics import median

import numpy as np

from tinysight.core.types import ImageArray
from tinysight.runtimes.protocol import CpuRuntime, Runtime

_TYPICAL_WIDTH = 128


def generate_test_batches(runtime: CpuRuntime) -> ImageArray:
    """Return eight one-image batches of random 3-pixel blocks, a stroke's width, from sparse to dense."""
    height, width, channels = (_TYPICAL_WIDTH if size < 0 else size for size in runtime.shape)
    noise = np.random.default_rng(0).random((8, 1, height, width, channels))
    upsampled = noise.repeat(3, axis=2)[:, :, :height].repeat(3, axis=3)[:, :, :, :width]
    foreground = upsampled < np.linspace(0.05, 0.5, 8).reshape(-1, 1, 1, 1, 1)
    return (foreground * (192 + 63 * noise)).astype(np.uint8)


def measure_latency_ms(runtime: Runtime, batch: ImageArray, duration_seconds: float = 0.2) -> float:
    """Return the median latency of at least three calls."""
    timestamps = [time.perf_counter()]
    while len(timestamps) < 4 or timestamps[-1] - timestamps[0] < duration_seconds:
        runtime.run(batch)
        timestamps.append(time.perf_counter())
    return 1000 * median(np.diff(timestamps).tolist())
