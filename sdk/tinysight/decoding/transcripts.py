"""From a line's network outputs to its transcripts: each number, or the line's text, with its hypotheses."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from tinysight.constraints import Constraint
from tinysight.decoding.columns import BLANK, COLUMN_WIDTH, OTHER, SPECIAL_CHARACTERS, SYMBOL
from tinysight.decoding.confidence import Hypotheses
from tinysight.decoding.ctc import CONSTRAINED_BEAM_SCALE
from tinysight.decoding.line_output import (
    CharacterToken,
    LineOutput,
    StringDistribution,
    average_distributions,
)
from tinysight.decoding.number_grammar import find_numbers, format_number, merge_decimal_marks
from tinysight.decoding.phrase_search import WordRun, find_matching_runs, join_words
from tinysight.decoding.word_prior import PRIOR_BEAM_SCALE, WordPrior
from tinysight.decoding.words import Word, get_bounds, split_words
from tinysight.preprocessing.text_line import PADDING, InputTransform

_MAX_SPACE = 1.5  # In text heights.
_PLACEHOLDER = "?"  # The candidate for a word in which nothing is legible.


class LineView(NamedTuple):
    """A network's output for a line, and the part of the image that its input showed."""

    output: LineOutput
    transform: InputTransform


class Transcript(NamedTuple):
    """A number or a text, before calibration.

    Attributes:
        hypotheses: At least one text with its probability, best first.
        tokens: Its characters on the first view's best path.
        other_probability: The probability that it has a character outside the alphabet.
        unreadable_probability: The probability that part of it is occluded, cancelled or truncated.
    """

    hypotheses: Hypotheses
    tokens: list[CharacterToken]
    other_probability: float
    unreadable_probability: float


def transcribe_numbers(views: Sequence[LineView], constraint: Constraint) -> list[Transcript]:
    """Return each number of a line from left to right, including those that are part of a word."""
    numbers = find_numbers(split_words(views[0].output), constraint)
    return [transcribe_number(views, word, constraint) for word in numbers]


def transcribe_number(views: Sequence[LineView], word: Word, constraint: Constraint) -> Transcript:
    """Return the most probable numbers in the columns of `word`, even if it is no number."""
    transcript = _search_number(views, word, constraint, 1)
    matches = [constraint.matches(text) for text, _ in transcript.hypotheses] if constraint else []
    if any(matches) and not matches[0]:
        # An improbable text may now win, so its even less probable competitors must be counted too.
        return _search_number(views, word, constraint, CONSTRAINED_BEAM_SCALE)
    return transcript


def transcribe_text(
    views: Sequence[LineView], constraint: Constraint, word_prior: WordPrior | None = None
) -> list[Transcript]:
    """Return each run of words that satisfies `constraint`; or if there is none, the whole line.

    `word_prior` applies only without a constraint, which is the better prior.
    """
    words = split_words(views[0].output)
    if constraint:
        words = [part for word in words for part in _split_caption(word)]
    if not words:
        return []
    distributions = [search_word(views, word, 2 if constraint else 1) for word in words]
    hypotheses = list(map(_rank_spellings, distributions))
    for index, word in enumerate(words):
        if word_prior and not constraint and word_prior.applies_to(hypotheses[index]):
            spellings = _rank_spellings(search_word(views, word, PRIOR_BEAM_SCALE))
            hypotheses[index] = word_prior.rank_hypotheses(spellings)
    runs = [
        run._replace(start=start + run.start, stop=start + run.stop)
        for start, stop in pairwise(_find_field_boundaries(words) if constraint else ())
        for run in find_matching_runs(hypotheses[start:stop], constraint)
    ]
    transcripts = []
    for start, stop, texts in runs or [WordRun(0, len(words), join_words(hypotheses))]:
        boundary_probability = words[start].start_probability * words[stop - 1].stop_probability
        transcripts.append(
            Transcript(
                [(text, probability * boundary_probability) for text, probability in texts],
                [token for word in words[start:stop] for token in word.tokens],
                1 - prod(1 - d.other_probability for d in distributions[start:stop]),
                1 - prod(1 - d.unreadable_probability for d in distributions[start:stop]),
            )
        )
    return transcripts


