"""A `Tracker` whose reader can be replaced while items are in view."""

from __future__ import annotations

from typing import Any

from tinysight.core.results import Reading
from tinysight.core.types import ImageArray, Roi
from tinysight.tracking import Item, Tracker
from tinysight.tracking.voting import MAX_MISSED_FRAMES

# Where the view is never empty, the item in view is read partly by each model.
_MAX_SWITCH_DELAY_SECONDS = 2.0


class _ReaderProxy:
    """Forwards to `target`. The tracker retains its tracks and its memory of the belt when that changes."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


class ReloadingTracker:
    """Tracks one camera's items. It changes the reader between two items if it can.

    Tracks survive the change, unless the new reader takes another kind of input.
    """

    def __init__(self, reader: Any, roi: Roi | None) -> None:
        self._roi = roi
        self._proxy: Any = _ReaderProxy(reader)
        self._tracker = Tracker(self._proxy, roi=roi)
        self._empty_frame_count = MAX_MISSED_FRAMES + 1
        self._switch_deadline: float | None = None

    @property
    def in_view(self) -> list[Reading] | None:
        """The latest frame's readings; None for mail, where asking for them would read every frame."""
        return None if getattr(self._proxy, "reads_mail", False) else list(self._tracker.in_view)

    def update(self, reader: Any, frame: ImageArray, timestamp: float) -> list[Item]:
        """As `Tracker.update`. `reader` is the newest reader."""
        items = [] if reader is self._proxy.target else self._switch_reader(reader, timestamp)
        items += self._tracker.update(frame, timestamp=timestamp)
        self._empty_frame_count = 0 if self.in_view else self._empty_frame_count + 1
        return items

    def flush(self) -> list[Item]:
        """As `Tracker.flush`."""
        return self._tracker.flush()

    def _switch_reader(self, reader: Any, timestamp: float) -> list[Item]:
        self._switch_deadline = self._switch_deadline or timestamp + _MAX_SWITCH_DELAY_SECONDS
        if self._empty_frame_count <= MAX_MISSED_FRAMES and timestamp < self._switch_deadline:
            return []
        self._switch_deadline = None
        if _get_tracking_traits(reader) == _get_tracking_traits(self._proxy.target):
            self._proxy.target = reader
            return []
        items = self.flush()
        self._proxy = _ReaderProxy(reader)
        self._tracker = Tracker(self._proxy, roi=self._roi)
        return items


def _get_tracking_traits(reader: Any) -> object:
    """Return what a tracker derives from its reader when it is created."""
    card = reader.cards[0]
    preprocessor = card.preprocessing
    return (
        preprocessor.outputs_sequence,
        preprocessor.has_paper_background,
        preprocessor.is_color,
        preprocessor.has_stable_appearance and card.score_statistics,
    )
