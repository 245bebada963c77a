"""A country's postcode formats and address vocabulary, parsed from a TOML file."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, fields
from itertools import combinations
from pathlib import Path
from typing import Any

from tinysight.errors import DataError, OptionError
from tinysight.io.text_files import read_text
from tinysight.postal.vocabulary import Vocabulary

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

COUNTRIES_DIRECTORY = Path(__file__).parent / "countries"
# Lookalikes are identical in many fonts. Similar glyphs are confused in handwriting and in small print.
DIGIT_BY_LOOKALIKE = {"O": "0", "o": "0", "I": "1", "l": "1"}
_LETTER_BY_LOOKALIKE = {"0": "O", "1": "I"}
_SIMILAR_GLYPHS = dict(zip("/DZzSsGbBgq2568", "10225566899ZSGB", strict=True))
_MAX_SIMILAR_GLYPH_COUNT = 2
_POSITIONS = ("start", "end", "any")
_FORMAT = re.compile(r"[9A]{2,10}|[9A]{1,6}[ -][9A]{1,6}")


@dataclass(frozen=True, eq=False)
class Country:
    """The keys of a country file, which docs/mail.md describes."""

    formats: tuple[str, ...]
    pattern: re.Pattern[str]
    position: str
    numeral_models: tuple[str, ...]
    names: Vocabulary
    foreign_names: Vocabulary
    destination_words: Vocabulary
    sender_words: Vocabulary
    postcode_labels: Vocabulary
    unit_labels: Vocabulary
    reference_labels: Vocabulary
    street_words: Vocabulary
    titles: Vocabulary
    endorsements: Vocabulary

    def format_code(self, text: str) -> str | None:
        """Return the standard spelling of the postcode `text`, or None if it is not a valid one."""
        characters = re.sub(r"[ |-]", "", text)
        spellings = (_apply_format(characters, code_format) for code_format in self.formats)
        return next((code for code in spellings if code and self.pattern.fullmatch(code)), None)

    def list_similar_codes(self, text: str) -> set[str]:
        """Return the valid codes that differ from `text` by the fewest similar glyphs, such as S for 5."""
        if len(text) > max(map(len, self.formats)):
            return set()
        indices = [index for index, character in enumerate(text) if character in _SIMILAR_GLYPHS]
        for count in range(1, _MAX_SIMILAR_GLYPH_COUNT + 1):
            spellings = (
                "".join(_SIMILAR_GLYPHS[c] if index in replaced else c for index, c in enumerate(text))
                for replaced in combinations(indices, count)
            )
            if codes := set(filter(None, map(self.format_code, spellings))):
                return codes
        return set()


def get_first_part(code: str) -> str:
    """Return the part of a code or a format before its separator: a ZIP code, an outward code or an FSA."""
    return re.split("[ -]", code)[0]


def load_country(country: str | os.PathLike[str]) -> Country:
    """Load a bundled country by its ISO 3166 code, or else the TOML file at that path.

    Raises:
        DataError: The file is invalid.
        OptionError: `country` is neither bundled nor a file.
    """
    bundled = {path.stem: path for path in sorted(COUNTRIES_DIRECTORY.glob("??.toml"))}
    path = bundled.get(str(country).upper(), Path(str(country)))
    if not path.is_file():
        raise OptionError(f"country={country!r} is neither a TOML file nor one of {', '.join(bundled)}.")
    values, common = _read_toml(path), _read_toml(COUNTRIES_DIRECTORY / "common.toml")
    keys = [field.name for field in fields(Country)]
    for key, value in values.items():
        if key not in keys:
            raise DataError(f"{path} has the unknown key {key!r}. The keys are {', '.join(keys)}.")
        if key in ("pattern", "position"):
            if not isinstance(value, str):
                raise DataError(f"{path}: {key} = {value!r} must be a string.")
        elif not (isinstance(value, list) and all(isinstance(entry, str) for entry in value)):
            raise DataError(f"{path}: {key} = {value!r} must be a list of strings.")
    formats, position = values.get("formats", []), values.get("position", "any")
    if not (formats and all(map(_FORMAT.fullmatch, formats))):
        raise DataError(
            f"{path}: formats = {formats!r} is invalid. Write 9 for a digit and A for a letter, with at most "
            'one space or hyphen, as in formats = ["9999 AA"].'
        )
    if position not in _POSITIONS:
        raise DataError(f"{path}: position = {position!r} must be one of {', '.join(_POSITIONS)}.")
    try:
        pattern = re.compile(values.get("pattern", ".*"))
    except re.error as error:
        raise DataError(f"{path}: pattern is not a regular expression: {error}.") from None
    vocabularies = {key: Vocabulary(common.get(key, []) + values.get(key, [])) for key in ("names", *common)}
    return Country(tuple(formats), pattern, position, tuple(values.get("numeral_models", ())), **vocabularies)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path} is not valid TOML: {error}.") from None


def _apply_format(characters: str, code_format: str) -> str | None:
    """Return `characters` with the separator of `code_format`, or None if they are not of its classes."""
    classes = re.sub("[ -]", "", code_format)
    if len(characters) != len(classes) or not characters.isascii():
        return None
    code = ""
    for character, character_class in zip(characters, classes, strict=True):
        is_digit = character_class == "9"
        code += (DIGIT_BY_LOOKALIKE if is_digit else _LETTER_BY_LOOKALIKE).get(character, character).upper()
        if not (code[-1].isdecimal() if is_digit else code[-1].isalpha()):
            return None
    index = len(get_first_part(code_format))
    return code[:index] + code_format[index : index + 1] + code[index:]