def may_hold_number(output: LineOutput) -> bool:
    """Return whether a word that was read as letters is nearly as probably a number."""
    for word in split_words(output):
        if not any(map(str.isdecimal, word.text)):
            mass = output.probabilities[word.start : word.stop].sum(axis=0)
            if mass[len(SPECIAL_CHARACTERS) :][:10].sum() > max(0.3, 0.3 * mass[OTHER]):
                return True
    return False


def is_blank(output: LineOutput) -> bool:
    return not output.tokens and output.probabilities[:, BLANK].min() > 0.85


def _search_number(
    views: Sequence[LineView], word: Word, constraint: Constraint, beam_scale: int
) -> Transcript:
    distribution = search_word(views, word, beam_scale)
    # If a boundary is not real, the number is part of a word or of a longer number.
    boundary_probability = word.start_probability * word.stop_probability
    texts: dict[str, float] = {}
    for string, probability in distribution.strings.items():
        text = format_number(string)
        texts[text] = texts.get(text, 0.0) + probability * boundary_probability
    if not any(texts):
        texts = {"".join(filter(str.isdecimal, string)): 0.0 for string in distribution.strings}
    return Transcript(_rank_texts(merge_decimal_marks(texts, constraint)), word.tokens, *distribution[1:])


def search_word(
    views: Sequence[LineView], word: Word, beam_scale: int, reference: LineView | None = None
) -> StringDistribution:
    """Return the mixture of the distributions of `word` in `views`.

    Its columns are those of `reference`, by default the first view. Its outer boundaries extend to each
    view's ends.
    """
    reference = reference or views[0]
    distributions = []
    for view in views:
        start, stop = word.start, word.stop
        if view is not reference:
            start, stop = (_map_column(c, reference.transform, view.transform) for c in (start, stop))
            is_last = word.stop == len(reference.output.probabilities)
            stop = len(view.output.probabilities) if is_last else max(stop, start + 1)
        distributions.append(view.output.search_strings(start if word.start else 0, stop, beam_scale))
    return average_distributions(distributions)


def _map_column(column: int, source: InputTransform, target: InputTransform) -> int:
    point = source.map_to_source(column * COLUMN_WIDTH, 0, column * COLUMN_WIDTH, 0)
    offset = target.region.get_offset(point.x, point.y)[0] + target.region.length / 2
    return max(0, round((offset * target.x_scale + PADDING) / COLUMN_WIDTH))


def _rank_spellings(distribution: StringDistribution) -> Hypotheses:
    symbol = SPECIAL_CHARACTERS[SYMBOL]  # It stands for no character of a text model's alphabet.
    return _rank_texts({string: p for string, p in distribution.strings.items() if symbol not in string})


def _rank_texts(texts: dict[str, float]) -> Hypotheses:
    ranked = sorted((item for item in texts.items() if item[0]), key=lambda item: -item[1])
    return ranked or [(_PLACEHOLDER, 0.0)]


def _find_field_boundaries(words: Sequence[Word]) -> list[int]:
    """Return the indices of the words that follow a gap much wider than a space, between 0 and the count."""
    _, top, _, bottom = get_bounds([token for word in words for token in word.tokens])
    gaps = (second.tokens[0].left - first.tokens[-1].right for first, second in pairwise(words))
    return [0, *(index for index, gap in enumerate(gaps, 1) if gap > _MAX_SPACE * (bottom - top)), len(words)]


def _split_caption(word: Word) -> Sequence[Word]:
    """A colon after letters ends a word, as in "PIN:560037"."""
    caption, _, value = word.text.partition(":")
    return word.split(len(caption) + 1, len(caption) + 1) if caption.isalpha() and value else [word]
