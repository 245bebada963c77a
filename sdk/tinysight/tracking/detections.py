"""Detects the items in one frame: each bright sheet on a dark background, or else all the text in view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tinysight.core.geometry import get_square_kernel
from tinysight.core.resize import downsample
from tinysight.core.results import Reading
from tinysight.core.types import FloatArray, ImageArray
from tinysight.decoding.decision import Evidence, has_reason_of
from tinysight.detection.text_lines import is_line_crop
from tinysight.tracking.appearance import AppearanceTemplate, compute_band_pass
from tinysight.tracking.boxes import (
    Bounds,
    Vector,
    compute_border_distances,
    crop_image,
    expand_box,
    get_area,
    get_height,
)

_MAX_THUMBNAIL_SIZE = 400  # In pixels, on the longer side.
_MIN_SHEET_AREA_FRACTION = 0.015
_MIN_SHEET_CONTRAST = 40  # In gray levels, between a sheet and the background.
MIN_PAPER_BRIGHTNESS = 80

Contour = NDArray[np.int32]


class TextInstance(NamedTuple):
    """A reading in one frame, the normalized text of its top candidate, and its box in the tracked region."""

    reading: Reading
    text: str
    box: Bounds

    @property
    def is_truncated(self) -> bool:
        """Whether the reader refused it as cut off."""
        return has_reason_of(self.reading, Evidence.TRUNCATED_LINE)


@dataclass(frozen=True, eq=False)
class Detection:
    """A sheet, or all the text in a frame.

    Attributes:
        gray: The full frame.
        thumbnail: The downsampled frame.
        box: The bounds of the sheet, or else of the frame.
        template: The appearance by which it is located in the next frame.
        instances: The text that was read on it.
        is_sheet: Whether it is a sheet, with background visible beside it.
        is_rectangular: Whether it has the shape of paper, unlike a hand or a highlight.
        contour: The sheet's contour in `thumbnail`, concavities included.
    """

    gray: ImageArray
    thumbnail: ImageArray
    box: Bounds
    template: AppearanceTemplate
    instances: Sequence[TextInstance]
    is_sheet: bool = False
    is_rectangular: bool = True
    contour: Contour | None = None

    @property
    def frame_size(self) -> Vector:
        """The frame's width and height."""
        return np.array(self.gray.shape[::-1], float)

    @property
    def frame_box(self) -> Bounds:
        return np.array((0, 0, *self.frame_size))

    @property
    def complete_instances(self) -> list[TextInstance]:
        return [instance for instance in self.instances if not instance.is_truncated]

    @property
    def border_contacts(self) -> NDArray[np.bool_]:
        """For each side of `box`, whether it touches the frame border, so the item may extend beyond it."""
        return compute_border_distances(self.box, self.frame_size) < 0.01 * self.frame_size.max()


def detect_items(
    gray: ImageArray, instances: Sequence[TextInstance], has_paper_background: bool = True
) -> list[Detection]:
    """Detect the items in a frame, and assign each text instance to the item that it lies on.

    Args:
        gray: The frame.
        instances: The text that was read in it.
        has_paper_background: If False, bright regions are not sheets, and there is at most one detection.
    """
    thumbnail, scale = create_thumbnail(gray)
    band_pass, edge_map = compute_band_pass(thumbnail), _compute_region_edges(thumbnail)
    frame_box = np.array((0, 0, *gray.shape[::-1]), float)
    contours = find_sheet_contours(thumbnail) if has_paper_background and not is_line_crop(gray) else []
    sheets = [
        create_sheet(gray, thumbnail, band_pass, contour, instances)
        for contour in contours
        # A bright part of the scene has many edges, unlike paper.
        if _compute_edge_density(edge_map, _fill_hull(thumbnail, contour)) <= 0.1
    ]
    # If the longest text lies on no sheet, the sheets are not the items. Shorter text may be a gap read as 1.
    confident = (
        instance for instance in instances if instance.reading.confidence >= 0.5 and not instance.is_truncated
    )
    longest = max(confident, key=lambda instance: len(instance.text), default=None)
    if sheets and (
        longest is None or any(instance is longest for sheet in sheets for instance in sheet.instances)
    ):
        return sheets

    is_plain_paper = cv2.mean(thumbnail)[0] > MIN_PAPER_BRIGHTNESS and cv2.mean(edge_map)[0] < 0.04 * 255
    if not (instances or is_plain_paper):
        return []
    # A cluttered background persists after the item has left, so there the template covers only the text.
    # Text that is entering or leaving the frame is masked out, so that it cannot link two items.
    interior = [
        instance
        for instance in instances
        if compute_border_distances(instance.box, frame_box[2:])[::2].min() > get_height(instance.box)
    ]
    largest = sorted(instances, key=lambda instance: get_area(instance.box))[-1:]
    mask = np.full_like(thumbnail, 255 * is_plain_paper)
    for group, mask_value in ((instances, 0), (interior or largest, 255)):
        for instance in group:
            crop_image(mask, expand_box(instance.box, get_height(instance.box)) / scale)[:] = mask_value
    return [Detection(gray, thumbnail, frame_box, AppearanceTemplate(band_pass, mask), instances)]


