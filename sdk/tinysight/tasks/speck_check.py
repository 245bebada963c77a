"""Find a speck in the space of a number. It may be a decimal point, too small for a network's input."""

from __future__ import annotations

import re

import cv2
import numpy as np

from tinysight.core.results import Box, Reading
from tinysight.core.types import ImageArray

_SPACE_BETWEEN_DIGITS = re.compile(r"(?<=\d) (?=\d)")
_MIN_CONTRAST, _MIN_SIGNAL_TO_NOISE = 0.1, 8  # Relative to the digits; and to the median deviation.


def may_omit_point(reading: Reading, image: ImageArray) -> bool:
    """Return whether an accepted `reading` has a space between digits where `image` shows a speck."""
    indices = [match.start() for match in _SPACE_BETWEEN_DIGITS.finditer(reading.text or "")]
    characters = reading.characters if indices else ()
    is_inverted = abs((reading.angle or 0) - 180) < 90
    return bool(characters) and any(
        _has_speck(image, characters[index - 1].box, characters[index + 1].box, is_inverted)
        for index in indices
    )


def _has_speck(image: ImageArray, first: Box, second: Box, is_inverted: bool) -> bool:
    """Search near the baseline, between the centers of two digits, for a blob that touches neither."""
    left, right = sorted(box.x + box.width // 2 for box in (first, second))
    height = max(first.height, second.height)
    baseline = sum(box.y + (0 if is_inverted else box.height) for box in (first, second)) // 2
    patch = image[max(0, baseline - height // 4) : baseline + height // 4 + 1, left:right]
    if min(patch.shape) < 5:
        return False
    deviation = np.abs(patch - np.median(patch))
    digits = image[first.y : first.y + first.height, left:right]
    threshold = max(_MIN_CONTRAST * np.ptp(digits), _MIN_SIGNAL_TO_NOISE * np.median(deviation))
    boxes = cv2.connectedComponentsWithStats((deviation > threshold).view(np.uint8))[2][1:, :4]
    return any(
        min(x, y) > 0 and x + width < patch.shape[1] and y + rows < len(patch)
        for x, y, width, rows in boxes.tolist()
    )
