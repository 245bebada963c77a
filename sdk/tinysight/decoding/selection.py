"""Select one reading from several: of different scripts, rotations, or regions of a frame."""

from __future__ import annotations

from collections.abc import Sequence

from tinysight.core.results import MAX_CANDIDATES, Candidate, Reading
from tinysight.decoding.decision import Evidence, decide, has_reason_of, is_plausible
from tinysight.text.normalization import normalize_text


def select_best_reading(readings: Sequence[Reading]) -> Reading:
    """Return the best of one or more readings, refused as ambiguous if a plausible one has another text."""
    if len(readings) == 1:
        return readings[0]
    best = max(readings, key=_get_sort_key)
    if not is_plausible(best):
        return best
    competitors: dict[str, Candidate] = {}
    for reading in sorted(filter(is_plausible, readings), key=lambda reading: -reading.confidence):
        competitors.setdefault(normalize_text(reading.candidates[0].text), reading.candidates[0])
    if len(competitors) == 1:
        return best
    total = sum(confidence for _, confidence in competitors.values())
    candidates = [Candidate(text, confidence / total) for text, confidence in competitors.values()]
    return decide(candidates[:MAX_CANDIDATES], best.box, Evidence.CONFLICTING_READINGS)


def may_be_competitor(other: Reading, best: Reading) -> bool:
    """Return whether `other` is another text that is uncertain, or too damaged to have any confidence."""
    text = normalize_text(other.candidates[0].text)
    is_substantial = len(text) > 2 or (len(text) == 2 and other.confidence > 0.15)
    return (
        has_reason_of(other, Evidence.LOW_CONFIDENCE)
        and is_substantial
        and text != normalize_text(best.candidates[0].text)
    )


def _get_sort_key(reading: Reading) -> tuple[bool, bool, bool, float]:
    # One improbable character is usually part of a word or a stamp, and must not give the image its reason.
    is_fragment = reading.confidence < 0.5 and all(len(text) < 2 for text, _ in reading.candidates[:1])
    return (
        is_plausible(reading),
        reading.accepted,
        not (is_fragment or has_reason_of(reading, Evidence.CONSTRAINT_MISMATCH)),
        reading.confidence,
    )
