"""The bundled produce model, and the preprocessing of photos."""

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

import tinysight
from support.images import SAMPLES_DIRECTORY
from support.produce_images import LIME, ORANGE, draw_fruit_pile
from tinysight.core.results import Box
from tinysight.model import find_model
from tinysight.preprocessing import ObjectPreprocessor


@pytest.fixture(scope="module")
def reader():
    with tinysight.load("produce") as reader:
        yield reader


def test_model_is_small_and_lists_its_license(reader):
    (card,) = reader.cards
    assert len(find_model("produce").content) <= 6_000_000
    assert (len(card.labels), card.precision, card.dataset_licenses["grocery-produce"]) == (50, "int8", "MIT")


def test_default_threshold_targets_one_percent(reader):
    calibration = reader.cards[0].calibration
    assert calibration.max_error == 0.01 and (calibration.is_proven or calibration.threshold >= 0.99)


def test_bgr_array_and_pillow_image_give_same_reading(reader):
    limes, oranges = draw_fruit_pile(LIME), draw_fruit_pile(ORANGE)
    assert reader.read(limes).candidates[0].text in ("Granny-Smith", "Lime")
    assert {"Orange", "Satsumas", "Red-Grapefruit"} & {
        candidate.text for candidate in reader.read(oranges).candidates
    }
    assert reader.read(Image.fromarray(oranges[..., ::-1].copy())) == reader.read(oranges)


def draw_phone():
    image = np.full((480, 640, 3), (170, 180, 185), np.uint8)
    cv2.rectangle(image, (230, 70), (410, 420), (25, 22, 20), -1)
    return cv2.rectangle(image, (242, 100), (398, 390), (200, 120, 40), -1)


def draw_hand():
    image = np.full((480, 640, 3), 205, np.uint8)
    contour = [(250, 480), (240, 330), (160, 240), (185, 220), (255, 275)]
    for x, top in ((255, 90), (300, 60), (345, 75), (390, 130)):
        contour += [(x, top), (x + 30, top), (x + 36, 235)]
    cv2.fillPoly(image, [np.array([*contour, (390, 480)])], (125, 150, 210))
    return cv2.GaussianBlur(image, (0, 0), 3)


def test_out_of_distribution_images_are_refused(reader):
    temple, flower = (photo[..., ::-1] for photo in load_sample_images().images)
    crops = [temple[y : y + 200, x : x + 200] for y in (0, 110, 220) for x in (0, 140, 280, 420)]
    documents = [path for path in SAMPLES_DIRECTORY.iterdir() if path.stem != "produce"]
    uniform = [
        np.full((480, 640, 3), color, np.uint8) for color in ((0, 0, 0), (200, 200, 200), ORANGE, LIME)
    ]
    negatives = [draw_phone(), draw_hand(), temple, flower, *crops, *documents, *uniform]
    assert [reading.text for reading in reader.read_batch(negatives)] == [None] * len(negatives)


@pytest.mark.parametrize("height", [256, 480, 1080, 2160])
def test_center_crop_approximates_area_interpolation(height):
    frame = cv2.resize(load_sample_images().images[0], (height * 16 // 9, height))
    pixels, box = ObjectPreprocessor(256, 256, True).preprocess(frame)
    left = (frame.shape[1] - height) // 2
    assert box == Box(left, 0, height, height)
    averaged = cv2.resize(frame[:, left : left + height], (256, 256), interpolation=cv2.INTER_AREA)
    assert np.abs(pixels[..., ::-1] - averaged.astype(int)).mean() < 3
