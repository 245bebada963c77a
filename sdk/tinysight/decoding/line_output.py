"""One output of a text-line network: its best path as tokens, and the probable strings in a column range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinysight.core.types import FloatArray
from tinysight.decoding.columns import (
    BLANK,
    BOX_CHANNELS,
    BOX_UNIT,
    COLUMN_WIDTH,
    EXTRA_CHANNEL_COUNT,
    ORIENTATION_CHANNEL,
    OTHER,
    SPACE,
    UNREADABLE,
)
from tinysight.decoding.confidence import softmax
from tinysight.decoding.ctc import decode_beam_search


class CharacterToken(NamedTuple):
    """A character on the best path: its columns, its peak probability, and its box in the network's input."""

    character: str
    start: int
    stop: int
    probability: float
    left: float
    top: float
    right: float
    bottom: float


class StringDistribution(NamedTuple):
    """The probabilities of a column range's strings, without spaces, and of its holding no string at all."""

    strings: dict[str, float]
    other_probability: float
    unreadable_probability: float


class LineOutput:
    """Decodes `values`, shaped (columns, channels) as `columns` describes, for an input `height` pixels high.

    Attributes:
        probabilities: Each class's probability in each column.
        tokens: The best path, with repeats merged and blanks removed.
        upside_down_log_odds: The log likelihood ratio of the line's being upside down.
    """

    def __init__(self, values: FloatArray, symbols: Sequence[str], height: int) -> None:
        self._symbols = symbols
        self.probabilities = softmax(values[:, :-EXTRA_CHANNEL_COUNT])
        self.upside_down_log_odds = float(values[:, ORIENTATION_CHANNEL].sum())
        path = self.probabilities.argmax(axis=1).tolist()
        self.tokens: list[CharacterToken] = []
        middle = height / 2
        for column, index in enumerate(path):
            if index == BLANK:
                continue
            left, top, right, bottom = values[column, BOX_CHANNELS].tolist()
            x = (column + 0.5) * COLUMN_WIDTH
            token = CharacterToken(
                symbols[index],
                column,
                column + 1,
                self.probabilities.item(column, index),
                x + BOX_UNIT * left,
                middle + BOX_UNIT * top,
                x + BOX_UNIT * right,
                middle + BOX_UNIT * bottom,
            )
            if column and index == path[column - 1]:
                token = _merge_repeat(self.tokens.pop(), token, is_run=index in (OTHER, UNREADABLE))
            self.tokens.append(token)

    def search_strings(self, start: int, stop: int, beam_scale: int = 1) -> StringDistribution:
        """Run CTC beam search on a column range.

        The search leaves out the classes OTHER and UNREADABLE, so that it finds the best string even where
        they are more probable. Their mass is then deducted from every string's probability.
        """
        probabilities = self.probabilities[start:stop].copy()
        other, unreadable = (1 - (1 - probabilities[:, OTHER : UNREADABLE + 1]).prod(axis=0)).tolist()
        probabilities[:, BLANK] += probabilities[:, SPACE]
        probabilities[:, SPACE] = probabilities[:, OTHER : UNREADABLE + 1] = 0
        totals = probabilities.sum(axis=1, keepdims=True)
        strings = decode_beam_search(probabilities / totals, self._symbols, beam_scale)
        # The floor keeps the strings in order where their mass underflows.
        mass = max(float(totals.prod()), 1e-12)
        strings = {string: mass * p for string, p in strings.items()}
        # Only in a fraction does a space change the value, as in "4 3/8", so only there must it be certain.
        if fractions := [string for string in strings if string.count("/") == 1]:
            spaces = self.probabilities[start:stop, SPACE]
            certainty = float(np.maximum(spaces, 1 - spaces).prod())
            strings |= {string: certainty * strings[string] for string in fractions}
        return StringDistribution(strings, other, unreadable)


def average_distributions(distributions: Sequence[StringDistribution]) -> StringDistribution:
    """Return the mixture of several views' distributions, in which disagreement lowers every probability."""
    count = len(distributions)
    if count == 1:
        return distributions[0]
    strings: dict[str, float] = {}
    for distribution in distributions:
        for string, probability in distribution.strings.items():
            strings[string] = strings.get(string, 0.0) + probability / count
    return StringDistribution(
        strings,
        sum(distribution.other_probability for distribution in distributions) / count,
        sum(distribution.unreadable_probability for distribution in distributions) / count,
    )


def _merge_repeat(first: CharacterToken, second: CharacterToken, is_run: bool) -> CharacterToken:
    """A run covers several characters, so its box grows; one character takes the box at its peak."""
    peak = first if first.probability >= second.probability else second
    box = (first.left, min(first.top, second.top), second.right, max(first.bottom, second.bottom))
    return CharacterToken(
        first.character, first.start, second.stop, peak.probability, *(box if is_run else peak[4:])
    )
