"""tinysight, RapidOCR and Tesseract side by side, one thread each: `python benchmarks/peers.py DATA`.

Needs `pip install rapidocr onnxruntime tesserocr`, and TESSDATA_PREFIX set to Tesseract's tessdata directory.
Models are loaded and images decoded beforehand. A reading is correct when its digits equal the label's.
"""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

os.environ["OMP_THREAD_LIMIT"] = "1"  # Tesseract reads it when it loads.

import cv2
import numpy as np
import tesserocr
from PIL import Image
from rapidocr import RapidOCR
from real_sets import HOMOGLYPHS, RAPIDOCR_PARAMETERS
from timing import measure_median_ms, print_table

import tinysight
from tinysight.core.results import extract_ascii_digits
from tinysight.core.types import ImageArray
from tinysight.datasets import Sample, open_dataset
from tinysight.images import to_bgr

Engine = Callable[[ImageArray], str]

SAMPLE = Path(__file__).parent.parent / "examples" / "samples" / "envelope.jpg"
ROUND_COUNT = 5
STARTUP_SCRIPTS = {
    "tinysight": "import tinysight; tinysight.load('latin-number').read_all(sys.argv[1])",
    "RapidOCR, defaults": "from rapidocr import RapidOCR; RapidOCR()(sys.argv[1])",
}


def create_engines(whole_frames: bool) -> dict[str, Engine]:
    reader = tinysight.load("latin-number")
    rapid = RapidOCR(params=RAPIDOCR_PARAMETERS)
    layout = tesserocr.PSM.SINGLE_BLOCK if whole_frames else tesserocr.PSM.SINGLE_LINE
    tesseract = tesserocr.PyTessBaseAPI(psm=layout)
    tesseract.SetVariable("tessedit_char_whitelist", "0123456789")

    def read_tinysight(image: ImageArray) -> str:
        readings = reader.read_all(image) if whole_frames else [reader.read(image)]
        return "".join(reading.candidates[0].text for reading in readings if reading.candidates)

    def read_rapidocr(image: ImageArray) -> str:
        return "".join(rapid(image, use_det=whole_frames, use_cls=False).txts or ()).translate(HOMOGLYPHS)

    def read_tesseract(image: ImageArray) -> str:
        tesseract.SetImage(Image.fromarray(image))
        return str(tesseract.GetUTF8Text())

    return {"tinysight": read_tinysight, "RapidOCR, tuned": read_rapidocr, "Tesseract": read_tesseract}


def compare_engines(samples: list[Sample], whole_frames: bool) -> Iterator[list[str]]:
    images = [to_bgr(sample.image()) for sample in samples]
    engines = create_engines(whole_frames)
    # The engines are interleaved, so that background load affects all of them equally.
    rounds = [
        [measure_median_ms(engine, images, rounds=1) for engine in engines.values()]
        for _ in range(ROUND_COUNT)
    ]
    times = [median(column) for column in zip(*rounds, strict=True)]
    for (name, engine), elapsed_ms in zip(engines.items(), times, strict=True):
        pairs = zip(images, samples, strict=True)
        correct_count = sum(
            extract_ascii_digits(engine(image)) == extract_ascii_digits(sample.label)
            for image, sample in pairs
        )
        yield [
            name,
            f"{correct_count} of {len(samples)}",
            f"{elapsed_ms:.2f}",
            f"{elapsed_ms / times[0]:.1f}×",
        ]


def _measure_process(code: str) -> tuple[float, float, float]:
    """Return a new process's seconds to the first reading, seconds to exit, and peak megabytes."""
    # The child reports its own peak: the parent's count would include what it held before the fork.
    peak = "next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1]"
    command = [sys.executable, "-c", f"import sys; {code}; print({peak}, flush=True)", str(SAMPLE)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        kilobytes = int(next(line for line in child.stdout or () if line.strip().isdigit()))
        first_reading_time = time.perf_counter()
    return first_reading_time - start, time.perf_counter() - start, kilobytes / 1024


def measure_startup() -> Iterator[list[str]]:
    # pip compiles the packages that it installs, but not an editable checkout.
    compileall.compile_dir(Path(tinysight.__file__).parent, quiet=1)
    rounds = [list(map(_measure_process, STARTUP_SCRIPTS.values())) for _ in range(2 * ROUND_COUNT + 1)]
    metrics = np.median(rounds, axis=0)
    for name, (first_reading_time, exit_time, peak) in zip(STARTUP_SCRIPTS, metrics, strict=True):
        yield [
            name,
            f"{first_reading_time:.3f} ({first_reading_time / metrics[0, 0]:.1f}×)",
            f"{exit_time:.3f} ({exit_time / metrics[0, 1]:.1f}×)",
            f"{peak:.0f}",
        ]


def main(data_directory: Path) -> None:
    cv2.setNumThreads(1)
    cheques = [
        sample for sample in open_dataset(data_directory / "orand-car-a").samples if sample.split == "test"
    ]
    photos = [
        sample
        for sample in open_dataset(data_directory / "digit-photos").samples
        if sample.extra["script"] == "latin"
    ]
    print_table(
        ["crops", "right", "median ms", "against tinysight"], compare_engines(cheques, whole_frames=False)
    )
    print_table(
        ["photos", "right", "median ms", "against tinysight"], compare_engines(photos, whole_frames=True)
    )
    print_table(["a new process", "to the first reading, s", "to its end, s", "peak MB"], measure_startup())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
