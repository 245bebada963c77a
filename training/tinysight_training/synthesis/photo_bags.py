"""Render a crumpled, translucent plastic bag over a photo."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight_converters.synthetic_images.corruptions import generate_smooth_noise

# BGR. Most produce bags are white.
_FILM_COLORS = ((255, 255, 255),) * 8 + ((255, 225, 200), (205, 240, 205), (225, 215, 255), (205, 240, 250))


def cover_with_bag(image: ImageArray, content_mask: ImageArray, rng: Generator) -> ImageArray:
    """Return the BGR `image` with a bag that encloses the non-zero pixels of `content_mask`."""
    size = len(image)
    coverage, knot = _sample_coverage(content_mask, rng)
    folds = _generate_folds(knot, size, rng)
    # The film is clearest where it touches its contents, and most opaque where it is folded or gathered.
    contact = cv2.blur(content_mask, (size // 8,) * 2).astype(np.float32) / 255
    gathering = np.exp(-_compute_offsets(knot, size)[0] / (size * rng.uniform(0.05, 0.3)))
    density = rng.uniform(0.35, 1.1) ** 2 * np.exp(0.35 * folds + gathering - rng.uniform(0, 0.6) * contact)
    opacity = coverage * np.minimum(1 - np.exp(-density), 0.88)
    scattered = cv2.GaussianBlur(image, (0, 0), size * rng.uniform(0.002, 0.014))
    transmitted = cv2.blendLinear(scattered, image, coverage, 1 - coverage)
    gradient_y, gradient_x = np.gradient(folds * (size / 160))
    slope = gradient_x * rng.normal() + gradient_y * rng.normal()
    brightness = rng.uniform(0.6, 1) * (1 + rng.uniform(0.05, 0.25) * np.tanh(2 * slope))
    film = brightness[..., None] * np.array(_FILM_COLORS[rng.integers(len(_FILM_COLORS))], np.float32)
    covered = cv2.blendLinear(cv2.convertScaleAbs(film), transmitted, opacity, 1 - opacity)
    highlights = np.clip(slope / slope.std() - rng.uniform(1.2, 3.5), 0, 0.9) * coverage
    return cv2.blendLinear(np.full_like(image, 255), covered, highlights, 1 - highlights)


def _sample_coverage(content_mask: ImageArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """Return the bag's coverage from 0 to 1, and the (x, y) position at which it is gathered."""
    size = len(content_mask)
    hull = cv2.convexHull(np.argwhere(content_mask[::4, ::4].T).astype(np.int32) * 4)[:, 0]
    center, angle = hull.mean(axis=0), rng.uniform(0, 2 * np.pi)
    knot = center + size * rng.uniform(0.3, 0.65) * np.array([np.cos(angle), np.sin(angle)])
    slack = center + (hull - center) * rng.uniform(1.05, rng.uniform(1.2, 2.4), (len(hull), 1))
    corners = np.vstack([slack, knot + rng.normal(0, 0.08 * size, (4, 2))]).astype(np.int32)
    mask = cv2.fillConvexPoly(np.zeros_like(content_mask), cv2.convexHull(corners), 255)
    edge = cv2.blur(mask, (size // 8,) * 2) / np.float32(255)
    edge += 0.12 * generate_smooth_noise(mask.shape, size / 12, rng)
    return np.clip((edge - 0.4) * 12, 0, 1), knot


def _generate_folds(knot: FloatArray, size: int, rng: Generator) -> FloatArray:
    """Return a standardized height map: facets with sharp creases, and pleats that radiate from `knot`."""
    shape = (size, size)
    facets = np.zeros(shape, np.float32)
    for _ in range(rng.integers(6, 40)):
        corners = rng.uniform(0, size, 2) + rng.normal(0, size * rng.uniform(0.05, 0.3), (3, 2))
        facets += cv2.fillConvexPoly(np.zeros_like(facets), corners.astype(np.int32), rng.normal(0, 0.5))
    creases = np.abs(generate_smooth_noise(shape, size * rng.uniform(0.08, 0.3), rng))
    angles = _compute_offsets(knot, size)[1] + 0.06 * generate_smooth_noise(shape, size / 4, rng)
    knots = np.linspace(0, 2 * np.pi, rng.integers(30, 120))
    pleats = np.interp(angles, knots, rng.standard_normal(len(knots)), period=2 * np.pi)
    folds = cv2.blur(facets, (3, 3)) - rng.random() * creases + rng.random() ** 2 * pleats.astype(np.float32)
    return (folds - folds.mean()) / folds.std()


def _compute_offsets(origin: FloatArray, size: int) -> tuple[FloatArray, FloatArray]:
    """Return each pixel's distance and angle from `origin`."""
    y, x = np.indices((size, size), np.float32)
    return cv2.cartToPolar(x - float(origin[0]), y - float(origin[1]))
