"""Load a model, and read images with it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tinysight.card import Card
from tinysight.constraints import Constraint, Lexicon, Pattern, PatternLike, ValidatorLike
from tinysight.core.forking import FORK_GUARD
from tinysight.core.results import Box, Reading, map_reading_boxes
from tinysight.core.roi import crop_to_roi
from tinysight.core.stages import Stage, StageHook, leave_unwrapped
from tinysight.core.types import FloatArray, ImageArray, Roi
from tinysight.errors import ImageError, OptionError
from tinysight.images import ChannelOrder, ImageLike, is_image_sequence
from tinysight.model import Model, ModelName, open_model
from tinysight.preprocessing import decode_image_for
from tinysight.runtimes import Delegate, DelegateOptions, Device
from tinysight.tasks import create_task

_MAX_BATCH_IMAGES = 64
_MAX_BATCH_BYTES = 256 << 10  # A larger batch would be evicted from the CPU cache before it is preprocessed.

_ReaderT = TypeVar("_ReaderT", bound="BaseReader")


def load(
    model: ModelName | Sequence[ModelName],
    *,
    device: Device = "auto",
    threads: int = 1,
    delegate: Delegate | None = None,
    delegate_options: DelegateOptions | None = None,
    max_error: float | None = None,
    threshold: float | None = None,
    pattern: PatternLike | None = None,
    lexicon: Iterable[str] | str | os.PathLike[str] | Lexicon | None = None,
    validator: ValidatorLike | None = None,
    rotations: Sequence[int] = (0,),
) -> Reader:
    """Load a model.

    Args:
        model: A bundled name, the path of a `.tflite`, `.onnx` or `.gallery` file, or a `Gallery`. For mixed
            scripts, a list of models, or their names joined by "+".
        device: "cpu", "gpu", or "auto" for a GPU only where it is faster. See `reader.device`.
        threads: The number of threads for one inference.
        delegate: The name or path of a TFLite delegate's library, which then runs the model.
        delegate_options: The options for that delegate.
        max_error: The target error rate among accepted readings, as a fraction. The default is the card's.
            For a gallery, it is the target false accept rate, and the default is 0.01.
        threshold: The minimum confidence that is accepted, from 0 to 1, in place of `max_error`.
        pattern: A regular expression, compiled or not, that the whole text must match.
        lexicon: The allowed texts, or the path of a text or CSV file that lists them.
        validator: "luhn", "s10", "iso6346", or a callable such as python-stdnum's `is_valid` or `validate`.
            It gets a text without spaces and with ASCII digits, and rejects it by returning False or
            raising ValueError. Any other exception propagates to the caller of `read`.
        rotations: The expected orientations of lines, in counterclockwise degrees: any of 0, 90, 180, 270.

    Returns:
        A reader for the model or models.

    Raises:
        DeviceError: The requested GPU or delegate cannot run the model.
        FileNotFoundError: There is no such model or lexicon.
        ModelError: The file is corrupt, has no card, or needs a newer release.
        OptionError: An argument is not supported, such as a `max_error` below what the calibration supports.
    """
    names = split_model_names(model)
    runtime_options = {"device": device, "delegate": delegate, "delegate_options": delegate_options}
    with FORK_GUARD:
        models = [open_model(name, threads, max_error, threshold, **runtime_options) for name in names]
    for name, loaded_model in zip(names, models, strict=True):
        if loaded_model.card.is_embedder and loaded_model.store is None:
            raise OptionError(
                f"{name} is an embedder, which has no enrolled identities. Load a gallery that was created "
                f"with it: tinysight enroll staff.gallery NAME PHOTOS --model {name}"
            )
    return Reader(models, Constraint(pattern, lexicon, validator), rotations)


class BaseReader:
    """Owns the models of a `Reader` or an `AddressReader`, and validates its `rotations`."""

    def __init__(self, models: Sequence[Model], rotations: Sequence[int]) -> None:
        if not isinstance(rotations, tuple | list):
            raise OptionError(f"rotations={rotations!r} is not a tuple. Use (0,) or (0, 180).")
        if not rotations or not all(rotation in (0, 90, 180, 270) for rotation in rotations):
            raise OptionError(
                f"rotations={rotations!r} is not supported. Use one or more of 0, 90, 180 and 270."
            )
        self._models, self._rotations = models, rotations

    @property
    def cards(self) -> list[Card]:
        """Each model's card: its labels, calibration, training datasets and metrics."""
        return [model.card for model in self._models]

    @property
    def model_id(self) -> str:
        """The name and content hash, such as "latin-number@3f2a9c0b51de"; several are joined by "+".

        A gallery's changes with each enrollment or removal.
        """
        with FORK_GUARD:
            return self._get_model_id()

    @property
    def device(self) -> str:
        """The device and backend that run the models, such as "cpu (LiteRT)"."""
        return ", ".join(dict.fromkeys(model.runtime.device for model in self._models))

    @property
    def threshold(self) -> float:
        """The minimum confidence that is accepted; for several models, the highest of their thresholds."""
        return max(model.threshold for model in self._models)

    def _get_model_id(self) -> str:
        return "+".join([model.model_id for model in self._models])

    def close(self) -> None:
        """Release the models now, instead of at garbage collection."""
        for model in self._models:
            model.close()

    def __enter__(self: _ReaderT) -> _ReaderT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(card.name for card in self.cards)} on {self.device})"


