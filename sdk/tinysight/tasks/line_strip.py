"""One line of the transcribe task: where it is, and what each model recognizes in it at each rotation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from tinysight.constraints import Constraint
from tinysight.core.regions import RotatedRect
from tinysight.core.results import Box, Reading
from tinysight.core.types import ImageArray
from tinysight.decoding.decision import Evidence, add_evidence, is_plausible
from tinysight.decoding.selection import select_best_reading
from tinysight.detection.text_lines.text_line import TextLine
from tinysight.tasks.speck_check import may_omit_point

_NEIGHBOR_RADIUS = 6  # In line heights.
# In glyph sizes. The rows of a table are further apart.
_MAX_STACKED_GAP, _MAX_GLYPH_ASPECT_RATIO = 0.4, 2.0


class LineLocation(NamedTuple):
    """A detected `line` of `image`, or with None, an image that is one line.

    `clearances` are the distances from the line's left and right ends to the next line in the same row.
    """

    image: ImageArray
    line: TextLine | None = None
    clearances: tuple[float, float] = (math.inf, math.inf)

    @property
    def angle(self) -> float:
        return self.line.angle if self.line else 0.0

    def get_region(self, rotation: int, vertical_margin: float, end_margin: float) -> RotatedRect:
        """Return the line at `rotation`, with margins in line heights that stop short of other lines."""
        if not (line := self.line):
            return RotatedRect.from_image(self.image, rotation)
        left, right = (line.length / 2 + min(end_margin * line.height, 0.7 * gap) for gap in self.clearances)
        half_height = (0.5 + vertical_margin) * line.height
        region = RotatedRect(*line.center, line.length, line.height, line.angle)
        return region.get_part(-left, -half_height, right, half_height)._replace(angle=line.angle + rotation)


def locate_lines(image: ImageArray, lines: Sequence[TextLine]) -> list[LineLocation]:
    """Return the location of each of the `lines` that were detected in `image`."""
    if len(lines) < 2:
        return [LineLocation(image, line) for line in lines]
    x, y, length, height, angle = np.array(
        [(*line.center, line.length, line.height, line.angle) for line in lines]
    ).T
    cos, sin = np.cos(np.radians(angle))[:, None], np.sin(np.radians(angle))[:, None]
    dx, dy = x - x[:, None], y - y[:, None]
    along, across = dx * cos - dy * sin, dx * sin + dy * cos
    gaps = np.abs(along) - (length + length[:, None]) / 2
    # A line of another size, such as a stamp, may be an occluder, and one that is very close may be a part.
    ratios = height / height[:, None]
    is_beside = (
        (np.abs(across) < height[:, None] / 2)
        & (gaps > 0.4 * height[:, None])
        & (ratios > 0.6)
        & (ratios < 1.6)
    )
    left, right = (
        np.where(is_beside & side, gaps, np.inf).min(axis=1).tolist() for side in (along < 0, along > 0)
    )
    return [
        LineLocation(image, line, clearances)
        for line, clearances in zip(lines, zip(left, right, strict=True), strict=True)
    ]


class RecognizedLine(Protocol):
    """One model's output for one line at one rotation."""

    @property
    def upside_down_log_odds(self) -> float:
        """The log odds that the text is 180 degrees away from that rotation."""

    @property
    def has_words(self) -> bool:
        """Whether the line holds text outside a number reader's alphabet."""

    @property
    def is_solid(self) -> bool:
        """Whether the text plainly is one line that fills the image's height."""

    def decode_readings(self, constraint: Constraint, is_among_words: bool) -> list[Reading]:
        """Return each number from left to right; or, if the alphabet is not numeric, the line's text."""

    def is_truncated(self, box: Box) -> bool:
        """Return whether the text in `box`, from any model's reading, may continue beyond the image."""

    def decode_refusal(self) -> Reading:
        """Return the refused reading, with its best candidates, for a line that has no readings."""


class LineRecognizer(Protocol):
    """Preprocesses lines and runs one model on them."""

    @property
    def reads_loose_crops(self) -> bool:
        """Whether the network itself finds the text in a crop with wide margins, rules or cell borders."""

    def recognize(self, location: LineLocation, rotation: int) -> RecognizedLine | None:
        """Return the output for text that is rotated by `rotation`, or None if the line is blank."""


