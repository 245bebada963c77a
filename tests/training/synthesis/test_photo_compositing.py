"""Cut-outs, counters and bags."""

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.produce_images import LIME, ORANGE, draw_fruit_pile
from tinysight.datasets import Sample
from tinysight_training.bundled.scene_folds import hold_out_scenes
from tinysight_training.synthesis.photo_bags import cover_with_bag
from tinysight_training.synthesis.photo_compositing import cut_out_product, place_on_counter
from tinysight_training.synthesis.photo_negatives import CANVAS_SIZE


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 2**32 - 1), st.integers(1, 200), st.sampled_from([0, 1, 255]), st.floats(0, 1))
def test_any_photo_and_mask_give_a_scene(seed, size, contrast, coverage):
    rng = np.random.default_rng(seed)
    photo = rng.integers(0, contrast + 1, (size, 50, 3), np.uint8)
    product = cut_out_product(photo, (rng.random((16, 16)) < coverage) * np.uint8(255), rng)
    scene = place_on_counter(product, rng).image
    assert product.mask.any() and (scene.shape, scene.dtype) == ((CANVAS_SIZE, CANVAS_SIZE, 3), np.uint8)


def test_cut_out_stays_on_the_foreground():
    photo = np.hstack([draw_fruit_pile(color, 0, 80, 12) for color in (ORANGE, LIME)])
    foreground = np.tile(np.repeat(np.uint8([255, 0]), 8), (16, 1))
    for seed in range(10):
        mask = cut_out_product(photo, foreground, np.random.default_rng(seed)).mask > 0
        assert mask[:, : CANVAS_SIZE // 2].sum() > 0.85 * mask.sum()


def test_bag_fades_its_contents_and_keeps_their_hue():
    mask = cv2.circle(np.zeros((160, 160), np.uint8), (80, 80), 30, 255, -1)
    image = np.where(mask[..., None] > 0, np.uint8([0, 0, 220]), np.uint8(90))
    for seed in range(20):
        blue, green, red = cover_with_bag(image, mask, np.random.default_rng(seed))[mask > 0].mean(axis=0)
        assert min(blue, green) > 8 and max(blue, green) < red


def test_scenes_are_held_out_whole():
    colors = [(30 * index + 10, 40, 250 - 30 * index) for index in range(8)]
    samples = [Sample("fruit", str(color), np.full((8, 8, 3), color, np.uint8)) for color in colors * 6]
    splits = {(sample.name, sample.split) for sample in hold_out_scenes(samples)}
    assert len(splits) == len(colors) and sum(split == "val" for _, split in splits) == 2
