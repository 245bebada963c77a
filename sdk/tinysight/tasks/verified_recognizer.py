"""Check the accepted readings of a "line" model with a "text_line" model, which can see damage.

Binarization removes a finger or glare, so the first model reads the remaining digits with full confidence.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from tinysight.constraints import Constraint
from tinysight.core.results import Box, Reading
from tinysight.core.stages import StageHook
from tinysight.decoding.decision import Evidence, add_evidence
from tinysight.decoding.number_grammar import insert_spaces
from tinysight.decoding.transcripts import Transcript, transcribe_numbers
from tinysight.decoding.words import get_bounds
from tinysight.model import Model
from tinysight.tasks.binarized_recognizer import BinarizedRecognizer
from tinysight.tasks.cascade_recognizer import CascadeLine, CascadeRecognizer
from tinysight.tasks.line_strip import LineLocation, RecognizedLine

# The highest probability of damage, and the lowest fraction of the verifier's mass in the reading's format.
_FIRST_PASS_LIMITS, _SECOND_PASS_LIMITS = (0.02, 0.9), (0.1, 0.7)
# The highest fraction in longer formats, since binarization can erase a small point or a faded digit.
_MAX_LONGER_FRACTION = 0.06


class VerifiedRecognizer:
    """The `LineRecognizer` for a `model` that has a `verifier`."""

    reads_loose_crops = False

    def __init__(self, model: Model, verifier: Model, stage_hook: StageHook) -> None:
        self._recognizer = BinarizedRecognizer(model, stage_hook)
        self._verifier = CascadeRecognizer(verifier, stage_hook)

    def recognize(self, location: LineLocation, rotation: int) -> VerifiedLine | None:
        line = self._recognizer.recognize(location, rotation)
        return VerifiedLine(line, self._verifier, location, rotation) if line else None


class VerifiedLine:
    """A `RecognizedLine`. The verifier runs only if a reading is accepted, and changes no candidate."""

    def __init__(
        self, line: RecognizedLine, verifier: CascadeRecognizer, location: LineLocation, rotation: int
    ) -> None:
        self._line, self._verifier, self._location, self._rotation = line, verifier, location, rotation
        self.upside_down_log_odds, self.has_words = line.upside_down_log_odds, line.has_words
        self.is_solid, self.is_truncated, self.decode_refusal = (
            line.is_solid,
            line.is_truncated,
            line.decode_refusal,
        )

    def decode_readings(self, constraint: Constraint, is_among_words: bool) -> list[Reading]:
        return [
            reading
            if not reading.accepted or self._is_intact(reading)
            else add_evidence(reading, Evidence.UNREADABLE)
            for reading in self._line.decode_readings(constraint, is_among_words)
        ]

    @cached_property
    def _verifier_line(self) -> CascadeLine | None:
        return self._verifier.recognize(self._location, self._rotation)

    def _is_intact(self, reading: Reading) -> bool:
        if not (line := self._verifier_line) or not (box := reading.box):
            return False
        text = reading.candidates[0].text
        if any(_confirms_text(number, text, *_FIRST_PASS_LIMITS) for number in self._iter_numbers(line, box)):
            return True
        line.refine()
        return any(
            _confirms_text(number, text, *_SECOND_PASS_LIMITS) for number in self._iter_numbers(line, box)
        )

    def _iter_numbers(self, line: CascadeLine, box: Box) -> Iterator[Transcript]:
        """Yield the verifier's numbers that overlap `box` horizontally."""
        for number in transcribe_numbers(line.views, Constraint()):
            region = line.views[0].transform.map_to_source(*get_bounds(number.tokens))
            x, _, width, _, _ = region.get_box(self._location.image.shape[::-1])
            if max(x, box.x) < min(x + width, box.x + box.width):
                yield number


def _confirms_text(number: Transcript, text: str, max_unreadable: float, min_fraction: float) -> bool:
    """Only the format is compared, because the first model tells the digits apart better."""
    expected = _get_format(text)
    formats = [(_get_format(insert_spaces(other, number.tokens)), p) for other, p in number.hypotheses]
    total_mass = sum(p for _, p in formats)
    return (
        number.unreadable_probability <= max_unreadable
        and sum(p for other, p in formats if other == expected) > min_fraction * total_mass
        and sum(p for other, p in formats if len(other) > len(expected)) <= _MAX_LONGER_FRACTION * total_mass
    )


def _get_format(text: str) -> str:
    """Only in a fraction does a space change the value, as in "46 1/4"."""
    text = text if text.count("/") == 1 else text.replace(" ", "")
    return re.sub(r"\d", "9", text.replace(",", ".").lstrip("-"))
