"""Train, validation and test splits without leakage of writers or duplicate images."""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from tinysight.datasets.duplicates import DuplicateDetector
from tinysight.datasets.labels import are_transcriptions
from tinysight.datasets.load_warnings import LoadWarnings
from tinysight.datasets.samples import Dataset, Sample, Split
from tinysight.errors import DataError, ImageError, OptionError

MIN_WRITERS = 5
# A cluster of near duplicates up to this size is never treated as the whole class.
_MAX_SMALL_CLUSTER_SIZE = 4

_NO_TRAINING_DATA_MESSAGE = (
    "There is no readable image to train on. A file, directory or row marked test or val is held out: "
    "rename it, or add training data."
)
_Key = TypeVar("_Key", bound=Hashable)
_ClusterIds = dict[Sample, int]


@dataclass
class Splits:
    """Three disjoint lists of samples, each sample with its `split` set.

    Attributes:
        train: The training samples.
        val: The validation samples.
        test: The test samples.
        notes: How the splits were chosen, and warnings about the data.
        held_out: "writers" if every validation image has a writer who is not in `train`, else "images".
    """

    train: list[Sample] = field(repr=False)
    val: list[Sample] = field(repr=False)
    test: list[Sample] = field(repr=False)
    notes: list[str]
    held_out: Literal["writers", "images"]


def split_dataset(dataset: Dataset, *, validation: float = 0.1, test: float = 0.1, seed: int = 0) -> Splits:
    """Preserve a dataset's existing splits, and draw the missing ones from its training images.

    The split is grouped by writer if a collection has at least `MIN_WRITERS` that are balanced enough.
    Otherwise it is stratified by label, with duplicates on one side. Every class stays in `train`, or for
    transcriptions every character.

    Unreadable images are dropped, as are exact and near duplicates of images in an earlier split. If most of
    a class is near duplicates, only exact ones count. The notes list unreadable images, duplicates,
    conflicting labels and writers that existing splits share.

    Args:
        dataset: The samples to split.
        validation: The fraction to hold out of each collection that has no validation images.
        test: The fraction to hold out of each collection, only if no collection has test images.
        seed: The random seed.

    Returns:
        The three splits.

    Raises:
        OptionError: `validation` or `test` is negative, or their sum is not below 1.
        DataError: There is no readable training image.
    """
    if not (validation >= 0 and test >= 0 and validation + test < 1):
        raise OptionError(
            f"validation={validation} and test={test} must be at least 0 and sum to less than 1. Try 0.1."
        )
    warnings = LoadWarnings()
    cluster_ids = _cluster_duplicates(dataset.samples, warnings)
    assignments: dict[Sample, Split] = {sample: sample.split or "train" for sample in cluster_ids}
    if "train" not in assignments.values():
        raise DataError(" ".join([_NO_TRAINING_DATA_MESSAGE, *warnings.format_notes()]))
    if "test" in assignments.values():
        test = 0
    for collection, members in _group_samples(assignments, lambda sample: sample.collection).items():
        pool = [sample for sample in members if assignments[sample] == "train"]
        has_validation = any(assignments[sample] == "val" for sample in members)
        fractions: dict[Split, float] = {"test": test, "val": 0 if has_validation else validation}
        sizes = {split: fraction * len(pool) for split, fraction in fractions.items() if fraction and pool}
        rng = random.Random(seed)
        assignments.update(_select_holdout(pool, sizes, cluster_ids, rng, collection or "the data", warnings))
    train_samples, val_samples, test_samples = _remove_leakage(assignments, cluster_ids, warnings)
    if validation and not val_samples:
        warnings.messages.append("Too few distinct images for a validation split. Add more of each class.")
    train_writers = {(sample.collection, sample.writer) for sample in train_samples}
    _check_holdout(train_samples, val_samples + test_samples, train_writers, warnings)
    scored_samples = val_samples or test_samples
    is_writer_disjoint = scored_samples and all(
        sample.writer and (sample.collection, sample.writer) not in train_writers for sample in scored_samples
    )
    held_out: Literal["writers", "images"] = "writers" if is_writer_disjoint else "images"
    return Splits(train_samples, val_samples, test_samples, warnings.format_notes(), held_out)


