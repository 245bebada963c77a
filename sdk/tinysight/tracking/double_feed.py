"""Detects overlapping sheets, from a seam that crosses them or from the steps in their common contour."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from tinysight.core.geometry import get_square_kernel
from tinysight.core.types import ImageArray
from tinysight.tracking.boxes import Vector
from tinysight.tracking.detections import Contour
from tinysight.tracking.voting import Observation

_MAX_VIEWS = 6
_MIN_SEAM_CONTRAST, _MIN_EDGE_CONTRAST = 4, 20  # In gray levels.
_MIN_SEAM_COVERAGE = 0.93  # Of the distance from one edge of the sheet to the other.
_MIN_SEAM_MARGIN = 0.15  # Paper on each side of a seam, in seam lengths. Printed borders have less.
_MAX_SEAM_ANGLE = np.radians(25)  # From the perpendicular to the motion.
_MAX_SEAM_CANDIDATES = 12
_MIN_SINGLE_STEP_LENGTH = 0.4  # Of the contour's shorter side. A dark stamp in a corner makes a shorter step.
# In thumbnail pixels.
_MIN_SEAM_TRAVEL, _SEAM_WIDTH, _MIN_STEP_DEPTH, _CONTOUR_TOLERANCE, _EDGE_RADIUS = 6, 8, 4, 2, 3


def is_double_feed(observations: Sequence[Observation]) -> bool:
    """Return whether the `observations` of a moving item show overlapping sheets in at least two frames."""
    # Keyed by position, so that a stop contributes one view.
    views = {
        tuple((observation.displacement // 8).tolist()): (observation, observation.contour)
        for observation in observations
        if observation.contour is not None
    }
    largest_views = sorted(views.values(), key=lambda view: -cv2.contourArea(view[1]))[:_MAX_VIEWS]
    if len(largest_views) < 2:
        return False
    stepped_count = sum(has_stepped_contour(contour, view.thumbnail) for view, contour in largest_views)
    if stepped_count > max(1, len(largest_views) // 3):
        return True
    axis = int(np.ptp([observation.displacement for observation in observations], axis=0).argmax())
    seams = []
    for observation, contour in largest_views:
        thumbnail = observation.thumbnail
        displacement = observation.displacement[axis] * len(thumbnail) / observation.frame_size[1]
        if axis:
            thumbnail, contour = cv2.transpose(thumbnail), np.ascontiguousarray(contour[..., ::-1])
        seams += [(x, displacement) for x in _find_seams(thumbnail, contour)]
    # A seam moves with the item. The edge of a shadow on the belt does not.
    return any(
        abs(displacement - other_displacement) >= _MIN_SEAM_TRAVEL
        and abs((x - other_x) / (displacement - other_displacement) - 1) < 0.3
        for (x, displacement), (other_x, other_displacement) in combinations(seams, 2)
    )


def has_stepped_contour(contour: Contour, thumbnail: ImageArray) -> bool:
    """Return whether `contour` has two steps, or a long one. A step is a concave corner of about 90 degrees.

    A concavity with several such corners is a notch, as from a dark stamp or a finger, and does not count.
    Nor does a step with a side that is no edge in `thumbnail`: there, the contour cuts across a roller.
    """
    polygon = cv2.approxPolyDP(contour, _CONTOUR_TOLERANCE, True)
    hull_indices = np.sort(cv2.convexHull(polygon, returnPoints=False).ravel())
    vertices = polygon[:, 0].astype(float)
    step_lengths = []
    for start, end in zip(hull_indices, np.roll(hull_indices, -1), strict=True):
        if (end - start) % len(vertices) == 2:
            corner = vertices[end - 1]
            first, second = vertices[start] - corner, vertices[end] - corner
            short_length, long_length = sorted((np.hypot(*first), np.hypot(*second)))
            if (
                short_length >= _MIN_STEP_DEPTH
                and long_length >= 6 * _MIN_STEP_DEPTH
                and abs(first @ second) < 0.5 * short_length * long_length
                and _is_edge(thumbnail, corner, first, second)
                and _is_edge(thumbnail, corner, second, first)
            ):
                step_lengths.append(long_length)
    min_length = _MIN_SINGLE_STEP_LENGTH * min(cv2.minAreaRect(contour)[1])
    return len(step_lengths) >= 2 or any(length >= min_length for length in step_lengths)


def _is_edge(thumbnail: ImageArray, corner: Vector, side: Vector, normal: Vector) -> bool:
    """Return whether the gray level changes along `normal`, across the `side` that starts at `corner`."""
    points = corner + np.linspace(0.4, 0.8, 5)[:, None] * side
    offset = _EDGE_RADIUS * normal / np.hypot(*normal)
    pairs = (
        np.rint([points + offset, points - offset]).astype(int).clip(0, np.array(thumbnail.shape[::-1]) - 1)
    )
    outside, inside = thumbnail[pairs[..., 1], pairs[..., 0]].astype(int)
    return bool(np.abs(outside - inside).mean() >= _MIN_EDGE_CONTRAST)


def _find_seams(thumbnail: ImageArray, contour: Contour) -> list[float]:
    """Return the x coordinate of each near-vertical, straight edge that crosses the whole of `contour`."""
    mask = np.zeros_like(thumbnail)
    cv2.drawContours(mask, [contour], -1, 255, cv2.FILLED)
    interior = cv2.erode(mask, get_square_kernel(5))
    gradient = cv2.Sobel(thumbnail, cv2.CV_32F, 1, 0, scale=0.25)
    min_length = 0.5 * cv2.boundingRect(contour)[3]
    seams: list[float] = []
    for signed_gradient in (gradient, -gradient):
        local_max = cv2.dilate(signed_gradient, np.ones((1, 3), np.uint8))
        ridges = interior * ((signed_gradient >= _MIN_SEAM_CONTRAST) & (signed_gradient == local_max))
        lines = cv2.HoughLines(
            ridges, 1, np.pi / 360, int(min_length / 2), min_theta=-_MAX_SEAM_ANGLE, max_theta=_MAX_SEAM_ANGLE
        )
        for line in [] if lines is None else lines.reshape(-1, 2)[:_MAX_SEAM_CANDIDATES]:
            x = _verify_seam(line, local_max >= _MIN_SEAM_CONTRAST, interior, min_length)
            if x is not None and all(abs(x - other_x) > _SEAM_WIDTH for other_x in seams):
                seams.append(x)
    return seams if len(seams) <= 2 else []  # More are the rules of a form or of lined paper.


def _verify_seam(
    line: Vector, edge_mask: ImageArray, interior: ImageArray, min_length: float
) -> float | None:
    """Return the mean x of the Hough `line` (rho, theta) if it is an edge all across `interior`, or None."""
    (rho, theta), (height, width) = line, interior.shape
    rows = np.arange(height)
    columns = ((rho - rows * np.sin(theta)) / np.cos(theta)).round().astype(int).clip(0, width - 1)
    is_inside = interior[rows, columns] > 0
    rows, columns = rows[is_inside], columns[is_inside]
    if len(rows) < max(min_length, 1) or edge_mask[rows, columns].mean() < _MIN_SEAM_COVERAGE:
        return None
    margin = round(_MIN_SEAM_MARGIN * len(rows))
    has_margins = margin <= columns.min() and columns.max() < width - margin
    if has_margins and all((interior[rows, columns + shift] > 0).mean() > 0.5 for shift in (-margin, margin)):
        return float(columns.mean())
    return None
