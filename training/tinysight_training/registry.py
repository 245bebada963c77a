"""Map each value of a recipe's `network` to its training task.

This module does not import Keras, so that recipes are validated and data is split before the backend loads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinysight.datasets import Sample
    from tinysight_training.engine.task import TrainingTask
    from tinysight_training.recipe import Recipe


@dataclass(frozen=True)
class TaskSpec:
    """The properties of a training task that are needed before its module is imported.

    Attributes:
        module_name: The module in `tinysight_training.tasks`.
        class_name: The `TrainingTask` subclass in that module.
        recipe_keys: The task-specific recipe keys that it supports. Setting another task's key is an error.
        splits_by_identity: Whether splits and folds hold out whole identities, for open-set evaluation.
        uses_glyph_size: Whether the recipe's `fill` applies, and so must not exceed `size`.
        min_input_width: The minimum for the recipe's `width`, when that is set.
        loads_converted_weights: Whether `start_from` may name a bundled model or an int8 TFLite file.
    """

    module_name: str
    class_name: str
    recipe_keys: tuple[str, ...] = ()
    splits_by_identity: bool = False
    uses_glyph_size: bool = False
    min_input_width: int = 0
    loads_converted_weights: bool = False


_END_TO_END_KEYS = ("start_from", "refuse_share")
_TEXT_KEYS = (*_END_TO_END_KEYS, "font_share", "mix")
_GLYPH_POOL_KEYS = (*_TEXT_KEYS, "pen_share", "clipped_share")
_GLYPH_KEYS = (*_GLYPH_POOL_KEYS, "binarise", "refuse_glyphs", "teacher")
_LINE_KEYS = (*_GLYPH_POOL_KEYS, "marks", "dots", "unmarked", "refuse_words")
_TEXT_LINE_KEYS = (
    *(*_END_TO_END_KEYS, "mix", "clipped_share", "dots", "unmarked", "refuse_words"),
    *("digits", "lenient", "real_share", "shapes", "styles", "words", "widths"),
)

TASK_SPECS = {
    "glyph": TaskSpec("glyph", "GlyphTask", _GLYPH_KEYS, uses_glyph_size=True, loads_converted_weights=True),
    "paper-arabic-cnn": TaskSpec("glyph", "ArabicCnnTask", _GLYPH_KEYS, uses_glyph_size=True),
    "line": TaskSpec("line", "LineTask", _LINE_KEYS, loads_converted_weights=True),
    "text": TaskSpec("text_line", "TextLineTask", _TEXT_LINE_KEYS, loads_converted_weights=True),
    "word": TaskSpec("word", "WordTask", (*_TEXT_KEYS, "width"), min_input_width=32),
    "frozen": TaskSpec("frozen_backbone", "FrozenBackboneTask", ("backbone", "head", "copies", "width")),
    "photo": TaskSpec("photo", "PhotoTask", (*_END_TO_END_KEYS, "backbone", "teacher", "frozen_share")),
    "paper-produce-cnn": TaskSpec("produce_cnn", "ProduceCnnTask"),
    "eigenfaces": TaskSpec("eigenfaces", "EigenfaceTask", ("head", "components", "copies", "width")),
    "face": TaskSpec("face", "FaceEmbeddingTask", ("components", "copies"), splits_by_identity=True),
}
TASK_SPECIFIC_KEYS = frozenset(key for spec in TASK_SPECS.values() for key in spec.recipe_keys)


def create_task(
    recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
) -> TrainingTask:
    """Import and instantiate the training task for `recipe.network`.

    Args:
        recipe: The training configuration.
        train_samples: The training split.
        negative_samples: Real out-of-distribution images that the model must reject.

    Returns:
        The task, ready for `train_model`.

    Raises:
        DataError: If the task cannot train with this recipe or these samples.
    """
    spec = recipe.task_spec
    task_class = getattr(import_module(f"tinysight_training.tasks.{spec.module_name}"), spec.class_name)
    task: TrainingTask = task_class(recipe, train_samples, negative_samples)
    return task