class Reader(BaseReader):
    """Reads images. Create one with `load`; it is thread-safe, fork-safe and picklable.

    An image is a path, a binary file object, encoded bytes, a Pillow image or a NumPy array: grayscale, or
    BGR(A) as in OpenCV.
    An unreadable scene gives a refused `Reading`, and never an exception.
    """

    def __init__(
        self,
        models: Sequence[Model],
        constraint: Constraint | None = None,
        rotations: Sequence[int] = (0,),
        stage_hook: StageHook = leave_unwrapped,
    ) -> None:
        """Assemble the stages for `models`. `stage_hook` wraps each stage, for example to time it."""
        super().__init__(models, rotations)
        self._task = create_task(models, rotations, stage_hook)
        self._preprocessor = models[0].card.preprocessing
        self._decode_image = stage_hook(Stage.IMAGE_DECODING, decode_image_for)
        self._constraint = constraint or Constraint()
        lexicon, validator = self._constraint.lexicon, self._constraint.validator
        if lexicon is not None:
            self._task.check_lexicon(lexicon)
        if validator is not None:
            self._task.check_validator(validator)
            if lexicon is not None and not any(map(validator.matches, lexicon)):
                raise OptionError(
                    f"validator={validator.name} rejects every entry of the lexicon, such as "
                    f"{min(lexicon)!r:.60}. List the codes with their check digits."
                )
        # A gallery is exempt, because its names change.
        self._vocabularies = tuple(
            (card.name, card.labels, card.is_classifier) for card in self.cards if not card.is_embedder
        )
        if (pattern := self._constraint.pattern) is not None:
            _check_pattern(pattern, self._vocabularies)
            if lexicon is not None and not any(map(pattern.matches, lexicon)):
                raise OptionError(
                    f"The pattern '{pattern.source}' matches no entry of the lexicon, such as "
                    f"{min(lexicon)!r:.60}. Correct the pattern, or omit it."
                )

    @property
    def labels(self) -> list[str]:
        """The models' classes or characters, or the names that are currently enrolled in a gallery."""
        label_sets = (
            model.store.get_image_counts() if model.store else model.card.labels for model in self._models
        )
        with FORK_GUARD:
            return list(dict.fromkeys(label for labels in label_sets for label in labels))

    def read(
        self,
        image: ImageLike,
        *,
        roi: Roi | None = None,
        pattern: PatternLike | None = None,
        color: ChannelOrder = "bgr",
    ) -> Reading:
        """Read the one glyph, word, number, face or object in an image.

        Args:
            image: The image.
            roi: The region to read: x, y, width and height. Boxes stay relative to the whole image.
            pattern: Replaces the reader's pattern for this call.
            color: The channel order of an array: "bgr" or "rgb".

        Returns:
            The reading. Two numbers or two faces are refused as "ambiguous".

        Raises:
            ImageError: `image` cannot be decoded.
            OptionError: `roi`, `pattern` or `color` is invalid.
        """
        with FORK_GUARD:
            pixels = crop_to_roi(self._decode_image(self._preprocessor, image, color), roi)
            readings = self._task.read_batch([pixels], self._get_constraint(pattern))
            return self._finalize_readings(readings, roi)[0]

    def read_all(
        self,
        image: ImageLike,
        *,
        roi: Roi | None = None,
        pattern: PatternLike | None = None,
        color: ChannelOrder = "bgr",
    ) -> list[Reading]:
        """Read every number, word or face in an image. The arguments are those of `read`.

        Returns:
            The readings in reading order, including refused ones.

        Raises:
            ImageError: `image` cannot be decoded.
            OptionError: An argument is invalid, or the model has no detector.
        """
        with FORK_GUARD:
            pixels = crop_to_roi(self._decode_image(self._preprocessor, image, color), roi)
            return self._finalize_readings(self._task.read_all(pixels, self._get_constraint(pattern)), roi)

    def read_batch(
        self, images: Iterable[ImageLike], *, pattern: PatternLike | None = None, color: ChannelOrder = "bgr"
    ) -> list[Reading]:
        """Apply `read` to each of `images`, holding only a small batch in memory at a time.

        Returns:
            One reading for each image, in order.

        Raises:
            ImageError: An image cannot be decoded. The message starts with its index, as in "images[3]".
            OptionError: `images` is a single image, or another argument is invalid.
        """
        if not is_image_sequence(images):
            raise OptionError("read_batch takes a list of images. For one image, use read.")
        constraint = self._get_constraint(pattern)
        readings: list[Reading] = []
        batch: list[ImageArray] = []
        batch_bytes = 0
        for index, image in enumerate(images):
            pixels = self._decode_batch_image(index, image, color)
            batch.append(pixels)
            batch_bytes += pixels.size
            if len(batch) == _MAX_BATCH_IMAGES or batch_bytes > _MAX_BATCH_BYTES:
                readings += self._read_decoded_batch(batch, constraint)
                batch, batch_bytes = [], 0
            elif isinstance(image, np.ndarray) and np.may_share_memory(pixels, image):
                # A generator may reuse the same buffer for the next frame.
                batch[-1] = pixels.copy()
        return readings + self._read_decoded_batch(batch, constraint)

    def track(
        self,
        frames: Iterable[ImageLike],
        *,
        roi: Roi | None = None,
        pattern: PatternLike | None = None,
        color: ChannelOrder = "bgr",
    ) -> Iterator[Reading]:
        """Track items through a stream. `tinysight.tracking.Tracker` also returns each item's best frame.

        Args:
            frames: A `Camera`, or any iterable of images.
            roi: As for `read`.
            pattern: As for `read`.
            color: As for `read`.

        Returns:
            One reading for each item, including refused ones, soon after the item leaves the view.
        """
        from tinysight.tracking import Tracker

        compiled = None if pattern is None else self._get_constraint(pattern).pattern
        items = Tracker(self, roi=roi, pattern=compiled.source if compiled else None, color=color).track(
            frames
        )
        return (item.reading for item in items)

    def sightings(
        self,
        image: ImageLike,
        *,
        roi: Roi | None = None,
        pattern: PatternLike | None = None,
        color: ChannelOrder = "bgr",
    ) -> list[tuple[Reading, FloatArray]]:
        """Apply a gallery's `read_all`, and pair each reading with its embedding.

        Raises:
            ImageError: `image` cannot be decoded.
            OptionError: An argument is invalid, or the model is not a gallery of faces.
        """
        with FORK_GUARD:
            pixels = crop_to_roi(self._decode_image(self._preprocessor, image, color), roi)
            results = self._task.read_all_with_embeddings(pixels, self._get_constraint(pattern))
            readings = self._finalize_readings([reading for reading, _ in results], roi)
        return [(reading, embedding) for reading, (_, embedding) in zip(readings, results, strict=True)]

    def _get_constraint(self, pattern: PatternLike | None) -> Constraint:
        """Return the constraint for a call, whose `pattern` replaces the reader's unless it is None."""
        constraint = self._constraint.with_pattern(pattern)
        if pattern is not None:
            _check_pattern(constraint.pattern, self._vocabularies)
        return constraint

    def _decode_batch_image(self, index: int, image: ImageLike, color: ChannelOrder) -> ImageArray:
        try:
            with FORK_GUARD:
                return self._decode_image(self._preprocessor, image, color)
        except ImageError as error:
            raise type(error)(f"images[{index}]: {error}") from error
        except OSError as error:
            if error.strerror:
                error.strerror = f"images[{index}]: {error.strerror}"
            raise

    def _read_decoded_batch(self, batch: list[ImageArray], constraint: Constraint) -> list[Reading]:
        with FORK_GUARD:
            return self._finalize_readings(self._task.read_batch(batch, constraint))

    def _finalize_readings(self, readings: Iterable[Reading], roi: Roi | None = None) -> list[Reading]:
        """Set the model ID of a task's readings, and translate their boxes out of `roi`."""
        model_id = self._get_model_id()
        return [replace(_offset_box(reading, roi), model_id=model_id) for reading in readings]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._models, self._constraint, self._rotations)


