"""A loss that silences a feature map outside the product, so that its average embeds the object alone."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from keras import KerasTensor, layers, ops

from tinysight.core.types import FloatArray, ImageArray

_LOSS_WEIGHT, _EPSILON = 3.0, 1e-6


def compute_background_cells(product_mask: ImageArray, grid_size: int) -> FloatArray:
    """Return 1 for each cell that has almost none of the product and 0 for the others, in row-major order."""
    coverage = cv2.resize(product_mask, (grid_size, grid_size), interpolation=cv2.INTER_AREA)
    return (coverage.ravel() < 0.05 * 255).astype(np.float32)


def append_cell_norms(outputs: KerasTensor, feature_map: KerasTensor) -> KerasTensor:
    """Return `outputs`, followed by the L2 norm of each cell of `feature_map`."""
    norms = ops.sqrt(ops.sum(ops.square(feature_map), axis=3) + _EPSILON)
    return layers.Concatenate()([outputs, layers.Reshape((-1,))(norms)])


def compute_background_loss(background_cells: Any, cell_norms: Any) -> Any:
    """Return a multiple of each example's fraction of activation in the background."""
    return _LOSS_WEIGHT * ops.sum(background_cells * cell_norms, axis=1) / ops.sum(cell_norms, axis=1)
