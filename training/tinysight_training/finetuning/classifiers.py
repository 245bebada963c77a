"""Fine-tune a glyph classifier, or the head of a photo classifier."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import keras
import numpy as np
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight.datasets import Dataset, Sample
from tinysight.errors import OptionError
from tinysight.images import to_bgr
from tinysight.preprocessing import decode_image_for
from tinysight.tasks.inputs import extract_input
from tinysight_converters.keras_io.runtime import KerasRuntime
from tinysight_converters.synthetic_images.negatives import generate_negative_image
from tinysight_training.augmentation.distortion import GLYPH_CANVAS_SIZE
from tinysight_training.augmentation.glyph import augment_glyph
from tinysight_training.augmentation.photo import apply_color_jitter, render_view, sample_view_transform
from tinysight_training.data.glyph_pools import extract_real_glyphs
from tinysight_training.engine.task import Batch
from tinysight_training.finetuning.base_model import BaseModel
from tinysight_training.finetuning.feature_synthesis import synthesize_class_features
from tinysight_training.finetuning.task import BATCH_SIZE, FinetuningTask, validate_usable_count
from tinysight_training.models.layer_weights import apply_with_weights
from tinysight_training.resources import list_resource_names
from tinysight_training.sampling import choose_random
from tinysight_training.synthesis.photo_negatives import generate_negative_photo
from tinysight_training.synthesis.stroke_templates import StrokeTemplates

_LABEL_SMOOTHING = 0.02
_GLYPH_SIZE = 44
_VIEWS_PER_PHOTO, _NEGATIVE_PHOTO_COUNT = 4, 64
_CLASS_FEATURE_COUNT, _NEGATIVES_PER_BATCH = 2000, 4
# Replay distils from the initial head, in which a new class must not share its nearest class's probability.
_IMPRINTING_MARGIN = 4.0


class _ClassifierFinetuning(FinetuningTask):
    """Cross-entropy over the base model's classes, the new ones, and any reject class."""

    def __init__(self, base: BaseModel, samples: Sequence[Sample]) -> None:
        super().__init__(base, samples)
        head = self.networks[0].layers[-1]
        if not isinstance(head, keras.layers.Dense):
            raise OptionError(f"{base.card.name} does not end in a Dense layer, so it cannot be fine-tuned.")
        new_labels = [label for label in Dataset(list(samples)).labels if label not in self.labels]
        # A new class starts as the mean of the others, which is never the prediction.
        indices = [len(self.labels)] * len(new_labels)
        weights = [
            np.insert(values, indices, values.mean(axis=-1, keepdims=True), axis=-1) if indices else values
            for values in head.get_weights()
        ]
        self._head = keras.layers.Dense(head.units + len(new_labels), name="head")
        logits = apply_with_weights(self._head, head.input, *weights)
        self.networks = [keras.Model(self.networks[0].input, logits)]
        self.labels += new_labels
        self._preprocessor = base.card.preprocessing

    def compute_loss(self, targets: Any, outputs: Any) -> Any:
        return keras.losses.categorical_crossentropy(
            targets, outputs, from_logits=True, label_smoothing=_LABEL_SMOOTHING
        )

    def _iter_inputs(self, examples: Iterable[tuple[ImageArray, str]]) -> Iterator[tuple[ImageArray, str]]:
        """Preprocess each (image, label), and skip the blank ones."""
        for image, label in examples:
            if inputs := extract_input(self._preprocessor, decode_image_for(self._preprocessor, image)):
                yield np.atleast_3d(inputs[0]), label

    def _iter_batches(self, examples: Iterator[tuple[Any, str]]) -> Iterator[Batch]:
        """Group `examples` into batches. The target of a label that is no class is all zeros."""
        output_labels = np.array(self.labels + [None] * (self._head.units - len(self.labels)))
        while batch := list(islice(examples, BATCH_SIZE)):
            targets = [output_labels == label for _, label in batch]
            yield np.array([inputs for inputs, _ in batch], np.float32), np.array(targets, np.float32)


