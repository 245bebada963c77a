"""Resize a photo to the network's input, for models that were trained on unsegmented images."""

from __future__ import annotations

from dataclasses import dataclass

import cv2

from tinysight.core.results import Box
from tinysight.core.types import ImageArray
from tinysight.preprocessing.base import FixedSizePreprocessor, NetworkInput

_MIN_CONTRAST = 10
_HALVING_RATIOS = (1.5, 6)  # Each that the ratio of image height to input height exceeds adds one halving.


@dataclass(frozen=True)
class PhotoPreprocessor(FixedSizePreprocessor):
    """The whole image, stretched to `height` by `width`: RGB if `color`, or else grayscale."""

    kind = "photo"
    is_natural_image = True

    height: int
    width: int
    color: bool

    @property
    def is_color(self) -> bool:
        return self.color

    def preprocess(self, image: ImageArray, region: None = None) -> NetworkInput | None:
        """Return the network's input for a grayscale or BGR image and its box, or None if it is blank."""
        resized = self._resize(image)
        if int(resized.max()) - int(resized.min()) < _MIN_CONTRAST:
            return None
        box = Box(0, 0, image.shape[1], image.shape[0])
        return (cv2.cvtColor(resized, cv2.COLOR_BGR2RGB) if self.color else resized), box

    def _resize(self, image: ImageArray) -> ImageArray:
        return cv2.resize(image, (self.width, self.height), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class ObjectPreprocessor(PhotoPreprocessor):
    """The largest center crop that has the aspect ratio of the network's input."""

    kind = "object"
    min_card_version = 2
    has_paper_background = False

    @property
    def description(self) -> str:
        return "The largest center crop that has this aspect ratio."

    def preprocess(self, image: ImageArray, region: None = None) -> NetworkInput | None:
        image_height, image_width = image.shape[:2]
        scale = min(image_height / self.height, image_width / self.width)
        height, width = max(1, round(self.height * scale)), max(1, round(self.width * scale))
        top, left = (image_height - height) // 2, (image_width - width) // 2
        result = super().preprocess(image[top : top + height, left : left + width])
        return result and (result[0], Box(left, top, width, height))

    def _resize(self, image: ImageArray) -> ImageArray:
        """INTER_AREA is fast only at a factor of 2, so resize bilinearly to a multiple, and then halve."""
        halving_count = sum(len(image) > ratio * self.height for ratio in _HALVING_RATIOS)
        resized = cv2.resize(image, (self.width << halving_count, self.height << halving_count))
        for _ in range(halving_count):
            resized = cv2.resize(resized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return resized
