"""Train, convert and score the face recipes: `python benchmarks/faces.py DATA WORK [PART...]`.

Models are cached in WORK, so a second run skips training. PART is `paper`, `enrolled`, `unseen`,
`lighting`, `lfw`, `detection` or `timing`.
"""

from __future__ import annotations

import random
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean, stdev
from unittest.mock import patch

import cv2
import numpy as np
from timing import measure_median_ms, print_table
from words import train_or_load

import tinysight
from tinysight.core.types import ImageArray
from tinysight.datasets import Sample, open_dataset
from tinysight.detection.faces import mediapipe, viola_jones
from tinysight.evaluation import evaluate
from tinysight.reader import Reader

People = Mapping[str, Sequence[Sample]]

PUBLISHED = {("ffnn", 40): 98.33, ("ffnn", 50): 98.80, ("elman", 40): 98.33, ("elman", 50): 95.14}
PAPER_SPLIT_COUNT, SPLIT_COUNT = 10, 4
SCORE_COLUMNS = ["readings", "first, %", "recognised, %", "taken for another, %", "strangers", "accepted, %"]


def group_by_person(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    people = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.name):
        people[Path(sample.name).parent.name].append(sample)
    return people


def load_orl(data_directory: Path, seed: int) -> dict[str, list[Sample]]:
    """Return the ORL identities and their photos, shuffled with `seed`."""
    rng, people = random.Random(seed), group_by_person(open_dataset(data_directory / "orl-faces").samples)
    return {name: rng.sample(people[name], 10) for name in rng.sample(sorted(people), len(people))}


def load_lfw(data_directory: Path) -> tuple[dict[str, list[Sample]], list[Sample]]:
    """Return the held-out half of the known identities, which no tuning used, and the impostors."""
    samples = open_dataset(data_directory / "lfw-subset").samples
    known = group_by_person(sample for sample in samples if "known/" in sample.name)
    selected = {name: photos for name, photos in known.items() if zlib.crc32(name.encode()) % 2}
    return selected, [sample for sample in samples if "strangers/" in sample.name]


def select_photos(
    people: People, names: Iterable[str], start: int = 0, stop: int | None = None
) -> list[Sample]:
    return [photo for name in names for photo in people[name][start:stop]]


def format_mean_std(fractions: Sequence[float]) -> str:
    return f"{100 * fmean(fractions):.1f} ± {100 * stdev(fractions):.1f}"


@contextmanager
def cache_detections() -> Iterator[None]:
    """Memoize the detectors, which are deterministic and see the same photos in every split."""

    def memoize(detect: Callable[[ImageArray], object]) -> Callable[[ImageArray], object]:
        @lru_cache(maxsize=4000)
        def detect_cached(content: bytes, shape: tuple[int, ...]) -> object:
            return detect(np.frombuffer(content, np.uint8).reshape(shape))

        return lambda image: detect_cached(image.tobytes(), image.shape)

    with (
        patch.object(mediapipe, "detect_faces", memoize(mediapipe.detect_faces)),
        patch.object(viola_jones, "detect_face_boxes", memoize(viola_jones.detect_face_boxes)),
    ):
        yield


@cache_detections()
def benchmark_paper(data_directory: Path, work_directory: Path) -> None:
    """Ten identities with five training, one validation and four test photos. The rest are impostors."""
    scores = defaultdict(list)
    lfw_impostors = load_lfw(data_directory)[1]
    for seed in range(PAPER_SPLIT_COUNT):
        people = load_orl(data_directory, seed)
        enrolled_people, impostors = list(people)[:10], select_photos(people, list(people)[10:])
        test = select_photos(people, enrolled_people, 6)
        samples = [replace(photo, split="train") for photo in select_photos(people, enrolled_people, 0, 5)]
        samples += [replace(photo, split="val") for photo in select_photos(people, enrolled_people, 5, 6)]
        for head, count in PUBLISHED:
            settings = f"components={count}", f"seed={seed}", "test=0"
            model = train_or_load(
                work_directory / f"{head}-{count}-{seed}", f"paper-eigenfaces-{head}", samples, *settings
            )
            reader = tinysight.load(model)
            outcomes = evaluate(reader, test).outcomes
            accepted = [outcome.is_correct for outcome in outcomes if outcome.reading.accepted]
            counts = (
                sum(outcome.is_correct for outcome in outcomes),
                accepted.count(True),
                accepted.count(False),
            )
            false_accepts = (
                evaluate(reader, group).compute_metrics()["accepted"] for group in (impostors, lfw_impostors)
            )
            scores[head, count].append([*(value / len(test) for value in counts), *false_accepts])
    print_table(
        [
            "network",
            "eigenfaces",
            "paper, %",
            *SCORE_COLUMNS[1:4],
            "ORL strangers accepted, %",
            "LFW strangers, %",
        ],
        (
            [*key, f"{PUBLISHED[key]:.2f}", *map(format_mean_std, np.transpose(rows))]
            for key, rows in scores.items()
        ),
    )


