"""The fine-tuning pipeline: split the site data, train, write a run directory, and convert it."""

from __future__ import annotations

import logging
import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tinysight.card import Card
from tinysight.core.calibration import compute_wilson_upper_bound
from tinysight.datasets import Dataset, Sample, save_samples, split_dataset
from tinysight.datasets.labels import format_truncated_list
from tinysight.datasets.sampling import select_random_subset
from tinysight.datasets.splitting import Splits
from tinysight.errors import ConversionError, DataError, OptionError
from tinysight.io.atomic import write_json
from tinysight_converters.calibration.confidence import validate_target
from tinysight_converters.keras_io.runtime import create_keras_model
from tinysight_converters.parity import find_accuracy_regression
from tinysight_converters.pipeline import convert_model
from tinysight_converters.run_directory import RunDirectory
from tinysight_converters.scoring import score_held_out_samples
from tinysight_converters.source import load_run
from tinysight_training.engine.resume import check_directory_ownership
from tinysight_training.finetuning.base_model import BaseModel, load_base_model
from tinysight_training.finetuning.classifiers import GlyphFinetuning, PhotoFinetuning
from tinysight_training.finetuning.labels import match_labels
from tinysight_training.finetuning.lines import BinarizedLineFinetuning, TextLineFinetuning
from tinysight_training.finetuning.loop import train_student
from tinysight_training.finetuning.task import FinetuningTask
from tinysight_training.train import UNKNOWN_LICENSE

logger = logging.getLogger(__name__)

SUMMARY_FILENAME = "finetune.json"
_TASK_TYPES: dict[str, type[FinetuningTask]] = {
    "line": BinarizedLineFinetuning,
    "text_line": TextLineFinetuning,
    "glyph": GlyphFinetuning,
    "object": PhotoFinetuning,
    "photo": PhotoFinetuning,
}
_VALIDATION_FRACTION = 0.2
_MIN_TRAIN_COUNT, _MIN_VALIDATION_COUNT = 16, 4
_STEPS_PER_SQUARE_ROOT = 36  # Of the number of training images.
_REPRESENTATIVE_COUNT = 64  # Of training images, and as many synthetic ones.


