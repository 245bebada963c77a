"""Generates mail pieces of each kind, and photographs them on a belt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from synthetic_mail.addresses import INDIAN_PLACES, IndianPlace, generate_address
from synthetic_mail.belt import Envelope, render_belt
from synthetic_mail.canvas import BLACK, Digits, Fonts, Style
from synthetic_mail.layouts import TUNING_LAYOUTS, Content, Layout
from tinysight.core.types import ImageArray

FRAME_SIZE = (1280, 720)
_PEN_COLORS = (BLACK, (25, 35, 120), (30, 60, 160), (60, 50, 50))


class Kind(NamedTuple):
    """A kind of mail. `script` is that of a handwritten code, and None for print. See `Style.code_form`."""

    country: str
    script: str | None = None
    code_form: str = "plain"


class Piece(NamedTuple):
    """An upright BGR `image`; its destination's `code`, or None if that is illegible; and its sender's."""

    image: ImageArray
    code: str | None
    sender_code: str
    layout_name: str


@dataclass(frozen=True)
class MailGenerator:
    """Seeded pieces. `digits` has the handwritten digits of each script; without them, fonts are used."""

    fonts: Fonts = field(default_factory=Fonts)
    digits: Mapping[str, Digits] = field(default_factory=dict)
    places: Sequence[IndianPlace] = INDIAN_PLACES
    layouts: Sequence[Layout] = TUNING_LAYOUTS

    def generate_piece(self, kind: Kind, seed: int) -> Piece:
        """Consecutive seeds cycle through the layouts."""
        rng, layout = Random(f"{kind} {seed}"), self.layouts[seed % len(self.layouts)]
        sender = destination = generate_address(kind.country, rng, self.places, kind.code_form == "boxes")
        while sender.code == destination.code:
            sender = generate_address(kind.country, rng, self.places)
        style = self._choose_style(kind.script, kind.code_form, rng)
        sender_style = self._choose_style(rng.choice((kind.script, None)), "plain", rng)
        canvas = layout(Content(kind.country, destination, style, sender, sender_style, self.fonts, rng))
        image = cv2.cvtColor(np.asarray(canvas.image), cv2.COLOR_RGB2BGR)
        code = None if kind.code_form in ("smudged", "cancelled", "absent") else destination.code
        return Piece(image, code, sender.code, layout.__name__.removeprefix("draw_"))

    def _choose_style(self, script: str | None, code_form: str, rng: Random) -> Style:
        if script is None:
            return Style(
                rng.choice(self.fonts.printed), is_upper_case=rng.random() < 0.3, code_form=code_form
            )
        font, color = rng.choice(self.fonts.handwritten), rng.choice(_PEN_COLORS)
        return Style(font, color, True, rng.random() < 0.15, self.digits.get(script), code_form)


def photograph_piece(image: ImageArray, rotation: int, seed: int) -> ImageArray:
    """Return a frame with the piece at `rotation`, with skew, uneven light, blur, noise and compression.

    The frame is 1280x720, or 720x1280 at 90 and 270 degrees, so that the text has the same size.
    """
    rng = Random(seed)
    height, width = image.shape[:2]
    gain = np.linspace(rng.uniform(0.75, 1), rng.uniform(0.75, 1), width, dtype=np.float32)[:, None]
    lit = cv2.GaussianBlur((image * gain).astype(np.uint8), (3, 3), rng.uniform(0.3, 0.8))
    max_skew = min(7.0, np.degrees(max(FRAME_SIZE[1] - height, 0) / width))
    envelope = Envelope(lit, rng.uniform(-60, 60), 0, rng.uniform(-max_skew, max_skew))
    frame = next(
        render_belt([envelope], np.zeros(2), belt_gray=rng.randint(20, 70), seed=seed, size=FRAME_SIZE)
    )
    return np.ascontiguousarray(np.rot90(frame, rotation // 90))
