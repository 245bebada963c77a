"""`Track`: the motion state of one item, with a bounded sample of its observations."""

from __future__ import annotations

import random
from typing import NamedTuple

import cv2
import numpy as np

from tinysight.core.types import ImageArray
from tinysight.tracking.appearance import is_same_text
from tinysight.tracking.boxes import (
    Bounds,
    Vector,
    compute_border_distances,
    compute_intersection_area,
    get_area,
    get_center,
    get_height,
    translate_box,
)
from tinysight.tracking.detections import Detection, TextInstance
from tinysight.tracking.interfaces import FrameGetter
from tinysight.tracking.voting import Observation

OVERALL_KEYFRAME = ""
"""The key in `Track.keyframes` of the best frame regardless of text."""

_MAX_OBSERVATIONS = 48
_MAX_TEXT_KEYFRAMES = 4
# In fractions of the frame size.
_MIN_SPEED, _MIN_DISPLACEMENT, _MAX_JUMP = 0.004, 0.08, 0.35
_MAX_CONTINUITY_SHIFT, _MIN_SIDE_OFFSET, _MIN_RIGID_TRAVEL, _EDGE_TOLERANCE = 0.2, 0.2, 0.05, 0.015
_MIN_SIMILARITY = 0.5
# Minimum glyph correlations. Text that reads the same may change more in appearance than text that does not.
_SAME_READING_CORRELATION = 0.6
_CHANGED_READING_CORRELATION = 0.7
_CONFLICTING_READINGS_CORRELATION = 0.9


class Association(NamedTuple):
    """How well a detection continues a track, and the implied shift in pixels."""

    score: float
    shift: Vector


class Keyframe(NamedTuple):
    """A frame with a good view of the item. A higher `quality` is better."""

    quality: tuple[int, float]
    image: ImageArray
    detection: Detection


class _InstancePair(NamedTuple):
    """The same text in the track's latest detection and in a new one."""

    previous: TextInstance
    current: TextInstance

    @property
    def shift(self) -> Vector:
        return get_center(self.current.box - self.previous.box)


