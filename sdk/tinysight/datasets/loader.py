"""Detection of a dataset's layout, and dispatch to the loader for its format."""

from __future__ import annotations

import errno
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tinysight.datasets.file_tree import Directory, has_image_suffix, list_directory, list_zip
from tinysight.datasets.idx import read_idx
from tinysight.datasets.image_arrays import (
    LabeledArrays,
    NotLabeledImagesError,
    build_samples,
    is_labels_file,
)
from tinysight.datasets.labels import are_transcriptions
from tinysight.datasets.labels_csv import has_labels_csv_header, read_labels_csv
from tinysight.datasets.load_warnings import LoadWarnings
from tinysight.datasets.npz import read_npz
from tinysight.datasets.pixel_csv import read_pixel_csv
from tinysight.datasets.review_rows import is_collected_image
from tinysight.datasets.samples import Dataset, Sample, Split
from tinysight.datasets.split_names import SPLIT_ALIASES, infer_split_from_name
from tinysight.errors import DataError, OptionError

_SUPPORTED_LAYOUTS = (
    "a directory or zip with class directories or a labels.csv, an .npz, an IDX file or a pixel CSV"
)
# In order of precedence: a dataset is often published in several formats in one directory.
_FORMAT_PATTERNS = {
    "npz": re.compile(r"\.npz$", re.IGNORECASE),
    "idx": re.compile(r"(idx\d?|ubyte|idx\d-\w+)(\.gz)?$", re.IGNORECASE),
    "csv": re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE),
    "zip": re.compile(r"\.zip$", re.IGNORECASE),
}
_ARRAY_READERS: dict[str, Callable[[Directory, str], list[LabeledArrays]]] = {
    "npz": read_npz,
    "idx": read_idx,
    "csv": read_pixel_csv,
}
_DOCUMENTATION_FILE = re.compile(r"(readme|licen[cs]e|source|citation)(\.\w+)?", re.IGNORECASE)
_UNAMBIGUOUS_SPLIT_NAME = re.compile(
    rf"({'|'.join(SPLIT_ALIASES)})([\W_]*(images?|imgs?|set|data|split))*", re.IGNORECASE
)
_CLASS_IMBALANCE_RATIO = 5


def open_dataset(*paths: str | os.PathLike[str]) -> Dataset:
    """Load one or more datasets and concatenate them. Image files are decoded lazily.

    Wrapper directories and links are followed, and hidden files and `__MACOSX` are ignored. Image arrays are
    N x H x W, with optional RGB or RGBA channels, or N x pixels if square. Their labels are text, numbers or
    one-hot rows, and other per-image arrays go to `Sample.extra`. EMNIST and AHCD are transposed if they have
    their published file names: `emnist-*`, `csvTrainImages*` or `csvTestImages*`. Labels pass through
    `labels.normalize_label`, and `split_names.SPLIT_ALIASES` lists the names of the splits.

    Args:
        *paths: Each is a directory or zip archive with class directories or a labels.csv, an .npz, an IDX
            file, a pixel CSV, or a directory of such files. A repeated path is loaded once.

    Returns:
        The samples, with `notes` on skipped files, empty classes, normalized labels and a fivefold class
        imbalance.

    Raises:
        OptionError: `paths` is empty.
        FileNotFoundError: A path does not exist.
        DataError: A path is malformed, exceeds a limit, or contains no labeled images.
    """
    if not paths:
        raise OptionError(f"No dataset path was given. Pass {_SUPPORTED_LAYOUTS}.")
    warnings = LoadWarnings()
    samples: list[Sample] = []
    for path in {Path(path).resolve(): Path(path) for path in paths}.values():
        loaded_samples = list(_DatasetLoader(_infer_collection_name(path), warnings).load_path(path))
        if not loaded_samples:
            message = f"{path} contains no labeled images. Pass {_SUPPORTED_LAYOUTS}."
            raise DataError(" ".join([message, *warnings.format_notes()]))
        samples += loaded_samples
    return Dataset(samples, warnings.format_notes() + _check_class_balance(samples))