@lru_cache(maxsize=64)
def _check_pattern(pattern: Pattern, vocabularies: Sequence[tuple[str, tuple[str, ...], bool]]) -> None:
    """Raise OptionError if no model can satisfy `pattern`, given its (name, labels, is_classifier)."""
    if not vocabularies or any(
        any(map(pattern.matches, labels)) if is_classifier else pattern.can_match("".join(labels))
        for _, labels, is_classifier in vocabularies
    ):
        return
    name, labels, is_classifier = vocabularies[0]
    raise OptionError(
        f"The pattern '{pattern.source}' matches nothing that {name} can read. Its "
        f"{'labels' if is_classifier else 'characters'} are: {' '.join(labels):.200}. "
        "Correct the pattern, or use another model."
    )


def split_model_names(model: ModelName | Sequence[ModelName]) -> list[ModelName]:
    """Return the names in the `model` argument of `load`, or raise OptionError if it has another type."""
    if isinstance(model, str):
        parts = model.split("+")
        model = parts if all(parts) and not Path(model).exists() else [model]
    names: list[ModelName] = list(model) if isinstance(model, Iterable) else [model]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise OptionError(f"{model!r:.60} is not a model. Pass a bundled name or a path, or a list of them.")
    return names


def _offset_box(reading: Reading, roi: Roi | None) -> Reading:
    """Translate the reading's box from the coordinates of `roi` to those of the whole image."""
    if roi is None:
        return reading
    return map_reading_boxes(reading, partial(_translate_box, offset=(int(roi[0]), int(roi[1]))))


def _translate_box(box: Box, offset: tuple[int, int]) -> Box:
    return box._replace(x=box.x + offset[0], y=box.y + offset[1])
