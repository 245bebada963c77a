"""Sample text lines for training: real strings, composed glyphs, rendered fonts and negatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tinysight.core.types import ImageArray
from tinysight.datasets import Sample
from tinysight.decoding.spans import UNKNOWN_TOKEN
from tinysight.errors import DataError
from tinysight.preprocessing.foreground import extract_foreground
from tinysight.text.bidi import to_visual
from tinysight_converters.synthetic_images.negatives import draw_scribble, generate_negative_image
from tinysight_training.augmentation.distortion import crop_to_foreground, scale_image, truncate_glyph
from tinysight_training.augmentation.line import augment_line_image
from tinysight_training.data.collection_mixing import compute_collection_fractions, group_by_collection
from tinysight_training.data.glyph_pools import (
    NO_FONT_MESSAGE,
    extract_real_glyphs,
    render_font_glyphs,
    render_template_glyphs,
)
from tinysight_training.data.image_store import store_gray_images, store_images
from tinysight_training.recipe import Recipe
from tinysight_training.sampling import choose_random, choose_weighted_index
from tinysight_training.synthesis.fonts import Font, FontCollection, draw_text
from tinysight_training.synthesis.line_composition import (
    GLYPH_HEIGHT,
    LineElement,
    WriterStyles,
    compose_line,
    concatenate_elements,
    lay_out_line,
)
from tinysight_training.synthesis.line_rendering import render_line_image
from tinysight_training.synthesis.symbols import SymbolRenderer
from tinysight_training.synthesis.text_generation import WordGenerator, generate_number, generate_string

# Below this fraction of a collection, single glyphs count as one-character strings and are not composed.
_MIN_GLYPH_FRACTION = 0.3


class LineExample(NamedTuple):
    """A line image and its text in visual order."""

    image: ImageArray
    text: str
    omits_punctuation: bool = False
    is_real: bool = False


LineSource = Callable[[Generator], LineExample]


def split_glyphs_and_strings(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Return the single-glyph samples and the string samples of one collection."""
    glyphs = [sample for sample in samples if len(sample.label) == 1]
    if len(glyphs) < _MIN_GLYPH_FRACTION * len(samples):
        return [], list(samples)
    return glyphs, [sample for sample in samples if len(sample.label) > 1]


