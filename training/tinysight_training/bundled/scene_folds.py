"""Hold out whole scenes of a photo collection, in which many photos show the same display."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from tinysight.core.types import FloatArray
from tinysight.datasets import Sample
from tinysight.images import to_bgr

_PHOTOS_PER_SCENE, _HELD_OUT_FRACTION = 6, 0.25


def hold_out_scenes(samples: Sequence[Sample]) -> list[Sample]:
    """Move up to a quarter of each class to the validation split, in clusters of similar colors."""
    # The scripts that train text-line models import this module, and do not have scikit-learn.
    from sklearn.cluster import AgglomerativeClustering

    by_label: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_label[sample.label].append(sample)
    rng, result = np.random.default_rng(0), []
    for members in by_label.values():
        scene_count = max(2, len(members) // _PHOTOS_PER_SCENE)
        scenes = AgglomerativeClustering(scene_count).fit_predict(list(map(_compute_histogram, members)))
        is_held_out = np.zeros(len(members), bool)
        for scene in rng.permutation(scene_count):
            if (extended := is_held_out | (scenes == scene)).mean() <= _HELD_OUT_FRACTION:
                is_held_out = extended
        result += [
            replace(sample, split="val") if flag else sample
            for sample, flag in zip(members, is_held_out, strict=True)
        ]
    return result


def _compute_histogram(sample: Sample) -> FloatArray:
    counts = cv2.calcHist([to_bgr(sample.image())], [0, 1, 2], None, [8] * 3, [0, 256] * 3).ravel()
    return np.sqrt(counts / counts.sum())
