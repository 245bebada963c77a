"""The ONNX GPU backend: ONNX Runtime's TensorRT or CUDA execution provider."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime

from tinysight.core.types import MAX_WIDTH, WIDTH_STEP, FloatArray, ImageArray
from tinysight.errors import DeviceError, ModelError
from tinysight.runtimes.cache import get_cache_path
from tinysight.runtimes.onnx import OnnxRuntime

TENSORRT_PROVIDER, CUDA_PROVIDER = "TensorrtExecutionProvider", "CUDAExecutionProvider"
MAX_BATCH_SIZE = 32


class _CudaRuntime(OnnxRuntime):
    """A `Runtime` on the CUDA provider."""

    device = "gpu (ONNX Runtime, CUDA)"


class _TensorRtRuntime(OnnxRuntime):
    """A `Runtime` on the TensorRT provider, whose engine accepts at most `MAX_BATCH_SIZE` images."""

    device = "gpu (ONNX Runtime, TensorRT)"

    def run(self, batch: ImageArray) -> FloatArray:
        if len(batch) <= MAX_BATCH_SIZE:
            return super().run(batch)
        starts = range(0, len(batch), MAX_BATCH_SIZE)
        return np.concatenate([self.run(batch[start : start + MAX_BATCH_SIZE]) for start in starts])

    def _configure_session(self, options: Any) -> None:
        # TensorRT must receive the quantization nodes unmodified.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


def open_onnx_gpu(content: bytes, cpu_runtime: OnnxRuntime) -> OnnxRuntime:
    """Load a model on TensorRT if that provider starts, and otherwise on CUDA.

    An operator that the provider does not support still falls back to the next provider.

    Args:
        content: The model file.
        cpu_runtime: The same model on the CPU, which supplies the input's name and shape.

    Raises:
        DeviceError: Neither provider starts, or TensorRT's cache directory cannot be created.
    """
    available_providers = onnxruntime.get_available_providers()
    if CUDA_PROVIDER not in available_providers:
        raise DeviceError(
            f"This build of ONNX Runtime has no CUDA provider, only {', '.join(available_providers)}.",
            "Uninstall onnxruntime, and install onnxruntime-gpu (on a Jetson, NVIDIA's own build).",
        )
    # By default cuDNN benchmarks every algorithm again for each new width.
    cuda = (CUDA_PROVIDER, {"cudnn_conv_algo_search": "HEURISTIC"})
    attempts: list[tuple[type[OnnxRuntime], list[Any]]] = [(_CudaRuntime, [cuda])]
    if TENSORRT_PROVIDER in available_providers:
        tensorrt = (TENSORRT_PROVIDER, _build_tensorrt_options(content, cpu_runtime))
        attempts.insert(0, (_TensorRtRuntime, [tensorrt, cuda]))
    for runtime_class, providers in attempts:
        try:
            runtime = runtime_class(content, 1, providers)
        except ModelError as error:
            cause = " ".join(str(error.__cause__).split()).rstrip(".")
            continue
        # ONNX Runtime drops a provider whose libraries are missing, with only a warning.
        if runtime.provider == providers[0][0]:
            return runtime
        cause = f"it fell back to {runtime.provider}"
    raise DeviceError(
        f"ONNX Runtime could not start CUDA: {cause}.",
        f"Install NVIDIA's driver, and the CUDA and cuDNN for onnxruntime-gpu {onnxruntime.__version__}.",
    )


def _build_tensorrt_options(content: bytes, cpu_runtime: OnnxRuntime) -> dict[str, object]:
    """Return the TensorRT provider's options, and create its engine cache directory."""
    # ONNX Runtime names an engine after the graph, not the weights, so each file needs its own directory.
    cache_directory = get_cache_path("tensorrt", content, onnxruntime.__version__)
    options: dict[str, object] = {"trt_int8_enable": b"DequantizeLinear" in content}
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DeviceError(
            f"TensorRT's engine cannot be cached: {error}.", "Set XDG_CACHE_HOME to a writable directory."
        ) from error
    options |= {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache_directory)}
    # One optimization profile covers all shapes. Otherwise each wider line rebuilds the engine.
    profile = (("min", 1, WIDTH_STEP), ("opt", 1, 128), ("max", MAX_BATCH_SIZE, MAX_WIDTH))
    for bound, batch_size, dynamic_size in profile:
        shape = (batch_size, *(dynamic_size if size < 0 else size for size in cpu_runtime.shape))
        options[f"trt_profile_{bound}_shapes"] = f"{cpu_runtime.input_name}:{'x'.join(map(str, shape))}"
    return options
