"""Seeded scenes of damaged and unusual numbers, for the tests and benchmarks/hard_numbers.py.

Nothing here is shared with the training package's synthesis, so a model is scored on a renderer that it was
not trained on. Samples that nobody could decide are excluded; see the `_..._DIGITS` and `_LETTERS` constants.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Mask = NDArray[np.float32]  # Opacity, from 0 to 1.
Color = tuple[int, int, int]  # BGR.
Glyphs = Mapping[str, Sequence[NDArray[np.uint8]]]  # Each ASCII digit's images, light ink on black.

FRAME_WIDTH, FRAME_HEIGHT = 640, 480
_NOTO_DIRECTORY = Path("/usr/share/fonts/truetype/noto")
_NOTO_NAMES = ("Sans-Regular", "Sans-Bold", "SansDisplay-Regular", "Serif-Regular", "Serif-Bold")
# Empty without fonts-noto-core; only Pillow's font is then used, and a seed gives other images.
FONT_PATHS = [path for name in _NOTO_NAMES if (path := _NOTO_DIRECTORY / f"Noto{name}.ttf").exists()]

_DIGITS = "0123456789"
_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"  # I and O are homoglyphs of 1 and 0.
_NON_ARABIC_DIGITS = "2345678"  # 0, 1 and 9 are homoglyphs of heh, alef and waw.
_NON_KANNADA_DIGITS = "123456789"  # 0 is the same in both scripts.
_NON_KANNADA_HANDWRITTEN_DIGITS = "13456789"  # A handwritten 2 is also a homoglyph of the Kannada 7.
_ASYMMETRIC_DIGITS = "34679"  # Mirrored, 0, 1 and 8 are unchanged, and 2 and 5 resemble each other.

_PAPER_COLORS = ((250, 250, 250), (236, 240, 242), (204, 228, 240), (168, 200, 220), (238, 226, 212))
_INK_COLORS = ((28, 28, 28), (52, 44, 44), (112, 44, 24))
_SKIN_COLORS = ((104, 144, 200), (68, 100, 152), (150, 180, 228), (48, 68, 104))
_POSTMARK_COLORS = ((150, 70, 104), (80, 72, 196), (70, 70, 70))
# Pairs of background and segment colors: two LCDs, then three LED displays.
_DISPLAY_COLORS = (
    ((156, 182, 168), (30, 36, 30)),
    ((190, 196, 192), (40, 40, 40)),
    ((14, 14, 24), (44, 52, 250)),
    ((14, 20, 14), (90, 240, 70)),
    ((24, 14, 12), (255, 200, 110)),
)
# The endpoints of segments a to g, in a cell of width and height 1, and the segments of the digits 0 to 9.
_SEGMENT_ENDPOINTS = {
    "a": ((0, 0), (1, 0)),
    "b": ((1, 0), (1, 0.5)),
    "c": ((1, 0.5), (1, 1)),
    "d": ((0, 1), (1, 1)),
    "e": ((0, 0.5), (0, 1)),
    "f": ((0, 0), (0, 0.5)),
    "g": ((0, 0.5), (1, 0.5)),
}
_DIGIT_SEGMENTS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
# The digits 0 to 9 in a 5 x 7 matrix: a byte for each row, with the right column in bit 0.
_DIGIT_BITMAPS = (
    "0e11131519110e",
    "040c040404040e",
    "0e11010204081f",
    "1f02040201110e",
    "02060a121f0202",
    "1f101e0101110e",
    "0608101e11110e",
    "1f010204080808",
    "0e11110e11110e",
    "0e11110f01020c",
)
# Handwritten separators: strokes from (x, y) to (x, y) in digit heights, with y = 1 at the baseline.
_SEPARATOR_STROKES = {
    "/": (((0.45, -0.12), (0.05, 1.12)),),
    "-": (((0.05, 0.55), (0.42, 0.52)),),
    ".": (((0.08, 0.95), (0.12, 0.92)),),
    ":": (((0.08, 0.85), (0.12, 0.82)), ((0.1, 0.32), (0.14, 0.29))),
    " ": (),
}
# In a template, "@" is a letter and "#" is a digit.
_PLATE_TEMPLATES = ("@@## @@@", "@@ ## @@ ####", "#@@@###", "@@-###-@@", "@@@ ####")
_SERIAL_TEMPLATES = ("@@-####-@##", "##@#####", "@####", "@@########", "@#@##-@@###", "###-@@/##")
_POSTCODE_TEMPLATES = ("@@# #@@", "@@## #@@", "@@#@ #@@", "@#@ #@#", "#### @@")

# Text is rendered with digits of this height, between margins of half of it, and downscaled afterwards.
_UNIT = 64
_TOP, _BASELINE, _MASK_HEIGHT = _UNIT // 2, 3 * _UNIT // 2, 2 * _UNIT


@dataclass(frozen=True, eq=False)
class Scene:
    """An image to read.

    Attributes:
        image: The BGR pixels.
        options: The keyword arguments for `Reader.read`.
        allowed_texts: The texts that may be accepted; empty if only a refusal is correct.
    """

    image: NDArray[np.uint8]
    options: Mapping[str, Any]
    allowed_texts: frozenset[str]

    def allows(self, text: str) -> bool:
        """Return whether `text` may be accepted. Spaces count only if the allowed text has one: `87 1/4`."""
        return not self.allowed_texts.isdisjoint({text, text.replace(" ", "")})


class _Line(NamedTuple):
    """Rendered text, and the left and right edges of the ink of each character."""

    mask: Mask
    spans: list[tuple[int, int]]


def _to_mask(image: NDArray[np.uint8] | Image.Image) -> Mask:
    return (np.asarray(image) / np.float32(255)).astype(np.float32, copy=False)


def _draw_stroke(mask: Mask, points: Sequence[Sequence[float]], thickness: float) -> None:
    stroke = np.zeros(mask.shape, np.uint8)
    vertices = np.round(points).astype(np.int32)
    cv2.polylines(stroke, [vertices], False, 255, max(1, round(thickness)), cv2.LINE_AA)
    np.maximum(mask, _to_mask(stroke), out=mask)


def _resize_mask(mask: Mask, x_scale: float, y_scale: float) -> Mask:
    size = max(1, round(mask.shape[1] * x_scale)), max(1, round(mask.shape[0] * y_scale))
    return cv2.resize(mask, size, interpolation=cv2.INTER_AREA if y_scale <= 1 else cv2.INTER_CUBIC)


def _crop_to_ink(mask: Mask) -> Mask:
    x, y, width, height = cv2.boundingRect((mask > 0.2).astype(np.uint8))
    return mask[y : y + height, x : x + width]


def _create_mask(width: float) -> Mask:
    return np.zeros((_MASK_HEIGHT, round(width)), np.float32)


def _paste_mask(mask: Mask, patch: Mask, x: int, y: int) -> None:
    region = mask[y : y + patch.shape[0], x : x + patch.shape[1]]
    np.maximum(region, patch, out=region)


class _Canvas:
    """The state of one scene: its random generator, style and pixels."""

    def __init__(self, rng: random.Random, glyphs: Glyphs | None, is_frame: bool) -> None:
        self.rng, self.glyphs, self.is_frame = rng, glyphs, is_frame
        self.paper_color: Color = rng.choice(_PAPER_COLORS)
        self.ink_color: Color = rng.choice(_INK_COLORS)
        self.digit_height = rng.uniform(26, 54)
        self.options: dict[str, Any] = {}
        self.quarter_turns = 0
        self.crop_edge: tuple[float, int] | None = None  # From `sample_cut`; it replaces one margin.
        self._font_path = rng.choice([None, *FONT_PATHS])
        self._font_stretch = rng.uniform(0.82, 1.05)
        # `draw_line` sets these, in the coordinates of the canvas.
        self.pixels = np.zeros((0, 0, 3), np.float32)
        self.spans: list[tuple[float, float]] = []
        self.center_y = 0.0

    def sample_number(self, length: int = 6) -> str:
        return self.rng.choice(_DIGITS[1:]) + "".join(self.rng.choices(_DIGITS, k=length - 1))

    def render_text(self, text: str) -> _Line:
        return self._render_handwritten(text, self.glyphs) if self.glyphs else self.render_printed(text)

    def render_printed(self, text: str) -> _Line:
        size = _UNIT / 0.71  # In all of the fonts, a digit is about 0.71 em high.
        font: Any = (
            ImageFont.truetype(self._font_path, size) if self._font_path else ImageFont.load_default(size)
        )
        image = Image.new("L", (round(font.getlength(text)) + 8, _MASK_HEIGHT))
        ImageDraw.Draw(image).text((4, _BASELINE), text, 255, font, anchor="ls")
        spans = []
        for index, character in enumerate(text):
            bitmap, (offset, _) = font.getmask2(character, "L", anchor="ls")
            left, _, right, _ = bitmap.getbbox() or (0, 0, 0, 0)
            origin = 4 + font.getlength(text[:index]) + offset
            spans.append(
                (round((origin + left) * self._font_stretch), round((origin + right) * self._font_stretch))
            )
        return _Line(_resize_mask(_to_mask(image), self._font_stretch, 1), spans)

    def _render_handwritten(self, text: str, glyphs: Glyphs) -> _Line:
        mask, spans, x = _create_mask(3 * _UNIT * len(text)), [], 4
        for character in text:
            if character in _SEPARATOR_STROKES:
                strokes = _SEPARATOR_STROKES[character]
                for stroke in strokes:
                    _draw_stroke(mask, np.multiply(stroke, _UNIT) + np.array([x, _TOP]), 0.11 * _UNIT)
                width = round(_UNIT * (0.2 if character in ".:" else 0.5))
            else:
                glyph = _crop_to_ink(_to_mask(self.rng.choice(glyphs[character])))
                scale = self.rng.uniform(0.9, 1.08) * _UNIT / max(glyph.shape)
                # The contrast is stretched to restore the edges that upscaling blurs.
                glyph = np.clip(2 * _resize_mask(glyph, scale, scale) - 0.5, 0, 1)
                _paste_mask(mask, glyph, x, _UNIT - glyph.shape[0] // 2 + self.rng.randint(-3, 3))
                width = glyph.shape[1]
            spans.append((x, x + width))
            x += width + round(self.rng.uniform(0.06, 0.22) * _UNIT)
        return _Line(mask[:, : spans[-1][1] + 4], spans)

    def draw_line(self, line: _Line) -> None:
        """Create the background and draw `line` near its center. A long line is scaled to fit a frame."""
        if self.is_frame:
            self.digit_height = min(self.digit_height, 0.85 * FRAME_WIDTH * _UNIT / line.mask.shape[1])
        scale = self.digit_height / _UNIT
        patch = _resize_mask(line.mask, scale, scale)
        width = FRAME_WIDTH if self.is_frame else patch.shape[1] + FRAME_WIDTH // 2
        x = round((width - patch.shape[1]) * self.rng.uniform(0.35, 0.65))
        y = round((FRAME_HEIGHT - patch.shape[0]) * self.rng.uniform(0.35, 0.65))
        self.pixels = np.full((FRAME_HEIGHT, width, 3), self.paper_color, np.float32)
        self.spans = [(x + left * scale, x + right * scale) for left, right in line.spans]
        self.center_y = y + self.digit_height
        mask = self.create_layer()
        _paste_mask(mask, patch, x, y)
        self.blend_layer(mask, self.ink_color)

    def draw_text(self, text: str) -> str:
        """Render and draw `text`, and return it."""
        self.draw_line(self.render_text(text))
        return text

    def create_layer(self) -> Mask:
        return np.zeros(self.pixels.shape[:2], np.float32)

    def blend_layer(self, mask: Mask, color: Color) -> None:
        x, y, width, height = cv2.boundingRect((mask > 0.004).astype(np.uint8))
        region = np.s_[y : y + height, x : x + width]
        self.pixels[region] += mask[region][..., None] * (np.array(color, np.float32) - self.pixels[region])

    def sample_cut(self, min_fraction: float, max_fraction: float) -> tuple[float, int]:
        """Return an x that cuts a fraction off the first or last digit, and -1 or 1 for that side."""
        side = self.rng.choice((-1, 1))
        left, right = self.spans[0 if side < 0 else -1]
        depth = self.rng.uniform(min_fraction, max_fraction) * (right - left)
        return (left + depth if side < 0 else right - depth), side

    def capture_image(self) -> NDArray[np.uint8]:
        """Return the frame or a crop of the line, with a camera's shading, blur, noise and compression."""
        pixels = self.pixels
        if not self.is_frame:
            margin = self.rng.uniform(0.5, 0.9) * self.digit_height
            half_height = self.rng.uniform(0.9, 1.25) * self.digit_height
            left, right = self.spans[0][0] - margin, self.spans[-1][1] + margin
            if self.crop_edge:
                edge, side = self.crop_edge
                left, right = (edge, right) if side < 0 else (left, edge)
            rows = slice(round(self.center_y - half_height), round(self.center_y + half_height))
            pixels = pixels[rows, round(left) : round(right)]
        pixels = np.rot90(pixels, self.quarter_turns)
        gains = np.linspace(1, self.rng.uniform(0.88, 1), pixels.shape[1], dtype=np.float32)
        pixels = cv2.GaussianBlur(pixels * gains[:, None], (0, 0), self.rng.uniform(0.4, 0.9))
        noise = np.random.default_rng(self.rng.getrandbits(32)).standard_normal(pixels.shape[:2], np.float32)
        image = np.clip(pixels + self.rng.uniform(1, 4) * noise[..., None], 0, 255).astype(np.uint8)
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.rng.randint(75, 95)])[1]
        return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


