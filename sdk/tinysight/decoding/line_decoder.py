"""Decode one model's output for one line at one rotation.

For each column, a line model outputs the CTC blank, its alphabet, the unknown token, and that column's term
of the log odds that the line is upside down.
"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from tinysight.card import Card
from tinysight.constraints import Constraint
from tinysight.core.results import Box, Candidate, Character, Reading
from tinysight.core.types import WIDTH_STEP, FloatArray, ImageArray
from tinysight.decoding.confidence import score_hypotheses, softmax
from tinysight.decoding.ctc import CONSTRAINED_BEAM_SCALE, decode_beam_search
from tinysight.decoding.decision import (
    Evidence,
    add_evidence,
    decide,
    decide_scores,
    has_reason_of,
)
from tinysight.decoding.spans import (
    PUNCTUATION,
    UNKNOWN_TOKEN,
    Span,
    Token,
    collapse_path,
    find_number_spans,
    is_number_alphabet,
    is_texture,
)
from tinysight.errors import ModelError
from tinysight.preprocessing.line import COLUMN_WIDTH
from tinysight.text.bidi import to_logical, to_visual

BoxMapper = Callable[[float, float], Box]
"""Maps two x coordinates of the network's input to the box of that part of the line in the image."""

# A span whose best hypothesis is below this probability gets a second pass, at this scale.
_SECOND_PASS_PROBABILITY, _SECOND_PASS_SCALE = 0.95, 0.85
_MIN_UNKNOWN_LOGIT_MARGIN = 3.0
# Prior odds by digit count. A page of words has many strokes that resemble one or two digits.
_PRIOR_ODDS_AMONG_WORDS = {1: 0.003, 2: 0.1}
_SIGNS = ("-", ".", ",", "-.")  # Before the digits, these are part of a number.


class LineNetwork(NamedTuple):
    """A line model's card, acceptance threshold and inference function."""

    card: Card
    threshold: float
    run: Callable[[ImageArray], FloatArray]

    def compute_logits(self, pixels: ImageArray) -> FloatArray:
        """Return the (columns, outputs) logits for one preprocessed line.

        Raises:
            ModelError: The output's shape does not match the card's labels.
        """
        logits, label_count = self.run(pixels[None, :, :, None]), len(self.card.labels)
        if logits.ndim != 4 or logits.shape[3] != label_count + 3:
            raise ModelError(f"{self.card.name} has {label_count} labels, but outputs {logits.shape[1:]}.")
        return logits[0, 0]


