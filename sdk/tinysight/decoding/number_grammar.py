"""What a number is: which of a line's words form one, and how a decoded string is written as one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tinysight.constraints import Constraint
from tinysight.decoding.columns import OTHER, SPECIAL_CHARACTERS, SYMBOL, UNREADABLE
from tinysight.decoding.line_output import CharacterToken
from tinysight.decoding.spans import PUNCTUATION, compute_low_median
from tinysight.decoding.words import MAX_DIGIT_GAP, Word, get_bounds

_SYMBOL, _OTHER, _UNREADABLE = (SPECIAL_CHARACTERS[index] for index in (SYMBOL, OTHER, UNREADABLE))
# Gaps are in text heights.
_MIN_SEPARATING_GAP, _MIN_PRINTED_SPACE = 1.25, 0.3

_DIGIT = f"[\\d{_UNREADABLE}]"
_NUMBER = re.compile(f"{_SYMBOL}*(-?){_SYMBOL}*([.,]?)(\\d(?:[-.,/:]?\\d)*)(?:/-|[-.,:{_SYMBOL}])*")
# "No.12" and "PIN:560037" hold a number; "A-4076" is a code.
_CAPTION = re.compile(f"[^\\d]*{_OTHER}[.,:]+(?=[-{_SYMBOL}]*{_DIGIT}[^{_OTHER}]*$)")
_PLACE_NAME = re.compile(f"[^\\d]*{_OTHER}-(?=\\d{{6}}[.,]?$)")
_OPERATOR = re.compile(f"(?<=\\d)(?:[.,]?{_SYMBOL}+|[.,/]-)(?={_DIGIT})")
_ENDS_WITH_DIGIT_GROUP = re.compile(f"[^{_OTHER}.,/:]*{_DIGIT}")
_STARTS_WITH_DIGIT = re.compile(f"{_DIGIT}[^{_OTHER}]*")
_DIGITS = re.compile(f"{_DIGIT}+")
_POSTCODE_DASH = re.compile(r"-\d{6}[.,]?")
# Before exactly three digits a comma and a point can differ in value; elsewhere both are decimal marks.
_DECIMAL_COMMA = re.compile(r"^(-?\d*),(?!\d{3}$)(\d+)$")


def find_numbers(words: Sequence[Word], constraint: Constraint) -> list[Word]:
    """Regroup a line's words, and return those that hold a digit or something unreadable."""
    has_letters = any(_OTHER in word.text for word in words)
    groups: list[Word] = []
    for word in (part for whole in words for part in _split_word(whole, constraint)):
        previous = groups[-1] if groups else None
        if previous and previous.stop == word.start and _continues_number(previous, word, has_letters):
            gap = previous.tokens[-1].right, 0.0, word.tokens[0].left, 0.0
            space = CharacterToken(" ", word.start, word.start, word.start_probability, *gap)
            previous.tokens += [
                space._replace(top=word.tokens[0].top, bottom=word.tokens[0].bottom),
                *word.tokens,
            ]
            previous.stop, previous.stop_probability = word.stop, word.stop_probability
            continue
        if previous and _OTHER in previous.text and _is_postcode_dash(word.text, constraint):
            word.start = word.tokens.pop(0).stop
        groups.append(word)
    return [group for group in groups if _DIGITS.search(group.text)]


def format_number(string: str) -> str:
    """Return a decoded string without its symbols and closing marks, or "" if it is not one number."""
    match = _NUMBER.fullmatch(string)
    return "".join(match.groups()) if match else ""


def merge_decimal_marks(texts: dict[str, float], constraint: Constraint) -> dict[str, float]:
    """Pool numbers of one value, such as 8,1 and 8.1, under the matching or more probable spelling."""
    if len(texts) == 1:
        return texts
    spellings: dict[str, str] = {}
    merged: dict[str, float] = {}
    for text, probability in sorted(
        texts.items(), key=lambda item: (not constraint.matches(item[0]), -item[1])
    ):
        spelling = spellings.setdefault(_DECIMAL_COMMA.sub(r"\1.\2", text), text)
        merged[spelling] = merged.get(spelling, 0.0) + probability
    return merged


