"""The fine-tuning loop: a supervised loss on site images, and distillation from the base model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from tqdm import trange

from tinysight.core.types import FloatArray
from tinysight.errors import DataError
from tinysight_converters.keras_io.cloning import clone_model
from tinysight_training.finetuning.task import FinetuningTask

_REPLAY_WEIGHT, _REGRESSION_WEIGHT = 1.0, 0.01
# Synthesis and the teacher cost as much as a training step, so this many batches are kept and repeated.
_REPLAY_BATCH_COUNT = 160


class FilterScaledAdam(keras.optimizers.Adam):
    """Adam whose step is proportional to each filter's initial norm.

    Folded batch normalizations give filters very different scales, which no single step size suits.
    """

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._scales = [_compute_step_scales(variable.numpy()) for variable in variables]

    def update_step(self, gradient: Any, variable: keras.Variable, learning_rate: Any) -> None:
        scales = self._scales[self._get_variable_index(variable)]
        super().update_step(gradient, variable, learning_rate * scales)


def _compute_step_scales(weights: FloatArray) -> FloatArray:
    if weights.ndim == 1:
        return np.ones_like(weights)
    norms = np.linalg.norm(weights.reshape(-1, weights.shape[-1]), axis=0)
    return np.maximum(norms, np.median(norms) / 2, dtype=np.float32)  # A new class starts with a small norm.


def train_student(task: FinetuningTask, step_count: int) -> None:
    """Train `task.student` in place. It runs in inference mode, so batch statistics stay frozen.

    Each step has one batch of augmented site images, and one of synthetic replay with distillation from the
    base model. Depthwise layers are not trained.

    Raises:
        DataError: The loss becomes non-finite.
    """
    student = task.student
    teacher = clone_model(student, lambda _: None)
    teacher.jit_compile = False
    # Depthwise kernels stay frozen: they have few weights, and their gradients are slow.
    variables = [
        variable
        for layer in student._flatten_layers(include_self=False)
        if not isinstance(layer, keras.Model | keras.layers.DepthwiseConv2D)
        for variable in layer.trainable_weights
    ]
    warmup_steps = step_count // 10 + 1
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, step_count - warmup_steps + 1, warmup_target=task.learning_rate, warmup_steps=warmup_steps
    )
    optimizer = FilterScaledAdam(schedule, beta_2=0.99)
    optimizer.build(variables)

    def train_step(inputs: Any, targets: Any, replay_inputs: Any, teacher_outputs: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = ops.mean(task.compute_loss(targets, student(inputs, training=False)))
            loss += _REPLAY_WEIGHT * compute_replay_loss(
                teacher_outputs, student(replay_inputs, training=False), task.regression_channel_count
            )
        optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    shapes = student.input_shape, (None, None), student.input_shape, student.output_shape
    step = tf.function(train_step, input_signature=list(map(tf.TensorSpec, shapes)), autograph=False)
    batches = _iter_step_arguments(task, teacher)
    with ThreadPoolExecutor(1) as prefetcher:
        next_batch = prefetcher.submit(batches.__next__)
        for index in trange(step_count, unit="step", mininterval=1):
            batch, next_batch = next_batch.result(), prefetcher.submit(batches.__next__)
            if not np.isfinite(step(*batch)):
                raise DataError(f"Fine-tuning diverged at step {index}. Check the labels.")


def compute_replay_loss(teacher_outputs: Any, outputs: Any, regression_channel_count: int) -> Any:
    """Return the batch mean of the KL divergence of the logits, plus the squared error of other channels."""
    class_count = outputs.shape[-1] - regression_channel_count
    expected, actual = (ops.log_softmax(values[..., :class_count]) for values in (teacher_outputs, outputs))
    divergence = ops.sum(ops.exp(expected) * (expected - actual))
    squared_error = ops.sum(ops.square((teacher_outputs - outputs)[..., class_count:]))
    return (divergence + _REGRESSION_WEIGHT * squared_error) / ops.cast(ops.shape(outputs)[0], "float32")


def _iter_step_arguments(task: FinetuningTask, teacher: keras.Model) -> Iterator[tuple[FloatArray, ...]]:
    site_rng, replay_rng = map(np.random.default_rng, (0, 1))
    replay_inputs = islice(task.iter_replay_inputs(replay_rng), _REPLAY_BATCH_COUNT)
    replay_batches = cycle((inputs, teacher.predict_on_batch(inputs)) for inputs in replay_inputs)
    for site_batch, replay_batch in zip(task.iter_site_batches(site_rng), replay_batches, strict=True):
        yield (*site_batch, *replay_batch)