@dataclass
class _DatasetLoader:
    """Loads one path. In each method, `split` is the default that the enclosing names imply."""

    collection: str
    warnings: LoadWarnings

    def load_path(self, path: Path) -> Iterator[Sample]:
        if path.is_dir():
            return self._load_directory(list_directory(path), SPLIT_ALIASES.get(path.resolve().name.lower()))
        if not path.is_file():
            raise FileNotFoundError(errno.ENOENT, "No such dataset", str(path))
        file_format = _detect_format(path.name)
        if file_format is None:
            raise DataError(f"{path} is not a dataset. Pass {_SUPPORTED_LAYOUTS}.")
        if file_format == "csv" and has_labels_csv_header(path):
            directory = list_directory(path.parent)
            directory.files[path.name] = path
            return read_labels_csv(directory, [path.name], None, self.collection, self.warnings)
        siblings = {file.name: file for file in sorted(path.parent.iterdir())}
        return self._load_file(Directory(str(path.parent), dict(siblings), {}), path.name, file_format, None)

    def _load_file(
        self, directory: Directory, name: str, file_format: str, split: Split | None
    ) -> Iterator[Sample]:
        split, file = infer_split_from_name(name) or split, directory.files[name]
        if file_format != "zip":
            for arrays in _ARRAY_READERS[file_format](directory, name):
                yield from build_samples(arrays, directory, name, split, self.collection, self.warnings)
        elif isinstance(file, Path):
            yield from self._load_directory(list_zip(file, self.warnings.messages), split)
        else:
            raise NotLabeledImagesError(f"{file} is a nested zip archive. Extract the outer archive.")

    def _load_directory(self, directory: Directory, split: Split | None) -> Iterator[Sample]:
        if table_names := _find_label_tables(directory):
            yield from read_labels_csv(directory, table_names, split, self.collection, self.warnings)
            return
        children = directory.subdirectories
        names_with_images = [name for name, child in children.items() if child.has_images()]
        # A directory named "train" that directly contains images is a class, not a split.
        dataset_names = [name for name, child in children.items() if _contains_dataset(child)]
        allows_partial_match = len(children) > 1 and not (split and len(names_with_images) > 2)

        def infer_split(name: str) -> Split | None:
            return infer_split_from_name(name) if allows_partial_match else SPLIT_ALIASES.get(name.lower())

        selected_names = [name for name in dataset_names if infer_split(name)]
        _reject_ambiguous_split(directory, selected_names, set(dataset_names) & set(names_with_images))
        if not selected_names and all(_has_collected_images(children[name]) for name in names_with_images):
            selected_names = names_with_images  # A collector's batches, or several collectors' directories.
        if not selected_names and len(names_with_images) < 2:
            samples, loaded_names = self._load_data_files(directory, split)
            if samples:
                self._report_unrecognized_files(directory, loaded_names)
                yield from samples
                return
        if not selected_names and len(dataset_names) == 1 and set(names_with_images) <= set(dataset_names):
            selected_names = dataset_names  # An archive's single top-level directory.
        if not selected_names:
            yield from self._load_class_directories(directory, split)
            return
        for name in selected_names:
            yield from self._load_directory(children[name], infer_split(name) or split)
        self._report_unrecognized_files(directory, selected_names)

    def _load_data_files(self, directory: Directory, split: Split | None) -> tuple[list[Sample], list[str]]:
        """Return the samples and file names of the first format in `directory` that yields samples."""
        skip_messages: dict[str, list[str]] = {file_format: [] for file_format in _FORMAT_PATTERNS}
        for file_format in _FORMAT_PATTERNS:
            names = [name for name in directory.files if _detect_format(name) == file_format]
            samples: list[Sample] = []
            for name in names:
                if name.endswith(".gz") and name[:-3] in names:  # The decompressed copy is loaded instead.
                    continue
                try:
                    samples += self._load_file(directory, name, file_format, split)
                except NotLabeledImagesError as error:
                    if not is_labels_file(name):
                        skip_messages[file_format].append(f"Skipped: {error}")
            if samples:
                self.warnings.messages += skip_messages[file_format]
                return samples, names
        self.warnings.messages += chain(*skip_messages.values())
        return [], []

    def _load_class_directories(self, directory: Directory, split: Split | None) -> Iterator[Sample]:
        self._report_unrecognized_files(directory, list(directory.subdirectories))
        for name, class_directory in directory.subdirectories.items():
            label, class_path = self.warnings.normalize_label(name), class_directory.path
            if not class_directory.has_images():
                self.warnings.add_item("Empty classes, skipped", class_path)
            elif any(child.has_images() for child in class_directory.subdirectories.values()):
                self.warnings.add_item("Classes whose subdirectories were merged into them", class_path)
            for path, file in class_directory.iter_files():
                _reject_collected_image(f"{class_path}/{path}")
                if label and has_image_suffix(path):
                    yield Sample(label, f"{class_path}/{path}", file, split, None, self.collection)
                else:
                    self.warnings.add_unrecognized_file(f"{class_path}/{path}")

    def _report_unrecognized_files(self, directory: Directory, loaded_names: list[str]) -> None:
        loaded_entries = set(loaded_names)
        for path, _ in directory.iter_files():
            if path.partition("/")[0] not in loaded_entries and not _DOCUMENTATION_FILE.fullmatch(path):
                self.warnings.add_unrecognized_file(f"{directory.path}/{path}")


