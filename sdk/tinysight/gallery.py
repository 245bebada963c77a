"""`Gallery`: enrolls and removes identities (people or products). The internals are in `embeddings`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from tinysight.card import Card
from tinysight.core.types import FloatArray
from tinysight.datasets.labels import format_truncated_list, normalize_label
from tinysight.embeddings import gallery_file
from tinysight.embeddings.feature_extractor import convert_to_embedder
from tinysight.embeddings.gallery_file import (
    EMBEDDING_DTYPE,
    MAX_IDENTITIES,
    MAX_IMAGES_PER_IDENTITY,
    MAX_NAME_LENGTH,
    Header,
    Record,
)
from tinysight.embeddings.open_set import find_matching_identity, find_outliers
from tinysight.embeddings.store import EmbeddingStore
from tinysight.errors import DataError, ImageError, OptionError
from tinysight.images import ChannelOrder, ImageLike, is_image_sequence
from tinysight.io.paths import iter_candidate_image_files, natural_sort_key
from tinysight.model import Model, find_model
from tinysight.preprocessing import decode_image_for
from tinysight.tasks.identify import compute_embeddings
from tinysight.tasks.inputs import extract_input, extract_inputs

OUTLIER_REASON = "unlike the other pictures of this name"
CONFLICT_REASON = "matches another name"


class SkippedImage(NamedTuple):
    """An image that was not enrolled: its zero-based index in `images`, and the reason."""

    image_index: int
    reason: str


class Conflict(NamedTuple):
    """An image that matches another identity, `name`. If it was enrolled, similar images are ambiguous."""

    image_index: int
    name: str


@dataclass(frozen=True)
class Enrollment:
    """The result of `Gallery.enroll`. `added` does not count images that the identity already had."""

    name: str
    added: int
    skipped: tuple[SkippedImage, ...]
    clashes: tuple[Conflict, ...]


class Gallery:
    """A file that holds an embedder and its enrolled identities. To read, pass it to `tinysight.load`.

    Each change is on disk when its call returns. Threads and processes may modify a gallery concurrently:
    `flock` serializes them.

    >>> gallery = Gallery.create("shop.gallery", model="produce")  # doctest: +SKIP
    >>> gallery.enroll("Dragon fruit", ["1.jpg", "2.jpg", "3.jpg"])  # doctest: +SKIP
    Enrollment(name='Dragon fruit', added=3, skipped=(), clashes=())
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._store = EmbeddingStore(path)

    @classmethod
    def create(cls, path: str | os.PathLike[str], model: str | os.PathLike[str]) -> Gallery:
        """Create an empty gallery, with file mode 0600.

        Args:
            path: The new file, usually ending in `.gallery`.
            model: An embedder, a photo classifier such as "produce", or another gallery, whose embedder
                is then used.

        Raises:
            FileExistsError: `path` exists; it is never overwritten.
            ModelError: `model` cannot be used as an embedder.
        """
        gallery_file.create_file(Path(path), convert_to_embedder(find_model(model)).content)
        return cls(path)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Gallery:
        """Open an existing gallery.

        Raises:
            FileNotFoundError: `path` does not exist.
            ModelError: The file is corrupt, or requires a newer release.
        """
        return cls(path)

    @property
    def path(self) -> Path:
        return self._store.path

    @property
    def card(self) -> Card:
        """The embedder's card."""
        return self._store.card

    @property
    def names(self) -> list[str]:
        """The names that are currently enrolled, in natural sort order."""
        return sorted(self.pictures, key=natural_sort_key)

    @property
    def pictures(self) -> dict[str, int]:
        """The number of images that are currently enrolled for each name."""
        return self._store.get_image_counts()

    def enroll(
        self,
        name: str,
        images: Iterable[ImageLike] | ImageLike,
        *,
        color: ChannelOrder = "bgr",
        allow_clashes: bool = False,
    ) -> Enrollment:
        """Add an identity, or more images of one.

        An image that is unreadable or blank, or has no face or several, is skipped and reported. So is a
        face that matches another identity, or is an outlier among this identity's other images.

        Args:
            name: The identity's name.
            images: One image, several, or a directory, whose images are indexed in natural sort order.
                Five that vary in pose and lighting are a good start.
            color: The channel order of arrays.
            allow_clashes: Whether to enroll faces that match another identity, as a twin's do. Conflicting
                images of products are always enrolled.

        Returns:
            The number of images added, and the skipped and conflicting ones.

        Raises:
            DataError: No image is usable, most faces match one other identity, or a limit would be
                exceeded. Nothing is enrolled then.
            OptionError: `name` is empty, too long or has control characters.
        """
        name = _normalize_name(name)
        if isinstance(images, str | os.PathLike) and Path(images).is_dir():
            images = list_identity_images(Path(images), name)
        embeddings: dict[int, FloatArray] = {}
        skipped = []
        for index, image in enumerate(
            cast("Iterable[ImageLike]", images if is_image_sequence(images) else [images])
        ):
            if index == MAX_IMAGES_PER_IDENTITY:
                raise _build_image_limit_error(name)
            if isinstance(result := self._compute_embedding(image, color), str):
                skipped.append(SkippedImage(index, result))
            else:
                embeddings[index] = result
        if not embeddings:
            reasons = format_truncated_list([f"image {index + 1}: {reason}" for index, reason in skipped])
            raise DataError(
                f"{name!r} was not enrolled, because no image is usable ({reasons or 'none was given'})."
            )
        return self._append_embeddings(name, embeddings, skipped, allow_clashes)

    def remove(self, name: str) -> None:
        """Delete the identity `name` and all of its embeddings from the file.

        Raises:
            DataError: `name` is not enrolled.
        """
        name, store = _normalize_name(name), self._store
        with store.lock, gallery_file.open_locked(self.path) as file:
            if not store.has_identity(name):
                raise DataError(f"{name!r} is not enrolled in {self.path}. `tinysight info` lists its names.")
            retained = b"".join(record.pack() for record in store.read_records(file) if record.name != name)
            gallery_file.rewrite_file(self.path, store.embedder.content, retained)

    def holds(self, name: str, image: ImageLike, *, color: ChannelOrder = "bgr") -> bool:
        """Return whether this exact `image` is enrolled under `name`."""
        if name not in self or isinstance(embedding := self._compute_embedding(image, color), str):
            return False
        with self._store.lock:
            enrolled = self._store.index.embeddings.get(normalize_label(name), ())
            return any(np.array_equal(stored, embedding.astype(EMBEDDING_DTYPE)) for stored in enrolled)

    def close(self) -> None:
        """Release the embedder now, instead of when the gallery is garbage-collected."""
        if model := vars(self).pop("_model", None):
            model.runtime.close()

    def __enter__(self) -> Gallery:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._store.count_identities()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._store.has_identity(normalize_label(name))

    def __fspath__(self) -> str:
        """Lets `load` accept a `Gallery` as a path."""
        return str(self.path)

    def __repr__(self) -> str:
        return f"Gallery({str(self.path)!r})"

    @cached_property
    def _model(self) -> Model:
        return Model.open(self._store.embedder)

    def _compute_embedding(self, image: ImageLike, color: ChannelOrder) -> FloatArray | str:
        """Return the embedding of `image`, or the reason for skipping it."""
        preprocessor = self.card.preprocessing
        try:
            pixels = decode_image_for(preprocessor, image, color)
        except (ImageError, OSError) as error:
            return str(error)
        if preprocessor.requires_detection:
            inputs = extract_inputs(preprocessor, pixels)
            if len(inputs) != 1:
                return "several faces" if inputs else "no face"
        elif network_input := extract_input(preprocessor, pixels):
            inputs = [network_input]
        else:
            return "blank"
        embedding = compute_embeddings(self._model, inputs)[0]
        return embedding if embedding.any() else "blank"

    def _screen_faces(
        self, name: str, embeddings: dict[int, FloatArray], conflicts: dict[int, str], allow_clashes: bool
    ) -> dict[int, str]:
        """Return the skip reason of each face that may be of another person, keyed by image index.

        Raises:
            DataError: No face remains, or most of them match one other identity.
        """
        reasons = {} if allow_clashes else dict.fromkeys(conflicts, CONFLICT_REASON)
        # If most faces match one identity, the rest are probably false rejects of that same person.
        if reasons and (
            len(reasons) == len(embeddings) or 2 * max(Counter(conflicts.values()).values()) > len(embeddings)
        ):
            other_names = format_truncated_list(sorted(set(map(repr, conflicts.values()))))
            raise DataError(
                f"Nothing was enrolled for {name!r}, because {len(reasons)} of {len(embeddings)} new faces "
                f"match {other_names}. Check these images, and those enrolled for {other_names}. If they "
                "show different people, such as twins, pass allow_clashes=True or --allow-clashes."
            )
        remaining = {index: embedding for index, embedding in embeddings.items() if index not in reasons}
        # An allowed conflict is enrolled even if it is an outlier, since it reads as ambiguous.
        outliers = set(self._find_outlier_indices(name, remaining)) - conflicts.keys()
        if outliers and len(outliers) == len(remaining):
            raise DataError(
                f"Nothing was enrolled, because the images are unlike those enrolled for {name!r}. "
                "If they are of that person, remove the name first."
            )
        return reasons | dict.fromkeys(outliers, OUTLIER_REASON)

    def _find_outlier_indices(self, name: str, embeddings: dict[int, FloatArray]) -> list[int]:
        if not embeddings:
            return []
        new, image_indices = np.array(list(embeddings.values())), list(embeddings)
        enrolled = self._store.index.embeddings.get(name, new[:0]).astype(np.float32)
        return [image_indices[row] for row in find_outliers(enrolled, new, self._store.score_statistics)]

    def _append_embeddings(
        self,
        name: str,
        embeddings: dict[int, FloatArray],
        skipped: Sequence[SkippedImage],
        allow_clashes: bool = False,
    ) -> Enrollment:
        """Write `embeddings`, keyed by image index, except for duplicates and other people's faces."""
        store = self._store
        stored = {index: embedding.astype(EMBEDDING_DTYPE) for index, embedding in embeddings.items()}
        unique_indices = {
            embedding.tobytes(): index for index, embedding in reversed(stored.items())
        }.values()
        with store.lock, gallery_file.open_locked(self.path) as file:
            store.refresh()
            enrolled = store.index.embeddings
            enrolled_bytes = {embedding.tobytes() for embedding in enrolled.get(name, ())}
            new_indices = [
                index for index in sorted(unique_indices) if stored[index].tobytes() not in enrolled_bytes
            ]
            new_embeddings = {index: embeddings[index] for index in new_indices}
            conflicts = {
                index: other_name
                for index, embedding in new_embeddings.items()
                if (
                    other_name := find_matching_identity(
                        store.index.search(embedding, name), store.score_statistics
                    )
                )
            }
            skip_reasons = {}
            # Products are exempt: their views differ, and their varieties resemble each other.
            if self.card.preprocessing.has_stable_appearance:
                skip_reasons = self._screen_faces(name, new_embeddings, conflicts, allow_clashes)
            new_indices = [index for index in new_indices if index not in skip_reasons]
            if len(enrolled.get(name, ())) + len(new_indices) > MAX_IMAGES_PER_IDENTITY:
                raise _build_image_limit_error(name)
            if name not in enrolled and len(enrolled) >= MAX_IDENTITIES:
                raise DataError(
                    f"{self.path} has reached the limit of {MAX_IDENTITIES:,} names. Remove some."
                )
            records = b""
            for is_conflicting in (False, True):
                if group := [
                    stored[index] for index in new_indices if (index in conflicts) == is_conflicting
                ]:
                    records += Record(name, np.array(group), is_conflicting).pack()
            gallery_file.append_records(file, cast(Header, store.header), records)
        discarded = [
            SkippedImage(index, skip_reasons.get(index, "already enrolled"))
            for index in embeddings
            if index not in new_indices
        ]
        clashes = tuple(Conflict(index, other_name) for index, other_name in conflicts.items())
        return Enrollment(name, len(new_indices), tuple(sorted([*skipped, *discarded])), clashes)


def list_identity_images(directory: Path, name: str) -> list[Path]:
    """List the image files in `directory`, which all show the identity `name`.

    Raises:
        DataError: There are no images.
        OptionError: The images are in several subdirectories, which suggests several identities.
    """
    paths = list(iter_candidate_image_files(directory))
    if not paths:
        raise DataError(f"There are no images in {directory}.")
    if len({path.parent for path in paths} - {directory}) > 1:
        raise OptionError(
            f"{directory} has several subdirectories. Enroll each under its own name, as `enroll --data` "
            f"does; if all show {name!r}, list them."
        )
    return paths


def _normalize_name(name: str) -> str:
    if not isinstance(name, str) or not gallery_file.is_valid_name(normalized := normalize_label(name)):
        raise OptionError(
            f"{name!r:.60} is not a valid name. Pass one line of 1 to {MAX_NAME_LENGTH} characters."
        )
    return normalized


def _build_image_limit_error(name: str) -> DataError:
    return DataError(f"{name!r} would exceed the limit of {MAX_IMAGES_PER_IDENTITY:,} images. Pass fewer.")
