"""Point-in-line tests, and the removal of lines that other lines already cover."""

from __future__ import annotations

import cmath
import math

from tinysight.detection.text_lines.text_line import MARGIN, TextLine

MAX_HEIGHT_RATIO = 4  # A much taller line is a frame or a logo around the text, not a duplicate of it.


class LineArea:
    """The rectangle of a line with its margin. Points are complex numbers, x + iy."""

    def __init__(self, line: TextLine) -> None:
        self.line, self.center = line, complex(*line.center)
        self.direction = cmath.rect(1, -math.radians(line.angle))
        self.half_length, self.half_height = (
            side / 2 + MARGIN * line.height for side in (line.length, line.height)
        )
        y_radius = self.half_height + abs(self.direction.imag) * self.half_length
        self.top, self.bottom = self.center.imag - y_radius, self.center.imag + y_radius

    def contains(self, point: complex) -> bool:
        offset = (point - self.center) / self.direction
        return abs(offset.real) < self.half_length and abs(offset.imag) < self.half_height


def remove_covered_lines(lines: list[TextLine]) -> list[TextLine]:
    """Remove each line that earlier ones cover: a duplicate, a comb, or touching glyphs of two lines."""
    selected: list[LineArea] = []
    for line in lines:
        area, max_height = LineArea(line), MAX_HEIGHT_RATIO * line.height
        near = [other for other in selected if other.top < area.bottom and other.bottom > area.top]
        # The midpoints between its center and its corners.
        points = (
            area.center + area.direction * complex(x * line.length, y * line.height) / 4
            for x in (-1, 1)
            for y in (-1, 1)
        )
        if not all(
            any(other.contains(point) and other.line.height < max_height for other in near)
            for point in points
        ):
            selected.append(area)
    return [area.line for area in selected]
