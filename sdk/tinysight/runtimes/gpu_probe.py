"""The subprocess of `try_gpu`, which isolates the caller from a crash in the GPU driver."""

from __future__ import annotations

import json
import logging
import sys

import numpy as np

from tinysight.errors import DeviceError, ModelError
from tinysight.formats.container import ModelFormat
from tinysight.runtimes.gpu import REPORT_PREFIX, open_gpu_runtime
from tinysight.runtimes.latency import generate_test_batches, measure_latency_ms
from tinysight.runtimes.selection import open_cpu_runtime

# As a fraction of the logits' range. GPUs compute int8 networks in floating point, so their rounding differs
# by a few of the 256 quantization levels.
_RELATIVE_TOLERANCE = 0.1


def main(model_format: ModelFormat, threads: int) -> None:
    """Read a model from standard input, and print the latencies or the error as JSON."""
    logging.getLogger("tinysight").setLevel(logging.DEBUG)  # The parent process parses LiteRT's log.
    report: dict[str, object]
    try:
        report = {"latencies": compare_devices(sys.stdin.buffer.read(), model_format, threads)}
    except DeviceError as error:
        report = {"error": error.args}
    print(f"\n{REPORT_PREFIX}{json.dumps(report)}", flush=True)


def compare_devices(content: bytes, model_format: ModelFormat, threads: int) -> tuple[float, float]:
    """Run the model in `content` on the GPU and the CPU, and compare their outputs.

    Returns:
        The GPU's and the CPU's median latency for one image, in milliseconds.

    Raises:
        DeviceError: The GPU cannot run the model, or its outputs differ from the CPU's.
    """
    cpu_runtime = open_cpu_runtime(content, model_format, threads)
    batches = generate_test_batches(cpu_runtime)
    expected = np.array([cpu_runtime.run(batch) for batch in batches])
    try:
        gpu_runtime = open_gpu_runtime(content, model_format, cpu_runtime, "probe")
        actual = np.array([gpu_runtime.run(batch) for batch in batches])
    except ModelError as error:
        raise DeviceError(
            f"The GPU cannot run this model: {' '.join(str(error.__cause__).split())}.",
            'It may lack one of the model\'s operators. Use device="cpu".',
        ) from error
    max_error, logit_range = np.abs(actual - expected).max(), np.ptp(expected)
    if not max_error <= _RELATIVE_TOLERANCE * logit_range:
        raise DeviceError(
            f"The GPU's outputs differ from the CPU's by {max_error:.3g}, in a range of {logit_range:.3g}.",
            'Update its driver, or use device="cpu".',
        )
    return measure_latency_ms(gpu_runtime, batches[0]), measure_latency_ms(cpu_runtime, batches[0])
