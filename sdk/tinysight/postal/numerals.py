"""Reads a postcode in the numerals of another script, with number models."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tinysight.constraints import Constraint
from tinysight.core.results import Candidate, Reading
from tinysight.core.stages import leave_unwrapped
from tinysight.decoding.decision import is_plausible
from tinysight.model import Model
from tinysight.postal.blocks import Block, is_address_line
from tinysight.postal.country import Country
from tinysight.postal.directory import Directory
from tinysight.postal.layout import Layout
from tinysight.postal.lines import MailLine
from tinysight.tasks.line_strip import LineStrip
from tinysight.tasks.transcribe import create_recognizer
from tinysight.text.normalization import normalize_text

_MAX_LINE_COUNT = 4


class NumeralReader:
    """Runs the number `models` on the lines of a block that can hold a postcode of `country`."""

    def __init__(self, models: Sequence[Model], country: Country, directory: Directory | None) -> None:
        self._recognizers = [create_recognizer(model, leave_unwrapped) for model in models]
        self._country = country
        pattern = "|".join(country.formats).replace("9", r"\d").replace("A", "[A-Z]")
        self._constraint = Constraint(pattern, directory) if models else Constraint()

    def read(self, layout: Layout, block: Block) -> Iterator[tuple[MailLine, Reading]]:
        """Yield each plausible code in ASCII, with its line. Boxes are in the piece's image."""
        for line in self._list_lines(block):
            for recognizer in self._recognizers:
                strip = LineStrip(layout.locations[line.source_index], [recognizer])
                for reading in strip.decode_readings(0, self._constraint, is_among_words=False):
                    if not (is_plausible(reading) and (box := reading.box)):
                        continue
                    code = self._country.format_code(normalize_text(reading.candidates[0].text))
                    # The detected line may extend into another column.
                    is_inside = (
                        line.bounds.left - box.height < box.x + box.width / 2 < line.bounds.right + box.height
                    )
                    # The text model may have read these digits too, as a house or reference number.
                    if code and is_inside and (line.spans or code not in normalize_text(line.text)):
                        yield line, Reading((Candidate(code, reading.confidence),), reading.reason, box)

    def _list_lines(self, block: Block) -> list[MailLine]:
        """Return the last lines, except for the addressee's name, streets, references and plain words."""
        country, lines = self._country, block.lines[len(block.lines) > 1 :][-_MAX_LINE_COUNT:]
        return [
            line
            for index, line in enumerate(lines)
            if not (line.is_confident and re.fullmatch(r"[A-Za-z ,.]+", line.text))
            and not country.reference_labels.matches_start(line.text)
            and not country.unit_labels.matches_start(line.text)
            and sum(is_address_line(other, country) and other.is_legible for other in lines[index + 1 :]) < 2
        ]
