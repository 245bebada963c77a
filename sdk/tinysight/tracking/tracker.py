"""`Tracker`: passes frames to the tracking backend that suits the model."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import cast

from tinysight.constraints import Constraint
from tinysight.core.results import Reading
from tinysight.core.types import Roi
from tinysight.errors import OptionError
from tinysight.images import ChannelOrder, ImageLike, is_image_sequence
from tinysight.tracking.frame_item_tracker import FrameItemTracker
from tinysight.tracking.interfaces import FrameReader, Item, MailReader, TrackerBackend, TrackerOptions


class Tracker:
    """Like `Reader.track`, with each item's best frame and each frame's readings. Use one for each stream.

    Args:
        reader: A `Reader`, an `AddressReader`, or another implementation of `FrameReader`.
        roi: The region (x, y, width, height) of each frame to read.
        pattern: A regular expression that replaces the reader's.
        color: The channel order of arrays.

    Raises:
        OptionError: `pattern` is invalid, or is given with an `AddressReader`.
    """

    def __init__(
        self,
        reader: FrameReader | MailReader,
        *,
        roi: Roi | None = None,
        pattern: str | None = None,
        color: ChannelOrder = "bgr",
    ) -> None:
        Constraint(pattern)  # Validates the pattern now, not at the first frame.
        self._backend = _create_backend(reader, TrackerOptions(roi, pattern, color))
        self._reader, self._item_ids = reader, count(1)

    @property
    def in_view(self) -> list[Reading]:
        """The readings of the latest frame, for a live display."""
        return self._backend.in_view

    def track(self, frames: Iterable[ImageLike]) -> Iterator[Item]:
        """Lazily yield each item that passes in `frames`.

        Memory use is bounded. The items in view are yielded when the source ends, and if it fails, before
        its exception propagates.
        Timestamps are seconds from the start for a `Camera` on a recording, and otherwise as for `update`.

        Raises:
            OptionError: `frames` is a single image or a path.
        """
        if not is_image_sequence(frames):
            raise OptionError(
                f"frames must be an iterable of images; got one {type(frames).__name__}. "
                "For a video or a stream, pass Camera(source); for one image, use read."
            )
        return self._iter_items(frames)

    def update(self, image: ImageLike, *, timestamp: float | None = None) -> list[Item]:
        """Process the next frame, and return the items whose tracks have ended.

        Args:
            image: The frame.
            timestamp: Its capture time in seconds, on any clock. The default is `time.time()`.
        """
        return self._assign_ids(self._backend.update(image, time.time() if timestamp is None else timestamp))

    def flush(self) -> list[Item]:
        """End all active tracks, and return their items."""
        return self._assign_ids(self._backend.flush())

    def _assign_ids(self, items: list[Item]) -> list[Item]:
        return [
            replace(item, id=next(self._item_ids), reading=self._add_model_id(item.reading)) for item in items
        ]

    def _add_model_id(self, reading: Reading) -> Reading:
        """The result of a vote has none."""
        return replace(reading, model_id=reading.model_id or getattr(self._reader, "model_id", None))

    def _iter_items(self, frames: Iterable[ImageLike]) -> Iterator[Item]:
        recorded_fps = None if getattr(frames, "live", True) else getattr(frames, "fps", None)
        try:
            for index, image in enumerate(frames):
                yield from self.update(image, timestamp=index / recorded_fps if recorded_fps else None)
        except Exception:  # A frame source can raise anything.
            yield from self.flush()
            raise
        yield from self.flush()


def _create_backend(reader: FrameReader | MailReader, options: TrackerOptions) -> TrackerBackend:
    if getattr(reader, "reads_mail", False):
        if options.pattern is not None:
            raise OptionError(
                f"pattern={options.pattern!r} does not apply to mail: its country has the format."
            )
        from tinysight.tracking.mail_tracker import MailTracker

        return MailTracker(cast(MailReader, reader), options)
    reader, card = cast(FrameReader, reader), reader.cards[0]
    if card.preprocessing.has_stable_appearance and card.score_statistics:
        from tinysight.tracking.face_tracker import FaceTracker

        return FaceTracker(reader, options, card.score_statistics)
    return FrameItemTracker(reader, options)