class LineStrip:
    """A line, and each recognizer's output for it."""

    def __init__(self, location: LineLocation, recognizers: Sequence[LineRecognizer]) -> None:
        self.line, self._location, self._recognizers = location.line, location, recognizers
        self._outputs: dict[int, list[RecognizedLine]] = {}

    def run_networks(self, rotation: int) -> list[RecognizedLine]:
        """Return the outputs that are not blank, for text that is rotated by `rotation`. They are cached."""
        if rotation not in self._outputs:
            outputs = (recognizer.recognize(self._location, rotation) for recognizer in self._recognizers)
            self._outputs[rotation] = list(filter(None, outputs))
        return self._outputs[rotation]

    def compute_flip_log_odds(self, rotation: int) -> float:
        """Return the log odds that the text is 180 degrees away from `rotation`."""
        outputs = self.run_networks(rotation)
        return sum(output.upside_down_log_odds for output in outputs) / max(len(outputs), 1)

    def is_neighbor(self, other: LineStrip) -> bool:
        if not (self.line and other.line) or other is self:
            return False
        radius = (self.line.length + other.line.length) / 2 + _NEIGHBOR_RADIUS * self.line.height
        return math.dist(self.line.center, other.line.center) < radius

    def is_stacked(self, strips: Sequence[LineStrip]) -> bool:
        """Return whether this is one glyph directly above or below another, as in a number on its side."""
        if not (line := self.line) or line.length > _MAX_GLYPH_ASPECT_RATIO * line.height:
            return False
        size, (x, y) = max(line.length, line.height), line.center
        return any(
            other is not line
            and size / 2 < other.length < 2 * size
            and abs(other.center[0] - x) < size / 2
            and abs(other.center[1] - y) - (line.height + other.height) / 2 < _MAX_STACKED_GAP * size
            for other in filter(None, (strip.line for strip in strips))
        )

    def has_words(self, rotation: int) -> bool:
        return all(output.has_words for output in self.run_networks(rotation))

    def is_among_words(self, strips: Sequence[LineStrip], rotation: int) -> bool:
        """Return whether any of `strips` that has at least half this line's height holds non-numeric text."""
        min_height = self.line.height / 2 if self.line else 0
        return any(
            strip.has_words(rotation) for strip in strips if not strip.line or strip.line.height >= min_height
        )

    def decode_readings(self, rotation: int, constraint: Constraint, is_among_words: bool) -> list[Reading]:
        """Return the readings from left to right. Overlapping ones from several scripts are merged."""
        outputs = self.run_networks(rotation)
        readings = [
            reading for output in outputs for reading in output.decode_readings(constraint, is_among_words)
        ]
        image = self._location.image
        readings = [add_evidence(r, Evidence.UNREADABLE) if may_omit_point(r, image) else r for r in readings]
        if len(outputs) > 1:
            readings = merge_overlapping_readings(readings, rotation)
        # After the merge, so that a truncated number still outranks another script's reading of part of it.
        return [
            add_evidence(reading, Evidence.TRUNCATED_LINE)
            if any(output.is_truncated(_get_box(reading)) for output in outputs)
            else reading
            for reading in readings
        ]


def merge_overlapping_readings(readings: Sequence[Reading], rotation: int) -> list[Reading]:
    """Return the best of each group of horizontally overlapping readings, in reading order."""
    groups: list[list[Reading]] = []
    group_end = -1
    for reading in sorted(readings, key=_get_box):
        box = _get_box(reading)
        if box.x >= group_end:
            groups.append([])
        groups[-1].append(reading)
        group_end = max(group_end, box.x + box.width)
    return [select_best_reading(_remove_fragments(group)) for group in (groups[::-1] if rotation else groups)]


def _remove_fragments(readings: Sequence[Reading]) -> list[Reading]:
    """A script that reads only one or two digits of a longer number does not compete with it."""
    max_width = max((_get_box(reading).width for reading in readings if is_plausible(reading)), default=0)
    return [reading for reading in readings if _get_box(reading).width >= max_width / 2]


def _get_box(reading: Reading) -> Box:
    return cast(Box, reading.box)
