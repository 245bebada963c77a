"""Damaged and unusual numbers, by kind: `python benchmarks/hard_numbers.py DATA`.

The scenes come from tests/support/number_scenes.py. Half are crops and half are frames; where a kind can be
handwritten, half are. Tune with `--validation`, so that the default scenes remain a test set.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from timing import print_table

import tinysight

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.number_scenes import KINDS, Glyphs, generate_scenes

MODEL_NAMES = list(dict.fromkeys(kind.model for kind in KINDS.values()))


def load_glyphs(path: Path) -> Glyphs:
    with np.load(path) as arrays:
        images, labels = arrays["images"], arrays["labels"]
    return {digit: list(images[labels == digit]) for digit in "0123456789"}


def parse_model_override(argument: str) -> tuple[str, str]:
    """Return the bundled name and its replacement, from `NAME=MODEL`, or from `MODEL` for latin-number."""
    name, separator, model = argument.partition("=")
    if not separator:
        return "latin-number", argument
    if name not in MODEL_NAMES:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(MODEL_NAMES)}.")
    return name, model


def load_readers(names: set[str], overrides: dict[str, str]) -> dict[str, tinysight.Reader]:
    """Load a reader for each of `names`. A missing model is skipped, unless it is one of `overrides`."""
    readers = {}
    for name in sorted(names):
        try:
            readers[name] = tinysight.load(overrides.get(name, name), device="cpu")
        except FileNotFoundError:
            if name in overrides:
                raise
            print(f"{name} is not installed; its rows are skipped.", file=sys.stderr)
    return readers


def score_kind(kind: str, reader: tinysight.Reader, glyphs: Glyphs, options: argparse.Namespace) -> list[str]:
    correct_count = wrong_count = 0
    for index, scene in enumerate(generate_scenes(kind, options.count, options.seed, glyphs)):
        reading = reader.read(scene.image, **scene.options)
        is_correct = reading.text is not None and scene.allows(reading.text)
        is_wrong = reading.accepted and not is_correct
        correct_count += is_correct
        wrong_count += is_wrong
        if options.save_failures and (is_wrong or (KINDS[kind].is_legible and not is_correct)):
            path = options.save_failures / f"{kind}-{index:03}-{'wrong' if is_wrong else 'refused'}.png"
            cv2.imwrite(str(path), scene.image)
            expected = sorted(scene.allowed_texts) or "a refusal"
            details = f"expected {expected}, got {reading} of {reading.candidates}, options {scene.options}\n"
            path.with_suffix(".txt").write_text(details, encoding="utf-8")
    return [kind, *(f"{100 * count / options.count:.0f}" for count in (correct_count, wrong_count))]


def score_kinds(
    readers: dict[str, tinysight.Reader], glyphs: Glyphs, options: argparse.Namespace, is_legible: bool
) -> Iterator[list[str]]:
    for name in options.kinds:
        kind = KINDS[name]
        if kind.is_legible == is_legible and kind.model in readers:
            yield score_kind(name, readers[kind.model], glyphs, options)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="the directory of collections")
    parser.add_argument("--seed", type=int, help="default: 0, or 1 with --validation")
    parser.add_argument("--count", type=int, default=100, help="scenes of each kind")
    parser.add_argument(
        "--model",
        type=parse_model_override,
        action="append",
        default=[],
        metavar="[NAME=]MODEL",
        help="use MODEL in place of the bundled NAME (default: latin-number); may be repeated",
    )
    parser.add_argument(
        "--kinds",
        nargs="+",
        choices=KINDS,
        default=list(KINDS),
        metavar="KIND",
        help="the kinds of scene; default: all",
    )
    parser.add_argument(
        "--validation", action="store_true", help="use USPS's train split instead of MNIST's test split"
    )
    parser.add_argument(
        "--save-failures", type=Path, metavar="DIR", help="save wrong readings, and refusals of legible kinds"
    )
    options = parser.parse_args()
    if options.count < 1:
        parser.error(f"--count must be at least 1, not {options.count}.")
    if options.seed is None:
        # Printed scenes depend only on the seed, so the same seed would repeat the test set's.
        options.seed = int(options.validation)
    return options


def main() -> None:
    options = parse_arguments()
    cv2.setNumThreads(1)
    glyphs = load_glyphs(
        options.data_directory / ("usps/train.npz" if options.validation else "mnist/test.npz")
    )
    readers = load_readers({KINDS[name].model for name in options.kinds}, dict(options.model))
    if options.save_failures:
        options.save_failures.mkdir(parents=True, exist_ok=True)
    for title, is_legible in (("damaged", False), ("legible", True)):
        print_table(
            [title, "correct and accepted, %", "wrong and accepted, %"],
            score_kinds(readers, glyphs, options, is_legible),
        )


if __name__ == "__main__":
    main()