class LineDecoder:
    """Decodes the `logits` that `network` gave for `pixels`. The network is kept for the second pass."""

    def __init__(
        self, network: LineNetwork, pixels: ImageArray, logits: FloatArray, map_box: BoxMapper
    ) -> None:
        labels = network.card.labels
        self._network, self._pixels, self._map_box = network, pixels, map_box
        self._symbols = ("", *labels, UNKNOWN_TOKEN)
        self._reads_numbers = is_number_alphabet(labels)
        self._logits = logits[:, :-1]
        self._full_span = Span(slice(None), 0, pixels.shape[1])
        self.upside_down_log_odds = float(logits[:, -1].sum())
        self._tokens = self._decode_greedy()
        self.has_words = self._reads_numbers and any(token.char == UNKNOWN_TOKEN for token in self._tokens)

    def decode_readings(self, constraint: Constraint, is_among_words: bool) -> list[Reading]:
        """Return each number from left to right; or, if the alphabet is not numeric, the whole line."""
        if self._reads_numbers:
            spans = find_number_spans(self._tokens, self._pixels)
        else:
            spans = [self._full_span] * any(token.char not in (UNKNOWN_TOKEN, " ") for token in self._tokens)
        readings = (self._decode_span(span, constraint, is_among_words) for span in spans)
        return [reading for reading in readings if reading is not None and not _is_false_positive(reading)]

    def decode_refusal(self) -> Reading:
        """Return the refused reading, with its best candidates, for a line that has no readings."""
        reading = self._decode_span(self._full_span, Constraint(), is_among_words=False)
        if reading is not None:
            return add_evidence(reading, Evidence.NO_TEXT)
        peaks = zip(self._logits[:, 1:-1].max(axis=0).tolist(), self._network.card.labels, strict=True)
        _, label = max(peaks, key=lambda peak: (peak[1].isalnum(), peak[0]))
        return decide([Candidate(label, 0.0)], self._map_box(0, self._full_span.right), Evidence.NO_TEXT)

    def _decode_greedy(self) -> list[Token]:
        """Return the best path. Marginal unknown tokens become labels, so that they split no number."""
        path = self._logits.argmax(axis=1)
        tokens = collapse_path(path.tolist(), self._symbols)
        chars = {token.char for token in tokens}
        if UNKNOWN_TOKEN not in chars or not any(map(str.isdecimal, chars)):
            return tokens
        for _, first, last in (token for token in tokens if token.char == UNKNOWN_TOKEN):
            logits = self._logits[first : last + 1]
            if (logits[:, -1] - logits[:, 1:-1].max(axis=1)).max() < _MIN_UNKNOWN_LOGIT_MARGIN:
                path[first : last + 1] = logits[:, 1:-1].argmax(axis=1) + 1
        return collapse_path(path.tolist(), self._symbols)

    def _decode_span(self, span: Span, constraint: Constraint, is_among_words: bool) -> Reading | None:
        prior_odds = _PRIOR_ODDS_AMONG_WORDS.get(span.digit_count, 1) if is_among_words else 1
        texts, unknown = self._search_texts(self._logits[span.columns], span, constraint)
        if prior_odds == 1 and unknown < 0.9 and max(texts.values(), default=0) < _SECOND_PASS_PROBABILITY:
            second_logits = self._run_second_pass(span.columns)
            second_texts, second_unknown = self._search_texts(second_logits, span, constraint)
            texts = {
                text: (texts.get(text, 0) + second_texts.get(text, 0)) / 2 for text in texts | second_texts
            }
            unknown = (unknown + second_unknown) / 2
        if not texts:
            return None
        total = prior_odds * (1 - unknown) + unknown
        weight = prior_odds / total * (0.25 if span.adjoins_word else 1)
        hypotheses = [(text, probability * weight) for text, probability in texts.items()]
        hypotheses.sort(key=lambda hypothesis: -hypothesis[1])
        scores = score_hypotheses(hypotheses, unknown / total, constraint, self._network.card.calibration)
        locate_characters = partial(
            _locate_characters, scores.candidates[0], span, self._tokens, self._logits, self._map_box
        )
        box = self._map_box(span.left, span.right)
        reading = decide_scores(scores, self._network.threshold, box, locate_characters)
        if span.digit_count and is_texture(hypotheses[0][0]):
            reading = add_evidence(reading, Evidence.OUT_OF_DISTRIBUTION)
        return add_evidence(reading, Evidence.ADJOINS_WORD) if span.adjoins_word else reading

    def _search_texts(
        self, logits: FloatArray, span: Span, constraint: Constraint
    ) -> tuple[dict[str, float], float]:
        """Return each text's probability, and the probability that the columns hold an unknown token."""
        probabilities = softmax(logits)
        unknown_by_column = probabilities[:, -1:]
        unknown = float(unknown_by_column.max())
        # A search without the unknown token finds the best text even where that token is more probable.
        if unknown > 0.99:
            probabilities = softmax(logits[:, :-1])
        else:
            probabilities = probabilities[:, :-1] / (1 - unknown_by_column)
        texts = self._merge_formatted(decode_beam_search(probabilities, self._symbols), span, constraint)
        matches = list(map(constraint.matches, texts)) if constraint and len(texts) > 1 else []
        if any(matches) and not matches[0]:
            # An improbable text may now win, so its even less probable competitors must be counted too.
            beam = decode_beam_search(probabilities, self._symbols, CONSTRAINED_BEAM_SCALE)
            texts = self._merge_formatted(beam, span, constraint)
        return {text: probability * (1 - unknown) for text, probability in texts.items()}, unknown

    def _merge_formatted(
        self, beam: dict[str, float], span: Span, constraint: Constraint
    ) -> dict[str, float]:
        texts: dict[str, float] = {}
        for raw_text, probability in beam.items():
            if text := self._format_text(raw_text, span, constraint):
                texts[text] = texts.get(text, 0.0) + probability
        return texts

    def _run_second_pass(self, columns: slice) -> FloatArray:
        """Return the logits for `columns` at a smaller scale, whose errors are partly independent."""
        height, width = self._pixels.shape
        scale = _SECOND_PASS_SCALE
        padded_width = math.ceil(width * scale / WIDTH_STEP) * WIDTH_STEP
        margin = (padded_width - width * scale) / 2
        transform = np.array([[scale, 0, margin], [0, scale, height * (1 - scale) / 2]])
        pixels = cv2.warpAffine(self._pixels, transform, (padded_width, height))
        bounds = columns.indices(len(self._logits))[:2]
        start, stop = (column * scale + margin / COLUMN_WIDTH for column in bounds)
        return self._network.compute_logits(pixels)[int(start) : math.ceil(stop), :-1]

    def _format_text(self, raw_text: str, span: Span, constraint: Constraint) -> str:
        """Return the text that a string of symbols represents, or "" if it is invalid."""
        if not self._reads_numbers:
            return unicodedata.normalize("NFC", to_logical(" ".join(raw_text.split())))
        number = raw_text.strip(PUNCTUATION)
        # A slash at either end may be a 1. Other trailing punctuation, as in "1500.-" or "200/-", is dropped.
        if not number or raw_text.startswith("/") or raw_text.endswith("/"):
            return ""
        sign = raw_text[: raw_text.index(number[0])]
        if not span.may_have_sign or sign not in _SIGNS:
            sign = ""
        return sign + (number if constraint or not span.spaces else _insert_spaces(number, span.spaces))


