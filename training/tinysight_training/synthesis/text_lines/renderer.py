"""Choose a text and a typeface, and run the synthesis steps in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator

from tinysight.core.types import ImageArray
from tinysight.decoding.columns import OTHER, SPECIAL_CHARACTERS
from tinysight.decoding.spans import PUNCTUATION
from tinysight_converters.synthetic_images.corruptions import apply_corruptions, composite_on_background
from tinysight_training.sampling import choose_random, choose_weighted
from tinysight_training.synthesis.line_composition import WriterStyles, compose_line, estimate_stroke_width
from tinysight_training.synthesis.line_rendering import render_line_image
from tinysight_training.synthesis.stroke_templates import StrokeTemplates
from tinysight_training.synthesis.text_lines import camera, damage, framing, layout, page
from tinysight_training.synthesis.text_lines.content import ContentGenerator
from tinysight_training.synthesis.text_lines.displays import DotMatrixTypeface, SevenSegmentTypeface
from tinysight_training.synthesis.text_lines.layout import LayoutStyle, TextLayer
from tinysight_training.synthesis.text_lines.typefaces import (
    CAP_HEIGHT,
    DotDigitTypeface,
    FallbackTypeface,
    FontTypeface,
    GlyphImage,
    SampleTypeface,
    StrokeTypeface,
    Typeface,
)

_STROKE_DAMAGE = {
    None: 0.862,
    damage.fade_character: 0.025,
    damage.cancel_line: 0.018,
    damage.cancel_character: 0.045,
    damage.mirror_line: 0.015,
    damage.truncate_line: 0.04,
    damage.add_scribble: 0.005,
}
_OCCLUSION_PROBABILITY, _SPECK_PROBABILITY = 0.07, 0.055
# Lines without clutter or strong distortion. With fewer, a small network is unsure even of clean print.
_PLAIN_FRACTION = 0.4
_FOREIGN = SPECIAL_CHARACTERS[OTHER]


@dataclass(frozen=True)
class LineAssets:
    """What lines are synthesized from.

    Attributes:
        digits: The script's ten digits, from zero.
        dot_digits: Those that are handwritten as dots.
        content: The source of texts.
        print_fonts: Fonts that are set regularly.
        handwriting_fonts: Fonts that are set with a writer's irregularity.
        templates: Stroke templates for digits, letters and punctuation.
        digit_samples: Real digits, with each collection's weight.
        letter_samples: Real capitals.
        foreign_samples: Real glyphs of other scripts.
        foreign_words: Shaped words of other scripts.
        style_weights: The weight of each of `LineRenderer.STYLES`.
    """

    digits: str
    dot_digits: str
    content: ContentGenerator
    print_fonts: Sequence[FontTypeface]
    handwriting_fonts: Sequence[FontTypeface]
    templates: Sequence[StrokeTemplates]
    digit_samples: Mapping[WriterStyles, float] = field(default_factory=dict)
    letter_samples: Sequence[WriterStyles] = ()
    foreign_samples: Sequence[WriterStyles] = ()
    foreign_words: Sequence[GlyphImage] = ()
    style_weights: Mapping[str, float] = field(default_factory=dict)


class LineRenderer:
    """Renders labelled line images. A line may show part of the one before it as a neighboring line."""

    STYLES = (
        "print",
        "handwriting_font",
        "strokes",
        "samples",
        "seven_segment",
        "dot_matrix",
        "counter",
        "foreign",
        "composed",
    )
    _GLYPH_STYLES = STYLES[:4]  # Print and handwriting in the model's own script, unlike displays.

    def __init__(self, assets: LineAssets) -> None:
        self._assets = assets
        self._previous: ImageArray | None = None
        self._print_fonts, self._handwriting_fonts = (
            [font for font in fonts if font.get_glyph(assets.digits[-1])]
            for fonts in (assets.print_fonts, assets.handwriting_fonts)
        )
        self.block_styles = [style for style in self.STYLES[:3] if style in assets.style_weights]

    def reset(self) -> None:
        """Forget the previous line, so that the next lines depend only on their random generator."""
        self._previous = None

    def render(self, rng: Generator, style: str = "", text: str = "", is_intact: bool = False) -> TextLayer:
        """Return a grayscale line, with unreadable characters relabelled.

        Args:
            rng: The source of randomness.
            style: One of `STYLES`; by default a random one.
            text: What the line says; by default a random text.
            is_intact: Whether to leave out the damage that makes characters unreadable.
        """
        style = style or choose_weighted(self._assets.style_weights, rng)
        if style == "composed":
            return self._render_composed(text, rng)
        is_handwritten = style in ("handwriting_font", "strokes", "samples", "foreign")
        has_cells = style == "counter" or (style in self._GLYPH_STYLES and rng.random() < 0.06)
        has_speck = (
            style in self._GLYPH_STYLES and not (text or is_intact) and rng.random() < _SPECK_PROBABILITY
        )
        if has_speck:
            text = " ".join(
                self._assets.content.generate_digits(rng, count) for count in rng.integers(1, 4, 2).tolist()
            )
        layer = self._lay_out(style, text, has_cells, rng)
        if not layer.text.strip():
            return self.render(rng)
        if "_segment" not in style and style != "dot_matrix":
            strokes = framing.vary_strokes(
                layer.image, is_handwritten, estimate_stroke_width(layer.image), rng
            )
            layer = layer._replace(image=strokes)
        neighbor, self._previous = self._previous if rng.random() < 0.18 else None, layer.image
        slant = rng.uniform(0, 0.2) if style == "seven_segment" else 0
        is_plain = rng.random() < _PLAIN_FRACTION
        layer = framing.frame_line(
            layer, is_handwritten and not (has_cells or is_plain), neighbor, rng, slant
        )
        if has_cells:
            cells = page.draw_cells(layer.image.shape, layer.boxes, style == "counter", rng)
            layer = layer._replace(image=cv2.max(layer.image, cells))
        if has_speck:
            # Half stay clean, to contrast with the others.
            layer = damage.add_speck(layer, rng) if rng.random() < 0.5 else layer
        elif not is_intact and (apply_damage := choose_weighted(_STROKE_DAMAGE, rng)):
            layer = apply_damage(layer, rng)
        if not layer.text.strip():
            return self.render(rng)
        layer = _apply_camera_model(layer, is_plain, is_intact, rng)
        return damage.label_speck(layer, rng) if has_speck else layer

    def render_block(self, rng: Generator) -> ImageArray:
        """Return two or three whole lines in one crop, which has no single reading.

        `block_styles` must not be empty.
        """
        style = choose_random(self.block_styles, rng)
        layers = [self._lay_out(style, "", False, rng).image for _ in range(rng.integers(2, 4))]
        width, pitch = max(image.shape[1] for image in layers), int(rng.integers(42, 60))
        rows = [image[layout.BASELINE + 8 - pitch : layout.BASELINE + 8] for image in layers]
        block = np.vstack([np.pad(image, ((0, 0), (0, width - image.shape[1]))) for image in rows])
        return camera.photograph_line(camera.print_on_paper(block, rng), CAP_HEIGHT, rng)

    def render_sideways(self, rng: Generator) -> ImageArray:
        """Return a short number on its side, whose stacked digits can resemble one tall digit.

        `block_styles` must not be empty.
        """
        styles = [style for style in self._GLYPH_STYLES if style in self._assets.style_weights]
        text = self._assets.content.generate_digits(rng, choose_random((2, 2, 3, 4), rng))
        image = self._lay_out(choose_random(styles, rng), text, False, rng).image
        x, y, width, height = cv2.boundingRect(image)
        ends, sides = (round(width * rng.uniform(0.05, limit)) for limit in (0.3, 0.9))
        padded = np.pad(image[y : y + height, x : x + width], ((sides, sides), (ends, ends)))
        rotated = np.ascontiguousarray(np.rot90(padded, choose_random((1, 3), rng)))
        return camera.photograph_line(camera.print_on_paper(rotated, rng), CAP_HEIGHT, rng)

    def _render_composed(self, text: str, rng: Generator) -> TextLayer:
        """Render real digits by the `line` recipe's synthesis, which has no damage and no boxes."""
        assets = self._assets
        text = text or assets.content.generate_number(rng).strip(PUNCTUATION)
        strokes = compose_line(text, choose_weighted(assets.digit_samples, rng), rng, assets.dot_digits)
        image = render_line_image(strokes, rng, corrupt=rng.random() > _PLAIN_FRACTION)
        return TextLayer(image, text, np.empty((0, 4), np.float32))

    def _lay_out(self, style: str, text: str, has_cells: bool, rng: Generator) -> TextLayer:
        assets = self._assets
        text = text or self._generate_text(style, has_cells, rng)
        fallback = FallbackTypeface(assets.print_fonts, rng)
        typeface, stroke_width = self._choose_typeface(style, rng)
        if isinstance(typeface, FontTypeface) and not typeface.has_lowercase:
            text = text.upper()
        if style in ("handwriting_font", "strokes", "samples", "foreign"):
            line_style = layout.sample_handwriting_style(text, stroke_width, rng)
            if assets.dot_digits and stroke_width:
                typeface = DotDigitTypeface(typeface, assets.dot_digits, rng)
        else:
            line_style = layout.sample_print_style(rng) if style == "print" else LayoutStyle()
        if style == "seven_segment" and rng.random() < 0.25:
            line_style = replace(line_style, decimal_scale=rng.uniform(0.55, 0.85))
        if has_cells:
            line_style = replace(
                line_style, cell_width=rng.uniform(30, 50), ligature_width=0, digit_shapes=()
            )
        layer = layout.lay_out_text(text, typeface, fallback, line_style, rng)
        return _roll_wheels(layer, typeface, rng) if style == "counter" else layer

    def _generate_text(self, style: str, has_cells: bool, rng: Generator) -> str:
        content = self._assets.content
        if style == "counter":
            return content.generate_digits(rng, int(rng.integers(4, 8)))
        if style == "foreign":
            number = content.generate_digits(rng)
            return choose_random((_FOREIGN, _FOREIGN, f"{_FOREIGN} {number}", f"{number} {_FOREIGN}"), rng)
        if has_cells:
            return content.generate_code(rng) if rng.random() < 0.2 else content.generate_digits(rng)
        if style == "seven_segment":
            return "-" * (rng.random() < 0.06) + content.generate_number(rng).replace(",", ".").replace(
                "/", "-"
            )
        text = content.generate_text(rng)
        if style in ("samples", "dot_matrix") and any(map(str.islower, text)) and rng.random() < 0.8:
            return text.upper() if rng.random() < 0.4 else content.generate_number(rng)
        return text

    def _choose_typeface(self, style: str, rng: Generator) -> tuple[Typeface, float]:
        """The typeface, and its stroke width if its glyphs can be joined."""
        assets = self._assets
        if style in ("strokes", "samples", "foreign"):
            typeface: StrokeTypeface | SampleTypeface = StrokeTypeface(assets.templates, rng)
            if style != "strokes" and assets.digit_samples:
                collections = [choose_weighted(assets.digit_samples, rng)]
                collections += [choose_random(assets.letter_samples, rng)] if assets.letter_samples else []
                typeface = SampleTypeface(collections, assets.templates, rng)
            return _ForeignTypeface(
                typeface, assets, rng
            ) if style == "foreign" else typeface, typeface.stroke_width
        if style == "seven_segment":
            return SevenSegmentTypeface(rng), 0
        is_script = style == "handwriting_font" and self._handwriting_fonts
        font = choose_random(self._handwriting_fonts if is_script else self._print_fonts, rng)
        return DotMatrixTypeface(font, rng) if style == "dot_matrix" else font, 0


