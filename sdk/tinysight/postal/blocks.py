"""Groups the lines of a mail piece into blocks, by proximity, font size and headings such as "From"."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from statistics import median

from tinysight.postal.country import Country
from tinysight.postal.lines import MailLine, Rectangle, compute_union

# In font sizes.
_MAX_LINE_GAP, _MAX_ROW_GAP, _MAX_HEADING_GAP = 2.4, 1.5, 4.0
_MAX_TOWN_GAP, _MAX_CODE_GAP = 4.0, 8.0  # Before a town with its code, and before a code alone.
_MAX_EXTRA_LINE_GAP = 1.0  # Beyond the block's own line spacing.
_MAX_SIZE_RATIO = 2.2
_MAX_HEADED_SIZE_RATIO = 5.0  # To its heading. A larger block is an image, or the background.
_MAX_FRAGMENT_WORD_COUNT, _MIN_FRAGMENT_SIZE_RATIO = 2, 0.75
_MIN_SENDER_SIMILARITY, _MIN_DESTINATION_SIMILARITY = 0.7, 0.82
_MIN_NAME_SIMILARITY = 0.8


class Role(Enum):
    """What a block's heading says that it is."""

    DESTINATION = 1
    SENDER = 2


@dataclass(eq=False)
class Block:
    """Lines in reading order, and the role that their heading names, if they have one."""

    lines: list[MailLine]
    role: Role | None = None

    @property
    def bounds(self) -> Rectangle:
        return compute_union(line.bounds for line in self.lines)

    @property
    def font_size(self) -> float:
        """The median over the lines that are longer than a heading or a stray mark."""
        long_lines = [line for line in self.lines if line.bounds.width > 3 * line.bounds.height]
        return median(line.font_size for line in long_lines or self.lines)

    @property
    def codes(self) -> set[str]:
        return {span.code for line in self.lines for span in line.spans if span.code}


def group_blocks(lines: Sequence[MailLine], country: Country) -> list[Block]:
    """Return the blocks of `lines`, without endorsements such as "Air Mail"."""
    blocks: list[Block] = []
    for line in _sort_lines(lines):
        if country.endorsements.occurs_in(line.text) and not line.has_code:
            continue
        role = _find_role(line.text, country)
        costs = {block: _compute_link_cost(block, line, country) for block in blocks}
        block = min(blocks, key=costs.__getitem__, default=None)
        # Below a whole address, a line that resembles a sender's heading starts another one.
        if block and len(block.lines) > 2 and not role:
            similarity = country.sender_words.compute_similarity(line.text.partition(" ")[0].rstrip(":,."))
            role = Role.SENDER if similarity >= _MIN_SENDER_SIMILARITY and costs[block] < math.inf else None
        if block and costs[block] < math.inf and (role is None or _continues_heading(block, line, country)):
            block.lines.append(line)
        else:
            blocks.append(Block([line], role or _find_misread_role(line.text, country)))
    blocks = [part for block in blocks for part in _split_first_line(block, country)]
    _attach_headings(blocks, country)
    _attach_fragments(blocks, country)
    return blocks


@lru_cache(maxsize=128)
def is_address_line(line: MailLine, country: Country) -> bool:
    """Return False for a heading, a country's name, a phone or reference number, or a stray mark."""
    if line.spans:
        return True
    if not line.is_legible:
        return line.bounds.width > 2 * line.bounds.height
    text = country.names.remove_from(_remove_heading(line.text, country))
    is_phone_number = re.fullmatch(r"[a-z ]{0,12}(?: ?\d){10,}", text)
    return bool(
        re.search("[a-z]{3}", text)
        and not (is_phone_number or country.reference_labels.matches_start(line.text))
        and (len(text) < 5 or country.names.compute_similarity(text) < _MIN_NAME_SIMILARITY)
    )


