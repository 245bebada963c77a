"""Cut products out of real photos, and composite them with synthetic counters, bags and glare."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from tinysight.core.types import ImageArray
from tinysight_converters.synthetic_images.corruptions import generate_smooth_noise
from tinysight_training.synthesis.photo_bags import cover_with_bag
from tinysight_training.synthesis.photo_negatives import (
    CANVAS_SIZE,
    draw_hand,
    generate_counter,
    generate_negative_photo,
    paste_with_shadow,
)

_CANVAS_SHAPE = (CANVAS_SIZE, CANVAS_SIZE)
_BAG_PROBABILITY, _HAND_PROBABILITY, _GLARE_PROBABILITY = 0.45, 0.12, 0.2
_MAGNIFICATION_RANGE = (0.9, 3.0)  # More would leave no texture.


class CutOut(NamedTuple):
    """A BGR photo at the canvas size, and the mask of the product in it."""

    image: ImageArray
    mask: ImageArray


def cut_out_product(image: ImageArray, foreground_mask: ImageArray | None, rng: Generator) -> CutOut:
    """Select a few adjacent items in a photo of a product.

    Args:
        image: A BGR photo.
        foreground_mask: The product's mask at any resolution. If None, the product is assumed to be central.
        rng: The random generator.
    """
    canvas = cv2.resize(image, _CANVAS_SHAPE, interpolation=cv2.INTER_AREA)
    support = cv2.circle(
        np.zeros(_CANVAS_SHAPE, np.uint8), (CANVAS_SIZE // 2,) * 2, CANVAS_SIZE // 3, 255, -1
    )
    if foreground_mask is not None and foreground_mask.mean() > 0.04 * 255:
        support = _upsample_mask(foreground_mask, 128)
    depth = cv2.distanceTransform(np.pad(support, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    center = rng.choice(np.argwhere(0.7 * depth.max() <= depth.T))
    axes = CANVAS_SIZE * rng.uniform(0.17, 0.6) * rng.uniform(0.75, 1.25, 2)
    region = (
        cv2.ellipse(np.zeros_like(support), (center.tolist(), axes, rng.uniform(0, 180)), 255, -1) & support
    )
    # Whole watershed basins give the cut-out the items' own contours, instead of the region's.
    basins = _segment_items(canvas)
    coverage = np.bincount(basins.ravel(), region.ravel() / 255) / np.maximum(np.bincount(basins.ravel()), 1)
    mask = cv2.medianBlur((coverage > 0.5)[basins] * np.uint8(255), 7)
    return CutOut(canvas, mask if mask.sum(dtype=int) > 0.5 * region.sum(dtype=int) else region)


def place_on_counter(product: CutOut, rng: Generator) -> CutOut:
    """Return a checkout camera's view of `product`, loose or in a bag."""
    (image, mask), scene = product, generate_counter(rng)
    if rng.random() < _HAND_PROBABILITY:
        draw_hand(scene, rng)
    x, y, width, height = cv2.boundingRect(mask)
    scale = np.clip(CANVAS_SIZE * rng.uniform(0.3, 1.0) / max(width, height), *_MAGNIFICATION_RANGE)
    center = np.array([x + width / 2, y + height / 2])
    transform = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(0, 360), scale)
    transform[:, 2] += CANVAS_SIZE * rng.uniform(0.36, 0.64, 2) - center
    placed_mask = cv2.warpAffine(mask, transform, _CANVAS_SHAPE)
    placed = cv2.warpAffine(image, transform, _CANVAS_SHAPE, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    paste_with_shadow(scene, placed, placed_mask, rng)
    return CutOut(_add_bag_and_glare(scene, placed_mask, rng), placed_mask)


def generate_empty_counter(rng: Generator) -> ImageArray:
    """Return a negative with the bags and glare of `place_on_counter`, so that they predict no product."""
    mask = cv2.circle(np.zeros(_CANVAS_SHAPE, np.uint8), (CANVAS_SIZE // 2,) * 2, CANVAS_SIZE // 5, 255, -1)
    return _add_bag_and_glare(generate_counter(rng), mask, rng)


def remove_foreground(image: ImageArray, foreground_mask: ImageArray, rng: Generator) -> ImageArray:
    """Return a negative with the real background of `image`: the product is inpainted or covered."""
    canvas = cv2.resize(image, _CANVAS_SHAPE, interpolation=cv2.INTER_AREA)
    mask = cv2.dilate(
        _upsample_mask(foreground_mask, 40), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    )
    if rng.random() < 0.5:
        replacement = generate_negative_photo(rng)
    else:
        inpainted = cv2.inpaint(canvas[::4, ::4], mask[::4, ::4], 3, cv2.INPAINT_TELEA)
        replacement = cv2.resize(inpainted, _CANVAS_SHAPE)
    paste_with_shadow(canvas, replacement, mask, rng)
    return canvas


def _segment_items(image: ImageArray) -> np.ndarray:
    """Return a basin index for each pixel. Each item in a heap is a local maximum of brightness."""
    brightness = cv2.GaussianBlur(image.max(axis=2).astype(np.float32), (0, 0), 2.5)
    peaks = (brightness == cv2.dilate(brightness, np.ones((7, 7), np.uint8))).astype(np.uint8)
    _, markers = cv2.connectedComponents(peaks)
    basins = cv2.watershed(cv2.GaussianBlur(image, (3, 3), 0), markers)
    # The watershed lines are -1, and join a neighboring basin.
    return np.where(basins < 0, cv2.dilate(basins.clip(0).astype(np.uint16), None), basins)


def _add_bag_and_glare(scene: ImageArray, content_mask: ImageArray, rng: Generator) -> ImageArray:
    if rng.random() < _BAG_PROBABILITY:
        scene = cover_with_bag(scene, content_mask, rng)
    if rng.random() < _GLARE_PROBABILITY:
        glare = np.clip(0.5 * generate_smooth_noise(_CANVAS_SHAPE, rng.uniform(30, 100), rng) - 0.3, 0, 0.7)
        scene = cv2.blendLinear(np.full_like(scene, 255), scene, glare, 1 - glare)
    return scene


def _upsample_mask(mask: ImageArray, threshold: int) -> ImageArray:
    blurred = cv2.blur(cv2.resize(mask, _CANVAS_SHAPE), (9, 9))
    return cv2.threshold(blurred, threshold, 255, cv2.THRESH_BINARY)[1]
