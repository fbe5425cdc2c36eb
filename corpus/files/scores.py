"""Parse the numeric labels of a regression task."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.label_values import (
    NEGATIVE_SENTINEL,
    may_mark_missing_label,
    normalize_label,
)
from electra_jax.corpus.files.tables import Table

UNIT = re.compile(r"(?:^|(?<=^[-+]))[$€£¥₱₹] ?| ?[%€]$")
DECIMAL_POINT_NUMBER = re.compile(
    r"[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE
)
DECIMAL_COMMA_NUMBER = re.compile(
    r"[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)(e[-+]?\d+)?", re.IGNORECASE
)
# A thousands separator that is never a decimal separator.
GROUP_SEPARATOR = re.compile(r"(?<=\d)[ '’٬](?=\d{3}(?!\d))")


class Readings(NamedTuple):
    """The value of a text under each convention, or None where the text does not follow it."""

    decimal_point: float | None
    decimal_comma: float | None

    @property
    def preferred(self) -> float | None:
        return self.decimal_comma if self.decimal_point is None else self.decimal_point


def parse_number(cell: str) -> Readings:
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("٫", ".")
    text = GROUP_SEPARATOR.sub("", UNIT.sub("", text))
    return Readings(
        float(text.replace(",", "")) if DECIMAL_POINT_NUMBER.fullmatch(text) else None,
        float(text.replace(".", "").replace(",", "."))
        if DECIMAL_COMMA_NUMBER.fullmatch(text)
        else None,
    )


def find_missing_scores(cells: Iterable[str]) -> set[str]:
    """Return the values of `cells` that mean "no score".

    A sentinel such as -99 does so only if it is the one negative score and far outside the scale.
    """
    numbers = {cell: parse_number(cell).preferred for cell in set(cells)}
    missing = {
        cell
        for cell, number in numbers.items()
        if number is None and may_mark_missing_label(normalize_label(cell))
    }
    scores = sorted({number for number in numbers.values() if number is not None})
    is_outlier = len(scores) > 1 and scores[1] >= 0 and scores[0] < min(-1, -1.5 * scores[-1])
    if is_outlier and NEGATIVE_SENTINEL.fullmatch(f"{scores[0]:g}"):
        missing |= {cell for cell, number in numbers.items() if number == scores[0]}
    return missing


def parse_scores(table: Table, column: str) -> list[float]:
    """Return the finite numbers in `column`, or raise a `UserError` that names the line."""
    readings = {cell: parse_number(cell) for cell in set(table.cells[column])}
    has_points = any(r.decimal_comma is None and r.decimal_point for r in readings.values())
    comma_cells = [c for c, r in readings.items() if r.decimal_point is None and r.decimal_comma]
    has_grouping_points = any("." in cell for cell in comma_cells)
    has_percentages = any("%" in cell for cell in readings)

    def parse_score(value: object, cell: str, line: int) -> float:
        def build_error(problem: str) -> UserError:
            return UserError(f"{table.path}, line {line}: {cell[:80]!r} in {column!r} {problem}")

        point, comma = readings[cell]
        score = None if isinstance(value, list) and len(value) != 1 else readings[cell].preferred
        if score is None or not math.isfinite(score):
            raise build_error(
                "is not a finite number. Correct it, or empty the cell to skip the row. If the "
                "column contains classes, pass --task classification."
            )
        if has_percentages and score and "%" not in cell:
            raise build_error("has no % sign, but other scores have one. Use one unit for all.")
        if point is None or comma is None or point == comma or isinstance(value, float):
            return score
        if not comma_cells and (has_points or "," not in cell):
            return point
        if comma_cells and not has_points and (has_grouping_points or "." not in cell):
            return comma
        raise build_error(
            f"could be {point:g} or {comma:g}. Write the scores with a decimal point and without "
            "thousands separators."
        )

    return list(map(parse_score, table.get_values(column), table.cells[column], table.lines))
