"""Build the word list of the bundled text-line readers from wordfreq, whose data is under CC BY-SA 4.0."""

from __future__ import annotations

import re
from pathlib import Path

from tinysight.errors import MissingExtraError
from tinysight.io.atomic import write_atomically
from tinysight.text.accents import fold_accents

# The length of each language's top list, and the factor on its ranks in the merged order.
_LANGUAGES = {"en": (24000, 1), "fr": (9000, 3.5), "de": (4000, 9), "es": (2500, 14), "it": (2500, 14)}
_WORD_PATTERN = re.compile("[a-zà-ÿ]{2,14}|a|à")


def write_word_list(path: Path) -> None:
    """Write one word to a line, most frequent first, unless `path` exists.

    Raises:
        MissingExtraError: wordfreq is not installed.
    """
    if path.exists():
        return
    words = _list_words()
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as destination:
        destination.write_text("\n".join(words), encoding="utf-8")


def build_prior_word_list() -> bytes:
    """Return the same words without accents, as `WordPrior` takes them. See `write_word_list`."""
    words = dict.fromkeys(map(fold_accents, _list_words()))
    return "\n".join(filter(str.isascii, words)).encode()


def _list_words() -> list[str]:
    try:
        from wordfreq import top_n_list
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            "Building the word list needs wordfreq: pip install wordfreq==3.1.1"
        ) from error
    ranked_words = sorted(
        ((rank + 3) * factor, word)
        for language, (count, factor) in _LANGUAGES.items()
        for rank, word in enumerate(top_n_list(language, count))
        if _WORD_PATTERN.fullmatch(word)
    )
    return list(dict.fromkeys(word for _, word in ranked_words))
