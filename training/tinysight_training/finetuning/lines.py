"""Fine-tune a line reader of either kind, with synthetic lines as replay."""

from __future__ import annotations

import string
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any, TypeVar

import cv2
from numpy.random import Generator

from tinysight.core.types import MAX_WIDTH, FloatArray, ImageArray
from tinysight.datasets import Sample
from tinysight.decoding.columns import EXTRA_CHANNEL_COUNT
from tinysight.decoding.spans import PUNCTUATION
from tinysight.evaluation.scoring import DIGITS_ONLY_KEY
from tinysight.preprocessing.line import LinePreprocessor
from tinysight.preprocessing.text_line import TextLinePreprocessor
from tinysight.tasks.inputs import extract_input
from tinysight.text.bidi import to_visual
from tinysight_training.augmentation.line import augment_line_image
from tinysight_training.data.binarized_line_targets import (
    UPSIDE_DOWN_FRACTION,
    BinarizedLineEncoder,
    EncodedLine,
    bucket_by_width,
)
from tinysight_training.data.image_store import store_gray_images, store_images
from tinysight_training.data.line_sampler import LineExample
from tinysight_training.data.line_segmentation import limit_line_height
from tinysight_training.data.line_targets import LabelledLine, LineEncoder, TargetFlag, batch_by_width
from tinysight_training.data.text_line_corpus import get_script_digits, get_target_flags
from tinysight_training.data.text_line_sampler import RealLine, TextLineSampler
from tinysight_training.engine.task import Batch
from tinysight_training.finetuning.base_model import BaseModel
from tinysight_training.finetuning.task import BATCH_SIZE, FinetuningTask, validate_usable_count
from tinysight_training.models.binarized_line_loss import compute_binarized_line_loss
from tinysight_training.models.text_line_loss import TextLineLoss
from tinysight_training.recipe import Recipe
from tinysight_training.sampling import choose_random
from tinysight_training.synthesis.text_lines.assets import load_line_assets
from tinysight_training.synthesis.text_lines.renderer import LineRenderer
from tinysight_training.tasks.text_line import stack_line_networks

Line = TypeVar("Line")

# This many batches are generated together and sorted by width, to minimize padding.
_BATCHES_PER_GROUP = 4
_MAX_REPLAY_WIDTH = 256
_REPLAY_NEGATIVE_FRACTION = 0.08
_WIDTH_STEP = 32


class _LineFinetuning(FinetuningTask):
    """Replays synthetic lines, damage and non-text. They need no labels, so both kinds share one renderer."""

    def __init__(self, base: BaseModel, samples: Sequence[Sample]) -> None:
        super().__init__(base, samples)
        self._preprocessor = base.card.preprocessing
        digit = next(filter(str.isdecimal, self.labels), "0")
        recipe = Recipe(network="line", dot_characters="\N{ARABIC-INDIC DIGIT ZERO}")
        letters = list(filter(str.isalpha, self.labels))
        assets = load_line_assets(recipe, [*get_script_digits(digit), *letters], {})
        if not assets.style_weights:  # Nothing built in draws this script.
            assets = load_line_assets(recipe, [*string.digits, *letters], {})
        self._renderer = LineRenderer(assets)
        self._replay_sampler = TextLineSampler(self._renderer, {}, {}, (), _REPLAY_NEGATIVE_FRACTION)

    def generate_synthetic_image(self, rng: Generator) -> ImageArray:
        line = self._replay_sampler.sample_line(rng)
        return cv2.flip(line.image, -1) if TargetFlag.UPSIDE_DOWN in line.flags else line.image

    def iter_replay_inputs(self, rng: Generator) -> Iterator[FloatArray]:
        return (inputs for inputs, _ in _iter_batches(self._sample_replay_line, bucket_by_width, rng))

    def _sample_replay_line(self, rng: Generator) -> EncodedLine | None:
        line = extract_input(self._preprocessor, self.generate_synthetic_image(rng))
        return (line[0], []) if line and line[0].shape[1] <= _MAX_REPLAY_WIDTH else None


class BinarizedLineFinetuning(_LineFinetuning):
    """Fine-tunes the network of a "line" model."""

    regression_channel_count = 1

    def __init__(self, base: BaseModel, samples: Sequence[Sample]) -> None:
        super().__init__(base, samples)
        assert isinstance(self._preprocessor, LinePreprocessor)
        self.student = self.networks[0]
        self._encoder = BinarizedLineEncoder(self.labels, self._preprocessor, PUNCTUATION)
        examples = (
            LineExample(image, to_visual(sample.label), bool(sample.extra.get(DIGITS_ONLY_KEY)))
            for sample, image in zip(samples, store_gray_images(samples), strict=True)
        )
        self._examples = [example for example in examples if self._encoder.encode(example, False)]
        validate_usable_count(len(self._examples), samples)

    def iter_site_batches(self, rng: Generator) -> Iterator[Batch]:
        return _iter_batches(self._sample_site_line, bucket_by_width, rng)

    def compute_loss(self, targets: Any, outputs: Any) -> Any:
        return compute_binarized_line_loss(targets, outputs, self._encoder.is_punctuation)

    def _sample_site_line(self, rng: Generator) -> EncodedLine | None:
        example = choose_random(self._examples, rng)
        example = example._replace(image=augment_line_image(example.image, rng, 1.0))
        return self._encoder.encode(example, rng.random() < UPSIDE_DOWN_FRACTION)


class TextLineFinetuning(_LineFinetuning):
    """Fine-tunes the network of a "text_line" model, together with its refiner if it has one."""

    regression_channel_count = EXTRA_CHANNEL_COUNT

    def __init__(self, base: BaseModel, samples: Sequence[Sample]) -> None:
        super().__init__(base, samples)
        assert isinstance(self._preprocessor, TextLinePreprocessor)
        for network, name in zip(self.networks, ("text", "refiner"), strict=False):
            network.name = name
        self.student = stack_line_networks(self.networks)
        widths = range(_WIDTH_STEP, MAX_WIDTH + 1, _WIDTH_STEP)
        self._encoder = LineEncoder(self.labels, self._preprocessor, widths)
        self._loss = TextLineLoss(self.labels)
        lines = [
            RealLine(image, sample.label, get_target_flags(sample))
            for sample, image in store_images(
                (sample, limit_line_height(sample.grey())) for sample in samples
            )
            if self._encoder.encode(LabelledLine(image, sample.label))
        ]
        validate_usable_count(len(lines), samples)
        self._site_sampler = TextLineSampler(self._renderer, {"site": lines}, {"site": 1.0}, (), 0.0)

    def iter_site_batches(self, rng: Generator) -> Iterator[Batch]:
        return _iter_batches(
            lambda rng: self._encoder.encode(self._site_sampler.sample_line(rng)), batch_by_width, rng
        )

    def compute_loss(self, targets: Any, outputs: Any) -> Any:
        return self._loss(targets, outputs)


def _iter_batches(
    sample_line: Callable[[Generator], Line | None],
    build_batches: Callable[[Sequence[Line], int], list[Batch]],
    rng: Generator,
) -> Iterator[Batch]:
    lines = filter(None, map(sample_line, repeat(rng)))
    while True:
        batches = build_batches(list(islice(lines, _BATCHES_PER_GROUP * BATCH_SIZE)), BATCH_SIZE)
        yield from (batches[index] for index in rng.permutation(len(batches)))
