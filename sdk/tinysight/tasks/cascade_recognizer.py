"""Read a line with a cascade: one pass for every line, and two views where its confidence is low."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import cast

import cv2

from tinysight.constraints import Constraint
from tinysight.core.results import Box, Candidate, Character, Reading
from tinysight.core.stages import Stage, StageHook
from tinysight.core.truncation import is_truncated
from tinysight.core.types import MAX_WIDTH, FloatArray, ImageArray
from tinysight.decoding.character_alignment import align_characters
from tinysight.decoding.columns import (
    COLUMN_WIDTH,
    EXTRA_CHANNEL_COUNT,
    OTHER,
    SPECIAL_CHARACTERS,
    UNREADABLE,
)
from tinysight.decoding.confidence import MIN_PASS_RATE, score_hypotheses
from tinysight.decoding.decision import BLANK_READING, Evidence, add_evidence, decide_scores
from tinysight.decoding.line_output import CharacterToken, LineOutput
from tinysight.decoding.number_grammar import insert_spaces
from tinysight.decoding.spans import is_number_alphabet, is_texture
from tinysight.decoding.transcripts import (
    LineView,
    Transcript,
    is_blank,
    may_hold_number,
    transcribe_number,
    transcribe_numbers,
    transcribe_text,
)
from tinysight.decoding.word_prior import WordPrior
from tinysight.decoding.words import Word, get_bounds
from tinysight.errors import ModelError
from tinysight.model import Model
from tinysight.preprocessing.text_line import InputTransform, TextLineInput, TextLinePreprocessor
from tinysight.tasks.line_strip import LineLocation

# Below this, the second pass runs. Above it, that would change few readings, and triple their time.
MIN_CLEAR_PROBABILITY = 0.8
# With a lower limit, the text model's confident errors raise its threshold, and it accepts a sixth less.
MIN_CLEAR_TEXT_PROBABILITY = 0.99
# A trace of damage in a reading that may be accepted gets every view: few occluders escape them all.
MAX_CLEAR_UNREADABLE_PROBABILITY, _MIN_ACCEPTABLE_PROBABILITY = 0.003, 0.93
# The margins of a detected line, in its heights. Those at its ends show an occluder or a missed character.
_VERTICAL_MARGIN, _END_MARGIN = 0.18, 0.9
# Each view of the second pass: its vertical margin in text heights, and its stretch.
_SECOND_PASS_VIEWS = ((0.2, 1.1), (0.1, 0.9))
# If the text fills this much of the first pass's input, a text model reuses that pass as one of the two
# views. A number model would lose accuracy in cluttered frames.
_MIN_REUSED_TEXT_FRACTION = 0.55
_UNCERTAIN_FLIP_LOG_ODDS = (-3.0, 8.0)
# Few enough that each keeps its own interpreter: resizing one costs time, and fragments the heap.
_NETWORK_WIDTHS = (*range(48, 208, 16), 224, 256, 304, 368, 432, 512, 720, 1024, 1440, MAX_WIDTH)

Network = Callable[[ImageArray], FloatArray]


class CascadeRecognizer:
    """The `LineRecognizer` for the preprocessing kind "text_line"."""

    reads_loose_crops = True

    def __init__(self, model: Model, stage_hook: StageHook) -> None:
        self.model, self.reads_numbers = model, is_number_alphabet(model.card.labels)
        self.preprocess = stage_hook(
            Stage.PREPROCESSING, cast(TextLinePreprocessor, model.card.preprocessing).preprocess
        )
        self.run_second_pass = stage_hook(Stage.INFERENCE, (model.refiner or model.runtime).run)
        self.run_first_pass = stage_hook(Stage.INFERENCE, model.runtime.run)
        self.word_prior = WordPrior(model.word_list) if model.word_list else None
        self._symbols = (*SPECIAL_CHARACTERS, *model.card.labels)

    def recognize(self, location: LineLocation, rotation: int) -> CascadeLine | None:
        region = location.get_region(rotation, _VERTICAL_MARGIN, _END_MARGIN)
        if not (inputs := self.preprocess(location.image, region)):
            return None
        output = self.compute_output(self.run_first_pass, inputs)
        return None if is_blank(output) else CascadeLine(self, location, rotation, inputs, output)

    def compute_output(self, network: Network, inputs: TextLineInput) -> LineOutput:
        """Run one of the two networks.

        Raises:
            ModelError: The output's shape does not match the card's labels.
        """
        image, card = inputs.image, self.model.card
        width = image.shape[1]
        padding = _NETWORK_WIDTHS[bisect_left(_NETWORK_WIDTHS, width)] - width
        padded = cv2.copyMakeBorder(image, 0, 0, 0, padding, cv2.BORDER_CONSTANT, value=0)
        values = network(padded[None, :, :, None])
        if values.ndim != 4 or values.shape[3] != len(self._symbols) + EXTRA_CHANNEL_COUNT:
            raise ModelError(f"{card.name} has {len(card.labels)} labels, but outputs {values.shape[1:]}.")
        return LineOutput(values[0, 0, : width // COLUMN_WIDTH], self._symbols, len(image))


class CascadeLine:
    """A `RecognizedLine` after the fast pass. The second pass runs during decoding, if it is needed."""

    is_solid = True

    def __init__(
        self,
        recognizer: CascadeRecognizer,
        location: LineLocation,
        rotation: int,
        inputs: TextLineInput,
        output: LineOutput,
    ) -> None:
        self._first_log_odds = output.upside_down_log_odds
        self._recognizer, self._location, self._rotation = recognizer, location, rotation
        self._inputs, self._views, self._is_refined = inputs, [LineView(output, inputs.transform)], False

    @cached_property
    def upside_down_log_odds(self) -> float:
        """If uncertain, it costs another inference, which a line without any reading seldom needs."""
        recognizer, location, log_odds = self._recognizer, self._location, self._first_log_odds
        if not _UNCERTAIN_FLIP_LOG_ODDS[0] < log_odds < _UNCERTAIN_FLIP_LOG_ODDS[1]:
            return log_odds
        region = location.get_region(self._rotation, _VERTICAL_MARGIN, _END_MARGIN)
        if not (flipped := recognizer.preprocess(location.image, region._replace(angle=region.angle + 180))):
            return log_odds
        # The network recognizes upright text far more reliably than inverted text.
        output = recognizer.compute_output(recognizer.run_first_pass, flipped)
        return (log_odds - output.upside_down_log_odds) / 2

    @property
    def views(self) -> Sequence[LineView]:
        """The first pass's output; or after `refine`, the second pass's outputs."""
        return self._views

    def refine(self) -> None:
        """Run the second pass, unless it has run."""
        if not self._is_refined:
            self._run_second_pass()

    @property
    def has_words(self) -> bool:
        return any(token.character == SPECIAL_CHARACTERS[OTHER] for token in self._views[0].output.tokens)

    def decode_readings(self, constraint: Constraint, is_among_words: bool) -> list[Reading]:
        transcripts = self._transcribe(constraint)
        if (
            not self._is_refined
            and self._is_doubtful(transcripts, constraint)
            and self.upside_down_log_odds <= _UNCERTAIN_FLIP_LOG_ODDS[1]
        ):
            self._run_second_pass(any(_may_hide_damage(item, constraint) for item in transcripts))
            transcripts = self._transcribe(constraint)
        return [
            self._build_reading(transcript, constraint, is_among_words)
            for transcript in transcripts
            if not (self._recognizer.reads_numbers and _is_word(transcript))
        ]

    def is_truncated(self, box: Box) -> bool:
        image_size, line = self._location.image.shape[::-1], self._location.line
        tokens = self._views[0].output.tokens
        has_unreadable_end = any(
            t.character == SPECIAL_CHARACTERS[UNREADABLE] for t in tokens[:1] + tokens[-1:]
        )
        if line:
            # A partial character at the border may not be read, so the box ends before it.
            margins = (1.2 * line.height, 0.3 * line.height) * 2
            return (line.clipped or has_unreadable_end) and is_truncated(box, image_size, margins)
        # In a crop, text that touches one end and leaves the other empty is not tightly cropped.
        is_suspect = has_unreadable_end or image_size[0] - box.width > 3 * box.height
        return is_suspect and is_truncated(box, image_size, (0.12 * box.height, -math.inf) * 2)

    def decode_refusal(self) -> Reading:
        output = self._views[0].output
        tokens = [token for token in output.tokens if token.character != " "]
        if not tokens:
            return BLANK_READING
        transcript = transcribe_number(self._views, Word(tokens, 0, len(output.probabilities)), Constraint())
        return add_evidence(self._build_reading(transcript, Constraint(), False), Evidence.NO_TEXT)

    def _transcribe(self, constraint: Constraint) -> list[Transcript]:
        if self._recognizer.reads_numbers:
            return transcribe_numbers(self._views, constraint)
        # A word that is doubtful enough for the prior always gets the second pass.
        return transcribe_text(
            self._views, constraint, self._recognizer.word_prior if self._is_refined else None
        )

    def _is_doubtful(self, transcripts: Sequence[Transcript], constraint: Constraint) -> bool:
        if not (transcripts or self._location.line):
            return True
        if not self._recognizer.reads_numbers:
            return any(item.hypotheses[0][1] < MIN_CLEAR_TEXT_PROBABILITY for item in transcripts)
        doubtful = [
            item
            for item in transcripts
            if item.hypotheses[0][1] < MIN_CLEAR_PROBABILITY or _may_hide_damage(item, constraint)
        ]
        if self._location.line:
            return not all(map(_is_clutter, doubtful))
        return bool(doubtful) or may_hold_number(self._views[0].output)

    def _run_second_pass(self, needs_every_view: bool = False) -> None:
        """Replace the fast view by the second pass's views, framed on the text that the fast pass located."""
        recognizer, location, inputs = self._recognizer, self._location, self._inputs
        tokens = [token for token in self._views[0].output.tokens if token.character != " "]
        _, top, _, bottom = get_bounds(tokens) if tokens else (0, 0, 0, len(inputs.image))
        outer = location.get_region(self._rotation, _VERTICAL_MARGIN, _END_MARGIN)
        text_height = max(bottom - top, len(inputs.image) / 4) / inputs.y_scale
        # The first region may have been clipped to the image, so measure the text's offset in the second.
        center = inputs.transform.map_to_source(0, top, 0, bottom)
        offset, half_length = outer.get_offset(center.x, center.y)[1], outer.length / 2
        is_well_framed = tokens and bottom - top >= _MIN_REUSED_TEXT_FRACTION * len(inputs.image)
        is_first_reused = is_well_framed and not (recognizer.reads_numbers or recognizer.model.refiner)
        refined = [(inputs, self._views[0].output)] if is_first_reused else []
        for margin, stretch in _SECOND_PASS_VIEWS[: 1 if refined and not needs_every_view else None]:
            half_height = (0.5 + margin) * text_height
            region = outer.get_part(-half_length, offset - half_height, half_length, offset + half_height)
            if view_inputs := recognizer.preprocess(location.image, region, stretch):
                refined.append(
                    (view_inputs, recognizer.compute_output(recognizer.run_second_pass, view_inputs))
                )
        self._is_refined = True
        if refined:
            self._inputs = refined[0][0]
            self._views = [LineView(output, view_inputs.transform) for view_inputs, output in refined]

    def _build_reading(self, transcript: Transcript, constraint: Constraint, is_among_words: bool) -> Reading:
        model, (hypotheses, tokens, other, unreadable) = self._recognizer.model, transcript
        if self._recognizer.reads_numbers and is_among_words and _is_letter_like(hypotheses[0][0]):
            hypotheses = [(text, probability / 2) for text, probability in hypotheses]
            other += (1 - other) * 0.49
        competing_mass = 1 - (1 - other) * (1 - unreadable)
        # Pruned numbers mostly differ by a digit, so a pattern does not exclude them.
        pass_rate = 1.0 if self._recognizer.reads_numbers else MIN_PASS_RATE
        scores = score_hypotheses(hypotheses, competing_mass, constraint, model.card.calibration, pass_rate)
        # What is unreadable may well satisfy the constraint, and so is uncertain, not a mismatch.
        candidates = tuple(
            Candidate(self._format_text(text, tokens, constraint), p) for text, p in scores.candidates
        )
        scores = scores._replace(
            candidates=candidates,
            unknown_probability=other,
            satisfies_constraint=scores.satisfies_constraint or unreadable > 0.5,
        )
        text, confidence = candidates[0]
        aligned = align_characters(text, tokens)
        transform, image_size = self._inputs.transform, self._location.image.shape[::-1]
        region = transform.map_to_source(*get_bounds(aligned if max(other, unreadable) < 0.5 else tokens))
        box = Box(*region.get_box(image_size)[:4], self._location.angle + self._rotation)
        locate_characters = partial(_locate_characters, aligned, confidence, transform, image_size)
        reading = decide_scores(scores, model.threshold, box, locate_characters)
        if unreadable > 0.5:
            reading = add_evidence(reading, Evidence.UNREADABLE)
        return add_evidence(reading, Evidence.OUT_OF_DISTRIBUTION) if is_texture(text) else reading

    def _format_text(self, text: str, tokens: Sequence[CharacterToken], constraint: Constraint) -> str:
        if self._recognizer.reads_numbers:
            return text if constraint and "/" not in text else insert_spaces(text, tokens)
        unspaced = text.replace(" ", "")
        if constraint.pattern:
            is_code = not any(space in constraint.pattern.source for space in (" ", r"\s"))
        else:
            is_code = constraint.validator is not None and constraint.lexicon is None
        return (
            unspaced
            if constraint and (is_code or unspaced.isdecimal()) and constraint.matches(text)
            else text
        )


