"""Decodes a postcode from a line's network outputs, and rescores it with the directory and place names."""

from __future__ import annotations

from collections.abc import Sequence

from tinysight.constraints import Constraint
from tinysight.core.calibration import Calibration
from tinysight.decoding.confidence import MIN_RESCORING_RATIO, estimate_pruned_mass, score_hypotheses
from tinysight.decoding.decision import Scores
from tinysight.decoding.line_output import StringDistribution
from tinysight.decoding.transcripts import LineView, search_word
from tinysight.decoding.words import Word
from tinysight.postal.country import Country
from tinysight.postal.directory import Directory, find_entry
from tinysight.postal.place_names import Agreement, PlaceIndex

_BEAM_SCALE = 4
# The probability that a glyph of the wrong class, such as an S among digits, is its similar one.
_SIMILAR_GLYPH_PRIOR, _MIN_RESPELLED_PROBABILITY = 0.5, 0.002
# The likelihood of the written names, given a code, relative to that given a code of the named locality.
_LIKELIHOODS = {
    Agreement.LOCALITY: 1.0,
    Agreement.STATE: 0.1,
    Agreement.NONE: 0.02,
    Agreement.CONFLICT: 0.002,
}


def search_span(views: Sequence[LineView], reference: LineView, start: int, stop: int) -> StringDistribution:
    """Return the probable strings in `views`, at the tokens of `reference` from `start` to before `stop`."""
    output = reference.output
    tokens, column_count = output.tokens, len(output.probabilities)
    # The range includes the adjacent gaps, where the best path may have dropped a character.
    first_column = tokens[start - 1].stop if start else 0
    last_column = tokens[stop].start if stop < len(tokens) else column_count
    if start and tokens[start - 1].character != " ":
        first_column = (first_column + tokens[start].start + 1) // 2
    if stop < len(tokens) and tokens[stop].character != " ":
        last_column = (last_column + tokens[stop - 1].stop) // 2
    return search_word(views, Word(tokens[start:stop], first_column, last_column), _BEAM_SCALE, reference)


class PostcodeScorer:
    """Turns the strings that were read into calibrated postcodes of `country` that are in `directory`."""

    def __init__(self, country: Country, directory: Directory | None) -> None:
        self._country, self._directory = country, directory
        self._places = PlaceIndex(directory or {}, country)

    def needs_place_names(self, code: str | None, place_texts: Sequence[str]) -> bool:
        """Return whether the directory has names, and `place_texts` do not yet confirm `code`."""
        if not (self._directory and self._places):
            return False
        is_listed = code and find_entry(self._directory, code)
        return not (code and is_listed) or self._compare_names([code], place_texts) != [Agreement.LOCALITY]

    def compute_best_probability(self, distribution: StringDistribution) -> float:
        """Return the probability of the best text, before any rescoring."""
        return max(self._pool_spellings(distribution)[0].values(), default=0.0)

    def score(
        self, distribution: StringDistribution, place_texts: Sequence[str], calibration: Calibration
    ) -> Scores:
        """Rescore `distribution`. `place_texts` are the lines that may name the code's town or state."""
        probabilities, codes = self._pool_spellings(distribution)
        hypotheses = sorted(probabilities.items(), key=lambda item: -item[1]) or [("?", 0.0)]
        _, other, unreadable = distribution
        unknown_probability = 1 - (1 - other) * (1 - unreadable)
        weights = self._weigh_codes([text for text, _ in hypotheses if text in codes], place_texts)
        weighted = sorted(
            ((code, weight * probabilities[code]) for code, weight in weights.items()),
            key=lambda item: -item[1],
        )
        # Neither the directory nor a name may overturn a clear character.
        if not weighted or probabilities[weighted[0][0]] < MIN_RESCORING_RATIO * hypotheses[0][1]:
            scores = score_hypotheses(hypotheses, unknown_probability, Constraint(), calibration)
            return scores._replace(unknown_probability=other, satisfies_constraint=unreadable > 0.5)
        pruned_mass = estimate_pruned_mass(hypotheses, len(weighted), unknown_probability)
        scores = score_hypotheses(
            weighted, unknown_probability + pruned_mass, Constraint(lexicon=weights), calibration
        )
        has_conflict = self.has_conflict(weighted[0][0], place_texts)
        return scores._replace(unknown_probability=other, satisfies_constraint=not has_conflict)

    def has_conflict(self, code: str, place_texts: Sequence[str]) -> bool:
        """Return whether `place_texts` clearly name another place than that of the listed `code`."""
        return self._compare_names([code], place_texts) == [Agreement.CONFLICT]

    def _pool_spellings(self, distribution: StringDistribution) -> tuple[dict[str, float], set[str]]:
        """Return the probability of each text, with codes in standard spelling, and the listed codes."""
        probabilities: dict[str, float] = {}
        codes: set[str] = set()
        for string, probability in distribution.strings.items():
            stripped = string.strip(".,:;")
            if code := self._country.format_code(stripped):
                fractions = {code: 1.0}
            else:
                is_probable = probability > _MIN_RESPELLED_PROBABILITY
                similar = self._country.list_similar_codes(stripped) if is_probable else set()
                fractions = {code: _SIMILAR_GLYPH_PRIOR / len(similar) for code in similar}
            codes.update(
                code for code in fractions if self._directory is None or find_entry(self._directory, code)
            )
            if not code:
                fractions[string or "?"] = 1 - sum(fractions.values())
            for text, fraction in fractions.items():
                probabilities[text] = probabilities.get(text, 0.0) + fraction * probability
        return probabilities, codes

    def _weigh_codes(self, codes: Sequence[str], place_texts: Sequence[str]) -> dict[str, float]:
        likelihoods = [_LIKELIHOODS[agreement] for agreement in self._compare_names(codes, place_texts)]
        return {code: value / max(likelihoods) for code, value in zip(codes, likelihoods, strict=True)}

    def _compare_names(self, codes: Sequence[str], place_texts: Sequence[str]) -> list[Agreement]:
        if not (self._directory and self._places):
            return [Agreement.NONE] * len(codes)
        return self._places.compare(
            place_texts, [find_entry(self._directory, code) or code for code in codes]
        )
