"""`AddressReader` on synthetic mail: `python benchmarks/mail.py DATA --fonts DIR`.

DATA holds mnist, kannada-mnist and india-pincodes. DIR has the subdirectories print and handwriting. The
section "speed" needs `pip install rapidocr onnxruntime`. Times are the process's CPU time, on one thread.
"""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median

import cv2
import numpy as np
from timing import print_table

sys.path.append(str(Path(__file__).parent.parent / "examples"))

from synthetic_mail.canvas import Digits, Fonts
from synthetic_mail.layouts import HELD_OUT_LAYOUTS, TUNING_LAYOUTS
from synthetic_mail.pieces import FRAME_SIZE, Kind, MailGenerator, Piece, photograph_piece
from synthetic_mail.videos import SCENARIOS, generate_video

from tinysight import AddressReader, Reading
from tinysight.core.types import ImageArray
from tinysight.io.csv_reader import read_rows
from tinysight.text.normalization import normalize_text

KINDS = {
    "India, printed": Kind("IN"),
    "India, handwritten": Kind("IN", "latin"),
    "India, handwritten in boxes": Kind("IN", "latin", "boxes"),
    "India, Kannada numerals": Kind("IN", "kannada"),
    "US, printed": Kind("US"),
    "US, handwritten": Kind("US", "latin"),
    "UK, printed": Kind("GB"),
    "UK, handwritten": Kind("GB", "latin"),
    "Canada, printed": Kind("CA"),
    "Canada, handwritten": Kind("CA", "latin"),
    "Germany, printed": Kind("DE"),
    "Germany, handwritten": Kind("DE", "latin"),
    "India, code smudged": Kind("IN", "latin", "smudged"),
    "India, code absent": Kind("IN", "latin", "absent"),
    "US, code smudged": Kind("US", None, "smudged"),
    "US, a digit cancelled": Kind("US", None, "cancelled"),
    "Germany, a digit cancelled": Kind("DE", "latin", "cancelled"),
    "US, code absent": Kind("US", None, "absent"),
    "Germany, code absent": Kind("DE", None, "absent"),
}
SECTIONS = ("pieces", "directory", "videos", "speed")
_OUTCOMES = ("sorted", "refused", "missorted", "of those, to the sender")
_RAPIDOCR_SIZES = (384, 512, 640, 800, 960, 1280)
_SPEED_PIECE_COUNT = 24


def load_digits(directory: Path, is_tuning: bool) -> Digits:
    """Tuning uses the training split; of MNIST, its odd images. Reported figures use the test writers."""
    with np.load(directory / ("train.npz" if is_tuning else "test.npz")) as arrays:
        images, labels = arrays["images"], np.array(list(map(normalize_text, arrays["labels"])))
    is_selected = (np.arange(len(labels)) % 2 == 1) | (not is_tuning) | (directory.name != "mnist")
    return {digit: list(images[is_selected & (labels == digit)]) for digit in "0123456789"}


def create_generator(data_directory: Path, fonts: Fonts, is_tuning: bool) -> MailGenerator:
    collections = {"latin": "mnist", "kannada": "kannada-mnist"}
    digits = {script: load_digits(data_directory / name, is_tuning) for script, name in collections.items()}
    path = data_directory / "india-pincodes" / "pincodes.csv"
    places = [
        (cells[0], cells[1], cells[2])
        for _, cells in read_rows(path.read_bytes(), str(path))[1:]
        if all(cells)
    ]
    return MailGenerator(fonts, digits, places, TUNING_LAYOUTS if is_tuning else HELD_OUT_LAYOUTS)


def iter_frames(generator: MailGenerator, kind: Kind, count: int) -> Iterator[tuple[Piece, ImageArray]]:
    """Each layout takes each of the four rotations in turn."""
    for seed in range(count):
        piece = generator.generate_piece(kind, seed)
        layout_index, cycle = seed % len(generator.layouts), seed // len(generator.layouts)
        yield piece, photograph_piece(piece.image, 90 * ((layout_index + cycle) % 4), seed)


def classify_outcome(piece: Piece, reading: Reading) -> list[str]:
    if not reading.accepted:
        return ["refused"]
    if reading.text == piece.code:
        return ["sorted"]
    return list(_OUTCOMES[2 : 3 + (reading.text == piece.sender_code)])


def measure_pieces(generator: MailGenerator, readers: dict[str, AddressReader], count: int) -> None:
    by_kind: dict[str, Counter[str]] = {name: Counter() for name in KINDS}
    by_layout: dict[str, Counter[str]] = {}
    for name, kind in KINDS.items():
        for piece, frame in iter_frames(generator, kind, count):
            outcomes = classify_outcome(piece, readers[kind.country].read(frame))
            by_kind[name].update(outcomes)
            if piece.code:
                by_layout.setdefault(piece.layout_name, Counter()).update(outcomes)
    by_kind["all"] = sum(by_kind.values(), Counter())
    for title, table in (
        (f"synthetic mail, {count} of each", by_kind),
        ("layout, with a legible code", by_layout),
    ):
        print_table(
            [title, *_OUTCOMES],
            ([name, *map(counts.__getitem__, _OUTCOMES)] for name, counts in table.items()),
        )


