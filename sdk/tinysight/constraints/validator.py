"""A predicate on the text of a reading, such as a check digit."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from tinysight.constraints.check_digits import SCHEMES
from tinysight.constraints.pattern import Pattern
from tinysight.errors import OptionError, TinysightError
from tinysight.text.normalization import normalize_text

ValidatorLike = str | Callable[[str], object]


class Validator:
    """A built-in check digit scheme, or the caller's function.

    A function runs on the reading thread, for each hypothesis that satisfies the other constraints.
    `tinysight.load` raises OptionError if the model lacks a character of `alphabet`, or if the validator
    rejects every lexicon entry or label.

    Args:
        source: A key of `SCHEMES`; or a callable that takes the normalized text, and rejects it by returning
            a false value or raising ValueError.

    Attributes:
        name: The name of the scheme or the function, for messages.
        alphabet: The characters that a model must read; empty for a callable.

    Raises:
        OptionError: `source` is neither.
    """

    def __init__(self, source: ValidatorLike) -> None:
        self._function: Callable[[str], object]
        self._pattern: Pattern | None = None
        if isinstance(source, str) and source in SCHEMES:
            pattern, self.alphabet, self._function = SCHEMES[source]
            self.name, self._pattern = source, Pattern(pattern)
        elif callable(source):
            self.name, self.alphabet, self._function = getattr(source, "__name__", repr(source)), "", source
        else:
            raise OptionError(
                f"validator={source!r:.60} is not supported. Pass {', '.join(map(repr, SCHEMES))}, or a "
                "callable such as stdnum.iban.is_valid."
            )

    def matches_format(self, text: str) -> bool:
        """Return whether `text` has the scheme's format, whatever its check digit; True for a callable."""
        return self._pattern is None or self._pattern.matches(text)

    def matches(self, text: str) -> bool:
        """Return whether `text` is valid. The callable's exceptions propagate, except ValueError.

        Raises:
            OptionError: The callable returned None or an awaitable.
        """
        if not (text := normalize_text(text)) or not self.matches_format(text):
            return False
        try:
            result = self._function(text)
        except TinysightError:  # Some are ValueErrors, but none means that the text is invalid.
            raise
        except ValueError:
            return False
        # None means valid in some libraries and invalid in others, and is what a missing `return` gives.
        if result is None or isinstance(result, Awaitable):
            raise OptionError(
                f"validator={self.name} returned {result!r:.60} for {text!r:.60}. It must return True for a "
                "valid text, and return False or raise ValueError for an invalid one."
            )
        return bool(result)

    def __repr__(self) -> str:
        return f"Validator({self.name!r})"