def _cluster_duplicates(samples: list[Sample], warnings: LoadWarnings) -> _ClusterIds:
    """Map each readable sample to a cluster ID that its duplicates share."""
    detector, image_ids = DuplicateDetector(), {}
    for sample in samples:
        try:
            image_ids[sample] = detector.add(sample.grey(), sample.label)
        except (ImageError, DataError, OSError):
            warnings.add_item("Unreadable images, skipped", sample.name)
    cluster_by_image = detector.compute_cluster_ids()
    cluster_ids = {sample: cluster_by_image[image_id] for sample, image_id in image_ids.items()}
    for label, members in _group_samples(image_ids, lambda sample: sample.label).items():
        distinct_ids = {image_ids[sample] for sample in members}
        max_cluster_size = max(Counter(cluster_by_image[image_id] for image_id in distinct_ids).values())
        # A fixed camera can make a class one cluster, with nothing to hold out. Use exact matches only.
        if max_cluster_size > max(_MAX_SMALL_CLUSTER_SIZE, len(distinct_ids) / 2):
            warnings.add_item("Classes that are mostly near duplicates, which inflates scores", repr(label))
            cluster_ids.update((sample, image_ids[sample]) for sample in members)
    for first, *duplicates in _group_samples(cluster_ids, cluster_ids.__getitem__).values():
        for sample in duplicates:
            if first.label != sample.label:
                conflict = f"{first.name} is {first.label!r} but {sample.name} is {sample.label!r}"
                warnings.add_item("Identical images with different labels", conflict)
    return cluster_ids