class LineSampler:
    """Samples lines from each source in the recipe's proportions.

    Attributes:
        is_numeric: Whether the labels contain only digits, punctuation and spaces.
        alphabet: The characters that the model outputs.
    """

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        self._recipe = recipe
        characters = {char for sample in train_samples for char in sample.label}
        self._digits = sorted(char for char in characters if char.isdecimal())
        self.is_numeric = bool(self._digits) and characters <= {*self._digits, *recipe.punctuation, " "}
        # Spaces in a number are measured from the image, not predicted.
        self.alphabet = self._digits + list(recipe.punctuation) if self.is_numeric else sorted(characters)
        self._texts = [sample.label for sample in train_samples]
        self._fonts = FontCollection(recipe.font_directory)
        self._word_generators = [
            (generator, fonts)
            for generator in map(WordGenerator, recipe.negative_word_lists)
            if (fonts := self._fonts.find_supporting_fonts(generator.letters)) and self.is_numeric
        ]
        self._symbols = SymbolRenderer(self._fonts, recipe.punctuation)
        negative_glyphs = [sample for sample in negative_samples if len(sample.label) == 1]
        self._negative_styles = [
            WriterStyles(glyphs)
            for samples in group_by_collection(negative_glyphs).values()
            if (glyphs := extract_real_glyphs(samples))
        ]
        images = (sample.grey() for sample in negative_samples if len(sample.label) > 1)
        stored = store_images((None, scale_image(image, min(1, 64 / len(image)))) for image in images)
        self._negative_images = [image for _, image in stored]
        sources = self._build_real_sources(train_samples) + self._build_synthetic_sources()
        self._sources = [source for source, _ in sources]
        self._cumulative_weights = np.cumsum([fraction for _, fraction in sources])

    def sample_line(self, rng: Generator) -> LineExample:
        """Return an augmented line from a randomly selected source."""
        return self._sources[choose_weighted_index(self._cumulative_weights, rng)](rng)

    def generate_text(self, styles: WriterStyles, rng: Generator) -> str:
        """Return random text that can be composed from the glyphs in `styles`."""
        if self.is_numeric:
            dots = self._recipe.dot_characters
            digits = [digit for digit in self._digits if digit in styles.labels or digit in dots]
            return self._generate_number(digits, self._recipe.punctuation, rng)
        return generate_string(styles.labels, rng)

    def _generate_number(self, digits: Sequence[str], punctuation: str, rng: Generator) -> str:
        """Return a number that is never only dots, or the model would read specks of noise as numbers."""
        text = generate_number(digits, punctuation, rng)
        return text if text.strip(self._recipe.dot_characters + punctuation + " ") else digits[-1] + text

    def _build_real_sources(self, train_samples: Sequence[Sample]) -> list[tuple[LineSource, float]]:
        recipe = self._recipe
        sources: list[tuple[LineSource, float]] = []
        fractions = compute_collection_fractions(train_samples, recipe)
        for name, samples in group_by_collection(train_samples).items():
            glyph_samples, strings = split_glyphs_and_strings(samples)
            fraction = fractions[name] / (bool(glyph_samples) + bool(strings))
            if glyphs := extract_real_glyphs(glyph_samples):
                rng = np.random.default_rng(recipe.seed)
                for index in np.flatnonzero(rng.random(len(glyphs)) < recipe.truncated_fraction):
                    glyphs[index] = glyphs[index]._replace(image=truncate_glyph(glyphs[index].image, rng))
                sources.append((partial(self._sample_composed, WriterStyles(glyphs)), fraction))
            elif glyph_samples:
                raise DataError(f"Every single glyph in {name} is blank.")
            if strings:
                omits_punctuation = name in recipe.unpunctuated_collections
                examples = [
                    LineExample(image, to_visual(sample.label), omits_punctuation, is_real=True)
                    for sample, image in zip(strings, store_gray_images(strings), strict=True)
                ]
                sources.append((partial(self._sample_real, examples), fraction))
        return sources

    def _build_synthetic_sources(self) -> list[tuple[LineSource, float]]:
        recipe = self._recipe
        sources: list[tuple[LineSource, float]] = [(self._sample_negative, recipe.negative_fraction)]
        if recipe.stroke_template_fraction:
            rng = np.random.default_rng(recipe.seed)
            styles = WriterStyles(render_template_glyphs(recipe.stroke_templates, self.alphabet, rng))
            sources.append((partial(self._sample_composed, styles), recipe.stroke_template_fraction))
        if recipe.font_fraction:
            characters = "".join(self._digits if self.is_numeric else self.alphabet)
            fonts = self._fonts.find_supporting_fonts(characters)
            if not fonts:
                raise DataError(NO_FONT_MESSAGE)
            if self.is_numeric:  # Also composed glyph by glyph, for the variety of handwriting fonts.
                styles = WriterStyles(render_font_glyphs(self._fonts, self._digits))
                sources.append((partial(self._sample_composed, styles), recipe.font_fraction / 2))
            sources.append(
                (partial(self._sample_printed, fonts), recipe.font_fraction / (1 + self.is_numeric))
            )
        return sources

    def _sample_real(self, examples: Sequence[LineExample], rng: Generator) -> LineExample:
        example = choose_random(examples, rng)
        return example._replace(
            image=augment_line_image(example.image, rng, self._recipe.augmentation_strength)
        )

    def _sample_composed(self, styles: WriterStyles, rng: Generator) -> LineExample:
        text = self.generate_text(styles, rng)
        # Handwritten amounts often end in "=", which is not transcribed.
        suffix = "=" * (self.is_numeric and text[-1].isdecimal() and rng.random() < 0.015)
        foreground = compose_line(text + suffix, styles, rng, self._recipe.dot_characters)
        foreground, text = self._add_context(foreground, text, None, 0.07, rng)
        return LineExample(render_line_image(foreground, rng, self._recipe.augmentation_strength), text)

    def _sample_printed(self, fonts: Sequence[Font], rng: Generator) -> LineExample:
        font = choose_random(fonts, rng)
        if not self.is_numeric:
            text = choose_random(self._texts, rng)
            return LineExample(render_line_image(draw_text(text, font), rng, rng.random()), to_visual(text))
        punctuation = "".join(char for char in self._recipe.punctuation if self._fonts.has_glyph(font, char))
        text = self._generate_number(self._digits, punctuation, rng)
        # The left-to-right override keeps groups of Arabic-Indic digits in label order.
        display_text = text if text.isascii() else f"\u202d{text}\u202c"
        if text.isascii() and len(text) < 6 and text[-1].isdecimal() and rng.random() < 0.45:
            foreground, text = self._symbols.draw_measurement(text, font, rng)
        else:
            foreground, text = self._add_context(draw_text(display_text, font), text, font, 0.4, rng)
        return LineExample(render_line_image(foreground, rng, rng.random() ** 2), text)

    def _add_context(
        self, foreground: ImageArray, text: str, font: Font | None, word_probability: float, rng: Generator
    ) -> tuple[ImageArray, str]:
        """Randomly add an adjacent word, as in an address, or a symbol, as in a price."""
        if self.is_numeric and rng.random() < 0.035 + word_probability / 3:
            foreground, text = self._symbols.add_affixes(foreground, text, font, rng)
            word_probability /= 2
        elif self.is_numeric and len(text) < 6 and rng.random() < 0.04 + word_probability / 3:
            return self._symbols.join_with_symbol(foreground, text, font, rng)
        if not self._word_generators or rng.random() > word_probability:
            return foreground, text
        word, number = LineElement(self._render_word(rng, font), rng.normal(0, 2)), LineElement(foreground)
        if rng.random() < 0.65:
            return concatenate_elements([word, number], rng.uniform(9, 34)), UNKNOWN_TOKEN + text
        return concatenate_elements([number, word], rng.uniform(9, 34)), text + UNKNOWN_TOKEN

    def _render_word(self, rng: Generator, font: Font | None = None, is_phrase: bool = False) -> ImageArray:
        if self._negative_images and font is None and not is_phrase and rng.random() < 0.4:
            image = choose_random(self._negative_images, rng)
            foreground = extract_foreground(image, len(image) // 2)
            if foreground is not None:
                foreground = crop_to_foreground(foreground)
                height, width = foreground.shape
                return scale_image(
                    foreground, min(GLYPH_HEIGHT * rng.uniform(0.9, 1.4) / height, 200 / width)
                )
        generator, fonts = choose_random(self._word_generators, rng)
        font = font if font in fonts else choose_random(fonts, rng)
        text = generator.generate_phrase(rng) if is_phrase else generator.generate_word(rng)
        suffix = choose_random(",.:", rng)
        return draw_text(text + suffix * (rng.random() < 0.15 and self._fonts.has_glyph(font, suffix)), font)

    def _sample_negative(self, rng: Generator) -> LineExample:
        selector = rng.random()
        if selector < 0.45 and self._word_generators:
            image = render_line_image(self._render_word(rng, is_phrase=True), rng, rng.random())
        elif 0.45 <= selector < 0.68 and self._negative_images:
            image = augment_line_image(choose_random(self._negative_images, rng), rng, 1)
        elif 0.68 <= selector < 0.8 and self._negative_styles:
            styles = choose_random(self._negative_styles, rng)
            text = generate_string(styles.labels, rng, int(rng.integers(4, 7)))
            image = render_line_image(compose_line(text, styles, rng, "٠"), rng)
        elif selector < 0.85:
            scribbles = [LineElement(draw_scribble(rng, GLYPH_HEIGHT + 4)) for _ in range(rng.integers(1, 4))]
            image = render_line_image(lay_out_line(scribbles, rng), rng)
        else:
            image = generate_negative_image((48, int(rng.integers(32, 160))), rng)
        return LineExample(image, UNKNOWN_TOKEN)
