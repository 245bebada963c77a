"""Aggregates a track's observations into one reading: votes on each text region, then selects the best.

This module gathers evidence; `decoding.decision` accepts or refuses it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median_low
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tinysight.core.results import MAX_CANDIDATES, Candidate, Reading
from tinysight.core.truncation import is_truncated
from tinysight.core.types import ImageArray
from tinysight.decoding.decision import (
    Evidence,
    add_evidence,
    decide_vote,
    get_fixed_reason,
    has_reason_of,
)
from tinysight.decoding.selection import may_be_competitor, select_best_reading
from tinysight.text.normalization import normalize_text
from tinysight.tracking.boxes import (
    Bounds,
    Vector,
    compute_border_distances,
    compute_intersection_area,
    crop_image,
    get_height,
    translate_box,
)
from tinysight.tracking.detections import Contour, TextInstance

MAX_MISSED_FRAMES = 2
"""The number of dropped, blurred or misread frames that a track tolerates."""

_MIN_RELATIVE_SHARPNESS = 0.75  # Relative to the sharpest frames of the same text region.
_MAX_MARGIN_FRACTION = 0.12  # Of the frame's width.


class Observation(NamedTuple):
    """What a track retains of one `Detection`. `displacement` is relative to the track's first frame."""

    frame_index: int
    displacement: Vector
    instances: Sequence[TextInstance]
    thumbnail: ImageArray
    frame_size: Vector
    border_contacts: NDArray[np.bool_]
    contour: Contour | None


TextRegion = dict[int, TextInstance]
"""The instances that were read at one position on an item, keyed by observation index."""


def aggregate_observations(
    observations: Sequence[Observation], threshold: float, truncation_margin: float
) -> tuple[Reading, list[str]] | None:
    """Compute an item's reading.

    Args:
        observations: The track's observations, in frame order.
        threshold: The minimum confidence to accept.
        truncation_margin: The empty margin, in text heights, that must be seen beyond each end of the text.

    Returns:
        The reading and all the texts that were read in its region, or None if the item has no text.
    """
    results = [
        (reading, [instance.text for instance in region.values()])
        for region in _group_into_regions(observations)
        if (reading := _aggregate_region(region, observations, threshold, truncation_margin)) is not None
    ]
    if not results:
        return None
    # Text that is only briefly visible at the frame border may belong to the next item.
    eligible = [
        reading
        for reading, texts in results
        if not has_reason_of(reading, Evidence.TRUNCATED_LINE) or 2 * len(texts) > len(observations)
    ]
    selected = select_best_reading(eligible or [reading for reading, _ in results])
    texts = next(texts for reading, texts in results if reading.box is selected.box)
    # A competitor in only a few of the frames that show the selected text is clutter.
    if any(may_be_competitor(other, selected) and 2 * len(seen) > len(texts) for other, seen in results):
        selected = add_evidence(selected, Evidence.POSSIBLE_COMPETITOR)
    return selected, texts


def _group_into_regions(observations: Sequence[Observation]) -> list[TextRegion]:
    """Associate instances across observations: by equal text first, then by overlap."""
    regions: list[TextRegion] = []
    for index, observation in enumerate(observations):
        for instance in observation.instances:
            affinities = [
                (
                    any(instance.text == member.text for member in region.values()),
                    compute_intersection_area(instance.box, _predict_box(index, region, observations)),
                )
                if index not in region
                else (False, 0.0)
                for region in regions
            ]
            if any(map(any, affinities)):
                regions[affinities.index(max(affinities))][index] = instance
            else:
                regions.append({index: instance})
    return regions


def _predict_box(index: int, region: TextRegion, observations: Sequence[Observation]) -> Bounds:
    """Return the box of `region` in observation `index`, from the nearest one in which it was read."""
    nearest_index = min(region, key=lambda member_index: abs(member_index - index))
    shift = observations[index].displacement - observations[nearest_index].displacement
    return translate_box(region[nearest_index].box, shift)


