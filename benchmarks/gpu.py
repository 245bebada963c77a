"""The bundled models on the GPU and the CPU: `python benchmarks/gpu.py DATA [MODEL...] [--images N]`."""

from __future__ import annotations

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from accuracy import compose_numbers
from timing import measure_median_ms, print_table

from tinysight.datasets import Sample
from tinysight.model import Model, find_model, list_bundled_models
from tinysight.preprocessing import decode_image_for
from tinysight.reader import Reader
from tinysight.tasks.inputs import extract_input
from tinysight_training.bundled.datasets import load_collection, load_madbase

COLLECTIONS = {
    "arabic-letter": "ahcd",
    "kannada-numeral": "kannada-mnist",
    "kannada-number": "kannada-mnist",
    "latin-number": "orand-car-a",
    "latin-text": "sroie-lines",
    "produce": "grocery-produce",
}


def load_test_samples(data_directory: Path, model: str, count: int) -> list[Sample]:
    rng = np.random.default_rng(0)
    samples = (
        load_madbase(data_directory, "test")
        if model == "arabic-number"
        else load_collection(data_directory, COLLECTIONS[model], "test")
    )
    if model in ("arabic-number", "kannada-number"):
        return compose_numbers([f"{number:06}" for number in rng.integers(10**6, size=count)], samples)
    return [samples[index] for index in rng.permutation(len(samples))[:count]]


def build_row(data_directory: Path, name: str, count: int) -> list[str]:
    models = [Model.open(find_model(name), device=device) for device in ("cpu", "gpu")]
    images = [sample.image() for sample in load_test_samples(data_directory, name, count)]
    cpu_readings, gpu_readings = (Reader([model]).read_batch(images) for model in models)
    agreements = [
        [best.text for best in cpu_reading.candidates[:1]]
        == [best.text for best in gpu_reading.candidates[:1]]
        for cpu_reading, gpu_reading in zip(cpu_readings, gpu_readings, strict=True)
    ]
    # The network alone, on the input of median width.
    preprocessor = models[0].card.preprocessing
    inputs = [
        preprocessed[0]
        for image in images
        if (preprocessed := extract_input(preprocessor, decode_image_for(preprocessor, image)))
    ]
    median_input = np.atleast_3d(sorted(inputs, key=np.size)[len(inputs) // 2])
    times = [
        measure_median_ms(model.runtime.run, [np.stack([median_input] * size)], rounds)
        for size, rounds in ((1, 30), (32, 5))
        for model in models
    ]
    metrics = (f"{metric:.2f}" for metric in (100 * np.mean(agreements), *times))
    return [f"`{name}`", models[1].runtime.device, f"{len(images):,}", *metrics]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of collections")
    parser.add_argument(
        "models",
        nargs="*",
        default=list_bundled_models(),
        help="the models to compare; default: all bundled models",
    )
    parser.add_argument("--images", type=int, default=500, help="for each model; default: %(default)s")
    options = parser.parse_args()
    timing_columns = [f"{device} at batch {size}, ms" for size in (1, 32) for device in ("CPU", "GPU")]
    header = ["model", "device", "images", "same best candidate, %", *timing_columns]
    print_table(header, (build_row(options.data, name, options.images) for name in options.models))
