"""From logits to probabilities, and from hypotheses to calibrated candidates under a constraint."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tinysight.constraints import Constraint
from tinysight.core.calibration import Calibration
from tinysight.core.results import MAX_CANDIDATES, Candidate
from tinysight.core.types import FloatArray
from tinysight.decoding.decision import Scores

Hypotheses = Sequence[tuple[str, float]]
"""Texts with their uncalibrated probabilities, best first."""

# A constraint is a prior, not a filter, because real text can be absent from a lexicon. It rescores close
# hypotheses, but cannot overturn a clear one.
_EXCLUDED_TEXT_PRIOR = 0.002
MIN_RESCORING_RATIO = 0.04  # Relative to the top hypothesis's probability.
# A check digit rejects nine texts for each that it accepts, so this prior expects 5 % of codes to be invalid.
_INVALID_TEXT_PRIOR = 0.006
MIN_PASS_RATE = 0.1  # That of a check digit, and about that of a format among letters and punctuation.


def softmax(logits: FloatArray) -> NDArray[np.float64]:
    """Return the softmax over the last axis, in float64, since confident readings are all very close to 1."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def score_hypotheses(
    hypotheses: Hypotheses,
    unknown_probability: float,
    constraint: Constraint,
    calibration: Calibration,
    pattern_pass_rate: float | None = None,
) -> Scores:
    """Rescore hypotheses under a constraint, and calibrate the best of them.

    Args:
        hypotheses: At least one text with its probability, best first.
        unknown_probability: The probability that the input is none of the labels.
        constraint: The pattern, the lexicon and the validator.
        calibration: The model's Platt scaling.
        pattern_pass_rate: The `min_pass_rate` of `estimate_pruned_mass` under a pattern alone. If None, a
            pattern excludes every pruned text.

    Returns:
        The input of `decide_scores`. If no likely hypothesis matches, the candidates are unconstrained.
    """
    satisfies_constraint = True
    if constraint:
        matching = [hypothesis for hypothesis in hypotheses if constraint.matches(hypothesis[0])]
        if matching and matching[0][1] >= MIN_RESCORING_RATIO * hypotheses[0][1]:
            matching_mass = sum(probability for _, probability in matching)
            excluded_mass = max(0.0, 1 - matching_mass - unknown_probability)
            prior, pass_rate, pruned_mass = _EXCLUDED_TEXT_PRIOR, pattern_pass_rate, 0.0
            if constraint.lexicon is not None:
                pass_rate = None
            elif constraint.validator is not None:
                prior, pass_rate = _INVALID_TEXT_PRIOR, MIN_PASS_RATE
            if pass_rate is not None:
                pruned_mass = estimate_pruned_mass(hypotheses, len(matching), unknown_probability, pass_rate)
            competing_mass = pruned_mass + prior * (excluded_mass - pruned_mass)
            total = matching_mass + unknown_probability + competing_mass
            hypotheses = [(text, probability / total) for text, probability in matching]
        else:
            satisfies_constraint = False
    best_text, best_probability = hypotheses[0]
    confidence = calibration.compute_confidence(best_probability)
    residual_scale = (1 - confidence) / max(1 - best_probability, 1e-7)
    alternatives = (
        Candidate(text, min(confidence, probability * residual_scale))
        for text, probability in hypotheses[1:MAX_CANDIDATES]
    )
    candidates = (Candidate(best_text, confidence), *alternatives)
    return Scores(candidates, unknown_probability, satisfies_constraint)


def estimate_pruned_mass(
    hypotheses: Hypotheses, match_count: int, unknown_probability: float, min_pass_rate: float = MIN_PASS_RATE
) -> float:
    """Return the probability of the texts that the search pruned, but that a constraint would accept.

    They were never tested, so they are assumed to pass as often as the listed alternatives do.

    Args:
        hypotheses: All that the search kept.
        match_count: How many of them satisfy the constraint.
        unknown_probability: The probability that the input is none of the labels.
        min_pass_rate: A lower bound on the fraction that passes.
    """
    pruned_mass = max(0.0, 1 - sum(probability for _, probability in hypotheses) - unknown_probability)
    return pruned_mass * max(min_pass_rate, (match_count - 1) / max(len(hypotheses) - 1, 1))