def _apply_camera_model(layer: TextLayer, is_plain: bool, is_intact: bool, rng: Generator) -> TextLayer:
    bounds = page.get_text_bounds(layer.boxes)
    if is_plain:
        image = composite_on_background(layer.image, rng, 0)
    else:
        marks = page.draw_page_marks(layer.image.shape, bounds, rng)
        image = camera.print_on_paper(cv2.max(layer.image, marks), rng)
    if rng.random() < 0.1:
        image = camera.add_surroundings(image, bounds, rng)
    elif rng.random() < 0.04 and np.median(image) > 200:
        image = camera.mask_background(image, layer.boxes, rng)
    if rng.random() < 0.12:
        image = cv2.bitwise_not(image)
    layer = layer._replace(image=image)
    if not is_intact and rng.random() < _OCCLUSION_PROBABILITY:
        layer = damage.occlude_character(layer, rng)
    text_height = bounds[3] - bounds[1]
    if is_plain:
        return layer._replace(image=apply_corruptions(layer.image, rng, max(0.8, 0.1 * text_height)))
    image = camera.photograph_line(layer.image, text_height, rng)
    scale = np.array(image.shape[::-1] * 2, np.float32) / (layer.image.shape[::-1] * 2)
    return TextLayer(image, layer.text, (layer.boxes * scale).astype(np.float32))


