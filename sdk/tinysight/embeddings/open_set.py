"""Open-set matching: the probability that an impostor would score as high as the query against any identity.

A fixed threshold does not survive a change of camera, which raises all scores. The card's impostor mean is
therefore only a lower bound. The query's scores against the other identities (the cohort) estimate the
impostor mean, and the identities' pairwise scores estimate its standard deviation. Both are floored at the
card's. With few identities, the mean is the card's plus a wide margin.

The score that a query needs rises with the number of identities, and an embedder that cannot separate them
refuses every query.

This module returns evidence; `decoding.decision.decide_match` accepts or refuses it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist, fmean, median_low
from typing import NamedTuple

import numpy as np

from tinysight.core.calibration import Calibration, ScoreStatistics
from tinysight.core.results import MAX_CANDIDATES, Candidate
from tinysight.core.types import FloatArray
from tinysight.embeddings.index import Neighbors, compute_fisher_z
from tinysight.errors import OptionError

DEFAULT_FALSE_ACCEPT_RATE = 0.01
MIN_FALSE_ACCEPT_RATE = 0.0001
TAIL_PROBABILITY = 0.003
"""The upper tail of the impostor scores at which `ScoreStatistics.tail_factor` is measured."""

# The prior on how far a change of camera raises the impostor mean, in impostor standard deviations.
_DOMAIN_SHIFT_MEAN, _DOMAIN_SHIFT_STD = 1.1, 2.0
# Product classes have a large impostor std, but a change of camera does not shift them proportionally.
_MAX_DOMAIN_SHIFT_SCALE = 0.14
# Impostor scores have the tails of Student's t distribution, because some identities do look alike.
_DEGREES_OF_FREEDOM = 32
_SMALL_SAMPLE_INFLATION = 0.7  # Of the card's impostor std, divided by the card's label count.
_PRIOR_PAIR_COUNT = 6  # The weight of the card's impostor std, in identity pairs.
# In standard deviations above the median. A higher score suggests a duplicate identity, not an impostor.
_MAX_COHORT_DEVIATION, _MAX_PAIRWISE_DEVIATION = 2, 4
_MAX_MATCH_COUNT = 4
_MIN_LINK_Z_SCORE, _MIN_CLUSTER_Z_SCORE = 2, 5  # Relative to the impostor distribution.
_COMPACT_DISTANCE_RATIO = 0.8  # Relative to the cohort's median intra-class distance.
_LOG_ODDS_PER_DEVIATION = 3  # Between two enrolled identities.
# Maps 1 - p-value to a confidence, assuming that half of the queries are impostors.
_PLATT_SCALING = Calibration(slope=0.8, offset=-1.6)


class OpenSetEvidence(NamedTuple):
    """The result of matching one query against a gallery.

    Attributes:
        candidates: The nearest identities with calibrated confidences, best first; empty if none is enrolled.
        known_probability: The calibrated probability that the query is of an enrolled identity.
        match_count: The number of identities that score significantly above an impostor.
    """

    candidates: tuple[Candidate, ...]
    known_probability: float
    match_count: int


def compute_match_threshold(max_error: float | None = None) -> float:
    """Return the confidence threshold that targets a false accept rate of `max_error` (default 0.01).

    Raises:
        OptionError: `max_error` is not a number from `MIN_FALSE_ACCEPT_RATE` to 0.5.
    """
    max_error = DEFAULT_FALSE_ACCEPT_RATE if max_error is None else max_error
    if not isinstance(max_error, int | float) or not MIN_FALSE_ACCEPT_RATE <= max_error <= 0.5:
        raise OptionError(
            f"max_error={max_error!r} is not a false accept rate that a gallery supports. "
            f"Pass a value from {MIN_FALSE_ACCEPT_RATE:g} to 0.5, such as 0.01 for 1 %."
        )
    return _PLATT_SCALING.compute_confidence(1 - max_error)


def score_open_set(neighbors: Neighbors, statistics: ScoreStatistics) -> OpenSetEvidence:
    """Convert a query's nearest identities to calibrated candidates.

    Args:
        neighbors: The result of `EmbeddingIndex.search`.
        statistics: The score statistics from the embedder's card.

    Returns:
        The evidence. If several identities match, they share the confidence equally.
    """
    names, scores = neighbors.names[:MAX_CANDIDATES], neighbors.scores[:MAX_CANDIDATES]
    if not names:
        return OpenSetEvidence((), 0.0, 0)
    impostors = _ImpostorModel(neighbors, statistics)
    match_count = impostors.count_matches()
    known_probability = _PLATT_SCALING.compute_confidence(1 - impostors.compute_p_value(0))
    if match_count > 1:
        confidences = [1 / match_count if rank < match_count else 0.0 for rank in range(len(names))]
    else:
        weights = [
            math.exp(_LOG_ODDS_PER_DEVIATION * (score - scores[0]) / impostors.std) for score in scores
        ]
        confidences = [known_probability * weight / sum(weights) for weight in weights]
    return OpenSetEvidence(tuple(map(Candidate, names, confidences)), known_probability, match_count)


def find_matching_identity(neighbors: Neighbors, statistics: ScoreStatistics) -> str | None:
    """Return the nearest identity if any scores significantly above an impostor, or else None."""
    has_match = neighbors.names and _ImpostorModel(neighbors, statistics).count_matches()
    return neighbors.names[0] if has_match else None


def find_outliers(enrolled: FloatArray, new: FloatArray, statistics: ScoreStatistics) -> list[int]:
    """Find new embeddings that may be of another person, who would then be accepted under this identity.

    Args:
        enrolled: The embeddings that the identity already has; may be empty.
        new: The embeddings to enroll.
        statistics: The score statistics from the embedder's card.

    Returns:
        The indices in `new` that single-linkage clustering does not connect to `enrolled`, or, if that is
        empty, to the largest cluster.
    """
    embeddings = np.concatenate((enrolled, new))
    z_scores = (
        compute_fisher_z(embeddings @ embeddings.T) - statistics.impostor_mean
    ) / statistics.impostor_std
    connected = (z_scores > _MIN_LINK_Z_SCORE).astype(np.float32)
    for _ in range(len(embeddings).bit_length()):  # Transitive closure by repeated squaring.
        connected = np.minimum(connected @ connected, 1)
    seed_indices = range(len(enrolled)) or [int(connected.sum(axis=1).argmax())]
    in_cluster = connected[list(seed_indices)].sum(axis=0) > 0
    cluster_z_scores = z_scores[in_cluster][:, in_cluster][~np.eye(in_cluster.sum(), dtype=bool)]
    # If the cluster itself is not compact, lying outside it is no evidence.
    if len(cluster_z_scores) and cluster_z_scores.mean() > _MIN_CLUSTER_Z_SCORE:
        return np.flatnonzero(~in_cluster[len(enrolled) :]).tolist()
    return []


def compute_tail_quantile(tail_probability: float) -> float:
    """Return the standardized impostor score that is exceeded with `tail_probability`."""
    z = -NormalDist().inv_cdf(tail_probability)
    return math.copysign(math.sqrt(_DEGREES_OF_FREEDOM * math.expm1(z * z / _DEGREES_OF_FREEDOM)), z)


def _compute_tail_probability(quantile: float) -> float:
    """The inverse of `compute_tail_quantile`."""
    z = math.copysign(
        math.sqrt(_DEGREES_OF_FREEDOM * math.log1p(quantile**2 / _DEGREES_OF_FREEDOM)), quantile
    )
    return math.erfc(z / math.sqrt(2)) / 2


class _ImpostorModel:
    """The impostor score distribution under the conditions of one query."""

    def __init__(self, neighbors: Neighbors, statistics: ScoreStatistics) -> None:
        self._scores, self._identity_count = neighbors.scores, neighbors.identity_count
        self._intra_class_cosines = neighbors.intra_class_cosines
        self._min_mean, self._genuine_median = statistics.impostor_mean, statistics.genuine_median
        self._prior_std = statistics.impostor_std * (1 + _SMALL_SAMPLE_INFLATION / statistics.label_count)
        pairwise_std = _estimate_pairwise_std(neighbors.pairwise_scores, self._prior_std)
        self.std = statistics.tail_factor * max(self._prior_std, pairwise_std)

    def count_matches(self) -> int:
        """Return how many top-ranked identities score significantly above all lower-ranked ones."""
        ranks = range(min(_MAX_MATCH_COUNT, len(self._scores)))
        return max(
            (rank + 1 for rank in ranks if self.compute_p_value(rank) <= DEFAULT_FALSE_ACCEPT_RATE), default=0
        )

    def compute_p_value(self, rank: int) -> float:
        """Return the probability that an impostor reaches the score at `rank`, ignoring higher ranks."""
        p_value = self._compute_cohort_p_value(rank, self._scores[rank + 1 :], self._identity_count - rank)
        if self._is_unusually_compact(rank):
            return max(p_value, self._compute_cohort_p_value(rank, [], 1))
        return p_value

    def _is_unusually_compact(self, rank: int) -> bool:
        """Return whether an identity is far more compact than the cohort, as if enrolled by another camera.

        The cohort then does not predict its impostor scores, so it must also be significant without one.
        """
        cohort_cosines = self._intra_class_cosines[rank + 1 :]
        distance = 1 - self._intra_class_cosines[rank]
        return bool(cohort_cosines) and distance < _COMPACT_DISTANCE_RATIO * (1 - median_low(cohort_cosines))

    def _compute_cohort_p_value(
        self, rank: int, cohort_scores: Sequence[float], identity_count: int
    ) -> float:
        shift_scale = min(self._prior_std, _MAX_DOMAIN_SHIFT_SCALE)
        mean = self._estimate_prior_mean(rank) + _DOMAIN_SHIFT_MEAN * shift_scale
        mean_variance = (_DOMAIN_SHIFT_STD * shift_scale) ** 2
        if cohort_scores:
            # Each cohort score, minus its expected order statistic, is an estimate of the mean.
            order_statistics = _compute_order_statistics(identity_count - 1, len(cohort_scores))
            estimates = [
                score - self.std * quantile
                for score, quantile in zip(cohort_scores, order_statistics, strict=True)
            ]
            max_estimate = median_low(estimates) + _MAX_COHORT_DEVIATION * self.std
            residual = fmean(min(estimate, max_estimate) for estimate in estimates) - mean
            mean_variance = max(mean_variance, residual**2)
            gain = mean_variance / (mean_variance + self.std**2 / len(cohort_scores))
            mean += gain * residual
            mean_variance *= 1 - gain
        quantile = (self._scores[rank] - max(mean, self._min_mean)) / math.sqrt(self.std**2 + mean_variance)
        return 1 - (1 - _compute_tail_probability(quantile)) ** identity_count

    def _estimate_prior_mean(self, rank: int) -> float:
        """Return the card's impostor mean, with distances shrunk like this identity's intra-class distance.

        With one identity enrolled, that is the only evidence about the camera.
        """
        genuine_distance = max(1 - math.tanh(self._genuine_median), 1e-4)
        shrinkage = max(1 - self._intra_class_cosines[rank], 1e-4) / genuine_distance
        return (
            math.atanh(1 - shrinkage * (1 - math.tanh(self._min_mean))) if shrinkage < 1 else self._min_mean
        )


@lru_cache(maxsize=32)
def _compute_order_statistics(sample_count: int, top_count: int) -> Sequence[float]:
    """Return the expected `top_count` highest of `sample_count` standardized scores, by Blom's formula."""
    return [compute_tail_quantile((rank + 0.625) / (sample_count + 0.25)) for rank in range(top_count)]


def _estimate_pairwise_std(pairwise_scores: FloatArray, prior_std: float) -> float:
    """Return the standard deviation of the scores between identities, shrunk toward `prior_std`."""
    identity_count = len(pairwise_scores)
    if identity_count < 3:
        return prior_std
    scores = np.sort(pairwise_scores[~np.eye(identity_count, dtype=bool)])
    deviations = scores - scores[(len(scores) - 1) // 2]
    variance = float(np.mean(deviations[deviations < _MAX_PAIRWISE_DEVIATION * prior_std] ** 2))
    pair_count = len(scores) / 2 - 1
    return math.sqrt(
        (_PRIOR_PAIR_COUNT * prior_std**2 + pair_count * variance) / (_PRIOR_PAIR_COUNT + pair_count)
    )
