"""Damage that makes characters doubtful. Each function relabels the characters that it destroys."""

from __future__ import annotations

import re
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.random import Generator

from tinysight.core.types import FloatArray, ImageArray
from tinysight.decoding.columns import SPECIAL_CHARACTERS, UNREADABLE
from tinysight_converters.synthetic_images.corruptions import generate_smooth_noise
from tinysight_converters.synthetic_images.negatives import draw_scribble, generate_negative_image
from tinysight_training.sampling import choose_random
from tinysight_training.synthesis.text_lines.layout import TextLayer
from tinysight_training.synthesis.text_lines.page import get_text_bounds

_UNREADABLE = SPECIAL_CHARACTERS[UNREADABLE]
_MIRROR_SYMMETRIC = set("018AHIMOTUVWXYilovwxbdpq .,-:೦೧١٠٥٧٨")


def cancel_line(layer: TextLayer, rng: Generator) -> TextLayer:
    """Strike through light strokes from end to end."""
    left, top, right, bottom = get_text_bounds(layer.boxes)
    image, height = layer.image.copy(), bottom - top
    point_count = choose_random((2, 2, 2, 2, 3, 4 + len(layer.text)), rng)
    thickness = max(1, round(height * rng.uniform(0.04, 0.13)))
    for _ in range(choose_random((1, 1, 1, 2), rng)):
        x = np.linspace(
            left - height * rng.uniform(0, 0.5), right + height * rng.uniform(0, 0.5), point_count
        )
        y = top + height * (0.5 + rng.uniform(-1, 1, point_count) * (0.22 if point_count < 4 else 0.45))
        path = np.column_stack((x, y)).astype(np.int32)
        cv2.polylines(image, [path], False, int(rng.integers(210, 256)), thickness, cv2.LINE_AA)
    return mark_unreadable(layer._replace(image=image), range(len(layer.text)))


def cancel_character(layer: TextLayer, rng: Generator) -> TextLayer:
    """Slash, cross out or scribble over one character of light strokes."""
    index = _choose_character(layer, rng)
    left, top, right, bottom = layer.boxes[index].tolist()
    image, height = layer.image.copy(), bottom - top
    margin = max(0.12 * height, (0.6 * height - (right - left)) / 2)
    corner, size = (
        np.array([left - margin, top - 0.1 * height]),
        np.array([right - left + 2 * margin, 1.2 * height]),
    )
    slash, backslash = np.array([[0, 1.0], [1, 0]]), np.array([[0, 0.0], [1, 1]])
    zigzag = np.column_stack((np.arange(7) % 2, np.linspace(0.1, 0.9, 7)))
    options = [[slash, backslash], [zigzag], [zigzag[:, ::-1]], [slash, slash + np.array([0.25, 0])]]
    if layer.text[index] != "0":  # A slashed zero is a zero.
        options += [[slash], [slash], [slash], [backslash]]
    paths = [
        (corner + size * (path + rng.normal(0, 0.06, path.shape))).astype(np.int32)
        for path in choose_random(options, rng)
    ]
    cv2.polylines(image, paths, False, 255, max(1, round(height * rng.uniform(0.04, 0.13))), cv2.LINE_AA)
    return mark_unreadable(layer._replace(image=image), [index])


def mirror_line(layer: TextLayer, rng: Generator) -> TextLayer:
    """Flip the line, unless its mirror image is mostly legible text too."""
    if sum(character not in _MIRROR_SYMMETRIC for character in layer.text) < 2:
        return layer
    boxes = layer.boxes[::-1].copy()
    boxes[:, ::2] = layer.image.shape[1] - boxes[:, 2::-2]
    return TextLayer(cv2.flip(layer.image, 1), _UNREADABLE * len(layer.text), boxes)


def truncate_line(layer: TextLayer, rng: Generator) -> TextLayer:
    """Move one edge of the crop into the text."""
    if rng.random() < 0.15:
        _, top, _, bottom = get_text_bounds(layer.boxes)
        shift = choose_random((-top, len(layer.image) - bottom), rng)
        shift += np.sign(shift) * (bottom - top) * rng.uniform(0.42, 0.65)
        image = cv2.warpAffine(layer.image, np.array([[1, 0, 0], [0, 1, shift]]), layer.image.shape[::-1])
        return mark_unreadable(layer._replace(image=image), range(len(layer.text)))
    index = _choose_character(layer, rng)
    left, _, right, _ = layer.boxes[index].tolist()
    x = round(left + (right - left) * rng.uniform(0.15, 0.85))
    start, stop = (max(x, 0), layer.image.shape[1]) if 2 * index < len(layer.text) - 1 else (0, x)
    if stop - start < 16:
        return layer
    boxes = layer.boxes - np.array([start, 0, start, 0], np.float32)
    clipped = boxes.copy()
    clipped[:, ::2] = boxes[:, ::2].clip(0, stop - start)
    visible = (clipped[:, 2] - clipped[:, 0]) / (boxes[:, 2] - boxes[:, 0] + 1e-3)
    cropped = TextLayer(layer.image[:, start:stop], layer.text, clipped)
    text = mark_unreadable(cropped, np.flatnonzero(visible < 0.72)).text
    is_shown = visible > 0.1
    return TextLayer(cropped.image, "".join(np.array(list(text))[is_shown]), clipped[is_shown])