class _ForeignTypeface:
    """Another typeface, in which one character stands for a word or a number in another script."""

    def __init__(self, typeface: Typeface, assets: LineAssets, rng: Generator) -> None:
        self._typeface, self._assets, self._rng = typeface, assets, rng

    def get_glyph(self, character: str) -> GlyphImage | None:
        assets, rng = self._assets, self._rng
        if character != _FOREIGN:
            return self._typeface.get_glyph(character)
        if assets.foreign_words and (not assets.foreign_samples or rng.random() < 0.55):
            return choose_random(assets.foreign_words, rng)
        if not assets.foreign_samples:
            return None
        styles = choose_random(assets.foreign_samples, rng)
        text = "".join(choose_random(styles.labels, rng) for _ in range(rng.integers(2, 7)))
        typeface = SampleTypeface([styles], (), rng)
        image = layout.lay_out_text(
            text, typeface, typeface, LayoutStyle(rng.uniform(-1, 6), jitter=0.6), rng
        ).image
        x, y, width, height = cv2.boundingRect(image)
        return GlyphImage(image[y : y + height, x : x + width], 0, y - layout.BASELINE, width)


def _roll_wheels(layer: TextLayer, typeface: Typeface, rng: Generator) -> TextLayer:
    """Turn a counter's wheels, so that the adjacent digits show. The label is the more visible digit."""
    image, pitch = np.zeros_like(layer.image), CAP_HEIGHT * rng.uniform(1.15, 1.5)
    for index, (digit, box) in enumerate(zip(layer.text, layer.boxes.tolist(), strict=True)):
        is_turning = rng.random() < (0.5 if index == len(layer.text) - 1 else 0.05)
        offset = pitch * rng.uniform(-0.47, 0.47) if is_turning else rng.normal(0, 1.5)
        for step in (-1, 0, 1):
            if glyph := typeface.get_glyph(chr(ord(digit) - int(digit) + (int(digit) + step) % 10)):
                x, y = (
                    (box[0] + box[2] - glyph.image.shape[1]) / 2,
                    layout.BASELINE + glyph.top + offset + step * pitch,
                )
                image |= cv2.warpAffine(glyph.image, np.array([[1, 0, x], [0, 1, y]]), image.shape[::-1])
    window = int(rng.integers(4, 13))
    image[: layout.BASELINE - CAP_HEIGHT - window] = image[layout.BASELINE + window :] = 0
    return layer._replace(image=image)
