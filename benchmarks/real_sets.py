"""tinysight beside RapidOCR's recognizer on every real set of lines: `python benchmarks/real_sets.py DATA`.

Needs `pip install rapidocr onnxruntime`, or `--no-peer`. Each engine has one thread, and reads each decoded
image once. A number is compared with its separators, a comma being equal to a point. Text is compared on
letters and digits, ignoring case and accents. Spaces are always ignored.
"""

from __future__ import annotations

import argparse
import random
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median
from typing import ParamSpec, TypeVar

import cv2
from timing import print_table

from tinysight import Reader
from tinysight.core.results import extract_ascii_digits
from tinysight.core.stages import Stage
from tinysight.core.types import ImageArray
from tinysight.datasets import Sample, open_dataset
from tinysight.images import to_bgr
from tinysight.model import open_model

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Engine = Callable[[ImageArray], str]

# In the peers' favor, letters that look like digits count as those digits.
HOMOGLYPHS = str.maketrans("OoIlSsZz", "00115522")
RAPIDOCR_PARAMETERS = {
    "Global.max_side_len": 384,
    "Global.log_level": "error",
    "Det.limit_type": "max",
    "Det.limit_side_len": 384,
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
}
DEFAULT_MODELS = ("latin-number", "latin-text")
NUMBER_SETS = (
    "orand-car-a",
    "meza-cells",
    "lectaurep-numbers",
    "valais-numbers",
    "electricity-lcd",
    "water-meters",
)
TEXT_SETS = (
    "sroie-lines",
    "wire-markers",
    "kaggle-names",
    "uzh-archive-lines",
    "cremma-wikipedia",
    "iam-words",
)
DIGITS_ONLY_SETS = {"orand-car-a"}  # Their labels omit the separators.
# The engines alternate in blocks: background load affects both equally, and each runs with a warm CPU cache.
BLOCK_SIZE = 16
HEADER = (
    "set",
    "images",
    "correct, %",
    "CER, %",
    "accepted, %",
    "wrong among accepted, %",
    "RapidOCR correct, %",
    "RapidOCR CER, %",
    "median ms",
    "mean ms",
    "RapidOCR median ms",
    "ratio",
    "second pass, %",
)


def normalize_number(text: str) -> str:
    """Keep digits and separators. Trailing separators, as in `1500.-`, are not part of a number."""
    text = unicodedata.normalize("NFKC", text).replace(",", ".")
    return "".join(character for character in text if character in "0123456789.-/:").rstrip(".-/:")


def normalize_text(text: str) -> str:
    """Keep letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def compute_edit_distance(first: str, second: str) -> int:
    previous_row = list(range(len(second) + 1))
    for row_index, first_character in enumerate(first, 1):
        row = [row_index]
        for index, second_character in enumerate(second):
            substitution_cost = previous_row[index] + (first_character != second_character)
            row.append(min(substitution_cost, previous_row[index + 1] + 1, row[index] + 1))
        previous_row = row
    return previous_row[-1]


def format_percentage(count: int, total: int) -> str:
    return f"{100 * count / total:.1f}" if total else ""


@dataclass
class Score:
    """One engine's results on one set."""

    normalize: Callable[[str], str]
    correct_count: int = 0
    edit_count: int = 0
    character_count: int = 0
    durations_ms: list[float] = field(default_factory=list)

    def measure_call(self, engine: Callable[[ImageArray], Result], image: ImageArray) -> Result:
        start = time.perf_counter()
        result = engine(image)
        self.durations_ms.append(1000 * (time.perf_counter() - start))
        return result

    def add_text(self, text: str, sample: Sample) -> bool:
        """Score `text` against the nearest of the sample's labels, and return whether it is correct."""
        labels = [
            self.normalize(label) for label in (sample.label, *sample.extra.get("alternatives", "").split())
        ]
        distance = min(compute_edit_distance(self.normalize(text), label) for label in labels)
        self.correct_count += distance == 0
        self.edit_count += distance
        self.character_count += len(labels[0])
        return distance == 0

    def format_accuracy(self) -> list[str]:
        """Return the percentage of correct texts, and the character error rate."""
        return [
            format_percentage(self.correct_count, len(self.durations_ms)),
            format_percentage(self.edit_count, self.character_count),
        ]


