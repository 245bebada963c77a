"""Tells barcodes from text. The network reads a postal barcode as words, which would extend an address."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median_high

import cv2

from tinysight.core.types import ImageArray
from tinysight.detection.text_lines.text_line import TextLine

_MAX_GRADIENT_RATIO = 0.23  # A four-state barcode has up to 0.21, and text has more than 0.3.
_MAX_RELATIVE_GRADIENT_RATIO = 0.5  # To the median line, because motion blur changes the ratio of every line.
_MIN_ASPECT_RATIO = 2.5


def remove_barcodes(lines: Sequence[TextLine], image: ImageArray) -> list[TextLine]:
    """Return the `lines` of `image` that do not consist of vertical bars alone."""
    ratios = [_compute_gradient_ratio(line, image) for line in lines]
    max_ratio = min(_MAX_GRADIENT_RATIO, _MAX_RELATIVE_GRADIENT_RATIO * median_high(ratios or [0.0]))
    return [
        line
        for line, ratio in zip(lines, ratios, strict=True)
        if ratio >= max_ratio or line.length < _MIN_ASPECT_RATIO * line.height
    ]


def _compute_gradient_ratio(line: TextLine, image: ImageArray) -> float:
    """Return the energy of the vertical gradient around `line`, relative to that of the horizontal one."""
    height = line.height + line.length * abs(math.sin(math.radians(line.angle)))
    patch = cv2.getRectSubPix(image, (int(line.length) + 2, int(height) + 4), line.center)
    horizontal_energy = cv2.norm(patch[:, 1:], patch[:, :-1], cv2.NORM_L2SQR)
    return cv2.norm(patch[1:], patch[:-1], cv2.NORM_L2SQR) / max(horizontal_energy, 1.0)
