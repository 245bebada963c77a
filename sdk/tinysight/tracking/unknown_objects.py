"""Reports an object that a photo model refuses as unknown, where that can be told from the empty scene."""

from __future__ import annotations

from dataclasses import replace

from tinysight.core.results import Reading
from tinysight.decoding.decision import Evidence, has_reason_of
from tinysight.tracking.interfaces import FrameGetter, Item
from tinysight.tracking.voting import MAX_MISSED_FRAMES


class UnknownObjectTracker:
    """Finds runs of unknown frames between runs of blank ones.

    An empty scene may itself read as unknown, so a run counts only if the scene is blank before and after it.
    Each of the three runs must be longer than `MAX_MISSED_FRAMES`.
    """

    def __init__(self) -> None:
        self._item: Item | None = None
        self._blank_count = self._unknown_count = 0
        self._follows_blank_scene = False

    def update(
        self, reading: Reading, frame_index: int, timestamp: float, get_frame: FrameGetter
    ) -> list[Item]:
        """Process the `reading` of the next frame, and return the item that has ended, if any."""
        if has_reason_of(reading, Evidence.NO_DETECTION):
            self._blank_count += 1
            if self._blank_count <= MAX_MISSED_FRAMES:
                return []
            items = [self._item] if self._item and self._unknown_count > MAX_MISSED_FRAMES else []
            self._item, self._unknown_count, self._follows_blank_scene = None, 0, True
            return items
        self._blank_count = 0
        if not has_reason_of(reading, Evidence.OUT_OF_DISTRIBUTION):  # The object has a track of its own.
            self._item, self._follows_blank_scene = None, False
        elif self._follows_blank_scene:
            self._unknown_count += 1
            item = self._item or Item(reading, get_frame(), frame_index, frame_index, first_time=timestamp)
            # Frames 1, 2, 4, 8... replace the view, so that it is not one of the object entering.
            if self._unknown_count & (self._unknown_count - 1) == 0:
                item = replace(item, reading=reading, frame=get_frame())
            self._item = replace(item, last_frame=frame_index, last_time=timestamp)
        return []
