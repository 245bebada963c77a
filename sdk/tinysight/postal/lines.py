"""The lines of an upright mail piece, as plain data."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tinysight.postal.code_spans import CodeSpan


class Rectangle(NamedTuple):
    """In pixels of the upright piece."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def get_gaps(self, other: Rectangle) -> tuple[float, float]:
        """Return the horizontal and the vertical distance to `other`. An overlap is negative."""
        return (
            max(self.left, other.left) - min(self.right, other.right),
            max(self.top, other.top) - min(self.bottom, other.bottom),
        )

    def get_distance(self, other: Rectangle) -> float:
        """Return the length of the shortest segment that joins the two."""
        return math.hypot(*(max(gap, 0) for gap in self.get_gaps(other)))


@dataclass(frozen=True, eq=False)
class MailLine:
    """A detected line, or a part of one that a wide gap separates from the rest.

    Attributes:
        text: The network's best path; empty until the line is recognized.
        bounds: Its extent, with the skew of the text removed.
        spans: The possible postcodes in `text`.
        is_legible: Whether the network is confident of most of its characters.
        is_confident: Whether it is confident of all of them.
        source_index: The index of the detected line.
        offset: The index of its first character in the best path of the detected line.
    """

    text: str
    bounds: Rectangle
    spans: tuple[CodeSpan, ...] = ()
    is_legible: bool = True
    is_confident: bool = True
    source_index: int = 0
    offset: int = 0

    @cached_property
    def font_size(self) -> float:
        """The estimated height of a capital letter, which descenders do not change."""
        return self.bounds.height / (1.25 if re.search("[gjpqy]", self.text) else 1)

    @property
    def has_code(self) -> bool:
        return any(span.code for span in self.spans)


def compute_union(rectangles: Iterable[Rectangle]) -> Rectangle:
    """Return the smallest rectangle that contains one or more `rectangles`."""
    lefts, tops, rights, bottoms = zip(*rectangles, strict=True)
    return Rectangle(min(lefts), min(tops), max(rights), max(bottoms))
