"""Label the regions of a page by their writing order, only where the region and label counts agree."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from tinysight.datasets.labels import format_truncated_list, normalize_label
from tinysight.errors import DataError
from tinysight.finding.regions import PageRegion
from tinysight.io.text_files import read_text

SKIP_LABEL = "<skip>"  # placeholder for a heading or any other region to exclude


@dataclass(frozen=True)
class LabelOrder:
    """The labels of a page, in writing order.

    Attributes:
        lines: The labels of each text line. With only one line, the page may wrap anywhere.
        unit: What one label applies to: a word or cell, or a whole row or column.
        repeat: Whether the labels may repeat, a whole number of times.
    """

    lines: list[list[str]]
    unit: Literal["item", "row", "column"] = "item"
    repeat: bool = False

    @property
    def is_right_to_left(self) -> bool:
        """Whether most letters are of a right-to-left script. Digits are left-to-right in every script."""
        bidi_classes = Counter(
            map(unicodedata.bidirectional, "".join(chain(*self.lines)).replace(SKIP_LABEL, ""))
        )
        return bidi_classes["R"] + bidi_classes["AL"] > bidi_classes["L"]

    def assign_labels(self, regions: Sequence[PageRegion]) -> tuple[list[str | None], str | None]:
        """Assign a label to each region.

        If `lines` has one line, the page's total must match. Otherwise the line count must match, and each
        line of the expected length is labeled if the count before it or after it is also as expected.

        Args:
            regions: The words or cells of one page, in reading order.

        Returns:
            A label per region, None where the counts disagree; and a description of the mismatch, or None.
        """
        labels: list[str | None] = list(chain(*self.lines))
        sizes = list(Counter(region.row for region in regions).values())
        if self.unit == "item" and len(self.lines) > 1:
            return self._assign_line_labels(sizes)
        unlabeled: list[str | None] = [None] * len(regions)
        if self.unit == "column" and len(set(sizes)) > 1:
            return unlabeled, f"its rows have {_format_sizes(sizes)} items, which do not form columns"
        label_indices = [
            {"item": index, "row": region.row, "column": region.column}[self.unit]
            for index, region in enumerate(regions)
        ]
        count = len(set(label_indices))
        if count != len(labels) and not (self.repeat and count % len(labels) == 0):
            return unlabeled, f"it has {count} {self.unit}s, and the order has {len(labels)} labels"
        return [labels[label_index % len(labels)] for label_index in label_indices], None

    def _assign_line_labels(self, sizes: list[int]) -> tuple[list[str | None], str | None]:
        lines = self.lines * (max(len(sizes) // len(self.lines), 1) if self.repeat else 1)
        expected_sizes = [len(line) for line in lines]
        if len(sizes) != len(lines):
            mismatch = f"its lines have {_format_sizes(sizes)} items, not {_format_sizes(expected_sizes)}"
            return [None] * sum(sizes), mismatch
        labels: list[str | None] = []
        mismatches = []
        for index, line in enumerate(lines):
            # A line of the expected length may still be shifted, if an earlier line wrapped early or late.
            matches_from_start = sum(sizes[:index]) == sum(expected_sizes[:index])
            matches_from_end = sum(sizes[index:]) == sum(expected_sizes[index:])
            if sizes[index] == len(line) and (matches_from_start or matches_from_end):
                labels += line
            else:
                labels += [None] * sizes[index]
                mismatches.append(f"line {index + 1} has {sizes[index]} items for {len(line)} labels")
        if not mismatches:
            return labels, None
        return labels, f"items and labels are misaligned: {format_truncated_list(mismatches)}"


def read_label_order(path: Path) -> list[list[str]]:
    """Read an order file.

    Args:
        path: A UTF-8 file of labels separated by spaces, or by tabs if it has any, so labels may have spaces.

    Returns:
        The labels of each text line.

    Raises:
        DataError: The file is not UTF-8, or contains no labels.
    """
    text = read_text(path)
    separator = "\t" if "\t" in text else None
    lines = [list(filter(None, map(normalize_label, line.split(separator)))) for line in text.splitlines()]
    lines = [line for line in lines if line]
    if not lines:
        raise DataError(f"{path} contains no labels. List them in page order, separated by spaces.")
    # One label per line is a plain list, and does not describe the page's lines.
    return [list(chain(*lines))] if all(len(line) == 1 for line in lines) else lines


def _format_sizes(sizes: list[int]) -> str:
    return " + ".join(map(str, sizes))
