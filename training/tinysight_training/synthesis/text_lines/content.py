"""Generate the text of synthetic lines.

Digits are uniform, so that no network learns a prior such as "years start with 18".
"""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from tinysight_training.sampling import choose_random

# Layout directives within a text.
RAISED_CENTS = "\x01"  # What follows is a superscript, and reads as if after a point.
STACKED_FRACTION = "\x02"  # The next two digits are a numerator and a denominator.
WIDE_GAP = "\t"

# In a template, 9 is a digit, N a nonzero digit, A a capital and a a lowercase letter.
_NUMBER_TEMPLATES = (
    *("9.9", "99.9", "9.99", "N9.99", "N99.99", "N99.9", "N999.9", "9.999", "N9999.99", ".99", "9.9999") * 2,
    *("9,9", "99,9", "9,99", "N9,99", "N99,99", "N,999", "N9,999", "N99,999", "N.999", "N9.999", "N99.999"),
    *("N,999.99", "N.999,99", "N,999,999", "N,99,999", "N00", "N000", "N900", "N9.000", "N,000", "N9.00"),
    *("9/9/99", "99/9/99", "99/99/99", "99/99/9999", "99/11/1999", "1/9/19", "99/99", "9/9", "99.99.99"),
    *("99-99-99", "99.99.9999", "9999-99-99", "99:99", "9:99", "99:99:99", "999-9999", "99999-9999", "9-99"),
    *("999 999", "999 999", "99999 99999", "9999 9999", "99 99 99", "N 999", "99 9/9", "9 9/9", "999 99"),
    *("N 1/N", "N N/N", "N9 N/N"),
)
_NUMBER_CONTEXTS = (
    *("-{}", "-{}", "-{}", "{}.", "{}.", "{},", "{}.-", "{}/-", "{}-", "{},-", "${}", "${}", "₹{}"),
    *("₹{}", "₹ {}", "£{}", "€{}", "{}€", "{} €", "¥{}", "#{}", "+{}", "({})", "({})", "{})", "({}"),
    *(
        "{}%",
        "{}°",
        "{}!",
        "-${}",
        "-₹{}",
        "{} g",
        "{} g",
        "{} g",
        "{}g",
        "{} kg",
        "{}kg",
        "{} ml",
        "{} l",
        "{} L",
    ),
    *("{}m", "{} kWh", "~{}", "<{}", ">{}", "±{}", "[{}]", "No.{}", "No. {}", "Rs.{}", "Rs. {}"),
    *("PIN:{}", "Tel: {}", "RM{}", "{}th", "{}st", "{}²", "{}½", "{}¼", "{}¾"),
)
_NUMBER_JOINERS = (
    *(
        WIDE_GAP,
        WIDE_GAP,
        WIDE_GAP,
        ", ",
        ", ",
        ", ",
        " ",
        " ",
        " ",
        ". ",
        "+",
        " + ",
        " $",
        "x",
        " x ",
        "=",
        "*",
        " - ",
    ),
    *(") ",),
)
_CODE_TEMPLATES = (
    *("A9999", "A999", "A99", "A9", "99A", "999A", "9999A", "9A", "99a", "99A999", "9A99"),
    *("99A99999", "AA999", "AA-9999-A99", "A-999", "999-A", "AA9 9AA", "A9A 9A9", "A99 9AA"),
    *("AA99 9AA", "AA9A 9AA", "A9 9AA", "A9A 9A9"),
    *("AA99 AAA", "AAA-9999", "AAA 999", "9AAA999", "AA99AA9999", "AA999999999AA", "AAAA999999"),
    *("-AA9A99", "A9:99:9", "AA/99/999", "99/A", "A.99", "aa99", "a9a9"),
)
_DIGIT_COUNTS = (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 6, 6, 6, 6, 7, 8, 9, 10, 10, 12, 14)
_WORD_CONTEXTS = (
    *("{},", "{},", "{}.", "{}.", "{}:", "{};", "{}'s", "l'{}", "({})", '"{}"', "{}?", "{}!", "{}-"),
    *("{} &", "{}@", "{}/"),
)
_DIGIT_LOOKALIKES = "OoIl"


