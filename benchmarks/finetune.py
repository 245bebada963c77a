"""What fine-tuning on a new collection gains and forgets: `python benchmarks/finetune.py DATA`.

The new collection is the numbers cut from uzh-archive-lines, on which no bundled model trains. Each row runs
the command itself on `--count` of them, and scores the other volumes: a volume repeats its number on every
page. The goal: 40 % fewer errors there, in five minutes on two cores, for at most 3 points on the images of
orand-car-a that a text-line model does not train on. Only digits are scored, because the labels of neither
collection match its punctuation. Tune with `--validation`, which leaves out the test splits.

Only about 90 of those numbers remain to be scored. `--site usps` has more, and harder ones: it composes them
from the digits of another collection that the line models never see.
"""

from __future__ import annotations

import argparse
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import print_table

import tinysight
from tinysight.datasets import Sample, save_samples
from tinysight.evaluation import evaluate
from tinysight.evaluation.scoring import mark_digits_only
from tinysight_training.bundled.datasets import load_collection
from tinysight_training.bundled.line_collections import cut_words, load_held_out_lines
from tinysight_training.data.text_line_corpus import compose_numbers

ARCHIVE_COLLECTION, REFERENCE_COLLECTION = "uzh-archive-lines", "orand-car-a"
COMPOSED_COUNT = 400
METRICS = ("accuracy", "accepted", "wrong among accepted", "read rate at 1 % error")
HEADER = (
    "seed",
    "images",
    "errors removed, %",
    *(f"{metric}, %" for metric in METRICS),
    *(f"{REFERENCE_COLLECTION} {metric}, %" for metric in METRICS[:2]),
    "seconds",
)


def load_archive_numbers(root: Path, split: str) -> list[Sample]:
    """Return the lines' first words that are numbers, labeled with their digits."""
    words = cut_words(load_collection(root, ARCHIVE_COLLECTION, split), max_per_line=1)
    samples = (replace(word, label=word.label.rstrip(".,"), split=None) for word in words)
    return [sample for sample in samples if sample.label.isdecimal()]


def split_by_volume(samples: Sequence[Sample], count: int, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Return `count` samples of random volumes, and the samples of all other volumes."""
    volumes = sorted({sample.writer or "" for sample in samples})
    random.Random(seed).shuffle(volumes)
    selected = sorted(samples, key=lambda sample: volumes.index(sample.writer or ""))[:count]
    selected_volumes = {sample.writer for sample in selected}
    return selected, [sample for sample in samples if sample.writer not in selected_volumes]


def load_site(options: argparse.Namespace, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Return the samples to fine-tune on, and those to score."""
    root = options.data
    if options.site == "usps":
        rng, glyphs = np.random.default_rng(seed), load_collection(root, "usps")
        scored_glyphs = glyphs[1::2] if options.validation else load_collection(root, "usps", "test")
        return (
            compose_numbers(glyphs[::2], options.count, "", rng),
            compose_numbers(scored_glyphs, COMPOSED_COUNT, "", rng),
        )
    samples, scored = split_by_volume(load_archive_numbers(root, "train"), options.count, seed)
    return samples, scored + ([] if options.validation else load_archive_numbers(root, "test"))


def compute_metrics(model: str | Path, samples: Sequence[Sample]) -> dict[str, float]:
    with tinysight.load(model, device="cpu") as reader:
        return evaluate(reader, mark_digits_only(samples)).compute_metrics()


def run_finetune(model: str, samples: Sequence[Sample], directory: Path) -> Path:
    """Run the command in `directory`, and return the model file."""
    data_path, output_directory = directory / "site.zip", directory / "tuned"
    save_samples(data_path, samples)
    command = ["tinysight", "finetune", model, str(data_path), "--digits-only", f"--out={output_directory}"]
    subprocess.run([sys.executable, "-m", *command], check=True, stdout=sys.stderr)
    return output_directory / "model.tflite"


def measure_seed(seed: int, options: argparse.Namespace) -> list[object]:
    site_samples, scored = load_site(options, seed)
    reference = load_held_out_lines(options.data, REFERENCE_COLLECTION)
    if not options.validation:
        reference += load_collection(options.data, REFERENCE_COLLECTION, "test")
    with TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        models = options.model, run_finetune(options.model, site_samples, Path(directory))
        seconds = time.perf_counter() - start_time
        before, after = (compute_metrics(model, scored) for model in models)
        reference_before, reference_after = (compute_metrics(model, reference) for model in models)
    removed_fraction = (after["accuracy"] - before["accuracy"]) / max(1 - before["accuracy"], 1e-9)
    pairs = [(before[metric], after[metric]) for metric in METRICS]
    pairs += [(reference_before[metric], reference_after[metric]) for metric in METRICS[:2]]
    changes = (f"{100 * old:.1f} → {100 * new:.1f}" for old, new in pairs)
    return [seed, len(scored), f"{100 * removed_fraction:.0f}", *changes, f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the directory of collections")
    parser.add_argument(
        "--model", default="latin-number", help="a bundled name or a model file; default: %(default)s"
    )
    parser.add_argument(
        "--site",
        choices=(ARCHIVE_COLLECTION, "usps"),
        default=ARCHIVE_COLLECTION,
        help="the collection to fine-tune on; default: %(default)s",
    )
    parser.add_argument("--count", type=int, default=150, help="including those held out for calibration")
    parser.add_argument("--seeds", type=int, nargs="+", default=(0, 1, 2), help="each selects other images")
    parser.add_argument("--validation", action="store_true", help="leave out the test splits, for tuning")
    options = parser.parse_args()
    print_table(HEADER, [measure_seed(seed, options) for seed in options.seeds])


if __name__ == "__main__":
    main()
