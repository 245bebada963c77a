"""`AddressReader`: reads the destination's postcode on a mail piece."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tinysight.core.forking import FORK_GUARD
from tinysight.core.results import Reading
from tinysight.core.roi import crop_to_roi
from tinysight.core.types import Roi
from tinysight.errors import OptionError
from tinysight.images import ChannelOrder, ImageLike
from tinysight.model import ModelName, open_model
from tinysight.postal.country import load_country
from tinysight.postal.directory import DirectorySource, load_directory
from tinysight.postal.piece_reader import PieceReader
from tinysight.preprocessing import decode_image_for
from tinysight.reader import BaseReader, split_model_names
from tinysight.runtimes import Device
from tinysight.tasks import get_task_type
from tinysight.tracking import Tracker


class AddressReader(BaseReader):
    """Reads the postcode of a mail piece's destination, and never that of another block. It is thread-safe.

    Args:
        country: "IN", "US", "GB", "CA", "DE", or the path of a country's TOML file.
        directory: The path of a CSV file of the valid codes, which may name their towns, districts and
            states; or a list of codes. Without one, every code of the country's format is valid.
        model: A text model's bundled name or path. Number models may follow it, in a list or joined by
            "+"; they replace the country's `numeral_models`.
        rotations: The expected orientations of a piece, in counterclockwise degrees.
        device, threads, max_error, threshold: As for `tinysight.load`.

    Raises:
        DataError: The country's file or the directory is invalid.
        FileNotFoundError: There is no such model or directory.
        ModelError: A model file is corrupt.
        OptionError: An argument is not supported, or no model reads text.
    """

    reads_mail = True

    def __init__(
        self,
        country: str | os.PathLike[str],
        directory: DirectorySource | None = None,
        *,
        model: ModelName | Sequence[ModelName] = "latin-text",
        rotations: Sequence[int] = (0, 90, 180, 270),
        device: Device = "auto",
        threads: int = 1,
        max_error: float | None = None,
        threshold: float | None = None,
    ) -> None:
        rules = load_country(country)
        codes = None if directory is None else load_directory(directory, rules)
        names = split_model_names(model)
        names += rules.numeral_models if len(names) == 1 else ()
        with FORK_GUARD:
            models = [open_model(name, threads, max_error, threshold, device=device) for name in names]
        super().__init__(models, rotations)
        reads_numbers = [get_task_type(card).reads_numbers(card) for card in self.cards]
        if not self.cards[0].preprocessing.is_cascade or reads_numbers[0] or not all(reads_numbers[1:]):
            raise OptionError(
                f"model={model!r} cannot read addresses. Pass a text model such as latin-text, followed by "
                "any number models."
            )
        self._piece_reader = PieceReader(models, rules, codes, rotations)

    @property
    def threshold(self) -> float:
        """The lowest of the models' thresholds. Each reading must reach that of the model that scored it."""
        return min(model.threshold for model in self._models)

    def read(self, image: ImageLike, *, roi: Roi | None = None, color: ChannelOrder = "bgr") -> Reading:
        """Read one mail piece. The arguments are those of `Reader.read`.

        Returns:
            The postcode in its standard spelling, or a refusal. `reading.address` is the destination's block.

        Raises:
            ImageError: `image` cannot be decoded.
            OptionError: `roi` or `color` is invalid.
        """
        with FORK_GUARD:
            gray = crop_to_roi(decode_image_for(self.cards[0].preprocessing, image, color), roi)
            origin = (0, 0) if roi is None else (int(roi[0]), int(roi[1]))
            return replace(self._piece_reader.read(gray, origin), model_id=self._get_model_id())

    def track(
        self, frames: Iterable[ImageLike], *, roi: Roi | None = None, color: ChannelOrder = "bgr"
    ) -> Iterator[Reading]:
        """Return one reading for each piece that passes in `frames`; see `Reader.track`."""
        return (item.reading for item in Tracker(self, roi=roi, color=color).track(frames))
