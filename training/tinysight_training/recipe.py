"""The training configuration, read from a TOML recipe file."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from tinysight.core.types import MAX_WIDTH, WIDTH_STEP
from tinysight.errors import DataError
from tinysight.model import list_bundled_models
from tinysight_training.registry import TASK_SPECIFIC_KEYS, TASK_SPECS, TaskSpec
from tinysight_training.resources import find_resource, list_resource_names, parse_toml, read_toml

FIELD_BY_KEY = {
    "about": "description",
    "network": "network",
    "start_from": "initial_weights_path",
    "backbone": "backbone",
    "teacher": "teacher",
    "frozen_share": "frozen_fraction",
    "head": "head",
    "components": "component_count",
    "size": "input_size",
    "width": "input_width",
    "fill": "glyph_size",
    "binarise": "binarize",
    "epochs": "epochs",
    "patience": "early_stopping_epochs",
    "steps": "steps_per_epoch",
    "batch": "batch_size",
    "optimizer": "optimizer",
    "rate": "learning_rate",
    "schedule": "learning_rate_schedule",
    "weight_decay": "weight_decay",
    "smoothing": "label_smoothing",
    "seed": "seed",
    "validation": "validation_fraction",
    "validate_on": "validation_collections",
    "test": "test_fraction",
    "per_class": "max_samples_per_class",
    "left_out": "excluded_labels",
    "augment": "augmentation_strength",
    "copies": "augmented_copy_count",
    "clipped_share": "truncated_fraction",
    "mix": "collection_weights",
    "refuse_share": "negative_fraction",
    "refuse_glyphs": "negative_characters",
    "fonts": "font_directory",
    "font_share": "font_fraction",
    "pen": "stroke_templates",
    "pen_share": "stroke_template_fraction",
    "licences": "licenses",
    "marks": "punctuation",
    "dots": "dot_characters",
    "unmarked": "unpunctuated_collections",
    "refuse_words": "negative_word_lists",
    "digits": "digits",
    "lenient": "lenient_collections",
    "real_share": "real_line_fraction",
    "shapes": "network_shapes",
    "styles": "style_weights",
    "words": "word_list",
    "widths": "bucket_widths",
}
"""The `Recipe` field for each key of recipe files, `--set` and plan.json. The keys are a public format."""

_CHOICES_BY_KEY = {
    "network": tuple(TASK_SPECS),
    "optimizer": ("adamw", "adam", "adagrad", "rmsprop", "sgd"),
    "schedule": ("cosine", "constant"),
}
_SHAPE_NAMES = ("small", "medium", "large")
_POSITIVE_KEYS = ("epochs", "batch", "rate", "size", "fill")
_FRACTION_KEYS = (
    "validation",
    "frozen_share",
    "test",
    "smoothing",
    "clipped_share",
    "refuse_share",
    "font_share",
    "pen_share",
    "real_share",
)
_STRING_LIST_KEYS = ("validate_on", "left_out", "unmarked", "refuse_words", "lenient")


@dataclass(frozen=True)
class Recipe:
    """A validated training configuration. docs/recipes.md describes each field under its recipe key.

    Serialize it with `to_dict`, never `asdict`: the field names are not the stored keys.
    """

    description: str = ""
    network: str = "glyph"
    initial_weights_path: str = ""
    backbone: str = ""
    teacher: str = ""
    frozen_fraction: float = 0.45
    head: str = ""
    component_count: int = 50
    input_size: int = 32
    input_width: int = 0
    glyph_size: int = 28
    binarize: bool = False

    epochs: int = 10
    early_stopping_epochs: int = 0
    steps_per_epoch: int = 0
    batch_size: int = 64
    optimizer: str = "adamw"
    learning_rate: float = 0.004
    learning_rate_schedule: str = "cosine"
    weight_decay: float = 0.05
    label_smoothing: float = 0.0
    seed: int = 0

    validation_fraction: float = 0.1
    validation_collections: list[str] = field(default_factory=list)
    test_fraction: float = 0.1
    max_samples_per_class: list[int] = field(default_factory=list)
    excluded_labels: list[str] = field(default_factory=list)
    augmentation_strength: float = 1.0
    augmented_copy_count: int = 0
    truncated_fraction: float = 0.0
    collection_weights: dict[str, float] = field(default_factory=dict)
    negative_fraction: float = 0.0
    negative_characters: str = ""
    font_directory: str = ""
    font_fraction: float = 0.0
    stroke_templates: str = ""
    stroke_template_fraction: float = 0.0
    licenses: dict[str, str] = field(default_factory=dict)

    punctuation: str = ".,-/:"
    dot_characters: str = ""
    unpunctuated_collections: list[str] = field(default_factory=list)
    negative_word_lists: list[str] = field(default_factory=list)

    digits: str = ""
    lenient_collections: list[str] = field(default_factory=list)
    real_line_fraction: float = 0.0
    network_shapes: list[str] = field(default_factory=list)
    style_weights: dict[str, float] = field(default_factory=dict)
    word_list: str = ""
    bucket_widths: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        values = self.to_dict()

        def check_key(key: str, is_valid: bool, requirement: str) -> None:
            if not is_valid:
                raise DataError(f"The recipe's {key} is {values[key]!r}, but must be {requirement}.")

        for key, choices in _CHOICES_BY_KEY.items():
            check_key(key, values[key] in choices, f"one of {', '.join(choices)}")
        for key, value in values.items():
            if isinstance(value, int | float):
                check_key(key, 0 <= value < math.inf, "0 or more")
        for key in _POSITIVE_KEYS:
            check_key(key, values[key] > 0, "above 0")
        for key in _FRACTION_KEYS:
            check_key(key, values[key] < 1, "below 1")
        check_key("validation", self.validation_fraction > 0, "above 0, since conversion is checked on it")
        check_key("size", self.input_size >= 16, "16 or more")
        if self.task_spec.uses_glyph_size:
            check_key("fill", self.glyph_size <= self.input_size, f"at most size, which is {self.input_size}")
        for key in ("mix", "styles"):
            check_key(
                key, all(isinstance(w, int | float) and w > 0 for w in values[key].values()), "positive"
            )
        counts = self.max_samples_per_class
        check_key(
            "per_class",
            len(counts) in (0, 3) and all(type(count) is int and count > 0 for count in counts),
            "three counts, for training, validation and test",
        )
        defaults = {definition.name: definition.default for definition in fields(self)}
        for key, value in values.items():
            if not self.supports_key(key):
                is_unset = not value or value == defaults[FIELD_BY_KEY[key]]
                check_key(key, is_unset, f"omitted, since the {self.network} network cannot use it")
        min_width = self.task_spec.min_input_width
        check_key("width", not 0 < self.input_width < min_width, f"{min_width} or more")
        for key in _STRING_LIST_KEYS:
            check_key(key, all(isinstance(item, str) for item in values[key]), "a list of quoted strings")
        check_key("marks", set(self.punctuation) <= set(".,-/:"), "made of . , - / and :")
        digit_values = [unicodedata.decimal(digit, -1) for digit in self.digits]
        check_key("digits", digit_values in ([], list(range(10))), "one script's ten digits, from zero")
        if self.supports_key("shapes"):
            check_key(
                "shapes",
                len(self.network_shapes) in (1, 2)
                and all(name in _SHAPE_NAMES for name in self.network_shapes),
                f"one or two of {', '.join(_SHAPE_NAMES)}",
            )
        if self.supports_key("widths"):
            widths = self.bucket_widths
            are_multiples = all(type(w) is int and 0 < w <= MAX_WIDTH and w % WIDTH_STEP == 0 for w in widths)
            check_key(
                "widths",
                are_multiples and widths == sorted(widths) and max(widths, default=0) >= 2 * self.input_size,
                f"ascending multiples of {WIDTH_STEP}, the last from twice size to {MAX_WIDTH}",
            )
        check_key(
            "real_share", self.real_line_fraction + self.negative_fraction <= 1, "at most 1 - refuse_share"
        )
        if self.negative_characters:
            check_key("refuse_glyphs", self.negative_fraction > 0, "omitted unless refuse_share is above 0")
        if self.starts_from_converted_model:
            check_key(
                "start_from",
                self.task_spec.loads_converted_weights,
                f"a run's model.keras, since the {self.network} network cannot start from a converted model",
            )
        if self.stroke_template_fraction:
            check_key("pen_share", bool(self.stroke_templates), "0 unless pen is set")
        check_key("refuse_share", self.real_fraction > 0, "below 1 with font_share and pen_share added")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Recipe:
        """Build a recipe from `values` by recipe key. Missing keys take their defaults.

        Raises:
            DataError: If a key is unknown, or a value has the wrong type or is out of range.
        """
        defaults = cls().to_dict()
        for key, value in values.items():
            if key not in defaults:
                raise DataError(f"A recipe has no key {key!r}. The keys are: {', '.join(defaults)}.")
            expected_type = type(defaults[key])
            if type(value) is not expected_type and (type(value), expected_type) != (int, float):
                raise DataError(
                    f"The recipe's {key} is {value!r}, but must be of type {expected_type.__name__}."
                )
        return cls(**{FIELD_BY_KEY[key]: value for key, value in values.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return every value by its recipe key, as plan.json stores it."""
        values = asdict(self)
        return {key: values[field_name] for key, field_name in FIELD_BY_KEY.items()}

    def supports_key(self, key: str) -> bool:
        """Return whether this recipe's network allows the recipe key `key` to be set."""
        return key not in TASK_SPECIFIC_KEYS or key in self.task_spec.recipe_keys

    @property
    def task_spec(self) -> TaskSpec:
        """The registry entry for `network`."""
        return TASK_SPECS[self.network]

    @property
    def starts_from_converted_model(self) -> bool:
        """Whether `initial_weights_path` names a bundled model or a converted file, not a Keras file."""
        source = self.initial_weights_path
        return bool(source) and (
            source.lower().endswith((".tflite", ".onnx")) or source in list_bundled_models()
        )

    @property
    def real_fraction(self) -> float:
        """The fraction of each batch that is sampled from the training data."""
        return 1 - self.negative_fraction - self.font_fraction - self.stroke_template_fraction


