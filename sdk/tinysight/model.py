"""Resolve a model's name, and open its network and card."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinysight.card import Card
from tinysight.core.calibration import validate_max_error
from tinysight.errors import ModelError, OptionError
from tinysight.formats.container import ModelFile, parse_model_file, read_model_file
from tinysight.runtimes import Runtime, RuntimeOptions, open_runtime

if TYPE_CHECKING:
    from tinysight.embeddings.store import EmbeddingStore

ModelName = str | os.PathLike[str]

BUNDLED_MODELS_DIRECTORY = Path(__file__).parent / "models"
REFINER_ATTACHMENT, VERIFIER_ATTACHMENT, WORD_LIST_ATTACHMENT = "refiner", "verifier", "words"
_HASH_LENGTH = 12


@dataclass(frozen=True)
class Model:
    """A loaded model.

    Attributes:
        card: Its metadata.
        runtime: The backend that runs its network.
        threshold: The minimum confidence that is accepted.
        store: For a gallery, the enrolled embeddings.
        refiner: The second network, if the preprocessing kind has one.
        word_list: The words from which a text model builds its `WordPrior`, if it has any.
        verifier: A "text_line" model that checks the accepted readings of a "line" model.
        file_id: The model ID of its file; empty if it was not loaded from a file.
        source: Its file and runtime options, from which it is opened again when it is unpickled.
    """

    card: Card
    runtime: Runtime
    threshold: float
    store: EmbeddingStore | None = None
    refiner: Runtime | None = None
    word_list: bytes = field(default=b"", repr=False)
    verifier: Model | None = None
    file_id: str = ""
    source: tuple[ModelFile, RuntimeOptions] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def open(
        cls,
        file: ModelFile,
        threads: int = 1,
        max_error: float | None = None,
        threshold: float | None = None,
        **runtime_options: Any,
    ) -> Model:
        """Parse a model file's card, and open its network.

        Args:
            file: The model file.
            threads: The number of threads for one inference.
            max_error: The error rate that the threshold targets, or None for the model's default.
            threshold: The minimum confidence, in place of `max_error`.
            **runtime_options: The other fields of `RuntimeOptions`.

        Raises:
            DeviceError: The requested GPU or delegate cannot run the network.
            ModelError: The card or the network is invalid.
            OptionError: `max_error`, `threshold` or a runtime option is not supported.
        """
        card = Card.from_dict(file.card, file.name)
        threshold = _select_threshold(card, max_error, threshold)
        options = RuntimeOptions(threads=threads, **runtime_options)
        runtime = open_runtime(file.content, file.format, options, input_spec=card.input_spec)
        refiner = None
        if card.preprocessing.is_cascade and (content := file.attachments.get(REFINER_ATTACHMENT)):
            # It runs rarely and at many widths, for each of which a GPU would compile it anew.
            refiner = open_runtime(content, file.format, RuntimeOptions(threads=threads))
        file_id = compute_model_id(card.name, file.content)
        word_list = file.attachments.get(WORD_LIST_ATTACHMENT, b"")
        verifier = _open_verifier(file, threads)
        return cls(card, runtime, threshold, None, refiner, word_list, verifier, file_id, (file, options))

    @property
    def model_id(self) -> str:
        """The name and content hash; for a gallery, those of its file as it is now."""
        return compute_gallery_id(self.store) if self.store else self.file_id or self.card.name

    def close(self) -> None:
        """Release the networks."""
        for runtime in filter(None, (self.runtime, self.refiner)):
            runtime.close()
        if self.verifier:
            self.verifier.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the file's content, because its path may since have been replaced; a gallery, by path."""
        if self.source is None:
            raise TypeError(f"{self.card.name} cannot be pickled, because it was not loaded from a file.")
        file, options = self.source
        return _restore_model, (self.store.path if self.store else file, self.threshold, vars(options))


