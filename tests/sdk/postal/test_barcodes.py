"""Barcodes are told from text."""

import cv2
import numpy as np
import pytest

from tinysight.detection.text_lines.detector import detect_text_lines
from tinysight.postal.barcodes import remove_barcodes


@pytest.mark.parametrize("blur_size", [(3, 3), (1, 7)], ids=["sharp", "vertical motion blur"])
def test_only_the_barcode_is_removed(blur_size):
    image, rng = np.full((400, 800), 230, np.uint8), np.random.default_rng(0)
    for index, text in enumerate(["Bill Miller", "111 Hill Street", "Illinois 61111"]):
        cv2.putText(image, text, (100, 100 + 45 * index), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 20, 2)
    for x in range(100, 550, 7):
        image[rng.choice([220, 228]) : rng.choice([236, 244]), x : x + 3] = 20
    image = cv2.blur(image, blur_size)
    lines = detect_text_lines(image)
    text_lines = [line for line in lines if line.center[1] < 210]
    assert len(lines) > len(text_lines) == 3
    assert remove_barcodes(lines, image) == text_lines
