"""Encode a labelled line as the network's input and one row of targets.

A row is uint8: `TargetFlag` bits, the text's classes padded with 0 to half the column count, and then for
each column the class of a character that is centered there (or 0) and its box (or zeros).
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from tinysight.core.types import FloatArray, ImageArray
from tinysight.decoding.columns import (
    COLUMN_WIDTH,
    OTHER,
    SILENT_SYMBOLS,
    SPACE,
    SPECIAL_CHARACTERS,
    SYMBOL,
    UNREADABLE,
)
from tinysight.preprocessing.text_line import PADDING, TextLinePreprocessor
from tinysight.text.accents import fold_accents

BOX_OFFSET, BOX_STEPS_PER_PIXEL = 128, 2
VALUES_PER_COLUMN = 5
_MIN_SQUEEZE = 0.7


class TargetFlag(enum.IntFlag):
    """What a label does not distinguish, and whether its image is upside down."""

    NONE = 0
    LENIENT = 1  # Case, spaces, and a comma against a point.
    UNPUNCTUATED = 2
    UPSIDE_DOWN = 4


class LabelledLine(NamedTuple):
    """A grayscale line, its text from left to right, and each character's box if known."""

    image: ImageArray
    text: str
    boxes: FloatArray | None = None
    flags: TargetFlag = TargetFlag.NONE


class EncodedLine(NamedTuple):
    """A network input, padded to one of the encoder's widths, and its row of targets."""

    image: ImageArray
    targets: ImageArray


def batch_by_width(lines: Sequence[EncodedLine], batch_size: int) -> list[tuple[FloatArray, FloatArray]]:
    """Sort `lines` by width, and return batches of inputs and targets, each padded to its widest line."""
    lines = sorted(lines, key=lambda line: line.image.shape[1])
    return [_stack_lines(lines[start : start + batch_size]) for start in range(0, len(lines), batch_size)]


def _stack_lines(lines: Sequence[EncodedLine]) -> tuple[FloatArray, FloatArray]:
    height, width = lines[-1].image.shape
    images = np.zeros((len(lines), height, width, 1), np.float32)
    targets = np.zeros((len(lines), get_target_length(width)), np.float32)
    columns_start = 1 + width // COLUMN_WIDTH // 2
    for index, (image, row) in enumerate(lines):
        text, columns = np.split(row, [1 + image.shape[1] // COLUMN_WIDTH // 2])
        images[index, :, : image.shape[1], 0] = image
        targets[index, : len(text)] = text
        targets[index, columns_start : columns_start + len(columns)] = columns
    return images, targets


def get_target_length(width: int) -> int:
    """Return the length of a row of targets, for an input of `width` pixels."""
    column_count = width // COLUMN_WIDTH
    return 1 + column_count // 2 + VALUES_PER_COLUMN * column_count


class LineEncoder:
    """Encodes lines for one alphabet.

    Args:
        labels: The alphabet.
        preprocessor: The model's preprocessor.
        widths: Ascending. Each input is padded to the first that holds it, so that training has few shapes.
    """

    def __init__(
        self, labels: Sequence[str], preprocessor: TextLinePreprocessor, widths: Sequence[int]
    ) -> None:
        self._preprocessor, self._widths = preprocessor, widths
        self._classes = dict.fromkeys(SILENT_SYMBOLS, SYMBOL)
        self._classes |= {character: index for index, character in enumerate([*SPECIAL_CHARACTERS, *labels])}
        self._classes["\t"] = SPACE
        # The loss maps these classes to the blank, which CTC does not allow in a label.
        self._ignored_classes = {
            TargetFlag.LENIENT: {SPACE} if any(map(str.isalpha, labels)) else set(),
            TargetFlag.UNPUNCTUATED: {self._classes[mark] for mark in ".,-/:" if mark in self._classes},
        }

    def encode(self, line: LabelledLine) -> EncodedLine | None:
        """Return the input and its targets, or None if the line is blank or its text does not fit."""
        is_upside_down = TargetFlag.UPSIDE_DOWN in line.flags
        source = cv2.flip(line.image, -1) if is_upside_down else line.image
        inputs = self._preprocessor.preprocess(source)
        max_content_width = self._widths[-1] - 2 * PADDING - 1
        if inputs and (squeeze := max_content_width / (inputs.x_scale * source.shape[1])) < 1:
            inputs = (
                self._preprocessor.preprocess(source, stretch=squeeze) if squeeze > _MIN_SQUEEZE else None
            )
        if inputs is None or inputs.image.shape[1] > self._widths[-1]:
            return None
        width = next(width for width in self._widths if width >= inputs.image.shape[1])
        column_count = width // COLUMN_WIDTH
        classes = [self._classes.get(fold_accents(character)[:1], OTHER) for character in line.text]
        sequence = [] if is_upside_down else _collapse_runs(classes)
        for flag, ignored_classes in self._ignored_classes.items():
            if flag in line.flags:
                sequence = [index for index in sequence if index not in ignored_classes]
        # CTC needs a column for each character, and one between repeats.
        required = len(sequence) + sum(a == b for a, b in pairwise(sequence))
        if len(sequence) > column_count // 2 or required > 0.8 * inputs.image.shape[1] / COLUMN_WIDTH:
            return None
        targets = np.zeros(get_target_length(width), np.uint8)
        targets[: 1 + len(sequence)] = line.flags, *sequence
        if line.boxes is not None and len(line.boxes) and sequence:
            boxes = line.boxes * ((inputs.x_scale, inputs.y_scale) * 2) + (PADDING, 0, PADDING, 0)
            columns = targets[1 + column_count // 2 :].reshape(column_count, VALUES_PER_COLUMN)
            self._encode_columns(columns, np.array(classes), boxes)
        padding = width - inputs.image.shape[1]
        image = cv2.copyMakeBorder(inputs.image, 0, 0, 0, padding, cv2.BORDER_CONSTANT, value=0)
        return EncodedLine(image, targets)

    def _encode_columns(self, columns: ImageArray, classes: np.ndarray, boxes: np.ndarray) -> None:
        centers, x = (boxes[:, 0] + boxes[:, 2]) / 2, (np.arange(len(columns)) + 0.5) * COLUMN_WIDTH
        columns[(centers // COLUMN_WIDTH).astype(int).clip(0, len(columns) - 1), 0] = classes
        boxes, centers = boxes[classes != SPACE], centers[classes != SPACE]
        nearest = boxes[np.abs(x[:, None] - centers).argmin(axis=1)]
        nearest[:, ::2] -= x[:, None]
        nearest[:, 1::2] -= self._preprocessor.height / 2
        is_inside = (nearest[:, 0] < COLUMN_WIDTH) & (nearest[:, 2] > -COLUMN_WIDTH)
        columns[is_inside, 1:] = (nearest[is_inside] * BOX_STEPS_PER_PIXEL + BOX_OFFSET + 0.5).clip(1, 255)


def _collapse_runs(classes: list[int]) -> list[int]:
    sequence: list[int] = []
    for index in classes:
        if not (index in (SPACE, OTHER, UNREADABLE) and index == (sequence[-1] if sequence else SPACE)):
            sequence.append(index)
    return sequence[:-1] if sequence[-1:] == [SPACE] else sequence
