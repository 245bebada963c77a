"""Open-set identification of faces and products: `python benchmarks/galleries.py DATA WORK [PART...]`.

Models are cached in WORK, so a second run skips training. PART is `faces`, `products`, `counter` or `timing`.
Each image is embedded once by the int8 model, then matched by the gallery's own search and decision.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from counter_scenes import load_backgrounds, load_cut_outs, merge_synonyms, render_scenes
from timing import print_table
from words import train_or_load

import tinysight
from tinysight.core.results import Box
from tinysight.core.types import FloatArray
from tinysight.datasets import Sample, open_dataset
from tinysight.decoding.decision import decide_match
from tinysight.diagnostics.stage_timing import time_stages
from tinysight.embeddings.feature_extractor import convert_to_embedder
from tinysight.embeddings.index import EmbeddingIndex, l2_normalize
from tinysight.embeddings.open_set import compute_match_threshold, score_open_set
from tinysight.model import Model, find_model
from tinysight.preprocessing import decode_image_for
from tinysight.tasks.identify import compute_embeddings
from tinysight.tasks.inputs import extract_input

ENROLLED_PHOTO_COUNT = 5
MAX_ERRORS = (0.01, 0.1)
# Kaggle's classes of which grocery-produce has no variety. Its jalepeno and sweetcorn repeat two of them.
UNSEEN_CLASSES = ["cauliflower", "chilli pepper", "corn", "grapes", "lettuce"]
UNSEEN_CLASSES += ["peas", "raddish", "soy beans", "spinach", "turnip"]
HEADER = ["Test", "Enrolled", "Likest is right, %", "Recognised, %", "Strangers passed, %"]
HEADER += ["Recognised at `max_error=0.1`", "Strangers passed"]

EmbeddingsByLabel = dict[str, list[FloatArray | None]]
"""Each label's embeddings. None where there was not exactly one face."""


class EmbedderBenchmark:
    """An embedder, with embeddings of identities that it was not trained on."""

    def __init__(
        self, model: str | Path, samples: Sequence[Sample], enrollment_samples: Sequence[Sample] = ()
    ) -> None:
        self._model = Model.open(convert_to_embedder(find_model(model)))
        self._probes, self._enrollment = self._embed_samples(samples), self._embed_samples(enrollment_samples)

    def _embed_samples(self, samples: Sequence[Sample]) -> EmbeddingsByLabel:
        vectors: EmbeddingsByLabel = defaultdict(list)
        for sample in samples:
            extracted = extract_input(
                self._model.card.preprocessing,
                decode_image_for(self._model.card.preprocessing, sample.image()),
            )
            vectors[sample.label].append(
                compute_embeddings(self._model, [extracted])[0] if extracted else None
            )
        return vectors

    def generate_trials(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[str | None, FloatArray | None, EmbeddingIndex]]:
        """Enroll `count` labels. Yield their remaining images and 100 impostors, whose label is None."""
        assert self._model.card.score_statistics
        index = EmbeddingIndex(self._model.card.score_statistics.dimensions)
        labels = [label for label, vectors in self._probes.items() if len(vectors) >= ENROLLED_PHOTO_COUNT]
        queries = []
        for label in rng.choice(labels, count, replace=False).tolist():
            genuine = self._enrollment.get(label) or self._probes[label]
            genuine = [genuine[offset] for offset in rng.permutation(len(genuine))]
            enrolled_count = (
                ENROLLED_PHOTO_COUNT if self._enrollment else min(ENROLLED_PHOTO_COUNT, len(genuine) - 1)
            )
            index.add(
                label,
                np.array([vector for vector in genuine[:enrolled_count] if vector is not None], np.float16),
            )
            queries += [
                (label, vector)
                for vector in (self._probes[label] if self._enrollment else genuine[enrolled_count:])
            ]
        impostors = [
            embedding
            for label, vectors in self._probes.items()
            if label not in index.embeddings
            for embedding in vectors
        ]
        queries += [(None, impostors[offset]) for offset in rng.permutation(len(impostors))[:100]]
        return ((label, vector, index) for label, vector in queries)

    def generate_outcomes(self, count: int, repeat_count: int) -> Iterator[tuple[bool, list[bool]]]:
        """Yield per probe whether it is an impostor, the top-1 result, and the result per `MAX_ERRORS`."""
        rng, statistics = np.random.default_rng(count), self._model.card.score_statistics
        assert statistics
        for label, vector, index in (
            trial for _ in range(repeat_count) for trial in self.generate_trials(count, rng)
        ):
            hits = [False] * (1 + len(MAX_ERRORS))
            if vector is not None:
                neighbors = index.search(vector)
                texts = [
                    decide_match(
                        score_open_set(neighbors, statistics),
                        compute_match_threshold(max_error),
                        Box(0, 0, 1, 1),
                    ).text
                    for max_error in MAX_ERRORS
                ]
                hits = [text == label if label else bool(text) for text in (neighbors.names[0], *texts)]
            yield label is None, hits


