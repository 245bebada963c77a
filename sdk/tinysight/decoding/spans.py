"""Segment a line into its numbers, from the best path and the gaps in the foreground."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tinysight.core.types import ImageArray
from tinysight.preprocessing.line import COLUMN_WIDTH

# Represents any run of text that is outside a model's alphabet.
UNKNOWN_TOKEN = "\ufffd"
PUNCTUATION = ".,-/:"
_MIN_TEXTURE_LENGTH = 11

# Distances are relative to the height of the network's input, of which the digits take three quarters.
_MIN_SPLIT_PITCH, _MAX_SPLIT_PITCH = 1.7, 3.5
_MIN_SPACE = 0.35
_MIN_WORD_GAP = 0.12
_CONTEXT_RADIUS = 1.0
_ADJACENT_AMOUNTS = re.compile(r"[.,/]-|(?<=[.,])\d{4,}(?=[.,])")


class Token(NamedTuple):
    """A character on the best path, and its first and last columns."""

    char: str
    first: int
    last: int


class Span(NamedTuple):
    """One number's part of a line.

    Attributes:
        columns: The output columns to decode.
        left: The x coordinate at which its foreground starts, in the network's input.
        right: The x coordinate at which it ends.
        digit_count: The number of digits on the best path.
        spaces: For each gap between digit groups, the number of digits before it.
        may_have_sign: Whether leading punctuation belongs to it, and not to the preceding text.
        adjoins_word: Whether it runs into other text, and so may be part of a word or incomplete.
    """

    columns: slice
    left: int
    right: int
    digit_count: int = 0
    spaces: tuple[int, ...] = ()
    may_have_sign: bool = True
    adjoins_word: bool = False


def is_texture(text: str) -> bool:
    """Return whether `text` repeats one character so often that it is a spiral binding or a fence."""
    unspaced = text.replace(" ", "")
    return len(unspaced) >= _MIN_TEXTURE_LENGTH and len(set(unspaced)) == 1


@lru_cache
def is_number_alphabet(labels: tuple[str, ...]) -> bool:
    """Return whether `labels` holds digits, and otherwise only `PUNCTUATION`."""
    has_digits = any(map(str.isdecimal, labels))
    return has_digits and all(label.isdecimal() or label in PUNCTUATION for label in labels)


def collapse_path(path: Sequence[int], symbols: Sequence[str]) -> list[Token]:
    """Return the tokens of a CTC `path` of output indices, merging repeats and dropping blanks."""
    tokens: list[Token] = []
    for column, output in enumerate(path):
        if output and column and output == path[column - 1]:
            tokens[-1] = Token(symbols[output], tokens[-1].first, column)
        elif output:
            tokens.append(Token(symbols[output], column, column))
    return tokens


def find_number_spans(tokens: Sequence[Token], pixels: ImageArray) -> list[Span]:
    """Return the numbers among `tokens`, which were decoded from `pixels`, from left to right."""
    runs: list[list[int]] = [[]]
    for index, token in enumerate(tokens):
        if token.char == UNKNOWN_TOKEN:
            runs.append([])
        elif token.char.isdecimal():
            runs[-1].append(index)
    if not any(runs):
        return []
    line = _AlignedLine(tokens, pixels)
    groups = (group for run in runs if run for group in line.split_run(run, has_words=len(runs) > 1))
    return [line.build_span(group) for group in groups]


class _AlignedLine:
    """A line's tokens, aligned with its foreground. Runs and groups are lists of digits' token indices."""

    def __init__(self, tokens: Sequence[Token], pixels: ImageArray) -> None:
        self._tokens, self._pixels, self._height = tokens, pixels, len(pixels)
        self._chars = "".join([token.char for token in tokens])
        # Ruled lines and underlines lie outside the middle rows.
        self._profile = _compute_profile(pixels[self._height * 3 // 16 : self._height * 12 // 16])
        self._x = [(token.first + token.last + 1) * COLUMN_WIDTH // 2 for token in tokens]

    def split_run(self, run: list[int], has_words: bool) -> list[list[int]]:
        """Split a run of digits at gaps that are wide for this writer, and at the separators of a list."""
        pitches = [(self._x[b] - self._x[a]) / (b - a) / self._height for a, b in pairwise(run)]
        max_pitch = min(_MAX_SPLIT_PITCH, max(_MIN_SPLIT_PITCH, 2.8 * compute_low_median(pitches)))
        boundaries = self._find_boundaries(run)
        groups = [run[:1]]
        for (a, b), pitch in zip(pairwise(run), pitches, strict=True):
            has_separator = self._tokens[a + 1].char in ".,"
            if (
                pitch > max_pitch
                or b in boundaries
                or (has_separator and self._ends_item(run, a, b, has_words))
            ):
                groups.append([])
            groups[-1].append(b)
        return groups

    def build_span(self, group: list[int]) -> Span:
        tokens, height, first, last = self._tokens, self._height, group[0], group[-1]
        before = next((token for token in reversed(tokens[:first]) if token.char not in PUNCTUATION), None)
        after = next((token for token in tokens[last + 1 :] if token.char not in PUNCTUATION), None)
        has_prefix = first > 0 and tokens[first - 1].char in PUNCTUATION
        lead = first - (has_prefix and (before is None or self._is_sign(group)))
        context = round(_CONTEXT_RADIUS * height / COLUMN_WIDTH)
        start, stop = 0, len(self._profile) // COLUMN_WIDTH
        if before:
            first_free_column = tokens[lead - 1].last + 1 + (tokens[lead - 1] is before)
            start = max(tokens[lead].first - context, min(tokens[lead].first, first_free_column))
        if after:
            stop = min(tokens[last].last + 1 + context, max(tokens[last].last + 1, after.first - 1))
        gaps = self._measure_gaps(group)
        radius = height * 3 // 4
        has_word_neighbor = any(token and token.char == UNKNOWN_TOKEN for token in (before, after))
        adjoins_word = has_word_neighbor and self._adjoins_word(
            group, compute_low_median(gaps.values()), radius
        )
        width = len(self._profile)
        mirrored_x = width - 1 - self._x[lead]
        left = width - _find_right_edge(self._profile[::-1], mirrored_x, radius if before else height)
        right = _find_right_edge(self._profile, self._x[last], radius if after else height)
        may_have_sign = before is None or lead < first
        spaces = _find_spaces(gaps, len(group), height)
        if spaces:  # A narrow digit also leaves a gap, but only a space increases the pitch.
            pitches = [self._x[b] - self._x[a] for a, b in pairwise(group)]
            min_pitch = compute_low_median(pitches) + COLUMN_WIDTH
            spaces = tuple(position for position in spaces if pitches[position - 1] > min_pitch)
        return Span(slice(start, stop), left, right, len(group), spaces, may_have_sign, adjoins_word)

    def _find_boundaries(self, run: list[int]) -> list[int]:
        """Return the digits that must start a number, since "10.-20" and "12.5013.75" are not numbers."""
        boundaries: list[int] = []
        for match in _ADJACENT_AMOUNTS.finditer(self._chars, run[0], run[-1] + 1):
            inner = range(match.start() + 1, match.end())
            widest = max(inner, key=lambda index: self._measure_gap(self._x[index - 1], self._x[index]))
            boundaries.append(widest if match[0].isdecimal() else match.end())
        return boundaries

    def _adjoins_word(self, group: list[int], median_gap: float, radius: int) -> bool:
        chars, first, last = self._chars, group[0], group[-1]
        min_gap = min(max(1.3 * median_gap, _MIN_WORD_GAP * self._height), 2 * _MIN_WORD_GAP * self._height)
        left, right = (self._measure_gap(x, x + radius) for x in (self._x[first] - radius, self._x[last]))
        before, after = chars[:first], chars[last + 1 :]
        # An unknown token just across a decimal separator may be the illegible rest of an amount.
        space = _MIN_SPACE * self._height
        return (
            (before.endswith(UNKNOWN_TOKEN) and left < min_gap)
            or (after.startswith(UNKNOWN_TOKEN) and right < min_gap)
            or (
                before.endswith((UNKNOWN_TOKEN + ".", UNKNOWN_TOKEN + ","))
                and len(group) == 3
                and left < space
            )
            or (after.startswith(("." + UNKNOWN_TOKEN, "," + UNKNOWN_TOKEN)) and right < space)
        )

    def _is_sign(self, group: list[int]) -> bool:
        """Return whether the prefix is the number's own: "low -5", but not "No.12" or "Delhi -110001"."""
        prefix = group[0] - 1
        char, x, space = self._tokens[prefix].char, self._x[prefix], _MIN_SPACE * self._height
        is_postcode = len(group) == 6 and group[-1] - prefix == len(group)
        if char == "," or (char == "-" and is_postcode):
            return False
        return (
            self._measure_gap(x - self._height // 2, x) >= space / 2
            and self._measure_gap(x, self._x[prefix + 1]) < 0.6 * space
        )

    def _ends_item(self, run: list[int], a: int, b: int, has_words: bool) -> bool:
        """Return whether a separator ends a list item, as in "12, 34" or "1. 560037", but not "1, 250"."""
        following = next((count for count in range(1, 5) if b + count not in run), 5)
        if self._tokens[a + 1].char == "." and following < 4:
            return False
        up_to_digit = _compute_profile(self._pixels[:, self._x[a] : self._x[b]]).rstrip(b"\1")
        space = len(up_to_digit) - len(up_to_digit.rstrip(b"\0"))
        min_space = compute_low_median(self._measure_gaps(run).values()) + _MIN_SPACE * self._height / 2
        return space >= min_space and (has_words or following != 3)

    def _measure_gaps(self, digits: list[int]) -> dict[int, int]:
        """Return the gaps between digits that no punctuation separates, by the number of digits before."""
        pairs = enumerate(pairwise(digits), 1)
        return {count: self._measure_gap(self._x[a], self._x[b]) for count, (a, b) in pairs if b == a + 1}

    def _measure_gap(self, left: int, right: int) -> int:
        """Return the widest run of background between two x coordinates."""
        return max(map(len, self._profile[max(0, left) : right].split(b"\1")))


def _compute_profile(pixels: ImageArray) -> bytes:
    """Return one byte for each column: 0 for background, 1 for foreground."""
    return (pixels.max(axis=0) > 96).tobytes()


def compute_low_median(values: Iterable[float]) -> float:
    """Return the low median, or 0 if there are no values. The statistics module is slow to import."""
    ranked = sorted(values)
    return ranked[(len(ranked) - 1) // 2] if ranked else 0


def _find_spaces(gaps: dict[int, int], digit_count: int, height: int) -> tuple[int, ...]:
    """Return the gaps that are much wider than all the others. Irregular handwriting has none."""
    widths = sorted(gaps.values())
    for narrow, wide in pairwise(widths):
        if wide >= max(_MIN_SPACE * height, 2 * narrow + 2):
            spaces = tuple(count for count, gap in gaps.items() if gap >= wide)
            # A narrow digit leaves a gap of its own, so isolating one digit takes a wider gap.
            isolates_digit = any(b - a == 1 for a, b in pairwise((0, *spaces, digit_count)))
            if not isolates_digit or wide >= 2 * _MIN_SPACE * height:
                return spaces
    return ()


def _find_right_edge(profile: bytes, x: int, radius: int) -> int:
    """Return the end of the foreground run that is at or just after `x`."""
    start = max(x, profile.find(b"\1", x, x + COLUMN_WIDTH))
    end = profile.find(b"\0\0\0", start, x + radius)
    return (end if end >= 0 else min(len(profile), x + radius // 2)) + 1
