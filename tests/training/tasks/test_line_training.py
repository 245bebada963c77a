"""The line recipe, trained on single glyphs and on labeled strings."""

import keras
import numpy as np
import pytest

import tinysight
from support.images import draw_shape, render_text_line
from tinysight.cli import main
from tinysight.datasets import Sample, save_samples
from tinysight_training.recipe import load_recipe
from tinysight_training.tasks.line import LineTask

FONT = "NotoSansArabic-Regular.ttf"
WORDS = ["دار", "راد", "ورد", "دور", "باب"]
YEARS = ["١٩٤٧", "٧٤٩١", "١٧٩", "٩٤"]
SETTINGS = ("epochs=1", "batch=12", "size=16", "fill=16", "rate=0.01")


def train_and_load(samples, directory, *settings):
    data_path, run_directory = directory / "data.zip", directory / "run"
    save_samples(data_path, samples)
    options = [f"--set={setting}" for setting in (*SETTINGS, *settings)]
    assert main(["train", "line", str(data_path), "--out", str(run_directory), *options]) == 0
    assert main(["convert", str(run_directory), "--out", str(directory)]) == 0
    return [tinysight.load(directory / filename) for filename in ("model.tflite", "model.onnx")]


def test_right_to_left_text_is_read_in_logical_order(tmp_path):
    held_out_texts = ["ورد ١٩٤٧", "٧٤٩١ دور", "دار باب"]
    texts = [f"{word} {other}" for word in WORDS for other in WORDS + YEARS]
    texts += [f"{year} {word}" for word in WORDS for year in YEARS]
    texts = [text for text in texts if text not in held_out_texts]
    samples = [
        Sample(text, text, render_text_line(text, size, FONT)) for text in texts for size in (28, 34, 40)
    ]
    for reader in train_and_load(samples, tmp_path, "steps=500", "augment=0.3", "refuse_share=0"):
        readings = [reader.read(render_text_line(text, 36, FONT)) for text in held_out_texts]
        assert [reading.candidates[0].text for reading in readings] == held_out_texts


def test_new_script_trains_from_single_glyphs(tmp_path):
    rng = np.random.default_rng(0)
    digits = "०१२"
    samples = [Sample(digits[i % 3], str(i), draw_shape(i % 3, rng)) for i in range(240)]
    line = np.hstack([draw_shape(index, rng)[:, 4:44] for index in (2, 0, 1, 1, 0)])
    for reader in train_and_load(samples, tmp_path, "steps=500", "marks=", "refuse_share=0"):
        assert reader.read(line).candidates[0].text.replace(" ", "") == "२०११०"


@pytest.fixture(scope="module")
def task():
    texts = ("12", "21", "1", "2")
    samples = [Sample(text, text, render_text_line(text), collection="cheques") for text in texts]
    return LineTask(load_recipe("line", ["batch=2"]), samples, [])


def test_loss_allows_punctuation_that_the_label_omits(task):
    logits = np.zeros((1, 1, 3, task.output_count), np.float32)
    logits[0, 0, range(3), [task.labels.index(char) + 1 for char in "1.2"]] = 20
    strict_loss, lenient_loss = (
        float(keras.ops.sum(task.compute_loss(np.array([[0, omits_punctuation, 1, 2]], np.float32), logits)))
        for omits_punctuation in (0, 1)
    )
    assert lenient_loss < 0.1 and strict_loss > 10


def test_batch_is_a_deterministic_function_of_the_step(task):
    first, other, repeated = (task.get_batch(step)[0] for step in (15, 40, 15))
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
