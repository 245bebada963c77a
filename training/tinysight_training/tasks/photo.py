"""Fine-tune a pretrained MobileNetV3 on color photos, with optional knowledge distillation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight.datasets import Sample
from tinysight.errors import DataError
from tinysight.preprocessing import ObjectPreprocessor
from tinysight_converters.keras_io.loading import load_keras_model
from tinysight_training.augmentation.photo import apply_color_jitter, render_view, sample_view_transform
from tinysight_training.data.foreground_masks import MIN_CLASS_COUNT, estimate_foreground_masks
from tinysight_training.data.image_store import store_images
from tinysight_training.engine.loop import fit_model
from tinysight_training.engine.task import Batch, TrainingContext, TrainingResult
from tinysight_training.models.background_suppression import (
    append_cell_norms,
    compute_background_cells,
    compute_background_loss,
)
from tinysight_training.models.channel_equalization import equalize_channels
from tinysight_training.models.distillation import (
    FEATURE_COUNT,
    TeacherFeatures,
    add_distillation_head,
    add_distillation_loss,
    compute_teacher_features,
)
from tinysight_training.models.mobilenet import Block, build_mobilenet, copy_weights_to_blocks, load_blocks
from tinysight_training.recipe import Recipe
from tinysight_training.sampling import choose_random, choose_weighted_index
from tinysight_training.synthesis.photo_compositing import (
    CutOut,
    cut_out_product,
    generate_empty_counter,
    place_on_counter,
    remove_foreground,
)
from tinysight_training.synthesis.photo_negatives import generate_negative_photo
from tinysight_training.tasks.classification import ClassificationTask

_FEATURE_STRIDE = 32
# Training views are crops, so a smaller input shows objects at the inference scale.
_TRAINING_SIZE_FRACTION = 0.8
_HEAD_LEARNING_RATE_MULTIPLIER = 25.0
_COMPOSITE_PROBABILITY = 0.33
_REAL_NEGATIVE_PROBABILITY, _BACKGROUND_NEGATIVE_PROBABILITY = 0.2, 0.35
_EMPTY_COUNTER_PROBABILITY = 0.35
_EQUALIZATION_BATCH_COUNT, _CALIBRATION_NEGATIVE_COUNT = 3, 200


class PhotoTask(ClassificationTask):
    """Fine-tunes a photo classifier.

    The training outputs are the classes; with a teacher, a global feature and one for each cell; and each
    cell's norm, whose target is whether it is background.

    A third of the examples are a few items cut from a photo and composited on a synthetic counter or tray,
    often in a bag or under glare. A loss suppresses the features outside a composited product, so that a
    gallery depends less on the counter. A teacher adds feature distillation from DINOv2. With at least
    `MIN_CLASS_COUNT` classes its features also segment the products, and hands and crates become negatives;
    otherwise the product is assumed to be central. Channel ranges are equalized first, without which
    MobileNetV3 fails in int8.
    """

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        super().__init__(recipe, train_samples, negative_samples)
        self.preprocessor = ObjectPreprocessor(recipe.input_size, recipe.input_size, True)
        self._grid_size = max(1, round(recipe.input_size * _TRAINING_SIZE_FRACTION / _FEATURE_STRIDE))
        self._teacher: TeacherFeatures | None = None
        self._foreground_masks: ImageArray | None = None
        self._background_indices: list[int] = []
        class_sizes = Counter(sample.label for sample in train_samples)
        self._cumulative_weights = np.cumsum([class_sizes[sample.label] ** -0.5 for sample in train_samples])

    def train_model(self, context: TrainingContext) -> TrainingResult:
        blocks = load_blocks(self.recipe.backbone)
        head_weights = None
        if self.recipe.initial_weights_path:
            head_weights = self._load_initial_weights(blocks)
        else:
            batches = [self.get_batch(step)[0] for step in range(_EQUALIZATION_BATCH_COUNT)]
            equalize_channels(blocks, np.concatenate(batches))
        if self.recipe.teacher:
            self._prepare_distillation()
        result = fit_model(self._build_student(blocks, head_weights), self, context)
        model = self._build_inference_model(blocks, result.model)
        return TrainingResult(model, result.history, self._generate_calibration_negatives())

    def get_batch(self, step: int) -> Batch:
        rng = np.random.default_rng((self.recipe.seed, step))
        images, targets = zip(
            *(self._sample_example(rng) for _ in range(self.recipe.batch_size)), strict=True
        )
        return np.array(images)[..., ::-1].astype(np.float32), np.array(targets)

    def compute_loss(self, targets: Any, logits: Any) -> Any:
        class_count = self.output_count
        loss = super().compute_loss(targets[:, :class_count], logits[:, :class_count])
        if targets.shape[1] == class_count:
            return loss
        features, cells = slice(class_count, -(self._grid_size**2)), slice(-(self._grid_size**2), None)
        loss += compute_background_loss(targets[:, cells], logits[:, cells])
        if not self._teacher:
            return loss
        return add_distillation_loss(loss, targets[:, features], logits[:, features], self._grid_size)

    def count_correct(self, targets: FloatArray, logits: FloatArray) -> int:
        return super().count_correct(targets, logits[:, : self.output_count])

    @cached_property
    def _images(self) -> dict[Sample, ImageArray]:
        samples = [*self.train_samples, *self.negative_samples]
        return dict(store_images((sample, self._load_downscaled_image(sample)) for sample in samples))

    def _load_downscaled_image(self, sample: Sample) -> ImageArray:
        image = self.decode_sample(sample)
        scale = 1.25 * self.recipe.input_size / min(image.shape[:2])
        return cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA) if scale < 1 else image

    def _get_train_image(self, index: int) -> ImageArray:
        return self._images[self.train_samples[index]]

    def _prepare_distillation(self) -> None:
        """Compute the teacher's features, and foreground masks if there are enough classes."""
        samples = self.train_samples
        self._teacher = compute_teacher_features(self.recipe.teacher, len(samples), self._get_train_image)
        if len(self.labels) >= MIN_CLASS_COUNT:
            classes = [self.class_indices[sample.label] for sample in samples]
            self._foreground_masks = estimate_foreground_masks(self._teacher.patch_features, classes)
            coverage = self._foreground_masks.mean(axis=(1, 2)) / 255
            self._background_indices = np.flatnonzero((coverage > 0.08) & (coverage < 0.55)).tolist()

    def _sample_example(self, rng: Generator) -> tuple[ImageArray, FloatArray]:
        strength, view_size = self.recipe.augmentation_strength, self._grid_size * _FEATURE_STRIDE
        one_hot = np.zeros(self.output_count, np.float32)
        features = np.zeros((1 + self._grid_size**2 if self._teacher else 0, FEATURE_COUNT), np.float32)
        background = np.zeros(self._grid_size**2, np.float32)
        if rng.random() < self.recipe.negative_fraction:
            one_hot[-1] = 1
            source = self._sample_negative(rng)
            image = render_view(source, sample_view_transform(source.shape, rng, 0.7), view_size)
        else:
            index = choose_weighted_index(self._cumulative_weights, rng)
            one_hot[self.class_indices[self.train_samples[index].label]] = 1
            if self._teacher:
                features[0] = self._teacher.global_features[index]
            if rng.random() < _COMPOSITE_PROBABILITY * strength:
                scene, mask = place_on_counter(self._cut_out_product(index, rng), rng)
                image = cv2.resize(scene, (view_size, view_size))
                background = compute_background_cells(mask, self._grid_size)
            else:
                source = self._get_train_image(index)
                view = sample_view_transform(source.shape, rng, strength)
                image = render_view(source, view, view_size)
                if self._teacher:
                    features[1:] = self._teacher.pool_cell_features(index, view, self._grid_size)
        return apply_color_jitter(image, rng, strength), np.concatenate(
            [one_hot, features.ravel(), background]
        )

    def _cut_out_product(self, index: int, rng: Generator) -> CutOut:
        mask = None if self._foreground_masks is None else self._foreground_masks[index]
        # The product's lighting varies independently of the counter's.
        image = apply_color_jitter(self._get_train_image(index), rng, 0.7 * self.recipe.augmentation_strength)
        return cut_out_product(image, mask, rng)

    def _sample_negative(self, rng: Generator) -> ImageArray:
        if self.negative_samples and rng.random() < _REAL_NEGATIVE_PROBABILITY:
            return self._images[choose_random(self.negative_samples, rng)]
        masks = self._foreground_masks
        if masks is not None and self._background_indices and rng.random() < _BACKGROUND_NEGATIVE_PROBABILITY:
            index = choose_random(self._background_indices, rng)
            return remove_foreground(self._get_train_image(index), masks[index], rng)
        is_empty = rng.random() < _EMPTY_COUNTER_PROBABILITY
        return generate_empty_counter(rng) if is_empty else generate_negative_photo(rng)

    def _generate_calibration_negatives(self) -> list[Sample]:
        rng = np.random.default_rng((self.recipe.seed, 0, 0, 1))
        return [
            Sample("other", "drawn", apply_color_jitter(generate_negative_photo(rng), rng, 1))
            for _ in range(_CALIBRATION_NEGATIVE_COUNT if self.recipe.negative_fraction else 0)
        ]

    def _load_initial_weights(self, blocks: Sequence[Block]) -> list[FloatArray] | None:
        """Copy an earlier run's weights to `blocks`, and return its head's if the output count matches."""
        path = self.recipe.initial_weights_path
        source = load_keras_model(path)
        try:
            copy_weights_to_blocks(blocks, source)
        except ValueError as error:
            raise DataError(
                f"start_from names {path}, which is not a 'photo' network of this backbone."
            ) from error
        kernel, bias = source.get_layer("head").get_weights()
        return [kernel / _HEAD_LEARNING_RATE_MULTIPLIER, bias] if len(bias) == self.output_count else None

    def _build_student(self, blocks: Sequence[Block], head_weights: list[FloatArray] | None) -> keras.Model:
        """Return the model to train: a partly frozen backbone, a class head and any distillation head."""
        backbone = build_mobilenet(blocks, None)
        for index, block in enumerate(blocks):
            is_frozen = index < self.recipe.frozen_fraction * len(blocks)
            for convolution in block:
                # Depthwise kernels stay frozen: they have few weights, and their gradients are slow.
                is_trainable = not is_frozen and convolution is not block.depthwise
                backbone.get_layer(convolution.name).trainable = is_trainable
        # Scaling the head's input multiplies its effective learning rate.
        pooled = layers.Rescaling(_HEAD_LEARNING_RATE_MULTIPLIER)(
            layers.GlobalAveragePooling2D()(backbone.output)
        )
        # A zero-initialized head backpropagates no noise into the pretrained layers.
        head = layers.Dense(self.output_count, kernel_initializer="zeros", name="head")
        outputs = head(layers.Dropout(0.2)(pooled))
        if self._teacher:
            outputs = add_distillation_head(outputs, pooled, backbone.output)
        if head_weights:
            head.set_weights(head_weights)
        return keras.Model(backbone.input, append_cell_norms(outputs, backbone.output))

    def _build_inference_model(self, blocks: Sequence[Block], student: keras.Model) -> keras.Model:
        """Return the fixed-size model to export. The input of its only Dense layer serves as an embedding."""
        copy_weights_to_blocks(blocks, student)
        backbone = build_mobilenet(blocks, self.recipe.input_size)
        head = layers.Dense(self.output_count, name="head")
        logits = head(layers.GlobalAveragePooling2D(name="embedding")(backbone.output))
        kernel, bias = student.get_layer("head").get_weights()
        # Softmax ignores the mean of the logits, which would take up most of the output's int8 range.
        kernel, bias = (weights - weights.mean(axis=-1, keepdims=True) for weights in (kernel, bias))
        head.set_weights([kernel * _HEAD_LEARNING_RATE_MULTIPLIER, bias])
        return keras.Model(backbone.input, logits, name=self.recipe.network)
