"""Fit a rotated rectangle to each line group, and reject the groups that are clearly not text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from tinysight.core.geometry import get_rotation_axes
from tinysight.core.truncation import is_truncated
from tinysight.core.types import FloatArray, ImageArray
from tinysight.detection.text_lines.binarization import CELL_SIZE, Foreground
from tinysight.detection.text_lines.components import MIN_GLYPH_HEIGHT, Components
from tinysight.detection.text_lines.crop_check import is_crop_sized
from tinysight.detection.text_lines.extension import extend_line
from tinysight.detection.text_lines.grouping import (
    MAX_LINES,
    MAX_SKEW,
    MIN_WORD_GLYPHS,
    LineGroup,
    group_components,
)
from tinysight.detection.text_lines.overlap import LineArea, remove_covered_lines
from tinysight.detection.text_lines.text_line import TextLine

ANGLES = np.arange(-MAX_SKEW, MAX_SKEW + 0.1, 0.5)
NORMALS = np.array([get_rotation_axes(angle)[1] for angle in ANGLES])


class DetectionImage(NamedTuple):
    """The image on which one pass runs. Its text is dark."""

    gray: ImageArray
    scale: int  # the factor by which it is downsampled
    is_inverted: bool
    original_size: tuple[int, int]  # width and height


def fit_lines(
    image: DetectionImage, foreground: Foreground, components: Components, is_page: bool
) -> list[TextLine]:
    """Group `components` into at most MAX_LINES lines, in the coordinates of the original image."""
    groups, skew = group_components(components, is_page)
    if not groups:
        return []
    page_skew = skew if sum(group.glyph_count for group in groups if group.glyph_count > 3) > 5 else 0.0
    text_contrast = (
        float(np.median(components.contrast)) if is_page else max(group.chain.contrast for group in groups)
    )
    has_clutter, scale = bool(components.clutter.any()), image.scale
    tallest = np.argsort(components.bounds[1] - components.bounds[3])[:MAX_LINES]
    by_height = components.bounds[:, tallest].T.tolist()
    lines: list[TextLine] = []
    extended_ends: list[tuple[complex, float]] = []  # with the height of their line
    for group in sorted(groups, key=lambda group: (group.chain.is_straight, -group.glyph_count)):
        if _is_false_positive(group, text_contrast, is_page, has_clutter):
            continue
        hull = cv2.convexHull(
            np.concatenate([components.contours[member.source] for member in group.members])
        )
        vertices = hull[:, 0].T.astype(np.float32) + 0.5
        angle = _estimate_angle(vertices, group, page_skew)
        rotation = get_rotation_axes(angle)
        rotated = rotation @ vertices
        low, high = rotated.min(axis=1), rotated.max(axis=1)
        length, height = (high - low + 1).tolist()
        is_text = is_page or group.glyph_count >= MIN_WORD_GLYPHS
        if not (
            is_text or _has_clean_background(hull[:, 0].tolist(), 3 + 0.15 * height, foreground, image.gray)
        ):
            continue
        left, top, box_width, box_height = hull_box = cv2.boundingRect(hull)
        box = [
            side * scale
            for side in (left + foreground.origin[0], top + foreground.origin[1], box_width, box_height)
        ]
        if group.glyph_count == 1 and _is_border_artifact(box, image.original_size[0]):
            continue
        x, y = (((low + high) / 2 @ rotation + foreground.origin) * scale).tolist()
        line = TextLine(
            (x, y), length * scale, height * scale, angle, False, image.is_inverted, image.original_size
        )
        # A stamp or a postmark is not a line too: that would be read as the few digits that touch it.
        if extended_ends and group.chain.is_stamp:
            area = LineArea(line)
            if any(
                area.contains(end) and 1.5 * other_height < line.height for end, other_height in extended_ends
            ):
                continue
        if has_clutter or _is_obstructed(hull_box, height, by_height):
            line = extend_line(line, image.gray, scale, group.chain.stroke_width)
            box = list(line.get_box()[:4])
            if line.length > length * scale:
                area = LineArea(line)
                extended_ends += [
                    (area.center + side * area.direction * line.length / 2, line.height) for side in (-1, 1)
                ]
        lines.append(replace(line, clipped=True) if _is_clipped(box, line.height, image) else line)
        if len(lines) == MAX_LINES:
            return lines  # complete, so that the caller can tell that the limit was reached
    return remove_covered_lines(lines)


def _is_obstructed(box: Sequence[int], height: float, bounds_by_height: list[list[float]]) -> bool:
    """Return whether a much taller component is next to a line. It may contain the glyphs that it touches."""
    x, y, box_width, box_height = box
    for left, top, right, bottom in bounds_by_height:
        if bottom - top < 1.5 * height:
            break
        if (
            top < y + box_height - height / 2
            and bottom > y + height / 2
            and left - height < x + box_width
            and right + height > x
        ):
            return True
    return False


def _is_false_positive(group: LineGroup, text_contrast: float, is_page: bool, has_clutter: bool) -> bool:
    """Return whether a group is one tiny mark, a weak detection in clutter, or only faint creases."""
    chain = group.chain
    is_faint = chain.contrast < 0.45 * text_contrast
    if is_page:
        return is_faint and (chain.is_straight or len(chain.members) < MIN_WORD_GLYPHS)
    if group.glyph_count == 1 and max(chain.height, chain.right - chain.left) < 1.5 * MIN_GLYPH_HEIGHT:
        return True
    if has_clutter and group.glyph_count < MIN_WORD_GLYPHS:
        has_uniform_background = min(member.clutter for member in chain.members) < 0.6
        return is_faint or not has_uniform_background or chain.height < 4 * chain.stroke_width
    return is_faint and chain.is_straight


def _estimate_angle(vertices: FloatArray, group: LineGroup, page_skew: float) -> float:
    """Return the angle that minimizes the line height, regularized toward `page_skew`."""
    projections = vertices.T @ NORMALS.T
    heights = projections.max(axis=0) - projections.min(axis=0)
    penalty = (1.0 if group.glyph_count > 2 else 2.2) * np.radians(heights.min())
    return float(ANGLES[np.argmin(heights + penalty * np.abs(ANGLES - page_skew))])


def _has_clean_background(
    hull: list[list[int]], distance: float, foreground: Foreground, gray: ImageArray
) -> bool:
    """Return whether the pixels just outside `hull` are mostly smooth and lighter than the text."""
    rows, columns = gray.shape
    sample_count = light_count = smooth_count = 0
    for index in range(0, len(hull), max(1, len(hull) // 12)):
        (x0, y0), (x, y), (x1, y1) = hull[index - 2], hull[index - 1], hull[index]
        step = distance / (math.hypot(x1 - x0, y1 - y0) or 1)
        column = round(foreground.origin[0] + x + (y1 - y0) * step)
        row = round(foreground.origin[1] + y - (x1 - x0) * step)
        if 2 <= row < rows and 2 <= column < columns:
            level, contrast = gray.item(row, column), foreground.contrast.item(y // CELL_SIZE, x // CELL_SIZE)
            sample_count += 1
            light_count += level > foreground.background.item(y // CELL_SIZE, x // CELL_SIZE) - contrast / 2
            smooth_count += 7 * abs(level - gray.item(row - 2, column - 2)) < contrast
    return light_count >= 0.6 * sample_count and smooth_count >= 0.4 * sample_count


def _is_border_artifact(box: list[int], frame_width: int) -> bool:
    """Return whether a single stroke at the image's side is a shadow or a fragment, and not a 1."""
    left, _, box_width, box_height = box
    return (
        (left <= 0 or left + box_width >= frame_width)
        and 2.5 * box_width < box_height
        and 2 * box_width < frame_width
    )


def _is_clipped(box: list[int], height: float, image: DetectionImage) -> bool:
    """Return whether a line touches the image border, or ends so near it that a digit may be missing."""
    image_size = image.original_size
    if box[3] > (0.4 if is_crop_sized(*image_size) else 0.85) * image_size[1]:
        return False  # a tight crop
    # The remains of a glyph at the border may not have been grouped with the line.
    left, right = (
        height
        if is_near and _has_stroke_in_column(box, column, image)
        else int(min(0.4 * height, 0.025 * image_size[0])) + 1
        for column, is_near in ((0, box[0] < height), (-1, image_size[0] - box[0] - box[2] < height))
    )
    return is_truncated(box, image_size, (left, 1, right, 1))


def _has_stroke_in_column(box: list[int], column: int, image: DetectionImage) -> bool:
    """Return whether a column has a stroke in the rows of `box` that, unlike an edge, ends near them."""
    x, y, width, height = (side // image.scale for side in box)
    darkest, lightest = cv2.minMaxLoc(image.gray[y : y + height + 1, x : x + width + 1])[:2]
    values = image.gray[max(y - height // 2, 0) : y + height + height // 2 + 1, column]
    return bool(values.min() < (darkest + lightest) / 2 < min(values[0], values[-1]))
