"""The transcribe task when `rotations` includes 90 or 270: one orientation is selected for the whole image.

Detection finds only lines that are near horizontal. So each axis, horizontal and vertical, is detected in its
own copy of the image, and the two directions along an axis share those lines.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2

from tinysight.constraints import Constraint
from tinysight.core.results import MAX_CANDIDATES, Box, Candidate, Reading, map_reading_boxes
from tinysight.core.stages import StageHook
from tinysight.core.types import ImageArray
from tinysight.decoding.decision import Evidence, add_evidence, has_reason_of, is_plausible
from tinysight.decoding.reading_order import order_right_to_left_rows
from tinysight.model import Model
from tinysight.tasks.line_strip import LineStrip
from tinysight.tasks.transcribe import DECISIVE_LOG_ODDS, MAX_OWN_LOG_ODDS, Transcriber, clamp_magnitude
from tinysight.text.normalization import normalize_text

# An axis is selected without regard to the constraint if its text score exceeds the other's by both of these.
_DECISIVE_SCORE_RATIO, _DECISIVE_SCORE_MARGIN = 2.0, 1.5
# What a glyph that lies on its side can reach, and the limits on one line's contribution to the text score.
_SIDEWAYS_TEXT_LENGTH, _SIDEWAYS_LOG_ODDS, _SIDEWAYS_ASPECT_RATIO = 2, 5.0, 1.7
_MAX_SCORED_LOG_ODDS, _MAX_SCORED_ASPECT_RATIO = 20.0, 4.0
_LOG_ODDS_PER_CHARACTER = 3.0


class _AxisResult(NamedTuple):
    """The lines and readings of the image after a clockwise rotation by `axis` degrees: 0 or 90."""

    axis: int
    strips: list[LineStrip]
    readings: list[Reading]


class SidewaysTranscriber(Transcriber):
    """A `Transcriber` for any combination of 0, 90, 180 and 270 degrees."""

    def __init__(self, models: Sequence[Model], rotations: Sequence[int], stage_hook: StageHook) -> None:
        super().__init__(models, (0,), stage_hook)
        self._transcribers = {
            axis: _AxisTranscriber(models, directions, stage_hook)
            for axis in (0, 90)
            if (directions := [rotation - axis for rotation in rotations if rotation % 180 == axis])
        }

    def read_batch(self, images: Sequence[ImageArray], constraint: Constraint) -> list[Reading]:
        results = []
        for image in images:
            axis, strips, readings = self._read_best_axis(image, constraint)
            reading = self._transcribers[axis].select_reading(strips, readings)
            results.append(_rotate_reading(reading, len(image)) if axis else reading)
        return results

    def read_all(self, image: ImageArray, constraint: Constraint) -> list[Reading]:
        axis, _, readings = self._read_best_axis(image, constraint)
        readings = order_right_to_left_rows(readings)
        return [_rotate_reading(reading, len(image)) for reading in readings] if axis else readings

    def _read_best_axis(self, image: ImageArray, constraint: Constraint) -> _AxisResult:
        scored_results = []
        for axis, transcriber in self._transcribers.items():
            pixels = cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE) if axis else image
            strips, readings = transcriber.read_image(pixels, constraint)
            score = transcriber.compute_text_score(strips, readings)
            scored_results.append((score, _AxisResult(axis, strips, readings)))
        scored_results.sort(key=lambda entry: -entry[0])
        (best_score, best), (other_score, other) = scored_results[0], scored_results[-1]
        if best is other or best_score > _DECISIVE_SCORE_RATIO * other_score + _DECISIVE_SCORE_MARGIN:
            return best
        index, readings = _select_orientation(best.readings, other.readings)
        return (best, other)[index]._replace(readings=readings)


class _AxisTranscriber(Transcriber):
    """Reads all the lines of an image in one direction, 0 or 180, for which they pool their evidence."""

    def compute_text_score(self, strips: Sequence[LineStrip], readings: Sequence[Reading]) -> float:
        """Return the evidence that the text runs along this axis, in units of about one legible character.

        Across the true axis, each glyph is detected as a short line, which often reads as one or two digits
        with small log odds of being upside down. Only the evidence beyond those levels counts.
        """
        score = 0.0
        for reading in readings:
            is_ambiguous = has_reason_of(reading, Evidence.CONFLICTING_READINGS)
            length = len(normalize_text(reading.candidates[0].text))
            score += (1.0 if is_ambiguous else reading.confidence) * max(0, length - _SIDEWAYS_TEXT_LENGTH)
        for strip in strips:
            log_odds = min(abs(strip.compute_flip_log_odds(self._rotation)), _MAX_SCORED_LOG_ODDS)
            score += max(0.0, log_odds - _SIDEWAYS_LOG_ODDS) / _LOG_ODDS_PER_CHARACTER
        aspect_ratio = max(
            (strip.line.length / strip.line.height for strip in strips if strip.line), default=0
        )
        return score + max(0.0, min(aspect_ratio, _MAX_SCORED_ASPECT_RATIO) - _SIDEWAYS_ASPECT_RATIO)

    def _read_strips(self, strips: Sequence[LineStrip], constraint: Constraint) -> list[Reading]:
        if not self._tries_both_rotations:
            return super()._read_strips(strips, constraint)
        flip_log_odds = sum(
            clamp_magnitude(strip.compute_flip_log_odds(0), MAX_OWN_LOG_ODDS) for strip in strips
        )
        read = partial(self._read_direction, strips, constraint)
        if abs(flip_log_odds) > DECISIVE_LOG_ODDS:
            return read(180 if flip_log_odds > 0 else 0)
        return _select_orientation(read(0), read(180))[1]

    def _read_direction(
        self, strips: Sequence[LineStrip], constraint: Constraint, rotation: int
    ) -> list[Reading]:
        """A line that clearly runs in the opposite direction is refused."""
        results: list[Reading] = []
        for strip in reversed(strips) if rotation else strips:
            readings = strip.decode_readings(rotation, constraint, strip.is_among_words(strips, 0))
            if self._pool_flip_log_odds(strip, strips) * (-1 if rotation else 1) > DECISIVE_LOG_ODDS:
                readings = [add_evidence(reading, Evidence.UPSIDE_DOWN) for reading in readings]
            results += readings
        return results


def _select_orientation(first: list[Reading], second: list[Reading]) -> tuple[int, list[Reading]]:
    """Select between the readings of two orientations that the image's lines do not decide.

    Returns:
        The index of the selected argument, and its readings. They are refused as ambiguous if the other
        orientation has a plausible text that this one lacks.
    """
    first_texts, second_texts = (_get_plausible_candidates(readings) for readings in (first, second))
    if not first_texts:
        return (1, second) if second_texts or not first else (0, first)
    competitors = [candidate for text, candidate in second_texts.items() if text not in first_texts]
    return 0, [_add_competitors(reading, competitors) for reading in first] if competitors else first


def _get_plausible_candidates(readings: Sequence[Reading]) -> dict[str, Candidate]:
    """Return them by normalized text. All the candidates of an ambiguous reading are plausible."""
    candidates: list[Candidate] = []
    for reading in readings:
        if has_reason_of(reading, Evidence.CONFLICTING_READINGS):
            candidates += reading.candidates
        elif reading.accepted or is_plausible(reading):
            candidates.append(reading.candidates[0])
    return {normalize_text(candidate.text): candidate for candidate in candidates}


def _add_competitors(reading: Reading, competitors: Sequence[Candidate]) -> Reading:
    if not (own := list(_get_plausible_candidates([reading]).values())):
        return reading
    ranked = sorted([*own, *competitors], key=lambda candidate: -candidate.confidence)
    total = max(1.0, sum(confidence for _, confidence in ranked))
    candidates = tuple(Candidate(text, confidence / total) for text, confidence in ranked[:MAX_CANDIDATES])
    return add_evidence(Reading(candidates, box=reading.box), Evidence.CONFLICTING_READINGS)


def _rotate_reading(reading: Reading, image_height: int) -> Reading:
    """Map a reading of an image's clockwise rotation to the coordinates of the image."""
    return map_reading_boxes(reading, partial(_rotate_box, image_height=image_height))


def _rotate_box(box: Box, image_height: int) -> Box:
    return Box(box.y, image_height - box.x - box.width, box.height, box.width, box.angle + 90)
