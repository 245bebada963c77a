"""The interface of a preprocessor, and the attributes that other code reads instead of testing its type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tinysight.core.results import Box
from tinysight.core.types import ImageArray

NetworkInput = tuple[ImageArray, Box]
"""The pixels for the network, and the box in the image that they represent."""

DetectorKind = Literal["text_lines", "words", "face_landmarks", "viola_jones"]


@dataclass(frozen=True)
class Preprocessor(ABC):
    """The parameters that a card stores, and a pure function of them, an image and a region.

    Attributes:
        kind: The name under which a card stores it.
        min_card_version: The first card version that has this kind.
        outputs_sequence: The input has a variable width, and the network outputs one vector per column.
        is_cascade: Doubtful inputs get a second pass, by the file's refiner network if it has one.
        is_text: The input is a glyph, a word or a line, which changes its meaning when truncated.
        is_text_strip: The input is a word or a line, and so usually wider than high.
        is_natural_image: The input is an unsegmented photo. It may be mirrored, and a classifier's features
            for it can serve a gallery.
        has_paper_background: A tracker may expect the items to lie on sheets.
        has_stable_appearance: All images of one identity have similar embeddings, which is not true of the
            different sides of a product.
        expects_unknown_inputs: Many inputs in use are outside the model's vocabulary.
        requires_detection: There is no input without a detected region.
        truncation_margin: The background beside moving text, relative to its height, that proves it complete.
    """

    kind: ClassVar[str]
    min_card_version: ClassVar[int] = 1
    outputs_sequence: ClassVar[bool] = False
    is_cascade: ClassVar[bool] = False
    is_text: ClassVar[bool] = False
    is_text_strip: ClassVar[bool] = False
    is_natural_image: ClassVar[bool] = False
    has_paper_background: ClassVar[bool] = True
    has_stable_appearance: ClassVar[bool] = False
    expects_unknown_inputs: ClassVar[bool] = False
    requires_detection: ClassVar[bool] = False
    truncation_margin: ClassVar[float] = 0.0

    @property
    def is_color(self) -> bool:
        """Whether `preprocess` takes a BGR image and returns RGB, instead of grayscale."""
        return False

    @property
    def detector_kind(self) -> DetectorKind | None:
        """The detector that searches a frame for regions, or None if the region is always the whole image."""
        return None

    @property
    def description(self) -> str:
        """One sentence on the network's input, which is written to TFLite metadata."""
        return "The whole image, stretched to fit."

    def validate(self) -> None:  # noqa: B027
        """Raise ValueError if the parameters that were read from a card are inconsistent."""

    @abstractmethod
    def preprocess(self, image: ImageArray, region: Any) -> tuple[Any, ...] | None:
        """Return a tuple that starts with the network's input for `region`, or None if the region is blank.

        Args:
            image: An image from `decode_image_for`.
            region: A detector's result, or None for the whole image.
        """


@dataclass(frozen=True)
class FixedSizePreprocessor(Preprocessor):
    """A preprocessor whose results all have one shape, and so can be batched."""

    @abstractmethod
    def preprocess(self, image: ImageArray, region: Any) -> NetworkInput | None:
        """Return the network's input for `region` and its box, or None if the region is blank."""
