"""The verifier of the bundled Kannada and Arabic number models."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

import tinysight
from support.images import load_sample_image, render_text_line
from tinysight.formats.container import embed_card
from tinysight.model import VERIFIER_ATTACHMENT, find_model, open_model
from tinysight_converters.run_directory import RunDirectory

NUMBERS = {
    "kannada-number": ("೫೬೩೮೪೭", "NotoSansKannada-Regular.ttf"),
    "arabic-number": ("٥٦٣٨٤٧", "NotoNaskhArabic-Regular.ttf"),
}


def cover_last_digit(name, level):
    text, font = NUMBERS[name]
    image = cv2.copyMakeBorder(render_text_line(text, name=font), 0, 0, 20, 40, cv2.BORDER_REPLICATE)
    left = render_text_line(text[:-1], name=font).shape[1] + 12
    return cv2.GaussianBlur(cv2.rectangle(image, (left, 0), (left + 42, len(image)), level, -1), (3, 3), 0)


@pytest.mark.parametrize("name", NUMBERS)
def test_verifier_refuses_covered_numbers_that_the_first_model_accepts(name):
    model, images = open_model(name), [cover_last_digit(name, level) for level in (90, 130, 170)]
    unverified = tinysight.Reader([replace(model, verifier=None)]).read_batch(images)
    verified = tinysight.Reader([model]).read_batch(images)
    assert any(unverified) and not any(verified)


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("rotation", [0, 180])
def test_intact_number_is_accepted_at_either_rotation_and_after_pickling(name, rotation):
    reader = pickle.loads(pickle.dumps(tinysight.load(name, rotations=(0, 180), pattern=r"\d{6}")))
    image = load_sample_image(name)
    assert reader.read(cv2.flip(image, -1) if rotation else image).digits == "560037"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"junk", "verifier of"), (find_model("arabic-letter").content, "must be text_line")],
    ids=["damaged", "another kind"],
)
def test_unusable_verifier_raises(tmp_path, content, message):
    file, path = find_model("kannada-number"), tmp_path / "model.tflite"
    path.write_bytes(
        embed_card(file.content, file.format, file.card, attachments={VERIFIER_ATTACHMENT: content})
    )
    with pytest.raises(tinysight.ModelError, match=message):
        tinysight.load(path)


@pytest.mark.parametrize("turns", [1, 3])
@pytest.mark.parametrize("text", ["٥٥", "٧٨", "٥٤٥", "٢٥٧٨"])
def test_no_digit_of_a_sideways_number_is_accepted(text, turns):
    line = render_text_line(text, name=NUMBERS["arabic-number"][1])
    frame = cv2.copyMakeBorder(line, 250, 250, 200, 200, cv2.BORDER_REPLICATE)
    assert not any(tinysight.load("arabic-number").read_all(np.rot90(frame, turns)))


def test_run_directory_retains_the_attachments_that_are_not_trained(tmp_path):
    run = RunDirectory(tmp_path)
    run.write_attachments({"verifier": b"1", "words": b"2", "refiner": b"3"})
    assert run.read_attachments() == {"verifier": b"1", "words": b"2"}
