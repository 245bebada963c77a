"""The options, pixel noise and output of the scripts that train a text-line model for a fixed time."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import keras
from keras import ops

from tinysight_converters.run_directory import RunDirectory
from tinysight_training.bundled.line_readers import LINE_READERS, create_reader_task, write_reader_run
from tinysight_training.tasks.text_line import TextLineTask

PIXEL_MEAN = 96  # Of the preprocessor's output.


def create_parser(docstring: str, default_worker_count: int) -> ArgumentParser:
    """Return a parser of the common options, described by the first line of `docstring`."""
    parser = ArgumentParser(description=docstring.splitlines()[0])
    parser.add_argument("name", choices=LINE_READERS, help="the model to train")
    parser.add_argument("data", type=Path, help="the directory of collections that docs/models.md describes")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=30, help="default: %(default)s")
    parser.add_argument("--workers", type=int, default=default_worker_count, help="default: %(default)s")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a recipe key"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a finished run")
    return parser


def parse_arguments(parser: ArgumentParser) -> Namespace:
    """Parse and validate the command line."""
    options = parser.parse_args()
    for name, value in vars(options).items():
        if type(value) in (int, float) and value <= 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    if {setting.partition("=")[0].strip() for setting in options.set} & {"digits", "size"}:
        parser.error("--set cannot change digits or size, which the run's card takes from the recipe file")
    if RunDirectory(options.work / options.name).card_path.exists() and not options.overwrite:
        parser.error(f"{options.work / options.name} holds a finished run; add --overwrite to replace it")
    return options


def create_task(options: Namespace) -> TextLineTask:
    """Load the reader's data, for processes that are then forked."""
    cv2.setNumThreads(0)
    return create_reader_task(options.name, options.data, options.work, options.set)


def jitter_pixels(images: Any, line_noise: Any, pixel_noise: Any) -> Any:
    """Return float inputs with a random gain, offset and noise level for each line. Padding stays 0.

    Args:
        images: Shaped (lines, height, width).
        line_noise: Standard normal values, shaped (3, lines, 1, 1).
        pixel_noise: Standard normal values, shaped like `images`.
    """
    gain, offset, noise_level = line_noise
    pixels = (ops.cast(images, "float32") - PIXEL_MEAN) * ops.exp(0.1 * gain) + PIXEL_MEAN + 5 * offset
    pixels += pixel_noise * ops.relu(4 * noise_level)
    return ops.where(images > 0, ops.clip(pixels, 0, 255), 0)[..., None]


def save_checkpoint(networks: Sequence[keras.Model], options: Namespace) -> None:
    """Save the networks in the run's subdirectory checkpoint, for `start_from`."""
    checkpoint = RunDirectory(options.work / options.name / "checkpoint")
    checkpoint.path.mkdir(parents=True, exist_ok=True)
    for network, path in zip(networks, (checkpoint.model_path, checkpoint.refiner_path), strict=False):
        network.save(path)


def write_run(task: TextLineTask, networks: Sequence[keras.Model], options: Namespace) -> None:
    """Write the finished run, which `tinysight convert` takes."""
    task.equalize_networks(networks)
    run, (network, *refiners) = RunDirectory(options.work / options.name), networks
    write_reader_run(options.name, network, next(iter(refiners), None), options.data, run)
    print("Wrote", run.path)
