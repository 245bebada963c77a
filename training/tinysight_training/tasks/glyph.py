"""Single-glyph classification."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import keras
import numpy as np
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight.datasets import Sample
from tinysight.errors import DataError
from tinysight.preprocessing.glyph import GlyphPreprocessor
from tinysight_converters.synthetic_images.negatives import generate_negative_image
from tinysight_training.augmentation.distortion import GLYPH_CANVAS_SIZE, truncate_glyph
from tinysight_training.augmentation.glyph import apply_random_crop, augment_glyph
from tinysight_training.data.collection_mixing import compute_collection_fractions, group_by_collection
from tinysight_training.data.glyph_pools import (
    extract_real_glyphs,
    render_font_glyphs,
    render_template_glyphs,
)
from tinysight_training.data.image_store import store_gray_images
from tinysight_training.engine.loop import fit_model
from tinysight_training.engine.task import Batch, TrainingContext, TrainingResult
from tinysight_training.models.cnn import build_arabic_cnn, build_glyph_model
from tinysight_training.models.dequantization import load_converted_weights
from tinysight_training.models.ensemble import TeacherEnsemble
from tinysight_training.recipe import Recipe
from tinysight_training.sampling import choose_random, choose_weighted_index
from tinysight_training.synthesis.fonts import FontCollection
from tinysight_training.synthesis.line_composition import Glyph
from tinysight_training.tasks.classification import ClassificationTask

_NEGATIVE_GLYPH_FRACTION = 0.5  # Of the negative examples, if the recipe sets refuse_glyphs.


class GlyphTask(ClassificationTask):
    """Trains a residual CNN on augmented real and synthetic glyphs."""

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        super().__init__(recipe, train_samples, negative_samples)
        self.preprocessor = GlyphPreprocessor(recipe.input_size, recipe.glyph_size, recipe.binarize)
        self._teachers = (
            TeacherEnsemble(recipe.teacher, self.labels, self.preprocessor) if recipe.teacher else None
        )
        characters = set(recipe.negative_characters)
        if shared := characters.intersection(self.labels):
            raise DataError(f"The recipe's refuse_glyphs has {min(shared)!r}, which is a label of the data.")
        self._negative_images = store_gray_images(s for s in negative_samples if s.label not in characters)
        fonts = FontCollection(recipe.font_directory if recipe.font_fraction or characters else "")
        self._negative_glyph_pools = _build_negative_glyph_pools(sorted(characters), negative_samples, fonts)
        fractions = compute_collection_fractions(train_samples, recipe)
        pools = [
            (extract_real_glyphs(samples), fractions[name])
            for name, samples in group_by_collection(train_samples).items()
        ]
        if recipe.font_fraction:
            pools.append((render_font_glyphs(fonts, self.labels), recipe.font_fraction))
        if recipe.stroke_template_fraction:
            rng = np.random.default_rng(recipe.seed)
            glyphs = render_template_glyphs(recipe.stroke_templates, self.labels, rng)
            pools.append((glyphs, recipe.stroke_template_fraction))
        self._glyphs = [glyph for glyphs, _ in pools for glyph in glyphs]
        if not self._glyphs:
            raise DataError("Every training image is blank.")
        weights = [_compute_sampling_weights(glyphs) * fraction for glyphs, fraction in pools]
        self._cumulative_weights = np.concatenate(weights).cumsum()

    def build_model(self) -> keras.Model:
        """Return the model to train."""
        model = build_glyph_model(self.recipe, self.output_count)
        if self.recipe.starts_from_converted_model:
            source, (images, _) = self.recipe.initial_weights_path, self.get_batch(0)
            load_converted_weights(model, source, images, self.labels)
        return model

    def train_model(self, context: TrainingContext) -> TrainingResult:
        return fit_model(self.build_model(), self, context)

    def get_batch(self, step: int) -> Batch:
        images, targets = self.build_batch(step, self._sample_example)
        return images, self._teachers.soften_targets(images, targets) if self._teachers else targets

    def _sample_example(self, position: int, rng: Generator) -> tuple[ImageArray, int]:
        recipe = self.recipe
        if rng.random() < recipe.negative_fraction:
            return self._sample_negative(rng), len(self.labels)
        if not recipe.augmentation_strength:
            sample = self.get_epoch_sample(position)
            return sample.grey(), self.class_indices[sample.label]
        glyph = self._glyphs[choose_weighted_index(self._cumulative_weights, rng)]
        image = truncate_glyph(glyph.image, rng) if rng.random() < recipe.truncated_fraction else glyph.image
        return augment_glyph(image, rng, recipe.augmentation_strength), self.class_indices[glyph.label]

    def _sample_negative(self, rng: Generator) -> ImageArray:
        if self._negative_glyph_pools and rng.random() < _NEGATIVE_GLYPH_FRACTION:
            glyph = choose_random(choose_random(self._negative_glyph_pools, rng), rng)
            return augment_glyph(glyph.image, rng, self.recipe.augmentation_strength)
        if not self._negative_images or rng.random() < 0.7:
            return generate_negative_image((GLYPH_CANVAS_SIZE, GLYPH_CANVAS_SIZE), rng)
        return apply_random_crop(choose_random(self._negative_images, rng), rng)


class ArabicCnnTask(GlyphTask):
    """Trains the two-layer CNN of Quteishat et al. (2026)."""

    def build_model(self) -> keras.Model:
        return build_arabic_cnn(self.recipe, self.output_count)


def _build_negative_glyph_pools(
    characters: Sequence[str], negative_samples: Sequence[Sample], fonts: FontCollection
) -> list[list[Glyph]]:
    """Return the real and the printed glyphs of `characters`, as two pools; an empty pool is omitted.

    Raises:
        DataError: If a character is in neither pool.
    """
    printable = [character for character in characters if fonts.find_supporting_fonts(character)]
    pools = [
        extract_real_glyphs([sample for sample in negative_samples if sample.label in characters]),
        render_font_glyphs(fonts, printable) if printable else [],
    ]
    if missing := set(characters) - {glyph.label for pool in pools for glyph in pool}:
        raise DataError(
            f"The recipe's refuse_glyphs has {min(missing)!r}, which no font covers and which is not the "
            "label of a negative sample. Set fonts to a directory with a font for it."
        )
    return [pool for pool in pools if pool]


def _compute_sampling_weights(glyphs: Sequence[Glyph]) -> FloatArray:
    """Return normalized weights that sample each class in proportion to the square root of its size."""
    class_sizes = Counter(glyph.label for glyph in glyphs)
    weights = np.array([class_sizes[glyph.label] ** -0.5 for glyph in glyphs])
    return weights / weights.sum()
