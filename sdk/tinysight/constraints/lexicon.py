"""A set of allowed texts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tinysight.errors import DataError
from tinysight.text.normalization import normalize_text


class Lexicon:
    """The texts that a reading may have. `text in lexicon` ignores whitespace and the script of digits.

    Lookup takes constant time. `tinysight.load` raises OptionError if the model can read no entry.

    Args:
        entries: The allowed texts. A number is rejected, because it has lost any leading zeros.

    Raises:
        DataError: `entries` is not an iterable of strings, or has no non-blank entry.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        if isinstance(entries, str | bytes) or not isinstance(entries, Iterable):
            raise DataError(
                f"A lexicon is a list of strings, not {entries!r:.60}. For a file, use Lexicon.from_file."
            )
        self._entries = set(map(_normalize_entry, entries))
        self._entries.discard("")
        if not self._entries:
            raise DataError("The lexicon is empty, so no reading could match. Give entries, or None.")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], column: str | int | None = None) -> Lexicon:
        """Load a UTF-8 file with one entry per line, or a comma-, semicolon- or tab-separated table.

        The default column is the one with a code header: pin, zip, plz, sku, ean, upc, gtin, or a name that
        ends in "code". A header such as "state code" counts only if no column looks more like codes. Without
        such a header, it is the only column with digits, if nearly all of its cells have one length.

        Title and header rows above codes are skipped. Above words, the first row is skipped only if it is a
        code header or word, name, label, text, entry, value or lexicon, and never in a .txt file. A list of
        amounts such as 1,250 stays whole, but a decimal comma (12,50) needs double quotes.

        A spreadsheet's `="011001"` and `'011001` become 011001. Under a code header, `560037.0` and `560,037`
        become 560037, and `560.037` is an error, because its point may be significant. Without one,
        `560037.0` among other integers is an error. `5.6E+05`, `#N/A` and `####` are errors everywhere.

        Args:
            path: The file.
            column: A name in the header, or a 1-based column number. If None, a table must have exactly one
                column that is identifiable as codes.

        Raises:
            DataError: The file is empty, oversized or ambiguous, or a spreadsheet has corrupted its values.
            OptionError: `column` is neither a string nor a positive integer.
            OSError: The file cannot be read.
        """
        # Imported lazily to keep start-up fast.
        from tinysight.constraints.lexicon_file import read_lexicon_entries

        return cls(read_lexicon_entries(Path(path), column))

    def __contains__(self, text: str) -> bool:
        return normalize_text(text) in self._entries

    def __iter__(self) -> Iterator[str]:
        """Iterate over the normalized entries, in arbitrary order."""
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Lexicon({len(self):,} entries)"


def _normalize_entry(entry: str) -> str:
    """Return `entry` normalized, or raise DataError if it is not a string."""
    if not isinstance(entry, str):
        raise DataError(
            f"The lexicon entry {entry!r:.60} is not a string. Give strings: numbers lose leading zeros."
        )
    return normalize_text(entry)
