"""Loading a model: options, cards, and the errors for invalid ones."""

import hashlib
import json
import pickle
import re

import numpy as np
import pytest

import tinysight
from support.embedders import draw_pattern, draw_patterns, write_pattern_embedder
from support.images import REPOSITORY_ROOT, load_sample_image
from tinysight import ImageError, ModelError, OptionError
from tinysight.card import Card
from tinysight.formats.container import embed_card
from tinysight.model import BUNDLED_MODELS_DIRECTORY, find_model, list_bundled_models

FIXTURES_DIRECTORY = REPOSITORY_ROOT / "tests" / "fixtures"
GLYPH_PREPROCESSING = {"kind": "glyph", "size": 32, "fill": 28, "binarise": False}


def write_modified_model(tmp_path, **changes):
    file = find_model("kannada-numeral")
    path = tmp_path / "changed.tflite"
    path.write_bytes(embed_card(file.content, "tflite", file.card | changes))
    return path


@pytest.mark.parametrize(
    "name", ["arabic-letter", "kannada-numeral", "latin-number", "kannada-number", "arabic-number"]
)
def test_bundled_models_are_small_calibrated_and_list_licenses(name):
    assert name in list_bundled_models()
    file = find_model(name)
    card = Card.from_dict(file.card, name)
    unattached = embed_card(file.content, file.format, file.card, attachments={})
    assert len(unattached) <= (1_000_000 if card.preprocessing.is_cascade else 600_000)
    assert len(file.content) <= 1_000_000
    assert (card.name, card.precision) == (name, "int8")
    assert card.calibration.sample_count > 300 and card.dataset_licenses
    assert json.loads(json.dumps(card.to_dict())) == file.card


def test_reading_properties_and_to_dict():
    with tinysight.load("kannada-numeral") as reader:
        reading = reader.read(load_sample_image("kannada-numeral"))
        assert reader.device.startswith("cpu")
    assert (reading.text, reading.digits, reading.accepted, reading.reason) == ("೫", "5", True, None)
    assert reading.candidates[0] == ("೫", reading.confidence)
    assert sum(candidate.confidence for candidate in reading.candidates) <= 1
    assert json.loads(json.dumps(reading.to_dict()))["box"]["width"] == reading.box.width


def test_model_id_is_the_name_and_the_sha256_of_the_file(tmp_path):
    digest = hashlib.sha256((BUNDLED_MODELS_DIRECTORY / "kannada-numeral.tflite").read_bytes()).hexdigest()
    assert tinysight.load("kannada-numeral").model_id == f"kannada-numeral@{digest[:12]}"
    modified_id = tinysight.load(write_modified_model(tmp_path, about="changed")).model_id
    assert modified_id.startswith("kannada-numeral@") and digest[:12] not in modified_id


def test_every_call_sets_the_model_id_of_accepted_and_refused_readings():
    names = ["latin-number", "kannada-number"]
    reader, image, blank = tinysight.load(names), load_sample_image("number"), np.zeros((64, 64), np.uint8)
    assert reader.model_id == "+".join(tinysight.load(name).model_id for name in names)
    readings = [reader.read(blank, roi=(1, 1, 9, 9)), *reader.read_all(image)]
    readings += reader.read_batch([image, *[blank] * 70])
    assert {reading.to_dict()["model_id"] for reading in readings} == {reader.model_id}


def test_gallery_model_id_changes_with_its_content(tmp_path):
    write_pattern_embedder(tmp_path / "embedder.tflite")
    gallery = tinysight.Gallery.create(tmp_path / "shop.gallery", tmp_path / "embedder.tflite")
    reader = tinysight.load(gallery)
    empty_id = reader.model_id
    gallery.enroll("first", draw_patterns(1))
    assert empty_id != reader.model_id and reader.model_id.startswith("shop@")
    assert reader.read(draw_pattern(1)).model_id == reader.model_id == tinysight.load(gallery).model_id
    gallery.remove("first")
    assert reader.model_id == empty_id


def test_refused_reading_has_candidates_but_no_text():
    reading = tinysight.load("kannada-numeral").read(load_sample_image("kannada-numeral"), pattern="[0-4]")
    assert (reading.text, reading.digits, reading.reason) == (None, None, "no match")
    assert reading.candidates[0].text == "೫"


def test_reading_is_truthy_only_if_accepted():
    reader, image = tinysight.load("kannada-numeral"), load_sample_image("kannada-numeral")
    assert reader.read(image)
    assert not reader.read(image, pattern="[0-4]") and not reader.read(np.zeros_like(image))