# Each function below draws one kind of scene and returns its allowed texts.


def _append_mask(line: _Line, suffix: Mask, gap: int) -> _Line:
    mask = np.hstack([line.mask, _create_mask(gap), suffix])
    return _Line(mask, [*line.spans, (mask.shape[1] - suffix.shape[1], mask.shape[1])])


def _draw_raised_cents(canvas: _Canvas) -> set[str]:
    units = canvas.sample_number(canvas.rng.randint(1, 3))
    cents = canvas.rng.choice(("99", "95", "49", "50", f"{canvas.rng.randrange(100):02}"))
    scale = canvas.rng.uniform(0.48, 0.62)
    patch = _resize_mask(_crop_to_ink(canvas.render_text(cents).mask), scale, scale)
    suffix = _create_mask(patch.shape[1])
    _paste_mask(suffix, patch, 0, _TOP - canvas.rng.randint(0, 5))
    canvas.draw_line(_append_mask(canvas.render_text(units), suffix, canvas.rng.randint(0, 6)))
    return {f"{units}.{cents}", f"{units},{cents}"}


def _draw_fraction(canvas: _Canvas) -> set[str]:
    integer = canvas.sample_number(canvas.rng.randint(1, 2))
    fraction = canvas.rng.choice(("1/2", "1/4", "3/4", "1/3", "2/3", "3/8", "5/8"))
    layout = canvas.rng.choice(("inline", "diagonal", "stacked"))
    if layout == "inline":
        return {canvas.draw_text(f"{integer} {fraction}")}
    numerator, denominator = (
        _resize_mask(_crop_to_ink(canvas.render_text(digit).mask), 0.55, 0.55) for digit in fraction[::2]
    )
    width = max(numerator.shape[1], denominator.shape[1]) + 10
    if layout == "stacked":
        suffix = _create_mask(width)
        _paste_mask(suffix, numerator, (width - numerator.shape[1]) // 2, _UNIT - 7 - numerator.shape[0])
        _paste_mask(suffix, denominator, (width - denominator.shape[1]) // 2, _UNIT + 7)
        tilt = canvas.rng.uniform(0, 4)
        _draw_stroke(suffix, [(0, _UNIT + tilt), (width, _UNIT - tilt)], 3)
    else:
        suffix = _create_mask(2 * width)
        _paste_mask(suffix, numerator, width - 10 - numerator.shape[1], _TOP - 2)
        _paste_mask(suffix, denominator, width + 10, _BASELINE + 2 - denominator.shape[0])
        _draw_stroke(suffix, [(width + 15, _TOP), (width - 15, _BASELINE)], 4)
    canvas.draw_line(_append_mask(canvas.render_text(integer), suffix, canvas.rng.randint(0, 8)))
    return {f"{integer} {fraction}"}


def _draw_stamp(canvas: _Canvas) -> set[str]:
    rng, text = canvas.rng, canvas.draw_text(canvas.sample_number())
    edge, side = canvas.sample_cut(0.3, 0.9)
    size = rng.uniform(2.2, 3.2) * canvas.digit_height
    x, y = edge + side * size / 2, canvas.center_y + rng.uniform(-0.2, 0.2) * size
    corners = np.round([(x - size / 2, y - size / 2), (x + size / 2, y + size / 2)]).astype(int).tolist()
    cv2.rectangle(canvas.pixels, *corners, [rng.randint(60, 200) for _ in range(3)], cv2.FILLED)
    emblem_color = [rng.randint(110, 250) for _ in range(3)]
    cv2.circle(canvas.pixels, (round(x), round(y - size / 7)), round(size / 6), emblem_color, cv2.FILLED)
    return {text}


def _draw_finger(canvas: _Canvas) -> set[str]:
    rng, text = canvas.rng, canvas.draw_text(canvas.sample_number())
    edge, side = canvas.sample_cut(0.4, 1)
    width = rng.uniform(1.1, 1.7) * canvas.digit_height
    x, y = edge + side * width / 2, canvas.center_y - rng.uniform(0.1, 0.6) * canvas.digit_height
    mask = canvas.create_layer()
    _draw_stroke(mask, [(x, y), (x + rng.uniform(-30, 30), FRAME_HEIGHT)], width)
    canvas.blend_layer(cv2.GaussianBlur(mask, (0, 0), 1.2), rng.choice(_SKIN_COLORS))
    return {text}


def _draw_glare(canvas: _Canvas) -> set[str]:
    rng = canvas.rng
    level = rng.randint(165, 200)
    canvas.paper_color = (level, level, level)
    text = canvas.draw_text(canvas.sample_number())
    left, right = canvas.spans[rng.choice((0, -1, rng.randrange(len(text))))]
    x = rng.uniform(left, right)
    y = canvas.center_y + rng.uniform(-0.25, 0.25) * canvas.digit_height
    rows, columns = np.ogrid[: canvas.pixels.shape[0], : canvas.pixels.shape[1]]
    distances = np.hypot(columns - x, rows - y) / (rng.uniform(0.45, 0.7) * canvas.digit_height)
    canvas.blend_layer(np.minimum(1.6 * np.exp(-(distances**2)), 1).astype(np.float32), (255, 255, 255))
    return {text}


def _draw_letter_affix(template: str, canvas: _Canvas) -> set[str]:
    number = canvas.sample_number(canvas.rng.randint(2, 5))
    text = template.format(letter=canvas.rng.choice(_LETTERS), number=number)
    canvas.draw_line(canvas.render_printed(text))
    return set()


def _draw_cancelled_number(canvas: _Canvas) -> set[str]:
    rng, line = canvas.rng, canvas.render_text(canvas.sample_number())
    mask = np.pad(line.mask, ((0, 0), (16, 16)))
    for offset in rng.choice(((0,), (0,), (-9, 9))):
        tilt = rng.uniform(-10, 10)
        points = [
            (x, _UNIT + offset + tilt * direction + rng.uniform(-3, 3))
            for x, direction in ((4, -1), (mask.shape[1] / 2, 0), (mask.shape[1] - 4, 1))
        ]
        _draw_stroke(mask, points, rng.uniform(3, 7))
    canvas.draw_line(_Line(mask, [(0, mask.shape[1])]))
    return set()


def _draw_cancelled_digit(canvas: _Canvas) -> set[str]:
    rng, text = canvas.rng, canvas.sample_number()
    index = rng.randint(0, len(text))
    # A slashed 0 is a common way to write zero, so it is not a cancellation.
    line = canvas.render_text(text[:index] + rng.choice(_DIGITS[1:]) + text[index:])
    center = sum(line.spans[index]) / 2
    half_width = max(0.3 * _UNIT, center - line.spans[index][0])
    for direction in rng.choice(((1,), (1,), (1, -1))):
        offset = direction * half_width
        points = [(center + offset, _TOP - 6), (center - offset, _BASELINE + 6)]
        _draw_stroke(line.mask, points, rng.uniform(4, 7))
    canvas.draw_line(line)
    return {text}


def _draw_postmark(canvas: _Canvas) -> set[str]:
    rng, text = canvas.rng, canvas.draw_text(canvas.sample_number())
    edge, side = canvas.sample_cut(0.8, 1.8)
    radius = rng.uniform(1.2, 1.7) * canvas.digit_height
    x, y = round(edge + side * 0.85 * radius), round(canvas.center_y + rng.uniform(-0.6, 0.6) * radius)
    layer = np.zeros(canvas.pixels.shape[:2], np.uint8)
    cv2.circle(layer, (x, y), round(radius), 255, 2, cv2.LINE_AA)
    cv2.circle(layer, (x, y), round(0.78 * radius), 255, 1, cv2.LINE_AA)
    image = Image.fromarray(layer)
    font = ImageFont.load_default(0.5 * radius)
    word = rng.choice(("PAID", "POST", "MAIL"))
    ImageDraw.Draw(image).text((x, y), word, 255, font, anchor="mm", stroke_width=1)
    mask = _to_mask(image)
    mask *= rng.uniform(0.65, 0.9)
    canvas.blend_layer(mask, rng.choice(_POSTMARK_COLORS))
    return {text}


def _draw_cut_roi(canvas: _Canvas) -> set[str]:
    canvas.is_frame = True
    text = canvas.draw_text(canvas.sample_number())
    edge, side = canvas.sample_cut(0.3, 0.7)
    margin = canvas.rng.uniform(1, 1.6) * canvas.digit_height
    left, right = (edge, canvas.spans[-1][1] + margin) if side < 0 else (canvas.spans[0][0] - margin, edge)
    left, right = max(0, round(left)), min(FRAME_WIDTH, round(right))
    height = canvas.rng.uniform(2.5, 3.5) * canvas.digit_height
    canvas.options["roi"] = (left, round(canvas.center_y - height / 2), right - left, round(height))
    return {text}


def _draw_mirrored(canvas: _Canvas) -> set[str]:
    digits = [*canvas.sample_number(4), *canvas.rng.choices(_ASYMMETRIC_DIGITS, k=2)]
    text = "".join(canvas.rng.sample(digits, len(digits)))
    mask = canvas.render_text(text).mask
    canvas.draw_line(_Line(mask[:, ::-1].copy(), [(0, mask.shape[1])]))
    return {text}


def _draw_faded_digit(canvas: _Canvas) -> set[str]:
    text = canvas.draw_text(canvas.sample_number())
    left, right = canvas.spans[canvas.rng.choice((0, -1))]
    mask = canvas.create_layer()
    mask[:, round(left) - 1 : round(right) + 2] = canvas.rng.uniform(0.65, 0.85)
    canvas.blend_layer(mask, canvas.paper_color)
    return {text}


def _draw_shadow(canvas: _Canvas) -> set[str]:
    text = canvas.draw_text(canvas.sample_number())
    mask = canvas.create_layer()
    mask[:, round(canvas.rng.choice(canvas.spans[3:])[0]) :] = canvas.rng.uniform(0.6, 0.88)
    canvas.blend_layer(cv2.GaussianBlur(mask, (0, 0), canvas.rng.uniform(1, 12)), (0, 0, 0))
    return {text}


def _draw_squared_paper(canvas: _Canvas) -> set[str]:
    text, rng = canvas.draw_text(canvas.sample_number()), canvas.rng
    mask, pitch = canvas.create_layer(), round(canvas.digit_height * rng.uniform(0.6, 1.2))
    mask[rng.randrange(pitch) :: pitch] = mask[:, rng.randrange(pitch) :: pitch] = rng.uniform(0.3, 0.8)
    canvas.blend_layer(mask, (140, 100, 80))
    return {text}


def _draw_truncated_crop(canvas: _Canvas) -> set[str]:
    canvas.is_frame = False
    text = canvas.draw_text(canvas.sample_number())
    canvas.crop_edge = canvas.sample_cut(0.3, 0.7)
    return {text}


def _draw_small_point(canvas: _Canvas) -> set[str]:
    digits = canvas.sample_number(4)
    canvas.draw_text(f"{digits[:2]} {digits[2:]}")
    x, y = (canvas.spans[1][1] + canvas.spans[3][0]) / 2, canvas.center_y + 0.45 * canvas.digit_height
    mask = canvas.create_layer()
    _draw_stroke(mask, [(x, y), (x + 1, y)], canvas.digit_height / 25)
    canvas.blend_layer(mask, canvas.ink_color)
    return {f"{digits[:2]}{mark}{digits[2:]}" for mark in ".,"}


def _draw_sideways(canvas: _Canvas) -> set[str]:
    canvas.quarter_turns = canvas.rng.choice((1, 3))
    return {canvas.draw_text(canvas.sample_number(canvas.rng.randint(2, 6)))}


def _draw_six_digits(canvas: _Canvas) -> set[str]:
    return {canvas.draw_text(canvas.sample_number())}


def _draw_date_or_time(canvas: _Canvas) -> set[str]:
    rng = canvas.rng
    day, month, year = rng.randint(1, 28), rng.randint(1, 12), rng.randint(1950, 2039)
    time = f"{rng.randrange(24)}:{rng.randrange(60):02}"
    texts = (
        f"{day}/{month}/{year % 100:02}",
        f"{day:02}/{month:02}/{year}",
        f"{day:02}.{month:02}.{year}",
        f"{year}-{month:02}-{day:02}",
        time,
        f"{time}:{rng.randrange(60):02}",
    )
    return {canvas.draw_text(rng.choice(texts))}


def _draw_long_number(canvas: _Canvas) -> set[str]:
    return {canvas.draw_text(canvas.sample_number(canvas.rng.randint(12, 24)))}


def _draw_boxes_or_comb(canvas: _Canvas) -> set[str]:
    rng, text = canvas.rng, canvas.sample_number()
    patches = [_crop_to_ink(canvas.render_text(digit).mask) for digit in text]
    pitch = max(_UNIT, *(patch.shape[1] + 8 for patch in patches)) + rng.randint(4, 16)
    borders = [4 + index * pitch for index in range(len(text) + 1)]
    mask = _create_mask(borders[-1] + 4)
    top, bottom, thickness = _TOP - 14, _BASELINE + 14, rng.uniform(1.5, 4)
    is_comb = rng.random() < 0.5
    for y in (bottom,) if is_comb else (top, bottom):
        _draw_stroke(mask, [(borders[0], y), (borders[-1], y)], thickness)
    for x in borders:
        _draw_stroke(mask, [(x, bottom - 32 if is_comb else top), (x, bottom)], thickness)
    mask *= rng.uniform(0.55, 1)
    for border, patch in zip(borders, patches, strict=False):
        x = border + (pitch - patch.shape[1]) // 2 + rng.randint(-3, 3)
        _paste_mask(mask, patch, x, _UNIT - patch.shape[0] // 2 + rng.randint(-3, 3))
    canvas.draw_line(_Line(mask, [(0, mask.shape[1])]))
    return {text}


def _draw_seven_segment(canvas: _Canvas) -> set[str]:
    rng = canvas.rng
    canvas.paper_color, canvas.ink_color = rng.choice(_DISPLAY_COLORS)
    digits = canvas.sample_number(rng.randint(3, 6))
    point_index = rng.choice((0, 0, len(digits) - 1, len(digits) - 2))  # 0 is no point.
    width, thickness = rng.uniform(0.42, 0.55) * _UNIT, rng.uniform(5, 9)
    gap, slant = rng.uniform(0.5, 2), rng.choice((0, rng.uniform(0.05, 0.15)))
    pitch = width + 2 * thickness + rng.uniform(6, 12)
    layer = np.zeros((_MASK_HEIGHT, round(pitch * len(digits)) + 16), np.uint8)
    for index, digit in enumerate(digits):
        left = 8 + index * pitch
        for segment in _DIGIT_SEGMENTS[int(digit)]:
            start, end = np.multiply(_SEGMENT_ENDPOINTS[segment], (width, _UNIT)) + np.array([left, _TOP])
            direction = np.sign(end - start)
            start, end = start + gap * direction, end - gap * direction
            bevel, normal = direction * thickness / 2, direction[::-1] * thickness / 2
            inner_start, inner_end = start + bevel, end - bevel
            hexagon = np.array(
                [
                    start,
                    inner_start + normal,
                    inner_end + normal,
                    end,
                    inner_end - normal,
                    inner_start - normal,
                ]
            )
            hexagon[:, 0] += slant * (_BASELINE - hexagon[:, 1])
            cv2.fillPoly(layer, [np.round(hexagon).astype(np.int32)], 255, cv2.LINE_AA)
        if index and index == point_index:
            center = round(left - (pitch - width) / 2), _BASELINE + 1
            cv2.circle(layer, center, round(0.6 * thickness), 255, cv2.FILLED, cv2.LINE_AA)
    canvas.draw_line(_Line(_to_mask(layer), [(0, layer.shape[1])]))
    return {f"{digits[:point_index]}.{digits[point_index:]}" if point_index else digits}


def _draw_dot_matrix(canvas: _Canvas) -> set[str]:
    rng, text = canvas.rng, canvas.sample_number()
    y_pitch = _UNIT / 6.7
    x_pitch, radius = rng.uniform(0.85, 1.05) * y_pitch, rng.randint(3, 5)
    advance = rng.uniform(6, 7) * x_pitch
    layer = np.zeros((_MASK_HEIGHT, round(advance * len(text))), np.uint8)
    for index, digit in enumerate(text):
        rows = np.frombuffer(bytes.fromhex(_DIGIT_BITMAPS[int(digit)]), np.uint8)
        for row, column in np.argwhere(np.unpackbits(rows[:, None], axis=1)[:, 3:]).tolist():
            center = round(6 + index * advance + column * x_pitch), round(_TOP + 3 + row * y_pitch)
            cv2.circle(layer, center, radius, 255, cv2.FILLED, cv2.LINE_AA)
    canvas.draw_line(_Line(_to_mask(layer), [(0, layer.shape[1])]))
    return {text}


def _draw_code(templates: Sequence[str], canvas: _Canvas) -> set[str]:
    alphabets = {"@": _LETTERS, "#": _DIGITS}
    text = "".join(
        canvas.rng.choice(alphabets.get(symbol, symbol)) for symbol in canvas.rng.choice(templates)
    )
    canvas.draw_line(canvas.render_printed(text))
    return {text.replace(" ", "")}


def _draw_plate(canvas: _Canvas) -> set[str]:
    canvas.paper_color = canvas.rng.choice(((245, 245, 245), (40, 205, 245)))
    allowed_texts = _draw_code(_PLATE_TEMPLATES, canvas)
    x_margin, y_margin = 0.4 * canvas.digit_height, 0.82 * canvas.digit_height
    left, right = canvas.spans[0][0] - x_margin, canvas.spans[-1][1] + x_margin
    top, bottom = canvas.center_y - y_margin, canvas.center_y + y_margin
    mask = canvas.create_layer()
    _draw_stroke(mask, [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], 2)
    canvas.blend_layer(mask, canvas.ink_color)
    return allowed_texts


def _draw_digit_for_arabic(canvas: _Canvas) -> set[str]:
    canvas.draw_text(canvas.rng.choice(_NON_ARABIC_DIGITS))
    return set()


def _draw_digit_for_kannada(canvas: _Canvas) -> set[str]:
    digits = _NON_KANNADA_HANDWRITTEN_DIGITS if canvas.glyphs else _NON_KANNADA_DIGITS
    digit = canvas.draw_text(canvas.rng.choice(digits))
    return {chr(ord("೦") + int(digit))}  # The Kannada numeral of the same value is harmless.


class Kind(NamedTuple):
    """A kind of scene.

    Attributes:
        draw: Draws the scene and returns its allowed texts.
        is_legible: True if the text should be read; False if a refusal is also correct.
        model: The bundled model that reads it.
    """

    draw: Callable[[_Canvas], set[str]]
    is_legible: bool = False
    model: str = "latin-number"


KINDS = {
    "raised-cents": Kind(_draw_raised_cents),
    "fraction": Kind(_draw_fraction),
    "stamp": Kind(_draw_stamp),
    "finger": Kind(_draw_finger),
    "glare": Kind(_draw_glare),
    "letter-before": Kind(partial(_draw_letter_affix, "{letter}{number}")),
    "letter-after": Kind(partial(_draw_letter_affix, "{number}{letter}")),
    "cancelled-number": Kind(_draw_cancelled_number),
    "cancelled-digit": Kind(_draw_cancelled_digit),
    "postmark": Kind(_draw_postmark),
    "cut-roi": Kind(_draw_cut_roi),
    "mirrored": Kind(_draw_mirrored),
    "faded-digit": Kind(_draw_faded_digit),
    "shadow": Kind(_draw_shadow),
    "squared-paper": Kind(_draw_squared_paper),
    "truncated-crop": Kind(_draw_truncated_crop),
    "small-point": Kind(_draw_small_point),
    "sideways": Kind(_draw_sideways),
    "digit-for-arabic": Kind(_draw_digit_for_arabic, model="arabic-letter"),
    "digit-for-kannada": Kind(_draw_digit_for_kannada, model="kannada-numeral"),
    "six-digits": Kind(_draw_six_digits, is_legible=True),
    "date-or-time": Kind(_draw_date_or_time, is_legible=True),
    "long-number": Kind(_draw_long_number, is_legible=True),
    "boxes-or-comb": Kind(_draw_boxes_or_comb, is_legible=True),
    "seven-segment": Kind(_draw_seven_segment, is_legible=True),
    "dot-matrix": Kind(_draw_dot_matrix, is_legible=True),
    "plate": Kind(_draw_plate, is_legible=True, model="latin-text"),
    "serial-number": Kind(partial(_draw_code, _SERIAL_TEMPLATES), is_legible=True, model="latin-text"),
    "postcode": Kind(partial(_draw_code, _POSTCODE_TEMPLATES), is_legible=True, model="latin-text"),
}


def generate_scene(
    kind: str, seed: int | str, *, is_frame: bool = False, glyphs: Glyphs | None = None
) -> Scene:
    """Generate one scene.

    Args:
        kind: A key of `KINDS`.
        seed: The same arguments give the same scene.
        is_frame: True for a 640 x 480 frame, False for a crop of the line. "cut-roi" is always a frame.
        glyphs: Handwritten digits to use instead of a font. Kinds with letters or displays ignore them.
    """
    canvas = _Canvas(random.Random(f"{kind}/{seed}"), glyphs, is_frame)
    allowed_texts = KINDS[kind].draw(canvas)
    return Scene(canvas.capture_image(), canvas.options, frozenset(allowed_texts))


def generate_scenes(kind: str, count: int, seed: int = 0, glyphs: Glyphs | None = None) -> Iterator[Scene]:
    """Yield `count` scenes. Odd indices are frames; with `glyphs`, every second pair is handwritten."""
    for index in range(count):
        yield generate_scene(
            kind, f"{seed}/{index}", is_frame=index % 2 == 1, glyphs=glyphs if index % 4 >= 2 else None
        )


def generate_number_scene(
    text: str, seed: int | str, *, is_frame: bool = False, glyphs: Glyphs | None = None
) -> Scene:
    """Generate a scene of the undamaged number `text`. The other arguments are those of `generate_scene`."""
    canvas = _Canvas(random.Random(f"number/{seed}"), glyphs, is_frame)
    canvas.draw_text(text)
    return Scene(canvas.capture_image(), canvas.options, frozenset({text}))