def load_builtin_recipes() -> dict[str, Recipe]:
    """Return the packaged recipes by name."""
    return {name: load_recipe(name) for name in list_resource_names("recipes", ".toml")}


def load_recipe(name: str, settings: Iterable[str] = ()) -> Recipe:
    """Load a recipe and apply overrides.

    Args:
        name: The name of a built-in recipe, or the path of a TOML file.
        settings: Overrides of the form `key=value`, as `--set` takes them.

    Returns:
        The validated recipe.

    Raises:
        DataError: If the file, a key or a value is invalid.
    """
    values = _merge_base_recipe(read_toml(find_resource("recipes", name, ".toml")))
    defaults = Recipe().to_dict()
    for setting in settings:
        key, separator, text = (part.strip() for part in setting.partition("="))
        if not separator:
            raise DataError(f"--set takes key=value, not {setting!r}.")
        if isinstance(defaults.get(key, ""), str):
            values[key] = text
        else:
            values[key] = parse_toml(f"value = {text}", f"--set {setting}")["value"]
    return Recipe.from_dict(values)


def _merge_base_recipe(values: dict[str, Any]) -> dict[str, Any]:
    """Overlay `values` on the built-in recipe that its `base` key names, if it has one."""
    if "base" not in values:
        return values
    base_name = values.pop("base")
    if base_name not in list_resource_names("recipes", ".toml"):
        raise DataError(
            f"The recipe's base is {base_name!r}, but must be one that `tinysight train --list` shows."
        )
    return load_recipe(base_name).to_dict() | values
