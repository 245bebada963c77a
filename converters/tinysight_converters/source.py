"""The input of a conversion: a network, its card, and held-out samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import keras

from tinysight.card import Card
from tinysight.datasets import Sample, open_dataset
from tinysight_converters.keras_io.loading import load_keras_model
from tinysight_converters.run_directory import RunDirectory


@dataclass(frozen=True)
class ConversionSource:
    """`network` takes raw pixel values and outputs logits or an embedding.

    `refiner` is a text-line model's optional second network. `representative_samples` are inputs from beyond
    the held-out distribution, which int8 quantization must not clip. `attachments` are
    copied into each model file.
    """

    network: keras.Model
    card: Card
    held_out_samples: Sequence[Sample]
    negative_samples: Sequence[Sample] = ()
    refiner: keras.Model | None = None
    representative_samples: Sequence[Sample] = ()
    attachments: Mapping[str, bytes] = field(default_factory=dict)


def load_run(directory: Path, held_out_samples: Sequence[Sample] = ()) -> ConversionSource:
    """Load a finished training run for conversion.

    Args:
        directory: The run directory.
        held_out_samples: Replaces the run's validation samples, unless empty.

    Raises:
        ModelError: The run is unfinished or damaged.
    """
    run = RunDirectory(directory)
    card = run.read_card()
    negative_samples = open_dataset(run.negatives_path).samples if run.negatives_path.exists() else []
    network = load_keras_model(run.model_path)
    refiner = load_keras_model(run.refiner_path) if run.refiner_path.exists() else None
    held_out_samples = held_out_samples or open_dataset(run.validation_path).samples
    representative = open_dataset(run.representative_path).samples if run.representative_path.exists() else []
    return ConversionSource(
        network, card, held_out_samples, negative_samples, refiner, representative, run.read_attachments()
    )
