"""Selects the rotation of a mail piece, and reads its lines with the fast network."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median
from typing import cast

import cv2
import numpy as np

from tinysight.core.regions import RotatedRect
from tinysight.core.resize import downsample_to_fit
from tinysight.core.types import ImageArray
from tinysight.decoding.line_output import CharacterToken
from tinysight.decoding.transcripts import LineView
from tinysight.decoding.words import get_bounds
from tinysight.detection.text_lines.detector import detect_text_lines
from tinysight.detection.text_lines.text_line import TextLine
from tinysight.postal.barcodes import remove_barcodes
from tinysight.postal.code_spans import ILLEGIBLE_CHARACTERS, find_code_spans
from tinysight.postal.country import Country
from tinysight.postal.lines import MailLine, Rectangle
from tinysight.postal.piece import Piece
from tinysight.postal.stamp import find_stamp
from tinysight.tasks.cascade_recognizer import CascadeLine, CascadeRecognizer
from tinysight.tasks.line_strip import LineLocation, locate_lines
from tinysight.tasks.transcribe import MAX_OWN_LOG_ODDS, clamp_magnitude

MAX_LINE_COUNT = 64
"""A piece with more lines is a page, and is refused."""

_MIN_ASPECT_RATIO = 0.9  # A narrower line is one glyph or a mark.
_MAX_FIELD_GAP = 1.8  # In line heights.
_MIN_LEGIBLE_PROBABILITY = 0.7  # The mean over a line.
_MIN_CLEAR_PROBABILITY = 0.7  # Of each character.
_PROBE_LINE_COUNT = 5
_DECISIVE_FLIP_LOG_ODDS, _STAMP_LOG_ODDS = 14.0, 3.0
_MAX_AXIS_PIXELS = 300_000


class Layout:
    """The lines of a piece at one rotation. A line is recognized only when it is requested."""

    def __init__(self, piece: Piece, lines: Sequence[TextLine], recognizer: CascadeRecognizer) -> None:
        self.piece, self.stamp, self._recognizer = piece, find_stamp(piece.image), recognizer
        self.locations: list[LineLocation] = locate_lines(piece.image, lines)
        self._lines, self._recognized = lines, dict[int, CascadeLine | None]()
        self._fields: dict[int, list[MailLine]] = {}
        skew = median([line.angle for line in lines if line.length > 4 * line.height] or [0.0])
        self._axes = RotatedRect.from_image(piece.image)._replace(angle=skew)
        stamp = self.stamp or Rectangle(0, 0, 0, 0)
        self._text_indices = [
            index
            for index, (x, y) in enumerate(line.center for line in lines)
            if not (stamp.left < x < stamp.right and stamp.top < y < stamp.bottom)
        ]

    @property
    def bounds(self) -> Rectangle:
        return Rectangle(0, 0, self._axes.length, self._axes.height)

    def list_lines(self, country: Country) -> list[MailLine]:
        """Return the lines outside the stamp. Those that have not been recognized have no text."""
        for index in self._text_indices:
            if index not in self._fields:
                self._fields[index] = list(self._split_fields(index, country))
        return [line for index in self._text_indices for line in self._fields[index]]

    def recognize_lines(self, lines: Iterable[MailLine]) -> bool:
        """Run the fast network on those of `lines` that have no text. Return whether there were any."""
        indices = {line.source_index for line in lines} - self._recognized.keys()
        for index in indices:
            self._recognize_line(index)
        return bool(indices)

    def refine_lines(self, lines: Iterable[MailLine]) -> None:
        """Run the second pass on `lines`, which `list_lines` then replaces."""
        for line in lines:
            if recognized := self._recognize_line(line.source_index):
                recognized.refine()
                self._fields.pop(line.source_index, None)

    def get_views(self, line: MailLine) -> Sequence[LineView]:
        """Return the network's outputs for a line that has text."""
        return cast(CascadeLine, self._recognized[line.source_index]).views

    def map_to_frame(self, bounds: Rectangle) -> RotatedRect:
        """Return the part of the frame that the bounds of a line or a block cover."""
        x, y = self._axes.x, self._axes.y
        part = self._axes.get_part(bounds.left - x, bounds.top - y, bounds.right - x, bounds.bottom - y)
        return self.piece.map_to_frame(part)

    def flip(self) -> Layout:
        """Return the layout after a rotation by 180 degrees, without detecting its lines again."""
        width, height = self._axes.length, self._axes.height
        lines = [
            replace(line, center=(width - line.center[0], height - line.center[1])) for line in self._lines
        ]
        return Layout(self.piece.rotate(180), lines, self._recognizer)

    def compute_flip_log_odds(self) -> float:
        """Return the log odds that the piece is upside down, from as few of its lines as decide it."""
        log_odds = -_STAMP_LOG_ODDS if self.stamp else 0.0
        for index in self._text_indices:
            if recognized := self._recognize_line(index):
                log_odds += clamp_magnitude(recognized.upside_down_log_odds, MAX_OWN_LOG_ODDS)
            if abs(log_odds) > _DECISIVE_FLIP_LOG_ODDS:
                break
        return log_odds

    def has_upright_text(self) -> bool:
        """Return whether two of the first few lines are upright words. No more lines than needed are read."""
        upright_indices = filter(self._is_upright_text, self._text_indices[:_PROBE_LINE_COUNT])
        return len(list(islice(upright_indices, 2))) == 2

    def measure_upright_area(self) -> float:
        """Return the area of all the lines that are upright words."""
        lines = (self._lines[index] for index in filter(self._is_upright_text, self._text_indices))
        return sum(line.length * line.height for line in lines)

    def _is_upright_text(self, index: int) -> bool:
        if not (recognized := self._recognize_line(index)) or recognized.upside_down_log_odds > 0:
            return False
        tokens = recognized.views[0].output.tokens
        return _is_legible(tokens) and bool(re.search(r"\w{3}", _join_tokens(tokens)))

    def _recognize_line(self, index: int) -> CascadeLine | None:
        if index not in self._recognized:
            self._recognized[index] = self._recognizer.recognize(self.locations[index], 0)
            self._fields.pop(index, None)
        return self._recognized[index]

    def _get_bounds(self, rect: RotatedRect) -> Rectangle:
        (x, y), height = self._axes.get_offset(rect.x, rect.y), max(rect.height, 1)
        left, top = x + self._axes.x - rect.length / 2, y + self._axes.y - height / 2
        return Rectangle(left, top, left + rect.length, top + height)

    def _split_fields(self, index: int, country: Country) -> Iterator[MailLine]:
        """Yield the parts of a line between wide gaps, which may belong to different columns."""
        line = self._lines[index]
        line_rect = RotatedRect(*line.center, line.length, line.height, line.angle)
        if index not in self._recognized:
            yield MailLine(
                "", self._get_bounds(line_rect), is_legible=False, is_confident=False, source_index=index
            )
        if not (recognized := self._recognized.get(index)):
            return
        output, transform = recognized.views[0]
        tokens, is_upright = output.tokens, recognized.upside_down_log_odds < MAX_OWN_LOG_ODDS / 2
        visible = [position for position, token in enumerate(tokens) if token.character != " "]
        max_gap = _MAX_FIELD_GAP * line.height * transform.x_scale
        starts = [
            second
            for first, second in pairwise(visible)
            if tokens[second].left - tokens[first].right > max_gap
            and not (tokens[first].character + tokens[second].character).isdecimal()
        ]
        for start, stop in pairwise([*visible[:1], *starts, len(tokens)]):
            field = [token for token in tokens[start:stop] if token.character != " "]
            text, is_legible = _join_tokens(tokens[start:stop]).rstrip(), is_upright and _is_legible(field)
            text_rect = transform.map_to_source(*get_bounds(field))
            rect = text_rect._replace(height=line.height) if starts else line_rect
            if is_legible:  # The detected line may include a frame, or text of another size.
                rect = rect._replace(y=text_rect.y, height=min(text_rect.height, line.height))
            yield MailLine(
                text,
                self._get_bounds(rect),
                tuple(find_code_spans(text, country)) if is_upright else (),
                is_legible,
                is_legible and all(map(_is_confident, field)),
                index,
                start,
            )


