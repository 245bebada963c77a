"""The kiosk's recognition logic: a produce classifier, a gallery of enrolled products and a number reader."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from catalog import format_display_name, get_name_key

import tinysight
from tinysight import DataError, Gallery, ModelError, OptionError, Reading
from tinysight.core.results import extract_ascii_digits
from tinysight.core.types import ImageArray
from tinysight.gallery import Enrollment
from tinysight.images import to_bgr
from tinysight.preprocessing import FacePreprocessor
from tinysight.tasks.inputs import extract_inputs

MAX_SUGGESTIONS = 3
# The shopper confirms each suggestion, so this can be far below the acceptance threshold.
_MIN_SUGGESTION_CONFIDENCE = 0.25
_MIN_NUMBER_CONFIDENCE = 0.02
_MIN_FACE_AREA_FRACTION = 0.08
_INTEGER = re.compile(r"\d[\d ]*")  # "1.5" must not become a count of 15.

Result = TypeVar("Result")

logger = logging.getLogger("kiosk")


class Suggestion(NamedTuple):
    """Products to offer, best first. `kind` is set if only the variety is in doubt."""

    verdict: Literal["sure", "unsure", "not recognised"]
    products: list[str]
    kind: str | None = None


class NumberSuggestion(NamedTuple):
    """Integers in ASCII digits, best first. Unless the first is `accepted`, the shopper must select one."""

    accepted: bool
    numbers: list[str]


class Shop:
    """Thread-safe, since readers and galleries are. Only teaching depends on a readable gallery file."""

    def __init__(self, model: str, gallery_path: Path, number_model: str, kinds: dict[str, str]) -> None:
        """Load the models, and create the gallery if it is missing. `kinds` is from `read_kinds`."""
        self.gallery_path = gallery_path.absolute()
        self._model, self._kinds = model, kinds
        self._classifier = tinysight.load(model)
        self._number_reader = tinysight.load(number_model)
        self._is_gallery_readable = True
        self._open_gallery()

    def get_kind(self, product: str) -> str | None:
        return self._kinds.get(get_name_key(product))

    def list_enrolled_products(self) -> list[str] | None:
        """Return the names in the gallery, or None if its file is missing or corrupt."""
        return self._query_gallery(lambda: self._gallery.names)

    def list_products(self) -> list[str]:
        """Return the display names of all built-in and enrolled products, sorted."""
        built_in = map(format_display_name, self._classifier.labels)
        return sorted({*built_in, *(self.list_enrolled_products() or ())}, key=str.casefold)

    def enroll_product(self, name: str, photos: list[bytes]) -> Enrollment:
        """Enroll `photos` under `name`, reusing an existing spelling so that a product has one name.

        Raises:
            DataError: If a photo contains a large face.
        """
        images = [to_bgr(photo) for photo in photos]
        for number, image in enumerate(images, 1):
            if _contains_large_face(image):
                raise DataError(f"Photo {number} shows a face. Drop it, and show only the product.")
        if self.list_enrolled_products() is None:
            self._open_gallery()
        existing_names = {get_name_key(product): product for product in self.list_products()}
        return self._gallery.enroll(existing_names.get(get_name_key(name), name), images)

    def remove_product(self, name: str) -> None:
        if name not in self._gallery:
            raise DataError(f"{name} is not a taught product.")
        self._gallery.remove(name)

    def suggest_numbers(self, image: bytes) -> NumberSuggestion:
        """Return the plausible integers in the encoded `image`, including those of a refused reading."""
        reading = self._number_reader.read(image)
        numbers = [
            extract_ascii_digits(text)
            for text, confidence in reading.candidates
            if _INTEGER.fullmatch(text) and confidence >= _MIN_NUMBER_CONFIDENCE
        ]
        return NumberSuggestion(bool(_INTEGER.fullmatch(reading.text or "")), list(dict.fromkeys(numbers)))

    def suggest_products(self, image: bytes) -> Suggestion:
        """Return up to `MAX_SUGGESTIONS` products for the encoded `image`, best first."""
        frame = to_bgr(image)
        classified = self._classifier.read(frame)
        matched = self._query_gallery(lambda: self._gallery_reader.read(frame))
        if matched is None:
            matched = Reading(reason="unknown")
        is_produce = classified.reason != "unknown" and classified.confidence >= _MIN_SUGGESTION_CONFIDENCE
        scored_names = [
            (score, format_display_name(label)) for label, score in classified.candidates if is_produce
        ]
        if _is_plausible(matched, is_produce):
            # Enrolled products are out of distribution for the classifier, which may be confidently wrong.
            # But the same counter alone can give a doubtful match, which a probable product outranks.
            is_outranked = not matched.accepted and is_produce and classified.confidence > 0.5
            bonus = matched.reason != "unknown" and not is_outranked
            weight = classified.confidence if is_outranked else 1
            min_score = matched.confidence / 10
            scored_names += [
                (weight * score + bonus, name) for name, score in matched.candidates if score >= min_score
            ]
        products = list(dict.fromkeys(name for _, name in sorted(scored_names, reverse=True)))[
            :MAX_SUGGESTIONS
        ]
        if not products or (not (classified.accepted or matched.accepted) and _contains_large_face(frame)):
            return Suggestion("not recognised", [])
        accepted = {classified.text and format_display_name(classified.text), matched.text} - {None}
        if accepted == {products[0]}:
            return Suggestion("sure", products)
        kinds = [self.get_kind(product) for product in products[:2]]
        return Suggestion("unsure", products, kinds[0] if kinds.count(kinds[0]) == 2 else None)

    def _open_gallery(self) -> None:
        path = self.gallery_path
        gallery = Gallery.open(path) if path.exists() else Gallery.create(path, self._model)
        if not gallery.card.preprocessing.is_natural_image:
            raise OptionError(f"{path} is not a gallery of products. Give another --gallery.")
        self._gallery, self._gallery_reader = gallery, tinysight.load(path)

    def _query_gallery(self, query: Callable[[], Result]) -> Result | None:
        """Return the result of `query`, or None if the gallery is unreadable. Each outage is logged once."""
        try:
            result = query()
        except (OSError, ModelError) as error:
            if self._is_gallery_readable:
                logger.warning("Taught products are unavailable: %s", error)
            self._is_gallery_readable = False
            return None
        self._is_gallery_readable = True
        return result


def _is_plausible(matched: Reading, is_produce: bool) -> bool:
    """Unless the classifier detects produce, a gallery match must not be refused as unknown."""
    return matched.confidence >= _MIN_SUGGESTION_CONFIDENCE and (is_produce or matched.reason != "unknown")


def _contains_large_face(frame: ImageArray) -> bool:
    """Detect a shopper's face, which a counter camera often sees and must not classify as produce."""
    min_area = _MIN_FACE_AREA_FRACTION * frame.shape[0] * frame.shape[1]
    return any(
        box.width * box.height >= min_area for _, box in extract_inputs(FacePreprocessor(color=True), frame)
    )
