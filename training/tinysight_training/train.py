"""The training pipeline: split the data, train the recipe's task, evaluate, and write the run directory."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras

from tinysight.card import Card
from tinysight.datasets import Dataset, Sample, save_samples
from tinysight.datasets.sampling import select_random_subset
from tinysight.datasets.splitting import Splits
from tinysight.errors import DataError
from tinysight.evaluation import Evaluation
from tinysight.evaluation.report import write_report
from tinysight.model import find_model, list_bundled_models
from tinysight_converters.run_directory import RunDirectory
from tinysight_training.data.splits import select_samples, split_for_recipe, split_negative_samples
from tinysight_training.engine.history import EpochCallback, History, Scores
from tinysight_training.engine.resume import (
    REPORT_FILENAME,
    build_run_config,
    check_run_directory,
    initialize_run,
    load_finished_scores,
    write_scores,
)
from tinysight_training.engine.task import TrainingContext, TrainingTask
from tinysight_training.models.backbones import BACKBONE_LICENSES
from tinysight_training.recipe import Recipe
from tinysight_training.registry import create_task

logger = logging.getLogger(__name__)

_MAX_EXCLUDED_NEGATIVES = 300
UNKNOWN_LICENSE = "none stated"


def run_training(
    recipe: Recipe,
    dataset: Dataset,
    output_directory: Path,
    *,
    negative_samples: Sequence[Sample] = (),
    overwrite: bool = False,
    reuse: bool = False,
    on_epoch_end: EpochCallback | None = None,
) -> Scores:
    """Train a model, or resume an interrupted run, and write the run directory.

    Args:
        recipe: The training configuration.
        dataset: The labeled images.
        output_directory: The run directory.
        negative_samples: Real out-of-distribution images that the model must reject.
        overwrite: Whether to replace an existing run.
        reuse: Whether to skip training if a finished run has the same recipe and data.
        on_epoch_end: Called with the history after each epoch.

    Returns:
        The scores on the test split, or on the validation split if there are no test samples.

    Raises:
        OptionError: If `output_directory` holds another run or unrelated files.
        DataError: If the data is unusable with this recipe, or training diverges.
    """
    run = RunDirectory(output_directory)
    check_run_directory(run, overwrite or reuse)
    inherited_licenses = _read_initial_model_licenses(recipe)
    if recipe.teacher and not recipe.backbone:  # The teachers are converted models.
        for name in recipe.teacher.split("+"):
            inherited_licenses |= _read_model_licenses(name)
    splits, excluded_samples = select_samples(split_for_recipe(dataset, recipe), recipe)
    config = build_run_config(recipe, [*splits.train, *splits.val, *splits.test, *negative_samples])
    if reuse and (scores := load_finished_scores(run, config)):
        return scores
    check_run_directory(run, overwrite)
    notes = dataset.notes + splits.notes
    for note in notes:
        logger.info("%s", note)

    train_negatives, calibration_negatives = split_negative_samples(negative_samples)
    task = create_task(recipe, splits.train, train_negatives)
    label_summary = textwrap.shorten(" ".join(task.labels), 200)
    logger.info("Learning %d %s: %s", len(task.labels), task.label_noun, label_summary)
    validation_samples = _build_validation_samples(task, splits)

    keras.utils.set_random_seed(recipe.seed)
    checkpoint_path = initialize_run(run, config, overwrite)
    if checkpoint_path.exists():
        logger.info("Resuming %s.", output_directory)
    result = task.train_model(TrainingContext(validation_samples, checkpoint_path, on_epoch_end))

    card = _build_card(output_directory.resolve().name, task, splits, negative_samples)
    card = replace(card, dataset_licenses=inherited_licenses | card.dataset_licenses)
    evaluated = task.evaluate_model(result, card, splits, validation_samples)
    card, evaluation = evaluated.card, evaluated.evaluation
    scores = _compute_scores(task, evaluation, result.history)

    calibration_negatives += select_random_subset(excluded_samples, _MAX_EXCLUDED_NEGATIVES)
    calibration_negatives += result.negative_samples
    with run.replace_atomically() as staging:
        result.model.save(staging.model_path)
        if result.refiner is not None:
            result.refiner.save(staging.refiner_path)
        save_samples(staging.validation_path, evaluated.validation_samples)
        if calibration_negatives:
            shuffled_negatives = select_random_subset(calibration_negatives, len(calibration_negatives))
            save_samples(staging.negatives_path, shuffled_negatives)
        description = f"the {evaluated.split_name} split, before calibration"
        write_report(staging.path / REPORT_FILENAME, card, evaluation, description, notes, result.history)
        write_scores(staging, scores, config)
        staging.write_card(card)
    checkpoint_path.unlink(missing_ok=True)
    logger.info(f"Accuracy on {scores['images']:,} {evaluated.split_name} images: {scores['accuracy']:.2%}.")
    return scores


def _read_initial_model_licenses(recipe: Recipe) -> dict[str, str]:
    """Return the dataset licenses in the card of the model that training starts from, if it has a card.

    Raises:
        DataError: If the recipe's `start_from` is neither a file nor a bundled model.
    """
    source, bundled_names = recipe.initial_weights_path, list_bundled_models()
    if not source:
        return {}
    if source not in bundled_names and not Path(source).is_file():
        raise DataError(
            f"start_from names {source}, which is neither a file (a run's model.keras, or an int8 .tflite) "
            f"nor a bundled model ({', '.join(bundled_names)})."
        )
    if recipe.starts_from_converted_model:
        return _read_model_licenses(source)
    run = RunDirectory(Path(source).parent)
    return dict(run.read_card().dataset_licenses) if run.card_path.exists() else {}


def _read_model_licenses(name: str) -> dict[str, str]:
    file = find_model(name)
    return dict(Card.from_dict(file.card, file.name).dataset_licenses)


def _build_validation_samples(task: TrainingTask, splits: Splits) -> list[Sample]:
    """Return the validation samples of the recipe's `validation_collections`, or of all if it names none."""
    collections = task.recipe.validation_collections
    samples = task.build_eval_samples(
        [sample for sample in splits.val if not collections or sample.collection in collections]
    )
    if not samples:
        raise DataError("The validation split is empty. Add images to each class, or check validate_on.")
    return samples


def _build_card(name: str, task: TrainingTask, splits: Splits, negative_samples: Sequence[Sample]) -> Card:
    """Return the uncalibrated card, with the license of each collection and pretrained model."""
    recipe = task.recipe
    licenses = {sample.collection: UNKNOWN_LICENSE for sample in [*splits.train, *negative_samples]}
    for pretrained in filter(None, (recipe.backbone, recipe.teacher) if recipe.backbone else ()):
        source_name = Path(pretrained).name if Path(pretrained).is_dir() else pretrained
        licenses[source_name] = BACKBONE_LICENSES.get(pretrained, UNKNOWN_LICENSE)
    return Card(
        name,
        task.get_card_labels(),
        task.preprocessor,
        description=recipe.description,
        dataset_licenses=licenses | recipe.licenses,
        metrics={"held out": splits.held_out},
    )


def _compute_scores(task: TrainingTask, evaluation: Evaluation, history: History) -> Scores:
    scores = {"images": len(evaluation.outcomes), "epochs": len(history), "accuracy": evaluation.accuracy}
    if task.reports_class_metrics:
        for averaging, values in evaluation.compute_averages().items():
            names = (f"{averaging} precision", f"{averaging} recall", f"{averaging} F1")
            scores |= zip(names, values, strict=True)
    return scores
