"""Finds the part of a line's text that may be a postcode, and not a house, phone or reference number."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tinysight.decoding.columns import OTHER, SPECIAL_CHARACTERS, UNREADABLE
from tinysight.postal.country import DIGIT_BY_LOOKALIKE, Country, get_first_part

ILLEGIBLE_CHARACTERS = SPECIAL_CHARACTERS[OTHER] + SPECIAL_CHARACTERS[UNREADABLE]

# A number may lack the space before a word, as in "10115Berlin".
_SEGMENT = re.compile(rf"\d{{4,}}(?=[A-Z][A-Za-z]{{2}})|[A-Za-z0-9{ILLEGIBLE_CHARACTERS}]+")
_WORD = re.compile("[A-Za-z01][A-Za-z]+")
_INNER_SEPARATOR = re.compile(r"[ |]*-?[ |]*")
_CODE_PREFIX = re.compile(r"[#$€£₹+] *$|/$|^[A-Z]{1,3}-?$|\b[A-Z]{3}$")  # Of an amount or a reference.
_MIN_PHONE_LENGTH = 10


class CodeSpan(NamedTuple):
    """The characters of a line's text from `start` to before `stop`.

    Attributes:
        code: Their spelling as a postcode; or None if they are one edit away from a format, or damaged.
        is_labeled: Whether a label such as "PIN" precedes them.
    """

    start: int
    stop: int
    code: str | None
    is_labeled: bool


def find_code_spans(text: str, country: Country) -> list[CodeSpan]:
    """Return the possible postcodes in one line, from left to right."""
    if not any(map(str.isdecimal, text)):
        return []
    spans: list[CodeSpan] = []
    for span in sorted(_iter_spans(text, country), key=lambda span: (not span.code, span.start - span.stop)):
        if all(span.stop <= other.start or other.stop <= span.start for other in spans):
            spans.append(span)
    return sorted(span for span in spans if _has_postcode_context(text, span, country))


def _iter_spans(text: str, country: Country) -> Iterator[CodeSpan]:
    """Yield each run of whole segments that resembles a format, and is not part of a longer number."""
    # A slanted 1 may be read as a slash. Such a span has no code, so only the network's alternatives count.
    respelled = re.sub(r"(?<=\d)/|/(?=\d)|(?<=\d[A-Z])/(?!\w)", "1", text)
    segments = [match.span() for match in _SEGMENT.finditer(respelled)]
    for first, (start, first_stop) in enumerate(segments):
        stops = [stop for _, stop in segments[first:]]
        yield from _iter_spans_from(text, respelled, start, stops, country)
        if (word := _WORD.match(text, start)) and word.end() < first_stop:
            indices = range(start + 2, word.end() + 1)
            spans = [
                span for index in indices for span in _iter_spans_from(text, respelled, index, stops, country)
            ]
            yield from _select_unseparated_spans(text, spans, country)


def _iter_spans_from(
    text: str, respelled: str, start: int, stops: Sequence[int], country: Country
) -> Iterator[CodeSpan]:
    max_length = max(map(len, country.formats)) + 1
    for stop in stops:
        parts, separators = (find(respelled[start:stop]) for find in (_SEGMENT.findall, _SEGMENT.split))
        is_joined = all(map(_INNER_SEPARATOR.fullmatch, separators)) and text.count("-", start, stop) < 2
        if not is_joined or sum(map(len, parts)) > max_length:
            break
        if not any(map(str.isdecimal, text[start:stop])):
            continue
        hyphen_index = len(re.sub("[ |]", "", text[start:stop]).partition("-")[0])
        if any(_resembles_format(parts, hyphen_index, code_format) for code_format in country.formats):
            code = country.format_code(text[start:stop])
            if not _continues_number(text[:start], text[stop:], is_whole=bool(code) and len(parts[0]) > 2):
                yield CodeSpan(start, stop, code, country.postcode_labels.matches_end(text[:start]))


def _select_unseparated_spans(text: str, spans: Sequence[CodeSpan], country: Country) -> list[CodeSpan]:
    """Select among the `spans` that start inside one word, as in "Delhi110001" and "QCH7M 9C7"."""
    # "MANCHESTERM14 7AB" ends with two valid codes, so only a change of case can tell where the town ends.
    if len({len(get_first_part(code_format)) for code_format in country.formats}) > 1:
        spans = [span for span in spans if re.match("[a-z][A-Z]", text[span.start - 1 :])]
    # The I of "CHENNAI60001" must not replace a lost digit.
    spans = [span for span in spans if not span.code or span.code[0] == text[span.start]]
    if valid := [span for span in spans if span.code]:
        return valid
    similar = [span for span in spans if country.list_similar_codes(text[span.start : span.stop])]
    return similar[-1:] or [span for span in spans if re.match(r"[^OIl]\d{4}", text[span.start - 1 :])]


def _resembles_format(parts: Sequence[str], hyphen_index: int, code_format: str) -> bool:
    """`hyphen_index` is the number of characters before a hyphen, or of all if there is none."""
    characters, classes = "".join(parts), re.sub("[ -]", "", code_format)
    if 2 * sum(map(str.isdecimal, characters)) < classes.count("9") - classes.count("A"):
        return False
    if hyphen_index not in (len(characters), len(classes) / 2, len(get_first_part(code_format))):
        return False
    if any(character in ILLEGIBLE_CHARACTERS for character in characters):
        return len(characters) <= len(classes) + 1  # One such character stands for a run of any length.
    if "-" in code_format and len(characters) != len(classes):  # Otherwise a phone number would match.
        return len(parts[0]) == len(get_first_part(code_format)) and abs(len(characters) - len(classes)) == 1
    prefix_length = _count_matching(characters, classes)
    suffix_length = _count_matching(characters[::-1], classes[::-1])
    has_one_edit = prefix_length + suffix_length >= max(len(characters), len(classes)) - 1
    return has_one_edit and abs(len(characters) - len(classes)) <= 1


def _count_matching(characters: str, classes: str) -> int:
    """Return the length of the prefix of `characters` that is of the `classes`."""
    count = 0
    for character, character_class in zip(characters, classes, strict=False):
        is_lookalike = character in DIGIT_BY_LOOKALIKE or character in "01"
        if not is_lookalike and character.isdecimal() != (character_class == "9"):
            break
        count += 1
    return count


def _continues_number(before: str, after: str, is_whole: bool) -> bool:
    """Return whether digits adjoin a span. A whole code may follow "Sector 5", or precede a phone number."""
    digits = rf"[\d{SPECIAL_CHARACTERS[UNREADABLE]}]"
    is_after_number = re.search(rf"{digits}(?:\)?[ |]*-?[ |]*|[./:])$", before) and not (
        is_whole and re.search(r"[A-Za-z](?:[ -]+\d\d?[ -]+|0 +)$", before)  # "M0" is "MO".
    )
    is_before_number = re.match(rf"(?:[ |]*-?[ |]*|[./:]){digits}", after) and not (
        is_whole and re.match(rf" +\d{{{_MIN_PHONE_LENGTH}}}", after)
    )
    return bool(is_after_number or is_before_number)


def _has_postcode_context(text: str, span: CodeSpan, country: Country) -> bool:
    before, after = text[: span.start], text[span.stop :]
    if span.is_labeled:
        return True
    if (
        _CODE_PREFIX.search(before)
        or country.unit_labels.matches_end(before)
        or country.reference_labels.matches_end(before)
        or (country.reference_labels.matches_start(before) and "," not in before)
    ):
        return False
    if country.position == "start":
        is_first = not re.search(r"\w", re.split(r"[,|*]| - | \. ", before)[-1])
        # In a one-line address, the separator is often a bullet, which is outside the alphabet.
        return is_first or (country.street_words.occurs_in(before) and bool(re.search("[A-Za-z]{3}", after)))
    remainder = country.names.remove_from(after)
    if not re.search("[a-z]{2}", remainder) or country.reference_labels.matches_start(remainder):
        return True
    return country.position == "any" and not country.street_words.occurs_in(after)
