"""The transcribe task: detect lines, resolve their rotation, and decode."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from functools import partial

from tinysight.card import Card
from tinysight.constraints import Constraint, Lexicon, Validator
from tinysight.core.results import Reading, extract_ascii_digits
from tinysight.core.stages import Stage, StageHook
from tinysight.core.types import ImageArray
from tinysight.decoding.decision import BLANK_READING, Evidence, add_evidence, has_reason_of, is_plausible
from tinysight.decoding.reading_order import order_right_to_left_rows
from tinysight.decoding.selection import may_be_competitor, select_best_reading
from tinysight.decoding.spans import PUNCTUATION, is_number_alphabet
from tinysight.detection.adapters import TextLineDetector
from tinysight.detection.text_lines.grouping import MAX_LINES
from tinysight.errors import OptionError
from tinysight.model import Model
from tinysight.tasks.base import Task
from tinysight.tasks.line_strip import (
    LineLocation,
    LineRecognizer,
    LineStrip,
    locate_lines,
    merge_overlapping_readings,
)
from tinysight.text.normalization import normalize_text

# Log odds of the opposite rotation. A line's own can outweigh its neighbors', but only if they are large.
DECISIVE_LOG_ODDS = 2.5
MAX_OWN_LOG_ODDS, _MAX_NEIGHBOR_LOG_ODDS = 12.0, 8.0
# Image heights, in pixels.
_MAX_SINGLE_LINE_HEIGHT, _MIN_SCENE_HEIGHT, _MAX_LIKELY_CROP_HEIGHT = 24, 40, 120
_LONG_TEXT_LENGTH = 20
_MAX_CROP_MARGINS = 6  # Left and right together, in text heights. The networks do not train on wider ones.

_ImageResult = tuple[list[LineStrip], list[Reading]]


class Transcriber(Task):
    """Reads lines of text or numbers with CTC models, at 0 or 180 degrees. See `Task`."""

    supports_rotations = True

    def __init__(self, models: Sequence[Model], rotations: Sequence[int], stage_hook: StageHook) -> None:
        super().__init__(models, rotations, stage_hook)
        self._rotation, self._tries_both_rotations = min(rotations), len(set(rotations)) == 2
        detector = TextLineDetector()
        self._is_single_line = stage_hook(Stage.DETECTION, detector.is_single_line)
        self._detect = stage_hook(Stage.DETECTION, detector.detect)
        self._recognizers = [create_recognizer(model, stage_hook) for model in models]
        self._reads_loose_crops = all(recognizer.reads_loose_crops for recognizer in self._recognizers)

    def read_batch(self, images: Sequence[ImageArray], constraint: Constraint) -> list[Reading]:
        return [self.select_reading(*self.read_image(image, constraint)) for image in images]

    def read_all(self, image: ImageArray, constraint: Constraint) -> list[Reading]:
        return order_right_to_left_rows(self.read_image(image, constraint)[1])

    def check_lexicon(self, lexicon: Lexicon) -> None:
        labels = "".join(label for model in self._models for label in model.card.labels)
        alphabet = set(unicodedata.normalize("NFD", normalize_text(labels)))
        if not any(alphabet.issuperset(unicodedata.normalize("NFD", entry)) for entry in lexicon):
            raise OptionError(
                f"Every entry of the lexicon, such as {min(lexicon)!r:.60}, has characters that "
                f"{self._models[0].card.name} does not read. List only the allowed texts, or separate the "
                "columns with commas."
            )

    def check_validator(self, validator: Validator) -> None:
        alphabets = (set(normalize_text("".join(model.card.labels))) for model in self._models)
        if missing := min((sorted(set(validator.alphabet) - alphabet) for alphabet in alphabets), key=len):
            raise OptionError(
                f"validator={validator.name!r} needs characters that {self._models[0].card.name} does not "
                f"read: {''.join(missing)}. Use a model whose alphabet has them."
            )

    @classmethod
    def reads_numbers(cls, card: Card) -> bool:
        return is_number_alphabet(card.labels)

    @classmethod
    def get_optional_punctuation(cls, card: Card) -> str:
        return PUNCTUATION if cls.reads_numbers(card) else ""

    def select_reading(self, strips: Sequence[LineStrip], readings: Sequence[Reading]) -> Reading:
        """Return an image's one reading or refusal, from the result of `read_image`."""
        if not strips:
            return BLANK_READING
        if readings:
            best = select_best_reading(readings)
            # A second number that is uncertain, or beyond the detector's limit, may be the requested one.
            is_competitor = may_be_competitor if self._reads_loose_crops else _is_competitor
            others = (reading for reading in readings if reading is not best)
            if len(strips) >= MAX_LINES or any(is_competitor(other, best) for other in others):
                return add_evidence(best, Evidence.POSSIBLE_COMPETITOR)
            return best
        longest = max(strips, key=lambda strip: strip.line.length if strip.line else 0)
        refusal = longest.run_networks(self._rotation)[0].decode_refusal()
        if not self._tries_both_rotations and self._pool_flip_log_odds(longest, strips) > DECISIVE_LOG_ODDS:
            return add_evidence(refusal, Evidence.UPSIDE_DOWN)
        return refusal

    def read_image(self, image: ImageArray, constraint: Constraint) -> _ImageResult:
        """Return the lines and their readings.

        A single-line image is read without detection. If that fails, it may be a scene with shadows.
        """
        if len(image) <= _MAX_LIKELY_CROP_HEIGHT and not self._reads_loose_crops:
            return self._read_likely_crop(image, constraint)
        is_crop = len(image) <= _MAX_LIKELY_CROP_HEIGHT or self._is_single_line(image)
        strips = self._extract_strips(image, is_crop)
        readings = self._read_strips(strips, constraint)
        if is_crop and self._may_be_scene(image, readings):
            detected_strips = self._extract_strips(image, is_crop=False)
            detected_readings = self._read_strips(detected_strips, constraint)
            if _get_max_confidence(detected_readings) > _get_max_confidence(readings):
                return detected_strips, detected_readings
        return strips, readings

    def _may_be_scene(self, image: ImageArray, readings: Sequence[Reading]) -> bool:
        """Return whether an image that was read as one line may instead hold small text or several lines."""
        # A long text's confidence is low because it is long.
        if self._reads_loose_crops and any(len(r.candidates[0].text) >= _LONG_TEXT_LENGTH for r in readings):
            return False
        if len(image) > _MAX_LIKELY_CROP_HEIGHT:
            return _get_max_confidence(readings) < 0.8
        is_sparse = any(
            not r.accepted and r.box and image.shape[1] - r.box.width > _MAX_CROP_MARGINS * r.box.height
            for r in readings
        )
        return len(image) >= _MIN_SCENE_HEIGHT and (is_sparse or _get_max_confidence(readings) < 0.1)

    def _read_likely_crop(self, image: ImageArray, constraint: Constraint) -> _ImageResult:
        """Read first, and run the crop check only if the strip is not solid or the result is unclear."""
        strips = self._extract_strips(image, is_crop=True)
        is_solid = strips and strips[0].run_networks(self._rotation)[0].is_solid
        readings = self._read_strips(strips, constraint) if is_solid else None
        if not (
            _is_one_clear_number(readings or [])
            or len(image) <= _MAX_SINGLE_LINE_HEIGHT
            or self._is_single_line(image)
        ):
            strips, readings = self._extract_strips(image, is_crop=False), None
        return strips, self._read_strips(strips, constraint) if readings is None else readings

    def _extract_strips(self, image: ImageArray, is_crop: bool) -> list[LineStrip]:
        locations = [LineLocation(image)] if is_crop else locate_lines(image, self._detect(image))
        strips = (LineStrip(location, self._recognizers) for location in locations)
        return [strip for strip in strips if strip.run_networks(self._rotation)]

    def _read_strips(self, strips: Sequence[LineStrip], constraint: Constraint) -> list[Reading]:
        by_line = [self._read_strip(strip, strips, constraint) for strip in strips]
        for strip, readings in zip(strips, by_line, strict=True):
            if len(readings) == 1 and len(readings[0].text or "") == 1 and strip.is_stacked(strips):
                readings[0] = add_evidence(readings[0], Evidence.ADJOINS_WORD)
        angles = [reading.angle or 0 for readings in by_line for reading in readings]
        if sum(angle > 90 for angle in angles) > len(angles) / 2:
            by_line.reverse()
        return [reading for readings in by_line for reading in readings]

    def _pool_flip_log_odds(self, strip: LineStrip, strips: Sequence[LineStrip]) -> float:
        neighbors = (
            clamp_magnitude(other.compute_flip_log_odds(self._rotation), _MAX_NEIGHBOR_LOG_ODDS)
            for other in strips
            if strip.is_neighbor(other)
        )
        own = clamp_magnitude(strip.compute_flip_log_odds(self._rotation), MAX_OWN_LOG_ODDS)
        return own + clamp_magnitude(sum(neighbors), _MAX_NEIGHBOR_LOG_ODDS)

    def _read_strip(
        self, strip: LineStrip, strips: Sequence[LineStrip], constraint: Constraint
    ) -> list[Reading]:
        is_among_words = strip.is_among_words(strips, self._rotation)
        decode = partial(strip.decode_readings, constraint=constraint, is_among_words=is_among_words)
        if not self._tries_both_rotations:
            readings = decode(self._rotation)
            if readings and self._pool_flip_log_odds(strip, strips) > DECISIVE_LOG_ODDS:
                return [add_evidence(reading, Evidence.UPSIDE_DOWN) for reading in readings]
            return readings
        if abs(flip_log_odds := self._pool_flip_log_odds(strip, strips)) > DECISIVE_LOG_ODDS:
            return decode(180 if flip_log_odds > 0 else 0)
        upright, flipped = decode(0), decode(180)
        if not any(map(is_plausible, flipped)):
            return upright
        if not any(map(is_plausible, upright)):
            return flipped
        return merge_overlapping_readings(upright + flipped, 0)