class ContentGenerator:
    """Random numbers, codes and phrases.

    Args:
        digits: The script's ten digits, from zero.
        words: Words, most frequent first.
        reads_letters: Whether letters are labels. If not, codes omit the letters that look like digits, which
            would only teach the network to doubt 0 and 1.
    """

    def __init__(self, digits: str, words: Sequence[str], reads_letters: bool) -> None:
        self._digits, self._words, self._reads_letters = digits, words, reads_letters
        self._word_weights = np.cumsum((np.arange(len(words)) + 20.0) ** -0.8)
        excluded = "" if reads_letters else _DIGIT_LOOKALIKES
        self._choices = {
            "9": digits,
            "N": digits[1:],
            "0": digits[0],
            "1": digits[1],
            "A": [letter for letter in string.ascii_uppercase if letter not in excluded],
            "a": [letter for letter in string.ascii_lowercase if letter not in excluded],
        }
        kinds: dict[Callable[[Generator], str], tuple[float, float]] = {
            self.generate_number: (0.52, 0.2),
            self._generate_number_in_context: (0.12, 0.06),
            self._generate_two_numbers: (0.075, 0.02),
            self._generate_small_digits: (0.03, 0.024),
            self.generate_code: (0.08, 0.21),
            self._generate_address: (0.09, 0.1),
            self._generate_phrase: (0.085, 0.37),
            self._generate_characters: (0.005, 0.025),
        }
        self._kinds = list(kinds)
        self._kind_weights = np.cumsum([weights[reads_letters] for weights in kinds.values()])

    def generate_text(self, rng: Generator) -> str:
        """Return a text of a random kind, which may contain layout directives."""
        text = self._kinds[self._kind_weights.searchsorted(rng.random() * self._kind_weights[-1])](rng)
        # A space is what separates a number from a code, and without these it would be too rare to learn.
        index = int(rng.integers(1, max(2, len(text))))
        can_split = text.isprintable() and index < len(text) and text[index - 1 : index + 1].isalnum()
        if can_split and rng.random() < (0.15 if text.isdecimal() else 0.3 * any(map(str.isdecimal, text))):
            return f"{text[:index]} {text[index:]}"
        return text

    def generate_digits(self, rng: Generator, count: int = 0) -> str:
        """Return `count` digits, or a random count for 0. They often repeat, which CTC finds hardest."""
        digits = ""
        for _ in range(count or choose_random(_DIGIT_COUNTS, rng)):
            digits += digits[-1] if digits and rng.random() < 0.08 else choose_random(self._digits, rng)
        return digits

    def generate_number(self, rng: Generator) -> str:
        """Return digits, or a formatted amount, date, time or phone number."""
        if rng.random() < 0.62:
            return self.generate_digits(rng)
        return self._fill_template(choose_random(_NUMBER_TEMPLATES, rng), rng)

    def generate_code(self, rng: Generator) -> str:
        """Return an alphanumeric code, such as a postcode or a serial number."""
        if rng.random() < 0.65:
            return self._fill_template(choose_random(_CODE_TEMPLATES, rng), rng)
        template = "".join(choose_random("99999AAAA-", rng) for _ in range(rng.integers(2, 10)))
        return self._fill_template("A" + template if rng.random() < 0.5 else template + "A", rng)

    def _fill_template(self, template: str, rng: Generator) -> str:
        return "".join(choose_random(self._choices.get(slot, slot), rng) for slot in template)

    def _generate_number_in_context(self, rng: Generator) -> str:
        return choose_random(_NUMBER_CONTEXTS, rng).format(self.generate_number(rng)[:7].strip(" .,-/:"))

    def _generate_two_numbers(self, rng: Generator) -> str:
        first, second = (self.generate_number(rng)[:6].strip(" .,-/:") for _ in range(2))
        return first + choose_random(_NUMBER_JOINERS, rng) + second

    def _generate_small_digits(self, rng: Generator) -> str:
        directive = choose_random((RAISED_CENTS, STACKED_FRACTION), rng)
        return self.generate_digits(rng, int(rng.integers(1, 4))) + directive + self.generate_digits(rng, 2)

    def _generate_word(self, rng: Generator) -> str:
        return self._words[self._word_weights.searchsorted(rng.random() * self._word_weights[-1])]

    def _generate_address(self, rng: Generator) -> str:
        word = self._generate_word(rng)
        state = self._fill_template("AA", rng)
        word = choose_random((word.title(), word.title(), word.upper(), word, state), rng)
        is_code = rng.random() < 0.25 * self._reads_letters
        number = self.generate_code(rng) if is_code else self.generate_number(rng)
        if rng.random() < 0.4:
            return number + choose_random((" ", " ", ", "), rng) + word
        return word + choose_random((" ", " ", " ", " - ", "-", " -", ", ", ": ", ". "), rng) + number

    def _generate_phrase(self, rng: Generator) -> str:
        change_case = choose_random((str.lower,) * 7 + (str.title, str.title, str.upper, str.upper), rng)
        words = []
        for _ in range(choose_random((1, 1, 1, 1, 2, 2, 3, 4), rng)):
            word = self._generate_word(rng)
            if rng.random() < 0.1:  # A spliced word, so that names are not corrected to dictionary words.
                word = word[: rng.integers(1, 6)] + self._generate_word(rng)[rng.integers(3) :]
            word = word.title() if rng.random() < 0.08 and change_case is str.lower else change_case(word)
            words.append(choose_random(_WORD_CONTEXTS, rng).format(word) if rng.random() < 0.12 else word)
        return " ".join(words)

    def _generate_characters(self, rng: Generator) -> str:
        characters = [*self._choices["A"], *self._choices["a"], *self._digits, *string.punctuation]
        return "".join(choose_random(characters, rng) for _ in range(rng.integers(2, 10)))