class GlyphFinetuning(_ClassifierFinetuning):
    """Trains every layer, and replays stroke templates and negative images."""

    def __init__(self, base: BaseModel, samples: Sequence[Sample]) -> None:
        super().__init__(base, samples)
        self.student = self.networks[0]
        self._glyphs = extract_real_glyphs(samples)
        validate_usable_count(len(self._glyphs), samples)
        # The base model's answer for a new class is wrong, and must not be replayed.
        new_labels = self.labels[len(base.card.labels) :]
        self._all_templates = [
            (templates, label)
            for templates in map(StrokeTemplates, list_resource_names("pens", ".toml"))
            for label in templates.labels
            if label not in new_labels
        ]
        self._class_templates = [entry for entry in self._all_templates if entry[1] in self.labels]

    def iter_site_batches(self, rng: Generator) -> Iterator[Batch]:
        glyphs = map(choose_random, repeat(self._glyphs), repeat(rng))
        examples = ((augment_glyph(glyph.image, rng, 1.0), glyph.label) for glyph in glyphs)
        return self._iter_batches(self._iter_inputs(examples))

    def iter_replay_inputs(self, rng: Generator) -> Iterator[FloatArray]:
        examples = zip(map(self.generate_synthetic_image, repeat(rng)), repeat(""))
        return (inputs for inputs, _ in self._iter_batches(self._iter_inputs(examples)))

    def generate_synthetic_image(self, rng: Generator) -> ImageArray:
        selector = rng.random()
        if selector < 0.15:
            return generate_negative_image((GLYPH_CANVAS_SIZE, GLYPH_CANVAS_SIZE), rng)
        pool = self._class_templates if self._class_templates and selector > 0.35 else self._all_templates
        templates, label = choose_random(pool, rng)
        glyph = templates.draw_glyph(label, rng, _GLYPH_SIZE, _GLYPH_SIZE * rng.uniform(0.035, 0.1))
        return augment_glyph(glyph, rng, 1.0)


class PhotoFinetuning(_ClassifierFinetuning):
    """Trains only the head, on features that are computed once, and replays synthetic features."""

    learning_rate = 2e-4

    def __init__(self, base: BaseModel, samples: Sequence[Sample]) -> None:
        super().__init__(base, samples)
        features = keras.Input(self._head.input.shape[1:])
        backbone = KerasRuntime(keras.Model(self.networks[0].input, self._head.input))
        self.student = keras.Model(features, self._head(features))
        rng = np.random.default_rng(0)

        def compute_features(examples: Iterable[tuple[ImageArray, str]]) -> list[tuple[FloatArray, str]]:
            inputs = self._iter_inputs(examples)
            results: list[tuple[FloatArray, str]] = []
            while batch := list(islice(inputs, BATCH_SIZE)):
                images, labels = zip(*batch, strict=True)
                results += zip(backbone.run(np.array(images)), labels, strict=True)
            return results

        self._site_features = compute_features(
            (view, sample.label) for sample in samples for view in _iter_views(sample, rng)
        )
        validate_usable_count(len(self._site_features) // _VIEWS_PER_PHOTO, samples)
        negatives = compute_features(
            (self.generate_synthetic_image(rng), "") for _ in range(_NEGATIVE_PHOTO_COUNT)
        )
        negative_features = np.array([values for values, _ in negatives])
        all_features = np.array([values for values, _ in self._site_features + negatives])
        kernel, bias = self._head.get_weights()
        class_count = len(base.card.labels)
        class_indices = [index % class_count for index in range(max(class_count, _CLASS_FEATURE_COUNT))]
        self._replay_pools = (
            synthesize_class_features(all_features, kernel, bias, class_indices, rng),
            negative_features,
        )
        self._imprint_new_classes(class_count)

    def _imprint_new_classes(self, base_class_count: int) -> None:
        """Start each new class from the weights of the output that its photos score highest.

        From the mean of the classes, it would need many steps to catch up with that output's logit.
        """
        kernel, bias = self._head.get_weights()
        for index in range(base_class_count, len(self.labels)):
            if features := [values for values, label in self._site_features if label == self.labels[index]]:
                nearest = np.argmax(np.mean(features, axis=0) @ kernel + bias)
                kernel[:, index], bias[index] = kernel[:, nearest], bias[nearest] - _IMPRINTING_MARGIN
        self._head.set_weights([kernel, bias])

    def iter_site_batches(self, rng: Generator) -> Iterator[Batch]:
        return self._iter_batches(map(choose_random, repeat(self._site_features), repeat(rng)))

    def iter_replay_inputs(self, rng: Generator) -> Iterator[FloatArray]:
        counts = BATCH_SIZE - _NEGATIVES_PER_BATCH, _NEGATIVES_PER_BATCH
        while True:
            yield np.concatenate(list(map(rng.choice, self._replay_pools, counts)))

    def generate_synthetic_image(self, rng: Generator) -> ImageArray:
        return apply_color_jitter(generate_negative_photo(rng), rng, 1.0)


def _iter_views(sample: Sample, rng: Generator) -> Iterator[ImageArray]:
    """Yield the photo itself, and then augmented views of it."""
    image = to_bgr(sample.image())
    yield image
    for _ in range(_VIEWS_PER_PHOTO - 1):
        view = render_view(image, sample_view_transform(image.shape, rng, 0.7), min(512, *image.shape[:2]))
        yield apply_color_jitter(view, rng, 0.7)
