"""Synthetic lines must be labelled with what remains legible in them."""

import string

import numpy as np
import pytest

from tinysight.decoding.columns import SPECIAL_CHARACTERS, UNREADABLE
from tinysight.errors import DataError
from tinysight_training.data.text_line_corpus import TEXT_LABELS
from tinysight_training.recipe import load_recipe
from tinysight_training.synthesis.text_lines import damage
from tinysight_training.synthesis.text_lines.assets import load_line_assets
from tinysight_training.synthesis.text_lines.content import RAISED_CENTS, STACKED_FRACTION
from tinysight_training.synthesis.text_lines.layout import LayoutStyle, lay_out_text
from tinysight_training.synthesis.text_lines.renderer import LineRenderer
from tinysight_training.synthesis.text_lines.typefaces import FontTypeface

BLOCK = SPECIAL_CHARACTERS[UNREADABLE]
TEXT = "23457"
FONT = FontTypeface.open_default()


def lay_out(text):
    return lay_out_text(text, FONT, FONT, LayoutStyle(tracking=4), np.random.default_rng(0))


def iter_damaged(apply_damage):
    layer = lay_out(TEXT)
    for seed in range(30):
        yield layer, apply_damage(layer, np.random.default_rng(seed))


def crop_box(image, box):
    left, top, right, bottom = box.clip(0).round().astype(int)
    return image[top:bottom, left:right]


def test_boxes_are_ordered_and_contain_the_strokes():
    image, text, boxes = lay_out(TEXT)
    assert text == TEXT and (boxes[1:, 0] >= boxes[:-1, 2]).all()
    assert sum(crop_box(image, box).sum() for box in boxes) > 0.9 * image.sum()


def test_raised_cents_read_as_decimals_and_a_stacked_fraction_is_unreadable():
    assert lay_out(f"12{RAISED_CENTS}50").text == "12.50"
    assert lay_out(f"12{STACKED_FRACTION}34").text == "12" + BLOCK


def test_a_cancelled_line_is_unreadable():
    for layer, damaged in iter_damaged(damage.cancel_line):
        assert damaged.text == BLOCK * len(TEXT) and np.array_equal(damaged.boxes, layer.boxes)
        assert damaged.image.sum() > layer.image.sum()


@pytest.mark.parametrize("apply_damage", [damage.cancel_character, damage.add_scribble])
def test_only_the_overdrawn_character_is_unreadable(apply_damage):
    for layer, damaged in iter_damaged(apply_damage):
        index = damaged.text.index(BLOCK)
        assert damaged.text == TEXT[:index] + BLOCK + TEXT[index + 1 :]
        assert np.array_equal(damaged.boxes, layer.boxes)
        assert crop_box(damaged.image != layer.image, layer.boxes[index]).any()


def test_a_faded_character_keeps_its_label():
    for layer, faded in iter_damaged(damage.fade_character):
        peaks = sorted(crop_box(faded.image, box).max() for box in layer.boxes)
        assert faded.text == TEXT and 30 < peaks[0] < 120 and peaks[1] > 200


def test_a_speck_is_a_point_or_a_space_unless_it_is_erased():
    layer, rng = lay_out("23 45"), np.random.default_rng(0)
    specks = [damage.add_speck(layer, rng) for _ in range(30)]
    assert {damage.label_speck(speck, rng).text for speck in specks} == {"23.45", "23 45"}
    assert {damage.label_speck(speck._replace(image=layer.image), rng).text for speck in specks} == {"23 45"}


def test_a_mirrored_line_is_unreadable_unless_it_is_symmetric():
    layer, mirrored = next(iter_damaged(damage.mirror_line))
    assert mirrored.text == BLOCK * len(TEXT)
    assert np.array_equal(
        crop_box(mirrored.image, mirrored.boxes[0]), crop_box(layer.image, layer.boxes[-1])[:, ::-1]
    )
    assert damage.mirror_line(lay_out("808"), np.random.default_rng(0)).text == "808"


def test_a_truncated_line_keeps_only_visible_characters():
    results = [damaged for _, damaged in iter_damaged(damage.truncate_line)]
    for image, text, boxes in results:
        assert len(boxes) == len(text) and text.strip(BLOCK) in TEXT
        assert boxes[:, 0].min() >= 0 and boxes[:, 2].max() <= image.shape[1]
    assert any(BLOCK in result.text for result in results) and any(len(r.text) < len(TEXT) for r in results)


def test_occlusion_relabels_only_characters_whose_pixels_changed():
    occluded_count = 0
    for layer, damaged in iter_damaged(damage.occlude_character):
        assert np.array_equal(damaged.boxes, layer.boxes)
        for expected, actual, box in zip(TEXT, damaged.text, layer.boxes, strict=True):
            assert actual == expected or (
                actual == BLOCK and crop_box(damaged.image != layer.image, box).any()
            )
        occluded_count += BLOCK in damaged.text
    assert occluded_count > 15


@pytest.mark.parametrize("labels", [string.digits, TEXT_LABELS, "೦೧೨೩೪೫೬೭೮೯", "٠١٢٣٤٥٦٧٨٩"])
def test_every_available_style_renders_one_box_for_each_character(labels):
    assets = load_line_assets(load_recipe("text"), labels, {})
    renderer, rng = LineRenderer(assets), np.random.default_rng(0)
    assert "strokes" in assets.style_weights and ("counter" in assets.style_weights) == labels[0].isascii()
    for style in [*assets.style_weights] * 20:
        image, text, boxes = renderer.render(rng, style)
        assert image.dtype == np.uint8 and text.strip() and boxes.shape == (len(text), 4)


def test_an_unavailable_style_is_an_error():
    with pytest.raises(DataError, match="styles names 'samples'"):
        load_line_assets(load_recipe("text", ["styles={samples=1}"]), string.digits, {})
