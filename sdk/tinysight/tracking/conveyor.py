"""Re-identifies the sheets that a reversing conveyor brings back into view, so that each is reported once.

A conveyor preserves order: the last sheet to leave by one side of the frame is the first to return by it.
Appearance can only veto such a match, so a new sheet with the same text is still a new item.

A sheet that leaves downstream is reported at once, and not again if it returns. One that backs out upstream
is reported when it has returned and left downstream; or else after `RETURN_TIMEOUT_FRAMES`, when another
sheet passes, or at `flush`. One that wobbles or changes size is hand-held, and is reported on every pass.

A conveyor is confirmed once a sheet has crossed the frame, or moved in a straight line wholly in view. Until
then, a sheet that backs out is reported at once, or after `_UNCONFIRMED_RETURN_TIMEOUT_FRAMES` if it was
refused and only partly seen.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from tinysight.decoding.decision import Evidence, add_evidence, has_reason_of
from tinysight.tracking.appearance import AppearanceTemplate
from tinysight.tracking.interfaces import Item
from tinysight.tracking.track import OVERALL_KEYFRAME, Track
from tinysight.tracking.voting import MAX_MISSED_FRAMES

RETURN_TIMEOUT_FRAMES = 900
"""How long the report of a sheet that a conveyor took back upstream is deferred."""

_UNCONFIRMED_RETURN_TIMEOUT_FRAMES = 45  # For a refused sheet, before any conveyor motion has been seen.
_MAX_DEPARTURES = 32
_MIN_TEMPLATE_SIMILARITY = 0.4


@dataclass(eq=False)
class _Departure:
    """A sheet that is out of view.

    Attributes:
        origin_side: The `Track.entry_side` of its first pass.
        exit_side: The `Track.exit_side` of its latest pass.
        last_frame: The index of the last frame of that pass.
        text: Its accepted text, if any.
        template: Its appearance, if it was wholly in view.
        visible_area: The largest area of it that was in view, in pixels.
        deferred_item: Its item, or None once that has been reported.
        deadline: The frame index at which `deferred_item` is reported even if the sheet has not returned.
    """

    origin_side: int | None
    exit_side: int | None
    last_frame: int
    text: str | None
    template: AppearanceTemplate | None
    visible_area: float
    deferred_item: Item | None
    deadline: int = 0

    def precedes(self, track: Track) -> bool:
        """Return whether `track` entered later, by the side at which this sheet left."""
        return self.exit_side == track.entry_side and self.last_frame < track.first_frame

    def conflicts_with(self, other: _Departure) -> bool:
        """Return whether the two differ by more than a misread character or blur can explain."""
        if self.text and other.text:
            blocks = SequenceMatcher(None, self.text, other.text).get_matching_blocks()
            common_count = sum(block.size for block in blocks)
            if self.text == other.text or max(len(self.text), len(other.text), 3) - common_count > 1:
                return self.text != other.text
        if self.template and other.template:
            similarity, _ = self.template.estimate_shift(other.template, np.zeros(2), np.zeros(2))
            return similarity < _MIN_TEMPLATE_SIMILARITY
        return False

    def merge_earlier_pass(self, earlier: _Departure) -> None:
        """Combine this pass with an `earlier` one of the same sheet. A reported sheet stays reported."""
        first, second = earlier.deferred_item, self.deferred_item
        if first and second:
            item = second if self.visible_area >= 0.95 * earlier.visible_area else first
            reading = item.reading
            if self.text and earlier.text and self.text != earlier.text:
                reading = add_evidence(reading, Evidence.CONFLICTING_READINGS)
            if any(has_reason_of(other.reading, Evidence.OVERLAPPING_SHEETS) for other in (first, second)):
                reading = add_evidence(reading, Evidence.OVERLAPPING_SHEETS)
            first = replace(
                first,
                reading=reading,
                frame=item.frame,
                last_frame=second.last_frame,
                last_time=second.last_time,
            )
        self.deferred_item, self.origin_side = first, earlier.origin_side
        self.text, self.template = self.text or earlier.text, self.template or earlier.template
        self.visible_area = max(self.visible_area, earlier.visible_area)


class Conveyor:
    """Turns passes through the frame into items, and remembers the latest `_MAX_DEPARTURES` sheets."""

    def __init__(self) -> None:
        self._departures: list[_Departure] = []
        self._is_confirmed = False
        self._downstream_side: int | None = None

    def add_pass(self, track: Track, item: Item | None, active_tracks: Sequence[Track]) -> list[Item]:
        """Record an ended `track` and its `item`, and return the items to report now."""
        if self._is_remnant(track) and not (item and item.reading.accepted):
            return []
        is_rigid = track.is_motion_rigid()
        if not track.has_sheet or is_rigid is False:  # Hand-held: each presentation is an item.
            self._is_confirmed &= is_rigid is not False
            return [item] if item else []
        entry_side, exit_side = track.entry_side, track.exit_side
        has_crossed = entry_side is not None and exit_side == (entry_side + 2) % 4
        self._is_confirmed = (
            self._is_confirmed
            or has_crossed
            or any(other.is_motion_rigid() for other in (track, *active_tracks))
        )
        detection = track.keyframes[OVERALL_KEYFRAME].detection
        template = None if detection.border_contacts.any() else detection.template
        text = item.reading.text if item else None
        departure = _Departure(entry_side, exit_side, track.last_frame, text, template, track.max_area, item)
        items = []
        for earlier in self._list_candidates(track, active_tracks):
            self._departures.remove(earlier)
            if not departure.conflicts_with(earlier):
                departure.merge_earlier_pass(earlier)
                break
            if earlier.deferred_item:  # It was taken off the conveyor.
                items.append(earlier.deferred_item)
        else:
            if item is None:
                return items
        if departure.deferred_item and has_crossed and departure.origin_side == entry_side:
            self._downstream_side = exit_side
        is_upstream = exit_side == departure.origin_side and exit_side not in (None, self._downstream_side)
        if is_upstream and self._is_confirmed:
            departure.deadline = track.last_frame + RETURN_TIMEOUT_FRAMES
        elif is_upstream and not text and not template:
            departure.deadline = track.last_frame + _UNCONFIRMED_RETURN_TIMEOUT_FRAMES
        elif departure.deferred_item:
            items.append(departure.deferred_item)
            departure.deferred_item = None
        if exit_side is not None:
            self._departures.append(departure)
        if len(self._departures) > _MAX_DEPARTURES and (evicted := self._departures.pop(0).deferred_item):
            items.append(evicted)
        return items

    def release_items(self, frame_index: float, active_tracks: Sequence[Track]) -> list[Item]:
        """Return the deferred items whose deadline is at or before `frame_index`, in order of arrival."""
        items = []
        for departure in self._departures:
            may_have_returned = any(departure.precedes(track) for track in active_tracks)
            if departure.deferred_item and departure.deadline <= frame_index and not may_have_returned:
                items.append(departure.deferred_item)
                departure.deferred_item = None
        return sorted(items, key=lambda item: item.first_frame)

    def _is_remnant(self, track: Track) -> bool:
        """Return whether `track` is the last strip of a departing sheet, too narrow to have a contour."""
        return not track.has_sheet and any(
            departure.last_frame < track.first_frame
            and track.last_frame <= departure.last_frame + MAX_MISSED_FRAMES
            for departure in self._departures
        )

    def _list_candidates(self, track: Track, active_tracks: Sequence[Track]) -> list[_Departure]:
        """Return the sheets that `track` may be, most likely first."""
        candidates = [
            departure
            for departure in reversed(self._departures)
            if departure.precedes(track) and (self._is_confirmed or departure.deferred_item)
        ]
        # Each sheet that returned before this one and is still in view accounts for one departure.
        for other in active_tracks:
            if other.entry_side == track.entry_side and other.first_frame < track.first_frame:
                earlier = [departure for departure in candidates if departure.last_frame < other.first_frame]
                if earlier:
                    candidates.remove(earlier[0])
        return candidates
