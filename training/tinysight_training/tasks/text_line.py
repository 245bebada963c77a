"""Text-line recognition by one network, or by a fast network and a refiner that train on the same lines."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tinysight.core.types import FloatArray
from tinysight.datasets import Sample
from tinysight.decoding.columns import BLANK, EXTRA_CHANNEL_COUNT, SPECIAL_CHARACTERS
from tinysight.errors import DataError
from tinysight.model import REFINER_ATTACHMENT
from tinysight.preprocessing.text_line import TextLinePreprocessor
from tinysight.text.accents import fold_accents
from tinysight_converters.run_directory import RunDirectory
from tinysight_training.data.collection_mixing import group_by_collection
from tinysight_training.data.image_store import store_gray_images
from tinysight_training.data.line_targets import (
    EncodedLine,
    LabelledLine,
    LineEncoder,
    batch_by_width,
)
from tinysight_training.data.text_line_corpus import (
    TextLineCorpus,
    apply_label_conventions,
    build_corpus,
    compose_numbers,
    get_target_flags,
    infer_labels,
    split_glyphs_and_lines,
)
from tinysight_training.data.text_line_sampler import RealLine, TextLineSampler
from tinysight_training.engine.loop import fit_model
from tinysight_training.engine.task import Batch, MinibatchTask, TrainingContext, TrainingResult
from tinysight_training.models.cnn import load_initial_weights
from tinysight_training.models.dequantization import load_converted_weights
from tinysight_training.models.line_equalization import equalize_line_network
from tinysight_training.models.text_line import build_line_networks
from tinysight_training.models.text_line_loss import TextLineLoss
from tinysight_training.recipe import Recipe
from tinysight_training.synthesis.text_lines.assets import load_line_assets
from tinysight_training.synthesis.text_lines.renderer import LineRenderer

logger = logging.getLogger(__name__)

# This many batches are generated together and sorted by width, to minimize padding.
_BATCHES_PER_GROUP = 12
_MAX_COMPOSED_EVAL_SAMPLES = 1500
_FIT_CHECK_LINE_COUNT = 200


class TextLineTask(MinibatchTask):
    """Trains the networks of a "text_line" model on real and synthetic lines.

    Lines are synthesized from fonts, stroke templates and displays, with damage that the model learns to
    refuse. Negative samples with one-character labels are composed into foreign numbers, and crops of the
    others serve as non-text.

    Attributes:
        sampler: The source of training lines.
        encoder: Turns a line into the networks' input and targets.
        loss: The loss of the networks' stacked outputs.
    """

    preprocessor: TextLinePreprocessor
    label_noun = "characters"
    reports_class_metrics = False

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        super().__init__(recipe, train_samples, negative_samples)
        self.labels = list(infer_labels((sample.label for sample in train_samples), recipe.digits))
        self.preprocessor = TextLinePreprocessor(recipe.input_size)
        self.encoder = LineEncoder(self.labels, self.preprocessor, recipe.bucket_widths)
        self.loss = TextLineLoss(self.labels)
        negative_glyphs = [sample for sample in negative_samples if len(sample.label) == 1]
        corpus = build_corpus(train_samples, negative_glyphs, "".join(self.labels[:10]), recipe)
        self._check_corpus(corpus)
        digit_weights = _get_collection_weights(corpus.digit_counts, recipe)
        digit_samples = {corpus.digits[name]: weight for name, weight in digit_weights.items()}
        assets = load_line_assets(recipe, self.labels, digit_samples, corpus.letters, corpus.foreign_glyphs)
        # Without a font, a template or a glyph for the script's digits, every labelled line is real.
        real_fraction = recipe.real_line_fraction if assets.style_weights else 1.0
        line_weights = _get_collection_weights({k: len(lines) for k, lines in corpus.lines.items()}, recipe)
        self.sampler = TextLineSampler(
            LineRenderer(assets),
            corpus.lines,
            {name: real_fraction * w / sum(line_weights.values()) for name, w in line_weights.items()},
            store_gray_images(sample for sample in negative_samples if len(sample.label) != 1),
            recipe.negative_fraction,
        )
        self._get_batch_group = lru_cache(maxsize=1)(self._generate_batch_group)

    def build_networks(self) -> list[keras.Model]:
        """Return the main network and any refiner, with the weights of the recipe's `start_from`, if set.

        Raises:
            DataError: `start_from` has networks of other shapes than the recipe's.
        """
        recipe, source = self.recipe, self.recipe.initial_weights_path
        networks = build_line_networks(recipe.network_shapes, len(self.labels), recipe.input_size)
        if recipe.starts_from_converted_model:
            images = self.get_batch(0)[0]
            for network, attachment in zip(networks, (None, REFINER_ATTACHMENT), strict=False):
                load_converted_weights(
                    network, source, images, self.labels, len(SPECIAL_CHARACTERS), attachment
                )
        elif source:
            paths = Path(source), RunDirectory(Path(source).parent).refiner_path
            for network, path in zip(networks, paths, strict=False):
                load_initial_weights(network, str(path))
        return networks

    def train_model(self, context: TrainingContext) -> TrainingResult:
        networks = self.build_networks()
        result = fit_model(stack_line_networks(networks), self, context)
        self.equalize_networks(networks)
        return replace(result, model=networks[0], refiner=networks[1] if len(networks) > 1 else None)

    def equalize_networks(self, networks: Sequence[keras.Model]) -> None:
        """Prepare trained `networks` for int8 quantization, without changing their outputs."""
        images = max((images for images, _ in self._get_batch_group(0)), key=lambda images: images.size)
        for network in networks:
            equalize_line_network(network, images)

    def get_batch(self, step: int) -> Batch:
        group, offset = divmod(step, _BATCHES_PER_GROUP)
        return self._get_batch_group(group)[offset]

    def build_eval_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return the lines and letters with their label conventions, and numbers composed from the digits."""
        rng, eval_samples = np.random.default_rng(self.recipe.seed), []
        for members in group_by_collection(samples).values():
            glyphs, lines = split_glyphs_and_lines(members)
            lines += [glyph for glyph in glyphs if glyph.label in self.labels[10:]]
            eval_samples += [apply_label_conventions(line, self.recipe) for line in lines]
            digits = [glyph for glyph in glyphs if glyph.label in self.labels[:10]]
            count = min(_MAX_COMPOSED_EVAL_SAMPLES, len(digits) // 2)
            eval_samples += compose_numbers(digits, count, self.recipe.dot_characters, rng)
        return eval_samples

    def build_eval_batches(self, samples: Sequence[Sample]) -> list[Batch]:
        lines = (LabelledLine(s.grey(), fold_accents(s.label), None, get_target_flags(s)) for s in samples)
        return batch_by_width(list(filter(None, map(self.encoder.encode, lines))), self.recipe.batch_size)

    def compute_loss(self, targets: Any, logits: Any) -> Any:
        return self.loss(targets, logits)

    def count_correct(self, targets: FloatArray, logits: FloatArray) -> int:
        """Count the lines that the last network's greedy path reads correctly."""
        paths = logits[:, -1, :, :-EXTRA_CHANNEL_COUNT].argmax(axis=2)
        correct_count = 0
        for row, path in zip(targets.astype(int), paths, strict=True):
            canonical = self.loss.equivalences[row[0]].argmax(axis=1)
            expected = [index for index in canonical[row[1 : 1 + len(path) // 2]] if index != BLANK]
            correct_count += [index for index, _ in groupby(canonical[path]) if index != BLANK] == expected
        return correct_count

    def _check_corpus(self, corpus: TextLineCorpus) -> None:
        """Raise DataError if `corpus` is unusable, and warn of lines that the encoder would drop."""
        if not (corpus.lines or corpus.digits or corpus.letters):
            raise DataError("The data has no line, and no glyph that is a digit or a Latin letter.")
        names = corpus.lines.keys() | corpus.digits.keys()
        if self.recipe.collection_weights and self.recipe.collection_weights.keys() != names:
            raise DataError(
                f"The recipe's mix names {sorted(self.recipe.collection_weights)}, "
                f"but the collections of lines and digits are {sorted(names)}."
            )
        dropped = {name: self._estimate_dropped_fraction(lines) for name, lines in corpus.lines.items()}
        reason = f"blank, wider than widths = {self.recipe.bucket_widths}, or too narrow for their labels"
        if set(dropped.values()) == {1}:
            raise DataError(f"All lines are {reason}. The text recipe needs each image's transcription.")
        for name, fraction in dropped.items():
            if fraction > 0.1:
                logger.info(
                    f"Skipping {fraction:.0%} of the lines of {name or 'the data'}: they are {reason}."
                )

    def _estimate_dropped_fraction(self, lines: Sequence[RealLine]) -> float:
        subset = lines[:: max(1, len(lines) // _FIT_CHECK_LINE_COUNT)]
        unsegmented = (LabelledLine(line.image, line.text) for line in subset if not line.word_boundaries)
        return sum(self.encoder.encode(line) is None for line in unsegmented) / len(subset)

    def _generate_batch_group(self, group: int) -> list[Batch]:
        rng = np.random.default_rng((self.recipe.seed, group))
        self.sampler.reset()
        lines: list[EncodedLine] = []
        while len(lines) < _BATCHES_PER_GROUP * self.recipe.batch_size:
            if line := self.encoder.encode(self.sampler.sample_line(rng)):
                lines.append(line)
        batches = batch_by_width(lines, self.recipe.batch_size)
        return [batches[index] for index in rng.permutation(len(batches))]


def stack_line_networks(networks: Sequence[keras.Model]) -> keras.Model:
    """Return a model that runs each network on one input, with the outputs that `TextLineLoss` takes."""
    pixels = keras.Input(networks[0].input.shape[1:])
    return keras.Model(pixels, keras.layers.Concatenate(axis=1)([network(pixels) for network in networks]))


def _get_collection_weights(sizes: Mapping[str, int], recipe: Recipe) -> dict[str, float]:
    return {name: recipe.collection_weights.get(name, size) for name, size in sizes.items()}
