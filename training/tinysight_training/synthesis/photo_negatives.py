"""Procedural negative images for a checkout camera: counters, scales, hands, faces and documents."""

from __future__ import annotations

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from tinysight.core.types import FloatArray, ImageArray
from tinysight_converters.synthetic_images.corruptions import generate_smooth_noise
from tinysight_converters.synthetic_images.negatives import generate_negative_image

CANVAS_SIZE = 160

_CANVAS_SHAPE = (CANVAS_SIZE, CANVAS_SIZE)
_DARK_SKIN_BGR, _LIGHT_SKIN_BGR = np.array([40, 58, 92]), np.array([185, 200, 240])
_DOCUMENT_CHARACTERS = list(string.ascii_letters + string.digits * 2 + " " * 14 + ".,")


def generate_negative_photo(rng: Generator) -> ImageArray:
    """Return a `CANVAS_SIZE` square BGR image that contains no product."""
    if rng.random() < 0.12:
        colormap = np.linspace(_sample_color(rng), _sample_color(rng), 256).astype(np.uint8)
        return colormap[generate_negative_image(_CANVAS_SHAPE, rng)]
    canvas = generate_counter(rng)
    renderers: list[Callable[[ImageArray, Generator], None]]
    renderers = [draw_hand, _draw_face, _draw_document, _draw_random_shapes]
    object_count = rng.choice(3, p=(0.15, 0.7, 0.15))
    for index in rng.choice(len(renderers), object_count, p=(0.35, 0.2, 0.2, 0.25)):
        renderers[index](canvas, rng)
    return canvas


