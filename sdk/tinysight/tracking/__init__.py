"""Turns a stream of frames into one reading for each item that passes.

`detections` finds the items in one frame, and `appearance` compares them between frames. A `track` follows
one item, `voting` aggregates its readings, and `item_tracker` starts and ends tracks. Of its subclasses,
`frame_item_tracker` reads every frame, and `mail_tracker` only the best views of the pieces that
`piece_contours` finds. `double_feed` detects overlapping sheets, `conveyor` re-identifies sheets that return,
and `unknown_objects` reports objects that have no track. `face_tracker` tracks faces by embedding instead.
`tracker` selects a tracker, and `interfaces` holds what they share.
"""

from tinysight.tracking.interfaces import Item
from tinysight.tracking.tracker import Tracker

__all__ = ["Item", "Tracker"]
