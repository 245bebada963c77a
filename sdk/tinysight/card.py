"""The model card: the metadata in each model file, and its mapping to the stored JSON keys.

A card is plain data. Neither it nor its preprocessor imports a detector or a runtime.
"""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Any

from tinysight.core.calibration import Calibration, CurvePoint, ScoreStatistics
from tinysight.core.input_spec import InputSpec
from tinysight.errors import ModelError
from tinysight.preprocessing import PREPROCESSOR_TYPES, Preprocessor

CARD_VERSION = 3
MAX_DIMENSIONS = 8192
_MAX_INPUT_SIZE = 4096

# Stored key -> field. The stored keys are a file format, and do not change when a field is renamed.
_CALIBRATION_FIELDS = {
    "slope": "slope",
    "offset": "offset",
    "curve": "curve",
    "samples": "sample_count",
    "max_error": "max_error",
    "threshold": "threshold",
}
_INPUT_SPEC_FIELDS = {
    "black": "black_level",
    "white": "white_level",
    "bgr": "is_bgr",
    "probabilities": "outputs_probabilities",
}
_SCORE_STATISTICS_FIELDS = {
    "dimensions": "dimensions",
    "labels": "label_count",
    "strangers": "impostor_mean",
    "spread": "impostor_std",
    "own": "genuine_median",
    "tail": "tail_factor",
}
_SIZE_FIELDS = {"height": "height", "width": "width"}
_PREPROCESSOR_FIELDS = {
    "face": {**_SIZE_FIELDS, "colour": "color", "frontal": "frontal", "viola_jones": "viola_jones"},
    "glyph": {"size": "size", "fill": "fill", "binarise": "binarize"},
    "letterbox": {**_SIZE_FIELDS, "colour": "color", "pad_level": "pad_level", "centered": "centered"},
    "line": {"height": "height"},
    "object": {**_SIZE_FIELDS, "colour": "color"},
    "photo": {**_SIZE_FIELDS, "colour": "color"},
    "text_line": {"height": "height"},
    "word": {**_SIZE_FIELDS, "right_to_left": "right_to_left"},
}


@dataclass(frozen=True)
class Card:
    """Everything that is needed to use a network, and its provenance. See docs/file-formats.md.

    Attributes:
        name: The model's name.
        labels: The classes, or a line model's alphabet, in output order. An embedder has none.
        preprocessing: The parameters that turn an image into the network's input.
        calibration: The mapping from the network's probability to a confidence.
        description: One line on what the model reads.
        precision: int8, float16 or float32, or "as supplied" for a wrapped file.
        dataset_licenses: The license of each training dataset, by its name.
        metrics: What was measured on the file when it was created.
        input_spec: For a wrapped file, the conventions that replace uint8 input and logit output.
        score_statistics: The gallery score distributions of an embedder, or of a photo classifier's features.
    """

    name: str
    labels: tuple[str, ...]
    preprocessing: Preprocessor
    calibration: Calibration = field(default_factory=Calibration)
    description: str = ""
    precision: str = "float32"
    dataset_licenses: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    input_spec: InputSpec | None = None
    score_statistics: ScoreStatistics | None = None

    @property
    def is_classifier(self) -> bool:
        """Whether the network has one output for each class of a closed set."""
        return bool(self.labels) and not self.preprocessing.outputs_sequence

    @property
    def is_embedder(self) -> bool:
        """Whether the network outputs an embedding, which is matched against a gallery."""
        return not self.labels and not self.preprocessing.outputs_sequence

    @property
    def task(self) -> str:
        """The task's name, for storage and display."""
        if self.preprocessing.outputs_sequence:
            return "transcribe"
        return "classify" if self.labels else "identify"

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, in the lowest card version that can represent it."""
        stored = {
            "version": max(self.preprocessing.min_card_version, 1 if self.labels else 2),
            "task": self.task,
            "name": self.name,
            "labels": self.labels,
            "preprocessing": serialize_preprocessor(self.preprocessing),
            "calibration": _serialize_fields(self.calibration, _CALIBRATION_FIELDS),
            "about": self.description,
            "precision": self.precision,
            "data": dict(self.dataset_licenses),
            "figures": deepcopy(self.metrics),
            "feed": self.input_spec and _serialize_fields(self.input_spec, _INPUT_SPEC_FIELDS),
        }
        if self.score_statistics:
            stored["likeness"] = _serialize_fields(self.score_statistics, _SCORE_STATISTICS_FIELDS)
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any], source: str) -> Card:
        """Validate and parse a stored card.

        Args:
            stored: The card's JSON object. Unknown top-level keys are ignored.
            source: The name of its file, for error messages.

        Raises:
            ModelError: The card is invalid, or was written by a newer release.
        """
        try:
            if stored["version"] > CARD_VERSION or stored["preprocessing"]["kind"] not in PREPROCESSOR_TYPES:
                raise ModelError(
                    f"{source} was created by a newer release of tinysight (card version "
                    f"{stored['version']}; this release reads up to {CARD_VERSION}). Upgrade tinysight."
                )
            statistics = stored.get("likeness")
            card = cls(
                name=str(stored["name"]),
                labels=() if stored["task"] == "identify" else _parse_labels(stored["labels"]),
                preprocessing=_parse_preprocessor(stored["preprocessing"]),
                calibration=_parse_calibration(stored["calibration"]),
                description=str(stored["about"]),
                precision=str(stored["precision"]),
                dataset_licenses=dict(stored["data"]),
                metrics=dict(stored["figures"]),
                input_spec=None if stored["feed"] is None else _parse_input_spec(stored["feed"]),
                score_statistics=None if statistics is None else _parse_score_statistics(statistics),
            )
            if not (card.labels or card.score_statistics):
                raise ValueError("an embedder needs the key likeness")
            if stored["task"] != card.task:
                raise ValueError(f"task {stored['task']!r} does not match kind {card.preprocessing.kind!r}")
        except ModelError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ModelError(f"{source} has a faulty card ({error!r}). Convert the model again.") from error
        return card


def serialize_preprocessor(preprocessor: Preprocessor) -> dict[str, Any]:
    """Return the value of a card's `preprocessing` key."""
    stored = _serialize_fields(preprocessor, _PREPROCESSOR_FIELDS[preprocessor.kind])
    return stored | {"kind": preprocessor.kind}


