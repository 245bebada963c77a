"""Soft targets from an ensemble of converted classifiers, for knowledge distillation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tinysight.core.types import FloatArray
from tinysight.decoding.confidence import softmax
from tinysight.errors import DataError
from tinysight.model import open_model
from tinysight.preprocessing import Preprocessor

# The labels keep the remainder, so that the student can correct an error that the teachers share.
_TEACHER_WEIGHT = 0.7


class TeacherEnsemble:
    """The bundled models or model files that `names` joins with "+".

    Raises:
        DataError: If one has other `labels` or another `preprocessor` than the student.
    """

    def __init__(self, names: str, labels: Sequence[str], preprocessor: Preprocessor) -> None:
        self._models = [open_model(name, device="cpu") for name in names.split("+")]
        for card in (model.card for model in self._models):
            if (list(card.labels), card.preprocessing) != (list(labels), preprocessor):
                raise DataError(
                    f"The recipe's teacher {card.name!r} must have the data's labels, and the recipe's "
                    "size, fill and binarise."
                )

    def soften_targets(self, images: FloatArray, targets: FloatArray) -> FloatArray:
        """Blend the one-hot `targets` with the teachers' mean probabilities for the same `images`.

        Raises:
            DataError: If a teacher and the student differ in whether they have a reject class.
        """
        pixels = images.astype(np.uint8)
        outputs = [softmax(model.runtime.run(pixels)) for model in self._models]
        if any(output.shape != targets.shape for output in outputs):
            raise DataError("The recipe's refuse_share must be above 0 exactly if its teachers' was.")
        blended = _TEACHER_WEIGHT * np.mean(outputs, axis=0) + (1 - _TEACHER_WEIGHT) * targets
        return np.asarray(blended, np.float32)
