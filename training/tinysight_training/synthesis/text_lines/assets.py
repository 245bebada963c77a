"""Load the fonts, stroke templates and word lists that a recipe names."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from tinysight.errors import DataError
from tinysight.io.text_files import read_text
from tinysight_training.recipe import Recipe
from tinysight_training.resources import find_resource
from tinysight_training.sampling import choose_random
from tinysight_training.synthesis.fonts import find_font_paths
from tinysight_training.synthesis.line_composition import WriterStyles
from tinysight_training.synthesis.stroke_templates import StrokeTemplates
from tinysight_training.synthesis.text_lines.content import ContentGenerator
from tinysight_training.synthesis.text_lines.renderer import LineAssets, LineRenderer
from tinysight_training.synthesis.text_lines.typefaces import FontTypeface, GlyphImage

HANDWRITING_DIRECTORY = "handwriting"

_DIGIT_TEMPLATES = ("latin-digits", "latin-digits-cursive", "kannada-digits", "arabic-digits")
_SHARED_TEMPLATES = ("latin-text", "currencies")
# Each style's weight in a number reader and in a text reader.
_DEFAULT_STYLE_WEIGHTS = {
    "print": (17, 24),
    "handwriting_font": (18, 30),
    "strokes": (22, 28),
    "samples": (29, 11),
    "seven_segment": (7, 2.5),
    "dot_matrix": (2.5, 2.5),
    "counter": (2, 1),
    "foreign": (2.5, 1),
    "composed": (0, 0),
}
_FOREIGN_WORDS_PER_FONT = 70
_PERSIAN_ONLY_DIGITS = "۴۶"  # They occur among Arabic words, and resemble no Arabic-Indic digit.


def load_line_assets(
    recipe: Recipe,
    labels: Sequence[str],
    digit_samples: Mapping[WriterStyles, float],
    letter_samples: Sequence[WriterStyles] = (),
    foreign_samples: Sequence[WriterStyles] = (),
) -> LineAssets:
    """Load everything that lines are synthesized from.

    Args:
        recipe: Names the fonts, templates and word lists, and may set the style weights.
        labels: The model's alphabet, which starts with its ten digits.
        digit_samples: Real digits, with each collection's weight.
        letter_samples: Real Latin letters.
        foreign_samples: Real glyphs of other scripts.

    Returns:
        The assets. Their `style_weights` is empty if no source has the script's digits.

    Raises:
        DataError: A resource is missing or empty, or the recipe's `styles` names an unavailable style.
    """
    digits, reads_letters = "".join(labels[:10]), any(map(str.isalpha, labels))
    print_fonts, handwriting_fonts = _load_fonts(recipe.font_directory)
    templates = [item for item in map(StrokeTemplates, _DIGIT_TEMPLATES) if digits[-1] in item.labels]
    templates += [StrokeTemplates(recipe.stroke_templates)] if recipe.stroke_templates else []
    foreign_words = _render_foreign_words(recipe, labels, [*print_fonts, *handwriting_fonts])
    has_print = any(font.get_glyph(digits[-1]) for font in print_fonts)
    has_strokes = any(digits[-1] in item.labels for item in templates)
    is_available = {
        "print": has_print,
        "handwriting_font": has_print or any(font.get_glyph(digits[-1]) for font in handwriting_fonts),
        "strokes": has_strokes,
        **dict.fromkeys(("samples", "composed"), bool(digit_samples)),
        **dict.fromkeys(("seven_segment", "dot_matrix", "counter"), has_print and digits == string.digits),
        "foreign": bool((foreign_words or foreign_samples) and (has_strokes or digit_samples)),
    }
    available_styles = [style for style in LineRenderer.STYLES if is_available[style]]
    if unavailable := recipe.style_weights.keys() - set(available_styles):
        raise DataError(
            f"The recipe's styles names {min(unavailable)!r}, but these fonts, templates and samples "
            f"support only {available_styles}."
        )
    default_weights = {style: _DEFAULT_STYLE_WEIGHTS[style][reads_letters] for style in available_styles}
    return LineAssets(
        digits,
        recipe.dot_characters,
        ContentGenerator(digits, _read_words(recipe.word_list or "latin"), reads_letters),
        print_fonts,
        handwriting_fonts,
        [*templates, *map(StrokeTemplates, _SHARED_TEMPLATES)],
        digit_samples,
        letter_samples,
        foreign_samples,
        foreign_words,
        recipe.style_weights or default_weights,
    )


def _load_fonts(directory: str) -> tuple[list[FontTypeface], list[FontTypeface]]:
    """Return the print fonts, which are never empty, and those under `HANDWRITING_DIRECTORY`."""
    print_fonts: list[FontTypeface] = []
    handwriting_fonts: list[FontTypeface] = []
    for path in find_font_paths(directory) if directory else ():
        is_handwriting = HANDWRITING_DIRECTORY in path.relative_to(Path(directory).parent).parts
        (handwriting_fonts if is_handwriting else print_fonts).append(FontTypeface.open(path))
    return print_fonts or [FontTypeface.open_default()], handwriting_fonts


def _read_words(name: str) -> list[str]:
    words = read_text(find_resource("words", name, ".txt")).split()
    if not words:
        raise DataError(f"The word list {name} is empty.")
    return words


def _render_foreign_words(
    recipe: Recipe, labels: Sequence[str], fonts: Sequence[FontTypeface]
) -> list[GlyphImage]:
    """Shape words of each list in the fonts that cover it. A list's weight is how often it is named."""
    rng, counts = np.random.default_rng(recipe.seed), Counter(recipe.negative_word_lists)
    images: list[GlyphImage] = []
    for name, count in counts.items():
        words = _read_words(name)
        rendered = []
        for font in (font for font in fonts if font.get_glyph(words[0][0])):
            for _ in range(_FOREIGN_WORDS_PER_FONT):
                word = _sample_foreign_word(words, name == "arabic", rng)
                if set(word).isdisjoint(labels) and all(map(font.get_glyph, word)):
                    rendered.append(font.render_text(word))
        images += filter(None, rendered[:: max(counts.values()) // count])
    return images


def _sample_foreign_word(words: Sequence[str], is_arabic: bool, rng: Generator) -> str:
    word = choose_random(words, rng)
    if rng.random() < 0.4:
        word = word[: rng.integers(1, len(word) + 1)]
    if is_arabic and rng.random() < 0.12:
        return "".join(choose_random(_PERSIAN_ONLY_DIGITS, rng) for _ in range(rng.integers(1, 3)))
    return word