def measure_directory(
    generator: MailGenerator, create_reader: Callable[..., AddressReader], path: Path, count: int
) -> None:
    directories = {"none": None, "codes": [code for code, _, _ in generator.places], "codes and names": path}
    readers = {name: create_reader("IN", directory) for name, directory in directories.items()}
    counts: dict[str, Counter[str]] = {name: Counter() for name in readers}
    for kind in (Kind("IN", "latin"), Kind("IN", "latin", "boxes")):
        for piece, frame in iter_frames(generator, kind, count):
            for name, reader in readers.items():
                counts[name].update(classify_outcome(piece, reader.read(frame)))
    rows = ([name, *(counts[name][outcome] for outcome in _OUTCOMES[:3])] for name in readers)
    print_table([f"directory, {2 * count} synthetic handwritten pieces", *_OUTCOMES[:3]], rows)


def measure_videos(generator: MailGenerator, reader: AddressReader, count: int) -> Iterator[list[object]]:
    for scenario in SCENARIOS:
        wrong_count = refusal_count = frame_count = 0
        seconds = 0.0
        for seed in range(count):
            frame_iterator, expected = generate_video(generator, scenario, seed)
            frames = list(frame_iterator)
            start = time.process_time()
            readings = list(reader.track(frames))
            seconds, frame_count = seconds + time.process_time() - start, frame_count + len(frames)
            pairs = list(zip(readings, expected, strict=False))
            wrong_count += len(readings) != len(expected) or any(
                (reading.accepted and reading.text != outcome)
                or (outcome == "double feed") != (reading.reason == "double feed")
                for reading, outcome in pairs
            )
            refusal_count += sum(
                not reading.accepted and outcome != "double feed" for reading, outcome in pairs
            )
        yield [scenario, f"{wrong_count} of {count}", refusal_count, f"{frame_count / seconds:.0f}"]


def measure_speed(generator: MailGenerator, reader: AddressReader) -> Iterator[list[object]]:
    """RapidOCR gets upright frames, and only has to have the code somewhere in its text."""
    from rapidocr import RapidOCR
    from real_sets import RAPIDOCR_PARAMETERS

    pieces = [
        generator.generate_piece(Kind("IN", (None, "latin")[seed // len(generator.layouts) % 2]), seed)
        for seed in range(_SPEED_PIECE_COUNT)
    ]
    frames = [photograph_piece(piece.image, 0, seed) for seed, piece in enumerate(pieces)]
    row = _time_engine(lambda frame: reader.read(frame).text or "", frames, pieces)
    yield ["tinysight", *row, "1.0×"]
    for size in _RAPIDOCR_SIZES:
        rapid = RapidOCR(
            params={**RAPIDOCR_PARAMETERS, "Global.max_side_len": max(FRAME_SIZE), "Det.limit_side_len": size}
        )
        peer_row = _time_engine(partial(_read_with_rapidocr, rapid), frames, pieces)
        yield [f"RapidOCR, detection at {size}", *peer_row, f"{peer_row[2] / row[2]:.1f}×"]


def _read_with_rapidocr(rapid: Callable[..., object], frame: ImageArray) -> str:
    return "".join(getattr(rapid(frame, use_cls=False), "txts", None) or ()).replace(" ", "")


def _time_engine(
    read: Callable[[ImageArray], str], frames: Sequence[ImageArray], pieces: Sequence[Piece]
) -> tuple[int, float, float]:
    """Return the number of codes found, and the median and mean milliseconds."""
    read(frames[0])
    found_count, durations = 0, []
    for frame, piece in zip(frames, pieces, strict=True):
        start = time.process_time()
        found_count += str(piece.code) in read(frame)
        durations.append(1000 * (time.process_time() - start))
    return found_count, round(median(durations), 1), round(fmean(durations), 1)


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of collections")
    parser.add_argument(
        "--sections",
        nargs="+",
        choices=SECTIONS,
        default=SECTIONS,
        help="the benchmarks to run; default: all",
    )
    parser.add_argument("--fonts", type=Path, help="default: Pillow's built-in font")
    parser.add_argument(
        "--model", default="latin-text", help="a bundled name or a model file; default: %(default)s"
    )
    parser.add_argument("--count", type=int, default=120, help="pieces of each kind")
    parser.add_argument("--videos", type=int, default=30, help="videos of each scenario")
    parser.add_argument("--tuning", action="store_true", help="use the tuning layouts and writers")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    fonts = Fonts.from_directory(options.fonts) if options.fonts else Fonts()
    generator = create_generator(options.data, fonts, options.tuning)
    path = options.data / "india-pincodes" / "pincodes.csv"
    create_reader = partial(AddressReader, model=options.model, device="cpu")
    readers = {country: create_reader(country) for country in ("US", "GB", "CA", "DE")}
    readers["IN"] = create_reader("IN", path)
    if "pieces" in options.sections:
        measure_pieces(generator, readers, options.count)
    if "directory" in options.sections:
        measure_directory(generator, create_reader, path, options.count)
    if "videos" in options.sections:
        header = [
            "synthetic videos",
            "with a missing, extra or wrong item",
            "refused pieces",
            "frames a second",
        ]
        print_table(header, measure_videos(generator, readers["IN"], options.videos))
    if "speed" in options.sections:
        header = [
            "one 1280x720 piece",
            f"codes found, of {_SPEED_PIECE_COUNT}",
            "median ms",
            "mean ms",
            "ratio of means",
        ]
        print_table(header, measure_speed(generator, readers["IN"]))


if __name__ == "__main__":
    main()