def _locate_characters(
    candidate: Candidate, span: Span, tokens: Sequence[Token], logits: FloatArray, map_box: BoxMapper
) -> tuple[Character, ...]:
    """This network predicts no boxes, so characters meet halfway between their outputs."""
    # Most programs never ask for characters, and need not load these at start-up.
    from tinysight.decoding.character_alignment import align_characters
    from tinysight.decoding.line_output import CharacterToken

    start, stop, _ = span.columns.indices(len(logits))
    tokens = [token for token in tokens if start <= token.first < stop and token.char != " "]
    visual_text = to_visual(candidate.text)
    if not tokens or candidate.text not in (visual_text, visual_text[::-1]):
        return ()
    middles = ((a.last + b.first + 1) * COLUMN_WIDTH / 2 for a, b in pairwise(tokens))
    edges = np.clip([span.left, *middles, span.right], span.left, span.right).tolist()
    peaks = softmax(logits).max(axis=1)
    path = [
        CharacterToken(char, first, last + 1, float(peaks[first : last + 1].max()), left, 0, right, 0)
        for (char, first, last), (left, right) in zip(tokens, pairwise(edges), strict=True)
    ]
    characters = tuple(
        Character(
            token.character, max(token.probability, candidate.confidence), map_box(token.left, token.right)
        )
        for token in align_characters(visual_text, path)
    )
    return characters if candidate.text == visual_text else characters[::-1]


def _is_false_positive(reading: Reading) -> bool:
    """Return whether a reading is too short and too improbable to be reported even as a refused number."""
    return len(reading.candidates[0].text) <= 2 and (
        has_reason_of(reading, Evidence.OUT_OF_DISTRIBUTION) or reading.confidence < 0.3
    )


def _insert_spaces(number: str, spaces: tuple[int, ...]) -> str:
    text, digit_count = "", 0
    for char in number:
        text += " " + char if digit_count in spaces and char.isdecimal() and text[-1].isdecimal() else char
        digit_count += char.isdecimal()
    return text