def test_call_pattern_may_be_compiled_and_must_be_satisfiable():
    reader, image = tinysight.load("latin-number"), load_sample_image("number")
    assert reader.read(image, pattern=re.compile(r"\d{6}")) == reader.read(image, pattern=r"\d{6}")
    assert not list(reader.track([], pattern=re.compile(r"\d{6}")))
    with pytest.raises(OptionError, match="matches nothing"):
        reader.read(image, pattern="[A-Z]+")


def test_open_lexicon_file_is_parsed_as_a_table(tmp_path):
    (tmp_path / "codes.csv").write_text("pincode,town\n560037,Bengaluru\n")
    with (tmp_path / "codes.csv").open() as file:
        assert tinysight.load("latin-number", lexicon=file).read(load_sample_image("number")).text == "560037"


def test_read_batch_names_the_index_of_a_bad_image(tmp_path):
    reader, images = tinysight.load("kannada-numeral"), [load_sample_image("kannada-numeral")] * 70
    for bad_image, error_type in ((None, ImageError), (b"text", ImageError), (tmp_path / "x", OSError)):
        with pytest.raises(error_type, match=r"images\[70\]: "):
            reader.read_batch([*images, bad_image])


@pytest.mark.parametrize("name", ["card-1.onnx", "constrained", "card-3.tflite", "version-1.gallery"])
def test_pickled_reader_reads_identically(name):
    if name.endswith(".onnx"):
        pytest.importorskip("onnxruntime")
    if name == "constrained":
        options = {"pattern": r"\d{6}", "lexicon": ["560037"], "validator": "luhn", "rotations": (180,)}
        reader = tinysight.load("latin-number+kannada-number", **options)
    else:
        reader = tinysight.load(FIXTURES_DIRECTORY / name, threshold=0.25)
    restored, image = pickle.loads(pickle.dumps(reader)), np.rot90(load_sample_image("number"), 2)
    assert restored.read(image).to_dict() == reader.read(image).to_dict()
    assert restored.threshold == reader.threshold


def test_pickled_reader_does_not_need_its_file(tmp_path):
    path = write_modified_model(tmp_path)
    content = pickle.dumps(tinysight.load(path))
    path.unlink()
    assert pickle.loads(content).read(load_sample_image("kannada-numeral")).text == "೫"


def test_roi_is_cropped_and_box_is_in_image_coordinates():
    reader = tinysight.load("kannada-numeral")
    standalone = reader.read(load_sample_image("kannada-numeral"))
    in_roi = reader.read(
        np.hstack([load_sample_image("arabic-letter"), load_sample_image("kannada-numeral")]),
        roi=(160, 0, 160, 160),
    )
    assert in_roi.candidates == standalone.candidates
    assert in_roi.box == standalone.box._replace(x=standalone.box.x + 160)
    for roi in ((100, 0, 100, 100), (0, 0, 0, 5), (-1, 0, 5, 5), (1, 2, 3), (0.1, 0.1, 0.5, 0.5), 7):
        with pytest.raises(OptionError, match="roi"):
            reader.read(load_sample_image("kannada-numeral"), roi=roi)


def test_max_error_sets_threshold_within_calibration_limits():
    default = tinysight.load("kannada-numeral")
    assert tinysight.load("kannada-numeral", max_error=0.05).threshold < default.threshold
    with pytest.raises(OptionError, match=r"support .* at best"):
        tinysight.load("kannada-numeral", max_error=1e-6)


