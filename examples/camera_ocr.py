r"""Read the numbers that pass a camera: a JSON line for each item, and a live window if possible.

python examples/camera_ocr.py
python examples/camera_ocr.py --source belt.mp4 --pattern '\d{6}' --headless

A line has the keys of Reading.to_dict, and item, first_frame, last_frame, fps and device. The window needs
opencv-python in place of opencv-python-headless. The key q, Ctrl-C and SIGTERM report the items in view and
exit with status 0; a failed source exits with 2.
"""

from __future__ import annotations

import json
import subprocess
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator
from pathlib import Path

import cv2
from app_support import MODEL_HELP, SOURCE_HELP, FrameStream, print_status, run_main
from envelopes import generate_belt_frames

from tinysight import Camera, CameraError, load
from tinysight.annotate import annotate
from tinysight.core.types import ImageArray
from tinysight.tracking import Tracker

DEMO_CODES = ("560037", "400053", "400053", None, "682024")
WINDOW_NAME = "tinysight"


def parse_rotations(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--source", help=f"{SOURCE_HELP}; default: camera 0, or else a synthetic video")
    parser.add_argument("--model", default="latin-number", help=MODEL_HELP)
    parser.add_argument("--pattern", help=r"regular expression that the text must match, such as '\d{6}'")
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="a text or CSV file of allowed answers")
    parser.add_argument(
        "--rotations",
        type=parse_rotations,
        default=(0,),
        metavar="DEGREES",
        help="of 0, 90, 180 and 270, such as 0,180",
    )
    parser.add_argument("--max-error", type=float, metavar="RATE", help="such as 0.01; default: the model's")
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "gpu"),
        default="auto",
        help="auto selects a GPU only if it is faster",
    )
    parser.add_argument("--headless", action="store_true", help="open no window")
    return parser.parse_args()


def can_show_window() -> bool:
    """Probe for a GUI in a subprocess, since OpenCV's Qt build aborts without a display."""
    probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('probe')"]
    if subprocess.run(probe, capture_output=True).returncode == 0:
        return True
    print_status(
        "No window can be opened, so there are only JSON lines. A window needs a display, and: "
        "pip uninstall opencv-python-headless && pip install opencv-python"
    )
    return False


def display_frames(stream: FrameStream, tracker: Tracker, device: str, delay_ms: int) -> Iterator[ImageArray]:
    """Yield each frame, then display it annotated with the tracker's current readings."""
    cv2.namedWindow(WINDOW_NAME, cv2.WINDOW_NORMAL)
    cv2.resizeWindow(WINDOW_NAME, 960, 600)
    for frame in stream:
        yield frame
        cv2.imshow(WINDOW_NAME, annotate(frame, tracker.in_view))
        cv2.setWindowTitle(WINDOW_NAME, f"{stream.fps:.1f} frames per second on {device}. Press q to stop.")
        if cv2.waitKey(delay_ms) & 0xFF in b"qQ\x1b":
            stream.stop()
    cv2.destroyAllWindows()


def main() -> None:
    options = parse_arguments()
    reader = load(
        options.model,
        device=options.device,
        max_error=options.max_error,
        pattern=options.pattern,
        lexicon=options.lexicon,
        rotations=options.rotations,
    )
    has_window = not options.headless and can_show_window()
    camera = pattern = None
    try:
        camera = Camera(0 if options.source is None else options.source)
    except CameraError as error:
        if options.source is not None:
            raise
        print_status(f"{error}\nReading a synthetic video of envelopes instead.")
        if not (options.pattern or options.lexicon):
            pattern = r"\d{6}"  # These envelopes have house numbers too.
    stream, tracker = (
        FrameStream(camera or generate_belt_frames(DEMO_CODES)),
        Tracker(reader, pattern=pattern),
    )
    print_status(f"Reading on {reader.device}. Press Ctrl-C to stop.")
    # In a window, a recording plays at about its recorded frame rate.
    delay_ms = 1 if camera and camera.live else max(1, round(1000 / ((camera and camera.fps) or 15)))
    item_count = 0
    for item in tracker.track(
        display_frames(stream, tracker, reader.device, delay_ms) if has_window else stream
    ):
        item_count += 1
        frame_range = {"first_frame": item.first_frame, "last_frame": item.last_frame}
        performance = {"fps": round(stream.fps, 1), "device": reader.device}
        print(
            json.dumps(
                {"item": item_count, **item.reading.to_dict(), **frame_range, **performance},
                ensure_ascii=False,
            )
        )
    print_status(
        f"{item_count} items in {stream.frame_count} frames, "
        f"at {stream.fps:.1f} frames per second on {reader.device}."
    )


if __name__ == "__main__":
    run_main(main)
