"""Tasks connect the stages for each kind of model: classify, transcribe and identify.

`Transcriber` has a `LineRecognizer` for each model: a `BinarizedRecognizer` for the kind "line", or a
`CascadeRecognizer` for "text_line". With 90 or 270 in `rotations`, `SidewaysTranscriber` runs one
`Transcriber` for each axis, and selects between them.
"""

from __future__ import annotations

from collections.abc import Sequence

from tinysight.card import Card
from tinysight.core.stages import StageHook, leave_unwrapped
from tinysight.errors import OptionError
from tinysight.model import Model
from tinysight.tasks.base import Task


def get_task_type(card: Card) -> type[Task]:
    """Return the task that serves `card`, by its preprocessing kind. Only that task's module is imported."""
    if card.preprocessing.outputs_sequence:
        from tinysight.tasks.transcribe import Transcriber

        return Transcriber
    if card.is_embedder:
        from tinysight.tasks.identify import Identifier

        return Identifier
    from tinysight.tasks.classify import Classifier

    return Classifier


def create_task(
    models: Sequence[Model], rotations: Sequence[int], stage_hook: StageHook = leave_unwrapped
) -> Task:
    """Create the task for one model, or for several of different scripts. See `Task`.

    Raises:
        OptionError: `models` is empty or mixes tasks or color modes, or `rotations` is not supported.
    """
    cards = [model.card for model in models]
    if len({(get_task_type(card), card.preprocessing.is_color) for card in cards}) != 1:
        kinds = ", ".join(
            f"{card.name}: {card.task}{' in color' * card.preprocessing.is_color}" for card in cards
        )
        raise OptionError(f"Pass one model, or several of one kind. These are: [{kinds}].")
    task_type = get_task_type(cards[0])
    if task_type.supports_rotations and any(rotation % 180 for rotation in rotations):
        from tinysight.tasks.orientation import SidewaysTranscriber

        task_type = SidewaysTranscriber
    return task_type(models, rotations, stage_hook)