@pytest.mark.parametrize(("model", "sample"), [("kannada-numeral",) * 2, ("latin-number", "number")])
def test_threshold_is_the_minimum_accepted_confidence(model, sample):
    image = load_sample_image(sample)
    confidence = tinysight.load(model).read(image).confidence
    for threshold in (0, np.float32(0.5), confidence, np.nextafter(confidence, 1), 1):
        reader = tinysight.load(model, threshold=threshold)
        assert reader.threshold == threshold
        assert reader.read(image).reason == (None if confidence >= threshold else "uncertain")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("arabic-letter", {"max_error": 5}, "not a fraction"),
        ("arabic-letter", {"max_error": 1}, "Pass 0.01 for 1 %"),
        ("arabic-letter", {"max_error": 0.5}, "not a fraction"),
        ("arabic-letter", {"max_error": True}, "not a fraction"),
        ("latin-number", {"pattern": r"[A-Z]{2}\d+"}, "matches nothing that latin-number can read"),
        (FIXTURES_DIRECTORY / "card-3.tflite", {"pattern": "[A-Z]*"}, "matches nothing"),
        ("kannada-numeral", {"pattern": r"\d{6}"}, "Its labels are"),
        ("latin-number", {"pattern": r"\d{5}", "lexicon": ["560037"]}, "no entry of the lexicon"),
        ("latin-number", {"pattern": re.compile("1", re.IGNORECASE)}, "IGNORECASE"),
        ("latin-number", {"pattern": re.compile(b"1")}, "is a string"),
        ("arabic-letter", {"device": "tpu"}, "tpu"),
        ("arabic-letter", {"rotations": (0, 180)}, "reads lines"),
        ("latin-number", {"rotations": (0, 45)}, "not supported"),
        ("latin-number", {"rotations": ()}, "not supported"),
        ("latin-number", {"rotations": ("90",)}, "not supported"),
        ("arabic-letter", {"rotations": (90,)}, "reads lines"),
        ("latin-number", {"threshold": 0.9, "max_error": 0.01}, "only one"),
        ("latin-number", {"threshold": 90}, "from 0 to 1"),
        ("latin-number", {"threshold": -0.1}, "from 0 to 1"),
        ("latin-number", {"threshold": float("nan")}, "from 0 to 1"),
        ("latin-number", {"threshold": "0.9"}, "from 0 to 1"),
        ("latin-number", {"threshold": True}, "from 0 to 1"),
        ("latin-number", {"validator": "mod97"}, "'luhn', 's10', 'iso6346'"),
        ("latin-number", {"validator": ["luhn"]}, "or a callable"),
        ("latin-number", {"validator": "s10"}, "latin-number does not read: ABC"),
        (["latin-number", "arabic-number"], {"validator": "iso6346"}, "does not read"),
        ("kannada-numeral", {"validator": "luhn"}, "rejects every label"),
        ("latin-number", {"validator": "luhn", "lexicon": ["12", "13"]}, "rejects every entry"),
        ("latin-number", {"rotations": 180}, "not a tuple"),
        (["latin-number", "arabic-letter"], {}, "one kind"),
        ([], {}, "one model"),
    ],
)
def test_unsupported_option_raises_option_error(model, options, message):
    with pytest.raises(OptionError, match=message):
        tinysight.load(model, **options)


def test_unknown_model_error_lists_bundled_models():
    with pytest.raises(FileNotFoundError, match="arabic-letter"):
        tinysight.load("arabic-leter")


def test_corrupt_model_raises_model_error(tmp_path):
    content = bytearray((BUNDLED_MODELS_DIRECTORY / "arabic-letter.tflite").read_bytes())
    content[5000] ^= 1
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(ModelError, match="damaged"):
        tinysight.load(tmp_path / "model.tflite")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 4, "labels": None}, "newer release"),
        ({"preprocessing": {"kind": "hologram"}}, "newer release"),
        ({"version": "one"}, "faulty card"),
        ({"labels": [1, 2]}, "faulty card"),
        ({"labels": ["a", "b"]}, "2 labels"),
        ({"task": "transcribe"}, "faulty card"),
        ({"preprocessing": GLYPH_PREPROCESSING | {"size": 10**9}}, "faulty card"),
        ({"preprocessing": GLYPH_PREPROCESSING | {"size": True, "fill": True}}, "faulty card"),
        ({"preprocessing": GLYPH_PREPROCESSING | {"fill": 33}}, "faulty card.*fill=33"),
        ({"preprocessing": GLYPH_PREPROCESSING | {"binarise": "yes"}}, "faulty card.*binarise"),
        ({"preprocessing": GLYPH_PREPROCESSING | {"gamma": 2}}, "faulty card.*gamma"),
        ({"preprocessing": {"kind": "glyph", "size": 32, "fill": 28}}, "faulty card.*binarise"),
        ({"calibration": {}}, "faulty card"),
    ],
)
def test_invalid_card_raises_model_error(tmp_path, changes, message):
    with pytest.raises(ModelError, match=message):
        tinysight.load(write_modified_model(tmp_path, **changes)).read(load_sample_image("kannada-numeral"))


def test_unknown_card_keys_are_ignored(tmp_path):
    assert (
        tinysight.load(write_modified_model(tmp_path, future_key="value"))
        .read(load_sample_image("kannada-numeral"))
        .text
        == "೫"
    )


def test_lexicon_without_any_label_raises_option_error():
    with pytest.raises(OptionError, match="No entry of the lexicon"):
        tinysight.load("arabic-letter", lexicon=["alef"])
