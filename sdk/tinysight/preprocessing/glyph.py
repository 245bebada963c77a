"""Crop the one glyph of an image to its foreground, and center it in a small square."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tinysight.core.results import Box
from tinysight.core.types import ImageArray
from tinysight.preprocessing.base import FixedSizePreprocessor, NetworkInput
from tinysight.preprocessing.foreground import downsample_by_factor, extract_foreground, is_shading

_SEARCH_SIZE = 400
_DETAIL_SIZE = 112
_LOW_RESOLUTION_SIZE = 48
_FOREGROUND_THRESHOLD, _FAINT_THRESHOLD = 64, 36
_DOT_RADIUS = 0.55  # Relative to the glyph's size.
_MIN_SHEET_SIZE = 64
_MAX_COMPONENTS = 48
# In output pixels. Thinner strokes, and their dots first, would vanish in downsampling.
_MIN_STROKE_WIDTH = 1.4


@dataclass(frozen=True)
class GlyphPreprocessor(FixedSizePreprocessor):
    """A light glyph on black, with a longer side of `fill` pixels, centered in a square of `size`."""

    kind = "glyph"
    is_text = True
    truncation_margin = 0.1

    size: int = 32
    fill: int = 28
    binarize: bool = False

    @property
    def description(self) -> str:
        return f"One light glyph, {self.fill} pixels across, centred on black."

    def validate(self) -> None:
        if self.fill > self.size:
            raise ValueError(f"fill={self.fill} is larger than size={self.size}")

    def preprocess(self, image: ImageArray, region: None = None) -> NetworkInput | None:
        """Return the network's input for a grayscale image and the glyph's box, or None if it is blank."""
        result = crop_glyph(image)
        return result and (self._center_in_square(result[0]), result[1])

    def _center_in_square(self, foreground: ImageArray) -> ImageArray:
        if self.binarize:
            foreground = cv2.threshold(foreground, 127, 255, cv2.THRESH_BINARY)[1]
        if max(foreground.shape) > 1.5 * self.fill:
            foreground = _thicken_strokes(foreground, _MIN_STROKE_WIDTH * max(foreground.shape) / self.fill)
        scale = self.fill / max(foreground.shape)
        height, width = (max(1, round(side * scale)) for side in foreground.shape)
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        foreground = cv2.resize(foreground, (width, height), interpolation=interpolation)
        square = np.zeros((self.size, self.size), np.uint8)
        top, left = (self.size - height) // 2, (self.size - width) // 2
        square[top : top + height, left : left + width] = foreground
        return cv2.normalize(square, square, 255, 0, cv2.NORM_INF)


def crop_glyph(gray: ImageArray) -> tuple[ImageArray, Box] | None:
    """Crop the one glyph of a grayscale image to its foreground.

    Returns:
        The foreground, possibly downsampled, and its box in `gray`; or None if the image is blank.
    """
    coarse = _crop_at_size(gray, _SEARCH_SIZE)
    if coarse is None or max(gray.shape) <= _DETAIL_SIZE:
        return coarse
    # A second pass on the neighborhood, at this glyph's scale and with its local background and lighting.
    box = coarse[1]
    margin = max(box.width, box.height) * 2 // 3 + max(gray.shape) // 100
    shorter, longer = sorted((box.width, box.height))
    if shorter >= max(_MIN_SHEET_SIZE, longer / 3) and np.mean(coarse[0] > _FOREGROUND_THRESHOLD) > 0.55:
        margin = 0  # Too dense for a glyph: it is a sheet on a desk, and the glyph is on the sheet.
    left, top = max(0, box.x - margin), max(0, box.y - margin)
    neighborhood = gray[top : box.y + box.height + margin, left : box.x + box.width + margin]
    refined = _crop_at_size(neighborhood, 2 * _DETAIL_SIZE)
    if refined is None:
        return None
    foreground, box = refined
    return foreground, box._replace(x=box.x + left, y=box.y + top)


def _crop_at_size(gray: ImageArray, max_size: int) -> tuple[ImageArray, Box] | None:
    factor = math.ceil(max(gray.shape) / max_size)
    downsampled = downsample_by_factor(gray, factor)
    size = max(downsampled.shape)
    if size > _DETAIL_SIZE:
        downsampled = cv2.GaussianBlur(downsampled, (3, 3), 0)
    max_stroke_width = max(size // 5, min(size // 2, 24))
    foreground = extract_foreground(downsampled, max_stroke_width)
    if foreground is None:
        return None
    left, top, right, bottom = _find_glyph_bounds(foreground)
    if size <= _LOW_RESOLUTION_SIZE:
        top, bottom = _extend_to_faint_dots(foreground, left, top, right, bottom)
    touches_border = not (left and top and right < foreground.shape[1] and bottom < foreground.shape[0])
    if touches_border and is_shading(downsampled, foreground, max_stroke_width):
        return None
    box = Box(left * factor, top * factor, (right - left) * factor, (bottom - top) * factor)
    return foreground[top:bottom, left:right], box


def _find_glyph_bounds(foreground: ImageArray) -> tuple[int, int, int, int]:
    """Grow a box from the largest component over nearby strokes and dots, excluding noise."""
    mask = cv2.threshold(foreground, _FOREGROUND_THRESHOLD, 255, cv2.THRESH_BINARY)[1]
    count, _, stats, _ = cv2.connectedComponentsWithStats(mask, ltype=cv2.CV_16U)
    if count > _MAX_COMPONENTS:
        stats = stats[np.r_[0, 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:_MAX_COMPONENTS]]]
    components = stats[1:].tolist()  # Each is x, y, width, height and area.
    if max(foreground.shape) > _DETAIL_SIZE:
        components = _remove_border_components(components, foreground.shape)
    components.sort(key=lambda component: component[4])
    left, top, width, height, main_area = components.pop()
    right, bottom = left + width, top + height
    stroke_width = main_area / (1.5 * (width + height))
    if left and top and right < foreground.shape[1] and bottom < len(foreground):
        components = [
            component for component in components if not _is_border_artifact(foreground, *component[:4])
        ]
    has_grown = True
    while has_grown:
        has_grown = False
        size = max(right - left, bottom - top)
        for component in components[::-1]:
            x, y, width, height, area = component
            gap = math.hypot(max(0, x - right, left - x - width), max(0, y - bottom, top - y - height))
            is_stroke = area > 0.12 * main_area
            is_dot = area >= 0.3 * stroke_width * stroke_width and area >= 0.006 * main_area
            radius = 0.9 if is_stroke else _DOT_RADIUS if is_dot else 0.1
            if gap <= radius * size:
                left, top = min(left, x), min(top, y)
                right, bottom = max(right, x + width), max(bottom, y + height)
                components.remove(component)
                # Only strokes trigger another iteration; a chain of noise would otherwise grow the box.
                has_grown = has_grown or is_stroke
    return left, top, right, bottom


def _is_border_artifact(foreground: ImageArray, x: int, y: int, width: int, height: int) -> bool:
    """Return whether a component is the remnant of a ruled line. In a tight crop it could be a stroke."""
    touches_side = not 0 < x < foreground.shape[1] - width
    return touches_side and width <= 2 and foreground[y : y + height, x : x + width].max() < 160


def _extend_to_faint_dots(
    foreground: ImageArray, left: int, top: int, right: int, bottom: int
) -> tuple[int, int]:
    """Return the new top and bottom. At low resolution a dot is smaller than a pixel, and so is faint."""
    radius = round(_DOT_RADIUS * max(right - left, bottom - top))
    start, stop = max(1, top - radius), min(len(foreground) - 1, bottom + radius)
    faint_mask = (foreground[start:stop, left:right] > _FAINT_THRESHOLD).view(np.uint8)
    _, offset, _, height = cv2.boundingRect(faint_mask)
    first, last = start + offset, start + offset + height
    # The row next to a stroke holds only its blur.
    return first if height and first < top - 1 else top, last if height and last > bottom + 1 else bottom


def _remove_border_components(components: list[list[int]], shape: tuple[int, ...]) -> list[list[int]]:
    """Drop sheet edges and background, which touch the border, if a large enough stroke is clear of it."""
    rows, columns = shape
    interior = [
        [x, y, width, height, area]
        for x, y, width, height, area in components
        if x > 0 and y > 0 and x + width < columns and y + height < rows
    ]
    if not interior:
        return components
    x, y, width, height, area = max(interior, key=lambda component: component[4])
    has_margin = min(x, y, columns - x - width, rows - y - height) > 0.05 * min(shape)
    max_area = max(component[4] for component in components)
    is_large = area > 0.3 * max_area or max(width, height) > 0.25 * min(shape)
    spans_image = any(component[2] > 0.8 * columns and component[3] > 0.8 * rows for component in components)
    return interior if has_margin and is_large and not spans_image else components


def _thicken_strokes(foreground: ImageArray, min_width: float) -> ImageArray:
    """Dilate the strokes to `min_width` pixels if they are thinner."""
    mask = cv2.threshold(foreground, 100, 255, cv2.THRESH_BINARY)[1]
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    perimeter = sum(cv2.arcLength(contour, True) for contour in contours)
    radius = round((min_width - 2 * cv2.countNonZero(mask) / max(perimeter, 1)) / 2)
    if radius < 1:
        return foreground
    padded = cv2.copyMakeBorder(foreground, radius, radius, radius, radius, cv2.BORDER_CONSTANT, value=0)
    return cv2.dilate(padded, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1)))
