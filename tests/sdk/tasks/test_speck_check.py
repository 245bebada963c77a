"""A speck in a number's space, which may be a decimal point."""

import cv2
import pytest

import tinysight
from support.images import render_text_line
from support.number_scenes import generate_scenes


@pytest.mark.parametrize("model", ["latin-number", "latin-text"])
def test_number_is_not_accepted_without_its_small_point(model):
    reader = tinysight.load(model)
    pairs = [(scene, reader.read(scene.image)) for scene in generate_scenes("small-point", 40, seed=2)]
    assert [r.text for scene, r in pairs if r.accepted and not scene.allows(r.text)] == []


@pytest.mark.parametrize("rotation", [0, 180])
def test_speck_refuses_a_spaced_number_unless_a_pattern_excludes_a_point(rotation):
    reader, clean = tinysight.load("latin-number", rotations=(0, 180)), render_text_line("523 747", 120)
    before, _, after = (character.box for character in reader.read(clean).characters[2:5])
    dusty = clean.copy()
    dusty[before.y + before.height - 4, (before.x + before.width + after.x) // 2] = 120
    clean, dusty = (cv2.flip(image, -1) if rotation else image for image in (clean, dusty))
    assert reader.read(clean).text == "523 747"
    assert reader.read(dusty).reason == "uncertain"
    assert reader.read(dusty, pattern=r"\d{6}").text == "523747"
