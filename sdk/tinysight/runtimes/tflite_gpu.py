"""The TFLite GPU backend: LiteRT's GPU accelerator.

It runs the whole graph in float32, on Vulkan or, on macOS, Metal. LiteRT may write INFO lines to stderr.
"""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel, Environment, GpuOptions, HardwareAccelerator, Options
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tinysight.core.forking import leak_object, register_for_fork
from tinysight.core.types import FloatArray, ImageArray
from tinysight.runtimes.errors import build_closed_error, build_inference_error, raise_forked_gpu_error
from tinysight.runtimes.native_stderr import suppress_native_stderr
from tinysight.runtimes.quantization import build_dequantization_table, dequantize
from tinysight.runtimes.shape_buckets import BucketingStrategy, InferenceFunction

# One for every line width: eleven narrow widths, and four buckets for the wider ones.
MAX_PROGRAMS = 15


class TfliteGpuRuntime:
    """A `Runtime` on the GPU. Each input shape is compiled on first use. Calls are serialized.

    Args:
        content: The model file.
        bucketing: The model's `select_bucketing_strategy`.
        adapter: The GPU's name, for `device`.
    """

    def __init__(self, content: bytes, bucketing: BucketingStrategy, adapter: str) -> None:
        self.device = f"gpu (LiteRT, {adapter})"
        with suppress_native_stderr():
            environment = Environment.create()

        @lru_cache(MAX_PROGRAMS)
        def get_program(shape: tuple[int, ...]) -> InferenceFunction:
            with suppress_native_stderr():
                program = _compile_program(content, shape, environment)
                program(np.zeros(shape, np.uint8))  # The first call also writes to standard error.
            return program

        self._run_program: InferenceFunction | None = lambda batch: get_program(batch.shape)(batch)
        self._bucketing = bucketing
        self._lock = threading.Lock()
        register_for_fork(self)

    def run(self, batch: ImageArray) -> FloatArray:
        """See `Runtime.run`."""
        with self._lock:
            if self._run_program is None:
                raise build_closed_error()
            try:
                if batch.dtype != np.uint8 or batch.ndim != 4 or not batch.size:
                    raise ValueError("it takes a batch of uint8 images")
                return self._bucketing(self._run_program, batch)
            except (ValueError, RuntimeError) as error:
                raise build_inference_error(batch, error) from error

    def close(self) -> None:
        """See `Runtime.close`."""
        with self._lock, suppress_native_stderr():
            self._run_program = None

    def reset_after_fork(self) -> None:
        """Abandon the programs, since a child process cannot use its parent's GPU context."""
        leak_object(self._run_program)
        self._run_program, self._lock = raise_forked_gpu_error, threading.Lock()


def _compile_program(content: bytes, shape: tuple[int, ...], environment: Environment) -> InferenceFunction:
    """Compile a copy of the model with static shapes, because the accelerator rejects dynamic dimensions."""
    # Half precision cannot resolve int8's quantization levels. Omitting the CPU prevents a fallback to it.
    options = Options(hardware_accelerators=HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=True))
    interpreter = Interpreter(  # Used only for shape inference.
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape, strict=True)
    interpreter.allocate_tensors()
    tensor_shapes = {tensor["index"]: tensor["shape"] for tensor in interpreter.get_tensor_details()}
    static_content = _set_static_shapes(content, tensor_shapes)
    model = CompiledModel.from_buffer(static_content, environment=environment, options=options)
    input_buffers: list[Any] = model.create_input_buffers(0)
    output_buffers: list[Any] = model.create_output_buffers(0)
    (output_details,) = interpreter.get_output_details()
    output_dtype, output_shape = output_details["dtype"], output_details["shape"]
    table = build_dequantization_table(output_dtype, *output_details["quantization"])
    output_size = int(output_shape.prod())

    # The compiled model reads `static_content` without owning it, so the default argument keeps it alive.
    def run_program(batch: ImageArray, _keep_alive: bytes = static_content) -> FloatArray:
        input_buffers[0].write(batch)
        model.run_by_index(0, input_buffers, output_buffers)
        return dequantize(output_buffers[0].read(output_size, output_dtype).reshape(output_shape), table)

    return run_program


def _set_static_shapes(content: bytes, tensor_shapes: dict[int, np.ndarray]) -> bytes:
    """Return a copy of the model in which each dynamic tensor has its shape from `tensor_shapes`."""
    patched = bytearray(content)
    graph = schema.Model.GetRootAs(patched).Subgraphs(0)
    for index in range(graph.TensorsLength()):
        tensor = graph.Tensors(index)
        if tensor.ShapeSignatureLength() and index in tensor_shapes:
            tensor.ShapeAsNumpy()[:] = tensor.ShapeSignatureAsNumpy()[:] = tensor_shapes[index]
    return bytes(patched)
