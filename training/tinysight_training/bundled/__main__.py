"""Rebuild a bundled model: `python -m tinysight_training.bundled NAME DATA`. Repeat the command to resume.

A model takes 20 minutes to two hours on one core. Its stages are the recipes of this package:

    arabic-letter     arabic-letter-base, then arabic-letter four times; the last is distilled from the others
    kannada-numeral   kannada-numeral-start, kannada-numeral-base, kannada-numeral
    kannada-number,   latin-without-cheques, latin-without-points, then the model's own;
    arabic-number     and its verifier, NAME-cascade
    produce           produce-base; produce-fold, which leaves out a fifth of the scenes to calibrate it;
                      produce, on every scene

The bundled glyph models have release 0.3.0's files as their -base stages, through --start-from.

latin-text, latin-number and the verifiers have one stage of 200,000 steps, which needs wordfreq==3.1.1. A run
that scripts/train_text_lines.py or scripts/train_text_lines_cpu.py has finished is only converted.
"""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from dataclasses import replace
from pathlib import Path

from tinysight.card import Card
from tinysight.datasets import Dataset
from tinysight.formats.container import embed_card, read_model_file
from tinysight.model import BUNDLED_MODELS_DIRECTORY, VERIFIER_ATTACHMENT
from tinysight_converters.cli.console import log_to_stdout
from tinysight_converters.pipeline import convert_model
from tinysight_converters.run_directory import RunDirectory
from tinysight_converters.source import load_run
from tinysight_training.bundled.datasets import DATA_LOADERS
from tinysight_training.bundled.fonts import fetch_fonts
from tinysight_training.bundled.line_readers import LINE_READERS, train_reader
from tinysight_training.bundled.produce_calibration import convert_produce
from tinysight_training.recipe import load_recipe
from tinysight_training.train import run_training

_VERIFIERS = {"kannada-number": "kannada-number-cascade", "arabic-number": "arabic-number-cascade"}
_TEACHER_COUNTS = {"arabic-letter": 3}


def train_bundled_model(
    name: str, data_directory: Path, work_directory: Path, start_from: str = ""
) -> RunDirectory:
    """Train a model, after the runs that initialize it. A finished run is not repeated.

    Args:
        name: A key of `DATA_LOADERS`, or one of `LINE_READERS`.
        data_directory: Contains the collections.
        work_directory: Receives the run directories and the fonts.
        start_from: A model to start from, instead of training the earlier stages.

    Returns:
        The finished run.
    """
    run = RunDirectory(work_directory / name)
    if run.card_path.exists():
        return run
    if name in LINE_READERS:
        return train_reader(name, data_directory, work_directory, [f"start_from={start_from}"])
    font_directory = work_directory / "fonts"
    recipe = load_recipe(str(Path(__file__).with_name(f"{name}.toml")), [f"fonts={font_directory}"])
    if start_from:
        recipe = replace(recipe, initial_weights_path=start_from)
    elif recipe.initial_weights_path:
        initial_run = train_bundled_model(recipe.initial_weights_path, data_directory, work_directory)
        recipe = replace(recipe, initial_weights_path=str(initial_run.model_path))
    if recipe.supports_key("font_share"):
        fetch_fonts(font_directory)
    samples, negative_samples = DATA_LOADERS[name](data_directory)
    # A snapshot ensemble: each run continues the one before it, and the last is distilled from the others.
    teacher_paths = []
    for index in range(_TEACHER_COUNTS.get(name, 0)):
        snapshot = RunDirectory(work_directory / f"{name}-teacher-{index + 1}")
        run_training(recipe, Dataset(samples), snapshot.path, negative_samples=negative_samples, reuse=True)
        teacher_paths.append(str(_convert_run(snapshot)))
        recipe = replace(recipe, seed=recipe.seed + 1, initial_weights_path=str(snapshot.model_path))
    recipe = replace(recipe, teacher="+".join(teacher_paths) or recipe.teacher)
    run_training(recipe, Dataset(samples), run.path, negative_samples=negative_samples)
    return run


def _convert_run(run: RunDirectory) -> Path:
    return convert_model(load_run(run.path), run.path, ["tflite"], overwrite=True)[0]


def attach_verifier(verifier_path: Path, model_path: Path) -> None:
    """Store the model file at `verifier_path`, and its data's licenses, in that at `model_path`."""
    verifier_file, model_file = read_model_file(verifier_path), read_model_file(model_path)
    verifier_card, card = (Card.from_dict(file.card, file.name) for file in (verifier_file, model_file))
    card = replace(card, dataset_licenses=card.dataset_licenses | verifier_card.dataset_licenses)
    attachments = {VERIFIER_ATTACHMENT: verifier_file.content}
    model_path.write_bytes(
        embed_card(model_file.content, model_file.format, card.to_dict(), attachments=attachments)
    )


@log_to_stdout()
def main() -> None:
    """Train, convert and optionally install the model that the command line names."""
    parser = ArgumentParser(
        prog="python -m tinysight_training.bundled",
        description=__doc__,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=[*DATA_LOADERS, *LINE_READERS], help="the model to train")
    parser.add_argument("data", type=Path, help="the directory of collections that docs/models.md describes")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="default: %(default)s")
    parser.add_argument(
        "--start-from", default="", metavar="MODEL", help="train only the last stage, from this model"
    )
    parser.add_argument("--install", action="store_true", help="copy the model file into the package")
    options = parser.parse_args()
    run = train_bundled_model(options.name, options.data, options.work, options.start_from)
    if options.name == "produce":
        model_path = convert_produce(run, train_bundled_model("produce-fold", options.data, options.work))
    else:
        model_path = _convert_run(run)
    if name := _VERIFIERS.get(options.name):
        run = train_bundled_model(name, options.data, options.work)
        attach_verifier(_convert_run(run), model_path)
    if options.install:
        model_path = Path(shutil.copy(model_path, BUNDLED_MODELS_DIRECTORY / f"{options.name}.tflite"))
    print("Wrote", model_path)


if __name__ == "__main__":
    main()