class InferenceCounter:
    """A `StageHook` that counts the calls to the inference stage."""

    def __init__(self) -> None:
        self.call_count = 0

    def __call__(self, stage: Stage, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        def count_call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            self.call_count += 1
            return function(*args, **kwargs)

        return count_call if stage is Stage.INFERENCE else function


def create_peer() -> Engine:
    from rapidocr import RapidOCR

    # The tuned side limit is for the detector. It would shrink a long line to an illegible height, or to 0.
    rapid = RapidOCR(params={**RAPIDOCR_PARAMETERS, "Global.max_side_len": 4096})
    return lambda image: "".join(rapid(image, use_det=False, use_cls=False).txts or ())


def load_samples(directory: Path, split: str, limit: int | None) -> list[Sample]:
    """Return the split, or a fixed random subset of `limit` samples: some sets are sorted by label."""
    samples = [sample for sample in open_dataset(directory).samples if sample.split == split]
    return random.Random(0).sample(samples, limit) if limit and limit < len(samples) else samples


def score_set(
    name: str, samples: Sequence[Sample], reader: Reader, counter: InferenceCounter, peer: Engine | None
) -> list[object]:
    is_text = name in TEXT_SETS
    normalize_digits = extract_ascii_digits if name in DIGITS_ONLY_SETS else normalize_number
    normalize = normalize_text if is_text else normalize_digits
    score, peer_score = Score(normalize), Score(normalize)
    accepted_count = wrong_count = second_pass_count = 0
    warm_up_image = to_bgr(samples[0].image())
    reader.read(warm_up_image)
    if peer:
        peer(warm_up_image)
    for start in range(0, len(samples), BLOCK_SIZE):
        block = [(sample, to_bgr(sample.image())) for sample in samples[start : start + BLOCK_SIZE]]
        for sample, image in block:
            counter.call_count = 0
            reading = score.measure_call(reader.read, image)
            is_correct = score.add_text(reading.candidates[0].text if reading.candidates else "", sample)
            accepted_count += reading.accepted
            wrong_count += reading.accepted and not is_correct
            second_pass_count += counter.call_count > 1
        if peer:
            for sample, image in block:
                text = peer_score.measure_call(peer, image)
                peer_score.add_text(text if is_text else text.translate(HOMOGLYPHS), sample)
    median_ms = median(score.durations_ms)
    peer_times = ["", ""]
    if peer:
        peer_ms = median(peer_score.durations_ms)
        peer_times = [f"{peer_ms:.1f}", f"{peer_ms / median_ms:.1f}×"]
    return [
        name,
        len(samples),
        *score.format_accuracy(),
        format_percentage(accepted_count, len(samples)),
        format_percentage(wrong_count, accepted_count),
        *peer_score.format_accuracy(),
        f"{median_ms:.2f}",
        f"{mean(score.durations_ms):.2f}",
        *peer_times,
        format_percentage(second_pass_count, len(samples)),
    ]


def score_sets(options: argparse.Namespace) -> Iterator[list[object]]:
    peer = None if options.no_peer else create_peer()
    models = [*options.models, *DEFAULT_MODELS[len(options.models) :]]
    for model, names in zip(models, (NUMBER_SETS, TEXT_SETS), strict=True):
        counter = InferenceCounter()
        try:
            reader = Reader([open_model(model, device="cpu")], stage_hook=counter)
        except FileNotFoundError:
            if model in options.models:
                raise
            print(f"{model} is not installed; its rows are skipped.", file=sys.stderr)
            continue
        for name in names:
            if name not in options.sets:
                continue
            if samples := load_samples(options.data_directory / name, options.split, options.limit):
                yield score_set(name, samples, reader, counter, peer)
            else:
                print(f"{name} has no {options.split} split; its row is skipped.", file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    names = NUMBER_SETS + TEXT_SETS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="the directory of collections")
    parser.add_argument(
        "--split", choices=("test", "train"), default="test", help="the split to score; default: %(default)s"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="read at most N images of each set")
    parser.add_argument(
        "--models", nargs="+", default=[], metavar="MODEL", help="the model for numbers, then that for text"
    )
    parser.add_argument(
        "--sets",
        nargs="+",
        choices=names,
        default=names,
        metavar="SET",
        help="the collections to score; default: all",
    )
    parser.add_argument("--no-peer", action="store_true", help="do not run RapidOCR")
    options = parser.parse_args()
    if len(options.models) > len(DEFAULT_MODELS):
        parser.error(f"--models takes one or two models, not {len(options.models)}.")
    if options.limit is not None and options.limit < 1:
        parser.error(f"--limit must be at least 1, not {options.limit}.")
    return options


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print_table(HEADER, score_sets(parse_arguments()))