def get_heading_distance(heading: Block, block: Block) -> float:
    """Return their distance, in units of the greatest at which `heading` can label `block`."""
    bounds, block_bounds, font_size = heading.bounds, block.bounds, block.font_size
    if block_bounds.top < bounds.top - 1.5 * font_size or block_bounds.right < bounds.left:
        return math.inf
    # In a table, the heading has a column of its own.
    is_beside = bounds.width < 8 * bounds.height and _is_same_row(bounds, block.lines[0].bounds)
    max_gap = _MAX_HEADING_GAP * (3 if is_beside else 1) * max(font_size, heading.font_size)
    return bounds.get_distance(block_bounds) / max_gap


def _sort_lines(lines: Sequence[MailLine]) -> list[MailLine]:
    """Sort from top to bottom, and within a row from left to right."""
    rows: list[list[MailLine]] = []
    for line in sorted(lines, key=lambda line: line.bounds.top + line.bounds.bottom):
        if rows and _is_same_row(rows[-1][0].bounds, line.bounds):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [line for row in rows for line in sorted(row, key=lambda line: line.bounds.left)]


def _is_same_row(first: Rectangle, second: Rectangle) -> bool:
    return -first.get_gaps(second)[1] > 0.5 * max(first.height, second.height)


def _find_role(text: str, country: Country) -> Role | None:
    if country.sender_words.occurs_in(text):
        return Role.SENDER
    return Role.DESTINATION if country.destination_words.matches_start(text) else None


@lru_cache(maxsize=64)
def _find_misread_role(text: str, country: Country) -> Role | None:
    """Match a block's first words approximately. A false destination costs more, so it must match better."""
    match = re.match(r"\S{3,} [tT][oO0]\b|[^:;,.]{4,12}(?=[:;,.])|\S{4,}$", text)
    if not match or match[0].lower() == "address":  # It resembles "addressee", but senders have one too.
        return None
    sender = country.sender_words.compute_similarity(match[0])
    destination = country.destination_words.compute_similarity(match[0])
    if destination > sender:
        return Role.DESTINATION if destination >= _MIN_DESTINATION_SIMILARITY else None
    return Role.SENDER if sender >= _MIN_SENDER_SIMILARITY else None


def _remove_heading(text: str, country: Country) -> str:
    return country.sender_words.remove_from(country.destination_words.remove_from(text))


def _continues_heading(block: Block, line: MailLine, country: Country) -> bool:
    """A sender's heading may wrap, as in "If undelivered, return" above "to: Acme"."""
    has_wrapped = country.sender_words.matches_end(block.lines[-1].text) and ":" not in block.lines[-1].text
    is_sender_heading = block.role is Role.SENDER and len(block.lines) == 1
    return is_sender_heading and has_wrapped and not _is_same_row(block.lines[-1].bounds, line.bounds)


def _compute_link_cost(block: Block, line: MailLine, country: Country) -> float:
    """Return the distance, in font sizes, at which `line` continues `block`, or infinity if it does not."""
    last = block.lines[-1]
    if line.bounds.top - last.bounds.bottom > _MAX_LINE_GAP * _MAX_SIZE_RATIO * line.bounds.height:
        return math.inf  # This test only saves time.
    block_size = block.font_size
    size, ratio = max(block_size, min(line.font_size, 1.5 * block_size)), line.font_size / block_size
    if not 1 / _MAX_SIZE_RATIO < ratio < _MAX_SIZE_RATIO * (1.4 if line.spans else 1):
        return math.inf
    x_gap, y_gap = (gap / size for gap in last.bounds.get_gaps(line.bounds))
    if _is_same_row(last.bounds, line.bounds):
        return x_gap if x_gap < _MAX_ROW_GAP else math.inf
    x_gap = min(other.bounds.get_gaps(line.bounds)[0] for other in block.lines[-3:]) / size
    max_gap = _MAX_LINE_GAP
    if len(block.lines) > 1:
        spacing = (block.bounds.height - sum(other.bounds.height for other in block.lines)) / size
        max_gap = min(max_gap, max(spacing, 0) / (len(block.lines) - 1) + _MAX_EXTRA_LINE_GAP)
    indent = abs(line.bounds.left - block.bounds.left) / size
    # An address ends with its code, so after one, only text in the same style continues it.
    is_new_style = last.has_code and (ratio > 1.3 or indent > 4)
    # Nothing of an address follows its code and then its country or a phone number.
    is_complete = block.codes and (
        country.reference_labels.matches_start(last.text)
        or (last.text and not country.names.remove_from(last.text))
    )
    if x_gap > 0.5 or y_gap > max_gap or ((is_new_style or is_complete) and is_address_line(line, country)):
        return math.inf
    return max(y_gap, 0) + 0.05 * indent


