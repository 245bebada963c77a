"""GPU selection: probes a model on the GPU in a subprocess, and caches the choice of device."""

from __future__ import annotations

import json
import logging
import os
import platform
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from tinysight import __version__
from tinysight.errors import DeviceError
from tinysight.formats.container import ModelFormat
from tinysight.runtimes.cache import get_cache_path
from tinysight.runtimes.latency import generate_test_batches, measure_latency_ms
from tinysight.runtimes.protocol import CpuRuntime, Runtime
from tinysight.runtimes.selection import GPU_DEVICE_NODES
from tinysight.runtimes.shape_buckets import select_bucketing_strategy

if TYPE_CHECKING:
    from tinysight.runtimes.onnx import OnnxRuntime

REPORT_PREFIX = "tinysight probe: "
# TensorRT may take minutes to build an engine, which is acceptable only for an explicit device="gpu".
PROBE_TIMEOUT_SECONDS, AUTO_PROBE_TIMEOUT_SECONDS = 900.0, 60.0
# A smaller gain is within the noise of a short benchmark, and would not offset the compilation time.
_MAX_GPU_TO_CPU_LATENCY_RATIO = 0.8
# A GPU's dispatch and transfers take about this long, so a faster CPU is selected without a probe.
MIN_PROBED_LATENCY_MS = 1.0
_PROBE_SCRIPT = (
    "import sys; _, model_format, threads, *sys.path = sys.argv; "
    "from tinysight.runtimes.gpu_probe import main; main(model_format, int(threads))"
)
_DRIVER_REMEDY = 'Update the driver, or use device="cpu".'

logger = logging.getLogger(__name__)


class GpuProbeResult(NamedTuple):
    """A GPU whose outputs matched the CPU's.

    Attributes:
        adapter: The GPU's name.
        software: Whether it is a software driver that runs on the CPU.
        gpu_ms: The median GPU latency for one image, in milliseconds.
        cpu_ms: The same for the CPU.
    """

    adapter: str
    software: bool
    gpu_ms: float
    cpu_ms: float


