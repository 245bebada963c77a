"""An endless mixture of augmented real lines, synthetic lines and images without a line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from tinysight.core.types import ImageArray
from tinysight.decoding.columns import OTHER, SPECIAL_CHARACTERS, UNREADABLE
from tinysight_converters.synthetic_images.negatives import generate_negative_image
from tinysight_training.augmentation.text_line import CROP_HEIGHT, augment_real_line
from tinysight_training.data.line_targets import LabelledLine, TargetFlag
from tinysight_training.sampling import choose_random, choose_weighted
from tinysight_training.synthesis.text_lines import camera, page
from tinysight_training.synthesis.text_lines.renderer import LineRenderer

UPSIDE_DOWN_FRACTION = 0.07


class RealLine(NamedTuple):
    """A real line, and the x coordinates between its words if they were found."""

    image: ImageArray
    text: str
    flags: TargetFlag = TargetFlag.NONE
    word_boundaries: Sequence[int] = ()


class TextLineSampler:
    """Draws training lines.

    Args:
        renderer: The source of synthetic lines.
        collections: Real lines, by collection.
        fractions: The fraction of all lines that each collection supplies.
        negative_images: Photos without text.
        negative_fraction: The fraction of all images that have no readable line.
    """

    def __init__(
        self,
        renderer: LineRenderer,
        collections: Mapping[str, Sequence[RealLine]],
        fractions: Mapping[str, float],
        negative_images: Sequence[ImageArray] = (),
        negative_fraction: float = 0.035,
    ) -> None:
        self._renderer, self._collections, self._fractions = renderer, collections, fractions
        self._negative_images, self._negative_fraction = negative_images, negative_fraction

    def reset(self) -> None:
        """Make the next lines a function of their random generator alone."""
        self._renderer.reset()

    def sample_line(self, rng: Generator) -> LabelledLine:
        """Return a random line. An upside-down one is only flagged: the encoder rotates it."""
        kind = rng.random()
        if kind < self._negative_fraction:
            return self._sample_negative(rng)
        if 1 - kind <= sum(self._fractions.values()):
            lines = self._collections[choose_weighted(self._fractions, rng)]
            line = _augment_line(choose_random(lines, rng), rng)
        else:
            line = LabelledLine(*self._renderer.render(rng))
        is_upside_down = rng.random() < UPSIDE_DOWN_FRACTION
        return line._replace(flags=line.flags | TargetFlag.UPSIDE_DOWN) if is_upside_down else line

    def _sample_negative(self, rng: Generator) -> LabelledLine:
        kind, shape = rng.random(), (CROP_HEIGHT, int(rng.integers(32, 200)))
        if kind < 0.2 and self._renderer.block_styles:
            return LabelledLine(self._renderer.render_block(rng), SPECIAL_CHARACTERS[UNREADABLE])
        if kind < 0.33 and self._renderer.block_styles:
            return LabelledLine(self._renderer.render_sideways(rng), SPECIAL_CHARACTERS[UNREADABLE])
        if kind < 0.53:  # An empty cell.
            bounds = 0.25 * shape[1], 12.0, 0.75 * shape[1], 34.0
            marks = cv2.max(*(page.draw_page_marks(shape, bounds, rng) for _ in range(2)))
            return LabelledLine(camera.photograph_line(camera.print_on_paper(marks, rng), 22, rng), "")
        if kind < 0.75 and self._negative_images:
            photo = choose_random(self._negative_images, rng)
            height = max(1, int(photo.shape[0] * rng.uniform(0.15, 1)))
            width = max(1, int(photo.shape[1] * rng.uniform(0.4, 1)))
            top, left = rng.integers(np.subtract(photo.shape, (height, width)) + 1)
            return LabelledLine(photo[top : top + height, left : left + width], SPECIAL_CHARACTERS[OTHER])
        return LabelledLine(generate_negative_image(shape, rng), SPECIAL_CHARACTERS[OTHER])


def _augment_line(line: RealLine, rng: Generator) -> LabelledLine:
    image, text = line.image, line.text
    if line.word_boundaries:
        words = text.split()
        start = int(rng.integers(len(words)))
        stop = min(len(words), start + choose_random((1, 1, 1, 2, 2, 3, 4), rng))
        image = image[:, line.word_boundaries[start] : line.word_boundaries[stop]]
        text = " ".join(words[start:stop])
    image, (top, bottom) = augment_real_line(image, rng)
    if rng.random() < 0.25:
        marks = page.draw_page_marks(image.shape, (0.0, top, float(image.shape[1]), bottom), rng)
        image = cv2.subtract(image, cv2.convertScaleAbs(marks, alpha=float(np.ptp(image)) / 400))
    if rng.random() < 0.06:
        image = cv2.bitwise_not(image)
    if rng.random() < 0.4:  # A real image has been through one camera already.
        image = camera.photograph_line(image, 0.45 * (bottom - top), rng)
    return LabelledLine(image, text, None, line.flags)
