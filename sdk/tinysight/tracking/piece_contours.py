"""Finds the contours of mail pieces, which may be lighter or darker than their background."""

from __future__ import annotations

import cv2
import numpy as np

from tinysight.core.geometry import get_square_kernel
from tinysight.core.types import ImageArray
from tinysight.tracking.detections import Contour, find_sheet_contours

_MIN_STROKE_CONTRAST = 35  # In gray levels of the thumbnail.
_MAX_OUTSIDE_STROKE_FRACTION = 0.001
_MIN_PIECE_BRIGHTNESS = 100
_MIN_TEXTURE_CONTRAST, _MIN_TEXTURE_FRACTION = 12, 0.25  # In gray levels, and of one side of the frame.
_MIN_SHEET_LEVEL = 0.4  # Of the way from the background's median level to the brightest.
_MAX_STRIPE_WIDTH = 0.22  # Of the frame's shorter side.
_MAX_LOOP_FILL = 0.95  # Of its bounding rectangle. An ellipse fills 0.79.


def find_piece_contours(thumbnail: ImageArray) -> list[Contour]:
    """Return the contours of the sheets that hold all the text in a frame's `thumbnail`.

    There are none if text lies on paper outside them. They are then stamps, or labels on a parcel that fills
    the frame, any of which may be the sender's.
    """
    # The closing removes text, and the printed rules that would divide a label into several sheets.
    closed = cv2.morphologyEx(thumbnail, cv2.MORPH_CLOSE, get_square_kernel(3))
    for is_dark in (False, True):
        image = _remove_texture(cv2.bitwise_not(closed) if is_dark else closed)
        contours = [contour for contour in find_sheet_contours(image) if not _is_loop(contour, image)]
        # The belt between two light sheets is a region too, but it reaches three or four borders.
        contours = [contour for contour in contours if not (is_dark and _spans_frame(contour, thumbnail))]
        if contours and not _has_text_outside(contours, thumbnail, closed):
            return contours
    return []


def _remove_texture(image: ImageArray) -> ImageArray:
    """Flatten a background of wood grain or rollers, whose bright stripes would join a bright sheet."""
    sides = [side.astype(np.int16) for side in (image[0], image[-1], image[:, 0], image[:, -1])]
    changes = (np.abs(side[4:] - side[:-4]) > _MIN_TEXTURE_CONTRAST for side in sides)
    if not any(np.count_nonzero(change) > _MIN_TEXTURE_FRACTION * change.size for change in changes):
        return image
    # A sheet may cover some of the sides.
    background_level = int(min(map(np.median, sides)))
    contrast = float(np.percentile(image[::3, ::3], 99)) - background_level
    mask = cv2.compare(image, background_level + _MIN_SHEET_LEVEL * contrast, cv2.CMP_GT)
    regions = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(mask, regions, -1, 255, cv2.FILLED)
    kernel = get_square_kernel(int(_MAX_STRIPE_WIDTH * min(image.shape)) | 1)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel, borderValue=0)
    return np.maximum(image & mask, background_level)


def _is_loop(contour: Contour, image: ImageArray) -> bool:
    """Return whether a bright region is round and hollow, as each half of a large 8 is."""
    if cv2.contourArea(cv2.convexHull(contour)) > _MAX_LOOP_FILL * np.prod(cv2.minAreaRect(contour)[1]):
        return False
    left, top, width, height = cv2.boundingRect(contour)
    center = image[top + height // 3 :, left + width // 3 :][: height // 3 + 1, : width // 3 + 1]
    return bool(center.max() < np.median(image[contour[:, 0, 1], contour[:, 0, 0]]) - _MIN_STROKE_CONTRAST)


def _spans_frame(contour: Contour, thumbnail: ImageArray) -> bool:
    _, _, width, height = cv2.boundingRect(contour)
    return bool(height == thumbnail.shape[0] or width == thumbnail.shape[1])


def _has_text_outside(contours: list[Contour], thumbnail: ImageArray, closed: ImageArray) -> bool:
    strokes = cv2.compare(cv2.subtract(closed, thumbnail), _MIN_STROKE_CONTRAST, cv2.CMP_GT)
    strokes &= cv2.compare(closed, _MIN_PIECE_BRIGHTNESS, cv2.CMP_GT)
    # A piece that is only entering the frame has no contour yet.
    margin = min(thumbnail.shape) // 12
    for hull in map(cv2.convexHull, contours):
        cv2.fillConvexPoly(strokes, hull, 0)
        cv2.polylines(strokes, [hull], True, 0, 7)
    inner = strokes[margin : len(strokes) - margin, margin : strokes.shape[1] - margin]
    return bool(cv2.countNonZero(inner) > _MAX_OUTSIDE_STROKE_FRACTION * strokes.size)