def create_thumbnail(gray: ImageArray) -> tuple[ImageArray, int]:
    """Return the downsampled frame in which sheets are found, and the downsampling factor."""
    level_count = min((max(gray.shape) - 1) // _MAX_THUMBNAIL_SIZE, min(gray.shape) // 2).bit_length()
    return downsample(gray, level_count), 2**level_count


def create_sheet(
    gray: ImageArray,
    thumbnail: ImageArray,
    band_pass: FloatArray,
    contour: Contour,
    instances: Sequence[TextInstance],
) -> Detection:
    """Return the sheet that has `contour` in `thumbnail`, with those of `instances` that lie on it."""
    scale, hull, mask = len(gray) // len(thumbnail), cv2.convexHull(contour), _fill_hull(thumbnail, contour)
    x, y, width, height = cv2.boundingRect(hull)
    sheet_instances = [
        instance
        for instance in instances
        if cv2.mean(crop_image(mask, expand_box(instance.box / scale, 0.5)))[0] > 0.6 * 255
    ]
    box = scale * np.array((x, y, x + width, y + height), float)
    is_rectangular = bool(cv2.contourArea(hull) > 0.86 * np.prod(cv2.minAreaRect(hull)[1]))
    template = AppearanceTemplate(band_pass, mask)
    return Detection(gray, thumbnail, box, template, sheet_instances, True, is_rectangular, contour)


def _fill_hull(thumbnail: ImageArray, contour: Contour) -> ImageArray:
    return cv2.fillConvexPoly(np.zeros_like(thumbnail), cv2.convexHull(contour), 255)


def find_sheet_contours(thumbnail: ImageArray) -> list[Contour]:
    """Return the contours of the large, solid, bright regions that have sharp edges inside the frame."""
    levels = np.sort(thumbnail[::3, ::3], axis=None, kind="stable")
    dark_level, bright_level = int(levels[levels.size // 100]), int(levels[-1 - levels.size // 100])
    if bright_level < max(dark_level + _MIN_SHEET_CONTRAST, 1.5 * dark_level):
        return []
    contrast = bright_level - dark_level
    bright_mask = cv2.compare(thumbnail, dark_level + 0.35 * contrast, cv2.CMP_GT)
    regions = cv2.findContours(bright_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    min_area = _MIN_SHEET_AREA_FRACTION * thumbnail.size
    # With the text filled in, an opening separates sheets that touch at a corner, and removes thin rails.
    filled_mask = np.zeros_like(bright_mask)
    large_contours = [contour for contour in regions if cv2.contourArea(contour) > min_area]
    cv2.drawContours(filled_mask, large_contours, -1, 255, cv2.FILLED)
    filled_mask = cv2.morphologyEx(
        filled_mask, cv2.MORPH_OPEN, get_square_kernel(min(filled_mask.shape) // 14 | 1)
    )
    gradient = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, get_square_kernel(5))
    height, width = thumbnail.shape
    contours = []
    for contour in cv2.findContours(filled_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        hull, area = cv2.convexHull(contour), cv2.contourArea(contour)
        x, y = contour[:, 0].T
        edge_gradient = gradient[y, x][(x > 0) & (y > 0) & (x < width - 1) & (y < height - 1)]
        is_sharp = np.count_nonzero(edge_gradient > 0.3 * contrast) > 0.25 * len(edge_gradient)
        fills_frame = cv2.contourArea(hull) > 0.99 * (height - 1) * (width - 1)
        if is_sharp and not fills_frame and area > max(min_area, 0.8 * cv2.contourArea(hull)):
            contours.append(contour)
    return contours


def _compute_region_edges(thumbnail: ImageArray) -> ImageArray:
    """Return a low-resolution map of the edges between large regions. A closing removes strokes first."""
    background = cv2.morphologyEx(cv2.resize(thumbnail, (96, 64)), cv2.MORPH_CLOSE, get_square_kernel(11))
    return cv2.compare(cv2.morphologyEx(background, cv2.MORPH_GRADIENT, get_square_kernel(3)), 20, cv2.CMP_GT)


def _compute_edge_density(edge_map: ImageArray, mask: ImageArray) -> float:
    """Return the fraction of edge pixels in the eroded `mask`."""
    interior = cv2.erode(cv2.resize(mask, edge_map.shape[::-1]), get_square_kernel(7))
    return cv2.countNonZero(edge_map & interior) / max(cv2.countNonZero(interior), edge_map.size / 4)
