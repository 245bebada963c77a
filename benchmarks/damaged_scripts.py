"""Damaged Kannada and Arabic numbers: `python benchmarks/damaged_scripts.py DATA`.

The scenes are the handwritten ones of hard_numbers.py, in each script's test digits. Each is read with and
without the verifier.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
from timing import print_table

import tinysight
from tinysight.datasets import Sample
from tinysight.model import open_model
from tinysight_training.bundled.datasets import load_collection, load_madbase

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.number_scenes import Scene, generate_scene

SCENE_COUNT = 100
KINDS = (
    *("six-digits", "raised-cents", "fraction", "stamp", "finger", "glare"),
    *("cancelled-number", "cancelled-digit", "postmark", "cut-roi", "mirrored"),
    *("faded-digit", "shadow", "squared-paper", "truncated-crop", "small-point", "sideways"),
)


def format_counts(reader: tinysight.Reader, scenes: Sequence[Scene], to_ascii: dict[int, str]) -> str:
    """Return the accepted readings that are correct, and those that are wrong."""
    outcomes = [
        replace(
            scene, allowed_texts=frozenset(text.translate(to_ascii) for text in scene.allowed_texts)
        ).allows(reading.text.translate(to_ascii))
        for scene in scenes
        if (reading := reader.read(scene.image, **scene.options)).text
    ]
    return f"{outcomes.count(True)}; {outcomes.count(False)}"


def measure_model(name: str, samples: Sequence[Sample]) -> Iterator[list[str]]:
    glyphs, to_ascii = defaultdict(list), {}
    for sample in samples:
        glyphs[str(int(sample.label))].append(sample.grey())
        to_ascii[ord(sample.label)] = str(int(sample.label))
    if name == "arabic-number":  # The scenes cannot draw a digit as a dot, so a seven replaces each zero.
        glyphs["0"], to_ascii[ord("0")] = glyphs["7"], "7"
    model = open_model(name, device="cpu")
    readers = tinysight.Reader([replace(model, verifier=None)]), tinysight.Reader([model])
    for kind in KINDS:
        scenes = [
            generate_scene(kind, seed, is_frame=seed % 2 == 1, glyphs=glyphs) for seed in range(SCENE_COUNT)
        ]
        yield [f"`{name}`", kind, *(format_counts(reader, scenes, to_ascii) for reader in readers)]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    root = Path(sys.argv[1])
    rows = [
        *measure_model("kannada-number", load_collection(root, "kannada-mnist", "test")),
        *measure_model("arabic-number", load_madbase(root, "test")),
    ]
    print_table(["model", f"{SCENE_COUNT} scenes", "correct; wrong, without the verifier", "with it"], rows)