def add_scribble(layer: TextLayer, rng: Generator) -> TextLayer:
    """Replace one character of light strokes by strokes that are no character."""
    index = _choose_character(layer, rng)
    left, top, right, bottom = layer.boxes[index].clip(0).astype(int).tolist()
    image = layer.image.copy()
    region = image[top:bottom, left:right]
    if min(region.shape) < 8:
        return layer
    scribble = cv2.resize(draw_scribble(rng), region.shape[::-1], interpolation=cv2.INTER_AREA)
    np.maximum(region, scribble, out=region)
    return mark_unreadable(layer._replace(image=image), [index])


def fade_character(layer: TextLayer, rng: Generator) -> TextLayer:
    """Lower the contrast of one character of light strokes, as a failing pen or printer does."""
    left, _, right, _ = layer.boxes[_choose_character(layer, rng)].clip(0).round().astype(int).tolist()
    image = layer.image.copy()
    image[:, left:right] = image[:, left:right] * rng.uniform(0.18, 0.45)
    return layer._replace(image=image)


def add_speck(layer: TextLayer, rng: Generator) -> TextLayer:
    """Replace the first space between digits by a point of a pixel or two. See `label_speck`."""
    if not (match := re.search(r"(?<=\d) (?=\d)", layer.text)):
        return layer
    index, image, boxes = match.start(), layer.image.copy(), layer.boxes.copy()
    x = round((boxes[index - 1, 2] + boxes[index + 1, 0]) / 2 + rng.normal(0, 1))
    y = round((boxes[index - 1, 3] + boxes[index + 1, 3]) / 2 - rng.uniform(0, 4))
    end = round(x + rng.random()), round(y - rng.random())
    cv2.line(image, (x, y), end, int(rng.integers(130, 256)), 1, cv2.LINE_AA)
    boxes[index] = x - 1, y - 1, x + 2, y + 2
    return TextLayer(image, f"{layer.text[:index]}.{layer.text[index + 1 :]}", boxes)


def label_speck(layer: TextLayer, rng: Generator) -> TextLayer:
    """Label the speck of a photographed line as a point or as dust, at random, so that both are doubtful.

    A speck that is too faint to survive resizing is a space; otherwise every space would be doubtful too.
    """
    if (index := layer.text.find(".")) < 0:
        return layer
    center = layer.boxes[index].reshape(2, 2).mean(axis=0) - 0.5
    patch = cv2.getRectSubPix(layer.image, (7, 7), center.tolist())
    deviation = np.abs(patch - np.median(patch))
    min_deviation = max(2 * deviation[::6].max(), 0.13 * float(np.ptp(layer.image)), 10)
    if deviation[2:5, 2:5].max() > min_deviation and rng.random() < 0.7:
        return layer
    boxes = layer.boxes.copy()
    boxes[index] = boxes[index - 1, 2], boxes[index - 1, 1], boxes[index + 1, 0], boxes[index - 1, 3]
    return TextLayer(layer.image, layer.text.replace(".", " "), boxes)


