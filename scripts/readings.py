"""Check that two environments read the same images identically with the bundled models.

python scripts/readings.py draw images                # once, so that both read the same bytes
python scripts/readings.py record images here.json    # in each environment
python scripts/readings.py compare here.json there.json
"""

from __future__ import annotations

import hashlib
import json
import platform
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL

import tinysight
from tinysight.core.types import ImageArray
from tinysight.model import find_model, list_bundled_models
from tinysight.tasks import cascade_recognizer

EXAMPLES_DIRECTORY = Path(__file__).resolve().parents[1] / "examples"
CODES = ("560037", "400053", "110009", "682 024", "735204", None)
# Integer kernels round differently between interpreters and processors, which moves a logit by a few steps.
LOGIT_TOLERANCE = 0.75
# Below this, rounding decides why a reading is refused, and whether it is listed at all.
MIN_STABLE_CONFIDENCE = 0.8

Json = dict[str, Any]


def build_variants(image: ImageArray, rng: np.random.Generator) -> dict[str, ImageArray]:
    height, width = image.shape[:2]
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), 7, 0.9)
    return {
        "plain.png": image,
        "inverted.png": 255 - image,
        "faint.png": 150 + image // 3,
        "blurred.png": cv2.GaussianBlur(image, (0, 0), 1.5),
        "small.png": cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        "skewed.png": cv2.warpAffine(image, rotation, (width, height), borderMode=cv2.BORDER_REPLICATE),
        "shaded.png": (image * np.linspace(0.45, 1, width)[:, None]).astype(np.uint8),
        "noisy.jpg": rng.normal(image, 10).clip(0, 255).astype(np.uint8),
    }


def write_images(directory: Path) -> None:
    """Write the synthetic test images: variants of the samples, and envelopes."""
    sys.path.insert(0, str(EXAMPLES_DIRECTORY))
    from envelopes import generate_belt_frames

    rng = np.random.default_rng(0)
    images = {"blank.png": np.full((64, 64), 230, np.uint8)}
    for path in sorted((EXAMPLES_DIRECTORY / "samples").iterdir()):
        for name, image in build_variants(cv2.imread(str(path)), rng).items():
            images[f"{path.stem}-{name}"] = image
    centered_frames = list(generate_belt_frames(CODES, upside_down={1}, frames_per_item=3))[1::3]
    images |= {f"envelope-on-belt-{index}.jpg": frame for index, frame in enumerate(centered_frames)}
    directory.mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        (directory / name).write_bytes(cv2.imencode(Path(name).suffix, image)[1].tobytes())


def record_readings(directory: Path) -> Json:
    """Record every model's `read` of every image, and every line reader's `read_all` of the envelopes."""
    # Rounding decides whether a line near the exit probability gets a second pass, and how that is framed,
    # which no tolerance on logits can bound. Both passes run the same kernels, so only the first is compared.
    cascade_recognizer.MIN_CLEAR_PROBABILITY = cascade_recognizer.MIN_CLEAR_TEXT_PROBABILITY = 0.0
    cascade_recognizer.MAX_CLEAR_UNREADABLE_PROBABILITY = 1.0
    images = {path.name: path.read_bytes() for path in sorted(directory.iterdir())}
    input_hash = hashlib.sha256(b"".join(images.values()))
    readings = {}
    for model in list_bundled_models():
        input_hash.update(find_model(model).content)
        with tinysight.load(model, device="cpu") as reader:
            for name, image in images.items():
                if not name.startswith("envelope"):
                    readings[f"{model} on {name}"] = [reader.read(image).to_dict()]
                elif reader.cards[0].preprocessing.outputs_sequence:
                    readings[f"{model} on {name}"] = [reading.to_dict() for reading in reader.read_all(image)]
    environment = (
        f"{platform.machine()}, Python {platform.python_version()}, NumPy {np.__version__}, "
        f"OpenCV {cv2.__version__}, Pillow {PIL.__version__}, {reader.device}"
    )
    return {"environment": environment, "inputs": input_hash.hexdigest(), "readings": readings}


def is_equivalent(left: Json, right: Json) -> bool:
    """Return whether both have a close confidence and the same outcome, or straddle the threshold."""
    mean = (left["confidence"] + right["confidence"]) / 2
    # A logit moves a probability p by p(1 - p): 0.5 may become 0.68, but 0.99 no less than 0.97.
    if abs(left["confidence"] - right["confidence"]) > 0.01 + LOGIT_TOLERANCE * mean * (1 - mean):
        return False
    if {left["reason"], right["reason"]} == {None, "uncertain"}:
        return left["candidates"][0]["text"] == right["candidates"][0]["text"]
    return (left["text"], left["reason"]) == (right["text"], right["reason"])


def compare_records(first: Json, second: Json) -> bool:
    """Print the differences between two records, and return whether they are equivalent."""
    print(first["environment"], second["environment"], sep="\n")
    if first["inputs"] != second["inputs"]:
        print("These records are of different images or models. Record both again.")
        return False
    mismatch_count = borderline_count = accepted_count = 0
    for case, left_readings in first["readings"].items():
        right_readings = second["readings"][case]
        if (pairs := _pair_readings(left_readings, right_readings)) is not None:
            accepted_count += sum(left["accepted"] for left, _ in pairs)
            borderline_count += sum(left["accepted"] != right["accepted"] for left, right in pairs)
        else:
            mismatch_count += 1
            print(f"{case}: {_format_outcomes(left_readings)} against {_format_outcomes(right_readings)}")
    print(
        f"{mismatch_count} of {len(first['readings'])} cases differ. In the others, "
        f"{accepted_count} readings are accepted and {borderline_count} fall either side of the threshold."
    )
    return accepted_count > 0 and not mismatch_count


def _pair_readings(left_readings: list[Json], right_readings: list[Json]) -> list[tuple[Json, Json]] | None:
    """Pair equivalent readings. Return None if an unpaired one is accepted or has high confidence."""
    pairs, unpaired, right_readings = [], [], list(right_readings)
    for left in left_readings:
        if match := next((right for right in right_readings if is_equivalent(left, right)), None):
            right_readings.remove(match)
            pairs.append((left, match))
        else:
            unpaired.append(left)
    return (
        None
        if any(
            reading["accepted"] or reading["confidence"] >= MIN_STABLE_CONFIDENCE
            for reading in unpaired + right_readings
        )
        else pairs
    )


def _format_outcomes(readings: list[Json]) -> list[str]:
    return [f"{reading['text'] or reading['reason']} {reading['confidence']:.3f}" for reading in readings]


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(dest="step", required=True)
    for step, paths in {"draw": "images", "record": "images out", "compare": "first second"}.items():
        arguments = subparsers.add_parser(step)
        for path in paths.split():
            arguments.add_argument(path, type=Path, help=f"the {path} path of the {step} step")
    options = parser.parse_args()
    if options.step == "draw":
        write_images(options.images)
    elif options.step == "record":
        options.out.write_text(json.dumps(record_readings(options.images), indent=1))
    elif not compare_records(json.loads(options.first.read_text()), json.loads(options.second.read_text())):
        sys.exit(1)


if __name__ == "__main__":
    main()
