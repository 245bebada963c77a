"""A disk cache of backbone features, shared between processes, so that each image is computed once."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import keras
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from tqdm import tqdm

from tinysight.core.types import FloatArray, ImageArray
from tinysight.runtimes.cache import get_cache_path
from tinysight_converters.keras_io.runtime import KerasRuntime

_KEY_BYTES = 16
_BATCH_SIZE, _BATCHES_PER_COMMIT = 16, 8


@dataclass(frozen=True)
class CachedFeatures:
    """The features of a sequence of images, as row indices into a memory-mapped table."""

    table: FloatArray
    row_indices: NDArray[np.intp]

    def __getitem__(self, image_indices: slice | NDArray[np.intp]) -> FloatArray:
        return np.asarray(self.table[self.row_indices[image_indices]])


class FeatureCache:
    """Two append-only files: `features` holds float32 rows, and `keys` the hashes of their images.

    A key is written only after its row is synced, so data past the last key is ignored after a crash.

    Entries are keyed by the weights, the input size and the pixels. An image takes 75 KB with the ViT
    recipes, 33 KB with ResNet50, 2 KB with VGG16 and 605 KB with ViT-B/16 at 224 pixels.

    Attributes:
        directory: The cache directory for this extractor.
        computed_count: The number of images on which this instance has run the extractor.
    """

    def __init__(self, extractor: keras.Model) -> None:
        self.directory = get_cache_path("features", _compute_fingerprint(extractor), extractor.input_shape)
        self.computed_count = 0
        self._runtime = KerasRuntime(extractor)
        self._feature_shape = tuple(extractor.output_shape[1:])
        self._row_bytes = 4 * math.prod(self._feature_shape)

    def get_features(self, images: Sequence[ImageArray]) -> CachedFeatures:
        """Return the features of one or more preprocessed `images`, computing those that are not cached."""
        keys = [hashlib.blake2b(image.tobytes(), digest_size=_KEY_BYTES).digest() for image in images]
        # Features reveal much of their images, so the directories are private to the user.
        self.directory.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.directory.mkdir(0o700, exist_ok=True)
        # Workers mostly request the same images, so one that waits for the lock then finds them cached.
        with (
            FileLock(self.directory / "lock"),
            (self.directory / "keys").open("a+b") as key_file,
            (self.directory / "features").open("a+b") as feature_file,
        ):
            row_by_key = self._recover_index(key_file, feature_file)
            missing = {key: image for key, image in zip(keys, images, strict=True) if key not in row_by_key}
            if missing:
                self._append_features(missing, key_file, feature_file)
                row_by_key |= {key: row for row, key in enumerate(missing, len(row_by_key))}
            table = np.memmap(feature_file, np.float32, "r", shape=(len(row_by_key), *self._feature_shape))
        return CachedFeatures(table, np.array([row_by_key[key] for key in keys]))

    def _recover_index(self, key_file: BinaryIO, feature_file: BinaryIO) -> dict[bytes, int]:
        """Return the row of each committed key, and truncate uncommitted data from both files."""
        key_file.seek(0)
        content = key_file.read()
        row_count = min(len(content) // _KEY_BYTES, feature_file.seek(0, os.SEEK_END) // self._row_bytes)
        row_by_key: dict[bytes, int] = {}
        for row in range(row_count):
            key = content[row * _KEY_BYTES : (row + 1) * _KEY_BYTES]
            if not any(key):  # A power failure can leave the appended part of a file zero-filled.
                break
            row_by_key[key] = row
        for file, record_bytes in ((key_file, _KEY_BYTES), (feature_file, self._row_bytes)):
            if file.seek(0, os.SEEK_END) > len(row_by_key) * record_bytes:
                file.truncate(len(row_by_key) * record_bytes)
        return row_by_key

    def _append_features(
        self, image_by_key: dict[bytes, ImageArray], key_file: BinaryIO, feature_file: BinaryIO
    ) -> None:
        keys, images = list(image_by_key), list(image_by_key.values())
        commit_size = _BATCH_SIZE * _BATCHES_PER_COMMIT
        with tqdm(desc="Backbone", total=len(keys), unit="image", mininterval=1, delay=2) as progress:
            for start in range(0, len(keys), commit_size):
                for offset in range(start, min(start + commit_size, len(keys)), _BATCH_SIZE):
                    batch = np.array(
                        [np.atleast_3d(image) for image in images[offset : offset + _BATCH_SIZE]]
                    )
                    feature_file.write(self._runtime.run(batch).tobytes())
                    self.computed_count += len(batch)
                    progress.update(len(batch))
                feature_file.flush()
                os.fsync(feature_file.fileno())
                key_file.write(b"".join(keys[start : start + commit_size]))
                key_file.flush()


def _compute_fingerprint(model: keras.Model) -> bytes:
    """Hash the weights and layer configurations, excluding layer names, which vary between builds."""
    digest = hashlib.sha256()
    for layer in model._flatten_layers():
        config = {} if isinstance(layer, keras.Model) else layer.get_config()
        settings = {
            key: value for key, value in config.items() if key != "name" and not isinstance(value, dict)
        }
        digest.update(ascii((type(layer).__name__, settings)).encode())
    for weights in model.get_weights():
        digest.update(weights.tobytes())
    return digest.digest()
