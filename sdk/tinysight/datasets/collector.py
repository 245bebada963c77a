"""`SampleCollector`: saves refused items, and a sample of accepted ones, as a dataset for review."""

from __future__ import annotations

import json
import logging
import math
import os
import random
import re
import threading
from collections.abc import Collection
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from tinysight.core.results import Box, Reading
from tinysight.core.types import ImageArray
from tinysight.datasets.review_batch import EVICTION_PREFIX, ReviewBatch, encode_sample, restore_batch
from tinysight.datasets.review_rows import COLUMNS, build_review_row
from tinysight.errors import ImageError, OptionError
from tinysight.images import ChannelOrder, ImageLike, to_bgr
from tinysight.io.paths import is_missing_or_empty

_logger = logging.getLogger(__name__)

# Of the box's shorter side. A tighter crop would read as cut off.
_MARGIN_FRACTION = 0.4
# A batch holds at most this fraction of each limit.
_BATCH_FRACTION = 0.1
# The order is a counter's, because a board's clock may reset at every boot.
_BATCH_NAME = re.compile(r"batch-(\d{4,})-\d{8}")


class SampleCollector:
    """Saves crops in batches, each with a labels.csv. `open_dataset` loads only the rows that are filled in.

    It is thread-safe. Use one collector for each directory.

    A sample is an upright crop of the reading's box, or else the whole image. A batch has the directory
    `images`, and holds at most a tenth of each limit. A user fills in `text`, or `confirmed` with yes (y, x,
    1) or no. The columns `prediction`, `confidence`, `reason`, `box` and `candidates` hold the reading;
    `time` is in UTC, `id` is the `item_id` of `add`, and `model_id` identifies the model.

    Args:
        directory: A new or empty directory, or one that a collector has written.
        accepted_fraction: The probability that an accepted reading is saved. Every refused one is.
        max_samples: The limit on the number of images. The oldest batch that nobody has edited is evicted.
        max_megabytes: The limit on the size of the images and their rows.

    Attributes:
        error: Why the latest sample had no room, or None.

    Raises:
        OptionError: An argument is out of range, or `directory` holds other files.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        accepted_fraction: float = 0.02,
        max_samples: int = 5000,
        max_megabytes: float = 500,
    ) -> None:
        if not (isinstance(accepted_fraction, int | float) and 0 <= accepted_fraction <= 1):
            raise OptionError(f"accepted_fraction must be from 0 to 1; got {accepted_fraction!r}.")
        if not (isinstance(max_samples, int) and max_samples >= 1):
            raise OptionError(f"max_samples must be an integer of at least 1; got {max_samples!r}.")
        if not (isinstance(max_megabytes, int | float) and 0 < max_megabytes < math.inf):
            raise OptionError(f"max_megabytes must be a finite number above 0; got {max_megabytes!r}.")
        self.directory = Path(directory).absolute()
        marker_path = self.directory / ".tinysight-review"
        if not (marker_path.exists() or is_missing_or_empty(self.directory) or self._list_batches()):
            raise OptionError(f"{directory} holds other files. Pass a new or empty directory.")
        self.directory.mkdir(parents=True, exist_ok=True)
        marker_path.touch()
        for hidden_directory in self.directory.glob(f"{EVICTION_PREFIX}*"):  # Left by a kill.
            restore_batch(hidden_directory)
        self.error: str | None = None
        self._accepted_fraction, self._max_samples = accepted_fraction, max_samples
        self._max_bytes = 1e6 * max_megabytes
        self._batches: dict[Path, ReviewBatch] = {}  # Oldest first.
        self._last_batch_number = 0
        self._lock = threading.Lock()
        self._random = random.Random()

    def add(
        self, image: ImageLike, reading: Reading, *, item_id: object = "", color: ChannelOrder = "bgr"
    ) -> Path | None:
        """Save the crop of a refused reading, or with probability `accepted_fraction` of an accepted one.

        Args:
            image: The whole image that was read, such as a tracked item's `frame`.
            reading: Its reading.
            item_id: The value of the row's `id`, which links it to the caller's records.
            color: The channel order of an array.

        Returns:
            The crop's path; None if it was not sampled, or if nothing can be evicted to make room for it.

        Raises:
            ImageError: `image` cannot be decoded, or does not contain the reading's box.
            OSError: The directory cannot be written.
        """
        if reading.accepted and self._random.random() >= self._accepted_fraction:
            return None
        time = datetime.now(timezone.utc)
        row = build_review_row(reading, time.isoformat(timespec="seconds"), str(item_id))
        png = encode_sample(crop_reading(to_bgr(image, color), reading.box), row)
        # An upper bound, which covers a new table's header, and the row's file name and quotes.
        byte_count = len(png) + len(json.dumps([COLUMNS, row]))
        with self._lock:
            self._sync_batches()
            if self._evict_batches(byte_count):
                self.error = None
                return self._select_batch(byte_count, time).add(png)
            if not self.error:
                self.error = (
                    f"{self.directory} is full, and no batch can be evicted. Move the labeled batches "
                    "elsewhere, close editors, or raise max_samples or max_megabytes."
                )
                _logger.warning("%s", self.error)
            return None

    def sync(self) -> None:
        """Restore the rows that a save from a stale copy of a table has dropped. `add` does this too."""
        with self._lock:
            self._sync_batches()

    def _list_batches(self) -> list[tuple[int, Path]]:
        """Return each batch's number and directory, oldest first."""
        matches = ((_BATCH_NAME.fullmatch(path.name), path) for path in self.directory.glob("batch-*"))
        return sorted(
            (int(match[1]), path)
            for match, path in matches
            if match and not path.is_symlink() and path.is_dir()
        )

    def _sync_batches(self) -> None:
        entries = self._list_batches()
        self._batches = {path: self._batches.get(path) or ReviewBatch(path) for _, path in entries}
        self._last_batch_number = max([self._last_batch_number, *(number for number, _ in entries)])
        for batch in self._batches.values():
            batch.sync()

    def _has_capacity(self, batches: Collection[ReviewBatch], byte_count: int, fraction: float = 1) -> bool:
        """Return whether `batches` and a new sample of `byte_count` are within `fraction` of each limit."""
        return (
            sum(batch.image_count for batch in batches) < fraction * self._max_samples
            and sum(batch.byte_count for batch in batches) + byte_count <= fraction * self._max_bytes
        )

    def _evict_batches(self, byte_count: int) -> bool:
        """Make room for a sample of `byte_count`, and return whether there is room."""
        if byte_count > self._max_bytes:
            return False
        for path, batch in list(self._batches.items()):
            if self._has_capacity(self._batches.values(), byte_count):
                return True
            if batch.evict():
                del self._batches[path]
        return self._has_capacity(self._batches.values(), byte_count)

    def _select_batch(self, byte_count: int, time: datetime) -> ReviewBatch:
        """Return the newest batch, or a new one if that is full."""
        batch = next(reversed(self._batches.values()), None)
        if batch is None or not self._has_capacity([batch], byte_count, _BATCH_FRACTION):
            self._last_batch_number += 1
            path = self.directory / f"batch-{self._last_batch_number:04}-{time:%Y%m%d}"
            batch = self._batches[path] = ReviewBatch.create(path)
        return batch


def crop_reading(image: ImageArray, box: Box | None) -> ImageArray:
    """Return a copy of `box` and its margin, turned upright by right angles; without a box, all of `image`.

    Raises:
        ImageError: `box` lies outside `image`.
    """
    if box is None:
        return image.copy()
    margin = round(_MARGIN_FRACTION * min(box.width, box.height))
    left, top = max(0, box.x - margin), max(0, box.y - margin)
    crop = image[top : box.y + box.height + margin, left : box.x + box.width + margin]
    if not crop.size:
        raise ImageError(f"{box} lies outside the image of {image.shape[1]} x {image.shape[0]} pixels.")
    return np.rot90(crop, -round(box.angle / 90)).copy()
