"""The conversion pipeline: export, check parity with Keras, calibrate confidence, and only then write."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

import keras

from tinysight.core.calibration import Calibration
from tinysight.errors import ConversionError, OptionError
from tinysight.formats.container import ModelFormat, embed_card
from tinysight.io.atomic import write_atomically
from tinysight.model import REFINER_ATTACHMENT, WORD_LIST_ATTACHMENT, Model
from tinysight.runtimes import open_runtime
from tinysight_converters.calibration.confidence import build_calibrated_card, validate_target
from tinysight_converters.calibration.confidence_summary import format_calibration_summary
from tinysight_converters.calibration.int8_quantization import build_representative_dataset
from tinysight_converters.export.context import Precision
from tinysight_converters.export.onnx import export_onnx
from tinysight_converters.export.tflite import export_tflite
from tinysight_converters.export.tflite_metadata import add_tflite_metadata
from tinysight_converters.keras_io.runtime import create_keras_model
from tinysight_converters.parity import find_regression
from tinysight_converters.scoring import ModelScore, score_held_out_samples, score_model
from tinysight_converters.source import ConversionSource

logger = logging.getLogger(__name__)

EXPORTERS = {"tflite": export_tflite, "onnx": export_onnx}


class _ExportResult(NamedTuple):
    content: bytes
    attachments: dict[str, bytes]
    model: Model
    score: ModelScore


def convert_model(
    source: ConversionSource,
    output_directory: Path,
    formats: Sequence[ModelFormat] = ("tflite", "onnx"),
    precision: Precision = "int8",
    *,
    max_error: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write `output_directory/model.<format>` for every format, or for none of them.

    Args:
        source: The network, its card and its held-out samples. A refiner is exported in the same format and
            precision, and stored as an attachment; parity and calibration apply to the whole cascade.
        output_directory: Created if it does not exist.
        formats: Keys of `EXPORTERS`.
        precision: The precision of the exported weights.
        max_error: The error rate that the stored threshold targets. See `select_default_threshold`.
        overwrite: Whether to replace existing model files.

    Returns:
        The written paths, in the order of `formats`.

    Raises:
        OptionError: A format is unknown, an output path is in use, or `max_error` is not supported.
        ConversionError: An export failed, or an exported file is less accurate than the Keras model.
    """
    output_paths = _resolve_output_paths(output_directory, formats, overwrite)
    validate_target(max_error, source.card.is_embedder)
    card = replace(source.card, precision=precision, calibration=Calibration())
    word_list = source.attachments.get(WORD_LIST_ATTACHMENT, b"")
    keras_model = replace(create_keras_model(source.network, card, source.refiner), word_list=word_list)
    reference = score_held_out_samples(keras_model, source.held_out_samples)
    keras_accuracy = reference.evaluation.accuracy
    logger.info(
        f"Keras reads {keras_accuracy:.2%} of {len(reference.evaluation.outcomes):,} held-out images."
    )
    representative_dataset = build_representative_dataset(
        card.preprocessing, [*source.representative_samples, *reference.samples], source.negative_samples
    )

    def export_and_score(model_format: ModelFormat, precision: Precision) -> _ExportResult:
        content = EXPORTERS[model_format](source.network, precision, representative_dataset)
        if model_format == "tflite" and card.is_classifier:
            content = add_tflite_metadata(content, card)
        model = replace(keras_model, runtime=open_runtime(content, model_format))
        attachments = dict(source.attachments)
        if source.refiner is not None:
            refiner_content = EXPORTERS[model_format](source.refiner, precision, representative_dataset)
            attachments[REFINER_ATTACHMENT] = refiner_content
            model = replace(model, refiner=open_runtime(refiner_content, model_format))
        return _ExportResult(content, attachments, model, score_model(model, reference.samples))

    content_by_path = {}
    for model_format, path in output_paths.items():
        content, attachments, model, score = export_and_score(model_format, precision)
        if regression := find_regression(reference, score):
            logger.info(
                f"The {precision} {model_format} file loses accuracy. Looking for a precision that does not."
            )
            passing_precisions = (
                higher_precision
                for higher_precision in _get_higher_precisions(precision)
                if not find_regression(reference, export_and_score(model_format, higher_precision).score)
            )
            raise ConversionError(
                f"The {precision} {model_format} file {regression}. Nothing was written. "
                + _format_remedy(source.network, precision, next(passing_precisions, None))
            )
        calibrated_card = build_calibrated_card(
            model, content, model_format, score, source.negative_samples, max_error
        )
        calibrated_card.metrics["held-out accuracy in Keras"] = round(keras_accuracy, 4)
        content_by_path[path] = embed_card(
            content, model_format, calibrated_card.to_dict(), attachments=attachments
        )
        size_kb = len(content_by_path[path]) / 1000
        logger.info(
            f"{path.name}: {size_kb:,.0f} KB, reads {score.evaluation.accuracy:.2%}. "
            + format_calibration_summary(calibrated_card, score.evaluation)
        )
    _write_model_files(output_directory, content_by_path)
    return list(content_by_path)


def _resolve_output_paths(
    output_directory: Path, formats: Sequence[ModelFormat], overwrite: bool
) -> dict[ModelFormat, Path]:
    if not formats or not set(formats) <= EXPORTERS.keys():
        raise OptionError(f"Unknown format in {','.join(formats)!r}. Choose from {', '.join(EXPORTERS)}.")
    if output_directory.exists() and not output_directory.is_dir():
        raise OptionError(
            f"{output_directory} is a file. --out must be a directory, in which to write model.{formats[0]}."
        )
    paths = {model_format: output_directory / f"model.{model_format}" for model_format in formats}
    if not overwrite and (existing_paths := [path for path in paths.values() if path.exists()]):
        raise OptionError(
            f"{existing_paths[0]} exists. Choose another --out, or add --overwrite to replace it."
        )
    return paths


def _write_model_files(output_directory: Path, content_by_path: dict[Path, bytes]) -> None:
    """Write every file before any is renamed into place, and report stale files of other formats."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for path, content in content_by_path.items():
            stack.enter_context(write_atomically(path)).write_bytes(content)
    for model_format in EXPORTERS:
        path = output_directory / f"model.{model_format}"
        if path not in content_by_path and path.exists():
            logger.info(
                f"{path} is from an earlier conversion, perhaps of another network, and was left as it is."
            )


def _get_higher_precisions(precision: Precision) -> tuple[Precision, ...]:
    precisions = get_args(Precision)
    return precisions[precisions.index(precision) + 1 :]


def _format_remedy(
    network: keras.Model, failed_precision: Precision, passing_precision: Precision | None
) -> str:
    if passing_precision is None:
        return "No higher precision passes either, so the network has a layer that is converted incorrectly."
    remedy = f"It passes in {passing_precision}: add --precision {passing_precision}."
    is_transformer = any(
        isinstance(layer, keras.layers.LayerNormalization) for layer in network._flatten_layers()
    )
    if is_transformer and failed_precision == "int8":
        return f"A transformer's activations exceed the dynamic range of int8. {remedy}"
    return remedy
