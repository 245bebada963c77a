"""The accept decision. Stages report evidence, and only this module turns it into a reading's reason."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple, Protocol

from tinysight.core.results import MAX_CANDIDATES, Box, Candidate, CharacterLocator, Reading, Reason


class Evidence(Enum):
    """A ground for refusal, as (rank, reason). Of all that apply, the lowest rank gives the reason.

    A reading without any evidence is accepted.
    """

    OVERLAPPING_SHEETS = 0, "double feed"
    """A tracked item is two or more sheets that overlap."""
    TRUNCATED_TRACK = 1, "cut off"
    """No frame of a track shows the whole text."""
    NO_DETECTION = 2, "blank"
    """Nothing was detected."""
    UPSIDE_DOWN = 3, "upside down"
    """The line's orientation is not among `rotations`."""
    NO_TEXT = 4, "unknown"
    """Something was detected, but none of it is text in the model's alphabet."""
    MULTIPLE_DETECTIONS = 5, "ambiguous"
    """One face was expected, and there are several of similar size."""
    TRUNCATED_LINE = 6, "cut off"
    """The text may continue beyond the image border."""
    OUT_OF_DISTRIBUTION = 7, "unknown"
    """The input is probably none of the labels, or none of the enrolled identities."""
    TRUNCATED_GLYPH = 8, "cut off"
    """A glyph or word touches the image border. It ranks lower, since background clutter does so too."""
    CONSTRAINT_MISMATCH = 9, "no match"
    """No likely hypothesis satisfies the pattern and the lexicon."""
    CONFLICTING_READINGS = 10, "ambiguous"
    """Several different texts or identities are each plausible."""
    LOW_CONFIDENCE = 11, "uncertain"
    """The confidence is below the threshold."""
    ADJOINS_WORD = 12, "uncertain"
    """A number runs into other text, and so may be part of a word or incomplete."""
    UNREADABLE = 13, "uncertain"
    """Part of the text is covered or cancelled."""
    SHORT_TRACK = 14, "uncertain"
    """A face was seen in too few frames."""
    POSSIBLE_COMPETITOR = 15, "ambiguous"
    """Another number in the image is uncertain or was not read, and may be the requested one."""
    EXCLUDED_IDENTITY = 16, "no match"
    """The constraint excludes the matched identity."""

    def __init__(self, rank: int, reason: Reason) -> None:
        self.rank, self.reason = rank, reason


# A reading keeps only its reason, which later evidence must outrank as if it had come from these.
_RANK_BY_REASON = {
    evidence.reason: evidence.rank
    for evidence in (
        Evidence.OVERLAPPING_SHEETS,
        Evidence.NO_DETECTION,
        Evidence.UPSIDE_DOWN,
        Evidence.TRUNCATED_LINE,
        Evidence.OUT_OF_DISTRIBUTION,
        Evidence.CONSTRAINT_MISMATCH,
        Evidence.CONFLICTING_READINGS,
        Evidence.LOW_CONFIDENCE,
    )
}

BLANK_READING = Reading(reason=Evidence.NO_DETECTION.reason)


class Scores(NamedTuple):
    """What a classifier or a line decoder reports about one input.

    Attributes:
        candidates: At least one text with its calibrated confidence, best first.
        unknown_probability: The probability that the input is none of the labels.
        satisfies_constraint: Whether the candidates match the constraint, if there is one.
    """

    candidates: tuple[Candidate, ...]
    unknown_probability: float
    satisfies_constraint: bool


class OpenSetMatch(Protocol):
    """What a gallery search reports about one embedding."""

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The nearest identities, best first; none if the gallery is empty."""

    @property
    def known_probability(self) -> float:
        """The probability that the embedding belongs to any enrolled identity."""

    @property
    def match_count(self) -> int:
        """The number of identities that score significantly above impostors."""


def decide(
    candidates: Sequence[Candidate],
    box: Box | None,
    *evidence: Evidence,
    locate_characters: CharacterLocator = tuple,
) -> Reading:
    """Return a reading that is accepted if there is no `evidence`, or else refused for the first in rank."""
    reason = min(evidence, key=lambda ground: ground.rank).reason if evidence else None
    return Reading(tuple(candidates), reason, box, locate_characters)


def add_evidence(reading: Reading, evidence: Evidence) -> Reading:
    """Return `reading` refused for `evidence`, or unchanged if its own reason takes precedence."""
    if reading.reason is not None and _RANK_BY_REASON[reading.reason] <= evidence.rank:
        return reading
    return replace(reading, reason=evidence.reason)


def decide_scores(
    scores: Scores, threshold: float, box: Box, locate_characters: CharacterLocator = tuple
) -> Reading:
    """Accept or refuse the best candidate of a classifier or a line decoder."""
    evidence = []
    if scores.unknown_probability > 0.5:
        evidence.append(Evidence.OUT_OF_DISTRIBUTION)
    if not scores.satisfies_constraint:
        evidence.append(Evidence.CONSTRAINT_MISMATCH)
    if scores.candidates[0].confidence < threshold:
        evidence.append(Evidence.LOW_CONFIDENCE)
    return decide(scores.candidates, box, *evidence, locate_characters=locate_characters)


def decide_match(match: OpenSetMatch, threshold: float, box: Box) -> Reading:
    """Accept or refuse the nearest identity in a gallery."""
    if not match.candidates:
        return decide((), box, Evidence.OUT_OF_DISTRIBUTION)
    if match.match_count > 1:
        return decide(match.candidates, box, Evidence.CONFLICTING_READINGS)
    if match.candidates[0].confidence < threshold:
        evidence = Evidence.LOW_CONFIDENCE if match.known_probability > 0.5 else Evidence.OUT_OF_DISTRIBUTION
        return decide(match.candidates, box, evidence)
    return decide(match.candidates, box)


def decide_vote(
    candidates: Sequence[Candidate],
    box: Box | None,
    threshold: float,
    majority_reason: Reason | None,
    is_majority_accepted: bool,
) -> Reading:
    """Accept or refuse the result of a vote among the frames of a track.

    Args:
        candidates: The texts with their pooled confidences, best first.
        box: The box to report.
        threshold: The minimum pooled confidence.
        majority_reason: The most frequent `get_fixed_reason` among the frames.
        is_majority_accepted: Whether more than half of the frames were accepted. A frame can be uncertain
            despite a high confidence, as with `Evidence.ADJOINS_WORD`.
    """
    reading = Reading(tuple(candidates[:MAX_CANDIDATES]), majority_reason, box)
    if candidates[0].confidence >= threshold and is_majority_accepted:
        return reading
    return add_evidence(reading, Evidence.LOW_CONFIDENCE)


def depends_on_threshold(reading: Reading) -> bool:
    """Return whether `reading` is accepted or only uncertain, so that it belongs on a read-rate curve."""
    return get_fixed_reason(reading) is None


def get_fixed_reason(reading: Reading) -> Reason | None:
    """Return the reason that refuses `reading` at every threshold, if it has one."""
    return None if reading.reason == Evidence.LOW_CONFIDENCE.reason else reading.reason


def has_reason_of(reading: Reading, *evidence: Evidence) -> bool:
    """Return whether the reason of `reading` is that of any of `evidence`. Several grounds share a reason."""
    return reading.reason is not None and any(reading.reason == ground.reason for ground in evidence)


def is_plausible(reading: Reading) -> bool:
    """Return whether `reading` matches the constraint and is probably correct, even if it is refused."""
    return reading.confidence >= 0.5 and (
        reading.accepted or has_reason_of(reading, Evidence.LOW_CONFIDENCE, Evidence.CONFLICTING_READINGS)
    )