def iter_layouts(piece: Piece, recognizer: CascadeRecognizer, rotations: Sequence[int]) -> Iterator[Layout]:
    """Yield the layout at the probable rotation, if its text is upright; then the best of all, if it differs.

    The search stops at an axis along which the piece has more than `MAX_LINE_COUNT` lines.
    """
    axes = sorted({rotation % 180 for rotation in rotations})
    if len(axes) == 2 and _is_text_vertical(piece.image):
        axes.reverse()
    layouts: list[Layout] = []
    first = None
    for axis in axes:
        directions = sorted({rotation for rotation in rotations if rotation % 180 == axis})
        if (layout := _detect_layout(piece, recognizer, directions)) is None:
            break
        candidates = [layout]
        if len(directions) == 2 and layout.compute_flip_log_odds() > 0:
            candidates.insert(0, layout.flip())
        if not layouts and candidates[0].has_upright_text():
            yield (first := candidates[0])
        elif len(candidates) < len(directions):  # Another script can reverse the log odds.
            candidates.append(layout.flip())
        layouts += candidates
    if layouts and (best := max(layouts, key=Layout.measure_upright_area)) is not first:
        yield best


def _detect_layout(piece: Piece, recognizer: CascadeRecognizer, directions: Sequence[int]) -> Layout | None:
    # The direction that has a stamp at its top right is usually the correct one.
    is_reversed = len(directions) == 2 and find_stamp(np.rot90(piece.image, -directions[1] // 90)) is not None
    piece = piece.rotate(directions[is_reversed])
    lines = [line for line in detect_text_lines(piece.image) if line.length > _MIN_ASPECT_RATIO * line.height]
    lines = remove_barcodes(lines, piece.image)
    # The long lines near the center come first. They decide the rotation, and usually must be read anyway.
    center = piece.region.length / 2, piece.region.height / 2
    lines.sort(key=lambda line: (line.length < 3 * line.height, math.dist(line.center, center)))
    return Layout(piece, lines, recognizer) if len(lines) <= MAX_LINE_COUNT else None


def _is_text_vertical(image: ImageArray) -> bool:
    """Glyphs are closer along a line than across lines, so a closing along it leaves fewer components."""
    reduced, _ = downsample_to_fit(image, _MAX_AXIS_PIXELS)
    mask = cv2.adaptiveThreshold(reduced, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 15, 20)
    horizontal_count, vertical_count = (
        len(
            cv2.findContours(
                cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_RECT, size)),
                cv2.RETR_LIST,
                cv2.CHAIN_APPROX_SIMPLE,
            )[0]
        )
        for size in ((5, 2), (2, 5))
    )
    return vertical_count < horizontal_count


def _join_tokens(tokens: Sequence[CharacterToken]) -> str:
    return "".join([token.character for token in tokens])


def _is_confident(token: CharacterToken) -> bool:
    is_doubtful = token.character.isalnum() and token.probability < _MIN_CLEAR_PROBABILITY
    return not (is_doubtful or token.character in ILLEGIBLE_CHARACTERS)


def _is_legible(tokens: Sequence[CharacterToken]) -> bool:
    """An illegible token covers a run of characters, so each token is weighted by its width."""
    widths = [max(token.right - token.left, 1.0) for token in tokens]
    probabilities = [token.probability * (token.character not in ILLEGIBLE_CHARACTERS) for token in tokens]
    weighted = (width * probability for width, probability in zip(widths, probabilities, strict=True))
    return sum(weighted) > _MIN_LEGIBLE_PROBABILITY * sum(widths)
