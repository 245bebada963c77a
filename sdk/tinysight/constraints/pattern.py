"""Matches a regular expression against a whole text, in time linear in the text's length."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from tinysight.constraints.pattern_parser import Alternation, CharacterSet, Concatenation, Node, parse_pattern
from tinysight.errors import OptionError
from tinysight.text.normalization import normalize_text

PatternLike = str | re.Pattern[str]

MAX_NODES = 2000
# These flags change nothing: a text has no line breaks, and its digits are converted to ASCII.
_IGNORED_FLAGS = re.UNICODE | re.ASCII | re.DOTALL | re.MULTILINE


class _Fragment(NamedTuple):
    """A subexpression's first and last positions, as bit sets, and whether it matches the empty string."""

    first: int = 0
    last: int = 0
    is_nullable: bool = True


class Pattern:
    r"""A regular expression that the whole text of a reading must match, such as `[1-9]\d{5}`.

    The syntax is literals and escaped punctuation; `\d`, `.` and classes such as `[1-9]` and `[^0]`; `(...)`,
    `(?:...)` and `|`; and `?`, `*`, `+`, `{6}`, `{4,6}`, `{4,}` and `{,6}`. A space or `\s` matches the empty
    string. A leading `^` and a trailing `$` have no effect. Lazy quantifiers are not supported.

    `re` backtracks, so `(\d+)+x` could stall a reader. This class simulates a Glushkov automaton instead:
    each character of the pattern, with counted repetitions expanded, is a position, and matching advances all
    active positions at once.

    Args:
        source: The regular expression, as a string or from `re.compile` without IGNORECASE or VERBOSE.

    Raises:
        OptionError: `source` is not a string, is too large, or uses unsupported syntax.
    """

    def __init__(self, source: PatternLike) -> None:
        if isinstance(source, re.Pattern):
            if flags := re.RegexFlag(source.flags) & ~_IGNORED_FLAGS:
                raise OptionError(
                    f"The pattern {source.pattern!r} was compiled with {flags!r}, which is not supported. "
                    "Omit the flags; for either case, write a class such as [Aa]."
                )
            source = source.pattern
        if not isinstance(source, str) or not normalize_text(source):
            raise OptionError(rf"A pattern is a string such as '\d{{6}}', or None for none; got {source!r}.")
        self.source = source
        self._node_count = 0
        self._character_sets = [CharacterSet(frozenset())]  # Position 0 is the start state.
        self._follow_sets = [0]
        root = self._compile_node(parse_pattern(source))
        self._accepting_positions = self._concatenate(_Fragment(1, 1, False), root).last
        # Not a cached method, whose reference cycle would retain discarded patterns until a full collection.
        self._transition = lru_cache(maxsize=4096)(
            partial(_compute_transition, self._character_sets, self._follow_sets)
        )

    def matches(self, text: str) -> bool:
        """Return whether all of `text` matches, ignoring whitespace and the script of its digits."""
        active_positions = 1
        for char in normalize_text(text):
            if not (active_positions := self._transition(active_positions, char)):
                return False
        return bool(active_positions & self._accepting_positions)

    def can_match(self, alphabet: str) -> bool:
        """Return whether any non-empty text that is composed from the characters of `alphabet` matches."""
        characters = set(normalize_text(alphabet))
        components = set(unicodedata.normalize("NFD", "".join(characters)))

        def is_readable(character_set: CharacterSet) -> bool:
            if character_set.is_negated:
                return not characters <= character_set.members
            decompositions = (unicodedata.normalize("NFD", member) for member in character_set.members)
            return any(map(components.issuperset, decompositions))

        visited_positions, pending_positions = 0, [0]
        while pending_positions:
            successors = self._follow_sets[pending_positions.pop()] & ~visited_positions
            visited_positions |= successors
            for position in _iter_set_bits(successors):
                if is_readable(self._character_sets[position]):
                    if self._accepting_positions >> position & 1:
                        return True
                    pending_positions.append(position)
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.source,)

    def __repr__(self) -> str:
        return f"Pattern({self.source!r})"

    def _compile_node(self, node: Node) -> _Fragment:
        """Add the positions of `node` to the automaton."""
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise OptionError(
                f"The pattern '{self.source}' has over {MAX_NODES:,} parts once its counts are expanded. "
                "Use smaller counts, or + for any number."
            )
        if isinstance(node, CharacterSet):
            position_bit = 1 << len(self._character_sets)
            self._character_sets.append(node)
            self._follow_sets.append(0)
            return _Fragment(position_bit, position_bit, False)
        if isinstance(node, Alternation):
            first_sets, last_sets, nullable_flags = zip(*map(self._compile_node, node.branches), strict=True)
            return _Fragment(sum(first_sets), sum(last_sets), any(nullable_flags))
        fragment = _Fragment()
        if isinstance(node, Concatenation):
            for child in node.children:
                fragment = self._concatenate(fragment, self._compile_node(child))
            return fragment
        for index in range(node.min_count + 1 if node.max_count is None else node.max_count):
            repetition = self._compile_node(node.child)
            if index >= node.min_count:
                repetition = repetition._replace(is_nullable=True)
                if node.max_count is None:
                    self._concatenate(repetition, repetition)
            fragment = self._concatenate(fragment, repetition)
        return fragment

    def _concatenate(self, head: _Fragment, tail: _Fragment) -> _Fragment:
        """Add transitions from the last positions of `head` to the first positions of `tail`."""
        for position in _iter_set_bits(head.last):
            self._follow_sets[position] |= tail.first
        return _Fragment(
            head.first | (tail.first if head.is_nullable else 0),
            tail.last | (head.last if tail.is_nullable else 0),
            head.is_nullable and tail.is_nullable,
        )


def _compute_transition(
    character_sets: list[CharacterSet], follow_sets: list[int], active_positions: int, char: str
) -> int:
    """Return the bit set of the positions that are active after consuming `char`."""
    successors = 0
    for position in _iter_set_bits(active_positions):
        successors |= follow_sets[position]
    return sum(
        1 << position
        for position in _iter_set_bits(successors)
        if (char in character_sets[position].members) != character_sets[position].is_negated
    )


def _iter_set_bits(bits: int) -> Iterator[int]:
    """Yield the index of each set bit, highest first."""
    while bits:
        index = bits.bit_length() - 1
        yield index
        bits ^= 1 << index