def create_recognizer(model: Model, stage_hook: StageHook) -> LineRecognizer:
    """Only the module that the model needs is imported."""
    if model.card.preprocessing.is_cascade:
        from tinysight.tasks.cascade_recognizer import CascadeRecognizer

        return CascadeRecognizer(model, stage_hook)
    if model.verifier:
        from tinysight.tasks.verified_recognizer import VerifiedRecognizer

        return VerifiedRecognizer(model, model.verifier, stage_hook)
    from tinysight.tasks.binarized_recognizer import BinarizedRecognizer

    return BinarizedRecognizer(model, stage_hook)


def _is_one_clear_number(readings: Sequence[Reading]) -> bool:
    """Return whether there is one probable number, too long to be the edge of a shadow or of a sheet."""
    return len(readings) == 1 and readings[0].confidence >= 0.8 and len(readings[0].candidates[0].text) > 2


def _get_max_confidence(readings: Sequence[Reading]) -> float:
    return max((reading.confidence for reading in readings), default=0.0)


def _is_competitor(other: Reading, best: Reading) -> bool:
    if not has_reason_of(other, Evidence.LOW_CONFIDENCE) or other.confidence <= 0.15:
        return False
    digits = extract_ascii_digits(other.candidates[0].text)
    return len(digits) > 1 and digits != best.digits


def clamp_magnitude(value: float, limit: float) -> float:
    """Return `value`, limited to the range from `-limit` to `limit`."""
    return min(limit, max(-limit, value))
