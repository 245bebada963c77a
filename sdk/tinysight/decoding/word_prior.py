"""A language model that ranks the spellings of a doubtful word: word frequencies and character n-grams."""

from __future__ import annotations

import math
import re
from functools import cached_property

import numpy as np

from tinysight.core.types import FloatArray
from tinysight.decoding.confidence import Hypotheses

PRIOR_BEAM_SCALE = 4
"""Of the search whose hypotheses are ranked."""

_MAX_DOUBTFUL_PROBABILITY = 0.8
_ORDER, _SYMBOL_COUNT = 4, 27  # The letters, and a word boundary.
_BACKOFF_WEIGHT = 2  # Witten-Bell smoothing, per distinct continuation.
# The log prior's terms. A letter's bonus offsets its mean n-gram cost, which would favor dropping letters.
_NGRAM_WEIGHT, _LETTER_BONUS, _NON_LETTER_COST = 0.3, 2.5, 1.0
_LISTED_BONUS, _RANK_WEIGHT, _RANK_OFFSET = 1.0, 0.3, 10
_ENCLOSING_PUNCTUATION = ".,:;!?()\"'"


class WordPrior:
    """`word_list` has lowercase ASCII words, most frequent first. The tables are built on first use."""

    def __init__(self, word_list: bytes) -> None:
        self._word_list = word_list

    @staticmethod
    def applies_to(hypotheses: Hypotheses) -> bool:
        """Return whether the best text is doubtful, and is a word and not a code."""
        text, probability = hypotheses[0]
        is_word = 2 * sum(map(str.isalpha, text)) > len(text) and sum(map(str.isdecimal, text)) < 2
        return is_word and probability < _MAX_DOUBTFUL_PROBABILITY

    def rank_hypotheses(self, hypotheses: Hypotheses) -> Hypotheses:
        """Order `hypotheses` by their posterior. No probability rises, so the prior accepts no reading."""
        scored = sorted(
            ((p * math.exp(self._compute_log_prior(text)), text, p) for text, p in hypotheses), reverse=True
        )
        best_score, _, best_probability = scored[0]
        ranked, ceiling = [], best_probability
        for score, text, probability in scored:
            ceiling = min(ceiling, probability, best_probability * score / (best_score or 1))
            ranked.append((text, ceiling))
        return ranked

    @cached_property
    def _ranks(self) -> dict[str, int]:
        words = re.findall("[a-z]+", self._word_list.decode("ascii", "replace"))
        return {word: rank for rank, word in enumerate(words)}

    @cached_property
    def _log_probabilities(self) -> FloatArray:
        """Each n-gram's last symbol, given the others; indexed by `_index_ngrams`."""
        indices = _index_ngrams(list(self._ranks))
        probabilities = np.full(_SYMBOL_COUNT, 1 / _SYMBOL_COUNT, np.float32)
        for order in range(1, _ORDER + 1):
            size = _SYMBOL_COUNT**order
            counts = np.bincount(indices % size, minlength=size).astype(np.float32)
            counts = counts.reshape((_SYMBOL_COUNT,) * order)
            backoff = _BACKOFF_WEIGHT * (counts > 0).sum(-1, np.float32, keepdims=True).clip(1)
            probabilities = (counts + backoff * probabilities) / (counts.sum(-1, keepdims=True) + backoff)
        return np.log(probabilities).ravel()

    def _compute_log_prior(self, text: str) -> float:
        lowercase = text.lower()
        parts = re.findall("[a-z]+", lowercase)
        indices = _index_ngrams(parts)
        non_letter_count = len(text) - sum(map(len, parts))
        log_prior = _NGRAM_WEIGHT * (
            float(self._log_probabilities[indices].sum())
            + _LETTER_BONUS * len(indices)
            - _NON_LETTER_COST * non_letter_count
        )
        if (rank := self._ranks.get(lowercase.strip(_ENCLOSING_PUNCTUATION))) is not None:
            log_prior += _LISTED_BONUS + _RANK_WEIGHT * math.log(len(self._ranks) / (rank + _RANK_OFFSET))
        return log_prior


def _index_ngrams(words: list[str]) -> np.ndarray:
    """Return the n-gram that ends at each letter and after each word, in base `_SYMBOL_COUNT`."""
    boundary = chr(ord("a") - 1) * (_ORDER - 1)
    text = boundary + boundary.join(words) + boundary
    symbols = np.frombuffer(text.encode(), np.uint8).astype(np.intp) - ord(boundary[0])
    indices = np.convolve(symbols, _SYMBOL_COUNT ** np.arange(_ORDER), "valid")
    return indices[indices % _SYMBOL_COUNT**2 > 0]