def generate_counter(rng: Generator) -> ImageArray:
    """Return a BGR image of an empty counter, often with the plate or pan of a weighing scale."""
    canvas = _generate_steel(rng) if rng.random() < 0.25 else _generate_texture(_sample_color(rng, 0.3), rng)
    if rng.random() < 0.25:
        spacing, line_color = int(rng.integers(8, 70)), _sample_color(rng, 0)
        canvas[spacing // 2 :: spacing] = canvas[:, spacing // 2 :: spacing] = line_color
    if rng.random() < 0.5:
        mask = np.zeros(_CANVAS_SHAPE, np.uint8)
        plate_box = (
            tuple(rng.normal(0.5, 0.06, 2) * CANVAS_SIZE),
            tuple(rng.uniform(0.55, 1, 2) * CANVAS_SIZE),
            rng.normal(0, 8),
        )
        if rng.random() < 0.3:
            cv2.ellipse(mask, plate_box, 255, -1)
        else:
            cv2.fillPoly(mask, [cv2.boxPoints(plate_box).astype(np.int32)], 255)
        plate = (
            _generate_steel(rng) if rng.random() < 0.5 else _generate_texture(_sample_color(rng, 0.2), rng)
        )
        paste_with_shadow(canvas, plate, mask, rng)
        if rng.random() < 0.4:
            x, y = int(rng.integers(20, 90)), int(rng.integers(125, 150))
            cv2.rectangle(canvas, (x - 4, y - 15), (x + 50, y + 4), _sample_color(rng).tolist(), -1)
            cv2.putText(canvas, "0.000", (x, y), 0, 0.5, _sample_color(rng).tolist(), 1, cv2.LINE_AA)
    return canvas


def paste_with_shadow(canvas: ImageArray, source: ImageArray, mask: ImageArray, rng: Generator) -> None:
    """Alpha-blend the `mask` region of `source` into `canvas` in place, with a drop shadow."""
    shadow = np.roll(cv2.blur(mask, (13, 13)), rng.integers(-5, 6, 2), (0, 1))
    illumination = 1 - shadow.astype(np.float32) * (rng.uniform(0, 0.5) / 255)
    alpha = cv2.blur(mask, (3, 3)).astype(np.float32) / 255
    canvas[:] = cv2.blendLinear(source, (canvas * illumination[..., None]).astype(np.uint8), alpha, 1 - alpha)


def draw_hand(canvas: ImageArray, rng: Generator) -> None:
    """Draw an open, pointing or closed hand and its arm on `canvas`, in place."""
    palm_radius = CANVAS_SIZE * rng.uniform(0.1, 0.26)
    center, rotation = rng.normal(0.5, 0.1, 2) * CANVAS_SIZE, rng.uniform(0, 2 * np.pi)
    finger_spacing, flexion = rng.uniform(0.02, 0.3), rng.random()

    def compute_offset(angle: float, length: float) -> FloatArray:
        direction = np.array([np.cos(rotation + angle), np.sin(rotation + angle)])
        return (direction * length * palm_radius).astype(np.float32)

    segments = [
        (center, center + compute_offset(np.pi, 9), 1.3),
        (center - compute_offset(0, 0.2), center + compute_offset(0, 0.2), 2.0),
    ]
    for position, length in ((-1.5, 1.3), (-0.5, 1.55), (0.5, 1.45), (1.5, 1.1)):
        knuckle = center + compute_offset(position * 0.55, 0.9)
        visible_length = length * (0.3 if rng.random() < flexion**3 else 1)
        segments.append((knuckle, knuckle + compute_offset(position * finger_spacing, visible_length), 0.44))
    thumb_tip = center + compute_offset(rng.uniform(-1.4, -0.7), 1.7)
    segments.append((center + compute_offset(-2, 0.6), thumb_tip, 0.52))
    mask, height_map = np.zeros(_CANVAS_SHAPE, np.uint8), np.zeros(_CANVAS_SHAPE, np.float32)
    for start, end, width in segments:
        segment_mask, thickness = np.zeros(_CANVAS_SHAPE, np.uint8), round(width * palm_radius)
        cv2.line(segment_mask, start.astype(int).tolist(), end.astype(int).tolist(), 255, thickness)
        mask |= segment_mask
        height_map = np.maximum(height_map, _compute_height_map(segment_mask))
    skin = _shade_surface(_sample_skin_color(rng), height_map, rng)
    for _ in range(rng.integers(6)):
        endpoints = (center + rng.normal(0, 0.5 * palm_radius, (2, 2))).astype(int).tolist()
        crease_color = (skin[CANVAS_SIZE // 2, CANVAS_SIZE // 2] * 0.8).tolist()
        cv2.line(skin, *endpoints, crease_color, 1, cv2.LINE_AA)
    paste_with_shadow(canvas, skin, mask, rng)


def _draw_face(canvas: ImageArray, rng: Generator) -> None:
    center, size = rng.normal(0.5, 0.06, 2) * CANVAS_SIZE, CANVAS_SIZE * rng.uniform(0.14, 0.42)

    def draw_ellipse(target: ImageArray, geometry: tuple[float, ...], color: ArrayLike) -> ImageArray:
        x, y, radius_x, radius_y = geometry
        box = (tuple(center + np.array([x, y]) * size), (2 * radius_x * size, 2 * radius_y * size), 0)
        return cv2.ellipse(target, box, np.ravel(color).tolist(), -1, cv2.LINE_AA)

    hair_color, skin_color = _sample_skin_color(rng) * rng.uniform(0.1, 0.8), _sample_skin_color(rng)
    for color, geometry in (
        (_sample_color(rng), (0, 2.4, 2, 1.3)),
        (hair_color, (0, -0.25, rng.uniform(0.8, 1.1), rng.uniform(0.9, 1.3))),
        (skin_color * 0.8, (0, 0.9, 0.45, 0.6)),
        (skin_color, (0, 0.08, 0.78, 1)),
    ):
        mask = draw_ellipse(np.zeros(_CANVAS_SHAPE, np.uint8), geometry, 255)
        paste_with_shadow(canvas, _shade_surface(color, _compute_height_map(mask), rng), mask, rng)
    face = canvas.copy()
    for x in (-0.33, 0.33):
        draw_ellipse(face, (x, -0.1, 0.23, 0.15), skin_color * 0.7)
        draw_ellipse(face, (x, -0.29, 0.21, 0.04), hair_color)
        draw_ellipse(face, (x, -0.1, 0.14, 0.06), (210, 210, 220))
        draw_ellipse(face, (x, -0.1, 0.07, 0.07), hair_color * 0.4)
        draw_ellipse(face, (x / 3, 0.33, 0.07, 0.04), skin_color * 0.45)
    mouth = (0, 0.6, rng.uniform(0.2, 0.35), rng.uniform(0.05, 0.12))
    draw_ellipse(face, mouth, skin_color * (0.6, 0.55, 0.8))
    canvas[:] = cv2.GaussianBlur(face, (0, 0), size * rng.uniform(0.01, 0.03))


def _draw_document(canvas: ImageArray, rng: Generator) -> None:
    """Draw a printed rectangle that resembles a page, receipt, card or package."""
    background_color = _sample_color(rng, 1) if rng.random() < 0.35 else _sample_color(rng, 0).clip(200)
    document = _generate_texture(background_color, rng)
    font_scale, text_color = 2 ** rng.uniform(-2.3, 0.3), (_sample_color(rng) * 0.5).tolist()
    for y in range(15, int(rng.integers(CANVAS_SIZE * 2)), round(font_scale * rng.uniform(26, 45))):
        text = "".join(rng.choice(_DOCUMENT_CHARACTERS, rng.integers(4, 50)))
        cv2.putText(document, text, (10, y), int(rng.integers(8)), font_scale, text_color, 1, cv2.LINE_AA)
    box = (
        tuple(rng.normal(0.5, 0.08, 2) * CANVAS_SIZE),
        tuple(rng.uniform(0.35, 1.4, 2) * CANVAS_SIZE),
        rng.normal(0, 15),
    )
    mask = cv2.fillPoly(np.zeros(_CANVAS_SHAPE, np.uint8), [cv2.boxPoints(box).astype(np.int32)], 255)
    paste_with_shadow(canvas, document, mask, rng)


def _draw_random_shapes(canvas: ImageArray, rng: Generator) -> None:
    """Draw quadrilaterals: a few resemble a phone or wallet, and many have natural-image statistics."""
    shape_count = int(2 ** rng.uniform(0, 6.5))
    for _ in range(shape_count):
        size = CANVAS_SIZE * rng.uniform(0.15, 1, 2) / (1 + rng.random() * shape_count**0.35)
        center = rng.normal(0.5, 0.1 if shape_count < 3 else 0.3, 2) * CANVAS_SIZE
        corners = cv2.boxPoints((tuple(center), tuple(size), rng.uniform(0, 180))) + rng.normal(0, 2, (4, 2))
        cv2.fillPoly(canvas, [corners.astype(np.int32)], _sample_color(rng).tolist(), cv2.LINE_AA)
    illumination = 1 + 0.12 * generate_smooth_noise(_CANVAS_SHAPE, rng.uniform(6, 60), rng)
    canvas[:] = cv2.convertScaleAbs(canvas * illumination[..., None])


def _sample_color(rng: Generator, saturated_probability: float = 0.5) -> FloatArray:
    """Return a BGR color: saturated with `saturated_probability`, else nearly gray."""
    tint = rng.normal(0, 60 if rng.random() < saturated_probability else 7, 3)
    return np.clip(rng.uniform(15, 255) + tint, 0, 255).astype(np.float32)


def _sample_skin_color(rng: Generator) -> FloatArray:
    color = _DARK_SKIN_BGR + (_LIGHT_SKIN_BGR - _DARK_SKIN_BGR) * rng.random() ** 0.6
    return (color * rng.normal(1, 0.05, 3)).astype(np.float32)


def _compute_height_map(mask: ImageArray) -> FloatArray:
    """Return the height of a rounded solid whose silhouette is `mask`."""
    distance = cv2.distanceTransform(mask, cv2.DIST_L2, 3).clip(0, CANVAS_SIZE)
    return np.sqrt(distance * (2 * distance.max() - distance))


def _shade_surface(color: FloatArray, height_map: FloatArray, rng: Generator) -> ImageArray:
    """Render `height_map` with diffuse shading from a random light direction."""
    gradient_y, gradient_x = np.gradient(cv2.blur(height_map, (5, 5)))
    light_x, light_y = rng.normal(0, 0.4, 2)
    normal_length = np.sqrt(1 + gradient_x**2 + gradient_y**2)
    illumination = 0.45 + 0.55 * (1 + light_x * gradient_x + light_y * gradient_y) / normal_length
    illumination += 0.03 * generate_smooth_noise(_CANVAS_SHAPE, rng.uniform(3, 20), rng)
    return cv2.convertScaleAbs(illumination[..., None] * color)


def _generate_steel(rng: Generator) -> ImageArray:
    """Return a metal tray: brushed, with elongated reflections and the contours of its rim."""
    reflections = cv2.resize(
        rng.standard_normal(rng.integers(2, (5, 14)), np.float32),
        _CANVAS_SHAPE,
        interpolation=cv2.INTER_CUBIC,
    )
    gain = 1 + rng.uniform(0.1, 0.45) * np.tanh(
        cv2.transpose(reflections) if rng.random() < 0.5 else reflections
    )
    for margin in rng.integers(0, 25, rng.integers(4)).tolist():
        cv2.rectangle(gain, (margin,) * 2, (CANVAS_SIZE - margin,) * 2, rng.uniform(0.4, 1.7), 2)
    color = rng.uniform(90, 220) + rng.normal(0, 5, 3).astype(np.float32)
    return cv2.convertScaleAbs(_generate_texture(color, rng) * cv2.blur(gain, (3, 3))[..., None])


def _generate_texture(color: FloatArray, rng: Generator) -> ImageArray:
    """Return a plain, speckled or brushed surface under uneven illumination."""
    noise = cv2.resize(rng.standard_normal(rng.choice((3, 12, 50, 110), 2), np.float32), _CANVAS_SHAPE)
    illumination = 1 + rng.uniform(0, 0.15) * generate_smooth_noise(_CANVAS_SHAPE, 120, rng)
    gain = illumination + 0.2 * rng.random() ** 3 * noise
    return cv2.convertScaleAbs(gain[..., None] * color.astype(np.float32))
