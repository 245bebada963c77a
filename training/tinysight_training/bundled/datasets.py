"""Load and clean the public collections of each bundled model. No model is trained on a test split."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tinysight.core.types import ImageArray
from tinysight.datasets import Dataset, Sample, open_dataset, split_dataset
from tinysight.datasets.splitting import Splits
from tinysight.preprocessing.foreground import extract_foreground
from tinysight_training.augmentation.distortion import scale_image
from tinysight_training.bundled.scene_folds import hold_out_scenes

# Hijja numbers each letter's positional forms. These and every ".1" have the isolated shape.
_HIJJA_EXTRA_ISOLATED_FORMS = {"1.3", "26.4"}
_MADBASE_TEST_WRITER_STRIDE = 5


class TrainingData(NamedTuple):
    """The samples that a model learns to read, and those that it learns to reject."""

    samples: list[Sample]
    negative_samples: list[Sample]


def load_collection(root: Path, name: str, split: str = "train") -> list[Sample]:
    """Load one split of the collection `root/name`. A collection without splits is all training data."""
    samples = open_dataset(root / name).samples
    return [replace(sample, collection=name) for sample in samples if (sample.split or "train") == split]


def load_madbase(root: Path, split: str) -> list[Sample]:
    """Load "train" or "test". Only MADBase's test part is available, so every fifth writer is held out."""
    samples = load_collection(root, "madbase", "test")
    test_writers = set(sorted({sample.writer or "" for sample in samples})[::_MADBASE_TEST_WRITER_STRIDE])
    return [
        replace(sample, split=None)
        for sample in samples
        if (sample.writer in test_writers) == (split == "test")
    ]


def load_kannada_mnist(root: Path) -> list[Sample]:
    """Load Kannada-MNIST, whose wide cells were resized to squares, and restore half of the aspect ratios."""
    samples = load_collection(root, "kannada-mnist")
    stretch_mask = np.random.default_rng(0).random(len(samples)) < 0.5
    return [
        replace(sample, source=scale_image(sample.grey(), 1, 1.4)) if should_stretch else sample
        for sample, should_stretch in zip(samples, stretch_mask, strict=True)
    ]


def load_clean_cheques(root: Path) -> list[Sample]:
    """Load the training cheques, except those that appear to be mislabeled."""
    excluded_names = set(Path(__file__).with_name("doubtful-cheques.txt").read_text().split())
    samples = load_collection(root, "orand-car-a")
    return [sample for sample in samples if Path(sample.name).name not in excluded_names]


def add_cheque_punctuation(samples: list[Sample]) -> list[Sample]:
    """Insert the punctuation that the published labels omit, from templates such as "##.###-".

    A cropped digit has its cheque's name, and is returned unchanged.
    """
    templates = dict(map(str.split, Path(__file__).with_name("cheque-marks.txt").read_text().splitlines()))
    return [
        replace(sample, label=template.replace("#", "{}").format(*sample.label))
        if len(sample.label) > 1 and (template := templates.get(Path(sample.name).stem))
        else sample
        for sample in samples
    ]


def _load_hijja(root: Path) -> list[Sample]:
    samples = []
    for sample in load_collection(root, "hijja"):
        form = sample.extra["forms"]
        is_isolated = form.endswith(".1") or form in _HIJJA_EXTRA_ISOLATED_FORMS
        if sample.label != "ء":
            samples.append(sample if is_isolated else replace(sample, collection="hijja-joined"))
    return samples


def load_swiss_digits(root: Path) -> list[Sample]:
    """Load the Swiss digits, with each writer's ID from the file name."""
    samples = load_collection(root, "swiss-digits")
    return [replace(sample, writer=re.findall(r"(\d{4})_[^/]*$", sample.name)[0]) for sample in samples]


def _split_cheques(root: Path) -> Splits:
    return split_dataset(Dataset(load_clean_cheques(root)), validation=0.12, test=0)


def load_cheque_digits(root: Path) -> list[Sample]:
    """Crop the digits of 88 % of the training cheques, as glyphs for line synthesis."""
    digits = []
    for amount in _split_cheques(root).train:
        foreground = extract_foreground(amount.grey(), 21)
        if foreground is None:
            continue
        boxes = [[int(number) for number in box.split()] for box in amount.extra["digit_boxes"].split(";")]
        for label, (x, y, width, height) in zip(amount.label, boxes, strict=True):
            crop = foreground[max(0, y - 1) : y + height + 1, max(0, x - 1) : x + width + 1]
            image = np.pad(_remove_small_components(crop), 2)
            digits.append(Sample(label, amount.name, image, "train", None, "orand-car-a"))
    return digits