class Track:
    """One item, followed from frame to frame.

    Attributes:
        detection: Its latest detection.
        velocity: In pixels per frame.
        predecessor: The lost track at whose position it appeared, while that one may still resume.
        has_sheet: Whether any of its detections was a sheet.
        is_background: Whether it stayed in view for the whole passage of another item.
        entry_side: The side of the frame at which it appeared, as an index into `Bounds`, or None.
        max_area: The largest area of its box, in pixels.
        keyframes: The best frame for each of a few texts, and for `OVERALL_KEYFRAME`.
        best_views: The `view_count` best frames regardless of text, best first.
    """

    def __init__(
        self,
        detection: Detection,
        frame_index: int,
        timestamp: float,
        velocity: Vector,
        predecessor: Track | None,
        view_count: int = 0,
    ) -> None:
        self.detection, self.velocity, self.predecessor = detection, velocity, predecessor
        self.first_frame = self.last_frame = frame_index
        self.first_time = self.last_time = timestamp
        self.entry_side = _find_frame_side(detection)
        self.max_area = self._max_speed = 0.0
        self.frame_count = 0
        self.has_sheet = self.is_background = self._has_constant_velocity = False
        self.observations: list[Observation] = []
        self.keyframes: dict[str, Keyframe] = {}
        self.best_views: list[Keyframe] = []
        self._view_count = view_count
        self._displacement, self._max_displacement = np.zeros(2), np.zeros(2)
        self._heading = self._compute_heading()
        self._stationary_frame_count = self._observation_count = 0
        self._rng = random.Random(0)

    @property
    def is_moving(self) -> bool:
        return bool(abs(self.velocity / self.detection.frame_size).max() > _MIN_SPEED)

    @property
    def has_moved(self) -> bool:
        return bool(self._max_displacement.max() > _MIN_DISPLACEMENT)

    @property
    def has_moved_horizontally(self) -> bool:
        return bool(self._max_displacement[0] > _MIN_DISPLACEMENT)

    @property
    def instances(self) -> list[TextInstance]:
        """The text instances of all retained observations."""
        return [instance for observation in self.observations for instance in observation.instances]

    @property
    def exit_side(self) -> int | None:
        """The side of the frame at which it was last seen; see `entry_side`."""
        return _find_frame_side(self.detection)

    def is_motion_rigid(self) -> bool | None:
        """Return whether the sheet moved straight and at one size, as on a conveyor; None if undetermined."""
        boxes = [
            np.multiply(cv2.boundingRect(observation.contour), 1 / max(observation.thumbnail.shape))
            for observation in self.observations
            if observation.contour is not None and not observation.border_contacts.any()
        ]
        if len(boxes) < 3:
            return None
        corners, sizes = np.hsplit(np.array(boxes), 2)
        centers = corners + sizes / 2
        centers -= centers.mean(axis=0)
        travel, deviation = np.ptp(centers @ np.linalg.svd(centers, full_matrices=False)[2].T, axis=0)
        # Motion blur changes the size along one axis only.
        if max(deviation, np.ptp(sizes, axis=0).min()) > _EDGE_TOLERANCE:
            return False
        return True if travel > _MIN_RIGID_TRAVEL else None

    def predict_box(self, frame_index: int) -> Bounds:
        """Extrapolate the box, clipped to the frame. A side that touches the border stays on it."""
        box = translate_box(self.detection.box, self.velocity * (frame_index - self.last_frame))
        frame_box = self.detection.frame_box
        return np.where(self.detection.border_contacts, frame_box, box.clip(0, frame_box[[2, 3, 2, 3]]))

    def is_covered_by(self, detection: Detection, frame_index: int) -> bool:
        """Return whether `detection` and the predicted box overlap in over half of the smaller one."""
        box = self.predict_box(frame_index)
        return compute_intersection_area(box, detection.box) > min(get_area(box), get_area(detection.box)) / 2

    def match_detection(self, detection: Detection, frame_index: int) -> Association | None:
        """Score `detection` as the continuation of this track, or return None if it is another item."""
        association = self._match_appearance(detection, frame_index)
        if association is None:
            return self._match_sheet_edges(detection, frame_index)
        shifts = np.array(
            (association.shift, association.shift - self.velocity * (frame_index - self.last_frame))
        )
        is_jump = (abs(shifts / detection.frame_size).max(axis=1) > _MAX_JUMP).all()
        if is_jump and self.has_sheet and self.frame_count > 1:
            # Probably another sheet with the same layout, so any match by edges takes precedence.
            return association._replace(score=association.score - 3)
        return association

    def _match_appearance(self, detection: Detection, frame_index: int) -> Association | None:
        """Match by template correlation and repeated text."""
        missed_count = frame_index - self.last_frame - 1
        expected_shift = self.velocity * (missed_count + 1)
        if (
            missed_count
            and self._has_constant_velocity
            and not compute_intersection_area(
                translate_box(self.detection.box, expected_shift), detection.frame_box
            )
        ):
            return None  # The item has left the frame, and the next one will look the same as it leaves.
        similarity, shift = self.detection.template.estimate_shift(
            detection.template, expected_shift / detection.frame_size, self._heading
        )
        is_similar = similarity >= _MIN_SIMILARITY
        shift = shift * detection.frame_size if is_similar else expected_shift
        pair = self._find_repeated_text(detection, shift, 0)
        if pair:
            shift = pair.shift
        # Blank paper has no template, but on a conveyor a sheet at the predicted position is sufficient.
        box = self.predict_box(frame_index)
        overlap = compute_intersection_area(box, detection.box)
        is_at_prediction = overlap > 0.8 * max(get_area(box), get_area(detection.box))
        if is_similar or pair or (self.has_sheet and self.is_moving and is_at_prediction):
            is_on_trajectory = (
                self.has_sheet and self._has_constant_velocity and _is_close(shift, expected_shift)
            )
            if is_on_trajectory or self._has_same_text(detection, shift, pair):
                return Association(max(similarity, _MIN_SIMILARITY) - 0.1 * missed_count, shift)
        # A hand-held item moves abruptly, and in front of a static background.
        if (
            not self._has_constant_velocity
            and (pair := self._find_repeated_text(detection, expected_shift, _MAX_JUMP))
            and self._has_same_text(detection, pair.shift, pair)
        ):
            return Association(-0.1 * missed_count, pair.shift)
        return None

    def _match_sheet_edges(self, detection: Detection, frame_index: int) -> Association | None:
        """Match a moving sheet by its edges alone, in either direction: a sheet cannot vanish in view.

        This continues a track when its appearance does not, as on blank paper or at an abrupt reversal.
        """
        previous, frame_size = self.detection, detection.frame_size
        if not (previous.is_sheet and detection.is_sheet):
            return None
        edge_shifts = (detection.box - previous.box).reshape(2, 2)
        is_visible = ~(previous.border_contacts | detection.border_contacts).reshape(2, 2)
        shift = (edge_shifts * is_visible).sum(axis=0) / np.maximum(is_visible.sum(axis=0), 1)
        distance = abs(edge_shifts / frame_size).max()
        max_distance = _MAX_CONTINUITY_SHIFT
        if self.has_moved:
            elapsed_frames = frame_index - self.last_frame
            max_distance = min(max_distance, 1.5 * self._max_speed * elapsed_frames + _EDGE_TOLERANCE)
        elif previous.complete_instances or not previous.border_contacts.any():
            return None  # It is not entering, so another sheet may have replaced it.
        is_translation = (abs(edge_shifts - shift) * is_visible / frame_size).max() < _EDGE_TOLERANCE
        if distance > max_distance or not is_translation:
            return None
        if not compute_intersection_area(previous.box, detection.box):
            return None
        # Where neither edge is in view, the sheet is assumed to keep its velocity.
        shift = np.where(is_visible.any(axis=0), shift, self.velocity * (frame_index - self.last_frame))
        return Association(-1 - distance, shift)  # Ranks below a match by appearance.

    def add_detection(
        self, detection: Detection, frame_index: int, timestamp: float, shift: Vector, get_frame: FrameGetter
    ) -> None:
        """Continue the track with `detection`, which has moved by `shift` pixels."""
        if frame_index > self.last_frame:
            previous_velocity, self.velocity = self.velocity, shift / (frame_index - self.last_frame)
            self._has_constant_velocity = self.is_moving and _is_close(self.velocity, previous_velocity)
        self.detection, self.last_frame = detection, frame_index
        self.last_time = timestamp
        self.max_area = max(self.max_area, get_area(detection.box))
        self._max_speed = max(self._max_speed, abs(self.velocity / detection.frame_size).max())
        self.frame_count += 1
        self.has_sheet |= detection.is_sheet
        self._displacement = self._displacement + shift
        self._max_displacement = np.maximum(
            self._max_displacement, abs(self._displacement / detection.frame_size)
        )
        if self.is_moving:
            self._heading, self._stationary_frame_count = self._compute_heading(), 0
        elif self.has_moved:
            self._stationary_frame_count += 1
        # A stopped conveyor repeats one view, so only frames 1, 2, 4, 8... of a stop get a vote.
        if self._stationary_frame_count & (self._stationary_frame_count - 1) == 0:
            self._sample_observation(
                Observation(
                    frame_index,
                    self._displacement,
                    detection.instances,
                    detection.thumbnail,
                    detection.frame_size,
                    detection.border_contacts,
                    detection.contour,
                )
            )
        self._update_keyframes(detection, get_frame)

    def merge_observations(self, other: Track) -> None:
        """Add the observations of the spurious track `other`, positioned on this track's trajectory."""
        for observation in other.observations:
            displacement = self._displacement - self.velocity * (self.last_frame - observation.frame_index)
            self._sample_observation(observation._replace(displacement=displacement))

    def _sample_observation(self, observation: Observation) -> None:
        """Reservoir sampling, so that every frame of a long track is equally likely to get a vote."""
        self._observation_count += 1
        if len(self.observations) < _MAX_OBSERVATIONS:
            self.observations.append(observation)
        elif (index := self._rng.randrange(self._observation_count)) < _MAX_OBSERVATIONS:
            self.observations[index] = observation

    def _update_keyframes(self, detection: Detection, get_frame: FrameGetter) -> None:
        """Retain the frame if it shows more of the item, nearer the center, than the current keyframes."""
        instances = detection.complete_instances
        boxes = (
            [detection.box]
            if detection.is_sheet or not instances
            else [instance.box for instance in instances]
        )
        center_distance = max(float(abs(get_center(box) / detection.frame_size - 0.5).sum()) for box in boxes)
        # The template's energy falls when the item is blurred or partly out of view.
        quality = (min(len(instances), 1), detection.template.energy * (1 - center_distance))
        for text in [OVERALL_KEYFRAME, *(instance.text for instance in instances)]:
            if text not in self.keyframes or quality > self.keyframes[text].quality:
                self.keyframes[text] = Keyframe(quality, get_frame(), detection)
        if (rank := sum(view.quality[1] >= quality[1] for view in self.best_views)) < self._view_count:
            self.best_views.insert(rank, Keyframe(quality, get_frame(), detection))
            del self.best_views[self._view_count :]
        while len(self.keyframes) > 1 + _MAX_TEXT_KEYFRAMES:
            observed_texts = [instance.text for instance in self.instances]
            # Ranked by characters observed, so that stray strokes read as 1 cannot evict a code.
            texts = (text for text in self.keyframes if text != OVERALL_KEYFRAME)
            del self.keyframes[min(texts, key=lambda text: len(text) * observed_texts.count(text))]

    def _compute_heading(self) -> Vector:
        velocity = self.velocity / self.detection.frame_size
        return velocity / np.hypot(*velocity) if self.is_moving else np.zeros(2)

    def _find_repeated_text(
        self, detection: Detection, shift: Vector, tolerance: float
    ) -> _InstancePair | None:
        """Find the longest repeated text within two text heights, or `tolerance` frame sizes, of `shift`."""
        pairs = [
            _InstancePair(previous, current)
            for previous in self.detection.complete_instances
            for current in detection.complete_instances
            if previous.text == current.text
            and (
                abs(get_center(current.box - previous.box) - shift)
                < np.maximum(tolerance * detection.frame_size, 2 * get_height(previous.box))
            ).all()
        ]
        return max(pairs, key=lambda pair: len(pair.previous.text), default=None)

    def _has_same_text(self, detection: Detection, shift: Vector, pair: _InstancePair | None) -> bool:
        """Return whether the pixels of each text instance, in either frame, are in the other frame too."""
        previous, current = self.detection, detection
        # The current box allows for a change of scale; the translated previous box, for localization noise.
        if pair and not any(
            is_same_text(previous.gray, pair.previous.box, current.gray, box, _SAME_READING_CORRELATION)
            for box in (pair.current.box, translate_box(pair.previous.box, shift))
        ):
            return False
        common_texts: set[str] = set()
        if pair:
            common_texts = {instance.text for instance in previous.complete_instances}
            common_texts &= {instance.text for instance in current.complete_instances}
        changes = [
            (source, instance.box, target, translate_box(instance.box, offset))
            for source, target, offset in ((previous, current, shift), (current, previous, -shift))
            for instance in (source.complete_instances if target.instances else source.instances)
            if instance.text not in common_texts
            and instance.reading.confidence >= 0.5
            and not (pair and len(instance.text) == 1)  # A nearby edge is easily misread as 1.
        ]
        is_conflicting = len({source for source, *_ in changes}) == 2
        min_correlation = (
            _CONFLICTING_READINGS_CORRELATION if is_conflicting else _CHANGED_READING_CORRELATION
        )
        return all(
            is_same_text(source.gray, source_box, target.gray, target_box, min_correlation)
            for source, source_box, target, target_box in changes
            if compute_border_distances(target_box, target.frame_size).min() > -0.25 * get_height(target_box)
        )


def _find_frame_side(detection: Detection) -> int | None:
    """Return the side of the frame that `detection` is near, as an index into `Bounds`, or None."""
    offset = get_center(detection.box) / detection.frame_size - 0.5
    side_offsets = np.concatenate((-offset, offset))
    return int(side_offsets.argmax()) if side_offsets.max() > _MIN_SIDE_OFFSET else None


def _is_close(shift: Vector, expected_shift: Vector) -> bool:
    return bool(abs(shift - expected_shift).max() < 0.3 * abs(expected_shift).max())
