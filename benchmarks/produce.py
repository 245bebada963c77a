"""Photo classifiers and the duplicate check, through the SDK: `python benchmarks/produce.py DATA PART...`."""

from __future__ import annotations

import csv
import time
import zipfile
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from accuracy import generate_empty_frames
from counter_scenes import load_backgrounds, load_cut_outs, render_scenes
from timing import measure_median_ms, print_table

import tinysight
from tinysight.core.types import ImageArray
from tinysight.datasets import Dataset, Sample, open_dataset, split_dataset
from tinysight.datasets.duplicates import DuplicateDetector
from tinysight.datasets.sampling import select_random_subset
from tinysight.evaluation import evaluate
from tinysight.images import to_bgr
from tinysight.model import find_model
from tinysight_training.bundled.datasets import load_collection
from tinysight_training.synthesis.photo_negatives import generate_negative_photo

NEGATIVE_DATASETS = {
    "faces": ("lfw-subset", "orl-faces"),
    "paper": ("digit-photos", "washington-pages", "malayalam-sheets", "orand-car-a", "rx-words"),
}
# Classes of kaggle36-partial that grocery-produce has under another coarse class name.
COARSE_CLASS_ALIASES = {
    "beetroot": "red-beet",
    "bell pepper": "pepper",
    "capsicum": "pepper",
    "carrot": "carrots",
    "eggplant": "aubergine",
    "watermelon": "melon",
}
UNKNOWN_KINDS = (
    *("cauliflower", "chilli pepper", "corn", "grapes", "jalepeno", "lettuce"),
    *("peas", "raddish", "soy beans", "spinach", "sweetcorn", "turnip"),
)
SUFFIXES = (".jpg", ".jpeg", ".png", ".pgm", ".tif")
DUPLICATE_FREE_DATASETS = (
    "grocery-produce",
    "lfw-subset",
    "orl-faces",
    "ahawp-words",
    "rx-words",
    "orand-car-a",
)


def format_percent(flags: list[bool]) -> str:
    return f"{100 * np.mean(flags):.1f}" if flags else ""


def benchmark_shop(data_directory: Path, model: str) -> None:
    with (data_directory / "grocery-produce" / "classes.csv").open() as file:
        coarse = {row["class"]: row["coarse_class"].lower() for row in csv.DictReader(file)}
    reader = tinysight.load(model)

    def build_row(
        name: str, samples: list[Sample], names: dict[str, str], label_aliases: dict[str, str]
    ) -> list[object]:
        readings = reader.read_batch(sample.image() for sample in samples)
        hits = [
            [
                names.get(candidate.text, candidate.text) == label_aliases.get(sample.label, sample.label)
                for candidate in reading.candidates
            ]
            for sample, reading in zip(samples, readings, strict=True)
        ]
        wrong = [not hit[0] for hit, reading in zip(hits, readings, strict=True) if reading.accepted]
        fractions = (
            [any(hit[:1]) for hit in hits],
            list(map(any, hits)),
            [reading.accepted for reading in readings],
            wrong,
        )
        return [name, f"{len(samples):,}", *map(format_percent, fractions)]

    test, web = (
        load_collection(data_directory, "grocery-produce", "test"),
        load_collection(data_directory, "kaggle36-partial", "test"),
    )
    web = [
        sample for sample in web if COARSE_CLASS_ALIASES.get(sample.label, sample.label) in coarse.values()
    ]
    rows = [
        build_row("`grocery-produce` test", test, {}, {}),
        build_row(
            "web pictures of `kaggle36-partial` test, by coarse class", web, coarse, COARSE_CLASS_ALIASES
        ),
    ]
    names, rng = {sample.name for sample in web}, np.random.default_rng(0)
    cut_outs = [sample for sample in load_cut_outs(data_directory, "test") if sample.name in names]
    backgrounds = load_backgrounds(data_directory, 4)
    for is_bagged, state in ((False, "loose"), (True, "bagged")):
        scenes = [scene for image in backgrounds for scene in render_scenes(cut_outs, image, rng, is_bagged)]
        name = f"{len(cut_outs)} of those, pasted on four backgrounds, {state}"
        rows.append(build_row(name, scenes, coarse, COARSE_CLASS_ALIASES))
    print_table(["data", "images", "top-1, %", "top-3, %", "accepted, %", "wrong among those, %"], rows)


