"""The argument parser. It imports no third-party package, so that `--help` starts quickly."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from pathlib import Path
from typing import Any

from tinysight import __version__

_MODEL_HELP = "a bundled name or a .tflite, .onnx or .gallery file"
_DATA_HELP = "class directories or labels.csv (in a directory or zip), .npz, IDX or pixel CSV"


class _SubcommandParser(ArgumentParser):
    """With `allows_intermixed`, options may appear between optional positional arguments."""

    allows_intermixed = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.allows_intermixed:
            return super().parse_known_args(args, namespace)
        self.allows_intermixed = False  # Before Python 3.12, the call below re-enters this method.
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self.allows_intermixed = True


def build_parser() -> ArgumentParser:
    """Return the parser of the `tinysight` command and all its subcommands."""
    parser = ArgumentParser(prog="tinysight", description="Small recognizers for edge devices.")
    parser.add_argument(
        "--version", action="version", version=f"tinysight {__version__}", help="print the version and exit"
    )
    subparsers = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_SubcommandParser
    )

    def add_command(name: str, description: str) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=description, description=description)
        subparser.allows_intermixed = name in ("enroll", "train")
        return subparser

    read = add_command("read", "Read images.")
    read.epilog = (
        "Directories are streamed in natural order, and the output is UTF-8. Every page of a TIFF file is "
        "read: jsonl has the key page, and the other formats write FILE#page=2. In CSV, a cell that a "
        "spreadsheet would evaluate, such as -5, gets a leading apostrophe."
    )
    add_reader_arguments(read)
    read.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGE|DIR", help="image files, or directories of them"
    )
    read.add_argument(
        "--all",
        action="store_true",
        help="read every number, word or face in each image; an image with none gets one blank row",
    )
    read.add_argument(
        "--format",
        choices=("text", "jsonl", "csv"),
        default="text",
        help="the output format; default: %(default)s",
    )
    read.add_argument(
        "--annotate", type=Path, metavar="DIR", help="save annotated copies of the images, under unused names"
    )
    _add_jobs_argument(read)

    evaluate = add_command("evaluate", "Evaluate a model on labeled images.")
    evaluate.epilog = (
        "Spaces and the script of digits are ignored. For a gallery, the metrics are rank-1 accuracy, "
        "recognised (correct and accepted) and the false accept rate on unenrolled labels; enrolled images "
        "are skipped. A bare embedder is enrolled from DATA, and cannot be compared. --baseline runs three "
        "one-sided paired tests, each at p < 0.05 / 3. accuracy: fewer correct top candidates (McNemar's "
        "exact test). accepted errors: more of them (McNemar's), at a rate above both 0.01 and the "
        "baseline's. cost: a higher total, at 1 per refusal and 10 per accepted error (seeded permutation "
        "test). It prints the 50 worst changes; --json has all, and the keys baseline, compared, changes and "
        "regressions."
    )
    add_reader_arguments(evaluate)
    evaluate.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA_HELP)
    evaluate.add_argument(
        "--split",
        choices=("train", "val", "test", "all"),
        help="the split to score; default: test if there is one, else all",
    )
    evaluate.add_argument("--digits-only", action="store_true", help="the labels omit punctuation")
    evaluate.add_argument(
        "--baseline", metavar="MODEL", help="compare with this model, and exit with 3 if significantly worse"
    )
    evaluate.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="write an HTML report with the risk-coverage curve, the confusion matrix, per-class precision, "
        "recall and F1, and images of the most confident errors",
    )
    _add_jobs_argument(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print the metrics as JSON")

    enroll = add_command("enroll", "Add people or products to a gallery, or remove them.")
    enroll.add_argument("gallery", type=Path, metavar="GALLERY", help="a .gallery file")
    enroll.add_argument("name", nargs="?", metavar="NAME", help="the identity to enroll the images under")
    enroll.add_argument(
        "images", nargs="*", type=Path, metavar="IMAGE|DIR", help="the images of NAME, or directories of them"
    )
    enroll.add_argument("--model", help="the embedder of a new gallery: produce, or a model file")
    enroll.add_argument(
        "--data",
        nargs="+",
        type=Path,
        help=f"enroll every label, except val and test images, of {_DATA_HELP}",
    )
    enroll.add_argument(
        "--remove", nargs="+", default=[], metavar="NAME", help="remove these identities and their embeddings"
    )
    enroll.add_argument("--allow-clashes", action="store_true", help="enroll faces that match another name")

    info = add_command("info", "Describe a model or gallery, or list the bundled models.")
    info.add_argument("model", nargs="?", metavar="MODEL", help=_MODEL_HELP)
    info.add_argument("--json", action="store_true", help="print the whole card as JSON")

    doctor = add_command("doctor", "Check the installation and hardware, and suggest fixes.")
    doctor.epilog = (
        "Checks the board, libraries, interpreters, cameras and text shaping, and reads a synthetic image on "
        "the CPU and GPU. A note is an absent optional feature. Each library is tried in its own process, "
        "and no camera or network connection is opened."
    )
    doctor.add_argument("--json", action="store_true", help="print the check results as JSON")

    bench = add_command("bench", "Time each stage of a reading, on each usable device.")
    bench.epilog = (
        "Times are wall-clock, after a warm-up, with a new process for each thread count and device. The "
        "rows are decoding (from bytes in memory), finding (detection), preprocessing, inference, matching "
        "(galleries), the rest (output decoding) and whole read, and on Linux added and peak resident "
        "memory. The device and the thread count affect only inference."
    )
    bench.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    bench.add_argument(
        "images",
        nargs="*",
        type=Path,
        metavar="IMAGE|DIR",
        help="the images to time; default: a synthetic 640 x 480 JPEG",
    )
    bench.add_argument(
        "--device", choices=("cpu", "gpu"), help="the device to time; default: each that is usable"
    )
    bench.add_argument(
        "--threads",
        type=_parse_positive_ints,
        metavar="N[,N...]",
        help="the CPU thread counts to time; default: 1, 2, 4 and so on, up to the core count",
    )
    bench.add_argument(
        "--reads",
        type=_parse_positive_int,
        default=300,
        metavar="N",
        help="the number of timed readings; default: %(default)s",
    )
    bench.add_argument("--json", action="store_true", help="print the metrics as JSON")

    serve = add_command("serve", "Read cameras, and serve the results as JSON lines, MQTT and HTTP.")
    serve.add_argument("config", type=Path, metavar="STATION.toml", help="the station's configuration file")

    wrap = add_command("wrap", "Add a card to an external classifier or embedder, and calibrate it.")
    wrap.add_argument("model", type=Path, metavar="MODEL", help="a .tflite or .onnx classifier or embedder")
    _add_embeds_argument(wrap)
    wrap.add_argument(
        "--data", nargs="+", type=Path, required=True, help="labeled images that it was not trained on"
    )
    wrap.add_argument("--out", type=Path, required=True, metavar="FILE", help="the model file to write")
    wrap.add_argument("--labels", type=Path, metavar="FILE", help="its classes in output order, one per line")
    wrap.add_argument("--overwrite", action="store_true", help="replace FILE")
    _add_target_argument(wrap)
    _add_input_hint_arguments(wrap)

    calibrate = add_command("calibrate", "Refit a model's confidence and threshold on labeled site images.")
    calibrate.epilog = (
        "Prints the read and error rates before and after. Train and test splits are excluded, and at most "
        "10,000 images are used."
    )
    calibrate.add_argument("model", metavar="MODEL", help="a bundled name or a .tflite or .onnx file")
    _add_site_data_arguments(calibrate, output_metavar="FILE")
    calibrate.add_argument("--overwrite", action="store_true", help="replace FILE")

    segment = add_command("segment", "Segment pages into words or cells, and label them from their order.")
    segment.epilog = (
        "Crops are grayscale and deskewed, with rules and neighboring strokes removed. They come from a copy "
        "that is downsampled to at most 2.5 megapixels (words) or 6 (cells). labels.csv has each crop's "
        "page, row, column and box, in the original's pixels. An empty cell gives no crop, but keeps its "
        "index. A grid is dewarped and its missing rules are inferred; a grid of another shape is skipped."
    )
    segment.add_argument(
        "pages", nargs="+", type=Path, metavar="PAGE|DIR", help="page images, or directories of them"
    )
    segment.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty directory")
    layout = segment.add_mutually_exclusive_group()
    layout.add_argument(
        "--grid", type=_parse_grid_shape, metavar="ROWSxCOLUMNS", help="crop the cells of a grid"
    )
    layout.add_argument("--form", action="store_true", help="crop every closed box")
    layout.add_argument(
        "--gap",
        type=_parse_positive_int,
        metavar="PIXELS",
        help="the minimum gap between words; default: estimated from the page",
    )
    segment.add_argument("--order", type=Path, metavar="FILE", help="the labels, in their order on a page")
    segment.add_argument(
        "--each", choices=("item", "row", "column"), default="item", help="the unit that one label applies to"
    )
    segment.add_argument(
        "--repeat", action="store_true", help="cycle through the labels of --order, a whole number of times"
    )
    segment.add_argument(
        "--direction",
        choices=("ltr", "rtl"),
        help="the reading direction; default: that of the labels' script, else ltr",
    )
    segment.add_argument("--writer-per-page", action="store_true", help="each page has a different writer")
    _add_jobs_argument(segment)

    cluster = add_command(
        "cluster", "Cluster crops by shape into directories, to be renamed to their labels."
    )
    cluster.epilog = (
        "origins.csv has each copy's source. File names are unique, so directories can be merged. The "
        "estimated count errs high, up to 200 and to 1.5 times the square root of the crop count."
    )
    cluster.add_argument(
        "crops", nargs="+", type=Path, metavar="IMAGE|DIR", help="unlabeled crops, or directories of them"
    )
    cluster.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty directory")
    cluster.add_argument(
        "--groups", type=_parse_positive_int, metavar="N", help="the cluster count; default: estimated"
    )
    _add_jobs_argument(cluster)

    synthesise = add_command(
        "synthesise", "Render a word list as a dataset, in fonts distorted like handwriting."
    )
    synthesise.epilog = (
        "Each word, of up to 64 characters, is rendered in the font families that cover it. The limit is a "
        "million images. Each family is a writer, so with five or more, train holds whole families out."
    )
    synthesise.add_argument("words", type=Path, metavar="FILE", help="a text or CSV file, one word per line")
    synthesise.add_argument("--column", metavar="HEADING|N", help="the column of words, in a table")
    synthesise.add_argument("--fonts", type=Path, required=True, metavar="DIR", help="a directory of fonts")
    synthesise.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty directory")
    synthesise.add_argument(
        "--each",
        type=_parse_positive_int,
        default=60,
        metavar="N",
        help="images per word; default: %(default)s",
    )

    train = add_command("train", "Train a model. Run the same command again to resume it.")
    train.epilog = (
        "Runs are seeded, and checkpointed each epoch. A directory of unrelated files is never overwritten. "
        "With --folds, duplicates of training images are not scored, and early stopping (3 epochs, unless "
        "the recipe sets patience) uses validation data from the other folds. The report has each metric's "
        "mean and standard deviation."
    )
    train.add_argument("recipe", nargs="?", metavar="RECIPE", help="a name from --list, or a TOML file")
    train.add_argument("data", nargs="*", type=Path, metavar="DATA", help=_DATA_HELP)
    train.add_argument("--out", type=Path, metavar="RUN", help="the run directory to write")
    _add_training_arguments(train)
    train.add_argument(
        "--folds", type=_parse_positive_int, metavar="K", help="cross-validate: train K runs inside RUN"
    )
    train.add_argument("--overwrite", action="store_true", help="replace the run that is in RUN")
    train.add_argument("--list", action="store_true", help="list the built-in recipes")

    finetune = add_command("finetune", "Adapt a model to labeled site images, then convert and calibrate it.")
    finetune.epilog = (
        "A test split is unused. A --max-error that the held-out image count cannot support fails before "
        "training. DIR gets model.tflite and model.onnx, and is a run that convert accepts. The card names "
        "MODEL under 'fine-tuned from'."
    )
    finetune.add_argument(
        "model",
        metavar="MODEL",
        help="a bundled name, an int8 .tflite file from convert or finetune, or a run",
    )
    _add_site_data_arguments(finetune, output_metavar="DIR")
    finetune.add_argument(
        "--steps",
        type=_parse_positive_int,
        metavar="N",
        help="training steps; more fit the site better, and forget more; default: 36 times the square root "
        "of the training image count",
    )
    finetune.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")

    sweep = add_command("sweep", "Tune a recipe's hyperparameters. Run the same command again to resume.")
    sweep.epilog = (
        "Failed trials are recorded. The last component of --out names the study. A worker counts as dead "
        "after 30 seconds, and a trial is abandoned after four such deaths. Simultaneous workers can each "
        "run one extra trial."
    )
    sweep.add_argument("recipe", metavar="RECIPE", help="a name from train --list, or a TOML file")
    sweep.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA_HELP)
    sweep.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the runs and the report")
    sweep.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="KEY=A,B|KEY=LOW..HIGH",
        help="a recipe key's choices, or a numeric range, which is logarithmic if it spans a factor of ten; "
        "not validation, validate_on or test",
    )
    _add_training_arguments(sweep)
    sweep.add_argument(
        "--trials",
        type=_parse_positive_int,
        metavar="N",
        help="search with TPE, and continue if repeated with a larger N; default: try every combination",
    )
    sweep.add_argument(
        "--prune",
        action=BooleanOptionalAction,
        help="median pruning from the second epoch, once three trials have finished; default: in a search",
    )
    sweep.add_argument(
        "--max-kb", type=_parse_positive_int, metavar="KB", help="exclude trials whose int8 file is larger"
    )
    sweep.add_argument(
        "--max-ms",
        type=float,
        metavar="MS",
        help="exclude trials whose median single-thread read is slower, on this machine",
    )
    sweep.add_argument(
        "--storage",
        metavar="URL",
        help="postgresql://..., instead of sweep.db, to share the sweep among workers; set PGPASSWORD for "
        "its password",
    )

    convert = add_command("convert", "Convert a Keras model, check the result and calibrate it.")
    convert.epilog = (
        "Each file and the Keras model are scored on up to 10,000 held-out images. Nothing is written if a "
        "file loses over half a point of accuracy at p < 0.05 (McNemar's exact test), or if an embedder "
        "loses over about a tenth of its separation (d-prime) between genuine and impostor scores. An "
        "external model's final softmax is removed."
    )
    convert.add_argument(
        "source", type=Path, metavar="RUN|model.keras", help="a run directory, or an external Keras model"
    )
    convert.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the directory for model.tflite and model.onnx"
    )
    convert.add_argument("--format", default="tflite,onnx", help="the formats to write; default: %(default)s")
    convert.add_argument(
        "--precision",
        choices=("int8", "float16", "float32"),
        default="int8",
        help="the numeric precision; default: %(default)s",
    )
    convert.add_argument(
        "--data",
        nargs="+",
        type=Path,
        help="labeled images that it was not trained on, in the val split or in none; a run has its own",
    )
    convert.add_argument(
        "--labels", type=Path, metavar="FILE", help="a model.keras's classes in output order, one per line"
    )
    _add_embeds_argument(convert)
    _add_target_argument(convert)
    _add_input_hint_arguments(convert)
    convert.add_argument("--overwrite", action="store_true", help="replace the models that are in DIR")
    return parser


def add_reader_arguments(parser: ArgumentParser) -> None:
    """Add MODEL and the options of `tinysight.load` to `parser`. `load_reader` consumes them."""
    parser.add_argument(
        "model", metavar="MODEL", help=f"{_MODEL_HELP}; join several with + for mixed scripts"
    )
    parser.add_argument("--pattern", help=r"a pattern that the text must match, such as '\d{6}'")
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="a text or CSV file of allowed texts")
    parser.add_argument(
        "--validator",
        metavar="NAME|MODULE:FUNCTION",
        help="luhn, s10, iso6346, or a function that the text must satisfy, such as stdnum.ean:is_valid",
    )
    parser.add_argument(
        "--threshold", type=float, metavar="CONFIDENCE", help="from 0 to 1, in place of --max-error"
    )
    parser.add_argument(
        "--max-error",
        type=float,
        metavar="FRACTION",
        help="target error rate, such as 0.01; for a gallery, false accept rate; default: the model's",
    )
    parser.add_argument(
        "--rotations",
        type=_parse_rotations,
        default=(0,),
        metavar="DEGREES[,DEGREES...]",
        help="the orientations of lines, counterclockwise: any of 0, 90, 180 and 270; default: 0",
    )
    parser.add_argument(
        "--threads", type=int, default=1, help="CPU threads per inference; default: %(default)s"
    )
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "gpu"),
        default="auto",
        help="auto selects a GPU only if it is faster",
    )
    parser.add_argument("--delegate", metavar="LIBRARY", help="the name or path of a TFLite delegate")
    parser.add_argument(
        "--delegate-option",
        action="append",
        default=[],
        type=_parse_key_value,
        metavar="KEY=VALUE",
        help="an option for the delegate; repeatable",
    )


def _add_training_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a recipe key"
    )
    parser.add_argument(
        "--refuse",
        action="append",
        default=[],
        type=Path,
        metavar="DATA",
        help="negative samples to refuse; a tenth are held out, and calibrate unless they are single glyphs",
    )


def _add_jobs_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=_parse_positive_int,
        metavar="N",
        help="the process count, which does not affect the output order; default: one per core",
    )


def _add_embeds_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--embeds", choices=("faces", "objects"), help="the model is an embedder for this domain"
    )


def _add_site_data_arguments(parser: ArgumentParser, output_metavar: str) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA_HELP)
    parser.add_argument(
        "--out", type=Path, required=True, metavar=output_metavar, help="where to write the calibrated model"
    )
    _add_target_argument(parser)
    parser.add_argument("--digits-only", action="store_true", help="the labels omit punctuation")


def _add_target_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-error",
        type=float,
        metavar="FRACTION",
        help="the error rate that the stored threshold targets, which the data must support; default: 0.01",
    )


def _add_input_hint_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "an external model's input",
        "What is not stated is inferred on up to 256 images, as is the label order. The ranges tried are 0 "
        "to 255, 0 to 1, -1 to 1, ImageNet, Caffe and MNIST statistics, and a quantized input's range. A "
        "classifier must recognize each class that has ten images, and its accuracy must be 0.8 of the way "
        "from chance to 1, or 0.4 if the range, channel order and resize mode are all stated.",
    )
    group.add_argument(
        "--input-range", nargs=2, type=float, metavar=("BLACK", "WHITE"), help="such as 0 1, -1 1 or 0 255"
    )
    group.add_argument("--mean", nargs="+", type=float, help="then subtracted: one value, or one per channel")
    group.add_argument("--std", nargs="+", type=float, help="the divisor after that, likewise")
    group.add_argument(
        "--channel-order", choices=("rgb", "bgr"), help="the channel order that the network expects"
    )
    group.add_argument(
        "--resize",
        choices=("stretch", "crop", "pad", "glyph"),
        help="crop is a center crop, pad a letterbox, and glyph a crop around one character; the search "
        "tries crop and pad only if aspect ratios differ, and glyph only for a square input",
    )


def _parse_positive_int(text: str) -> int:
    if not (text.strip().isdecimal() and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_positive_ints(text: str) -> list[int]:
    return [_parse_positive_int(part) for part in text.split(",")]


def _parse_rotations(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not set(parts) <= {"0", "90", "180", "270"}:
        raise ArgumentTypeError(f"{text!r} is not a list of 0, 90, 180 and 270, such as 0,180")
    return tuple(map(int, parts))


def _parse_grid_shape(text: str) -> tuple[int, int]:
    dimensions = text.lower().split("x")
    if len(dimensions) != 2 or not all(
        dimension.isdecimal() and 0 < int(dimension) <= 500 for dimension in dimensions
    ):
        raise ArgumentTypeError(f"{text!r} is not ROWSxCOLUMNS, each from 1 to 500, such as 40x32")
    return int(dimensions[0]), int(dimensions[1])


def _parse_key_value(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not (key and separator):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
