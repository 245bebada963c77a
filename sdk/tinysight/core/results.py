"""The result types that a reader returns."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

Reason = Literal[
    "blank", "unknown", "uncertain", "no match", "ambiguous", "upside down", "cut off", "double feed"
]
MAX_CANDIDATES = 3


class Candidate(NamedTuple):
    """One possible text, and the calibrated probability that it is correct."""

    text: str
    confidence: float


class Box(NamedTuple):
    """An axis-aligned rectangle in the caller's pixels; `x` and `y` are its top left corner.

    `angle` is the counterclockwise rotation of the text inside, in degrees: 0 is upright and 180 is
    upside down.
    """

    x: int
    y: int
    width: int
    height: int
    angle: float = 0.0


class Character(NamedTuple):
    """One character of a line's best candidate, the probability that it is correct, and its box."""

    text: str
    confidence: float
    box: Box


class AddressLine(NamedTuple):
    """One line of an address. Its text is a best guess for display, and has no confidence."""

    text: str
    box: Box


class Address(NamedTuple):
    """The block of a mail piece that was selected as the destination, and its lines from top to bottom."""

    box: Box
    lines: tuple[AddressLine, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the address as JSON-serializable values."""
        lines = [{"text": text, "box": box._asdict()} for text, box in self.lines]
        return {"box": self.box._asdict(), "lines": lines}


CharacterLocator = Callable[[], tuple[Character, ...]]


@dataclass(frozen=True, slots=True)
class Reading:
    """An accepted text, or the reason for its refusal.

    Attributes:
        candidates: Possible texts, best first. A refused reading has them too, unless it is blank.
        reason: Why the reading was refused, or None if it was accepted.
        box: The bounding box of what was read, or None if nothing was detected.
        locate_characters: Computes `characters`, which most callers never need.
        model_id: The `Reader.model_id` at the time of the reading. Comparisons ignore it.
        address: From an `AddressReader`, the destination's block, if one was selected.
    """

    candidates: tuple[Candidate, ...] = ()
    reason: Reason | None = None
    box: Box | None = None
    locate_characters: CharacterLocator = field(default=tuple, repr=False, compare=False)
    model_id: str | None = field(default=None, compare=False)
    address: Address | None = None

    @property
    def accepted(self) -> bool:
        return self.reason is None

    @property
    def text(self) -> str | None:
        """The text in NFC and logical order; None if refused, so that no candidate is used by accident."""
        return self.candidates[0].text if self.reason is None else None

    @property
    def digits(self) -> str | None:
        """A number's digits in ASCII, without separators; None if refused or if there are none."""
        return extract_ascii_digits(self.text or "") or None

    @property
    def confidence(self) -> float:
        """The calibrated probability, from 0 to 1, that the best candidate is correct."""
        return self.candidates[0].confidence if self.candidates else 0.0

    @property
    def angle(self) -> float | None:
        """The rotation of the text; see `Box`."""
        return self.box.angle if self.box else None

    @property
    def characters(self) -> tuple[Character, ...]:
        """Each character of the best candidate, spaces included; empty unless the model locates them."""
        return self.locate_characters()

    def to_dict(self) -> dict[str, Any]:
        """Return the reading as JSON-serializable values."""
        return {
            "text": self.text,
            "digits": self.digits,
            "accepted": self.accepted,
            "confidence": round(self.confidence, 4),
            "reason": self.reason,
            "candidates": [
                {"text": text, "confidence": round(confidence, 4)} for text, confidence in self.candidates
            ],
            "box": self.box._asdict() if self.box else None,
            "characters": [
                {"text": text, "confidence": round(confidence, 4), "box": box._asdict()}
                for text, confidence, box in self.characters
            ],
            "model_id": self.model_id,
            **({"address": self.address.to_dict()} if self.address else {}),
        }

    def __bool__(self) -> bool:
        """Return `accepted`, so that `if reading:` never passes a refusal."""
        return self.reason is None

    def __repr__(self) -> str:
        outcome = repr(self.text) if self.accepted else f"refused: {self.reason}"
        return f"Reading({outcome}, confidence={self.confidence:.3f})"


def map_reading_boxes(reading: Reading, map_box: Callable[[Box], Box]) -> Reading:
    """Return `reading` in other coordinates. Its characters stay lazy, and picklable if `map_box` is."""
    if reading.box is None:
        return reading
    locate_characters = partial(_locate_mapped_characters, reading, map_box)
    return replace(reading, box=map_box(reading.box), locate_characters=locate_characters)


def _locate_mapped_characters(reading: Reading, map_box: Callable[[Box], Box]) -> tuple[Character, ...]:
    return tuple(character._replace(box=map_box(character.box)) for character in reading.characters)


def extract_ascii_digits(text: str) -> str:
    """Return the decimal digits of `text`, in any script, as ASCII."""
    return "".join(str(unicodedata.decimal(char)) for char in text if char.isdecimal())
