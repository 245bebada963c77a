"""The piece is located on plain and textured backgrounds."""

import cv2
import numpy as np
import pytest

from tinysight.decoding.decision import Evidence
from tinysight.postal.piece import find_piece

SHAPE = 720, 1280
ROWS = np.arange(SHAPE[0])[:, None]


def draw_wood(seed):
    grain = np.random.default_rng(seed).normal(115, 22, (60, 5))
    return cv2.resize(grain, SHAPE[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def draw_rollers(seed):
    profile = np.maximum(190 * np.sin(ROWS / 24 + seed), 20)
    return np.broadcast_to(profile, SHAPE).astype(np.uint8, order="C")


def draw_sheet(frame, center, angle=3):
    corners = cv2.boxPoints((center, (760, 400), angle))
    return cv2.fillConvexPoly(frame, corners.astype(np.int32), 225)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("draw_background", [draw_wood, draw_rollers])
def test_texture_is_not_part_of_the_piece(draw_background, seed):
    piece = find_piece(draw_sheet(draw_background(seed), (640, 360)))
    assert (piece.evidence, piece.is_truncated) == (None, False)
    assert piece.region[:4] == pytest.approx((640, 360, 760, 400), abs=100)


@pytest.mark.parametrize("draw_background", [draw_wood, draw_rollers])
def test_double_feed_is_detected_on_a_texture(draw_background):
    frame = draw_sheet(draw_sheet(draw_background(0), (500, 300)), (760, 420), angle=-2)
    assert find_piece(frame).evidence is Evidence.OVERLAPPING_SHEETS


def test_loops_of_a_large_glyph_are_not_pieces():
    frame = np.full(SHAPE, 230, np.uint8)
    for y in (202, 518):
        cv2.ellipse(frame, (640, y), (122, 144), 0, 0, 360, 20, 18)
    piece = find_piece(frame)
    assert (piece.evidence, piece.image.shape) == (None, SHAPE)


@pytest.mark.parametrize("scale", [1, 1.5, 2])
def test_label_is_not_the_piece_if_text_is_outside_it(scale):
    frame = np.full(SHAPE, 140, np.uint8)
    cv2.rectangle(frame, (80, 60), (520, 300), 245, cv2.FILLED)
    for index, text in enumerate(["Anand Kumar", "34 Temple Street", "Mysuru 570023"]):
        cv2.putText(frame, text, (640, 420 + 36 * index), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 30, 2)
    frame = cv2.resize(frame, None, fx=scale, fy=scale)
    assert find_piece(frame).image.shape == frame.shape
