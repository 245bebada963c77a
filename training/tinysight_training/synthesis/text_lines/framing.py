"""Vary a line's strokes and geometry, and crop it as a detector or a user would."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight_converters.synthetic_images.corruptions import generate_smooth_noise
from tinysight_training.augmentation.distortion import adjust_stroke_width, build_linear_transform
from tinysight_training.augmentation.text_line import CROP_HEIGHT, distort_elastically
from tinysight_training.sampling import choose_random
from tinysight_training.synthesis.text_lines.layout import TextLayer
from tinysight_training.synthesis.text_lines.typefaces import CAP_HEIGHT

_CENTER_AND_SIZE_TO_BOX = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


def vary_strokes(image: ImageArray, is_handwritten: bool, stroke_width: float, rng: Generator) -> ImageArray:
    """Return light strokes as another pen or printer would draw them."""
    if stroke_width > 3.2 and rng.random() < (0.55 if is_handwritten else 0.08):
        image = adjust_stroke_width(image, rng.uniform(-0.9, -0.1))
    kind = rng.random()
    if kind < 0.1:
        return adjust_stroke_width(image, rng.uniform(0.3, 1) * (1 if stroke_width < 4 else 0.4))
    if kind < 0.32 and is_handwritten:
        # A flexible nib swells on downstrokes, and leaves hairlines between them.
        downstrokes = cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((int(rng.integers(4, 8)), 1), np.uint8))
        swell = cv2.dilate(downstrokes, np.ones((1, int(rng.integers(2, 4))), np.uint8))
        hairlines = cv2.convertScaleAbs(image, alpha=rng.uniform(0.4, 1))
        return cv2.max(hairlines, cv2.GaussianBlur(swell, (3, 5), 0))
    if kind > 0.94:  # A dry pen, or a worn thermal head.
        dropout = np.clip(rng.uniform(1.2, 2) + generate_smooth_noise(image.shape, 3, rng), 0.1, 1)
        return cv2.multiply(image, dropout, dtype=cv2.CV_8U)
    return image


def frame_line(
    layer: TextLayer, is_handwritten: bool, neighbor: ImageArray | None, rng: Generator, slant: float = 0.0
) -> TextLayer:
    """Return a crop of `layer`, `CROP_HEIGHT` high. Parts of `neighbor` may show above and below the text."""
    text_width = float(np.ptp(layer.boxes[:, ::2]))
    rotation = rng.normal(0, min(0.07 if is_handwritten else 0.04, 4 / text_width))
    if is_handwritten:
        slant += choose_random((rng.normal(0.05, 0.18), rng.normal(0.05, 0.18), rng.uniform(0.15, 0.8)), rng)
    else:
        slant += choose_random((0, 0, 0, rng.normal(0, 0.08), rng.uniform(-0.1, 0.3)), rng)
    linear = build_linear_transform(rotation, slant, math.exp(np.clip(rng.normal(-0.03, 0.2), -0.45, 0.45)))
    centers = (layer.boxes[:, :2] + layer.boxes[:, 2:]) / 2 @ linear.T
    # Slanted characters interleave, so only part of the shear widens a box.
    sizes = (layer.boxes[:, 2:] - layer.boxes[:, :2]) @ (np.abs(linear) * ((1, 0.5), (1, 1))).T
    boxes = np.hstack((centers, sizes)) @ _CENTER_AND_SIZE_TO_BOX
    left, top, right, bottom = _sample_crop(boxes, rng)
    scale = CROP_HEIGHT / (bottom - top)
    source = layer.image if neighbor is None else _add_neighbor_lines(layer, neighbor, bottom - top, rng)
    if scale < 0.75:
        source = cv2.GaussianBlur(source, (3, 3), 0.45 / scale)
    matrix = np.column_stack((linear, (-left, -top))) * scale
    image = cv2.warpAffine(source, matrix, (max(12, round((right - left) * scale)), CROP_HEIGHT))
    if is_handwritten or rng.random() < 0.1:
        image = distort_elastically(image, scale * CAP_HEIGHT, 1 if is_handwritten else 0.4, rng)
    return TextLayer(image, layer.text, ((boxes - (left, top, left, top)) * scale).astype(np.float32))


def _sample_crop(boxes: FloatArray, rng: Generator) -> tuple[float, float, float, float]:
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0).tolist(), boxes[:, 2:].max(axis=0).tolist()
    height = max(bottom - top, 0.45 * CAP_HEIGHT)
    kind = rng.random()
    if kind < 0.28:  # A tight box, which may clip the strokes.
        vertical, horizontal = rng.uniform(-0.06, 0.12, 2), rng.uniform(-0.03, 0.25, 2)
    elif kind < 0.75 or right - left > 7 * height:
        # If only a hidden character left a wide margin, the network would doubt each line that has one.
        vertical, horizontal = (
            rng.uniform(0.05, 0.35, 2),
            rng.uniform(0.05, choose_random((1, 1, 2.2), rng), 2),
        )
    else:  # A table cell.
        margin, balance = rng.uniform(0.5, 1.9 if right - left < 4 * height else 1.1), rng.uniform(0.15, 0.85)
        vertical, horizontal = margin * np.array([balance, 1 - balance]), rng.uniform(0.05, 1.5, 2)
    middle, (above, below) = (top + bottom) / 2, (0.5 + vertical) * height
    return left - horizontal[0] * height, middle - above, right + horizontal[1] * height, middle + below


def _add_neighbor_lines(
    layer: TextLayer, neighbor: ImageArray, crop_height: float, rng: Generator
) -> ImageArray:
    top, bottom = float(layer.boxes[:, 1].min()), float(layer.boxes[:, 3].max())
    _, neighbor_top, _, neighbor_height = cv2.boundingRect(neighbor)
    # Far enough that a neighbor is cut by the crop's edge, and so is never the line to read.
    min_gap = max(-3.0, 0.85 * (crop_height - (bottom - top)) - 0.6 * neighbor_height)
    image = layer.image
    for side in choose_random(((-1,), (1,), (-1, 1)), rng):
        gap = min_gap + rng.uniform(0, 8)
        y = bottom + gap - neighbor_top if side > 0 else top - gap - neighbor_top - neighbor_height
        shift = np.array([[1, 0, rng.uniform(-0.6, 0.6) * image.shape[1]], [0, 1, y]])
        image = cv2.max(image, cv2.warpAffine(neighbor, shift, image.shape[::-1]))
    return image
