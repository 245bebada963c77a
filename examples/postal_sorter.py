"""Sort letters by PIN code: each gets a bin and a line in the log, and each refused one an image.

python examples/postal_sorter.py
python examples/postal_sorter.py --source rtsp://camera/belt --directory pincodes.csv --out shift

The directory has the columns of the Department of Posts' All India Pincode Directory. The bin is the code's
one district (KARNATAKA/BENGALURU URBAN), else its one state, else its prefix (PIN 560), or "refused".

Each letter is a JSON line on standard output and in log.jsonl under --out, with the fields:
  pincode, bin, districts, states, confidence, reason, model_id   the result
  picture                        a refused letter's best frame, in refused/; never deleted
  time, first_time, last_time    the UTC times of logging, and of the first and last frames
  item, first_frame, recording   the item's ID, its first frame's index, and a video file's content hash

The image is synced before its line, and the line before it is printed. A kill loses only unreported letters;
Ctrl-C and SIGTERM lose none. A restart removes any partial line and appends. On a video file it skips the
logged letters; use another --out to sort them again.
"""

from __future__ import annotations

import hashlib
import secrets
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import cv2
import jsonl_log
from app_support import MODEL_HELP, SOURCE_HELP, FrameStream, print_status, run_main
from envelopes import generate_belt_frames
from pin_directory import Destination, read_directory, resolve_destination

import tinysight
from tinysight.io.atomic import write_atomically
from tinysight.postal.directory import Directory
from tinysight.tracking import Item, Tracker

REFUSED = "refused"
TEXT_MODEL = "latin-text"
DEMO_DIRECTORY = b"""pincode,district,state
560037,BENGALURU URBAN,KARNATAKA
400053,MUMBAI SUBURBAN,MAHARASHTRA
682024,ERNAKULAM,KERALA
110003,NEW DELHI,DELHI
110003,SOUTH,DELHI
"""
# The second is upside down, the fourth is not listed and the fifth has no code.
DEMO_CODES = ("560037", "400053", "110003", "735204", None, "682024")


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--source", help=f"{SOURCE_HELP}; default: a synthetic video")
    parser.add_argument(
        "--directory", type=Path, metavar="CSV", help="with columns pincode, district and state"
    )
    parser.add_argument("--model", default=TEXT_MODEL, help=MODEL_HELP)
    parser.add_argument(
        "--out", type=Path, default=Path("sorted-mail"), metavar="DIR", help="default: %(default)s"
    )
    options = parser.parse_args()
    if options.source is not None and options.directory is None:
        parser.error("--source needs --directory: the built-in one lists only the synthetic video's codes.")
    return options


def format_timestamp(timestamp: float) -> str:
    """Format a Unix time as ISO 8601 in UTC."""
    return datetime.fromtimestamp(timestamp, timezone.utc).isoformat(timespec="milliseconds")


def create_sorter(model: str, directory: Directory) -> tinysight.AddressReader:
    """Number models alone cannot tell the destination from the sender, so the text model precedes them."""
    with tinysight.load(model, device="cpu") as reader:
        reads_text = "A" in reader.labels
    return tinysight.AddressReader("IN", directory, model=model if reads_text else f"{TEXT_MODEL}+{model}")


def compute_recording_id(source: str | None) -> str | None:
    """Return the content hash of a video file, or None if `source` is not a regular file."""
    if source is None or not Path(source).is_file():
        return None
    digest = hashlib.sha256()
    with Path(source).open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()[:16]


def sort_item(item: Item, directory: Directory, output_directory: Path) -> dict[str, Any]:
    """Return the log record of `item`. A refused item's frame is saved before the record refers to it."""
    reading, now = item.reading, datetime.now(timezone.utc)
    image_name = None
    if reading.digits:
        destination = resolve_destination(reading.digits, directory[reading.digits])
    else:
        destination = Destination(REFUSED, [], [])
        # The random suffix prevents name collisions on a device whose clock resets at every boot.
        image_name = f"{REFUSED}/{now:%Y%m%d-%H%M%S}-{secrets.token_hex(6)}.jpg"
        with write_atomically(output_directory / image_name) as temporary_path:
            temporary_path.write_bytes(cv2.imencode(".jpg", item.frame)[1].tobytes())
    return {
        "time": now.isoformat(timespec="milliseconds"),
        "pincode": reading.digits,
        **destination._asdict(),
        "confidence": round(reading.confidence, 4),
        "reason": reading.reason,
        "picture": image_name,
        "item": item.id,
        "first_time": format_timestamp(item.first_time),
        "last_time": format_timestamp(item.last_time),
        "first_frame": item.first_frame,
        "model_id": reading.model_id,
    }


def main() -> None:
    options = parse_arguments()
    csv_content = options.directory.read_bytes() if options.directory else DEMO_DIRECTORY
    directory = read_directory(csv_content, str(options.directory))
    sorter = create_sorter(options.model, directory)
    if options.source is None:
        print_status("Sorting a synthetic video of envelopes. For real mail, give --source and --directory.")
        stream = FrameStream(generate_belt_frames(DEMO_CODES, upside_down={1}))
    else:
        stream = FrameStream(tinysight.Camera(options.source))
    (options.out / REFUSED).mkdir(parents=True, exist_ok=True)
    log_path = options.out / "log.jsonl"
    if partial_line := jsonl_log.repair_log(log_path):
        print_status(f"Removed a partial line from {log_path}: {partial_line!r:.300}")
    # A recording is tracked from its start again, so a piece has the same first frame in every run.
    recording_id = compute_recording_id(options.source)
    records = jsonl_log.iter_records(log_path) if recording_id else ()
    logged_frames = Counter(
        record["first_frame"] for record in records if record.get("recording") == recording_id
    )
    if logged_frames:
        print_status(
            f"Skipping the {logged_frames.total()} letters of {options.source} that {log_path} has already."
        )
    bin_counts: Counter[str] = Counter()
    for item in Tracker(sorter).track(stream):
        if logged_frames[item.first_frame]:
            logged_frames[item.first_frame] -= 1
            continue
        record = {**sort_item(item, directory, options.out), "recording": recording_id}
        print(jsonl_log.append_record(log_path, record))
        bin_counts[record["bin"]] += 1
    print_status(
        f"{bin_counts.total()} letters, {bin_counts[REFUSED]} of them refused, "
        f"at {stream.fps:.1f} frames per second on "
        f"{sorter.device}. The log is {log_path}."
    )


if __name__ == "__main__":
    run_main(main)
