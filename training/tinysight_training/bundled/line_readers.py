"""Build the training task of a text-line cascade, and write its run directory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import keras

from tinysight.card import Card
from tinysight.datasets import Sample, save_samples
from tinysight.datasets.sampling import select_random_subset
from tinysight.decoding.columns import OTHER, SPECIAL_CHARACTERS
from tinysight.model import WORD_LIST_ATTACHMENT
from tinysight.preprocessing.text_line import TextLinePreprocessor
from tinysight_converters.run_directory import RunDirectory
from tinysight_training.bundled.datasets import TrainingData
from tinysight_training.bundled.fonts import fetch_line_fonts
from tinysight_training.bundled.line_collections import load_glyphs, load_negative_photos, load_training_lines
from tinysight_training.bundled.line_validation import VALIDATION_LOADERS, ValidationData
from tinysight_training.bundled.words import build_prior_word_list, write_word_list
from tinysight_training.data.text_line_corpus import TEXT_LABELS, infer_labels
from tinysight_training.engine.resume import build_run_config, initialize_run
from tinysight_training.engine.task import TrainingContext
from tinysight_training.recipe import Recipe, load_recipe
from tinysight_training.tasks.text_line import TextLineTask

# The collections of other scripts' digits, which each reader learns to reject.
_FOREIGN_DIGITS = {
    "latin-number": ("kannada-mnist", "madbase"),
    "latin-text": ("kannada-mnist", "madbase"),
    "kannada-number-cascade": ("mnist", "swiss-digits", "madbase"),
    "arabic-number-cascade": ("mnist", "swiss-digits", "kannada-mnist"),
}
_DIGIT_COLLECTIONS = (
    *("mnist", "swiss-digits", "bhmsds-digits", "orand-digits", "lectaurep-digits"),
    *("kannada-mnist", "madbase"),
)
LINE_READERS = tuple(_FOREIGN_DIGITS)


def load_reader_recipe(name: str, settings: Sequence[str] = ()) -> Recipe:
    """Load the recipe `name` of this package, with `key=value` overrides."""
    return load_recipe(str(Path(__file__).with_name(f"{name}.toml")), settings)


def get_reader_labels(recipe: Recipe) -> tuple[str, ...]:
    """Return the alphabet of a cascade's recipe, without loading its data."""
    return tuple(infer_labels((), recipe.digits) if recipe.digits else TEXT_LABELS)


def load_reader_data(name: str, root: Path) -> TrainingData:
    """Load the collections in the `mix` of one of `LINE_READERS`, and its letters and negative samples."""
    recipe = load_reader_recipe(name)
    samples = load_glyphs(root, "kaggle-letters")
    for collection in recipe.collection_weights:
        if collection in _DIGIT_COLLECTIONS:
            samples += load_glyphs(root, collection)
        else:
            lines = load_training_lines(root, collection)
            samples += lines if recipe.digits.isascii() else _relabel_as_foreign(lines)
    foreign_digits = [sample for foreign in _FOREIGN_DIGITS[name] for sample in load_glyphs(root, foreign)]
    return TrainingData(samples, foreign_digits + load_negative_photos(root))


def create_reader_task(
    name: str, data_directory: Path, work_directory: Path, settings: Sequence[str] = ()
) -> TextLineTask:
    """Load a reader's data, and fetch its fonts and build its word list unless they exist.

    Args:
        name: One of `LINE_READERS`.
        data_directory: Contains the collections.
        work_directory: Receives the fonts and the word list.
        settings: Recipe overrides of the form `key=value`.
    """
    font_directory, word_list_path = work_directory / "line-fonts", work_directory / "words.txt"
    recipe = load_reader_recipe(name, [f"fonts={font_directory}", f"words={word_list_path}", *settings])
    write_word_list(word_list_path)
    fetch_line_fonts(font_directory)
    return TextLineTask(recipe, *load_reader_data(name, data_directory))


def train_reader(
    name: str, data_directory: Path, work_directory: Path, settings: Sequence[str] = ()
) -> RunDirectory:
    """Train a reader with the ordinary training loop, resuming if possible. See `create_reader_task`."""
    run = RunDirectory(work_directory / name)
    task = create_reader_task(name, data_directory, work_directory, settings)
    keras.utils.set_random_seed(task.recipe.seed)
    checkpoint_path = initialize_run(run, build_run_config(task.recipe, task.train_samples), overwrite=False)
    validation_samples = VALIDATION_LOADERS[name](data_directory).samples
    result = task.train_model(TrainingContext(validation_samples, checkpoint_path))
    write_reader_run(name, result.model, result.refiner, data_directory, run)
    checkpoint_path.unlink(missing_ok=True)
    return run


def write_reader_run(
    name: str, network: keras.Model, refiner: keras.Model | None, data_directory: Path, run: RunDirectory
) -> None:
    """Write a finished run, which `tinysight convert` takes.

    Args:
        name: One of `LINE_READERS`.
        network: The trained main network, in float32.
        refiner: The trained refiner, if the recipe has one.
        data_directory: Contains the collections.
        run: The run to create or replace.
    """
    recipe = load_reader_recipe(name)
    card = Card(
        name,
        get_reader_labels(recipe),
        TextLinePreprocessor(recipe.input_size),
        description=recipe.description,
        dataset_licenses=recipe.licenses,
        metrics={"held out": "images" if recipe.digits.isascii() else "writers"},
    )
    attachments = {} if recipe.digits else {WORD_LIST_ATTACHMENT: build_prior_word_list()}
    write_run(run, card, VALIDATION_LOADERS[name](data_directory), network, refiner, attachments)


def write_run(
    run: RunDirectory,
    card: Card,
    data: ValidationData,
    network: keras.Model,
    refiner: keras.Model | None = None,
    attachments: Mapping[str, bytes] | None = None,
) -> None:
    """Create or replace `run`, without evaluating the networks."""
    samples, negative_samples = data
    run.path.mkdir(parents=True, exist_ok=True)
    with run.replace_atomically() as staging:
        network.save(staging.model_path)
        if refiner is not None:
            refiner.save(staging.refiner_path)
        staging.write_attachments(attachments or {})
        save_samples(staging.validation_path, [replace(sample, split="val") for sample in samples])
        # Conversion takes a prefix of the negatives, so they are shuffled.
        save_samples(staging.negatives_path, select_random_subset(negative_samples, len(negative_samples)))
        staging.write_card(card)


def _relabel_as_foreign(lines: Sequence[Sample]) -> list[Sample]:
    """Label Latin lines as outside the alphabet. One or two characters may be identical to valid digits."""
    foreign = SPECIAL_CHARACTERS[OTHER]
    return [
        replace(line, label=foreign, extra=dict.fromkeys(line.extra, ""))
        for line in lines
        if len(line.label) > 2 or line.label == foreign
    ]