def _remove_small_components(image: ImageArray) -> ImageArray:
    """Remove the background pattern and fragments of adjacent digits from a digit's crop."""
    _, component_ids, stats, _ = cv2.connectedComponentsWithStats((image > 90).astype(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    mask = (areas > 0.2 * areas.max())[component_ids].astype(np.uint8)
    return image * cv2.dilate(mask, np.ones((3, 3), np.uint8))


def _load_glyph_negatives(root: Path) -> list[Sample]:
    return load_collection(root, "grocery-produce")[::2] + load_collection(root, "rx-words")[::8]


def _load_line_negatives(root: Path) -> list[Sample]:
    words = load_collection(root, "rx-words") + load_collection(root, "ahawp-words")[::5]
    return words + load_collection(root, "grocery-produce")[::6]


def _load_latin_digit_negatives(root: Path) -> list[Sample]:
    return load_collection(root, "mnist")[::40] + load_swiss_digits(root)[::8]


def _load_latin_digits(root: Path, digits: str) -> list[Sample]:
    """Load a subset of the handwritten Latin training digits whose label is in `digits`."""
    samples = [
        *load_collection(root, "mnist")[::6],
        *load_collection(root, "swiss-digits")[::3],
        *load_collection(root, "bhmsds-digits")[::7],
    ]
    return [sample for sample in samples if sample.label in digits]


def _load_arabic_letter_base_data(root: Path) -> TrainingData:
    return TrainingData(load_collection(root, "ahcd") + _load_hijja(root), _load_glyph_negatives(root))


def _load_arabic_letter_data(root: Path) -> TrainingData:
    samples, negative_samples = _load_arabic_letter_base_data(root)
    # The base stage's hold-out of Hijja stays. Its five AHCD writers are trained on.
    splits = split_dataset(Dataset(samples), validation=0.08, test=0, seed=1)
    samples = splits.train + [replace(s, split="train") if s.collection == "ahcd" else s for s in splits.val]
    return TrainingData(samples, negative_samples + _load_latin_digits(root, "2345678"))


def _load_kannada_numeral_base_data(root: Path) -> TrainingData:
    return TrainingData(load_kannada_mnist(root), _load_glyph_negatives(root))


def _load_kannada_numeral_data(root: Path) -> TrainingData:
    samples, negative_samples = _load_kannada_numeral_base_data(root)
    # A handwritten 2 is a homoglyph of ೭, and a handwritten 3 of ೩, so only printed ones are refused.
    return TrainingData(samples, negative_samples + _load_latin_digits(root, "1456789"))


def _load_latin_without_cheques_data(root: Path) -> TrainingData:
    digits = [sample for name in ("mnist", "usps", "bhmsds-digits") for sample in load_collection(root, name)]
    other_scripts = load_kannada_mnist(root)[::97] + load_madbase(root, "train")[::23]
    return TrainingData(digits + load_swiss_digits(root), _load_line_negatives(root) + other_scripts)


def _load_latin_without_points_data(root: Path) -> TrainingData:
    samples, negative_samples = _load_latin_without_cheques_data(root)
    amounts = _split_cheques(root)
    return TrainingData(samples + amounts.train + amounts.val + load_cheque_digits(root), negative_samples)


def _load_kannada_number_data(root: Path) -> TrainingData:
    other_scripts = _load_latin_digit_negatives(root) + load_madbase(root, "train")[::23]
    return TrainingData(load_kannada_mnist(root), _load_line_negatives(root) + other_scripts)


def _load_arabic_number_data(root: Path) -> TrainingData:
    other_scripts = _load_latin_digit_negatives(root) + load_kannada_mnist(root)[::97]
    return TrainingData(load_madbase(root, "train"), _load_line_negatives(root) + other_scripts)


def _load_web_produce(root: Path) -> list[Sample]:
    """Load the web photos that show a known product and that the test split does not repeat.

    Their varieties are model-labelled.
    """
    rows = Path(__file__).with_name("web-produce.txt").read_text().splitlines()
    varieties = dict(row.split(",") for row in rows)
    return [
        replace(sample, label=variety)
        for sample in load_collection(root, "kaggle36-partial")
        if (variety := varieties.get(f"{sample.label}/{Path(sample.name).name}"))
    ]


def _load_produce_base_data(root: Path) -> TrainingData:
    photos = hold_out_scenes(load_collection(root, "grocery-produce"))
    return TrainingData(photos + load_collection(root, "grocery-produce", "val"), [])


def _load_produce_fold_data(root: Path) -> TrainingData:
    return TrainingData(_load_produce_base_data(root).samples + _load_web_produce(root), [])


def _load_produce_data(root: Path) -> TrainingData:
    photos = load_collection(root, "grocery-produce") + load_collection(root, "grocery-produce", "val")
    return TrainingData(photos + _load_web_produce(root), [])


DATA_LOADERS: dict[str, Callable[[Path], TrainingData]] = {
    "arabic-letter-base": _load_arabic_letter_base_data,
    "arabic-letter": _load_arabic_letter_data,
    "kannada-numeral-start": _load_kannada_numeral_base_data,
    "kannada-numeral-base": _load_kannada_numeral_base_data,
    "kannada-numeral": _load_kannada_numeral_data,
    "latin-without-cheques": _load_latin_without_cheques_data,
    "latin-without-points": _load_latin_without_points_data,
    "kannada-number": _load_kannada_number_data,
    "arabic-number": _load_arabic_number_data,
    "produce-base": _load_produce_base_data,
    "produce-fold": _load_produce_fold_data,
    "produce": _load_produce_data,
}
