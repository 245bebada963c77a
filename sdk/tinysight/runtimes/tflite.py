"""The TFLite CPU backend: LiteRT, or tflite-runtime on 32-bit systems."""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from tinysight.core.forking import leak_object, register_for_fork
from tinysight.core.types import FloatArray, ImageArray
from tinysight.errors import MissingExtraError
from tinysight.runtimes.errors import (
    build_closed_error,
    build_inference_error,
    build_load_error,
    require_single_input_and_output,
)
from tinysight.runtimes.native_stderr import suppress_native_stderr
from tinysight.runtimes.quantization import build_dequantization_table, dequantize

_INTERPRETER_PACKAGES = {"ai_edge_litert": "LiteRT", "tflite_runtime": "tflite-runtime"}

# Resizing an interpreter's input adds a fifth to the latency of a line, so interpreters are cached by input
# shape. Each holds a copy of the weights, and the tensor arena of the largest batch that it has run.
MAX_INTERPRETERS = 24
_WEIGHT_BUDGET_BYTES = 16 << 20
MAX_BATCH_BYTES = 64 << 10
# Without this limit, rare long lines would eventually reach every interpreter and enlarge every arena.
MAX_LARGE_INTERPRETERS, LARGE_INPUT_BYTES = 4, 16 << 10
# A dynamic dimension is stored as 1, which may be too small to allocate.
INITIAL_DYNAMIC_SIZE = 256


class TfliteRuntime:
    """A `CpuRuntime` for a TFLite file. Calls are serialized, because an interpreter has one set of buffers.

    Args:
        content: The model file.
        threads: The number of threads for one inference call.
        allow_any_input: Whether to accept a network whose input is not uint8.

    Raises:
        ModelError: The interpreter cannot load the model, or its input or output is unsupported.
        MissingExtraError: No usable interpreter is installed.
    """

    def __init__(self, content: bytes, threads: int, *, allow_any_input: bool = False) -> None:
        backend_name, self._interpreter_module = find_interpreter()
        self.device = f"cpu ({backend_name})"
        self._interpreter_arguments = {"model_content": content, "num_threads": threads}
        try:
            with suppress_native_stderr():
                interpreter = self._create_interpreter()
                input_details, output_details = require_single_input_and_output(
                    interpreter.get_input_details(), interpreter.get_output_details()
                )
                self.shape = tuple(map(int, input_details["shape_signature"][1:]))
                initial_shape = (1, *(INITIAL_DYNAMIC_SIZE if size < 0 else size for size in self.shape))
                interpreter.resize_tensor_input(input_details["index"], initial_shape, strict=True)
                interpreter.allocate_tensors()
            self.input_dtype: np.dtype[Any] = np.dtype(input_details["dtype"])
            scale, zero_point = input_details["quantization"]
            self.input_quantization: tuple[float, int] | None = (scale, zero_point) if scale else None
            if self.input_dtype != np.uint8 and not (allow_any_input and self.input_dtype.kind in "fiu"):
                raise ValueError(f"it takes {input_details['dtype'].__name__}, not uint8 pixels")
            self._dequantization_table = build_dequantization_table(
                output_details["dtype"], *output_details["quantization"]
            )
        except (ValueError, RuntimeError) as error:
            raise build_load_error(backend_name, error) from error
        self._input_index, self._output_index = input_details["index"], output_details["index"]
        self._interpreters: OrderedDict[tuple[int, ...], Any] = OrderedDict({initial_shape: interpreter})
        # Every interpreter also has its own thread pool, and idle pools busy-wait.
        self._cache_capacity = (
            min(MAX_INTERPRETERS, _WEIGHT_BUDGET_BYTES // len(content) + 1) if threads == 1 else 1
        )
        self._lock = threading.Lock()
        self._is_closed, self._is_fork_safe = False, threads == 1
        register_for_fork(self)

    def run(self, batch: ImageArray) -> FloatArray:
        """See `Runtime.run`."""
        if batch.size > MAX_BATCH_BYTES and len(batch) > 1:
            step = max(1, MAX_BATCH_BYTES // batch[0].size)
            starts = range(0, len(batch), step)
            return np.concatenate([self.run(batch[start : start + step]) for start in starts])
        with self._lock:
            try:
                interpreter = self._interpreters.get(batch.shape) or self._allocate_interpreter(batch.shape)
                self._interpreters.move_to_end(batch.shape)
                interpreter.set_tensor(self._input_index, batch)
                interpreter.invoke()
                output = interpreter.get_tensor(self._output_index)
            except (ValueError, RuntimeError) as error:
                raise build_inference_error(batch, error) from error
        return dequantize(output, self._dequantization_table)

    def close(self) -> None:
        """See `Runtime.close`."""
        with self._lock:
            self._is_closed = True
            self._interpreters.clear()

    def reset_after_fork(self) -> None:
        """Abandon interpreters that have a thread pool or were in use. New ones are created on demand."""
        if self._lock.locked() or not self._is_fork_safe:
            leak_object(self._interpreters)
            self._interpreters, self._lock = OrderedDict(), threading.Lock()

    def _create_interpreter(self) -> Any:
        """Return a new interpreter, whose tensors are not yet allocated."""
        return self._interpreter_module.Interpreter(**self._interpreter_arguments)

    def _allocate_interpreter(self, shape: tuple[int, ...]) -> Any:
        """Add an interpreter for the input shape `shape` to the cache, and return it."""
        if self._is_closed:
            raise build_closed_error()
        if 0 in shape:
            raise ValueError("the batch is empty")
        # Resizing an evicted interpreter is four times faster than creating one.
        evicted_shape = self._select_shape_to_evict(shape)
        interpreter = self._interpreters.pop(evicted_shape) if evicted_shape else self._create_interpreter()
        interpreter.resize_tensor_input(self._input_index, shape, strict=True)
        interpreter.allocate_tensors()
        self._interpreters[shape] = interpreter
        return interpreter

    def _select_shape_to_evict(self, new_shape: tuple[int, ...]) -> tuple[int, ...] | None:
        """Return the least recently used shape that `new_shape` replaces, or None if the cache has room."""
        large_shapes = [shape for shape in self._interpreters if math.prod(shape) > LARGE_INPUT_BYTES]
        if len(large_shapes) >= MAX_LARGE_INTERPRETERS and math.prod(new_shape) > LARGE_INPUT_BYTES:
            return large_shapes[0]
        if len(self._interpreters) < self._cache_capacity:
            return None
        small_shapes = (shape for shape in self._interpreters if shape not in large_shapes)
        return next(small_shapes, None) or large_shapes[0]


def has_interpreter() -> bool:
    """Return whether a TFLite interpreter for Python is installed."""
    return any(map(find_spec, _INTERPRETER_PACKAGES))


def find_interpreter() -> tuple[str, ModuleType]:
    """Import the installed TFLite interpreter.

    Returns:
        Its display name and its `interpreter` module.

    Raises:
        MissingExtraError: None is installed, or it is incompatible with the installed NumPy.
    """
    for package, display_name in _INTERPRETER_PACKAGES.items():
        if find_spec(package):
            if package == "tflite_runtime" and not np.__version__.startswith("1."):
                raise MissingExtraError(
                    f"tflite-runtime is built for NumPy 1, and cannot run with NumPy {np.__version__}. "
                    'Run: pip install ai-edge-litert, or where there is none: pip install "numpy<2"'
                )
            return display_name, import_module(f"{package}.interpreter")
    raise MissingExtraError("Running a TFLite model needs an interpreter. Run: pip install ai-edge-litert")
