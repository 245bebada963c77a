"""Text line recognition with CTC, on binarized lines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import keras
import numpy as np

from tinysight.core.types import FloatArray
from tinysight.datasets import Sample
from tinysight.errors import DataError
from tinysight.evaluation.scoring import DIGITS_ONLY_KEY
from tinysight.preprocessing.line import LinePreprocessor
from tinysight.text.bidi import to_logical, to_visual
from tinysight_training.augmentation.line import jitter_line_batch
from tinysight_training.data.binarized_line_targets import (
    UPSIDE_DOWN_FRACTION,
    BinarizedLineEncoder,
    EncodedLine,
    bucket_by_width,
)
from tinysight_training.data.collection_mixing import group_by_collection
from tinysight_training.data.glyph_pools import extract_real_glyphs
from tinysight_training.data.line_sampler import LineExample, LineSampler, split_glyphs_and_strings
from tinysight_training.engine.loop import fit_model
from tinysight_training.engine.task import Batch, MinibatchTask, TrainingContext, TrainingResult
from tinysight_training.models.binarized_line_loss import compute_binarized_line_loss
from tinysight_training.models.cnn import build_line_model
from tinysight_training.models.dequantization import load_converted_weights
from tinysight_training.recipe import Recipe
from tinysight_training.synthesis.line_composition import WriterStyles, compose_line
from tinysight_training.synthesis.line_rendering import render_line_image

# This many batches are generated together and bucketed by width, to minimize padding.
_BATCHES_PER_GROUP = 12
# The receptive field is narrower than this, so wider synthetic numbers would only add padding.
_MAX_NUMBER_WIDTH = 240
_MAX_COMPOSED_EVAL_SAMPLES = 1500


class LineTask(MinibatchTask):
    """Trains a convolutional CTC recognizer on real and synthetic lines.

    Negative samples with one-character labels are composed into foreign numbers.
    """

    preprocessor: LinePreprocessor
    label_noun = "characters"
    reports_class_metrics = False

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        super().__init__(recipe, train_samples, negative_samples)
        self._sampler = LineSampler(recipe, train_samples, negative_samples)
        self.labels = self._sampler.alphabet
        self.preprocessor = LinePreprocessor(recipe.input_size)
        self.output_count = len(self.labels) + 3
        self._encoder = BinarizedLineEncoder(self.labels, self.preprocessor, recipe.punctuation)
        self._get_batch_group = lru_cache(maxsize=1)(self._generate_batch_group)

    def build_model(self) -> keras.Model:
        """Return the model to train."""
        model = build_line_model(self.recipe, self.output_count)
        if self.recipe.starts_from_converted_model:
            source, (images, _) = self.recipe.initial_weights_path, self.get_batch(0)
            load_converted_weights(model, source, images, self.labels, first_label_index=1)
        return model

    def train_model(self, context: TrainingContext) -> TrainingResult:
        return fit_model(self.build_model(), self, context)

    def get_batch(self, step: int) -> Batch:
        group, offset = divmod(step, 2 * _BATCHES_PER_GROUP)
        images, targets = self._get_batch_group(group)[offset % _BATCHES_PER_GROUP]
        # Generating a batch costs nearly as much as a training step, so each is reused once, with jitter.
        if offset >= _BATCHES_PER_GROUP:
            images = jitter_line_batch(images, np.random.default_rng((self.recipe.seed, group, offset)))
        return images, targets

    def build_eval_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return the real strings unchanged, and lines composed from the single glyphs."""
        recipe, rng = self.recipe, np.random.default_rng(self.recipe.seed)
        lines = []
        for name, members in group_by_collection(samples).items():
            glyph_samples, strings = split_glyphs_and_strings(members)
            extra = {DIGITS_ONLY_KEY: "1"} if name in recipe.unpunctuated_collections else {}
            lines += [Sample(s.label, s.name, s.source, s.split, s.writer, name, extra) for s in strings]
            glyphs = extract_real_glyphs(glyph_samples)
            styles, collection = WriterStyles(glyphs), f"{name}, composed"
            for index in range(min(_MAX_COMPOSED_EVAL_SAMPLES, len(glyphs) // 2)):
                text = self._sampler.generate_text(styles, rng).strip(recipe.punctuation)
                foreground = compose_line(text, styles, rng, recipe.dot_characters, 0.5)
                image = render_line_image(foreground, rng, 0.3, corrupt=False)
                split = glyph_samples[0].split
                lines.append(
                    Sample(to_logical(text), f"{collection} {index}", image, split, None, collection)
                )
        return lines

    def build_eval_batches(self, samples: Sequence[Sample]) -> list[Batch]:
        examples = (
            LineExample(sample.grey(), to_visual(sample.label), bool(sample.extra.get(DIGITS_ONLY_KEY)))
            for sample in samples
        )
        lines = [line for example in examples if (line := self._encoder.encode(example, False))]
        return bucket_by_width(lines, self.recipe.batch_size)

    def compute_loss(self, targets: Any, logits: Any) -> Any:
        return compute_binarized_line_loss(targets, logits, self._encoder.is_punctuation)

    def count_correct(self, targets: FloatArray, logits: FloatArray) -> int:
        correct_count = 0
        for target, path in zip(targets.astype(int), logits[:, 0, :, :-1].argmax(2), strict=True):
            decoded = path[(path > 0) & (path != np.r_[0, path[:-1]])]
            decoded = decoded[~self._encoder.is_punctuation[decoded]] if target[1] else decoded
            correct_count += np.array_equal(decoded, np.trim_zeros(target[2:]))
        return correct_count

    def _generate_batch_group(self, group: int) -> list[Batch]:
        rng = np.random.default_rng((self.recipe.seed, group))
        lines: list[EncodedLine] = []
        failure_count = 0
        while len(lines) < _BATCHES_PER_GROUP * self.recipe.batch_size:
            example = self._sampler.sample_line(rng)
            line = self._encoder.encode(example, rng.random() < UPSIDE_DOWN_FRACTION)
            if line is None:
                failure_count += 1
                if failure_count > 100 + len(lines):
                    raise DataError(
                        "Most lines are blank, or too narrow for their labels. The line recipe needs each "
                        "image's transcription; for images labeled by class, use the glyph recipe."
                    )
            elif example.is_real or line[0].shape[1] <= _MAX_NUMBER_WIDTH or not self._sampler.is_numeric:
                lines.append(line)
        batches = bucket_by_width(lines, self.recipe.batch_size)
        return [batches[index] for index in rng.permutation(len(batches))]