def finetune_model(
    model_name: str,
    dataset: Dataset,
    output_directory: Path,
    *,
    step_count: int | None = None,
    max_error: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Fine-tune a model, and write it to `output_directory` as a run and as calibrated int8 files.

    Args:
        model_name: A bundled name, an int8 TFLite file or a run directory.
        dataset: The site images. Its validation split, or else a fifth of it, is held out for calibration.
        output_directory: A new or empty directory, or with `overwrite` an earlier result.
        step_count: The number of training steps; by default it grows with the number of images.
        max_error: The error rate that the stored threshold targets. See `select_default_threshold`.
        overwrite: Whether to replace an earlier result.

    Returns:
        The paths of model.tflite and model.onnx.

    Raises:
        OptionError: The model, `output_directory` or `max_error` is unusable.
        DataError: The data is unusable, or the result is significantly less accurate than the base model.
        ConversionError: The int8 files are less accurate than the trained network.
    """
    run = RunDirectory(output_directory)
    _validate_output_directory(run, model_name, overwrite)
    validate_target(max_error, is_embedder=False)
    base = load_base_model(model_name)
    splits = split_site_data(dataset, base.card)
    _validate_support(max_error, len(splits.val))
    before = score_held_out_samples(
        create_keras_model(base.networks[0], base.card, *base.networks[1:]), splits.val
    )

    task = create_finetuning_task(base, splits.train)
    if new_labels := task.labels[len(base.card.labels) :]:
        logger.info(f"New classes: {format_truncated_list(new_labels)}.")
    step_count = step_count or round(_STEPS_PER_SQUARE_ROOT * math.sqrt(len(splits.train)))
    logger.info(f"Fine-tuning {base.origin} on {len(splits.train):,} images.")
    train_student(task, step_count)

    card = _build_card(output_directory.resolve().name, base, task, splits)
    after = score_held_out_samples(create_keras_model(task.networks[0], card, *task.networks[1:]), splits.val)
    accuracies = {"before": before.evaluation.accuracy, "after": after.evaluation.accuracy}
    message = (
        f"Accuracy on {len(after.samples):,} held-out images: {accuracies['before']:.1%} before "
        f"fine-tuning, and {accuracies['after']:.1%} after."
    )
    if find_accuracy_regression(before.evaluation, after.evaluation):
        raise DataError(f"{message} Nothing was written. Check that the labels match the images.")
    logger.info(message)

    output_directory.mkdir(parents=True, exist_ok=True)
    summary = {"base": base.origin, "images": len(splits.train), "steps": step_count, "accuracy": accuracies}
    write_json(output_directory / SUMMARY_FILENAME, summary)
    _write_run(run, card, task, splits, base.attachments)
    try:
        return convert_model(
            load_run(output_directory), output_directory, max_error=max_error, overwrite=True
        )
    except (OptionError, ConversionError) as error:
        directory = shlex.quote(str(output_directory))
        raise type(error)(
            f"{error} The fine-tuned weights were saved; to convert them with other options, run: "
            f"tinysight convert {directory} --out {directory} --overwrite"
        ) from error


def create_finetuning_task(base: BaseModel, samples: Sequence[Sample]) -> FinetuningTask:
    """Return the task for the kind of `base`, which will train on `samples`."""
    return _TASK_TYPES[base.card.preprocessing.kind](base, samples)


def split_site_data(dataset: Dataset, card: Card) -> Splits:
    """Return the training and validation samples that the model of `card` can learn. A test split is unused.

    Raises:
        DataError: There are too few usable images.
    """
    samples = match_labels([sample for sample in dataset.samples if sample.split != "test"], card)
    splits = split_dataset(Dataset(samples), validation=_VALIDATION_FRACTION, test=0)
    for note in dataset.notes + splits.notes:
        logger.info("%s", note)
    if len(splits.train) < _MIN_TRAIN_COUNT or len(splits.val) < _MIN_VALIDATION_COUNT:
        raise DataError(
            f"The data gives {len(splits.train)} images for training and {len(splits.val)} for calibration, "
            f"but finetune needs at least {_MIN_TRAIN_COUNT} and {_MIN_VALIDATION_COUNT}. Label more images."
        )
    return splits


def _validate_output_directory(run: RunDirectory, model_name: str, overwrite: bool) -> None:
    check_directory_ownership(run.path, SUMMARY_FILENAME, "a result of finetune")
    model_path = Path(model_name).resolve()
    if model_path.exists() and model_path.is_relative_to(run.path.resolve()):
        raise OptionError(f"--out {run.path} would replace the base model {model_name}. Choose another.")
    if (run.path / SUMMARY_FILENAME).exists() and not overwrite:
        raise OptionError(f"{run.path} holds an earlier result. Choose another --out, or add --overwrite.")


def _validate_support(max_error: float | None, validation_count: int) -> None:
    """Refuse, before training, a target that even a model without errors could not support."""
    min_error = compute_wilson_upper_bound(0, validation_count) / 2
    if max_error is not None and max_error < min_error:
        raise OptionError(
            f"--max-error {max_error:g} is too low: {validation_count:,} held-out images support "
            f"{math.ceil(min_error * 1e3) / 1e3:g} at best. Label more images, raise it, or omit it for a "
            "conservative threshold."
        )


def _build_card(name: str, base: BaseModel, task: FinetuningTask, splits: Splits) -> Card:
    site_licenses = {sample.collection: UNKNOWN_LICENSE for sample in splits.train}
    return Card(
        name,
        tuple(task.labels),
        base.card.preprocessing,
        description=base.card.description,
        dataset_licenses=site_licenses | base.card.dataset_licenses,
        metrics={"held out": splits.held_out, "fine-tuned from": base.origin},
    )


def _write_run(
    run: RunDirectory, card: Card, task: FinetuningTask, splits: Splits, attachments: Mapping[str, bytes]
) -> None:
    # A few dozen held-out images would give activation ranges that clip the base model's other inputs.
    rng = np.random.default_rng(2)
    representative_samples = select_random_subset(splits.train, _REPRESENTATIVE_COUNT) + [
        Sample("synthetic", "synthetic", task.generate_synthetic_image(rng))
        for _ in range(_REPRESENTATIVE_COUNT)
    ]
    with run.replace_atomically() as staging:
        for network, path in zip(task.networks, (staging.model_path, staging.refiner_path), strict=False):
            network.save(path)
        save_samples(staging.validation_path, splits.val)
        save_samples(staging.representative_path, representative_samples)
        staging.write_attachments(attachments)
        staging.write_card(card)
