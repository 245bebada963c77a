"""Associates detections with tracks, and reports each sheet, glyph or object when its track ends."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinysight.core.results import Reading
from tinysight.core.roi import crop_to_roi
from tinysight.core.types import ImageArray, Roi
from tinysight.decoding.decision import BLANK_READING, Evidence, add_evidence, has_reason_of
from tinysight.images import ImageLike, to_grey
from tinysight.text.normalization import normalize_text
from tinysight.tracking.boxes import Bounds, convert_to_bounds, expand_box, get_center
from tinysight.tracking.conveyor import Conveyor
from tinysight.tracking.detections import Detection, TextInstance
from tinysight.tracking.double_feed import is_double_feed
from tinysight.tracking.interfaces import (
    CalibratedReader,
    FrameGetter,
    Item,
    TrackerOptions,
)
from tinysight.tracking.track import OVERALL_KEYFRAME, Keyframe, Track
from tinysight.tracking.voting import MAX_MISSED_FRAMES, aggregate_observations


class ItemTracker(ABC):
    """A `TrackerBackend` that tracks by appearance, motion and text. A subclass decides what is read."""

    view_count = 0
    """The length of each track's `best_views`."""

    def __init__(self, reader: CalibratedReader, options: TrackerOptions) -> None:
        self._calibrated_reader, self._options = reader, options
        self._preprocessor = reader.cards[0].preprocessing
        self._tracks: list[Track] = []
        self._conveyor = Conveyor()
        self._frame_index = -1

    @property
    def _threshold(self) -> float:
        """Not cached, because `tinysight serve` replaces the model behind a running tracker."""
        return self._calibrated_reader.threshold

    def flush(self) -> list[Item]:
        items = self._end_tracks(list(self._tracks)) + self._conveyor.release_items(math.inf, [])
        self._conveyor = Conveyor()
        return items

    @abstractmethod
    def _read_region(self, image: ImageArray, roi: Roi | None) -> Reading:
        """Return the one reading in `roi` of a BGR frame."""

    def _extract_tracked_region(self, image: ImageLike, pixels: ImageArray) -> ImageArray:
        """Return the grayscale `roi` of `pixels`, which were decoded from `image`."""
        gray = crop_to_roi(to_grey(pixels), self._options.roi)
        # A source may reuse its buffer for the next frame.
        owns_buffer = isinstance(image, np.ndarray) and not np.may_share_memory(gray, image)
        return np.ascontiguousarray(gray) if owns_buffer else gray.copy()

    def _create_instances(self, readings: Sequence[Reading]) -> list[TextInstance]:
        x, y = (0, 0) if self._options.roi is None else self._options.roi[:2]
        return [
            TextInstance(
                reading, normalize_text(reading.candidates[0].text), convert_to_bounds(reading.box, x, y)
            )
            for reading in readings
            if reading.box and reading.candidates
        ]

    def _get_item_roi(self, box: Bounds) -> Roi:
        """Convert a `box` in the tracked region to a region of the whole frame."""
        left, top, right, bottom = map(int, box)
        x, y = (0, 0) if self._options.roi is None else self._options.roi[:2]
        return x + left, y + top, right - left, bottom - top

    def _advance_tracks(
        self, detections: list[Detection], timestamp: float, get_frame: FrameGetter
    ) -> list[Item]:
        """Process the `detections` of the next frame, and return the items to report."""
        self._frame_index += 1
        self._associate_detections(detections, timestamp, get_frame)
        items = self._end_tracks(
            [track for track in self._tracks if self._frame_index - track.last_frame > MAX_MISSED_FRAMES]
        )
        return items + self._conveyor.release_items(self._frame_index, self._tracks)

    def _associate_detections(
        self, detections: list[Detection], timestamp: float, get_frame: FrameGetter
    ) -> None:
        """Assign detections to tracks greedily by score, and start a track for each unassigned one."""
        frame_index = self._frame_index
        associations = [
            (association, track, detection)
            for track in self._tracks
            for detection in detections
            if (association := track.match_detection(detection, frame_index))
        ]
        for association, track, detection in sorted(associations, key=lambda entry: -entry[0].score):
            if track.last_frame < frame_index and detection in detections:
                detections.remove(detection)
                track.add_detection(detection, frame_index, timestamp, association.shift, get_frame)
        matched_tracks = [track for track in self._tracks if track.last_frame == frame_index]
        lost_tracks = [track for track in self._tracks if track.last_frame < frame_index]
        for track in lost_tracks:
            if track.predecessor in matched_tracks and track.frame_count <= MAX_MISSED_FRAMES:
                self._merge_into_predecessor(track)
        for detection in detections:
            if detection.instances or not detection.template.is_blank:
                predecessors = (
                    track
                    for track in self._tracks
                    if track in lost_tracks and track.is_covered_by(detection, frame_index)
                )
                # Sheets on one conveyor have the same velocity.
                velocity = next((track.velocity for track in matched_tracks if track.is_moving), np.zeros(2))
                track = Track(
                    detection, frame_index, timestamp, velocity, next(predecessors, None), self.view_count
                )
                track.add_detection(detection, frame_index, timestamp, np.zeros(2), get_frame)
                self._tracks.append(track)

    def _merge_into_predecessor(self, track: Track) -> None:
        if track.predecessor:
            track.predecessor.merge_observations(track)
        self._tracks.remove(track)

    def _end_tracks(self, ended_tracks: list[Track]) -> list[Item]:
        items = []
        for track in sorted(ended_tracks, key=_get_exit_order):
            if track not in self._tracks:
                continue
            successors = [other for other in self._tracks if other.predecessor is track]
            # A very short track with no new text, just before or after an item, is a transition artifact.
            for other in successors:
                if (other in ended_tracks or other.last_frame < self._frame_index) and _is_spurious(
                    other, track
                ):
                    self._merge_into_predecessor(other)
                other.predecessor = None
            self._tracks.remove(track)
            if any(_is_spurious(track, other) for other in successors):
                continue
            item = self._build_item(track)
            items += self._conveyor.add_pass(track, item, self._tracks)
            if item:
                for other in self._tracks:
                    other.is_background |= (
                        other.first_frame < track.first_frame and other.last_frame > track.last_frame
                    )
        return items

    def _build_item(self, track: Track) -> Item | None:
        """Return the item of an ended track, or None if the track is only background."""
        result = self._read_track(track)
        if track.has_moved and track.is_motion_rigid() is not False and is_double_feed(track.observations):
            reading, keyframe = result or (BLANK_READING, track.keyframes[OVERALL_KEYFRAME])
            result = add_evidence(reading, Evidence.OVERLAPPING_SHEETS), keyframe
        if result is None:
            return None
        reading, keyframe = result
        return Item(
            reading,
            keyframe.image,
            track.first_frame,
            track.last_frame,
            first_time=track.first_time,
            last_time=track.last_time,
        )

    def _read_track(self, track: Track) -> tuple[Reading, Keyframe] | None:
        """Return the reading of an ended track and its best frame, or None for background."""
        # A static image is assumed to be cropped on purpose, so only the reader's truncation check applies.
        may_extend_beyond_frame = track.has_moved_horizontally or track.has_sheet
        truncation_margin = self._preprocessor.truncation_margin if may_extend_beyond_frame else 0
        observations = sorted(track.observations, key=lambda observation: observation.frame_index)
        keyframe = track.keyframes[OVERALL_KEYFRAME]
        if result := aggregate_observations(observations, self._threshold, truncation_margin):
            reading, texts = result
            most_common_text = max(texts, key=texts.count)
            if most_common_text != OVERALL_KEYFRAME and most_common_text in track.keyframes:
                keyframe, texts = track.keyframes[most_common_text], [most_common_text]
            boxes = (
                instance.reading.box for instance in keyframe.detection.instances if instance.text in texts
            )
            reading = replace(reading, box=next(boxes, None) or reading.box)
            return reading, keyframe
        if not keyframe.detection.is_rectangular or (track.is_background and not track.has_moved):
            return None
        reading = self._read_item_without_text(keyframe)
        has_entered_and_left = (
            track.first_frame > 0
            and track.last_frame < self._frame_index
            and not keyframe.detection.border_contacts.any()
        )
        if has_reason_of(reading, Evidence.NO_DETECTION) and not (
            track.has_sheet and (track.has_moved or has_entered_and_left)
        ):
            return None
        return reading, keyframe

    def _read_item_without_text(self, keyframe: Keyframe) -> Reading:
        """Reread an item in which no text won a vote: `read` recognizes blank paper and upside-down text."""
        detection = keyframe.detection
        inset = 0.08 * min(detection.box[2:] - detection.box[:2]) if detection.is_sheet else 0
        item_roi = self._get_item_roi(expand_box(detection.box, -inset))
        return add_evidence(self._read_region(keyframe.image, item_roi), Evidence.NO_TEXT)


def _get_exit_order(track: Track) -> tuple[int, float]:
    """A sort key: of items that entered in the same frame, the leading one exits first."""
    return track.first_frame, -float(get_center(track.detection.box) @ track.velocity)


def _is_spurious(track: Track, neighbor: Track) -> bool:
    """Return whether `track` is very short, and has no accepted text that the longer `neighbor` lacks."""
    if not track.frame_count <= MAX_MISSED_FRAMES < neighbor.frame_count:
        return False
    accepted_texts = {instance.text for instance in track.instances if instance.reading.accepted}
    return accepted_texts <= {instance.text for instance in neighbor.instances}
