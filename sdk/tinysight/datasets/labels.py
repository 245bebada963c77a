"""Label normalization, classification of label sets, and their formatting in messages."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

# The joiners U+200C and U+200D are preserved: they affect the spelling of Persian and Indic words.
_INVISIBLE_CHARACTERS = re.compile("[\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# No-break spaces, Arabic presentation forms and full-width digits. Full NFKC would also map ² to 2.
_COMPATIBILITY_CHARACTERS = re.compile("[\u00a0\u202f\ufb50-\ufdff\ufe70-\ufefc\uff10-\uff19]+")
_MAX_LISTED_ITEMS = 5


def normalize_label(text: str) -> str:
    """Return `text` stripped and in NFC, without bidi controls, presentation forms or no-break spaces.

    Full-width digits become ASCII. Joiners and case are preserved.
    """
    text = _COMPATIBILITY_CHARACTERS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE_CHARACTERS.sub("", text).strip())


def are_transcriptions(labels: Iterable[str]) -> bool:
    """Return whether `labels` are free text rather than classes: over half of them are unique."""
    counts = Counter(labels)
    return 2 * sum(count == 1 for count in counts.values()) > counts.total()


def format_truncated_list(items: Collection[object]) -> str:
    """Join the first five of `items` with commas, and append the count of the remainder."""
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(str, islice(items, _MAX_LISTED_ITEMS))) + suffix
