"""Convert `produce`, with a threshold that is cross-validated on the scenes that its first stage left out.

The collection's own validation split is too small to support a target error rate of 1 %.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tinysight.card import Card
from tinysight.datasets import Sample
from tinysight.formats.container import read_model_file
from tinysight.images import to_bgr
from tinysight_converters.calibration.confidence import record_uncalibrated_classes
from tinysight_converters.output_file import write_model_file
from tinysight_converters.pipeline import convert_model
from tinysight_converters.run_directory import RunDirectory
from tinysight_converters.source import load_run
from tinysight_training.augmentation.photo import apply_color_jitter
from tinysight_training.synthesis.photo_compositing import cut_out_product, place_on_counter

# It minimizes the held-out log loss. Without it, the probabilities of the clearest photos all round to 1.
_TEMPERATURE = 3.0


def convert_produce(run: RunDirectory, fold_run: RunDirectory) -> Path:
    """Convert both runs, and return the model file of `run`, with the calibration of `fold_run`.

    That includes its embedding statistics, which cover every class and shifted scenes.
    """
    fold_path, model_path = _convert_run(fold_run, is_shifted=True), _convert_run(run, is_shifted=False)
    fold_file, model_file = read_model_file(fold_path), read_model_file(model_path)
    fold_card, card = (Card.from_dict(file.card, file.name) for file in (fold_file, model_file))
    metrics = card.metrics | {"calibrated on": "scenes that an earlier stage left out"}
    card = replace(
        card, calibration=fold_card.calibration, score_statistics=fold_card.score_statistics, metrics=metrics
    )
    card = record_uncalibrated_classes(card, load_run(fold_run.path).held_out_samples)
    write_model_file(model_path, model_file.content, model_file.format, card.to_dict())
    return model_path


def _convert_run(run: RunDirectory, is_shifted: bool) -> Path:
    source = load_run(run.path)
    head = source.network.get_layer("head")
    head.set_weights([weights / _TEMPERATURE for weights in head.get_weights()])
    if is_shifted:
        source = replace(source, held_out_samples=_shift_scenes(source.held_out_samples))
    return convert_model(source, run.path, ["tflite"], overwrite=True)[0]


def _shift_scenes(samples: Sequence[Sample]) -> list[Sample]:
    """Put a sixth of `samples` on synthetic counters, and a sixth in other light. None is duplicated."""
    rng, result = np.random.default_rng(0), []
    for index, sample in enumerate(samples):
        image = to_bgr(sample.image())
        if index % 6 == 1:
            image = place_on_counter(cut_out_product(image, None, rng), rng).image
        elif index % 6 == 4:
            image = apply_color_jitter(image, rng, 1.0)
        result.append(replace(sample, source=image))
    return result
