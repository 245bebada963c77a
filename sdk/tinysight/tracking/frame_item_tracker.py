"""Tracks sheets, glyphs and objects with a reader that reads every frame."""

from __future__ import annotations

from tinysight.core.results import Reading
from tinysight.core.types import ImageArray, Roi
from tinysight.decoding.decision import Evidence, has_reason_of
from tinysight.images import ImageLike
from tinysight.preprocessing import decode_image_for
from tinysight.tracking.detections import detect_items
from tinysight.tracking.interfaces import FrameReader, Item, TrackerOptions, create_frame_getter
from tinysight.tracking.item_tracker import ItemTracker
from tinysight.tracking.unknown_objects import UnknownObjectTracker


class FrameItemTracker(ItemTracker):
    """The `TrackerBackend` for a `Reader` of anything but faces."""

    def __init__(self, reader: FrameReader, options: TrackerOptions) -> None:
        super().__init__(reader, options)
        self._reader, self._unknown_objects = reader, UnknownObjectTracker()
        self.in_view: list[Reading] = []

    def update(self, image: ImageLike, timestamp: float) -> list[Item]:
        roi, pattern, color = self._options
        pixels = decode_image_for(self._preprocessor, image, color)
        if self._preprocessor.outputs_sequence:
            readings = self.in_view = self._reader.read_all(pixels, roi=roi, pattern=pattern)
        else:
            readings = [self._read_region(pixels, roi)]
            is_empty = has_reason_of(readings[0], Evidence.NO_DETECTION, Evidence.OUT_OF_DISTRIBUTION)
            self.in_view = [] if is_empty else readings
        has_paper_background = self._preprocessor.has_paper_background
        gray = self._extract_tracked_region(image, pixels)
        detections = detect_items(gray, self._create_instances(self.in_view), has_paper_background)
        get_frame = create_frame_getter(image, color)
        items = self._advance_tracks(detections, timestamp, get_frame)
        if not has_paper_background:
            items += self._unknown_objects.update(readings[0], self._frame_index, timestamp, get_frame)
        return items

    def flush(self) -> list[Item]:
        self._unknown_objects = UnknownObjectTracker()
        return super().flush()

    def _read_region(self, image: ImageArray, roi: Roi | None) -> Reading:
        return self._reader.read(image, roi=roi, pattern=self._options.pattern)