def _open_verifier(file: ModelFile, threads: int) -> Model | None:
    if not (content := file.attachments.get(VERIFIER_ATTACHMENT)):
        return None
    verifier_file = parse_model_file(content, f"the verifier of {file.name}")
    card = Card.from_dict(verifier_file.card, verifier_file.name)
    if not card.preprocessing.is_cascade:
        raise ModelError(f"{verifier_file.name} is a {card.preprocessing.kind} model, but must be text_line.")
    # As with a refiner, a GPU would compile it anew for each width.
    runtime = open_runtime(
        verifier_file.content, verifier_file.format, RuntimeOptions(threads=threads, device="cpu")
    )
    return Model(card, runtime, card.calibration.threshold)


def _restore_model(source: ModelFile | Path, threshold: float, options: dict[str, Any]) -> Model:
    if isinstance(source, Path):
        return open_model(source, threshold=threshold, **options)
    return Model.open(source, threshold=threshold, **options)


def compute_model_id(name: str, content: bytes) -> str:
    """Return NAME@HASH, where HASH is the start of the hexadecimal SHA-256 of `content`."""
    return f"{name}@{hashlib.sha256(content).hexdigest()[:_HASH_LENGTH]}"


def compute_gallery_id(store: EmbeddingStore) -> str:
    """Return a gallery's model ID. Only its header is hashed, which holds the body's size and checksum."""
    with store.lock:
        store.refresh()
        assert store.header
        return compute_model_id(store.path.stem, store.header.pack())


def list_bundled_models() -> list[str]:
    """Return the names of the bundled models, sorted."""
    return sorted(path.stem for path in BUNDLED_MODELS_DIRECTORY.glob("*.tflite"))


def open_model(
    name: ModelName,
    threads: int = 1,
    max_error: float | None = None,
    threshold: float | None = None,
    **runtime_options: Any,
) -> Model:
    """Load a bundled model, a model file or a gallery. See `resolve_model` and `Model.open`."""
    file, store = resolve_model(name)
    model = Model.open(file, threads, max_error, threshold, **runtime_options)
    return model if store is None else replace(model, store=store)


def find_model(model: ModelName) -> ModelFile:
    """Return the model file for `model`; for a gallery, its embedder. See `resolve_model`."""
    return resolve_model(model)[0]


def resolve_model(model: ModelName) -> tuple[ModelFile, EmbeddingStore | None]:
    """Read the bundled model of that name, or else the file at that path.

    Returns:
        The model file and None; or for a gallery, its embedder and its embedding store.

    Raises:
        FileNotFoundError: `model` is neither a bundled name nor an existing path.
        ModelError: The file is corrupt or has no card.
    """
    if model in list_bundled_models():
        return read_model_file(BUNDLED_MODELS_DIRECTORY / f"{model}.tflite"), None
    if not Path(model).exists():
        names = ", ".join(list_bundled_models())
        raise FileNotFoundError(f"{str(model)!r} is neither a model file nor a bundled model ({names}).")
    from tinysight.embeddings.gallery_file import is_gallery_file

    if not is_gallery_file(Path(model)):
        return read_model_file(model), None
    from tinysight.embeddings.store import EmbeddingStore

    store = EmbeddingStore(model)
    return store.embedder, store


def _select_threshold(card: Card, max_error: float | None, threshold: float | None) -> float:
    if threshold is not None:
        if max_error is not None:
            raise OptionError(
                f"threshold={threshold!r} and max_error={max_error!r} both set the minimum confidence. "
                "Pass only one."
            )
        if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise OptionError(f"threshold={threshold!r} is not a confidence from 0 to 1. Pass 0.9 for 90 %.")
        return float(threshold)
    if max_error is not None:
        validate_max_error(max_error)
    if card.is_embedder:
        from tinysight.embeddings.open_set import compute_match_threshold

        return compute_match_threshold(max_error)
    return card.calibration.threshold if max_error is None else card.calibration.get_threshold(max_error)
