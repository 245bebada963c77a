"""The layout of the directory that training writes and conversion reads."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tinysight.card import Card
from tinysight.errors import ModelError
from tinysight.io.atomic import write_json
from tinysight.model import VERIFIER_ATTACHMENT, WORD_LIST_ATTACHMENT

ATTACHMENT_FILENAMES = {
    WORD_LIST_ATTACHMENT: "attached-words.txt",
    VERIFIER_ATTACHMENT: "attached-verifier.tflite",
}
"""The attachments that conversion copies unchanged from a run into its model files."""


@dataclass(frozen=True)
class RunDirectory:
    """A training run on disk. The card is written last, so a run is finished if and only if it has one."""

    path: Path

    @property
    def model_path(self) -> Path:
        return self.path / "model.keras"

    @property
    def refiner_path(self) -> Path:
        """The second network. The file exists only if the preprocessing kind has one."""
        return self.path / "refiner.keras"

    @property
    def card_path(self) -> Path:
        return self.path / "card.json"

    @property
    def validation_path(self) -> Path:
        return self.path / "validation.zip"

    @property
    def negatives_path(self) -> Path:
        """The held-out negative samples. The file exists only if training had some."""
        return self.path / "refuse.zip"

    @property
    def representative_path(self) -> Path:
        """Further images for int8 calibration. The file exists only in a fine-tuned run."""
        return self.path / "representative.zip"

    @contextmanager
    def replace_atomically(self) -> Iterator[RunDirectory]:
        """Yield a staging directory, whose files replace this run's only if the block succeeds."""
        with TemporaryDirectory(prefix=".partial-", dir=self.path) as directory:
            staged_run = RunDirectory(Path(directory))
            yield staged_run
            for path in staged_run.path.glob("*.keras"):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            self.card_path.unlink(missing_ok=True)
            self.negatives_path.unlink(missing_ok=True)
            self.refiner_path.unlink(missing_ok=True)
            for filename in ATTACHMENT_FILENAMES.values():
                (self.path / filename).unlink(missing_ok=True)
            for path in sorted(staged_run.path.iterdir(), key=lambda path: path == staged_run.card_path):
                path.replace(self.path / path.name)

    def write_attachments(self, attachments: Mapping[str, bytes]) -> None:
        """Write those of `attachments` that have an entry in `ATTACHMENT_FILENAMES`."""
        for name in attachments.keys() & ATTACHMENT_FILENAMES.keys():
            (self.path / ATTACHMENT_FILENAMES[name]).write_bytes(attachments[name])

    def read_attachments(self) -> dict[str, bytes]:
        """Return the content of each of `ATTACHMENT_FILENAMES` that exists."""
        paths = {name: self.path / filename for name, filename in ATTACHMENT_FILENAMES.items()}
        return {name: path.read_bytes() for name, path in paths.items() if path.exists()}

    def write_card(self, card: Card) -> None:
        """Write `card`, which marks the run as finished."""
        write_json(self.card_path, card.to_dict())

    def read_card(self) -> Card:
        """Read the run's card.

        Raises:
            ModelError: The card is missing or invalid.
        """
        if not self.card_path.is_file():
            raise ModelError(
                f"{self.path} is not a finished run. To resume one, repeat its `tinysight train`."
            )
        try:
            values = json.loads(self.card_path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ModelError(f"{self.card_path} is damaged: {error}.") from error
        return Card.from_dict(values, str(self.card_path))
