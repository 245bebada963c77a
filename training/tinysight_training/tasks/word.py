"""Closed-vocabulary word classification, with an auxiliary CTC loss.

The auxiliary head predicts each word's letters, so that words with letters in common share features. It is
discarded after training. A target row is the one-hot class followed by the letter indices.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight.datasets import Sample
from tinysight.preprocessing.word import WordPreprocessor
from tinysight.tasks.inputs import extract_input
from tinysight.text.bidi import to_visual
from tinysight_training.augmentation.word import apply_jitter, augment_word
from tinysight_training.data.word_sampler import WordSampler, generate_spliced_samples
from tinysight_training.engine.loop import fit_model
from tinysight_training.engine.task import Batch, TrainingContext, TrainingResult
from tinysight_training.models.cnn import build_word_model, remove_ctc_head
from tinysight_training.recipe import Recipe
from tinysight_training.tasks.classification import ClassificationTask, is_mostly_right_to_left

_CTC_LOSS_WEIGHT = 0.25
_SPLICED_NEGATIVE_COUNT = 600
_BATCHES_PER_GROUP = 20


class WordTask(ClassificationTask):
    """Trains a word classifier on augmented real words, rendered fonts and out-of-vocabulary words.

    The input is 32 x 128 pixels by default. Out-of-vocabulary refusal is trained and calibrated on synthetic
    spliced words, and on any real negative samples.
    """

    preprocessor: WordPreprocessor

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        super().__init__(recipe, train_samples, negative_samples)
        width = recipe.input_width or 4 * recipe.input_size
        self.preprocessor = WordPreprocessor(recipe.input_size, width, is_mostly_right_to_left(train_samples))
        self._sampler = WordSampler(recipe, train_samples, negative_samples, self.labels)
        letters = sorted(set("".join(self.labels).lower()))
        self._letter_indices = {letter: index for index, letter in enumerate(letters, 1)}
        self._token_count = len(letters) + 1
        # CTC needs a column (4 pixels) for each letter, and a blank between repeated letters.
        self._max_letters = width // 8
        self._get_batch_group = lru_cache(maxsize=1)(self._generate_batch_group)

    def build_model(self) -> keras.Model:
        """Return the model to train, including the auxiliary CTC head."""
        return build_word_model(self.recipe, self.preprocessor.width, self.output_count, self._token_count)

    def train_model(self, context: TrainingContext) -> TrainingResult:
        result = fit_model(self.build_model(), self, context)
        negatives = []
        if self.recipe.negative_fraction:
            negatives = generate_spliced_samples(context.validation_samples, _SPLICED_NEGATIVE_COUNT)
        return TrainingResult(remove_ctc_head(result.model, self.recipe.network), result.history, negatives)

    def get_batch(self, step: int) -> Batch:
        # Generating a batch costs half as much as a training step, so each is used twice, with new jitter.
        group, offset = divmod(step, 2 * _BATCHES_PER_GROUP)
        images, targets = self._get_batch_group(group)[offset % _BATCHES_PER_GROUP]
        rng = np.random.default_rng((self.recipe.seed, group, offset))
        jittered = [apply_jitter(image, rng, self.recipe.augmentation_strength) for image in images]
        return np.array(jittered)[..., None], targets

    def build_eval_batches(self, samples: Sequence[Sample]) -> list[Batch]:
        """Return batches with empty letter targets, so that their loss is the classification loss alone."""
        return [
            (inputs, np.pad(targets, ((0, 0), (0, self._max_letters))))
            for inputs, targets in super().build_eval_batches(samples)
        ]

    def compute_loss(self, targets: Any, logits: Any) -> Any:
        class_count = self.output_count
        class_loss = super().compute_loss(targets[:, :class_count], logits[:, :class_count])
        letters = ops.cast(targets[:, class_count:], "int32")
        column_count = (logits.shape[1] - class_count) // self._token_count
        columns = ops.reshape(logits[:, class_count:], (-1, column_count, self._token_count))
        lengths = ops.sum(ops.cast(letters > 0, "int32"), axis=1)
        ctc_loss = ops.ctc_loss(letters, columns, lengths, ops.full_like(lengths, column_count))
        return class_loss + _CTC_LOSS_WEIGHT * ops.where(lengths > 0, ctc_loss, 0)

    def count_correct(self, targets: FloatArray, logits: FloatArray) -> int:
        return super().count_correct(targets[:, : self.output_count], logits[:, : self.output_count])

    def _generate_batch_group(self, group: int) -> list[Batch]:
        rng = np.random.default_rng((self.recipe.seed, group))
        return [self._generate_batch(rng) for _ in range(_BATCHES_PER_GROUP)]

    def _generate_batch(self, rng: Generator) -> Batch:
        images: list[ImageArray] = []
        classes = []
        letter_targets = np.zeros((self.recipe.batch_size, self._max_letters), np.float32)
        while len(images) < self.recipe.batch_size:
            word = self._sampler.sample_word(rng)
            image = augment_word(word.image, rng, self.recipe.augmentation_strength)
            if preprocessed := extract_input(self.preprocessor, image):
                letters = [self._letter_indices.get(letter, 0) for letter in to_visual(word.text).lower()]
                if len(letters) <= self._max_letters and all(letters):
                    letter_targets[len(images), : len(letters)] = letters
                images.append(preprocessed[0])
                classes.append(self.class_indices.get(word.text, len(self.labels)))
        inputs, class_targets = self.stack_batch(images, classes)
        return inputs, np.hstack((class_targets, letter_targets))
