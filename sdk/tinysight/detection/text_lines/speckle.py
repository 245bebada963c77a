"""Recognize flecked and grainy surfaces, whose blobs would otherwise be read as hundreds of lines."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tinysight.core.types import FloatArray
from tinysight.detection.text_lines.components import MIN_GLYPH_HEIGHT, Components
from tinysight.detection.text_lines.glyphs import find_neighbors

_MIN_BLOB_COUNT = 100
_MAX_BLOB_TORTUOSITY = 2.6
# On pages of print and cursive, over a fifth of the components are more tortuous than a blob.
_MIN_BLOB_FRACTION, _MIN_SCATTERED_BLOB_FRACTION = 0.9, 0.6
# Over half of a page's components have a neighbor in their row, and under a quarter of a texture's do.
_MAX_SCATTERED_NEIGHBOR_FRACTION = 0.35
_MIN_CURVED_HEIGHT, _MIN_STRAIGHT_HEIGHT = 3.5, 5  # Of a glyph, in stroke widths.
_MIN_ISOLATED_HEIGHT = 2  # Of a glyph without a neighbor, relative to the texture's tall components.


def are_scattered(bounds: FloatArray) -> bool:
    """Return whether few of the boxes have a neighbor in their row, unlike the glyphs of a page."""
    return bool(_has_row_neighbor(bounds, 0.6).mean() < _MAX_SCATTERED_NEIGHBOR_FRACTION)


def remove_speckle(components: Components) -> Components | None:
    """Return the components that may be text, or None unless most of `components` are a texture's blobs."""
    if len(components.contours) < _MIN_BLOB_COUNT:
        return None
    bounds, is_blob = components.bounds, components.tortuosity < _MAX_BLOB_TORTUOSITY
    if is_blob.sum() < max(_MIN_BLOB_COUNT, _MIN_SCATTERED_BLOB_FRACTION * len(is_blob)) or not (
        is_blob.mean() >= _MIN_BLOB_FRACTION or are_scattered(bounds)
    ):
        return None
    height = bounds[3] - bounds[1]
    min_height = components.stroke_width * np.where(is_blob, _MIN_STRAIGHT_HEIGHT, _MIN_CURVED_HEIGHT)
    is_kept = height >= np.maximum(min_height, MIN_GLYPH_HEIGHT)
    is_tall = height > _MIN_ISOLATED_HEIGHT * max(np.percentile(height, 85), 1.25 * MIN_GLYPH_HEIGHT)
    is_kept[is_kept] = is_tall[is_kept] | _has_row_neighbor(bounds[:, is_kept], 0.75)
    # A blob beside a glyph may be a point, a dash or a bold 1.
    is_kept[find_neighbors(bounds, np.where(is_kept, 0.6 * height, -np.inf), 0)] = True
    return components.select(np.flatnonzero(is_kept))


def _has_row_neighbor(bounds: FloatArray, min_overlap: float) -> NDArray[np.bool_]:
    """Return which boxes have a close neighbor that shares `min_overlap` of the taller one's rows."""
    _, top, _, bottom = bounds
    pairs = find_neighbors(bounds, 1.2 * (bottom - top), 0)
    overlap = bottom[pairs].min(axis=0) - top[pairs].max(axis=0)
    is_aligned = overlap >= min_overlap * (bottom - top)[pairs].max(axis=0)
    return np.bincount(pairs[:, is_aligned].ravel(), minlength=len(top)) > 0
