"""Text line detection: choose the resolution and the polarities, and run the steps on each."""

from __future__ import annotations

import cv2
import numpy as np

from tinysight.core.geometry import get_border_pixels, get_rotation_axes
from tinysight.core.resize import downsample, downsample_to_fit
from tinysight.core.types import ImageArray
from tinysight.detection.text_lines.binarization import (
    CELL_SIZE,
    binarize,
    check_grayscale,
    pad_to_cell_multiple,
)
from tinysight.detection.text_lines.components import MIN_GLYPH_HEIGHT, Components, find_components
from tinysight.detection.text_lines.crop_check import is_crop_sized
from tinysight.detection.text_lines.fitting import DetectionImage, fit_lines
from tinysight.detection.text_lines.glyphs import is_glyph, join_fragments
from tinysight.detection.text_lines.grouping import MAX_LINES
from tinysight.detection.text_lines.page_ruling import remove_page_ruling
from tinysight.detection.text_lines.polarity import may_contain_light_text, merge_polarities
from tinysight.detection.text_lines.ruled_lines import remove_ruled_lines
from tinysight.detection.text_lines.speckle import are_scattered, remove_speckle
from tinysight.detection.text_lines.text_line import TextLine

# Of the downsampled image on which detection runs: for any image, and for a page of small print.
MAX_PIXELS, MAX_PAGE_PIXELS = 800_000, 5_000_000
MAX_COMPONENTS = 8000
MIN_PAGE_GLYPHS = 150  # more than on an envelope or a label
_SMALL_PRINT_HEIGHT = 10  # pixels
_MAX_WORD_GLYPHS = 8


def detect_text_lines(gray: ImageArray) -> list[TextLine]:
    """Detect the text lines in an image, in any script.

    Text may be skewed by up to 25 degrees, and must be at least 6 pixels high after the image is halved to
    at most 0.8 megapixels, or 5 for a page of small text. On a page, each column is a separate line. Check
    `is_line_crop` first: a tight crop has too little background for detection.

    Args:
        gray: An 8-bit grayscale image.

    Returns:
        At most 400 lines, from top to bottom and then from left to right.

    Raises:
        ImageError: `gray` is not an 8-bit grayscale image.
    """
    check_grayscale(gray)
    height, width = gray.shape
    reduced, scale = downsample_to_fit(gray, MAX_PIXELS)
    if min(reduced.shape) < 2 * CELL_SIZE:
        return []
    reduced = pad_to_cell_multiple(reduced)
    cells = downsample(reduced, 2)
    lines = _detect_lines(gray, reduced, cells, scale, is_light=False)
    if may_contain_light_text(gray, cells, lines):
        lines = merge_polarities(lines, _detect_lines(gray, reduced, cells, scale, is_light=True), gray)
    lines = lines[:MAX_LINES]
    if len(lines) > 1 and is_crop_sized(width, height):
        # A crop contains one number, regardless of its spacing.
        _, top, _, box_height, _ = max(lines, key=lambda line: line.height).get_box()
        if box_height > 0.4 * height and all(
            abs(line.angle) < 8 and top < line.center[1] < top + box_height for line in lines
        ):
            return [_create_full_image_line(gray)]
    return _sort_in_reading_order(lines)


def _create_full_image_line(gray: ImageArray) -> TextLine:
    height, width = gray.shape
    sample = gray[:: 1 + height // 64, :: 1 + height // 64]
    is_light = bool(np.median(get_border_pixels(sample)) + np.median(sample) < 2 * sample.mean())
    return TextLine((width / 2, height / 2), width, height, 0.0, False, is_light, (width, height))


def _detect_lines(
    original: ImageArray, gray: ImageArray, cells: ImageArray, scale: int, is_light: bool
) -> list[TextLine]:
    """Detect text of one polarity in `gray`, which is `original` downsampled by `scale`."""
    if is_light:
        gray, cells = cv2.bitwise_not(gray), cv2.bitwise_not(cells)
    foreground = binarize(gray, cells, is_light)
    if foreground is None or not (found := find_components(foreground)):
        return []
    can_refine = scale > 1 and 4 * gray.size <= MAX_PAGE_PIXELS and not foreground.is_textured
    if can_refine and _is_small_print(found.components):
        gray = pad_to_cell_multiple(downsample(original, scale.bit_length() - 2))
        return _detect_lines(original, gray, downsample(gray, 2), scale // 2, is_light)
    if remove_page_ruling(foreground, found.components):
        found = find_components(foreground)
    if found and remove_ruled_lines(foreground.mask, *found):
        found = find_components(foreground)
    if not found:
        return []
    components = found.components.select_strongest(MAX_COMPONENTS)
    is_page = (
        not foreground.is_textured
        and len(components.contours) >= MIN_PAGE_GLYPHS
        and int(np.count_nonzero(is_glyph(components))) >= MIN_PAGE_GLYPHS
    )
    if is_page:
        components.clutter[:] = 0  # Bold or dense text darkens its own background.
    components = join_fragments(components)
    if (text_components := remove_speckle(components)) is not None:
        components, is_page = text_components, False
    image = DetectionImage(gray, scale, is_light, (original.shape[1], original.shape[0]))
    return fit_lines(image, foreground, components, is_page)


def _is_small_print(components: Components) -> bool:
    """Return whether the components are a page of text that needs twice the resolution."""
    if len(components.contours) * _MAX_WORD_GLYPHS <= MIN_PAGE_GLYPHS:
        return False
    width, height = components.bounds[2:] - components.bounds[:2]
    is_text = height >= MIN_GLYPH_HEIGHT / 2
    is_small = is_text & (height < _SMALL_PRINT_HEIGHT)
    if 2 * np.count_nonzero(is_small) <= np.count_nonzero(is_text):
        return False
    # Small glyphs touch, so a component counts as the glyphs of a word of its width.
    glyph_count = np.minimum(width / height, _MAX_WORD_GLYPHS)[is_small].sum()
    return glyph_count > MIN_PAGE_GLYPHS / 2 and not are_scattered(components.bounds[:, is_small])


def _sort_in_reading_order(lines: list[TextLine]) -> list[TextLine]:
    if len(lines) < 2:
        return lines
    weights = [(line.length / line.height) ** 2 for line in lines]
    skew = sum(line.angle * weight for line, weight in zip(lines, weights, strict=True)) / sum(weights)
    centers = (np.array([line.center for line in lines]) @ get_rotation_axes(skew).T).tolist()
    ranked = []
    row_y, row_height = -np.inf, 0.0
    for (x, y), line in sorted(zip(centers, lines, strict=True), key=lambda item: item[0][1]):
        if y - row_y > min(line.height, row_height) / 2:
            row_y, row_height = y, line.height
        ranked.append((row_y, x, line))
    return [line for *_, line in sorted(ranked, key=lambda item: item[:2])]
