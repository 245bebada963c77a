"""Load the model that fine-tuning starts from, as float Keras networks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import keras

from tinysight.card import Card
from tinysight.errors import OptionError
from tinysight.model import (
    REFINER_ATTACHMENT,
    compute_model_id,
    find_model,
    list_bundled_models,
)
from tinysight_converters.run_directory import RunDirectory
from tinysight_converters.source import load_run
from tinysight_training.models.tflite_graph import dequantize_network

_SUPPORTED_KINDS = ("line", "text_line", "glyph", "object", "photo")


@dataclass(frozen=True)
class BaseModel:
    """A card, its networks, the model ID or run name that they came from, and its attachments."""

    card: Card
    networks: list[keras.Model]
    origin: str
    attachments: Mapping[str, bytes] = field(default_factory=dict)


def load_base_model(name: str) -> BaseModel:
    """Load a bundled model, an int8 TFLite file, a run directory or a run's model.keras.

    Raises:
        OptionError: The model is of a kind, format or precision that cannot be fine-tuned.
        DataError: The file has an operator that cannot be dequantized.
        ModelError: The file or the run is damaged.
    """
    path = Path(name)
    if name not in list_bundled_models() and (path.is_dir() or path == RunDirectory(path.parent).model_path):
        source = load_run(path if path.is_dir() else path.parent)
        _validate_kind(source.card, name)
        networks = [network for network in (source.network, source.refiner) if network is not None]
        return BaseModel(source.card, networks, source.card.name, source.attachments)
    file = find_model(name)
    card = Card.from_dict(file.card, file.name)
    _validate_kind(card, name)
    if card.input_spec or (card.precision, file.format) != ("int8", "tflite"):
        raise OptionError(
            f"{name} is {card.precision} {file.format}, but finetune needs an int8 .tflite that convert "
            "wrote, or a run directory."
        )
    contents = filter(None, (file.content, file.attachments.get(REFINER_ATTACHMENT)))
    networks = [dequantize_network(content, name) for content in contents]
    return BaseModel(card, networks, compute_model_id(card.name, file.content), file.attachments)


def _validate_kind(card: Card, name: str) -> None:
    if card.is_embedder:
        raise OptionError(f"{name} is a gallery or an embedder. Add images to a gallery with enroll.")
    if card.preprocessing.kind not in _SUPPORTED_KINDS:
        raise OptionError(
            f"{name} is a {card.preprocessing.kind} model, but finetune takes line, glyph and photo models. "
            "Add the images to its data, and train it again."
        )