def insert_spaces(number: str, tokens: Sequence[CharacterToken]) -> str:
    """Return `number` with the spaces of `tokens` that are distinctly wider than its other gaps."""
    spaces = [index for index, token in enumerate(tokens) if token.character == " "]
    if not spaces:
        return number
    _, top, _, bottom = get_bounds(tokens)
    pairs = list(pairwise(token for token in tokens if token.character != " "))
    margin = _MIN_PRINTED_SPACE * (bottom - top) / 2
    min_width = compute_low_median(b.left - a.right for a, b in pairs) + margin
    # A printed 1 is narrow, so it has a wide gap but the usual pitch.
    min_pitch = compute_low_median(_get_pitch(a, b) for a, b in pairs) + margin
    offsets = [index for index, character in enumerate(number) if character.isdecimal()]
    for index in reversed(spaces):
        digit_count = sum(token.character.isdecimal() for token in tokens[:index])
        # Without its space, "47 1/2" would be another number.
        is_distinct = "/" in number or (
            tokens[index].right - tokens[index].left > min_width
            and _get_pitch(tokens[index - 1], tokens[index + 1]) > min_pitch
        )
        if (
            is_distinct
            and 0 < digit_count < len(offsets)
            and number[offsets[digit_count] - 1] not in PUNCTUATION
        ):
            number = f"{number[: offsets[digit_count]]} {number[offsets[digit_count] :]}"
    return number


def _get_pitch(first: CharacterToken, second: CharacterToken) -> float:
    return (second.left + second.right - first.left - first.right) / 2


def _is_postcode_dash(text: str, constraint: Constraint) -> bool:
    """Only a constraint can tell the dash of "Delhi -110001" from the sign of "Balance -250000"."""
    return bool(constraint and _POSTCODE_DASH.fullmatch(text)) and not constraint.matches(text.rstrip(".,"))


def _split_word(word: Word, constraint: Constraint) -> Iterator[Word]:
    """Separate a caption from its number, and two numbers at an operator."""
    text = word.text
    if len(text) > 1 and not text.isdecimal():
        match = _PLACE_NAME.match(text)
        if not (match and _is_postcode_dash(text[match.end() - 1 :], constraint)):
            match = _CAPTION.match(text)
        if match:
            caption, word = word.split(len(match[0].rstrip(PUNCTUATION)), match.end())
            yield caption
        while _OTHER not in word.text and (match := _OPERATOR.search(word.text)):
            number, word = word.split(*match.span())
            yield number
    yield word


def _continues_number(first: Word, second: Word, has_letters: bool) -> bool:
    left, right = first.text, second.text
    if not _STARTS_WITH_DIGIT.fullmatch(right.lstrip(".,") if left[-1].isdecimal() else right):
        return False
    tokens = first.tokens + second.tokens
    _, top, _, bottom = get_bounds(tokens)
    gap = (second.tokens[0].left - first.tokens[-1].right) / max(bottom - top, 1)
    if left == "-":
        return not has_letters and first.start == 0 and gap < _MIN_SEPARATING_GAP / 2
    if left[-1] in ".," and _OTHER not in left:
        # Handwriting has gaps after marks, as in "1, 250" and "12. 5", but "12, 34" is a list.
        digit_count = len(_DIGITS.findall(right)[0])
        is_plausible = digit_count == 3 and not has_letters if left[-1] == "," else digit_count < 4
        return is_plausible and gap < _MIN_SEPARATING_GAP / 2
    if not _ENDS_WITH_DIGIT_GROUP.fullmatch(left):
        return False
    # Widely spaced digits are one number, so a separating gap is also relative to the other gaps.
    others = sorted(
        b.left - a.right for a, b in pairwise(first.tokens) if " " not in (a.character, b.character)
    )
    others += [token.right - token.left for token in first.tokens if token.character == " "]
    typical_gap = min(others) / max(bottom - top, 1) if others else MAX_DIGIT_GAP * (len(right) == 1)
    return gap < min(MAX_DIGIT_GAP, max(_MIN_SEPARATING_GAP, 2.5 * typical_gap))