def build_row(name: str, benchmarks: Sequence[EmbedderBenchmark], count: int) -> list[object]:
    repeat_count = max(20, 200 // count) // len(benchmarks)
    outcomes = [outcome for test in benchmarks for outcome in test.generate_outcomes(count, repeat_count)]
    genuine, impostor = (
        100 * np.mean([flags for is_impostor, flags in outcomes if is_impostor == side], axis=0)
        for side in (False, True)
    )
    return [
        name,
        count,
        *(f"{value:.1f}" for value in (genuine[0], genuine[1], impostor[1], genuine[2], impostor[2])),
    ]


def load_samples(data_directory: Path, name: str) -> list[Sample]:
    return open_dataset(data_directory / name / f"{name}.zip").samples


def load_lfw(data_directory: Path) -> list[Sample]:
    """Return the held-out half of the known identities, and the 300 identities with one photo."""
    labeled = [
        replace(sample, label=Path(sample.name).parent.name)
        for sample in load_samples(data_directory, "lfw-subset")
    ]
    return [
        sample for sample in labeled if "strangers/" in sample.name or zlib.crc32(sample.label.encode()) % 2
    ]


def benchmark_faces(data_directory: Path, work_directory: Path) -> None:
    orl = load_samples(data_directory, "orl-faces")
    halves = [[sample for sample in orl if (sample.label <= "s20") == first] for first in (True, False)]
    unseen = [
        EmbedderBenchmark(train_or_load(work_directory / f"face-{n}", "face", halves[n]), halves[1 - n])
        for n in (0, 1)
    ]
    lfw_benchmarks = [
        EmbedderBenchmark(train_or_load(work_directory / "face", "face", orl), load_lfw(data_directory))
    ]
    rows = [build_row("ORL, unseen people", unseen, count) for count in (1, 2, 10)]
    print_table(
        HEADER, rows + [build_row("`lfw-subset`", lfw_benchmarks, count) for count in (1, 2, 10, 30, 100)]
    )


def benchmark_products(data_directory: Path, work_directory: Path) -> None:
    grocery = load_samples(data_directory, "grocery-produce")
    left_out = sorted({sample.label for sample in grocery})[1::3]
    known = [sample for sample in grocery if sample.label not in left_out and sample.split != "test"]
    model = train_or_load(work_directory / "two-thirds", "photo", known, "test=0")
    train, test = (
        [sample for sample in grocery if sample.label in left_out and sample.split == split]
        for split in ("train", "test")
    )
    kaggle = [
        sample
        for sample in load_samples(data_directory, "kaggle36-partial")
        if sample.split == "test" and sample.label in UNSEEN_CLASSES
    ]
    distinct = list({sample.grey().tobytes(): sample for sample in kaggle}.values())
    print(f"Left out of training: {json.dumps(left_out)}", file=sys.stderr)
    shop, web = [EmbedderBenchmark(model, test, train)], [EmbedderBenchmark("produce", distinct)]
    rows = [build_row("`grocery-produce`, unseen classes", shop, count) for count in (1, 5, 12)]
    print_table(HEADER, rows + [build_row("`produce` on web pictures", web, count) for count in (1, 5, 8)])


def benchmark_counter(data_directory: Path, work_directory: Path) -> None:
    """Enroll and read on one background: one item of each kind, in several poses; or several items of it."""
    rng, cut_outs = np.random.default_rng(0), merge_synonyms(load_cut_outs(data_directory, "test"))
    items = list({sample.label: sample for sample in cut_outs}.values())
    backgrounds, rows = load_backgrounds(data_directory, 3), []
    for name, samples in (("one item in several poses", items * 7), ("several items of a kind", cut_outs)):
        benchmarks = [
            EmbedderBenchmark("produce", render_scenes(samples, image, rng)) for image in backgrounds
        ]
        rows += [build_row(name, benchmarks, count) for count in (1, 5)]
    print_table(HEADER, rows)


def benchmark_timing(data_directory: Path, work_directory: Path) -> None:
    photos = [sample.grey() for sample in load_samples(data_directory, "orl-faces")[:50]]
    produce_images = [sample.image() for sample in load_samples(data_directory, "grocery-produce")[:50]]
    rows = []
    with tempfile.TemporaryDirectory(dir=work_directory) as directory:
        for name, model, images in (
            ("face", work_directory / "face/model.tflite", photos),
            ("produce", "produce", produce_images),
        ):
            gallery = tinysight.Gallery.create(Path(directory, f"{name}.gallery"), model)
            rows += [[name, *metrics] for metrics in _measure_gallery_growth(gallery, images)]
    print_table(["Embedder", "Names", "Enrol, ms", "Read, ms", "Of which matching", "Load, s", "MB"], rows)


def _measure_gallery_growth(gallery: tinysight.Gallery, images: Sequence) -> Iterator[list[str]]:
    """Enroll identities one at a time with five random embeddings, so that timing excludes inference."""
    assert gallery.card.score_statistics
    rng, shape = np.random.default_rng(0), (ENROLLED_PHOTO_COUNT, gallery.card.score_statistics.dimensions)
    for count in (10, 1000, 10_000):
        initial_count, start = len(gallery), time.perf_counter()
        for index in range(initial_count, count):
            gallery._append_embeddings(
                str(index), dict(enumerate(l2_normalize(rng.standard_normal(shape, np.float32)))), []
            )
        enroll_seconds, start = (time.perf_counter() - start) / (count - initial_count), time.perf_counter()
        reader = tinysight.load(gallery.path)
        reader.read(images[0])
        load_seconds, (model,) = time.perf_counter() - start, reader._models
        stages = time_stages(
            model, [decode_image_for(model.card.preprocessing, image) for image in images], 200
        )
        times = (
            1000 * enroll_seconds,
            stages["whole read"].median_ms,
            stages["matching"].median_ms,
            load_seconds,
        )
        yield [f"{count:,}", *(f"{value:.2f}" for value in times), f"{gallery.path.stat().st_size / 1e6:.1f}"]


if __name__ == "__main__":
    parts = {
        "faces": benchmark_faces,
        "products": benchmark_products,
        "counter": benchmark_counter,
        "timing": benchmark_timing,
    }
    for part in sys.argv[3:] or parts:
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
