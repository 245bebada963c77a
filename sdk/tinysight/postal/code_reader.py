"""Reads the postcode of one address block, with the text model and any number models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from tinysight.core.regions import RotatedRect
from tinysight.core.results import Box, Character, Reading
from tinysight.core.stages import leave_unwrapped
from tinysight.decoding.character_alignment import align_characters
from tinysight.decoding.decision import (
    Evidence,
    Scores,
    add_evidence,
    decide,
    decide_scores,
    is_plausible,
)
from tinysight.decoding.line_output import StringDistribution
from tinysight.decoding.transcripts import LineView
from tinysight.decoding.words import get_bounds
from tinysight.model import Model
from tinysight.postal.blocks import Block, is_address_line
from tinysight.postal.country import Country
from tinysight.postal.destination import CodeLocation, locate_code
from tinysight.postal.directory import Directory
from tinysight.postal.layout import Layout
from tinysight.postal.lines import MailLine
from tinysight.postal.numerals import NumeralReader
from tinysight.postal.postcode import PostcodeScorer, search_span
from tinysight.tasks.cascade_recognizer import MIN_CLEAR_PROBABILITY, CascadeRecognizer

_MIN_CONFLICT_CONFIDENCE, _MAX_UNREADABLE_PROBABILITY = 0.5, 0.03

BoxMapper = Callable[[RotatedRect], Box]


class _ModelResult(NamedTuple):
    scores: Scores
    threshold: float
    unreadable_probability: float


class CodeReader:
    """`models` are a text model and then any number models, in Latin digits or in other numerals."""

    def __init__(self, models: Sequence[Model], country: Country, directory: Directory | None) -> None:
        self._model, self._country = models[0], country
        latin_models = list(filter(_reads_latin_digits, models[1:]))
        self._digit_recognizers = [CascadeRecognizer(model, leave_unwrapped) for model in latin_models]
        self._numeral_reader = NumeralReader(
            [m for m in models[1:] if m not in latin_models], country, directory
        )
        self._scorer = PostcodeScorer(country, directory)

    def list_doubtful_lines(self, layout: Layout, block: Block, location: CodeLocation) -> list[MailLine]:
        """Return the lines whose second pass may change the code or its confidence."""
        distribution = _search_code(layout, location)
        is_code_clear = self._scorer.compute_best_probability(distribution) >= MIN_CLEAR_PROBABILITY
        doubtful_lines = [] if is_code_clear else [location.line]
        place_texts = self._list_place_texts(block, location)
        if self._scorer.needs_place_names(location.span.code, place_texts):
            doubtful_lines += [
                line for line in self._list_place_lines(block, location.line) if not line.is_confident
            ]
        return doubtful_lines

    def read_block(self, layout: Layout, block: Block, get_box: BoxMapper) -> Reading:
        """Return the postcode of `block`, or a refusal."""
        location = locate_code(block, self._country)
        reading = decide((), None, Evidence.CONSTRAINT_MISMATCH)
        if location:
            reading = self._decode_code(layout, block, location, get_box)
            if reading.accepted and location.span.code and location.line.is_confident:
                return reading
        for line, other in self._numeral_reader.read(layout, block):
            x, y, width, height, _ = cast(Box, other.box)
            rect = RotatedRect(x + width / 2, y + height / 2, width, height)
            other = replace(other, box=get_box(layout.piece.map_to_frame(rect)))
            place_texts = [place_line.text for place_line in self._list_place_lines(block, line)]
            if self._scorer.has_conflict(other.candidates[0].text, place_texts):
                other = add_evidence(other, Evidence.CONSTRAINT_MISMATCH)
            if not is_plausible(reading):
                is_contested = location and location.has_competitor
                reading = add_evidence(other, Evidence.CONFLICTING_READINGS) if is_contested else other
            elif other.candidates[0].text != reading.candidates[0].text:
                return add_evidence(reading, Evidence.CONFLICTING_READINGS)
        return reading

    def _list_place_texts(self, block: Block, location: CodeLocation) -> list[str]:
        line, span, _ = location
        return [
            f"{line.text[: span.start]},{line.text[span.stop :]}" if other is line else other.text
            for other in self._list_place_lines(block, line)
        ]

    def _list_place_lines(self, block: Block, code_line: MailLine) -> list[MailLine]:
        """Return the lines around the code, but never the first, which is the addressee's name."""
        lines = [line for line in block.lines if line is code_line or is_address_line(line, self._country)]
        index = lines.index(code_line)
        return lines[max(min(1, index), index - 2) :]

    def _decode_code(
        self, layout: Layout, block: Block, location: CodeLocation, get_box: BoxMapper
    ) -> Reading:
        line, span, has_competitor = location
        results = list(self._iter_results(layout, block, location))
        scores, threshold, _ = results[0]
        # A number model confirms a low-confidence code by accepting it, and conflicts by reading another.
        for other, other_threshold, _ in results[1:]:
            (text, confidence), (other_text, other_confidence) = scores.candidates[0], other.candidates[0]
            if other_text != text:
                has_competitor |= other.satisfies_constraint and other_confidence >= _MIN_CONFLICT_CONFIDENCE
            elif confidence < threshold and other_confidence >= other_threshold:
                scores, threshold = other, other_threshold
        output, transform = layout.get_views(line)[0]
        tokens = output.tokens[line.offset + span.start : line.offset + span.stop]

        def map_box(*bounds: float) -> Box:
            return get_box(layout.piece.map_to_frame(transform.map_to_source(*bounds)))

        text, confidence = scores.candidates[0]
        characters = tuple(
            Character(token.character, max(token.probability, confidence), map_box(*token[4:]))
            for token in align_characters(text, tokens)
        )
        box = map_box(*get_bounds(tokens))
        reading = decide_scores(scores, threshold, box, partial(tuple, characters))
        # One model's evidence of a cancelled or covered character holds, however confident another is.
        if any(result.unreadable_probability > _MAX_UNREADABLE_PROBABILITY for result in results):
            reading = add_evidence(reading, Evidence.UNREADABLE)
        if set(text) <= set("01") and len(set(text)) == 1:  # Empty boxes, or the bars of a barcode.
            reading = add_evidence(reading, Evidence.OUT_OF_DISTRIBUTION)
        return add_evidence(reading, Evidence.CONFLICTING_READINGS) if has_competitor else reading

    def _iter_results(self, layout: Layout, block: Block, location: CodeLocation) -> Iterator[_ModelResult]:
        """Yield the result of the text model, and then of each model of Latin digits."""
        place_texts = self._list_place_texts(block, location)
        views_by_model = [(self._model, layout.get_views(location.line))]
        for recognizer in self._digit_recognizers:
            if line := recognizer.recognize(layout.locations[location.line.source_index], 0):
                views_by_model.append((recognizer.model, line.views))
        for model, views in views_by_model:
            distribution = _search_code(layout, location, views)
            scores = self._scorer.score(distribution, place_texts, model.card.calibration)
            yield _ModelResult(scores, model.threshold, distribution.unreadable_probability)


def _reads_latin_digits(model: Model) -> bool:
    return model.card.preprocessing.is_cascade and "0" in model.card.labels


def _search_code(
    layout: Layout, location: CodeLocation, views: Sequence[LineView] = ()
) -> StringDistribution:
    """Search in `views`, which by default are the text model's."""
    line, span, _ = location
    text_views = layout.get_views(line)
    return search_span(views or text_views, text_views[0], line.offset + span.start, line.offset + span.stop)