def try_gpu(
    content: bytes, format: ModelFormat, threads: int = 1, timeout_seconds: float = PROBE_TIMEOUT_SECONDS
) -> GpuProbeResult:
    """Verify and benchmark a model on the GPU, in a subprocess.

    >>> file = tinysight.model.find_model("latin-number")  # doctest: +SKIP
    >>> result = try_gpu(file.content, file.format)  # doctest: +SKIP

    Args:
        content: The model file.
        format: The format of `content`.
        threads: The thread count of the CPU baseline.
        timeout_seconds: The time limit for the subprocess.

    Returns:
        The GPU's name, and both latencies.

    Raises:
        DeviceError: There is no usable GPU, or it crashed, timed out or gave wrong outputs.
    """
    if not sys.executable or getattr(sys, "frozen", False):
        raise DeviceError("There is no Python executable with which to probe the GPU.", 'Use device="cpu".')
    command = [sys.executable, "-c", _PROBE_SCRIPT, format, str(threads), *map(str, sys.path)]
    try:
        process = subprocess.run(command, input=content, capture_output=True, timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        raise DeviceError(
            f"The GPU probe timed out after {timeout_seconds:g} seconds.", _DRIVER_REMEDY
        ) from None
    except OSError as error:
        raise DeviceError(f"The GPU probe could not be started: {error}.", 'Use device="cpu".') from error
    return _parse_probe_output(process, format)


def _parse_probe_output(
    process: subprocess.CompletedProcess[bytes], model_format: ModelFormat
) -> GpuProbeResult:
    """Return the result of a finished probe process, or raise the DeviceError that explains its failure."""
    stderr = process.stderr.decode(errors="replace")
    logger.debug("The GPU probe's standard error:\n%s", stderr)
    if "No adapters found" in stderr:
        raise DeviceError(
            "LiteRT found no GPU with a Vulkan driver that it can use.",
            "Install libvulkan1 and a recent driver (mesa-vulkan-drivers, or the GPU vendor's), and join the "
            'groups "render" and "video"; `vulkaninfo --summary` should list the GPU. Or use device="cpu".',
        )
    report_match = re.search(f"^{REPORT_PREFIX}(.*)", process.stdout.decode(errors="replace"), re.MULTILINE)
    if process.returncode or not report_match:
        last_line = stderr.strip().rpartition("\n")[2].rstrip(".") or f"status {process.returncode}"
        crash_cause = signal.strsignal(-process.returncode) if process.returncode < 0 else last_line
        raise DeviceError(f"The GPU probe process crashed: {crash_cause}.", _DRIVER_REMEDY)
    report = json.loads(report_match[1])
    if "error" in report:
        cause, remedy = report["error"]
        missing_libraries = re.findall(r"(\S+): cannot open shared object file", stderr)
        if model_format == "onnx" and missing_libraries:
            cause = f"{cause} {missing_libraries[-1]} is missing."
        raise DeviceError(cause, remedy)
    if model_format == "onnx":
        return GpuProbeResult("NVIDIA", False, *report["latencies"])
    # LiteRT reports the selected adapter only in its log.
    adapter_match = re.search(r"Selected adapter: (.*), arch=.*adapterType=(.*)", stderr)
    if not adapter_match and sys.platform == "darwin":
        # The Metal accelerator logs no adapter. The probe excludes the CPU, and Metal has no software driver.
        return GpuProbeResult("Metal", False, *report["latencies"])
    if not adapter_match:
        raise DeviceError("LiteRT did not report the selected GPU.", "Run: pip install -U ai-edge-litert")
    adapter, is_software = adapter_match[1], "CPU" in adapter_match[2]
    adapter = f"software driver {adapter}" if is_software else adapter
    return GpuProbeResult(adapter, is_software, *report["latencies"])


def open_gpu_runtime(
    content: bytes, model_format: ModelFormat, cpu_runtime: CpuRuntime, adapter: str
) -> Runtime:
    """Load a model on the GPU in this process. Call `try_gpu` first: a faulty driver can crash the process.

    Args:
        content: The model file.
        model_format: The format of `content`.
        cpu_runtime: The same model on the CPU.
        adapter: The GPU's name, from `try_gpu`.

    Raises:
        DeviceError: The format's GPU backend is not installed or does not start.
    """
    if model_format == "onnx":
        from tinysight.runtimes.onnx_gpu import open_onnx_gpu

        return open_onnx_gpu(content, cast("OnnxRuntime", cpu_runtime))
    try:
        from tinysight.runtimes.tflite_gpu import TfliteGpuRuntime
    except ImportError as error:
        raise DeviceError(
            f"The installed TFLite interpreter has no GPU accelerator: {error}.",
            'Run: pip install "ai-edge-litert>=2.3". It has no 32-bit build; there, use device="cpu".',
        ) from error
    return TfliteGpuRuntime(content, select_bucketing_strategy(cpu_runtime), adapter)


def open_gpu_if_faster(
    content: bytes, model_format: ModelFormat, threads: int, cpu_runtime: CpuRuntime
) -> Runtime | None:
    """Implement device="auto". The device choice is logged at INFO, and cached on disk.

    The cache is under XDG_CACHE_HOME or ~/.cache. An entry is valid until the model, `threads`, the runtime,
    the kernel or the system libraries change.

    Returns:
        The model on a hardware GPU that matches the outputs of `cpu_runtime` and is faster; otherwise None.
    """
    cache_path = get_cache_path("verdicts", content, (threads, _get_environment_fingerprint(model_format)))
    device_choice = ""
    with suppress(OSError):
        device_choice = cache_path.read_text(errors="replace")
    if not device_choice:
        cpu_ms = measure_latency_ms(cpu_runtime, generate_test_batches(cpu_runtime)[0], duration_seconds=0)
        if cpu_ms < MIN_PROBED_LATENCY_MS:
            device_choice = f"cpu, which took {cpu_ms:.3g} ms."
    runtime = None
    if not device_choice.startswith("cpu"):
        # A cached GPU choice skips the latency comparison but not the probe: the driver may have broken.
        try:
            result = try_gpu(content, model_format, threads, AUTO_PROBE_TIMEOUT_SECONDS)
            is_faster = result.gpu_ms < _MAX_GPU_TO_CPU_LATENCY_RATIO * result.cpu_ms
            if (is_faster or device_choice.startswith("gpu")) and not result.software:
                runtime = open_gpu_runtime(content, model_format, cpu_runtime, result.adapter)
            reason = f"{result.adapter} took {result.gpu_ms:.3g} ms, and the CPU {result.cpu_ms:.3g} ms."
        except DeviceError as error:
            reason = str(error)
        device_choice = f"{'gpu' if runtime else 'cpu'}: {reason}"
        with suppress(OSError):  # A kiosk's disk may be read-only.
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            cache_path.write_text(device_choice, errors="replace")
    logger.info('device="auto" chose the %s', device_choice)
    return runtime


def _get_environment_fingerprint(model_format: ModelFormat) -> object:
    """Return what a device choice depends on besides the model."""
    package = find_spec("onnxruntime" if model_format == "onnx" else "ai_edge_litert")
    # Installing any system library rewrites ld.so.cache.
    paths = [Path("/etc/ld.so.cache"), *([Path(package.origin)] if package and package.origin else [])]
    device_nodes = [*GPU_DEVICE_NODES, *sorted(map(str, Path("/dev/dri").glob("renderD*")))]
    prefixes = ("VK_", "CUDA_", "LD_LIBRARY_PATH")
    return (
        __version__,
        platform.release(),
        [path.stat().st_mtime for path in paths if path.exists()],
        [node for node in device_nodes if os.access(node, os.R_OK | os.W_OK)],
        sorted((name, value) for name, value in os.environ.items() if name.startswith(prefixes)),
    )