def _iter_encoded_images(directory: Path, max_count: int) -> Iterator[bytes]:
    """Yield up to `max_count` encoded images from a collection, labeled or not."""
    members: list[Path | zipfile.Path] = []
    for file in sorted(directory.rglob("*")):
        if file.suffix == ".zip":
            archive = zipfile.ZipFile(file)
            members += [zipfile.Path(archive, name) for name in archive.namelist()]
    members = [
        member for member in [*members, *sorted(directory.rglob("*"))] if member.suffix.lower() in SUFFIXES
    ]
    return (member.read_bytes() for member in members[:: len(members) // max_count + 1])


def benchmark_others(data_directory: Path, model: str) -> None:
    rng = np.random.default_rng(2027)
    groups: dict[str, Iterator[bytes | ImageArray]] = {
        f"{kind}: `{name}`": _iter_encoded_images(data_directory / name, 500)
        for kind in NEGATIVE_DATASETS
        for name in NEGATIVE_DATASETS[kind]
    }
    groups["empty frames, synthetic"] = generate_empty_frames()
    groups["scales, hands, faces and paper, drawn as in training"] = (
        generate_negative_photo(rng) for _ in range(500)
    )
    web = load_collection(data_directory, "kaggle36-partial", "test")
    groups["web images of kinds that `produce` lacks"] = (
        to_bgr(sample.image()) for sample in web if sample.label in UNKNOWN_KINDS
    )
    reader = tinysight.load(model)
    accepted = {
        name: [reading.accepted for reading in reader.read_batch(images)] for name, images in groups.items()
    }
    print_table(
        ["pictures", "accepted"],
        ([name, f"{sum(flags)} of {len(flags)}"] for name, flags in accepted.items()),
    )


def benchmark_leak(data_directory: Path, model: str) -> None:
    """For a model that was trained on kaggle36-partial."""
    dataset = open_dataset(data_directory / "kaggle36-partial")
    detector = DuplicateDetector()
    indices = {sample: detector.add(sample.grey(), sample.label) for sample in dataset.samples}
    cluster_ids = detector.compute_cluster_ids()
    train_cluster_ids = {cluster_ids[index] for sample, index in indices.items() if sample.split == "train"}
    held_out = [sample for sample in dataset.samples if sample.split != "train"]
    rows = []
    for name, leaked in (("copies of training images", True), ("the others", False)):
        samples = [
            sample for sample in held_out if (cluster_ids[indices[sample]] in train_cluster_ids) == leaked
        ]
        rows.append([name, len(samples), f"{100 * evaluate(tinysight.load(model), samples).accuracy:.1f}"])
    print_table(["validation and test images", "images", "accuracy, %"], rows)


def _cluster_duplicates(images: list[ImageArray], labels: list[str]) -> tuple[list[int], int]:
    """Return each image's cluster ID, and the number of distinct images merged as near-duplicates."""
    detector = DuplicateDetector()
    indices = list(map(detector.add, images, labels))
    cluster_ids = detector.compute_cluster_ids()
    return [cluster_ids[index] for index in indices], len(cluster_ids) - len(set(cluster_ids))


def benchmark_copies(data_directory: Path, _: str) -> None:
    samples = open_dataset(data_directory / "kaggle36-partial").samples
    cluster_ids = _cluster_duplicates(
        [sample.grey() for sample in samples], [sample.label for sample in samples]
    )[0]
    names = ["/".join(Path(sample.name).parts[-3:]) for sample in samples]
    found = {
        frozenset((names[first], names[second]))
        for first, second in np.argwhere(np.triu(np.equal.outer(cluster_ids, cluster_ids), 1))
    }
    with (data_directory / "kaggle36-partial" / "duplicates.csv").open() as file:
        listed = {frozenset((row["a"], row["b"])) for row in csv.DictReader(file)}
    print(f"Found {len(found & listed)} of the {len(listed)} listed pairs, and {len(found - listed)} more.")
    print(*(note.partition(":")[0] for note in split_dataset(Dataset(samples)).notes), "", sep="\n")
    rows = []
    for name in DUPLICATE_FREE_DATASETS:
        samples = open_dataset(data_directory / name).samples
        images, labels = [sample.grey() for sample in samples], [sample.label for sample in samples]
        injected = [_recompress(image) for image in images[::20]]
        cluster_ids = _cluster_duplicates(images + injected, labels + labels[::20])[0]
        detected = np.equal(cluster_ids[: len(images) : 20], cluster_ids[len(images) :]).tolist()
        rows.append(
            [
                f"`{name}`",
                f"{len(images):,}",
                _cluster_duplicates(images, labels)[1],
                format_percent(detected),
            ]
        )
    print_table(["data", "images", "near copies", "planted copies found, %"], rows)


def _recompress(image: ImageArray) -> ImageArray:
    rows, columns = image.shape
    smaller = cv2.resize(image, (columns * 3 // 4, rows * 3 // 4), interpolation=cv2.INTER_AREA)
    return cv2.imdecode(cv2.imencode(".jpg", smaller, (cv2.IMWRITE_JPEG_QUALITY, 60))[1], 0)


def benchmark_growth(data_directory: Path, _: str) -> None:
    """Time duplicate detection on random crops of `grocery-produce`."""
    rng = np.random.default_rng(0)
    photos = [sample.grey() for sample in load_collection(data_directory, "grocery-produce")]
    rows = []
    for count in (10_000, 100_000):
        crops = [
            photos[n % len(photos)][y : y + 64, x : x + 64].copy()
            for n, (y, x) in enumerate(rng.integers(96, size=(count, 2)))
        ]
        start = time.process_time()
        _cluster_duplicates(crops, [""] * count)
        rows.append([f"{count:,}", f"{time.process_time() - start:.1f}"])
    print_table(["images", "CPU seconds"], rows)


def benchmark_speed(data_directory: Path, model: str) -> None:
    photos = [
        to_bgr(sample.image())
        for sample in select_random_subset(load_collection(data_directory, "grocery-produce", "val"), 20)
    ]
    frames = [cv2.resize(photo, (1920, 1080)) for photo in photos]
    reader = tinysight.load(model, threads=1, device="cpu")
    times = (f"{measure_median_ms(reader.read, images):.2f}" for images in (photos, frames))
    size = f"{len(find_model(model).content) / 1e6:.2f}"
    print_table(["model", "MB", "160 px photo, ms", "1080p frame, ms"], [[f"`{model}`", size, *times]])


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("benchmark_"): part
        for part in (
            benchmark_shop,
            benchmark_others,
            benchmark_leak,
            benchmark_copies,
            benchmark_growth,
            benchmark_speed,
        )
    }
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of collections")
    parser.add_argument("parts", nargs="+", choices=parts, help="the benchmarks to run")
    parser.add_argument(
        "--model", default="produce", help="a bundled name or a model file; default: %(default)s"
    )
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data, options.model)