@contextmanager
def open_gallery_reader(model: Path, people: People) -> Iterator[Reader]:
    """Yield a reader with default settings for a temporary gallery of `people`."""
    with tempfile.TemporaryDirectory() as directory:
        with tinysight.Gallery.create(Path(directory, "staff.gallery"), model=model) as gallery:
            for name, photos in people.items():
                gallery.enroll(name, [photo.image() for photo in photos], allow_clashes=True)
        with tinysight.load(gallery.path) as reader:
            yield reader


def run_trial(
    model: Path, enrolled_people: People, enrolled_count: int, impostors: Sequence[Sample]
) -> list[int]:
    """Enroll `enrolled_count` photos per identity, probe with the rest, and count `SCORE_COLUMNS`."""
    with open_gallery_reader(
        model, {name: photos[:enrolled_count] for name, photos in enrolled_people.items()}
    ) as reader:
        results = [
            (name, reader.read(photo.image()))
            for name in enrolled_people
            for photo in enrolled_people[name][enrolled_count:]
        ]
        false_accepts = sum(reader.read(photo.image()).accepted for photo in impostors)
    top1_count = sum(
        bool(reading.candidates) and reading.candidates[0].text == name for name, reading in results
    )
    accepted_correct = [reading.text == name for name, reading in results if reading.accepted]
    return [
        len(results),
        top1_count,
        accepted_correct.count(True),
        accepted_correct.count(False),
        len(impostors),
        false_accepts,
    ]


def format_totals(trials: Iterable[list[int]]) -> list[str]:
    readings, *counts, impostors, false_accepts = np.sum(list(trials), axis=0)
    fractions = (f"{100 * count / readings:.1f}" for count in counts)
    return [f"{readings:,}", *fractions, f"{impostors:,}", f"{100 * false_accepts / impostors:.2f}"]


@cache_detections()
def benchmark_enrolled(data_directory: Path, work_directory: Path) -> None:
    """All forty identities, with an embedder trained on the enrolled photos only. Impostors are from LFW."""
    trials = []
    for seed in range(SPLIT_COUNT):
        people = load_orl(data_directory, seed)
        model = train_or_load(
            work_directory / f"enrolled-{seed}", "face", select_photos(people, people, 0, 5), f"seed={seed}"
        )
        trials.append(run_trial(model, people, 5, load_lfw(data_directory)[1]))
    print_table(
        ["draw", *SCORE_COLUMNS],
        [
            *([index, *format_totals([counts])] for index, counts in enumerate(trials)),
            ["all", *format_totals(trials)],
        ],
    )


@cache_detections()
def benchmark_unseen(data_directory: Path, work_directory: Path) -> None:
    """Train the embedder on twenty identities. The other twenty are split into enrolled and impostors."""
    trials = defaultdict(list)
    for seed in range(SPLIT_COUNT):
        people = load_orl(data_directory, 100 + seed // 2)
        train_names, test_names = list(people)[seed % 2 :: 2], list(people)[1 - seed % 2 :: 2]
        model = train_or_load(
            work_directory / f"unseen-{seed}", "face", select_photos(people, train_names), f"seed={seed}"
        )
        for size in (1, 3, 10, 15):
            for start in range(0, 20, 5):
                names = test_names[start:] + test_names[:start]
                enrolled_people = {name: people[name] for name in names[:size]}
                trials[size].append(run_trial(model, enrolled_people, 5, select_photos(people, names[size:])))
    print_table(
        ["people enrolled", *SCORE_COLUMNS],
        ([size, *format_totals(values)] for size, values in trials.items()),
    )


def simulate_side_light(photo: Sample) -> Sample:
    """Return `photo` with one half in shadow, through a softer, noisier camera than any in ORL."""
    gray, rng = photo.grey(), np.random.default_rng(zlib.crc32(photo.name.encode()))
    x = np.linspace(-1, 1, gray.shape[1]) + rng.normal(0, 0.05)
    lit = 255 * (gray / 255 * (0.18 + 0.82 / (1 + np.exp(14 * x)))) ** 0.8
    noisy = cv2.GaussianBlur(lit, (0, 0), 0.9) + rng.normal(0, 3, gray.shape)
    jpeg = cv2.imencode(".jpg", noisy.clip(0, 255).astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 60))[1]
    return replace(photo, source=cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))