def _serialize_fields(record: object, fields_by_key: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(record, name) for key, name in fields_by_key.items()}


def _parse_labels(labels: Any) -> tuple[str, ...]:
    is_list = isinstance(labels, list | tuple) and labels
    if not (is_list and all(isinstance(label, str) and label for label in labels)):
        raise ValueError("labels must be a non-empty list of non-empty strings")
    return tuple(labels)


def _parse_preprocessor(stored: dict[str, Any]) -> Preprocessor:
    preprocessor_type = PREPROCESSOR_TYPES[stored["kind"]]
    fields_by_key = _PREPROCESSOR_FIELDS[stored["kind"]]
    # An option that is ignored would silently give the network the wrong input.
    if unknown_keys := stored.keys() - {"kind", *fields_by_key}:
        raise ValueError(f"preprocessing has unknown keys: {sorted(unknown_keys)}")
    field_types = {definition.name: definition.type for definition in fields(preprocessor_type)}
    for key, name in fields_by_key.items():
        value = stored[key]
        if field_types[name] == "bool" and value not in (True, False):
            raise ValueError(f"preprocessing.{key} must be true or false")
        if field_types[name] == "int" and not (type(value) is int and 0 < value <= _MAX_INPUT_SIZE):
            raise ValueError(f"preprocessing.{key} must be an integer from 1 to {_MAX_INPUT_SIZE}")
    preprocessor = preprocessor_type(**{name: stored[key] for key, name in fields_by_key.items()})
    preprocessor.validate()
    return preprocessor


def _parse_input_spec(stored: dict[str, Any]) -> InputSpec:
    black, white = (tuple(map(float, stored[key])) for key in ("black", "white"))
    if (len(black), len(white)) not in ((1, 1), (3, 3)) or not math.isfinite(sum(black + white)):
        raise ValueError("feed.black and feed.white must be one or three finite numbers each")
    return InputSpec(black, white, bool(stored["bgr"]), bool(stored["probabilities"]))


def _parse_score_statistics(stored: dict[str, Any]) -> ScoreStatistics:
    statistics = ScoreStatistics(
        dimensions=int(stored["dimensions"]),
        label_count=int(stored["labels"]),
        impostor_mean=float(stored["strangers"]),
        impostor_std=float(stored["spread"]),
        genuine_median=float(stored["own"]),
        tail_factor=float(stored["tail"]),
    )
    if not (
        0 < statistics.dimensions <= MAX_DIMENSIONS
        and 1 < statistics.label_count < 1e9
        and abs(statistics.impostor_mean) < 7
        and 1e-3 < statistics.impostor_std < 10
        and abs(statistics.genuine_median) < 7
        and 1 <= statistics.tail_factor < 100
    ):
        raise ValueError("a value of likeness is out of range")
    return statistics


def _parse_calibration(stored: dict[str, Any]) -> Calibration:
    slope, offset, max_error, threshold = (
        float(stored[key]) for key in ("slope", "offset", "max_error", "threshold")
    )
    if not (math.isfinite(slope + offset) and 0 <= threshold <= 1 and 0 < max_error <= 1):
        raise ValueError("a value of calibration is out of range")
    curve = tuple(CurvePoint(*map(float, point)) for point in stored["curve"])
    return Calibration(slope, offset, curve, int(stored["samples"]), max_error, threshold)
