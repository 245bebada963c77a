"""Synthetic views from one fixed camera: web photos of produce, cut from white and pasted on one background.

Training uses neither the test split's photos nor these backgrounds. It does use the same bags.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from tinysight.core.types import ImageArray
from tinysight.datasets import Sample
from tinysight.images import to_bgr
from tinysight_training.bundled.datasets import load_collection
from tinysight_training.synthesis.photo_bags import cover_with_bag

SCENE_SIZE = 256
# The collection has several labels for these kinds.
_SYNONYMS = {
    "capsicum": "bell pepper",
    "paprika": "bell pepper",
    "sweetcorn": "corn",
    "jalepeno": "chilli pepper",
}


def load_cut_outs(data_directory: Path, split: str) -> list[Sample]:
    """Return the distinct photos of a `kaggle36-partial` split that have a white background."""
    samples = {s.grey().tobytes(): s for s in load_collection(data_directory, "kaggle36-partial", split)}
    return [sample for sample in samples.values() if 0.15 < _find_product(sample).mean() < 0.7]


def merge_synonyms(samples: Sequence[Sample]) -> list[Sample]:
    """Give each kind one label, so that a product is not counted as its own impostor."""
    return [replace(sample, label=_SYNONYMS.get(sample.label, sample.label)) for sample in samples]


def load_backgrounds(data_directory: Path, count: int) -> list[ImageArray]:
    """Return the brightest corners of real photos of water meters: pipes, tiles and walls."""
    images = (to_bgr(sample.image()) for sample in load_collection(data_directory, "water-meter-frames"))
    corners = (image[: min(image.shape[:2]) // 3, : min(image.shape[:2]) // 3] for image in images)
    brightest = sorted(corners, key=lambda corner: -corner.mean())[:count]
    return [cv2.resize(corner, (SCENE_SIZE,) * 2, interpolation=cv2.INTER_AREA) for corner in brightest]


def render_scenes(
    samples: Sequence[Sample], background: ImageArray, rng: np.random.Generator, is_bagged: bool = False
) -> list[Sample]:
    """Paste each of `samples` on `background`, at a random angle, size and position, in varying light."""
    scenes, size = [], (SCENE_SIZE, SCENE_SIZE)
    for sample in samples:
        image, mask = to_bgr(sample.image()), _find_product(sample).astype(np.float32)
        center = np.array(mask.shape[::-1]) / 2
        scale = SCENE_SIZE * rng.uniform(0.35, 0.7) / np.sqrt(mask.size)
        transform = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(0, 360), scale)
        transform[:, 2] += SCENE_SIZE * rng.uniform(0.4, 0.6, 2) - center
        alpha = cv2.warpAffine(cv2.erode(mask, None), transform, size)
        scene = cv2.blendLinear(cv2.warpAffine(image, transform, size), background, alpha, 1 - alpha)
        if is_bagged:
            scene = cover_with_bag(scene, (alpha > 0) * np.uint8(255), rng)
        scene = np.clip(scene * rng.uniform(0.75, 1.05) + rng.normal(0, 2, scene.shape), 0, 255)
        scenes.append(Sample(sample.label, sample.name, scene.astype(np.uint8)))
    return scenes


def _find_product(sample: Sample) -> np.ndarray:
    """Return the pixels that no white path joins to the border."""
    is_white = np.pad(to_bgr(sample.image()).min(axis=2) > 225, 1, constant_values=True)
    _, components = cv2.connectedComponents(is_white.astype(np.uint8))
    return (components != components[0, 0])[1:-1, 1:-1]
