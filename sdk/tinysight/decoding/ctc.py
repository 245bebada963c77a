"""CTC prefix beam search."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CONSTRAINED_BEAM_SCALE = 12  # For a second search, when a constraint may select an improbable text.
_BEAM_WIDTH = 8
_MIN_SYMBOL_PROBABILITY = 0.005
_MIN_PREFIX_RATIO = 0.01  # Relative to the best prefix's probability.


def decode_beam_search(
    probabilities: NDArray[np.float64], symbols: Sequence[str], beam_scale: int = 1
) -> dict[str, float]:
    """Find the most probable texts in a line model's output.

    Args:
        probabilities: Shaped (columns, outputs). Output 0 is the CTC blank.
        symbols: The character of each output.
        beam_scale: Multiplies the beam width, and divides the pruning thresholds.

    Returns:
        The probability of each text, best first. Pruned mass is not redistributed, so it lowers confidence.
    """
    min_symbol_probability = _MIN_SYMBOL_PROBABILITY / beam_scale
    non_blank = probabilities[:, 1:]
    columns, outputs = (non_blank > min_symbol_probability).nonzero()
    symbols_by_column: dict[int, list[tuple[str, float]]] = {}
    for column, output, probability in zip(
        columns.tolist(), outputs.tolist(), non_blank[columns, outputs].tolist(), strict=True
    ):
        symbols_by_column.setdefault(column, []).append((symbols[output + 1], probability))
    # For each prefix, best first: the probability of all its paths, and of those that end in a non-blank.
    beam = [(1.0, 0.0, "")]
    blank_factor = 1.0  # Columns that hold only a blank scale every prefix equally.
    previous_column = -1
    for column, blank in enumerate(probabilities[:, 0].tolist()):
        if column not in symbols_by_column:
            blank_factor *= blank
            continue
        is_adjacent, previous_column = column == previous_column + 1, column
        active = symbols_by_column[column]
        if not is_adjacent and blank < min_symbol_probability and len(active) == 1:  # The usual, fast case.
            char, probability = active[0]
            beam = [(total * probability, total * probability, prefix + char) for total, _, prefix in beam]
            continue
        peak = max(blank, *[probability for _, probability in active])
        cutoff = _MIN_PREFIX_RATIO / beam_scale * beam[0][0] * peak
        blank_mass = {prefix: total * blank for total, _, prefix in beam}
        non_blank_mass = dict.fromkeys(blank_mass, 0.0)
        for total, repeatable, prefix in beam:
            for char, probability in active:
                extension_mass = total * probability
                if is_adjacent and char == prefix[-1:]:
                    non_blank_mass[prefix] += repeatable * probability
                    extension_mass -= repeatable * probability
                if (extended := prefix + char) in non_blank_mass:
                    non_blank_mass[extended] += extension_mass
                elif extension_mass >= cutoff:
                    non_blank_mass[extended] = extension_mass
        beam = [
            (total, mass, text)
            for text, mass in non_blank_mass.items()
            if (total := mass + blank_mass.get(text, 0)) >= cutoff / 2
        ]
        beam.sort(reverse=True)
        del beam[_BEAM_WIDTH * beam_scale :]
    return {prefix: total * blank_factor for total, _, prefix in beam}