@cache_detections()
def benchmark_lighting(data_directory: Path, work_directory: Path) -> None:
    """Probe under synthetic side light, with none, one or all of the identities enrolled under it."""
    people = load_orl(data_directory, 100)
    train_names, names = list(people)[::2], list(people)[1::2]
    model = train_or_load(work_directory / "unseen-0", "face", select_photos(people, train_names), "seed=0")
    lit = {name: list(map(simulate_side_light, people[name])) for name in names}

    def run_trials(size: int, lit_count: int) -> Iterator[list[int]]:
        for start in range(0, 20, 4):
            order = names[start:] + names[:start]
            enrolled_people = {
                name: [*(lit if index < lit_count else people)[name][:5], *lit[name][5:]]
                for index, name in enumerate(order[:size])
            }
            yield run_trial(model, enrolled_people, 5, select_photos(lit, order[size:]))

    conditions = [(size, count) for size in (1, 3, 8) for count in sorted({0, 1, size})]
    print_table(
        ["people enrolled", "of those, under side light", *SCORE_COLUMNS],
        ([*condition, *format_totals(run_trials(*condition))] for condition in conditions),
    )


def train_full_model(data_directory: Path, work_directory: Path) -> Path:
    return train_or_load(work_directory / "face", "face", open_dataset(data_directory / "orl-faces").samples)


@cache_detections()
def benchmark_lfw(data_directory: Path, work_directory: Path) -> None:
    """ORL's embedder on news photos, with four of each person enrolled."""
    model, (people, impostors) = train_full_model(data_directory, work_directory), load_lfw(data_directory)
    names = list(people)

    def run_trials(size: int) -> Iterator[list[int]]:
        for start in range(0, len(names) - size + 1, size):
            yield run_trial(model, {name: people[name] for name in names[start : start + size]}, 4, impostors)

    print_table(
        ["people enrolled", *SCORE_COLUMNS],
        ([size, *format_totals(run_trials(size))] for size in (5, 23, len(names))),
    )


def benchmark_detection(data_directory: Path, work_directory: Path) -> None:
    """Count the images in which each detector finds a face."""
    sets = {
        "orl-faces": open_dataset(data_directory / "orl-faces").samples,
        "lfw-subset strangers": load_lfw(data_directory)[1],
        "grocery-produce test": [
            sample
            for sample in open_dataset(data_directory / "grocery-produce").samples
            if sample.split == "test"
        ][::4],
        "digit-photos": open_dataset(data_directory / "digit-photos").samples,
    }
    detectors = mediapipe.detect_faces, viola_jones.detect_face_boxes
    print_table(
        ["images", "count", "default", "Viola-Jones"],
        (
            [
                name,
                len(samples),
                *(sum(bool(detect(sample.grey())) for sample in samples) for detect in detectors),
            ]
            for name, samples in sets.items()
        ),
    )


def benchmark_timing(data_directory: Path, work_directory: Path) -> None:
    people = load_lfw(data_directory)[0]
    photos = [
        cv2.cvtColor(photo.grey(), cv2.COLOR_GRAY2BGR)
        for photo in select_photos(people, list(people)[:20], 4, 5)
    ]

    def pad_to_frame(photo: ImageArray, height: int) -> ImageArray:
        padding = height * 7 // 18
        return cv2.copyMakeBorder(
            cv2.resize(photo, (height, height)), 0, 0, padding, padding, cv2.BORDER_REPLICATE
        )

    images = {
        "cropped face": [
            photo.grey()
            for photo in select_photos(
                load_orl(data_directory, 0), list(load_orl(data_directory, 0))[:20], 0, 1
            )
        ],
        "720p frame": [pad_to_frame(photo, 720) for photo in photos],
        "1080p frame": [pad_to_frame(photo, 1080) for photo in photos],
        "empty 1080p frame": [np.full((1080, 1920, 3), 120, np.uint8)] * 5,
    }
    with open_gallery_reader(
        train_full_model(data_directory, work_directory),
        {name: people[name][:4] for name in list(people)[:20]},
    ) as reader:
        readers = reader, tinysight.load(work_directory / "ffnn-50-0" / "model.tflite")
        print_table(
            ["image", "face, ms", "paper-eigenfaces-ffnn, ms"],
            (
                [name, *(f"{measure_median_ms(timed_reader.read, values):.1f}" for timed_reader in readers)]
                for name, values in images.items()
            ),
        )
    all_people = load_orl(data_directory, 0)
    with tempfile.TemporaryDirectory() as directory:
        for recipe, count in (("paper-eigenfaces-ffnn", 10), ("paper-eigenfaces-elman", 10), ("face", 40)):
            start = time.perf_counter()
            train_or_load(
                Path(directory, recipe), recipe, select_photos(all_people, list(all_people)[:count])
            )
            print(f"{recipe}, {count} people: trained and converted in {time.perf_counter() - start:.0f} s")


PARTS = {
    "paper": benchmark_paper,
    "enrolled": benchmark_enrolled,
    "unseen": benchmark_unseen,
    "lighting": benchmark_lighting,
    "lfw": benchmark_lfw,
    "detection": benchmark_detection,
    "timing": benchmark_timing,
}

if __name__ == "__main__":
    for part in sys.argv[3:] or PARTS:
        PARTS[part](Path(sys.argv[1]), Path(sys.argv[2]))
