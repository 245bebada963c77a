"""Tracks mail: follows a moving piece by its contour and appearance, and reads only its best frames."""

from __future__ import annotations

from dataclasses import replace

import cv2

from tinysight.core.results import Reading
from tinysight.core.types import ImageArray, Roi
from tinysight.decoding.decision import Evidence, add_evidence, has_reason_of
from tinysight.images import ImageLike
from tinysight.preprocessing import decode_image_for
from tinysight.tracking.appearance import compute_band_pass
from tinysight.tracking.boxes import expand_box
from tinysight.tracking.detections import (
    MIN_PAPER_BRIGHTNESS,
    Detection,
    create_sheet,
    create_thumbnail,
    detect_items,
)
from tinysight.tracking.interfaces import Item, MailReader, TrackerOptions, create_frame_getter
from tinysight.tracking.item_tracker import ItemTracker
from tinysight.tracking.piece_contours import find_piece_contours
from tinysight.tracking.track import Keyframe, Track
from tinysight.tracking.voting import vote_on_readings

_MIN_CLEAR_CONFIDENCE = 0.99  # Below this, the other views are read too.
_MAX_STILL_DIFFERENCE = 20  # In gray levels, between the thumbnails of one unchanged scene.
_ROI_MARGIN = 0.04  # Around a piece, in fractions of the frame's longer side.


class MailTracker(ItemTracker):
    """The `TrackerBackend` for an `AddressReader`.

    A moving piece is read after it leaves, in its best one to `view_count` frames.

    A piece that is still, or has no visible contour, can be told from the next one only by its text. Such
    a frame is read whenever it has changed.
    """

    view_count = 3

    def __init__(self, reader: MailReader, options: TrackerOptions) -> None:
        super().__init__(reader, options)
        self._reader = reader
        self._pixels: ImageArray | None = None
        self._cached: tuple[ImageArray, Reading] | None = None  # A thumbnail, and the reading of its frame.

    @property
    def in_view(self) -> list[Reading]:
        """The latest frame is read on demand."""
        if (pixels := self._pixels) is None:
            return []
        reading = self._read_frame(pixels)
        return [] if has_reason_of(reading, Evidence.NO_DETECTION) else [reading]

    def update(self, image: ImageLike, timestamp: float) -> list[Item]:
        pixels = decode_image_for(self._preprocessor, image, self._options.color)
        self._pixels = pixels.copy() if pixels is image else pixels
        gray = self._extract_tracked_region(image, pixels)
        get_frame = create_frame_getter(image, self._options.color)
        return self._advance_tracks(self._detect_pieces(pixels, gray), timestamp, get_frame)

    def _read_region(self, image: ImageArray, roi: Roi | None) -> Reading:
        return self._reader.read(image, roi=roi)

    def _read_frame(self, pixels: ImageArray) -> Reading:
        thumbnail, cached = create_thumbnail(pixels)[0], self._cached
        if not (
            cached
            and cached[0].shape == thumbnail.shape
            and cv2.norm(cached[0], thumbnail, cv2.NORM_INF) < _MAX_STILL_DIFFERENCE
        ):
            cached = self._cached = thumbnail.copy(), self._read_region(pixels, self._options.roi)
        return cached[1]

    def _detect_pieces(self, pixels: ImageArray, gray: ImageArray) -> list[Detection]:
        thumbnail, _ = create_thumbnail(gray)
        if not (contours := find_piece_contours(thumbnail)):
            if cv2.mean(thumbnail)[0] < MIN_PAPER_BRIGHTNESS:
                return []
            return detect_items(gray, self._create_instances([self._read_frame(pixels)]))
        band_pass = compute_band_pass(thumbnail)
        sheets = [create_sheet(gray, thumbnail, band_pass, contour, []) for contour in contours]
        if any(track.has_moved for track in self._tracks) or all(
            sheet.border_contacts.any() for sheet in sheets
        ):
            return sheets
        instances = self._create_instances([self._read_frame(pixels)])
        return [create_sheet(gray, thumbnail, band_pass, contour, instances) for contour in contours]

    def _read_track(self, track: Track) -> tuple[Reading, Keyframe] | None:
        is_read_in_each_frame = not track.has_sheet or (track.instances and not track.has_moved)
        if not is_read_in_each_frame:
            return self._read_best_views(track)
        if (result := super()._read_track(track)) is None:
            return None
        reading, keyframe = result
        source = next((instance.reading for instance in keyframe.detection.instances), reading)
        return _copy_outcome(source, reading), keyframe

    def _read_best_views(self, track: Track) -> tuple[Reading, Keyframe] | None:
        results: list[tuple[Reading, Keyframe]] = []
        for view in track.best_views:
            box, frame_size = view.detection.box, view.detection.frame_size
            box = expand_box(box, _ROI_MARGIN * frame_size.max()).clip(0, frame_size[[0, 1, 0, 1]])
            reading = self._read_region(view.image, self._get_item_roi(box))
            results.append((reading, view))
            if len(results) == 1 and reading.accepted and reading.confidence >= _MIN_CLEAR_CONFIDENCE:
                return results[0]
        voters = [result for result in results if result[0].candidates]
        if not voters:
            reading, view = results[0]
            is_empty = has_reason_of(reading, Evidence.NO_DETECTION, Evidence.NO_TEXT)
            is_moving_sheet = view.detection.is_rectangular and track.has_moved
            return results[0] if is_moving_sheet or not (is_empty or track.is_background) else None
        # A view without a clear destination has no candidates, and votes against every code.
        unclear = [
            (reading, view)
            for reading, view in results
            if not reading.candidates
            and has_reason_of(reading, Evidence.MULTIPLE_DETECTIONS, Evidence.OVERLAPPING_SHEETS)
        ]
        if len(unclear) >= len(voters):
            return unclear[0]
        complete = [result for result in voters if not has_reason_of(result[0], Evidence.TRUNCATED_LINE)]
        voted = vote_on_readings([reading for reading, _ in complete or voters], self._threshold)
        if len({reading.text for reading, _ in voters if reading.accepted}) > 1:
            voted = add_evidence(voted, Evidence.CONFLICTING_READINGS)
        best_text = voted.candidates[0].text
        source, view = next(
            (result for result in voters if result[0].candidates[0].text == best_text), voters[0]
        )
        return _copy_outcome(source, voted), view


def _copy_outcome(source: Reading, voted: Reading) -> Reading:
    """Return the result of a vote, with the boxes and the address of one frame's `source`."""
    return replace(source, candidates=voted.candidates, reason=voted.reason)
