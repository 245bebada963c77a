"""Split a dataset, and select the samples that a recipe uses."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tinysight.datasets import Dataset, Sample, Split, split_dataset
from tinysight.datasets.sampling import select_random_subset
from tinysight.datasets.splitting import Splits
from tinysight.errors import DataError
from tinysight_training.recipe import Recipe

_TARGET_VALIDATION_IDENTITIES = 6  # Fewer give a poor estimate of the impostor score distribution.
_NEGATIVE_HOLDOUT_INTERVAL = 10


def split_for_recipe(dataset: Dataset, recipe: Recipe) -> Splits:
    """Return the splits that `dataset` defines, creating missing ones with the fractions in `recipe`.

    Raises:
        DataError: If the dataset is too small to split.
    """
    if recipe.task_spec.splits_by_identity:
        return _split_by_identity(dataset, recipe)
    return split_dataset(
        dataset, validation=recipe.validation_fraction, test=recipe.test_fraction, seed=recipe.seed
    )


def select_samples(splits: Splits, recipe: Recipe) -> tuple[Splits, list[Sample]]:
    """Apply the recipe's `excluded_labels` and `max_samples_per_class`.

    Returns:
        The filtered splits, and the training and validation samples of the excluded labels.

    Raises:
        DataError: If an excluded label does not occur in the data.
    """
    subsets, excluded_labels = [splits.train, splits.val, splits.test], recipe.excluded_labels
    if missing := set(excluded_labels) - {sample.label for subset in subsets for sample in subset}:
        raise DataError(f"The recipe's left_out names {min(missing)!r}, which is not a label of the data.")
    excluded_samples = [sample for sample in splits.train + splits.val if sample.label in excluded_labels]
    subsets = [[sample for sample in subset if sample.label not in excluded_labels] for subset in subsets]
    if recipe.max_samples_per_class:
        subsets = [
            _limit_class_size(subset, max_count)
            for subset, max_count in zip(subsets, recipe.max_samples_per_class, strict=True)
        ]
    return replace(splits, train=subsets[0], val=subsets[1], test=subsets[2]), excluded_samples


def split_negative_samples(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Return the negative samples for training, and those held out for calibration."""
    interval = _NEGATIVE_HOLDOUT_INTERVAL
    train_samples = [sample for number, sample in enumerate(samples, 1) if number % interval]
    # A single glyph of another script can be identical to a valid class, as 0 is to ೦, so none calibrates.
    return train_samples, [sample for sample in samples[interval - 1 :: interval] if len(sample.label) > 1]


def _split_by_identity(dataset: Dataset, recipe: Recipe) -> Splits:
    """Hold out whole identities, since an embedder is used on identities that it never trained on.

    Validation gets `recipe.validation_fraction` of them, raised to `_TARGET_VALIDATION_IDENTITIES` or to a
    third, whichever is fewer, and to at least two. An existing val or test split is kept.
    """
    existing_splits = {sample.split for sample in dataset.samples}
    image_counts = Counter(sample.label for sample in dataset.samples if sample.split in (None, "train"))
    identities = sorted(label for label, count in image_counts.items() if count > 1)
    random.Random(recipe.seed).shuffle(identities)
    split_by_label: dict[str, Split] = {}
    notes = []
    if "val" not in existing_splits:
        if len(identities) < 4:
            raise DataError(
                f"The data has {len(identities)} people with two or more images, but an embedder needs "
                "at least 4: two for training and two for validation. Add people."
            )
        validation_count = max(
            2,
            round(recipe.validation_fraction * len(identities)),
            min(_TARGET_VALIDATION_IDENTITIES, len(identities) // 3),
        )
        split_by_label |= dict.fromkeys(identities[: min(validation_count, len(identities) - 2)], "val")
        notes.append(f"Of {len(image_counts):,} people, held out {len(split_by_label):,} for val.")
    test_count = round(recipe.test_fraction * len(identities))
    if "test" not in existing_splits and 2 <= test_count <= len(identities) - len(split_by_label) - 2:
        split_by_label |= dict.fromkeys(identities[-test_count:], "test")
        notes.append(f"Of {len(image_counts):,} people, held out {test_count:,} for test.")
    samples = [
        replace(sample, split=split_by_label[sample.label])
        if sample.label in split_by_label and sample.split in (None, "train")
        else sample
        for sample in dataset.samples
    ]
    splits = split_dataset(Dataset(samples), validation=0, test=0)
    # Labels that occur in only one split are intended here, so the warning about them is dropped.
    notes += [note for note in splits.notes if not note.startswith("Classes in")]
    if {sample.label for sample in splits.train} & {sample.label for sample in splits.val}:
        notes.append(
            "The data's val split has people who are in train too. That flatters the embedder, and leaves a "
            "small gallery less safe: move whole people to val, or remove that split."
        )
    return replace(splits, notes=notes)


def _limit_class_size(samples: Sequence[Sample], max_count: int) -> list[Sample]:
    counts: Counter[str] = Counter()
    selected = []
    for sample in select_random_subset(samples, len(samples)):
        counts[sample.label] += 1
        if counts[sample.label] <= max_count:
            selected.append(sample)
    return selected