def _locate_characters(
    tokens: Sequence[CharacterToken], confidence: float, transform: InputTransform, image_size: Sequence[int]
) -> tuple[Character, ...]:
    """No character is less likely to be correct than the whole text is."""
    return tuple(
        Character(
            token.character,
            max(token.probability, confidence),
            transform.map_to_source(*token[4:]).get_box(image_size),
        )
        for token in tokens
    )


def _may_hide_damage(transcript: Transcript, constraint: Constraint) -> bool:
    min_probability = MIN_CLEAR_PROBABILITY if constraint else _MIN_ACCEPTABLE_PROBABILITY
    return (
        transcript.hypotheses[0][1] >= min_probability
        and transcript.unreadable_probability > MAX_CLEAR_UNREADABLE_PROBABILITY
    )


def _is_clutter(transcript: Transcript) -> bool:
    """Return whether a detected number is so improbable that a second pass would not recover it."""
    is_fragment = transcript.hypotheses[0][1] < 0.05 and _count_digits(transcript) < 3
    return is_fragment or transcript.other_probability > 0.999


def _count_digits(transcript: Transcript) -> int:
    return sum(token.character.isdecimal() for token in transcript.tokens)


def _is_word(transcript: Transcript) -> bool:
    """Return whether a number's transcript is a word, of which a letter or two resemble digits."""
    return transcript.other_probability > 0.5 and _count_digits(transcript) < 2


def _is_letter_like(text: str) -> bool:
    """The words "I" and "O" cannot be told from 1 and 0 by their shape."""
    return text in ("0", "1")
