"""Combine the words of a line into texts, and find the runs of whole words that satisfy a constraint."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from tinysight.constraints import Constraint
from tinysight.decoding.confidence import MIN_RESCORING_RATIO, Hypotheses

_BEAM_WIDTH = 8
_MAX_RUN_WORD_COUNT = 8
# A point or a comma before a digit is part of the number.
_ENCLOSING_PUNCTUATION = re.compile(r"""^(?:[:;!?(\["' ]|[.,](?!\d))+|[.,:;!?)\]"' ]+$""")
_LOOKALIKES = {"0": "O", "O": "0", "o": "0"}
_MAX_LOOKALIKE_COUNT, _MAX_RESPELLED_HYPOTHESES = 12, 3


class WordRun(NamedTuple):
    """The words from `start` to before `stop`, and their texts."""

    start: int
    stop: int
    hypotheses: Hypotheses


def join_words(words: Sequence[Hypotheses]) -> Hypotheses:
    """Return the most probable texts of one or more consecutive words."""
    phrase = words[0]
    for word in words[1:]:
        phrase = _append_word(phrase, word)
    return phrase


def find_matching_runs(words: Sequence[Hypotheses], constraint: Constraint) -> list[WordRun]:
    """Return each run of words that probably satisfies `constraint`, unless a longer one contains it."""
    runs: list[WordRun] = []
    for start, phrase in enumerate(words):
        # The whole line is always tried, however many words it has.
        max_stop = min(len(words), start + _MAX_RUN_WORD_COUNT) if start else len(words)
        longest = None
        for stop in range(start + 1, max_stop + 1):
            phrase = _append_word(phrase, words[stop - 1]) if stop > start + 1 else phrase
            if stop > (runs[-1].stop if runs else 0) and (matching := _respell_matching(phrase, constraint)):
                longest = WordRun(start, stop, matching)
        runs += [longest] if longest else []
    return [run for run in runs if not _is_fragment(run, words, constraint)]


def _is_fragment(run: WordRun, words: Sequence[Hypotheses], constraint: Constraint) -> bool:
    """Return whether `run` may be part of a longer number, as in "0471 234567", or of an invalid code."""
    text = next(text for text, _ in run.hypotheses if constraint.matches(text))
    before = words[run.start - 1][0][0] if run.start else ""
    after = words[run.stop][0][0].rstrip(".,;)") if run.stop < len(words) else ""
    extensions = [before + text] * before.isdecimal() + [text + after] * after.isdecimal()
    if constraint.validator:  # One part in ten passes a check digit.
        return any(map(constraint.matches_format, extensions))
    # A mark between the groups, which the run may have dropped, separates them.
    is_continued = before.isdecimal() or (after.isdecimal() and words[run.stop - 1][0][0].isdecimal())
    return is_continued and text.replace(" ", "").isdecimal()


def _append_word(phrase: Hypotheses, word: Hypotheses) -> Hypotheses:
    products = ((f"{head} {tail}", p * q) for head, p in phrase for tail, q in word[:_BEAM_WIDTH])
    return heapq.nlargest(_BEAM_WIDTH, products, key=lambda hypothesis: hypothesis[1])


def _respell_matching(phrase: Hypotheses, constraint: Constraint) -> Hypotheses:
    """Return `phrase` with each text in the spellings that match, or nothing if no probable text does."""
    texts: dict[str, float] = {}
    is_matched = False
    for rank, (text, probability) in enumerate(phrase):
        is_probable = probability >= MIN_RESCORING_RATIO * phrase[0][1]
        if not (is_matched or is_probable):
            break
        spellings = [text] if constraint.matches(text) else []
        stripped = _ENCLOSING_PUNCTUATION.sub("", text)
        if not spellings and stripped not in ("", text) and constraint.matches(stripped):
            spellings = [stripped]
        # Only the format settles O against 0: among many spellings, one would pass a check digit by chance.
        if not spellings and rank < _MAX_RESPELLED_HYPOTHESES and not constraint.matches_format(stripped):
            spellings = list(filter(constraint.matches, set(_iter_lookalikes(stripped))))
        is_matched |= bool(spellings)
        for spelling in spellings or [text]:
            texts[spelling] = texts.get(spelling, 0.0) + probability / max(len(spellings), 1)
    return sorted(texts.items(), key=lambda item: (-item[1], item[0])) if is_matched else []


def _iter_lookalikes(text: str) -> Iterator[str]:
    """Yield `text` with O for 0 or 0 for O, which look alike, in the words that have a digit."""
    indices = [
        index
        for word in re.finditer(r"\S*\d\S*", text)
        for index in range(*word.span())
        if text[index] in _LOOKALIKES
    ]
    selections: list[Sequence[int]] = [
        [i for i in indices if (text[i] == "0") == is_zero] for is_zero in (True, False)
    ]
    if len(indices) <= _MAX_LOOKALIKE_COUNT:
        selections += [*combinations(indices, 1), *combinations(indices, 2)]
    for swapped in filter(None, selections):
        yield "".join(_LOOKALIKES[c] if index in swapped else c for index, c in enumerate(text))
