"""Handwritten Luhn numbers, with and without a validator: `python benchmarks/validators.py DATA`.

The digits are from USPS's test split. A reading is wrong if it differs from what is written, so under the
validator, every accepted reading of a number with a wrong check digit is wrong.
"""

from __future__ import annotations

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

import cv2
from hard_numbers import load_glyphs
from timing import print_table

import tinysight
from tinysight.constraints import Validator

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.number_scenes import generate_number_scene

LENGTHS = (8, 12, 16)
LUHN = Validator("luhn")


def sample_code(rng: random.Random, length: int, is_valid: bool) -> str:
    payload = "".join(rng.choices("0123456789", k=length - 1))
    return rng.choice(
        [payload + digit for digit in "0123456789" if LUHN.matches(payload + digit) == is_valid]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="the directory of collections")
    parser.add_argument("--count", type=int, default=900, help="valid numbers, and as many invalid ones")
    parser.add_argument(
        "--model", default="latin-number", help="a bundled name or a model file; default: %(default)s"
    )
    options = parser.parse_args()
    cv2.setNumThreads(1)
    glyphs = load_glyphs(options.data_directory / "usps/test.npz")
    readers = {name: tinysight.load(options.model, device="cpu", validator=name) for name in (None, "luhn")}
    rng = random.Random(0)
    rows = []
    for is_valid in (True, False):
        counts: dict[tuple[str | None, bool], Counter[str]] = {
            (name, has_pattern): Counter() for has_pattern in (False, True) for name in readers
        }
        for index in range(options.count):
            code = sample_code(rng, LENGTHS[index % len(LENGTHS)], is_valid)
            image = generate_number_scene(code, code, glyphs=glyphs).image
            for (name, has_pattern), counter in counts.items():
                reading = readers[name].read(image, pattern=rf"\d{{{len(code)}}}" if has_pattern else None)
                if reading.text is not None:
                    counter["correct" if reading.text.replace(" ", "") == code else "wrong"] += 1
        for (name, has_pattern), counter in counts.items():
            labels = ["valid" if is_valid else "wrong", name or "none", "length" if has_pattern else "none"]
            rows.append([*labels, str(counter["correct"]), str(counter["wrong"])])
    print_table(["check digit", "validator", "pattern", "correct and accepted", "wrong and accepted"], rows)


if __name__ == "__main__":
    main()
