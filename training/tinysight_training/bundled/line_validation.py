"""The samples on which the text-line cascades are checked and calibrated.

No cascade trains on them, or on any of "uzh-archive-lines" and "usps", which are thus unseen sources.
Held out are every twelfth writer of the digit collections, and 7 % of most line collections (by writer for
"sroie-lines" and "cremma-wikipedia"); see held-out-lines.toml.
"wire-markers" and "electricity-lcd" are not used here, because a model may have proposed their labels.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinysight.datasets import Sample
from tinysight.datasets.sampling import select_random_subset
from tinysight.evaluation.scoring import DIGITS_ONLY_KEY, LENIENT_KEY
from tinysight_training.bundled.datasets import load_collection
from tinysight_training.bundled.line_collections import (
    cut_words,
    iter_washington_words,
    load_glyphs,
    load_held_out_lines,
)
from tinysight_training.data.text_line_corpus import compose_numbers

_NUMBER_PATTERN = r"\d+([.,/:-]\d+)*[.,]?"
_WORD_PATTERN = r"[^\W\d]{2,}"
# The cheques' published labels have no punctuation.
_LABEL_CONVENTIONS = {
    "orand-car-a": DIGITS_ONLY_KEY,
    **dict.fromkeys(("meza-cells", "sroie-lines", "kaggle-names", "rx-words"), LENIENT_KEY),
}
# Images that plainly show another text, by file stem and label. This list is model-labelled.
_MISLABELLED_SAMPLES = {
    ("01335", "302."),
    ("01295", "302."),
    ("00747", "11."),
    ("01312", "240."),
    ("00640", "1872"),
    ("01300", "EL FETOUVAKI"),
    ("swiss-digits, composed 82", "984"),
    ("swiss-digits, composed 92", "45"),
    ("swiss-digits, composed 127", "034 732"),
    ("swiss-digits, composed 245", "794"),
    ("usps, composed 41", "41655"),
}
_NUMBER_COLLECTIONS = ("meza-cells", "lectaurep-numbers", "orand-car-a", "water-meters")


class ValidationData(NamedTuple):
    """Held-out samples that a model must read, and those that it must reject."""

    samples: list[Sample]
    negative_samples: list[Sample]


def load_latin_number_validation(root: Path) -> ValidationData:
    """Load the validation data of `latin-number` from the directory of collections `root`."""
    samples = _load_lines(root, *_NUMBER_COLLECTIONS, "sroie-lines")
    samples += cut_words(_load_lines(root, "cremma-wikipedia"))
    # The later words of a shelf mark are often cut at the wrong gap, and so mislabelled.
    samples += cut_words(load_collection(root, "uzh-archive-lines"), max_per_line=1)
    numbers = _filter_by_label([*samples, *iter_washington_words(root)], _NUMBER_PATTERN)
    numbers += _compose_samples(load_glyphs(root, "swiss-digits", held_out=True), 400)
    numbers += _compose_samples(load_collection(root, "usps"), 400)
    words = _filter_by_label(samples + _load_lines(root, "kaggle-names", "rx-words"), _WORD_PATTERN)
    negatives = select_random_subset(words, 400) + _load_other_negatives(root)
    return ValidationData(_remove_mislabelled(numbers), negatives)


def load_latin_text_validation(root: Path) -> ValidationData:
    """Load the validation data of `latin-text` from the directory of collections `root`."""
    samples = _load_lines(root, *_NUMBER_COLLECTIONS)
    samples += _load_lines(root, "sroie-lines", "kaggle-names", "rx-words", "cremma-wikipedia")
    # The labels of shelf marks, which have digits, include points that may not be written.
    samples += [
        replace(line, extra={DIGITS_ONLY_KEY: "1"}) if re.search(r"\d", line.label) else line
        for line in select_random_subset(load_collection(root, "uzh-archive-lines"), 600)
    ]
    samples += _compose_samples(load_glyphs(root, "swiss-digits", held_out=True), 400)
    samples += _compose_samples(load_collection(root, "usps"), 400)
    return ValidationData(_remove_mislabelled(samples), _load_other_negatives(root))


def load_kannada_cascade_validation(root: Path) -> ValidationData:
    """Load the validation data of `kannada-number-cascade` from the directory of collections `root`."""
    samples = _compose_samples(load_glyphs(root, "kannada-mnist", held_out=True), 2000)
    return ValidationData(samples, _load_latin_negatives(root) + _load_other_negatives(root))


def load_arabic_cascade_validation(root: Path) -> ValidationData:
    """Load the validation data of `arabic-number-cascade` from the directory of collections `root`."""
    samples = _compose_samples(load_glyphs(root, "madbase", held_out=True), 2000, dot_digits="٠")
    return ValidationData(samples, _load_latin_negatives(root) + _load_other_negatives(root))


VALIDATION_LOADERS: dict[str, Callable[[Path], ValidationData]] = {
    "latin-number": load_latin_number_validation,
    "latin-text": load_latin_text_validation,
    "kannada-number-cascade": load_kannada_cascade_validation,
    "arabic-number-cascade": load_arabic_cascade_validation,
}


def _load_lines(root: Path, *names: str) -> list[Sample]:
    return [
        replace(sample, extra={_LABEL_CONVENTIONS[name]: "1"} if name in _LABEL_CONVENTIONS else {})
        for name in names
        for sample in load_held_out_lines(root, name)
    ]


def _filter_by_label(samples: list[Sample], pattern: str) -> list[Sample]:
    return [sample for sample in samples if re.fullmatch(pattern, sample.label)]


def _remove_mislabelled(samples: list[Sample]) -> list[Sample]:
    return [
        sample for sample in samples if (Path(sample.name).stem, sample.label) not in _MISLABELLED_SAMPLES
    ]


def _compose_samples(glyphs: list[Sample], count: int, dot_digits: str = "") -> list[Sample]:
    """The composer's points and commas can look alike, so either spelling is correct."""
    samples = compose_numbers(glyphs, count, dot_digits, np.random.default_rng(0))
    return [replace(sample, extra={LENIENT_KEY: "1"}) for sample in samples]


def _load_latin_negatives(root: Path) -> list[Sample]:
    """One or two Latin digits can be identical to another script's, so labels have at least three."""
    lines = _load_lines(root, "rx-words", "sroie-lines", "meza-cells", "orand-car-a")
    return select_random_subset(_filter_by_label(lines, ".{3,}"), 400)


def _load_other_negatives(root: Path) -> list[Sample]:
    """Arabic words and photos, at offsets that the training strides skip."""
    return load_collection(root, "ahawp-words")[4::48] + load_collection(root, "grocery-produce")[2::25]