def _split_first_line(block: Block, country: Country) -> list[Block]:
    """A code above a whole address is a one-line return address, as in a window, or a reference number."""
    first, *others = block.lines
    is_return_line = first.has_code or (block.role is Role.SENDER and bool(first.spans))
    if (
        is_return_line
        and block.role is not Role.DESTINATION
        and sum(is_address_line(line, country) for line in others) >= 2
    ):
        return [Block([first], block.role), Block(others)]
    return [block]


def _attach_headings(blocks: list[Block], country: Country) -> None:
    """Merge each heading that stands alone into the nearest block below it or to its right."""
    for heading in list(blocks):
        if not heading.role or heading.codes or len(heading.lines) > 1:
            continue
        is_bare = not re.search("[a-z]{3}", _remove_heading(heading.lines[0].text, country))
        distances = {
            block: get_heading_distance(heading, block)
            for block in blocks
            if not block.role
            and block.font_size < _MAX_HEADED_SIZE_RATIO * heading.font_size
            and any(is_address_line(line, country) for line in block.lines)
        }
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest and distances[nearest] < (1 if is_bare else _MAX_LINE_GAP / _MAX_HEADING_GAP):
            nearest.lines, nearest.role = heading.lines + nearest.lines, heading.role
            blocks.remove(heading)


def _attach_fragments(blocks: list[Block], country: Country) -> None:
    """Merge a code that is set apart, as in printed boxes, into the one address that it can complete."""
    for fragment in [block for block in blocks if _is_fragment(block, country)]:
        bounds = fragment.bounds
        distances = {
            block: bounds.get_distance(block.bounds)
            for block in blocks
            if block is not fragment
            and (block.role or sum(is_address_line(line, country) for line in block.lines) > 1)
            and block.bounds.top < bounds.top
            and block.bounds.left < bounds.right
            and not block.codes
        }
        if not distances:
            continue
        nearest, *others = sorted(distances, key=distances.__getitem__)
        max_gap = _MAX_TOWN_GAP if _count_place_words(fragment, country) else _MAX_CODE_GAP
        if (
            distances[nearest] < max_gap * nearest.font_size
            and all(distances[other] > 1.5 * distances[nearest] for other in others)
            and fragment.font_size > _MIN_FRAGMENT_SIZE_RATIO * nearest.font_size
            and bounds.left > nearest.bounds.left - 4 * nearest.font_size
        ):
            nearest.lines = _sort_lines(nearest.lines + fragment.lines)
            blocks.remove(fragment)


def _is_fragment(block: Block, country: Country) -> bool:
    """Return whether `block` is only the end of an address: a code, and at most a town and a state."""
    lines = [line for line in block.lines if is_address_line(line, country)]
    text = " ".join(line.text for line in lines)
    return (
        not block.role
        and len(lines) <= 2
        and all(line.text for line in lines)
        and any(line.spans for line in lines)
        and _count_place_words(block, country) <= _MAX_FRAGMENT_WORD_COUNT
        and not (country.street_words.occurs_in(text) or country.titles.occurs_in(text))
    )


def _count_place_words(block: Block, country: Country) -> int:
    text = " ".join(line.text for line in block.lines if is_address_line(line, country))
    return len(re.findall("[a-z]{3,}", country.postcode_labels.remove_from(text)))