def _reject_ambiguous_split(directory: Directory, split_names: list[str], sibling_names: set[str]) -> None:
    """Among siblings with the same structure, "covid test kit" could be a class or the test split."""
    if len(split_names) != 1 or len(sibling_names) <= 2:
        return
    if not _UNAMBIGUOUS_SPLIT_NAME.fullmatch(split_names[0]):
        raise DataError(
            f"{directory.path}/{split_names[0]} may be a split, or a class like its sibling directories. "
            "Pass a split by itself, or move all the classes into a directory named train."
        )


def _has_collected_images(directory: Directory) -> bool:
    return any(is_collected_image(path) for path, _ in directory.iter_files())


def _reject_collected_image(path: str) -> None:
    """A collected image has its label in a table, unless a person has moved it into a class directory."""
    if is_collected_image(path):
        raise DataError(
            f"{path} was collected for review, so its directory is not a class. "
            "Restore its labels.csv, and pass collected samples apart from class directories."
        )


def _detect_format(name: str) -> str | None:
    return next((key for key, pattern in _FORMAT_PATTERNS.items() if pattern.search(name)), None)


def _find_label_tables(directory: Directory) -> list[str]:
    """Return the name of the labels.csv, or else those of per-split tables such as train.csv."""
    if not directory.has_images():
        return []
    names = [name for name in directory.files if _detect_format(name) == "csv"]
    return [name for name in names if name.lower() in ("labels.csv", "labels.tsv")] or [
        name for name in names if infer_split_from_name(name) and has_labels_csv_header(directory.files[name])
    ]


def _contains_dataset(directory: Directory) -> bool:
    """Return whether `directory` supplies its own labels, unlike a class directory."""
    if any(child.has_images() for child in directory.subdirectories.values()) or _find_label_tables(
        directory
    ):
        return True
    return not directory.has_images() and any(_detect_format(name) for name, _ in directory.iter_files())


def _infer_collection_name(path: Path) -> str:
    """Return the dataset's name, which is the same for ahcd, ahcd/train.npz and ahcd/test.npz."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would use a symlink's target name.
    if path.is_dir():
        return path.parent.name if path.name.lower() in SPLIT_ALIASES else path.name
    stem = Path(path.name.removesuffix(".gz")).stem
    return path.parent.name if infer_split_from_name(stem) or stem.lower() in ("all", "labels") else stem


def _check_class_balance(samples: list[Sample]) -> list[str]:
    """Return a warning if there is only one class, or if the classes are imbalanced."""
    labels = [sample.label for sample in samples]
    class_counts = Counter(labels).most_common()
    (largest_class, max_count), (smallest_class, min_count) = class_counts[0], class_counts[-1]
    if len(class_counts) == 1:
        return [f"Every image has the same label, {largest_class!r}."]
    if max_count >= _CLASS_IMBALANCE_RATIO * min_count and not are_transcriptions(labels):
        return [
            f"Imbalanced classes: {largest_class!r} has {max_count:,} images "
            f"and {smallest_class!r} has {min_count:,}."
        ]
    return []
