"""Transfer learning: train a classification head on the cached features of a frozen backbone."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np

from tinysight.core.types import FloatArray, ImageArray
from tinysight.datasets import Sample
from tinysight.errors import DataError
from tinysight.preprocessing import PhotoPreprocessor, WordPreprocessor
from tinysight_converters.keras_io.runtime import KerasRuntime
from tinysight_training.augmentation.affine import apply_random_affine
from tinysight_training.data.feature_cache import CachedFeatures, FeatureCache
from tinysight_training.engine.loop import fit_model
from tinysight_training.engine.task import Batch, TrainingContext, TrainingResult
from tinysight_training.models.feature_extractor import build_feature_extractor
from tinysight_training.models.heads import HEADS, build_head
from tinysight_training.recipe import Recipe
from tinysight_training.tasks.classification import (
    ClassificationTask,
    compute_epoch_order,
    is_mostly_right_to_left,
    iter_eval_slices,
)

logger = logging.getLogger(__name__)


class FrozenBackboneTask(ClassificationTask):
    """Classifies the cropped word if `recipe.input_width` is set, else the whole image in grayscale.

    A word is detected, deskewed and stretched; a whole image is resized to a square. A ViT's input sizes must
    be multiples of its patch size.
    """

    _train_features: CachedFeatures
    _train_classes: list[int]

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        if recipe.head not in HEADS:
            raise DataError(f"The recipe's head is {recipe.head!r}, but must be one of {', '.join(HEADS)}.")
        super().__init__(recipe, train_samples, negative_samples)
        height, width = recipe.input_size, recipe.input_width or recipe.input_size
        if recipe.input_width:
            self.preprocessor = WordPreprocessor(height, width, is_mostly_right_to_left(train_samples))
        else:
            self.preprocessor = PhotoPreprocessor(height, width, False)
        self._extractor = build_feature_extractor(recipe.backbone, height, width)
        self._cache = FeatureCache(self._extractor)

    def train_model(self, context: TrainingContext) -> TrainingResult:
        images, self._train_classes = self.preprocess_samples(self.train_samples)
        if not images:
            raise DataError("Every training image is blank.")
        views = [view for image in images for view in (image, *self._generate_augmented_copies(image))]
        logger.info("The backbone's features are kept in %s, which is safe to delete.", self._cache.directory)
        self._train_features = self._cache.get_features(views)
        head = build_head(self.recipe.head, self._extractor.output_shape[1:], self.output_count)
        logger.info(
            f"It ran on {self._cache.computed_count:,} of {len(views):,} training images, and the cache "
            f"holds {self._train_features.table.nbytes / 1e6:,.0f} MB. Training {head.count_params():,} of "
            f"{head.count_params() + self._extractor.count_params():,} parameters."
        )
        result = fit_model(head, self, context)
        runtime = _CachedRuntime(self._cache, KerasRuntime(result.model))
        pixels = keras.Input(self._extractor.input_shape[1:], name="pixels")
        model = keras.Model(pixels, result.model(self._extractor(pixels)), name=self.recipe.network)
        return TrainingResult(model, result.history, runtime=runtime)

    def get_batch(self, step: int) -> Batch:
        """Return features in shuffled epochs. Each epoch uses the next view of every image."""
        recipe, image_count = self.recipe, len(self._train_classes)
        view_count = 1 + recipe.augmented_copy_count
        epochs, offsets = np.divmod(step * recipe.batch_size + np.arange(recipe.batch_size), image_count)
        indices = np.array(
            [
                compute_epoch_order(image_count, recipe.seed, epoch)[offset]
                for epoch, offset in zip(epochs, offsets, strict=True)
            ]
        )
        features = self._train_features[indices * view_count + (indices + epochs) % view_count]
        return features, self.encode_one_hot([self._train_classes[index] for index in indices])

    def build_eval_batches(self, samples: Sequence[Sample]) -> list[Batch]:
        images, classes = self.preprocess_samples(samples)
        if not images:
            return []
        features = self._cache.get_features(images)
        return [
            (features[rows], self.encode_one_hot(classes[rows])) for rows in iter_eval_slices(len(images))
        ]

    def _generate_augmented_copies(self, image: ImageArray) -> list[ImageArray]:
        # The seed depends only on the image, so that every fold and trial hits the same cache entries.
        rng = np.random.default_rng(zlib.crc32(image.tobytes()))
        strength, allow_flip = self.recipe.augmentation_strength, self.preprocessor.is_natural_image
        return [
            apply_random_affine(image, rng, strength, allow_flip)
            for _ in range(self.recipe.augmented_copy_count)
        ]


@dataclass
class _CachedRuntime:
    """A `Runtime` for the whole model that reads the backbone's output from the cache."""

    cache: FeatureCache
    head: KerasRuntime
    device: str = "Keras"

    def run(self, batch: ImageArray) -> FloatArray:
        return self.head.run(self.cache.get_features(list(batch))[:])

    def close(self) -> None:
        """Do nothing: the task owns the Keras models."""
