"""Draws the parts of a mail piece: addresses, stamps, postmarks, windows, logos and barcodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from synthetic_mail.addresses import CODE, Address, fill_digits
from tinysight.annotate import load_ascii_font
from tinysight.core.types import ImageArray

Color = tuple[int, int, int]
Digits = Mapping[str, Sequence[ImageArray]]
"""Images of each ASCII digit: light strokes on black, as in MNIST."""

BLACK = (25, 25, 28)
_STAMP_TEXTS = ("500", "POST 25", "1st", "85")


class Fonts(NamedTuple):
    """Font files for print and for handwriting. None is Pillow's default font."""

    printed: Sequence[Path | None] = (None,)
    handwritten: Sequence[Path | None] = (None,)

    @classmethod
    def from_directory(cls, directory: Path) -> Fonts:
        """List the subdirectories print and handwriting."""
        return cls(*(sorted((directory / name).iterdir()) for name in ("print", "handwriting")))


@dataclass(frozen=True)
class Style:
    """How an address is written.

    Attributes:
        font: Its font file.
        color: The RGB color of its text.
        is_handwritten: Whether its lines are irregular.
        is_upper_case: Whether it is in capitals.
        digits: The images from which its code is composed, in place of the font.
        code_form: "plain", "boxes", "smudged", "cancelled" (one character) or "absent".
    """

    font: Path | None
    color: Color = BLACK
    is_handwritten: bool = False
    is_upper_case: bool = False
    digits: Digits | None = None
    code_form: str = "plain"


@lru_cache(maxsize=256)
def _load_font(path: Path | None, cap_height: int) -> ImageFont.FreeTypeFont:
    load = load_ascii_font if path is None else lambda size: ImageFont.truetype(str(path), size)
    _, top, _, bottom = load(100).getbbox("H8")
    return load(round(100 * cap_height / (bottom - top)))


