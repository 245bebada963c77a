"""Checks a postcode against the town, district and state that are written in its address.

A listed name near the code rescores the hypotheses, within the limit of `MIN_RESCORING_RATIO`. A code
conflicts with another state, and with a last locality that has no code with the same first `_AREA_LENGTH`
characters, unless its own town or district is written too. A conflict is refused as "no match". Unlisted
names, streets that are named after towns, and other scripts than Latin have no effect.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from enum import IntEnum
from functools import lru_cache, partial

from tinysight.postal.country import Country
from tinysight.postal.directory import Directory
from tinysight.postal.vocabulary import Vocabulary, fold_text

# "Bengaluru" names BENGALURU URBAN, and "Dist. Kollam" names KOLLAM.
_QUALIFIERS = Vocabulary(
    ("urban", "rural", "suburban", "city", "district", "distt", "dist", "dt", "county", "state", "and")
)
_MAX_NAME_WORD_COUNT = 4
_MIN_NAME_LENGTH, _MIN_APPROXIMATE_LENGTH, _MIN_MISREAD_LENGTH = 4, 6, 10
_MIN_AGREEING_SIMILARITY, _MIN_CONFLICTING_SIMILARITY = 0.8, 0.9
_AREA_LENGTH = 3  # A city's name is also written in the adjacent districts that share this prefix.


class Agreement(IntEnum):
    """How the written names relate to one code."""

    CONFLICT = 0
    NONE = 1
    STATE = 2
    LOCALITY = 3


class PlaceIndex:
    """The names of a directory. A locality is a town or a district."""

    def __init__(self, directory: Directory, country: Country) -> None:
        self._directory, self._country = directory, country
        self._areas_by_locality: dict[str, set[str]] = {}
        self._states: set[str] = set()
        for code, places in directory.items():
            for town, district, state in places:
                self._states.add(_normalize_name(state))
                for name in (town, district):
                    self._areas_by_locality.setdefault(_normalize_name(name), set()).add(code[:_AREA_LENGTH])
        self._states.discard("")
        self._areas_by_locality.pop("", None)

    def __bool__(self) -> bool:
        return bool(self._states or self._areas_by_locality)

    def compare(self, texts: Sequence[str], codes: Sequence[str]) -> list[Agreement]:
        """Return the agreement of each of the directory's `codes` with the last lines of an address.

        Args:
            texts: The lines, without the addressee's name and without the code.
            codes: Keys of the directory.
        """
        fields = self._split_fields(texts)
        phrases = [phrase for words in fields for phrase in _list_phrases(words)]
        get_final_names = lru_cache(None)(partial(self._find_final_names, fields))
        is_written = lru_cache(None)(lambda name: _is_among(name, phrases))
        agreements = []
        for code in codes:
            towns, districts, states = (
                set(map(_normalize_name, names)) - {""} for names in zip(*self._directory[code], strict=True)
            )
            if any(map(is_written, towns | districts)):
                agreements.append(Agreement.LOCALITY)
                continue
            state, areas = get_final_names()
            if areas and (towns or districts) and code[:_AREA_LENGTH] not in areas:
                agreements.append(Agreement.CONFLICT)
            elif any(map(is_written, states)):
                agreements.append(Agreement.STATE)
            else:
                agreements.append(Agreement.CONFLICT if state and states else Agreement.NONE)
        return agreements

    def _split_fields(self, texts: Sequence[str]) -> list[list[str]]:
        """Return the words of each comma-separated field. A street is often named after another town."""
        country = self._country
        fields: list[list[str]] = []
        for field in (field for text in texts for field in re.split("[,;()]", text)):
            name = _QUALIFIERS.remove_from(country.postcode_labels.remove_from(field))
            words = [word for word in name.split() if not word.isdecimal()]
            is_street = (
                country.street_words.occurs_in(field) and "".join(words) not in self._areas_by_locality
            )
            if is_street:
                fields.append([])
            elif words and country.names.remove_from(name):
                fields.append(words)
        return fields

    def _find_final_names(self, fields: list[list[str]]) -> tuple[str | None, set[str]]:
        """Return the state that ends the address, and the areas of the locality that is the field before it.

        Only these can conflict: an earlier field may be a neighborhood that has the name of a distant town.
        """
        *earlier, words = fields or [[]]
        start = next((start for start in range(len(words)) if "".join(words[start:]) in self._states), None)
        state = None if start is None else "".join(words[start:])
        if start is not None:
            words = words[:start] or (earlier[-1] if earlier else [])
        name = "".join(words)
        if len(name) < _MIN_NAME_LENGTH:
            return state, set()
        if name not in self._areas_by_locality:
            similar = [
                other for other in self._areas_by_locality if len(other) == len(name) >= _MIN_MISREAD_LENGTH
            ]
            name = next(iter(get_close_matches(name, similar, 1, _MIN_CONFLICTING_SIMILARITY)), name)
        return state, self._areas_by_locality.get(name, set())


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    return re.sub(r"[\d :]", "", _QUALIFIERS.remove_from(name) or fold_text(name))


def _list_phrases(words: Sequence[str]) -> list[str]:
    return [
        "".join(words[start:stop])
        for start in range(len(words))
        for stop in range(start + 1, min(start + _MAX_NAME_WORD_COUNT, len(words)) + 1)
    ]


def _is_among(name: str, phrases: list[str]) -> bool:
    if name in phrases or len(name) < _MIN_APPROXIMATE_LENGTH:
        return name in phrases
    similar = [
        phrase for phrase in phrases if abs(len(phrase) - len(name)) < 3 and len(set(name) - set(phrase)) < 3
    ]
    return bool(similar and get_close_matches(name, similar, 1, _MIN_AGREEING_SIMILARITY))