def _group_samples(samples: Iterable[Sample], key: Callable[[Sample], _Key]) -> dict[_Key, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups


class _ClassCoverage:
    """Ensures that the training split retains every class or, for transcriptions, every character."""

    def __init__(self, pool: list[Sample]) -> None:
        self._counts_characters = are_transcriptions(sample.label for sample in pool)
        self._remaining_counts = self._count_classes(pool)

    def _count_classes(self, samples: list[Sample]) -> Counter[str]:
        labels = [sample.label for sample in samples]
        return Counter("".join(labels) if self._counts_characters else labels)

    def try_remove(self, samples: list[Sample]) -> bool:
        """Subtract `samples` and return True, unless that would leave a class with no training sample."""
        removed_counts = self._count_classes(samples)
        if any(self._remaining_counts[name] <= count for name, count in removed_counts.items()):
            return False
        self._remaining_counts.subtract(removed_counts)
        return True


def _select_holdout(
    pool: list[Sample],
    sizes: dict[Split, float],
    cluster_ids: _ClusterIds,
    rng: random.Random,
    collection: str,
    warnings: LoadWarnings,
) -> dict[Sample, Split]:
    """Assign approximately `sizes[split]` samples of `pool` to each split."""
    if not sizes:
        return {}
    writer_count = len({sample.writer for sample in pool if sample.writer})
    holdout = _select_by_writer(pool, sizes, rng) if writer_count >= MIN_WRITERS else None
    method = "by writer"
    if holdout is None:
        holdout = _select_stratified(pool, sizes, cluster_ids, rng)
        cause = "no writers are given"
        if writer_count:
            cause = f"its writers ({writer_count}) are too few or too imbalanced"
        method = f"by label, since {cause}; unseen writers may score lower"
    if counts := Counter(holdout.values()):
        summary = " and ".join(f"{count:,} for {split}" for split, count in counts.items())
        warnings.messages.append(f"Of {len(pool):,} images in {collection}, held out {summary}, {method}.")
    return holdout


def _select_by_writer(
    pool: list[Sample], sizes: dict[Split, float], rng: random.Random
) -> dict[Sample, Split] | None:
    """Hold out whole writers; return None if a split is under half its size. Anonymous images stay."""
    coverage = _ClassCoverage(pool)
    groups = [group for writer, group in _group_samples(pool, lambda sample: sample.writer).items() if writer]
    rng.shuffle(groups)
    holdout: dict[Sample, Split] = {}
    for split, target_size in sizes.items():
        selected_count = 0
        for group in groups:
            # The first writer may overshoot, up to a third of the pool. Later ones must reduce the error.
            reduces_error = selected_count + len(group) / 2 <= target_size
            is_eligible = reduces_error or (not selected_count and 3 * len(group) <= len(pool))
            if is_eligible and group[0] not in holdout and coverage.try_remove(group):
                holdout.update(dict.fromkeys(group, split))
                selected_count += len(group)
        if selected_count < target_size / 2:
            return None
    return holdout


def _select_stratified(
    pool: list[Sample], sizes: dict[Split, float], cluster_ids: _ClusterIds, rng: random.Random
) -> dict[Sample, Split]:
    """Hold out the same fraction of each label, without dividing a duplicate cluster."""
    coverage = _ClassCoverage(pool)
    clusters_by_label = defaultdict(list)
    for cluster in _group_samples(pool, cluster_ids.__getitem__).values():
        clusters_by_label[cluster[0].label].append(cluster)
    strata = rng.sample(list(clusters_by_label.values()), len(clusters_by_label))
    strata = [rng.sample(clusters, len(clusters)) for clusters in strata]
    holdout: dict[Sample, Split] = {}
    # "val" precedes "test", so that it receives the sample of a class that can spare only one.
    for split in sorted(sizes, reverse=True):
        quota = 0.0  # The remainder carries over between labels, so that rare labels are held out too.
        for clusters in strata:
            quota = min(quota, 1) + sum(map(len, clusters)) * sizes[split] / len(pool)
            for cluster in clusters:
                is_within_quota = len(cluster) <= math.ceil(quota - 1e-6)
                if is_within_quota and cluster[0] not in holdout and coverage.try_remove(cluster):
                    holdout.update(dict.fromkeys(cluster, split))
                    quota -= len(cluster)
    return holdout


def _remove_leakage(
    assignments: dict[Sample, Split], cluster_ids: _ClusterIds, warnings: LoadWarnings
) -> list[list[Sample]]:
    """Return train, val and test, each without duplicates of the images in an earlier split."""
    samples_by_split = _group_samples(assignments, assignments.__getitem__)
    first_by_cluster: dict[int, Sample] = {}
    splits = []
    for split in ("train", "val", "test"):
        selected = []
        for sample in samples_by_split[split]:
            first = first_by_cluster.setdefault(cluster_ids[sample], sample)
            if assignments[first] == split:
                selected.append(sample if sample.split == split else replace(sample, split=split))
            else:
                category = f"Duplicates of {assignments[first]} images, removed from {split}"
                warnings.add_item(category, f"{sample.name} = {first.name}")
        splits.append(selected)
    return splits


def _check_holdout(
    train_samples: list[Sample],
    holdout_samples: list[Sample],
    train_writers: set[tuple[str, str | None]],
    warnings: LoadWarnings,
) -> None:
    """Warn of held-out writers that are in train, and of held-out classes that are not."""
    train_labels = {sample.label for sample in train_samples}
    has_class_labels = not are_transcriptions(sample.label for sample in train_samples)
    for sample in holdout_samples:
        if sample.writer and (sample.collection, sample.writer) in train_writers:
            category = f"Writers of {sample.collection or 'the data'} in both train and {sample.split}"
            warnings.add_item(f"{category}, which inflates that score", sample.writer)
        if has_class_labels and sample.label not in train_labels:
            warnings.add_item(f"Classes in {sample.split} but not in train", repr(sample.label))
