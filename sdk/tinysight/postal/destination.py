"""Selects the destination among the blocks of a mail piece, and the postcode within it.

Blocks under a heading such as From are excluded. The others are scored by heading, position, font size,
distance from the stamp and resemblance to an address. The best must reach `_MIN_SCORE`, which a block in a
corner normally does only under a heading such as To, and must lead by `_MIN_MARGIN`.

A block's score is a log odds ratio. It does not depend on whether an address has a legible code, so a sender
cannot win because the destination's code is missing.

The postcode is the block's last number in the country's format, unless the context marks it as a house, box,
phone or reference number, or another country's name follows.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from tinysight.decoding.columns import SPECIAL_CHARACTERS, UNREADABLE
from tinysight.postal.blocks import Block, Role, is_address_line
from tinysight.postal.code_spans import CodeSpan
from tinysight.postal.country import Country
from tinysight.postal.lines import MailLine, Rectangle

_UNREADABLE = SPECIAL_CHARACTERS[UNREADABLE]
_MIN_SCORE, _MIN_MARGIN = -0.5, 1.5
_HEADING_SCORE, _OTHER_SENDER_SCORE, _POSTMARK_SCORE = 6.0, 2.0, -3.0
_SIZE_WEIGHT, _MAX_SIZE_SCORE = 4.0, 2.5
# Piecewise linear in the fraction of the free space that is above the block, and to its left.
_VERTICAL_SCORES = (0.06, 0.15, 0.28, 0.4, 0.8, 0.95), (-3.5, -2.2, 0.0, 1.0, 1.0, -1.0)
_HORIZONTAL_SCORES = (0.04, 0.12, 0.3, 0.5), (-1.5, -0.3, 0.7, 1.0)
_MAX_ADDRESS_LINE_COUNT = 8
_MIN_CODE_SIZE_RATIO = 0.62  # To its block. A smaller code belongs to other text.
_MIN_CONTINUATION_SIZE_RATIO = 0.9
_MIN_FOOTER_POSITION, _FOOTER_SCORE = 0.84, -1.5  # Of a block's center, in piece heights.


class Selection(NamedTuple):
    """The best block, or None if all are senders, and whether it is clearly the destination."""

    block: Block | None
    is_decisive: bool


class CodeLocation(NamedTuple):
    """Where a block's postcode is, and whether the block has a different one too."""

    line: MailLine
    span: CodeSpan
    has_competitor: bool


def select_destination(
    blocks: Sequence[Block],
    piece: Rectangle,
    stamp: Rectangle | None,
    country: Country,
    is_truncated: bool = False,
) -> Selection:
    """Select the destination.

    Args:
        blocks: All the blocks of the piece.
        piece: The bounds of the piece.
        stamp: The bounds of the stamp in its top right corner, if it has one.
        country: Its vocabulary tells addresses from other text.
        is_truncated: Whether part of the piece, and so perhaps the destination, is out of view.
    """
    content_scores = {block: _score_content(block, country) for block in blocks}
    addresses = [block for block in blocks if content_scores[block] == 0]
    scores = {}
    for block in blocks:
        if block.role is Role.SENDER:
            continue
        score = content_scores[block] + _score_position(block.bounds, piece, stamp)
        if other_sizes := [other.font_size for other in addresses if other is not block]:
            size_score = _SIZE_WEIGHT / 2 * math.log(block.font_size / geometric_mean(other_sizes))
            # Advertisements and logos are large too.
            score += max(-_MAX_SIZE_SCORE, min(size_score, _MAX_SIZE_SCORE if block in addresses else 0))
        scores[block] = score + _HEADING_SCORE * (block.role is Role.DESTINATION)
    if not scores:
        return Selection(None, False)
    best = max(scores, key=scores.__getitem__)
    # Once the sender is known, an address of at least its size needs a less typical position.
    has_sender = any(
        block.role is Role.SENDER and block.codes and 0.9 * block.font_size < best.font_size
        for block in blocks
    )
    competitors = [
        block for block in scores if block is not best and not (best.codes and block.codes == best.codes)
    ]
    is_decisive = (
        scores[best] + _OTHER_SENDER_SCORE * has_sender >= _MIN_SCORE
        and all(scores[best] - scores[block] >= _MIN_MARGIN for block in competitors)
        and not any(block.role and (block.codes or block in addresses) for block in competitors)
        and not any(_may_continue(best, block) for block in competitors)
        and sum(is_address_line(line, country) for line in best.lines) <= _MAX_ADDRESS_LINE_COUNT
        and not (is_truncated and not best.role and addresses in ([], [best]))
    )
    return Selection(best, is_decisive)


