"""Locates the mail piece in a frame, and deskews it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from tinysight.core.regions import RotatedRect
from tinysight.core.types import ImageArray
from tinysight.decoding.decision import Evidence
from tinysight.postal.stamp import compute_median_level
from tinysight.tracking.detections import Contour, create_thumbnail
from tinysight.tracking.double_feed import has_stepped_contour
from tinysight.tracking.piece_contours import find_piece_contours

_MAX_VERTEX_COUNT = 16
_MIN_COMPETING_AREA_RATIO = 0.3
_MAX_UNCUT_CONTACT = 0.3  # The length of its contact with the frame's border, in the piece's shorter sides.


class Piece(NamedTuple):
    """A mail piece.

    Attributes:
        image: Its grayscale pixels, at the scale of the frame.
        region: The part of the frame that `image` shows.
        is_truncated: Whether a substantial part of it may be outside the frame.
        evidence: A ground for refusal, if the frame shows several pieces.
    """

    image: ImageArray
    region: RotatedRect
    is_truncated: bool = False
    evidence: Evidence | None = None

    def rotate(self, rotation: int) -> Piece:
        """Return the piece in which text that is rotated counterclockwise by `rotation` is upright."""
        if not rotation:
            return self
        x, y, length, height, angle = self.region
        size = (height, length) if rotation % 180 else (length, height)
        code = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}[
            rotation
        ]
        return self._replace(
            image=cv2.rotate(self.image, code), region=RotatedRect(x, y, *size, (angle + rotation) % 360)
        )

    def map_to_frame(self, rect: RotatedRect) -> RotatedRect:
        """Return the part of the frame that `rect` covers in `image`."""
        x, y = rect.x - self.region.length / 2, rect.y - self.region.height / 2
        center = self.region.get_part(x, y, x, y)
        return rect._replace(x=center.x, y=center.y, angle=center.angle + rect.angle)


def find_piece(gray: ImageArray) -> Piece:
    """Return the sheet that contrasts with a plain background; or if there is none, the whole frame."""
    thumbnail, scale = create_thumbnail(gray)
    # A ragged contour has merged with a textured background.
    contours = [
        contour
        for contour in find_piece_contours(thumbnail)
        if len(cv2.approxPolyDP(contour, 2, True)) <= _MAX_VERTEX_COUNT
    ]
    if not contours:
        return Piece(gray, RotatedRect.from_image(gray))
    largest_area = max(map(cv2.contourArea, contours))
    contours = [o for o in contours if cv2.contourArea(o) > _MIN_COMPETING_AREA_RATIO * largest_area]
    whole_contours = [contour for contour in contours if not _is_truncated(contour, thumbnail)]
    contour = max(whole_contours or contours, key=cv2.contourArea)
    evidence = Evidence.MULTIPLE_DETECTIONS if len(whole_contours or contours) > 1 else None
    if has_stepped_contour(contour, thumbnail):
        evidence = Evidence.OVERLAPPING_SHEETS
    region = _fit_region(contour, scale)
    x, y, width, height = cv2.boundingRect(contour)
    paper_level = compute_median_level(thumbnail[y : y + height : 4, x : x + width : 4])
    return Piece(_extract_region(gray, region, paper_level), region, not whole_contours, evidence)


def _is_truncated(contour: Contour, thumbnail: ImageArray) -> bool:
    (x, y), (height, width) = contour[:, 0].T, thumbnail.shape
    contact_length = np.count_nonzero((x == 0) | (y == 0) | (x == width - 1) | (y == height - 1))
    return bool(contact_length > _MAX_UNCUT_CONTACT * min(cv2.minAreaRect(contour)[1]))


def _fit_region(contour: Contour, scale: int) -> RotatedRect:
    """Return the bounding rectangle of `contour` in the frame, within 45 degrees of horizontal."""
    (x, y), (length, height), clockwise_angle = cv2.minAreaRect(contour)
    quarter_turns = round(clockwise_angle / 90)
    if quarter_turns % 2:
        length, height = height, length
    length, height = (max(1, round((side - 1) * scale)) for side in (length, height))
    return RotatedRect(
        (x + 0.5) * scale, (y + 0.5) * scale, length, height, 90 * quarter_turns - clockwise_angle
    )


def _extract_region(gray: ImageArray, region: RotatedRect, border_level: float) -> ImageArray:
    cos, sin = region.direction
    corner = region.get_part(*(0.5 - region.length / 2, 0.5 - region.height / 2) * 2)
    to_frame = np.array([[cos, sin, corner.x - 0.5], [-sin, cos, corner.y - 0.5]])
    size, flags = (int(region.length), int(region.height)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(gray, to_frame, size, None, flags, cv2.BORDER_CONSTANT, border_level)
