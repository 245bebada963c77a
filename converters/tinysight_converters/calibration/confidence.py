"""Confidence calibration: measure an exported file on held-out data, and record the result in its card."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from tinysight.card import Card
from tinysight.constraints import Constraint
from tinysight.core.calibration import Calibration, ScoreStatistics, validate_max_error
from tinysight.core.results import extract_ascii_digits
from tinysight.core.types import ImageArray
from tinysight.datasets import Sample
from tinysight.datasets.labels import format_truncated_list
from tinysight.decoding.decision import depends_on_threshold
from tinysight.embeddings.head_removal import remove_classifier_head
from tinysight.errors import DataError, ModelError, OptionError
from tinysight.evaluation import evaluate
from tinysight.evaluation.open_set import OpenSetBenchmark
from tinysight.formats.container import ModelFormat
from tinysight.model import Model
from tinysight.preprocessing import decode_image_for
from tinysight.reader import Reader
from tinysight.runtimes import open_runtime
from tinysight.tasks import get_task_type
from tinysight.text.normalization import normalize_text
from tinysight_converters.calibration.confidence_fitting import CalibrationSample, fit_calibration
from tinysight_converters.calibration.default_threshold import select_default_threshold
from tinysight_converters.calibration.negative_samples import build_negative_samples
from tinysight_converters.scoring import ModelScore
from tinysight_converters.synthetic_images.corruptions import apply_corruptions

logger = logging.getLogger(__name__)

_UNCALIBRATED_CLASSES_KEY = "uncalibrated classes"
# The total weight of the negative samples relative to the positive ones, and their minimum count.
_DEFAULT_NEGATIVE_MIX = (0.1, 200)
_OPEN_VOCABULARY_NEGATIVE_MIX = (0.8, 800)  # On a page, most words are out of vocabulary.
_LEXICON_MISSING_FRACTION = 0.05
_LEXICON_NEIGHBORS_PER_ENTRY = 2
_MAX_FEATURE_SAMPLE_COUNT = 1000


def build_calibrated_card(
    model: Model,
    content: bytes,
    model_format: ModelFormat,
    score: ModelScore,
    negative_samples: Sequence[Sample],
    max_error: float | None = None,
) -> Card:
    """Add the measured calibration, score statistics and accuracy to a model's card.

    An embedder gets score statistics in place of a threshold. A photo classifier gets both: its statistics
    are those of its features.

    Args:
        model: The uncalibrated model, running on `content`.
        content: The model file.
        model_format: The format of `content`.
        score: The model's score on held-out samples.
        negative_samples: Real negative samples, if any.
        max_error: See `select_default_threshold`.

    Returns:
        An updated copy of `model.card`.
    """
    card = model.card
    metrics = card.metrics | {"held-out accuracy": round(score.evaluation.accuracy, 4)}
    if card.is_embedder:
        return replace(card, score_statistics=score.score_statistics, metrics=metrics)
    if card.preprocessing.is_natural_image:
        statistics = _compute_feature_statistics(card, content, model_format, score.samples)
        card = replace(card, score_statistics=statistics)
    calibration = calibrate_confidence(model, score.samples, negative_samples)
    card = replace(card, calibration=select_default_threshold(calibration, max_error), metrics=metrics)
    return record_uncalibrated_classes(card, score.samples)


def validate_target(max_error: float | None, is_embedder: bool) -> None:
    """Raise OptionError if `max_error` is set but invalid, or is set for an embedder."""
    if max_error is None:
        return
    if is_embedder:
        raise OptionError("An embedder stores no threshold. Pass --max-error when you read with its gallery.")
    validate_max_error(max_error)


def record_uncalibrated_classes(card: Card, samples: Sequence[Sample]) -> Card:
    """Return `card` with a metric that lists the classes without a sample, if there are any."""
    metrics = {key: value for key, value in card.metrics.items() if key != _UNCALIBRATED_CLASSES_KEY}
    sample_labels = {normalize_text(sample.label) for sample in samples}
    missing_labels = [label for label in card.labels if normalize_text(label) not in sample_labels]
    if card.is_classifier and missing_labels:
        metrics[_UNCALIBRATED_CLASSES_KEY] = missing_labels
        logger.warning(
            f"{len(missing_labels):,} of {len(card.labels):,} classes have no images and are uncalibrated, "
            f"so the error rate does not hold for them: {format_truncated_list(missing_labels)}."
        )
    return replace(card, metrics=metrics)


def calibrate_confidence(
    model: Model, samples: Sequence[Sample], negative_samples: Sequence[Sample]
) -> Calibration:
    """Fit a calibration to readings of `samples`, corrupted copies of them, and negative samples.

    The corruptions are uneven lighting, blur, noise and JPEG artifacts. A number reader reads both versions
    again under a simulated lexicon. All readings of one image count as one sample. The negative samples weigh
    10 % of `samples`, or 80 % for a word classifier; the real ones are those held out from `--refuse` and the
    recipe key `left_out`.

    Args:
        model: The uncalibrated model.
        samples: Held-out samples.
        negative_samples: Real negative samples, to which synthetic ones are added.

    Returns:
        The Platt scaling and the read-rate curve, for `select_default_threshold`.
    """
    rng = np.random.default_rng(0)
    preprocessor = model.card.preprocessing
    corrupted_samples = [
        replace(sample, source=_corrupt_image(decode_image_for(preprocessor, sample.image()), rng))
        for sample in samples
    ]
    constraints = [Constraint()]
    if get_task_type(model.card).reads_numbers(model.card):
        constraints.append(Constraint(lexicon=_simulate_lexicon(samples, rng)))
    # Readings of one image are not independent, so their weights sum to 1.
    positive_weight = 1 / (2 * len(constraints))
    positives: list[CalibrationSample] = []
    for constraint in constraints:
        reader = Reader([model], constraint)
        positives += _iter_calibration_samples(reader, [*samples, *corrupted_samples], positive_weight)

    negative_ratio, min_negative_count = (
        _OPEN_VOCABULARY_NEGATIVE_MIX if preprocessor.expects_unknown_inputs else _DEFAULT_NEGATIVE_MIX
    )
    negative_count = max(min_negative_count, len(samples) // 4)
    all_negative_samples = build_negative_samples(preprocessor, negative_samples, negative_count)
    negative_weight = negative_ratio * len(samples) / len(all_negative_samples)
    negatives = [
        negative._replace(is_correct=False)
        for negative in _iter_calibration_samples(Reader([model]), all_negative_samples, negative_weight)
    ]
    return fit_calibration(positives, negatives)


def _compute_feature_statistics(
    card: Card, content: bytes, model_format: ModelFormat, samples: Sequence[Sample]
) -> ScoreStatistics | None:
    """Measure a photo classifier's features for use in a gallery; None if they cannot serve one."""
    try:
        content, card = remove_classifier_head(content, model_format, replace(card, score_statistics=None))
        with closing(open_runtime(content, model_format, input_spec=card.input_spec)) as runtime:
            embedder = Model(card, runtime, 1)
            benchmark = OpenSetBenchmark.from_samples(embedder, samples[:_MAX_FEATURE_SAMPLE_COUNT])
            return benchmark.compute_score_statistics()
    except (DataError, ModelError):
        return None


def _iter_calibration_samples(
    reader: Reader, samples: Sequence[Sample], weight: float
) -> Iterator[CalibrationSample]:
    for _, reading, is_correct in evaluate(reader, samples).outcomes:
        probability = reading.confidence if depends_on_threshold(reading) else None
        yield CalibrationSample(probability, is_correct, weight)


def _corrupt_image(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    return apply_corruptions(image, rng, max(1.0, min(image.shape[:2]) / 26))


def _simulate_lexicon(samples: Sequence[Sample], rng: np.random.Generator) -> list[str]:
    """Build a realistic lexicon: a few labels are missing, and each has neighbors that differ by a digit."""
    entries = ["0"]
    for sample in samples:
        if rng.random() > _LEXICON_MISSING_FRACTION:
            entries.append(sample.label)
        digits = extract_ascii_digits(sample.label)
        for index in rng.integers(len(digits), size=_LEXICON_NEIGHBORS_PER_ENTRY) if digits else ():
            entries.append(f"{digits[:index]}{rng.integers(10)}{digits[index + 1 :]}")
    return entries
