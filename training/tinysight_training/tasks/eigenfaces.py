"""The face classifiers of Baker et al. (2020): Viola-Jones, eigenfaces and Levenberg-Marquardt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice

import keras
import numpy as np

from tinysight.datasets import Dataset, Sample
from tinysight.errors import DataError
from tinysight.preprocessing import FacePreprocessor
from tinysight.tasks.inputs import extract_input
from tinysight_training.data.face_crops import FaceCrops, extract_face_crops
from tinysight_training.engine.history import History, Scores
from tinysight_training.engine.task import TrainingContext, TrainingResult, TrainingTask
from tinysight_training.models.eigenfaces import apply_eigenface_classifier, fit_eigenfaces, project_faces
from tinysight_training.models.levenberg_marquardt import (
    Float64Array,
    ShallowNetwork,
    iterate_levenberg_marquardt,
)
from tinysight_training.models.reject_head import add_reject_head
from tinysight_training.recipe import Recipe

_HEADS = ("ffnn", "elman")
_MIN_HIDDEN_UNITS, _MAX_HIDDEN_UNITS = 20, 32
_MAX_WEIGHT_COUNT = 6000  # An iteration takes quadratic memory and cubic time in the weight count.
_INPUT_SIZES = range(24, 129)


class EigenfaceTask(TrainingTask):
    """Trains a shallow network on eigenface coefficients. Each full-batch iteration counts as an epoch.

    The loss is the squared error. The paper does not specify the hidden layer: it has one tanh unit per
    person, from `_MIN_HIDDEN_UNITS` to `_MAX_HIDDEN_UNITS`, and the outputs are linear. An added reject
    output gives `unknown` unless the face's Gabor features also match the predicted person. It never changes
    the top candidate.
    """

    preprocessor: FacePreprocessor

    def __init__(
        self, recipe: Recipe, train_samples: Sequence[Sample], negative_samples: Sequence[Sample]
    ) -> None:
        super().__init__(recipe, train_samples, negative_samples)
        self.labels = Dataset(list(train_samples)).labels
        height, width = recipe.input_size, recipe.input_width or recipe.input_size
        self.preprocessor = FacePreprocessor(height, width, viola_jones=True)
        class_count, component_count = len(self.labels), recipe.component_count
        if recipe.head not in _HEADS:
            raise DataError(f"The recipe's head is {recipe.head!r}, but must be one of {', '.join(_HEADS)}.")
        if height not in _INPUT_SIZES or width not in _INPUT_SIZES or component_count < 1:
            raise DataError(
                f"The recipe has {component_count} components of {recipe.input_width} x {height} pixels. "
                f"size and width must be from {_INPUT_SIZES[0]} to {_INPUT_SIZES[-1]}, "
                "and components 1 or more."
            )
        hidden_units = min(max(class_count, _MIN_HIDDEN_UNITS), _MAX_HIDDEN_UNITS)
        self._weight_shapes = ShallowNetwork.compute_shapes(
            component_count, hidden_units, class_count, is_elman=recipe.head == "elman"
        )
        weight_count = sum(rows * columns for rows, columns in self._weight_shapes)
        if weight_count > _MAX_WEIGHT_COUNT:
            raise DataError(
                f"{class_count:,} people and {component_count:,} components need {weight_count:,} weights, "
                f"and Levenberg-Marquardt is limited to {_MAX_WEIGHT_COUNT:,}. "
                "Use fewer, or the recipe `face`."
            )

    def train_model(self, context: TrainingContext) -> TrainingResult:
        recipe = self.recipe
        train_crops = extract_face_crops(self.train_samples, self.labels, self.preprocessor, recipe)
        projection = fit_eigenfaces(train_crops.images, recipe.component_count)
        crops_by_split = {
            "training": train_crops,
            "validation": self._extract_validation_crops(context.validation_samples),
        }
        examples = {
            name: (project_faces(crops.images, projection), np.eye(len(self.labels))[crops.identities])
            for name, crops in crops_by_split.items()
        }
        network = ShallowNetwork.initialize_randomly(self._weight_shapes, np.random.default_rng(recipe.seed))
        iterations = iterate_levenberg_marquardt(network, *examples["training"], recipe.weight_decay)
        history: History = []
        for network in islice(iterations, recipe.epochs):
            history.append(_compute_epoch_metrics(network, examples))
            if context.on_epoch_end:
                context.on_epoch_end(history)
        pixels = keras.Input((self.preprocessor.height, self.preprocessor.width, 1), name="pixels")
        logits = add_reject_head(pixels, apply_eigenface_classifier(pixels, projection, network), train_crops)
        return TrainingResult(keras.Model(pixels, logits, name="eigenfaces"), history)

    def _extract_validation_crops(self, samples: Sequence[Sample]) -> FaceCrops:
        """Return the faces of the known identities in `samples`, without augmentation."""
        images, identities = [], []
        for sample in samples:
            if sample.label in self.labels and (face := extract_input(self.preprocessor, sample.grey())):
                images.append(face[0])
                identities.append(self.labels.index(sample.label))
        return FaceCrops(np.array(images, np.uint8), np.array(identities, int))


def _compute_epoch_metrics(
    network: ShallowNetwork, examples: Mapping[str, tuple[Float64Array, Float64Array]]
) -> Scores:
    metrics = {}
    for split_name, (inputs, targets) in examples.items():
        outputs, example_count = network(inputs), max(1, len(inputs))
        correct_count = int((outputs.argmax(1) == targets.argmax(1)).sum())
        metrics[f"{split_name} loss"] = float(((outputs - targets) ** 2).sum()) / example_count
        metrics[f"{split_name} accuracy"] = correct_count / example_count
    return metrics
