"""Connects the stages that turn one grayscale frame into the reading of its destination's postcode."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tinysight.core.regions import RotatedRect
from tinysight.core.results import Address, AddressLine, Box, Reading
from tinysight.core.stages import leave_unwrapped
from tinysight.core.truncation import is_truncated
from tinysight.core.types import ImageArray
from tinysight.decoding.decision import (
    BLANK_READING,
    Evidence,
    add_evidence,
    decide,
)
from tinysight.model import Model
from tinysight.postal.blocks import Block, get_heading_distance, group_blocks
from tinysight.postal.code_reader import BoxMapper, CodeReader
from tinysight.postal.code_spans import ILLEGIBLE_CHARACTERS
from tinysight.postal.country import Country
from tinysight.postal.destination import Selection, locate_code, select_destination
from tinysight.postal.directory import Directory
from tinysight.postal.layout import Layout, iter_layouts
from tinysight.postal.lines import MailLine
from tinysight.postal.piece import find_piece
from tinysight.tasks.cascade_recognizer import CascadeRecognizer

# Relative to the font size of the best block: for an address to be read at all, and to be refined.
_MIN_HEADING_SIZE_RATIO, _MIN_COMPETING_SIZE_RATIO = 0.45, 0.8
_TRUNCATION_MARGIN = 1.2  # In text heights.


class PieceReader:
    """Reads frames with a text model, followed in `models` by number models."""

    def __init__(
        self, models: Sequence[Model], country: Country, directory: Directory | None, rotations: Sequence[int]
    ) -> None:
        self._arguments = models, country, directory, rotations
        self._country, self._rotations = country, rotations
        self._recognizer = CascadeRecognizer(models[0], leave_unwrapped)
        self._code_reader = CodeReader(models, country, directory)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def read(self, gray: ImageArray, origin: tuple[int, int]) -> Reading:
        """Read the piece in `gray`. Boxes are translated by `origin`."""
        piece = find_piece(gray)
        layout, block, is_decisive = None, None, False
        for layout in iter_layouts(piece, self._recognizer, self._rotations):
            block, is_decisive = self._find_destination(layout)
            if block and is_decisive and any(line.is_legible for line in block.lines):
                break
        if layout is None:
            return decide((), None, Evidence.MULTIPLE_DETECTIONS)
        get_box = partial(_get_frame_box, frame_size=gray.shape[::-1], origin=origin)
        if block is None:
            reading = (
                decide((), None, Evidence.NO_TEXT) if layout.list_lines(self._country) else BLANK_READING
            )
        elif not is_decisive:  # There are no candidates, because they may be the sender's.
            evidence = Evidence.TRUNCATED_TRACK if piece.is_truncated else Evidence.MULTIPLE_DETECTIONS
            reading = decide((), None, evidence)
        else:
            reading = self._code_reader.read_block(layout, block, get_box)
            if _is_near_border(reading.box, gray.shape[::-1], origin) if reading.box else piece.is_truncated:
                reading = add_evidence(reading, Evidence.TRUNCATED_LINE)
            reading = replace(reading, address=_build_address(layout, block, get_box))
        return add_evidence(reading, piece.evidence) if piece.evidence else reading

    def _find_destination(self, layout: Layout) -> Selection:
        """Select the destination, and read more lines only while they can change the result."""
        country = self._country
        blocks, selection = self._select_block(layout)
        if selection.block and layout.recognize_lines(_list_decisive_lines(selection.block, blocks)):
            blocks, selection = self._select_block(layout)
        block, is_decisive = selection
        is_resolved = (
            block and is_decisive and all(line.text for line in block.lines) and locate_code(block, country)
        )
        if not is_resolved and layout.recognize_lines(layout.list_lines(country)):
            blocks, selection = self._select_block(layout)
        if doubtful_lines := self._list_doubtful_lines(layout, blocks, selection):
            layout.refine_lines(doubtful_lines)
            blocks, selection = self._select_block(layout)
            if selection.block and layout.recognize_lines(selection.block.lines):
                _, selection = self._select_block(layout)
        return selection

    def _select_block(self, layout: Layout) -> tuple[list[Block], Selection]:
        blocks = group_blocks(layout.list_lines(self._country), self._country)
        return blocks, select_destination(
            blocks, layout.bounds, layout.stamp, self._country, layout.piece.is_truncated
        )

    def _list_doubtful_lines(
        self, layout: Layout, blocks: Sequence[Block], selection: Selection
    ) -> list[MailLine]:
        """Return the lines that need the second pass."""
        block, is_decisive = selection
        if block is None:
            return []
        location = locate_code(block, self._country)
        # A misread heading on an address of similar size may reverse the selection.
        min_size = _MIN_COMPETING_SIZE_RATIO * block.font_size
        unlabeled = [
            other
            for other in blocks
            if not other.role and len(other.lines) > 1 and other.font_size > min_size
        ]
        is_contested = not is_decisive or (not block.role and len(unlabeled) > 1)
        headings = [other.lines[0] for other in unlabeled if is_contested and not other.lines[0].is_confident]
        if not (location and is_decisive) or location.has_competitor:
            return headings + [line for line in block.lines if line.spans or not line.is_confident]
        return headings + self._code_reader.list_doubtful_lines(layout, block, location)


def _list_decisive_lines(best: Block, blocks: Sequence[Block]) -> list[MailLine]:
    """Return the lines of `best`, and each possible heading: the first line of an address, or beside one."""
    min_size = _MIN_HEADING_SIZE_RATIO * best.font_size
    addresses = [
        block for block in blocks if block is best or (len(block.lines) > 1 and block.font_size > min_size)
    ]
    return best.lines + [
        block.lines[0]
        for block in blocks
        if block in addresses or any(get_heading_distance(block, address) < 1 for address in addresses)
    ]


def _get_frame_box(rect: RotatedRect, frame_size: Sequence[int], origin: tuple[int, int]) -> Box:
    x, y, width, height, angle = rect.get_box(frame_size)
    return Box(x + origin[0], y + origin[1], width, height, (angle + 45) % 360 - 45)


def _is_near_border(box: Box, frame_size: Sequence[int], origin: tuple[int, int]) -> bool:
    """Return whether the code may be part of a longer number that continues outside the frame."""
    margin = _TRUNCATION_MARGIN * min(box.width, box.height)
    margins = (margin, 1) if box.width > box.height else (1, margin)
    return is_truncated(
        (box.x - origin[0], box.y - origin[1], box.width, box.height), frame_size, margins * 2
    )


def _build_address(layout: Layout, block: Block, get_box: BoxMapper) -> Address:
    lines = tuple(
        AddressLine(
            re.sub(f"[{ILLEGIBLE_CHARACTERS}]", "?", line.text), get_box(layout.map_to_frame(line.bounds))
        )
        for line in block.lines
    )
    return Address(get_box(layout.map_to_frame(block.bounds)), lines)
