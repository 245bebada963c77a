"""The glyph recipes, from class directories to converted models."""

import signal
import subprocess
import sys
import time

import keras
import numpy as np
import pytest

import tinysight
from support.images import draw_shape, write_class_directories
from support.readers import load_at_supported_error
from tinysight.cli import main
from tinysight.datasets import Sample
from tinysight.errors import DataError
from tinysight_converters.export.tflite import export_tflite
from tinysight_converters.keras_io.loading import load_keras_model
from tinysight_converters.pipeline import EXPORTERS
from tinysight_training.recipe import load_recipe
from tinysight_training.tasks import glyph

LABELS = ("ب", "೫", "10")
SETTINGS = ["epochs=4", "steps=35", "batch=16", "size=16", "fill=14", "validation=0.3"]


def build_train_command(data_directory, output_directory, *options):
    settings = [f"--set={setting}" for setting in SETTINGS]
    return ["train", "glyph", str(data_directory), "--out", str(output_directory), *settings, *options]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = write_class_directories(tmp_path_factory.mktemp("data"), LABELS, 40)
    (directory / "empty").mkdir()
    (directory / "ب" / "notes.txt").write_text("not an image")
    return directory


@pytest.fixture(scope="module")
def run_directory(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    assert main(build_train_command(data_directory, directory)) == 0
    return directory


def test_report_contains_metrics_and_dataset_warnings(run_directory):
    report = (run_directory / "report.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("Loss", "Confusion matrix", "F1", "notes.txt", "empty", "೫"))


@pytest.mark.parametrize("precision", ["int8", "float16", "float32"])
def test_both_formats_read_new_images_of_any_aspect_ratio(run_directory, tmp_path, precision):
    assert main(["convert", str(run_directory), "--out", str(tmp_path), "--precision", precision]) == 0
    rng = np.random.default_rng(9)
    images = [np.pad(draw_shape(index, rng), ((0, 9), (150, 20)), constant_values=240) for index in range(3)]
    for filename in ("model.tflite", "model.onnx"):
        reader = load_at_supported_error(tmp_path / filename)
        assert tuple(reading.text for reading in reader.read_batch(images)) == LABELS
        assert reader.cards[0].precision == precision
    original_content = (tmp_path / "model.onnx").read_bytes()
    assert main(["convert", str(run_directory), "--out", str(tmp_path)]) == 2
    assert (tmp_path / "model.onnx").read_bytes() == original_content


def test_teachers_soften_the_targets(run_directory, tmp_path):
    assert main(["convert", str(run_directory), "--out", str(tmp_path), "--format", "tflite"]) == 0
    rng, teacher = np.random.default_rng(4), tmp_path / "model.tflite"
    samples = [Sample(label, label, draw_shape(index, rng)) for index, label in enumerate(LABELS)]
    (images, one_hot), (same_images, targets) = (
        glyph.GlyphTask(load_recipe("glyph", [*SETTINGS, *settings]), samples, []).get_batch(0)
        for settings in ([], [f"teacher={teacher}+{teacher}"])
    )
    assert np.array_equal(images, same_images) and np.allclose(targets.sum(axis=1), 1)
    assert (targets > 0).all() and (targets * one_hot).sum(axis=1).mean() > 0.7
    with pytest.raises(DataError, match="teacher 'kannada-numeral' must have the data's labels"):
        glyph.GlyphTask(load_recipe("glyph", [*SETTINGS, "teacher=kannada-numeral"]), samples, [])


def test_inaccurate_conversion_fails_and_writes_nothing(run_directory, tmp_path, monkeypatch, capsys):
    def export_untrained_clone(model, precision, representative_dataset):
        return export_tflite(keras.models.clone_model(model), precision, representative_dataset)

    monkeypatch.setitem(EXPORTERS, "tflite", export_untrained_clone)
    output_directory = tmp_path / "output"
    assert (
        main(["convert", str(run_directory), "--out", str(output_directory), "--format", "onnx,tflite"]) == 2
    )
    assert "but Keras reads" in capsys.readouterr().err
    assert not output_directory.exists()


def test_finished_run_and_unrelated_files_are_not_overwritten(run_directory, data_directory, capsys):
    original_content = (run_directory / "model.keras").read_bytes()
    assert main(build_train_command(data_directory, run_directory)) == 2
    assert main(build_train_command(data_directory, data_directory, "--overwrite")) == 2
    assert "finished run" in capsys.readouterr().err
    assert (run_directory / "model.keras").read_bytes() == original_content


def test_killed_run_resumes_to_the_same_weights(run_directory, data_directory, tmp_path, capsys):
    command = build_train_command(data_directory, tmp_path)
    with subprocess.Popen([sys.executable, "-m", "tinysight", *command]) as process:
        while not (tmp_path / "checkpoint.npz").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert main(["convert", str(tmp_path), "--out", str(tmp_path / "output")]) == 2
    assert main([*command, "--set=seed=1"]) == 2
    errors = capsys.readouterr().err
    assert "not a finished run" in errors and "another recipe" in errors
    assert main(command) == 0
    assert "Resuming" in capsys.readouterr().out
    weights = (load_keras_model(path / "model.keras").get_weights() for path in (run_directory, tmp_path))
    assert all(np.allclose(a, b, atol=1e-5) for a, b in zip(*weights, strict=True))


def test_arabic_cnn_trains_on_an_npz_file_and_converts(tmp_path):
    rng = np.random.default_rng(0)
    classes, data_path = np.arange(240) % 3, tmp_path / "data.npz"
    np.savez(data_path, images=[draw_shape(index, rng) for index in classes], labels=classes)
    assert main(["train", "paper-arabic-cnn", str(data_path), "--out", str(tmp_path / "run")]) == 0
    assert main(["convert", str(tmp_path / "run"), "--out", str(tmp_path), "--format", "tflite"]) == 0
    images = [draw_shape(index, rng) for index in range(3)]
    readings = tinysight.load(tmp_path / "model.tflite").read_batch(images)
    assert [reading.candidates[0].text for reading in readings] == ["0", "1", "2"]


def create_glyph_task(*settings, negative_samples=()):
    rng = np.random.default_rng(0)
    samples = [Sample(label, label, draw_shape(index, rng)) for index, label in enumerate("ab")]
    return glyph.GlyphTask(load_recipe("glyph", settings), samples, negative_samples)


def test_refuse_glyphs_adds_printed_and_real_glyphs_to_the_negatives(monkeypatch):
    real_glyph = Sample("೫", "real", draw_shape(2, np.random.default_rng(0)))
    task = create_glyph_task("refuse_glyphs=7೫", "refuse_share=0.5", negative_samples=[real_glyph])
    augmented_shapes = set()

    def record_shape(image, rng, strength):
        augmented_shapes.add(image.shape)
        return np.pad(image, 8)

    monkeypatch.setattr(glyph, "augment_glyph", record_shape)
    _, targets = task.get_batch(0)
    assert len(augmented_shapes) == 4  # The two labels, the real glyph and the printed one.
    assert 20 <= targets[:, 2].sum() <= 44


@pytest.mark.parametrize(
    ("setting", "message"),
    [("refuse_glyphs=7a", "'a', which is a label"), ("refuse_glyphs=7೫", "'೫', which no font covers")],
)
def test_invalid_refuse_glyphs_raises(setting, message):
    with pytest.raises(DataError, match=message):
        create_glyph_task(setting)
