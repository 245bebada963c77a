"""Remove the ruling of lined and squared pages, which would connect all the text that it touches."""

from __future__ import annotations

import cv2
import numpy as np

from tinysight.core.geometry import PointArray, get_square_kernel
from tinysight.core.types import ImageArray
from tinysight.detection.text_lines.binarization import Foreground
from tinysight.detection.text_lines.components import Components

MIN_RULE_LENGTH = 40  # pixels
MAX_SLOPE = 0.55
STRIDES = (2, 4, 8, 16, 24)  # their sum is the length over which a printed line stays straight


def remove_page_ruling(foreground: Foreground, components: Components) -> bool:
    """Remove the page ruling from `foreground.mask` in place, and return whether there is one."""
    width, height = components.bounds[2:] - components.bounds[:2]
    is_extensive = (width > 2 * MIN_RULE_LENGTH) & (width > 25 * components.stroke_width)
    is_long = width > np.maximum(np.maximum(1.5 * height, 10 * components.stroke_width), MIN_RULE_LENGTH)
    candidates = np.flatnonzero((is_extensive | is_long) & (components.clutter <= 1))
    if not len(candidates):
        return False
    is_grid = is_extensive & (components.tortuosity > 8)
    rule_edges, has_grid = [], False
    for index in candidates[np.argsort(-width[candidates])[:16]].tolist():
        vertices = cv2.approxPolyDP(components.contours[index], 1.5, True)[:, 0]
        edges = np.concatenate((vertices[1:], vertices[:1])) - vertices
        # No digit has a straight stroke much longer than its height.
        min_length = max(1.3 * min(cv2.minAreaRect(vertices)[1]), 0.6 * MIN_RULE_LENGTH)
        if is_grid[index] or (np.abs(edges[:, 0]).max() > min_length and width[index] > 1.5 * height[index]):
            rule_edges.append(edges)
            has_grid |= is_grid[index]
    return (has_grid or len(rule_edges) > 3) and _erase_ruling(foreground, np.concatenate(rule_edges))


def _erase_ruling(foreground: Foreground, edges: PointArray) -> bool:
    """Erase the page ruling, except where text is darker than it; return whether there is one."""
    gray = foreground.gray
    background = cv2.resize(foreground.background, gray.shape[::-1])
    contrast = cv2.subtract(background, gray)
    horizontal = _estimate_ruling(contrast, foreground.mask, edges)
    if horizontal is None:
        return False
    # Vertical lines may contribute no polygon edges, but are roughly perpendicular to horizontal ones.
    vertical = _estimate_ruling(
        cv2.transpose(contrast), foreground.mask.T, np.vstack((edges[:, ::-1], edges * (1, -1)))
    )
    rules = horizontal if vertical is None else cv2.max(horizontal, vertical := cv2.transpose(vertical))
    # A large digit has straight strokes too, but with more contrast than most ruled lines.
    sample = np.s_[::3, ::3]
    on_rules = (foreground.mask[sample] > 0) & (rules[sample] > contrast[sample] // 2)
    if not on_rules.any():  # Thin rules whose pitch is a multiple of the sampling stride.
        return False
    rule_contrast = np.percentile(rules[sample][on_rules] / (background[sample][on_rules] + 1.0), 70)
    rules = cv2.min(rules, cv2.convertScaleAbs(background, alpha=1.3 * rule_contrast))
    if vertical is not None:
        rules = cv2.add(rules, cv2.min(cv2.min(horizontal, vertical), rules))  # intersections are darker
    noise = cv2.resize(foreground.noise_floor, gray.shape[::-1])
    text_mask = cv2.compare(contrast, cv2.addWeighted(rules, 1.25, noise, 0.6, 0), cv2.CMP_GT)
    # Intersections leave speckle, so remove it; then dilate the text back over the lines that crossed it.
    text_mask = cv2.bitwise_and(text_mask, cv2.compare(cv2.blur(text_mask, (5, 5)), 45, cv2.CMP_GT))
    cv2.bitwise_and(
        foreground.mask,
        cv2.morphologyEx(cv2.dilate(text_mask, get_square_kernel(3)), cv2.MORPH_CLOSE, get_square_kernel(5)),
        foreground.mask,
    )
    return True


def _estimate_ruling(contrast: ImageArray, mask: ImageArray, edges: PointArray) -> ImageArray | None:
    """Return the contrast of near-horizontal ruled lines at each pixel, or None if there are too few."""
    dx, dy = edges[np.abs(edges[:, 1]) < MAX_SLOPE * np.abs(edges[:, 0])].T
    if not len(dx):
        return None
    order = np.argsort(dy / dx)
    weight = np.cumsum(dx[order].astype(float) ** 2)
    low, median_slope, high = (dy / dx)[
        order[np.searchsorted(weight, weight[-1] * np.array((0.15, 0.5, 0.85)))]
    ]
    # Dilation tolerates curvature, and several slopes are tried because of perspective.
    dilated = cv2.dilate(contrast, np.ones((3, 1), np.uint8))
    rules = _open_along_slope(dilated, median_slope)
    columns = np.s_[:, :: max(1, contrast.shape[1] // 12)]
    ruled = (mask[columns] > 0) & (rules[columns] > dilated[columns] // 2)
    if np.sort((ruled[1:] > ruled[:-1]).sum(axis=0))[-3:].min() < 4:
        return None
    for slope in (low, high):
        if 0.025 < abs(slope - median_slope) < 0.15:
            rules = cv2.max(rules, _open_along_slope(dilated, slope))
    return rules


def _open_along_slope(contrast: ImageArray, slope: float) -> ImageArray:
    """Apply grayscale opening with a slanted line, using shifts: much faster than a slanted kernel."""
    shifts = []
    for dx in STRIDES:
        dy = round(dx * slope)
        rows, columns = contrast.shape
        if dx >= columns or abs(dy) >= rows:
            break
        first = np.s_[max(-dy, 0) : rows - max(dy, 0), : columns - dx]
        second = np.s_[max(dy, 0) : rows - max(-dy, 0), dx:]
        shifts.append((contrast.shape, first, second))
        contrast = cv2.min(contrast[first], contrast[second])
    for shape, first, second in reversed(shifts):
        dilated = np.zeros(shape, np.uint8)
        dilated[first] = contrast
        cv2.max(dilated[second], contrast, dilated[second])
        contrast = dilated
    return contrast
