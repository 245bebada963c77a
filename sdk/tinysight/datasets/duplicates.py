"""Exact and near-duplicate image detection, invariant to rescaling, recompression and brightness."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from tinysight.core.types import FloatArray, ImageArray
from tinysight.datasets.spooling import iter_slices

_THUMBNAIL_SIZE = 32
# In smaller images, the digit 1 by two writers correlates like a duplicate, so only exact matches count.
_MIN_PIXEL_COUNT = 64 * 48
_MIN_CORRELATION = 0.99
# In standard deviations. Correlation alone would match different objects on the same static background.
_MAX_PIXEL_DIFFERENCE = 0.5
_MAX_LOG_ASPECT_DIFFERENCE = 0.05
_HASH_TABLE_COUNT = 16
_HASH_BITS = 32
_NEIGHBOR_COUNT = 3
_CHUNK_SIZE = 4096

_IndexArray = NDArray[np.intp]


class DuplicateDetector:
    """Clusters duplicates. It stores 1 KB per distinct image, and compares each with a bounded number.

    Images with identical gray pixels are duplicates, as are rescaled or recompressed copies of at least
    `_MIN_PIXEL_COUNT` pixels with the same label. Each is compared with at most 96 others (`_NEIGHBOR_COUNT`
    on each side in each hash table), so near duplicates can be missed.
    """

    def __init__(self) -> None:
        self._id_by_digest: dict[bytes, int] = {}
        self._thumbnail_ids: list[int] = []
        self._thumbnails: list[ImageArray] = []
        self._log_aspect_ratios: list[float] = []
        self._labels: list[str] = []

    def add(self, gray: ImageArray, label: str) -> int:
        """Register an image.

        Args:
            gray: A C-contiguous grayscale image.
            label: Its label. Near duplicates must have equal labels.

        Returns:
            An image ID, shared only by pixel-identical images.
        """
        digest = hashlib.blake2b(gray.data, digest_size=16, salt=b"%d" % len(gray)).digest()
        if digest not in self._id_by_digest and gray.size >= _MIN_PIXEL_COUNT:
            thumbnail = cv2.resize(gray, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
            self._thumbnail_ids.append(len(self._id_by_digest))
            self._thumbnails.append(thumbnail.ravel())
            self._log_aspect_ratios.append(np.log(gray.shape[0] / gray.shape[1]))
            self._labels.append(label)
        return self._id_by_digest.setdefault(digest, len(self._id_by_digest))

    def compute_cluster_ids(self) -> list[int]:
        """Merge near duplicates with union-find.

        Returns:
            For each image ID, the lowest image ID in its cluster.
        """
        parents = list(range(len(self._id_by_digest)))

        def find_root(image_id: int) -> int:
            while parents[image_id] != image_id:
                parents[image_id] = parents[parents[image_id]]
                image_id = parents[image_id]
            return image_id

        for pair in self._iter_near_duplicates() if len(self._thumbnail_ids) > 1 else ():
            lower_root, higher_root = sorted(find_root(self._thumbnail_ids[index]) for index in pair)
            parents[higher_root] = lower_root
        return [find_root(image_id) for image_id in range(len(parents))]

    def _iter_near_duplicates(self) -> Iterator[tuple[int, int]]:
        """Yield the thumbnail indices of each near-duplicate pair."""
        thumbnails, aspects = np.array(self._thumbnails), np.array(self._log_aspect_ratios)
        labels = np.array(self._labels, object)
        descriptors = np.concatenate(
            [_compute_descriptors(thumbnails[chunk]) for chunk in iter_slices(len(thumbnails), _CHUNK_SIZE)]
        )
        left_indices, right_indices = _find_candidate_pairs(descriptors)
        for chunk in iter_slices(len(left_indices), _CHUNK_SIZE):
            left, right = left_indices[chunk], right_indices[chunk]
            # The descriptor distance is a cheap lower bound on the thumbnail distance.
            is_close = np.square(descriptors[left] - descriptors[right]).mean(1) <= 2 * (1 - _MIN_CORRELATION)
            is_close &= np.abs(aspects[left] - aspects[right]) <= _MAX_LOG_ASPECT_DIFFERENCE
            left, right = left[is_close], right[is_close]
            left_pixels, right_pixels = (
                _standardize_thumbnails(thumbnails[left]),
                _standardize_thumbnails(thumbnails[right]),
            )
            is_duplicate = (left_pixels * right_pixels).mean(1) >= _MIN_CORRELATION
            is_duplicate &= np.abs(left_pixels - right_pixels).max(1) <= _MAX_PIXEL_DIFFERENCE
            # A thumbnail does not resolve small text, which may be all that differs between two documents.
            is_duplicate &= labels[left] == labels[right]
            yield from zip(left[is_duplicate].tolist(), right[is_duplicate].tolist(), strict=True)


def _standardize_thumbnails(thumbnails: ImageArray) -> FloatArray:
    """Scale each flattened thumbnail to zero mean and unit variance."""
    values = thumbnails.astype(np.float32)
    values -= values.mean(1, keepdims=True)
    values /= values.std(1, keepdims=True) + 1e-3
    return values


def _compute_descriptors(thumbnails: ImageArray) -> FloatArray:
    """Average-pool the standardized thumbnails over 4x4 blocks."""
    block_count = _THUMBNAIL_SIZE // 4
    blocks = _standardize_thumbnails(thumbnails).reshape(len(thumbnails), block_count, 4, block_count, 4)
    descriptors: FloatArray = blocks.sum(2).sum(3).reshape(len(thumbnails), -1) / 16
    return descriptors


def _find_candidate_pairs(descriptors: FloatArray) -> tuple[_IndexArray, _IndexArray]:
    """Return the index pairs that are neighbors when sorted by any of several random-hyperplane hashes."""
    rng, image_count = np.random.default_rng(0), len(descriptors)
    centered, pair_codes = descriptors - descriptors.mean(0), []
    for _ in range(_HASH_TABLE_COUNT):
        bits = centered @ rng.standard_normal((centered.shape[1], _HASH_BITS), np.float32) > 0
        order = np.argsort(np.packbits(bits, axis=1).view(">u4")[:, 0], kind="stable")
        for offset in range(1, _NEIGHBOR_COUNT + 1):
            left, right = order[:-offset], order[offset:]
            lower, higher = np.minimum(left, right), np.maximum(left, right)
            pair_codes.append(lower.astype(np.int64) * image_count + higher)
    left_indices, right_indices = np.divmod(np.unique(np.concatenate(pair_codes)), image_count)
    return left_indices, right_indices