def locate_code(block: Block, country: Country) -> CodeLocation | None:
    """Return the last possible postcode of `block`, unless the address continues after it."""
    located = [(line, span) for line in block.lines for span in line.spans]
    if not located:
        return None
    line, span = next((entry for entry in reversed(located) if entry[1].is_labeled), located[-1])
    index = block.lines.index(line)
    following = [other for other in block.lines[index + 1 :] if is_address_line(other, country)]
    if line.font_size < _MIN_CODE_SIZE_RATIO * block.font_size or (
        following and not _may_precede(line, span, following, country)
    ):
        return None
    if _ends_with_foreign_name([line.text[span.stop :], *(other.text for other in following)], country):
        return None
    has_competitor = any(
        other.code not in (None, span.code)
        and other.is_labeled >= span.is_labeled
        and not _ends_street(other_line, other, country)
        for other_line, other in located
    )
    # Damage two or more lines earlier may be the code of a first address, to which a second one is joined.
    has_earlier_damage = any(
        (number >= 2 and _UNREADABLE in other.text[-4:]) or any(map(_is_damaged_code, other.text.split()))
        for number, other in enumerate(block.lines[: max(index - 1, 0)])
    )
    return CodeLocation(line, span, has_competitor or has_earlier_damage)


def _ends_with_foreign_name(texts: Sequence[str], country: Country) -> bool:
    """Return whether the last of the `texts` after a code names another country.

    The name must be a line, or follow a comma: a town's name may contain one.
    """
    name = texts[-1].rstrip(" .,").rpartition(",")[2]
    is_country = country.foreign_names.occurs_in(name) and not country.foreign_names.remove_from(name)
    return is_country and bool(country.names.phrases) and not country.names.occurs_in(name)


def _is_damaged_code(word: str) -> bool:
    return _UNREADABLE in word and any(map(str.isdecimal, word)) and sum(map(str.isalnum, word)) > 2


def _may_continue(block: Block, other: Block) -> bool:
    """Return whether `other` may be the end of `block`, whose own code is then a house or box number."""
    bounds, other_bounds, font_size = block.bounds, other.bounds, block.font_size
    return (
        any(line.spans for line in other.lines[:2])
        and other.font_size > _MIN_CONTINUATION_SIZE_RATIO * font_size
        and abs(other_bounds.left - bounds.left) < 2 * font_size
        and -font_size < other_bounds.top - bounds.bottom < 2 * font_size
    )


def _may_precede(line: MailLine, span: CodeSpan, following: Sequence[MailLine], country: Country) -> bool:
    """Return whether a code can be above the `following` lines, as it can above a state but not a street."""
    if any(re.search(r"\d{3}", other.text) for other in following):
        return False  # That line may hold the true code, misread.
    if span.is_labeled:
        return len(following) <= 2
    is_house_number = (
        country.position == "any"
        and not re.search(r"\w", line.text[: span.start])
        and re.search("[A-Za-z]{2}", line.text[span.stop :])
    )
    return not (
        (country.position == "end" and not re.search("[A-Z]", span.code or ""))  # It may be a box number.
        or len(following) > 1
        or is_house_number
        or "/" in line.text[span.start : span.stop]
        or _ends_street(line, span, country)
        or country.street_words.occurs_in(following[0].text)
    )


def _ends_street(line: MailLine, span: CodeSpan, country: Country) -> bool:
    """As in "County Road 12345"."""
    return country.street_words.matches_end(line.text[: span.start])


def _score_content(block: Block, country: Country) -> float:
    """Return 0 if `block` resembles an address, and otherwise less. Illegible lines may be an address."""
    lines = [line for line in block.lines if is_address_line(line, country)]
    if len(lines) < 2:
        return -2.5 if block.codes else -4.0 if lines else -5.0
    text = " ".join(line.text for line in lines)
    has_address_words = country.street_words.occurs_in(text) or country.titles.occurs_in(text)
    is_illegible = 2 * sum(line.is_legible for line in lines) <= len(lines)
    has_number = any(line.spans or re.match(r"\W*\d|.*\d\w?\W*$", line.text) for line in lines)
    if has_address_words or block.role:
        return 0.0
    # Unlike an address, a slogan or a message has mostly lower-case words.
    words = re.findall("[A-Za-z]{3,}", text)
    is_prose = sum(word.islower() for word in words) > max(3, len(words) / 2)
    if is_prose and not block.codes and all(line.is_legible for line in lines):
        return -2.5
    if len(lines) > 2 and (is_illegible or has_number):
        return 0.0
    return -1.0 if is_illegible or has_number or len(lines) > 2 else -2.5


def _score_position(bounds: Rectangle, piece: Rectangle, stamp: Rectangle | None) -> float:
    """Senders are at the top and at the left edge. Along an axis that a block fills, position is ignored."""
    score = 0.0
    for offset, extent, total, points in (
        (bounds.top - piece.top, bounds.height, piece.height, _VERTICAL_SCORES),
        (bounds.left - piece.left, bounds.width, piece.width, _HORIZONTAL_SCORES),
    ):
        free_space = max(total - extent, 1.0)
        weight = min(1.0, max(0.0, 2.5 * free_space / total - 0.6))
        score += weight * float(np.interp(offset / free_space, *points)) + (1 - weight) / 2
    is_postmark = (
        stamp
        and bounds.get_gaps(stamp)[0] < 1.5 * stamp.width
        and bounds.bottom < stamp.bottom + 0.4 * stamp.height
    )
    is_footer = (bounds.top + bounds.bottom) / 2 > piece.top + _MIN_FOOTER_POSITION * piece.height
    return score + _POSTMARK_SCORE * bool(is_postmark) + _FOOTER_SCORE * is_footer
