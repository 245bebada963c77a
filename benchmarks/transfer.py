"""The recipes on frozen backbones: `python benchmarks/transfer.py DATA OUT [PART...] [--word FILE]`.

The parts are kannada, ablation, sweep, vita and time. Runs and converted files are kept in OUT and not made
again, and `time` only reads them.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import cv2
from timing import measure_median_ms, print_table

import tinysight
from tinysight import cli
from tinysight.datasets import Sample, Split, open_dataset, save_samples
from tinysight.datasets.sampling import select_random_subset
from tinysight.evaluation import evaluate
from tinysight.model import find_model
from tinysight_training.bundled.datasets import load_collection

KANNADA = {"resnet50": "97.2 %", "vgg16": "97.0 %"}
HEADS = {"affnn": "98.56 %", "ffnn": "97.89 %", "bilstm": "97.09 %", "gap": "95.53 %"}
WORDS = ("ahawp-words", "rx-words")
OPTIMIZERS, BATCH_SIZES = ("sgd", "adagrad", "rmsprop", "adam"), (32, 64)
CALIBRATION_IMAGES, TIMED_IMAGES = 300, 30
KANNADA_SETTINGS = ("test=0", "per_class=[200, 50, 25]")
KANNADA_PRECISIONS = {"resnet50": "float16", "vgg16": "int8"}
A1_WEIGHTS, LAST_EPOCH = "backbone=timm/resnet50.a1_in1k", "patience=0"
# The backbone, the writers, the images, and changes to the recipe.
KANNADA_ABLATIONS = (
    ("resnet50", "unseen", "raw", A1_WEIGHTS, LAST_EPOCH, "copies=4"),
    ("resnet50", "same", "raw", A1_WEIGHTS, LAST_EPOCH, "copies=4"),
    ("resnet50", "same", "raw", A1_WEIGHTS, LAST_EPOCH),
    ("resnet50", "same", "raw", A1_WEIGHTS, LAST_EPOCH, "size=112"),
    ("resnet50", "same", "raw", LAST_EPOCH),
    ("resnet50", "same", "scanned"),
    ("resnet50", "same", "scanned", "copies=4"),
    ("resnet50", "few", "scanned"),
    ("vgg16", "same", "raw", LAST_EPOCH),
    ("vgg16", "same", "raw", LAST_EPOCH, "size=80"),
    ("vgg16", "same", "scanned"),
    ("vgg16", "few", "scanned"),
)


def split_kannada(data_directory: Path, writers: str) -> list[Sample]:
    """Draw a training set of the paper's size from Kannada-MNIST's training split, with held-out images.

    The validation images are of "unseen" `writers`, of the "same" 40 writers, or of a "few": ten.
    """
    samples = load_collection(data_directory, "kannada-mnist")
    all_writers = sorted({sample.writer or "" for sample in samples})
    unseen_writers, few_writers = set(all_writers[::7]), set(all_writers[1::5])
    counts = {"train": 200, "same": 50, "test": 100, "unseen": 50}
    subsets: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in select_random_subset(samples, len(samples)):
        if writers == "few" and sample.writer not in few_writers:
            continue
        is_unseen = writers != "few" and sample.writer in unseen_writers
        names = ["unseen"] if is_unseen else ["train", "same", "test"]
        if name := next((name for name in names if len(subsets[name, sample.label]) < counts[name]), None):
            subsets[name, sample.label].append(sample)
    splits: dict[str, Split] = {
        "train": "train",
        "unseen" if writers == "unseen" else "same": "val",
        "test": "test",
    }
    return [
        replace(sample, split=split, writer=None)
        for name, split in splits.items()
        for key, members in subsets.items()
        if key[0] == name
        for sample in members
    ]


def restore_scans(samples: Sequence[Sample]) -> list[Sample]:
    """Return dark ink on white, smoothly enlarged. The recipe's own resizing would give blocky strokes."""
    return [
        replace(sample, source=cv2.resize(255 - sample.grey(), (192, 192), interpolation=cv2.INTER_CUBIC))
        for sample in samples
    ]


def save_kannada(data_directory: Path, writers: str, images: str, output_directory: Path) -> Path:
    """Write the training and validation images, "raw" or "scanned", and return their path."""
    path = output_directory / f"kannada-{writers}-{images}.zip"
    if not path.exists():
        samples = [sample for sample in split_kannada(data_directory, writers) if sample.split != "test"]
        output_directory.mkdir(parents=True, exist_ok=True)
        save_samples(path, restore_scans(samples) if images == "scanned" else samples)
    return path


def train_kannada(data_directory: Path, variant: Sequence[str], output_directory: Path) -> Path:
    """Return the run of `variant`, which is as a row of `KANNADA_ABLATIONS`."""
    name, writers, images, *settings = variant
    source = save_kannada(data_directory, writers, images, output_directory)
    run = output_directory / "-".join(variant).replace("/", "-")
    return train_or_load(f"paper-kannada-{name}", source, run, *KANNADA_SETTINGS, *settings)


def benchmark_kannada(data_directory: Path, output_directory: Path) -> None:
    test_writers = select_random_subset(load_collection(data_directory, "kannada-mnist", "test"), 1000)
    rows = []
    for writers in ("few", "same"):
        held_out = [sample for sample in split_kannada(data_directory, writers) if sample.split == "test"]
        for name, published in KANNADA.items():
            run = train_kannada(data_directory, (name, writers, "scanned"), output_directory)
            file = convert_or_load(run, KANNADA_PRECISIONS[name])
            scores = (format_accuracy(file, restore_scans(samples)) for samples in (held_out, test_writers))
            rows.append([*describe_model(file), writers, published, *scores])
    print_table(["Model", "Size", "Writers", "Paper", "The training writers", "The test writers"], rows)


