"""Small recognizers for edge devices, which refuse an unreliable reading instead of guessing.

>>> import tinysight
>>> reading = tinysight.load("latin-number").read("envelope.jpg")  # doctest: +SKIP
>>> reading.text, reading.reason  # doctest: +SKIP
('560037', None)
"""

from __future__ import annotations

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinysight.errors import (
    CameraError,
    DataError,
    DeviceError,
    ImageError,
    MissingExtraError,
    ModelError,
    OptionError,
    TinysightError,
)

if TYPE_CHECKING:
    from tinysight.camera import Camera
    from tinysight.constraints import Lexicon
    from tinysight.core.results import Box, Candidate, Character, Reading
    from tinysight.gallery import Gallery
    from tinysight.postal.address_reader import AddressReader
    from tinysight.reader import Reader, load

__version__ = "0.3.0"
__all__ = [
    "AddressReader",
    "Box",
    "Camera",
    "CameraError",
    "Candidate",
    "Character",
    "DataError",
    "DeviceError",
    "Gallery",
    "ImageError",
    "Lexicon",
    "MissingExtraError",
    "ModelError",
    "OptionError",
    "Reader",
    "Reading",
    "TinysightError",
    "load",
]

# Imported on first use, so that `import tinysight` loads neither NumPy nor OpenCV.
_MODULE_BY_NAME = {
    "AddressReader": "postal.address_reader",
    "Box": "core.results",
    "Camera": "camera",
    "Candidate": "core.results",
    "Character": "core.results",
    "Gallery": "gallery",
    "Lexicon": "constraints",
    "Reader": "reader",
    "Reading": "core.results",
    "load": "reader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'tinysight' has no attribute {name!r}")
    # The imports create only long-lived objects, and collecting among them would add 4 % to start-up.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        globals()[name] = getattr(import_module(f"tinysight.{_MODULE_BY_NAME[name]}"), name)
    finally:
        if was_enabled:
            gc.enable()
    return globals()[name]