def occlude_character(layer: TextLayer, rng: Generator) -> TextLayer:
    """Cover part of a grayscale line with a finger, a stamp, a blot, glare or a postmark."""
    index = _choose_character(layer, rng)
    _, top, _, bottom = get_text_bounds(layer.boxes)
    height, shape = bottom - top, layer.image.shape
    outward = -1 if index == 0 else 1 if index == len(layer.text) - 1 else 0
    draw = choose_random(
        (_draw_finger, _draw_stamp, _draw_glare, _draw_glare, _draw_blot, _draw_postmark), rng
    )
    radius = height * rng.uniform(
        *{_draw_stamp: (0.6, 1.4), _draw_postmark: (0.9, 1.6)}.get(draw, (0.35, 0.8))
    )
    x = float(layer.boxes[index, ::2].mean()) + height * rng.normal(0, 0.15)
    x += outward * max(0.0, radius - 0.3 * height) * rng.uniform(0.2, 1.3)
    opacity, fill = draw(
        shape, (round(x), round((top + bottom) / 2 + height * rng.normal(0, 0.15))), radius, rng
    )
    image = cv2.convertScaleAbs(layer.image + opacity * (fill - layer.image.astype(np.float32)))
    hidden = opacity > 0.85
    if draw is _draw_postmark:
        hidden = cv2.dilate((opacity > 0.6).view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    regions = (hidden[y0:y1, x0:x1] for x0, y0, x1, y1 in layer.boxes.clip(0).astype(int).tolist())
    coverage = [region.mean() if region.size else 0 for region in regions]
    if outward and coverage[index] > 0.85 and np.abs(fill - np.median(layer.image)).mean() < 20:
        return layer  # Nothing would show that the line had one more character.
    covered = [i for i, fraction in enumerate(coverage) if fraction > 0.3]
    return mark_unreadable(layer._replace(image=image), covered)


def mark_unreadable(layer: TextLayer, indices: Iterable[int]) -> TextLayer:
    """Return `layer` with the characters at `indices`, except spaces, labelled as unreadable."""
    characters = list(layer.text)
    for index in indices:
        characters[index] = " " if characters[index] == " " else _UNREADABLE
    return layer._replace(text="".join(characters))


def _choose_character(layer: TextLayer, rng: Generator) -> int:
    """Often the first or last, whose loss leaves a plausible text."""
    indices = [index for index, character in enumerate(layer.text) if character.isalnum()] or [0]
    return choose_random((indices[0], indices[-1], choose_random(indices, rng)), rng)


Occluder = tuple[FloatArray, FloatArray | float]
"""Opacity from 0 to 1, and gray levels."""


def _draw_finger(shape: tuple[int, ...], center: tuple[int, int], radius: float, rng: Generator) -> Occluder:
    mask, side = np.zeros(shape, np.float32), choose_random((-1, 1), rng)
    tip = center[0], round(center[1] - side * radius * rng.uniform(0, 1.5))
    cv2.line(mask, tip, (center[0] + round(rng.normal(0, 20)), center[1] + side * 90), 1, round(2 * radius))
    shading = generate_smooth_noise(shape, 20, rng) * rng.uniform(0, 12)
    return cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 1.6)), shading + rng.uniform(30, 225)


def _draw_stamp(shape: tuple[int, ...], center: tuple[int, int], radius: float, rng: Generator) -> Occluder:
    mask = np.zeros(shape, np.float32)
    corners = cv2.boxPoints((center, (2 * radius, radius * rng.uniform(2, 3)), rng.normal(0, 6)))
    cv2.fillConvexPoly(mask, corners.astype(np.int32), 1)
    artwork = generate_negative_image((shape[0], shape[1]), rng).astype(np.float32)
    return mask, (artwork - artwork.mean()) * choose_random((0, 0.3, 1), rng) + rng.uniform(40, 170)


def _draw_glare(shape: tuple[int, ...], center: tuple[int, int], radius: float, rng: Generator) -> Occluder:
    y, x = np.ogrid[: shape[0], : shape[1]]
    distance = ((x - center[0]) ** 2 + ((y - center[1]) * rng.uniform(0.6, 1.1)) ** 2) / radius**2
    return np.minimum(1, rng.uniform(1.2, 2.6) * np.exp(-distance)).astype(np.float32), 255.0


def _draw_blot(shape: tuple[int, ...], center: tuple[int, int], radius: float, rng: Generator) -> Occluder:
    opacity = _draw_glare(shape, center, radius, rng)[0] + 0.12 * generate_smooth_noise(shape, 6, rng)
    return np.clip((opacity - 0.5) * rng.uniform(2, 9), 0, 1), rng.uniform(10, 130)


def _draw_postmark(
    shape: tuple[int, ...], center: tuple[int, int], radius: float, rng: Generator
) -> Occluder:
    mask: ImageArray = np.zeros(shape, np.uint8)
    thickness, (x, y) = int(rng.integers(1, 3)), (center[0], center[1] + round(rng.normal(0, 0.4 * radius)))
    for ring in (1, rng.uniform(0.65, 0.9))[: rng.integers(1, 3)]:
        cv2.circle(mask, (x, y), round(radius * ring), 255, thickness, cv2.LINE_AA)
    word = "".join(choose_random("ABDEGHKMNPRSTUW", rng) for _ in range(4))
    cv2.putText(mask, word, (round(x - 0.7 * radius), y + 4), 0, radius / 55, 255, thickness, cv2.LINE_AA)
    if rng.random() < 0.4:
        columns = np.arange(x + radius, x + 4 * radius, 2)
        for row in np.linspace(y - 0.7 * radius, y + 0.7 * radius, 4):
            wave = np.column_stack((columns, row + 2.5 * np.sin(columns / 6))).astype(np.int32)
            cv2.polylines(mask, [wave], False, 255, 1, cv2.LINE_AA)
    return mask.astype(np.float32) * (rng.uniform(0.35, 1) / 255), rng.uniform(10, 80)