def benchmark_ablation(data_directory: Path, output_directory: Path) -> None:
    """Validation accuracy in Keras."""
    rows = []
    for variant in KANNADA_ABLATIONS:
        run = train_kannada(data_directory, variant, output_directory)
        accuracy = json.loads((run / "scores.json").read_bytes())["scores"]["accuracy"]
        rows.append([*variant[:3], " ".join(variant[3:]), f"{100 * accuracy:.1f}"])
    print_table(["Backbone", "Writers", "Images", "Settings", "Validation, %"], rows)


def benchmark_sweep(data_directory: Path, output_directory: Path) -> None:
    scores, source = {}, save_kannada(data_directory, "few", "scanned", output_directory)
    for name in KANNADA:
        directory = output_directory / f"sweep-{name}"
        vary = f"--vary=optimizer={','.join(OPTIMIZERS)}", f"--vary=batch={','.join(map(str, BATCH_SIZES))}"
        run_command(
            "sweep",
            f"paper-kannada-{name}",
            source,
            "--set=per_class=[200, 50, 25]",
            "--out",
            directory,
            "--no-prune",
            *vary,
        )
        for file in directory.glob("trial-*/scores.json"):
            trial = json.loads(file.read_bytes())
            recipe = trial["plan"]["recipe"]
            scores[recipe["optimizer"], name, recipe["batch"]] = f"{100 * trial['scores']['accuracy']:.1f}"
    columns = [(name, batch) for name in KANNADA for batch in BATCH_SIZES]
    rows = (
        [optimizer, *(scores[optimizer, name, batch] for name, batch in columns)] for optimizer in OPTIMIZERS
    )
    print_table(["Validation, %", *(f"{name}, {batch}" for name, batch in columns)], rows)


def benchmark_vita(data_directory: Path, output_directory: Path) -> None:
    def build_rows() -> Iterator[list[str]]:
        for words in WORDS:
            source = data_directory / words / f"{words}.zip"
            samples = open_dataset(source).samples
            held_out = output_directory / f"{words}-held-out.zip"
            save_samples(
                held_out,
                select_random_subset(
                    [sample for sample in samples if sample.split == "val"], CALIBRATION_IMAGES
                ),
            )
            for head, published in HEADS.items():
                run = train_or_load(f"paper-vita-{head}", source, output_directory / f"{words}-{head}")
                file = convert_or_load(run, "float16", "--data", held_out)
                yield [
                    *describe_model(file),
                    published,
                    format_accuracy(file, [sample for sample in samples if sample.split == "test"]),
                ]

    print_table(["Model", "Size", "Paper, on its own data", "Test"], build_rows())


def benchmark_time(data_directory: Path, output_directory: Path, word: Path | None) -> None:
    """One `read` of a decoded image, on one thread."""
    numerals = sorted(output_directory.glob("*-same-scanned/model.tflite"))
    words = [*sorted(output_directory.glob("rx-words-*/model.tflite")), *([word] if word else [])]
    rows = []
    groups: dict[str, Sequence[Path | str]] = {
        "kannada-mnist/test.npz": [*numerals, "kannada-numeral"],
        "rx-words/rx-words.zip": words,
    }
    for source, models in groups.items():
        images = [
            sample.grey()
            for sample in select_random_subset(open_dataset(data_directory / source).samples, TIMED_IMAGES)
        ]
        for model in models:
            with tinysight.load(model, device="cpu") as reader:
                rows.append([*describe_model(model), f"{measure_median_ms(reader.read, images, 2):.2f}"])
    print_table(["Model", "Size", "ms a read"], rows)


def run_command(*arguments: object) -> None:
    with redirect_stdout(sys.stderr):
        if cli.main([str(argument) for argument in arguments]):
            sys.exit(1)


def train_or_load(recipe: str, data_directory: Path, run: Path, *settings: str) -> Path:
    if not (run / "card.json").exists():
        run_command(
            "train", recipe, data_directory, "--out", run, *(f"--set={setting}" for setting in settings)
        )
    return run


def convert_or_load(run: Path, precision: str, *options: object) -> Path:
    file = run / "model.tflite"
    if not file.exists():
        run_command("convert", run, "--out", run, "--format=tflite", f"--precision={precision}", *options)
    return file


def describe_model(model: Path | str) -> list[str]:
    file = find_model(model)
    return [
        f"{file.card['name']}, {file.card['precision']} {file.format}",
        f"{len(file.content) / 1e6:.1f} MB",
    ]


def format_accuracy(model: Path | str, samples: Sequence[Sample]) -> str:
    with tinysight.load(model, device="cpu") as reader:
        return f"{100 * evaluate(reader, samples).accuracy:.1f} %"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of collections")
    parser.add_argument("out", type=Path, help="the directory for runs and converted files")
    parser.add_argument(
        "parts",
        nargs="*",
        default=["kannada", "ablation", "sweep", "vita", "time"],
        help="the benchmarks to run",
    )
    parser.add_argument("--word", type=Path, help="a converted `word` model, to time beside the ViT")
    options = parser.parse_args()
    benchmarks = {
        "kannada": benchmark_kannada,
        "ablation": benchmark_ablation,
        "sweep": benchmark_sweep,
        "vita": benchmark_vita,
    }
    for part in options.parts:
        if part == "time":
            benchmark_time(options.data, options.out, options.word)
        else:
            benchmarks[part](options.data, options.out)