class Canvas:
    """An RGB piece. Positions are fractions of its size, and text sizes are cap heights in pixels."""

    def __init__(self, size: tuple[int, int], color: Color, fonts: Fonts, rng: Random) -> None:
        self.image, self.fonts, self.rng = Image.new("RGB", size, color), fonts, rng
        self.draw, self.color = ImageDraw.Draw(self.image), color
        self._print_style = Style(rng.choice(fonts.printed))

    def to_pixels(self, *fractions: float) -> list[float]:
        return [fraction * self.image.size[index % 2] for index, fraction in enumerate(fractions)]

    def draw_text(self, x: float, y: float, lines: Sequence[str], size: float) -> None:
        """Print `lines`, in which each # becomes a digit."""
        lines = [fill_digits(line, self.rng) for line in lines]
        self.draw_address(Address(lines, ""), self._print_style, (x, y, 0.99, 0.99), size)

    def draw_address(
        self, address: Address, style: Style, area: Sequence[float], size: float, heading: str = ""
    ) -> float:
        """Write an address from the top left of `area`, shrunk to fit it, and return its bottom.

        A `heading` that ends with a line feed has a line of its own.
        """
        rng, (left, top, right, bottom) = self.rng, self.to_pixels(*area)
        lines = (heading + "\n".join(address.lines)).split("\n")
        lines = [line.upper().replace(CODE.upper(), CODE) if style.is_upper_case else line for line in lines]
        spacing = rng.uniform(1.75, 2.3) if style.is_handwritten else rng.uniform(1.6, 2.0)
        code_width = len(address.code) * (200 if style.code_form == "boxes" else 115 * bool(style.digits))
        width = max(
            _load_font(style.font, 100).getlength(line.replace(CODE, "" if code_width else address.code))
            + code_width * (CODE in line)
            for line in lines
        )
        size = min(size, 96 * (right - left) / width, (bottom - top) / (spacing * len(lines)))
        font, baseline = _load_font(style.font, round(size)), top + size
        for line in lines:
            x = left + style.is_handwritten * rng.uniform(0, 1) * size
            before, placeholder, after = line.partition(CODE)
            self.draw.text((x, baseline), before, style.color, font, "ls")
            if placeholder:
                baseline += 0.7 * size * (style.code_form == "boxes")
                x = self._draw_code(address.code, style, x + font.getlength(before), baseline, size)
                self.draw.text((x, baseline), after, style.color, font, "ls")
            baseline += size * (spacing + style.is_handwritten * rng.uniform(-0.1, 0.1))
        return (baseline - size * (spacing - 0.3)) / self.image.height

    def _draw_code(self, code: str, style: Style, left: float, baseline: float, size: float) -> float:
        """Return the x coordinate of the code's end."""
        if style.code_form == "absent":
            return left
        rng, x, font = self.rng, left, _load_font(style.font, round(size))
        has_middle_space = len(code) == 6 and code.isdecimal() and rng.random() < 0.3
        box_gap = rng.choice((0, 0, 0.25)) * size
        cancelled_index = None
        if style.code_form == "cancelled":
            cancelled_index = rng.choice([index for index, char in enumerate(code[:5]) if char.isalnum()])
        for index, character in enumerate(code):
            glyph = None
            if style.digits and character.isdecimal():
                glyph = _scale_glyph(rng.choice(style.digits[character]), size * rng.uniform(1.0, 1.25))
            width = glyph.width if glyph else font.getlength(character)
            if style.code_form == "boxes":
                self.draw.rectangle(
                    (x, baseline - 1.55 * size, x + 1.7 * size, baseline + 0.4 * size), None, BLACK
                )
                glyph_x, x = x + (1.7 * size - width) / 2, x + 1.7 * size + box_gap
            else:
                glyph_x, x = x, x + width + bool(glyph) * rng.uniform(0.08, 0.25) * size
                x += 0.4 * size * (has_middle_space and index == 2)
            if glyph:
                top = baseline - glyph.height + rng.uniform(-0.06, 0.1) * size
                self.image.paste(style.color, (round(glyph_x), round(top)), glyph)
            else:
                self.draw.text((glyph_x, baseline), character, style.color, font, "ls")
            if index == cancelled_index:
                self._draw_cross(glyph_x + width / 2, baseline - 0.55 * size, size, style.color)
        if style.code_form == "smudged":
            first_part_width = (x - left) * len(code.partition("-")[0]) / len(code)
            center, radius = (
                left + rng.uniform(0.2, 0.8) * first_part_width,
                rng.uniform(0.22, 0.4) * first_part_width,
            )
            bounds = (center - radius, baseline - 1.4 * size, center + radius, baseline + 0.35 * size)
            self.draw.ellipse(bounds, rng.choice((style.color, style.color, self.color)))
        return x

    def _draw_cross(self, x: float, y: float, size: float, color: Color) -> None:
        stroke_width = max(1, round(size * self.rng.uniform(0.06, 0.13)))
        for sign in (-1, 1):
            dx, dy = sign * size * self.rng.uniform(0.35, 0.55), size * self.rng.uniform(0.55, 0.75)
            self.draw.line((x - dx, y - dy, x + dx, y + dy), color, stroke_width)

    def draw_stamp(self, postmark_code: str) -> None:
        """Draw a stamp in the top right corner, and a postmark that has the sender's `postmark_code`."""
        rng, unit = self.rng, min(self.image.size) * self.rng.uniform(0.17, 0.22)
        right, top = self.image.width - rng.uniform(0.12, 0.3) * unit, rng.uniform(0.12, 0.3) * unit
        left, font = right - 0.85 * unit, _load_font(self._print_style.font, round(unit / 9))
        self.draw.rectangle((left, top, right, top + unit), self._choose_color(), "white", 3)
        self.draw.ellipse(
            (left + 0.2 * unit, top + 0.15 * unit, right - 0.2 * unit, top + 0.6 * unit), self._choose_color()
        )
        self.draw.text((left + 0.08 * unit, top + 0.9 * unit), rng.choice(_STAMP_TEXTS), "white", font, "ls")
        if rng.random() < 0.8:
            x, y, radius = left - rng.uniform(0.2, 0.6) * unit, top + rng.uniform(0.5, 0.8) * unit, 0.6 * unit
            self.draw.ellipse((x - radius, y - radius, x + radius, y + radius), None, (70, 70, 80), 2)
            text = f"{postmark_code}\n{rng.randint(10, 28)}.0{rng.randint(1, 9)}.26"
            self.draw.multiline_text((x, y), text, (70, 70, 80), font, "mm", 8, "center")
            for offset in (-0.25, 0, 0.25) * rng.randrange(2):
                xs = np.linspace(x + radius, self.image.width, 30)
                ys = y + offset * unit + 4 * np.sin(xs / 9)
                self.draw.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), (70, 70, 80), 2)

    def draw_logo(self, x: float, y: float, size: float) -> None:
        left, top = self.to_pixels(x, y)
        self.draw.regular_polygon(
            (left + size / 2, top + size / 2, size / 2), self.rng.randint(3, 8), 0, self._choose_color()
        )

    def draw_window(self, *area: float) -> None:
        level = self.rng.randint(205, 245)
        self.draw.rounded_rectangle(self.to_pixels(*area), 10, (level, level, level + 5), (150, 150, 150), 2)

    def draw_rule(self, *ends: float) -> None:
        self.draw.line(self.to_pixels(*ends), BLACK, self.rng.randint(1, 3))

    def draw_barcode(self, *area: float, is_four_state: bool = False) -> None:
        rng, (x, top, right, bottom) = self.rng, self.to_pixels(*area)
        while x < right:
            width = 2 if is_four_state else rng.randint(1, 5)
            above, below = (is_four_state * rng.randrange(2) * (bottom - top) / 3 for _ in range(2))
            self.draw.rectangle((x, top + above, x + width - 1, bottom - below), BLACK)
            x += width + (3 if is_four_state else rng.randint(2, 5))

    def _choose_color(self) -> Color:
        return self.rng.randint(30, 200), self.rng.randint(30, 170), self.rng.randint(30, 200)


def _scale_glyph(image: ImageArray, height: float) -> Image.Image:
    glyph = Image.fromarray(image)
    glyph = glyph.crop(glyph.point(lambda level: level > 40).getbbox())
    scale = height / max(glyph.size)
    return glyph.resize(
        (max(1, round(glyph.width * scale)), round(glyph.height * scale)), Image.Resampling.BICUBIC
    )