def _aggregate_region(
    region: TextRegion, observations: Sequence[Observation], threshold: float, truncation_margin: float
) -> Reading | None:
    """Vote among the sharp, complete instances of `region`. Return None if it is a false positive."""
    complete = _select_complete_instances(region, observations, truncation_margin)
    sharpness = {}
    for index, observation in enumerate(observations):
        box = _predict_box(index, complete or region, observations)
        thumbnail, frame_size = observation.thumbnail, observation.frame_size
        if index in complete or (
            index not in region and compute_border_distances(box, frame_size).min() >= 0
        ):
            sharpness[index] = _measure_sharpness(crop_image(thumbnail, box * len(thumbnail) / frame_size[1]))
    # Frames are selected by sharpness, never by their readings, which would bias the vote.
    ranked_sharpness = sorted((sharpness[index] for index in complete), reverse=True) or [0.0]
    min_sharpness = (
        _MIN_RELATIVE_SHARPNESS * ranked_sharpness[min(MAX_MISSED_FRAMES, len(ranked_sharpness) // 2)]
    )
    sharp_indices = [index for index, value in sharpness.items() if value >= min_sharpness]
    readings = [complete[index].reading for index in sharp_indices if index in complete]
    if 3 * len(readings or region) < len(sharp_indices):
        return None  # Most of the sharp frames that show this region have no text in it.
    if not readings:
        longest = max(region.values(), key=lambda instance: len(instance.text))
        return add_evidence(longest.reading, Evidence.TRUNCATED_TRACK)
    return vote_on_readings(readings, threshold)


def _select_complete_instances(
    region: TextRegion, observations: Sequence[Observation], truncation_margin: float
) -> TextRegion:
    """Return the instances that show the entire text. Its two ends may be verified in different frames."""
    untruncated: TextRegion = {}
    verified_starts, verified_ends = set(), set()
    for index, instance in region.items():
        observation = observations[index]
        left, top, right, bottom = instance.box.tolist()
        box, frame_size = (left, top, right - left, bottom - top), observation.frame_size.tolist()
        margin = min(truncation_margin * get_height(instance.box), _MAX_MARGIN_FRACTION * frame_size[0])
        # A side on which the sheet ends inside the frame needs no margin.
        margins = np.where(observation.border_contacts, margin, -np.inf)
        if instance.is_truncated or is_truncated(box, frame_size, (margins / 10).tolist()):
            continue
        untruncated[index] = instance
        if not is_truncated(box, frame_size, (margins[0], -np.inf, -np.inf, -np.inf)):
            verified_starts.add(instance.text)
        if not is_truncated(box, frame_size, (-np.inf, -np.inf, margins[2], -np.inf)):
            verified_ends.add(instance.text)
    verified_texts = verified_starts & verified_ends
    return {index: instance for index, instance in untruncated.items() if instance.text in verified_texts}


def _measure_sharpness(patch: ImageArray) -> float:
    """Return the geometric mean of the two RMS gradients, which blur in any direction lowers."""
    if min(patch.shape) < 2:
        return 0.0
    horizontal, vertical = cv2.norm(patch[:, 1:], patch[:, :-1]), cv2.norm(patch[1:], patch[:-1])
    return float((horizontal * vertical / patch.size) ** 0.5)


def vote_on_readings(readings: Sequence[Reading], threshold: float) -> Reading:
    """Combine the readings of one text or face in several frames.

    The frames are correlated, so confidences are averaged, and repeats never raise them. Most of `readings`
    must be accepted for the result to be.

    Args:
        readings: At least one reading; all have candidates.
        threshold: The minimum confidence to accept.

    Returns:
        A reading whose confidence, if a majority agrees, is at most the median of the frames.
    """
    reason_counts = Counter(map(get_fixed_reason, readings))
    majority_reason = max(reason_counts, key=lambda reason: (reason_counts[reason], reason is not None))
    voters = [reading for reading in readings if get_fixed_reason(reading) == majority_reason]
    votes_by_text: dict[str, list[Candidate]] = {}
    for reading in voters:
        best_by_text = {
            normalize_text(candidate.text): candidate for candidate in reversed(reading.candidates)
        }
        for text, candidate in best_by_text.items():
            votes_by_text.setdefault(text, []).append(candidate)
    candidates = [_pool_votes(votes, len(readings), threshold) for votes in votes_by_text.values()]
    candidates.sort(key=lambda candidate: -candidate.confidence)
    # A frame can be uncertain despite a high confidence, as when a number adjoins a word.
    is_majority_accepted = 2 * sum(reading.accepted for reading in voters) > len(readings)
    box = voters[len(voters) // 2].box
    return decide_vote(
        tuple(candidates[:MAX_CANDIDATES]), box, threshold, majority_reason, is_majority_accepted
    )


def _pool_votes(votes: Sequence[Candidate], frame_count: int, threshold: float) -> Candidate:
    """Return a text with its mean confidence over `frame_count` frames; a frame without it counts as 0."""
    confidences = sorted([0.0] * (frame_count - len(votes)) + [vote.confidence for vote in votes])
    median = median_low(confidences)
    # Outlier frames lower the confidence, but cannot take it below the threshold on their own.
    for index in range(min(MAX_MISSED_FRAMES, frame_count // 3)):
        confidences[index] = max(confidences[index], min(threshold, median))
    text = Counter(vote.text for vote in votes).most_common(1)[0][0]
    mean = fmean(confidences)
    return Candidate(text, min(mean, median) if 2 * len(votes) > frame_count else mean)
