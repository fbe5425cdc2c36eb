"""Label normalization, and the values that mark a missing label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean

INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,14})([.,]00?|(\.\d+)?e[+-]\d\d)?")
NEGATIVE_LABELS, POSITIVE_LABELS = ("0", "false", "no"), ("1", "true", "yes")

# These patterns match the result of `normalize_label`.
# Excel's errors end in ! or ? in every locale, except #N/A and its translations.
SPREADSHEET_ERROR = r"#[^\s#]+[!?]|#(n/a n/a|n[/.]?[abdv]|н/д|yok|saknas|error|####+)|#+|err:\d+"
MISSING_MARKER = re.compile(
    rf"|{SPREADSHEET_ERROR}|n ?/ ?a|n\.a\.?|-?nan|-?1\.#(ind|qnan)|\\n|unlabell?ed|no[ _]label"
    r"""|[(<\[](na|null|none|blank|empty|missing)[)>\]]|""|''|[\u200b-\u200f\u2060\ufeff]+"""
)
PLACEHOLDER_SYMBOL = re.compile(r"[-‐–—_.?]+")
AMBIGUOUS_WORD = re.compile(r"nat?|null|none|nil|undefined|-?inf(inity)?")
# Unlike an `AMBIGUOUS_WORD`, one of these is often the third class beside yes and no.
UNDECIDED_WORD = re.compile(r"unk|unknown|missing|tbd")
NEGATIVE_SENTINEL = re.compile(r"-(1|9+|100)")
MIN_RELATIVE_CLASS_SIZE = 0.2
"""An ambiguous marker with fewer rows than this fraction of the mean class size is not a class."""


def normalize_label(label: str) -> str:
    """Return a key that equates "1", "+1" and "1.0", and "Yes" and "yes", but not "007" and "7"."""
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().replace("−", "-").split())
    return f"{float(key.replace(',', '.')):.15g}" if INTEGER.fullmatch(key) else key


def may_mark_missing_label(key: str) -> bool:
    patterns = MISSING_MARKER, PLACEHOLDER_SYMBOL, AMBIGUOUS_WORD, UNDECIDED_WORD, NEGATIVE_SENTINEL
    return any(pattern.fullmatch(key) for pattern in patterns)


def find_missing_labels(cells: Iterable[str], classes: Collection[str] | None = None) -> set[str]:
    """Return the values of `cells` that mean "no label".

    `classes` has the training labels when `cells` are from an evaluation file. A marker is then
    missing unless it is one of them, so that all splits agree.
    """
    cell_counts = Counter(cells)
    keys = {cell: normalize_label(cell) for cell in cell_counts}
    key_counts: Counter[str] = Counter()
    for cell, count in cell_counts.items():
        key_counts[keys[cell]] += count
    markers = set(filter(may_mark_missing_label, key_counts))
    if classes is None:
        class_sizes = {key: count for key, count in key_counts.items() if key not in markers}
        markers = {key for key in markers if _is_missing(key, key_counts[key], class_sizes)}
    else:
        markers -= set(map(normalize_label, classes))
    return {cell for cell, key in keys.items() if key in markers}


def _is_missing(marker: str, row_count: int, class_sizes: dict[str, int]) -> bool:
    """Classify `marker`. `class_sizes` has the row counts of the labels that cannot be markers."""
    if MISSING_MARKER.fullmatch(marker):
        return True
    if PLACEHOLDER_SYMBOL.fullmatch(marker):
        # Signs and punctuation marks can be the classes themselves.
        related_classes = "+" if set(marker) == {"-"} else ",!" if marker in ".?" else ""
        return class_sizes.keys().isdisjoint(related_classes)
    if len(class_sizes) < 2:
        return False
    is_numeric = all(map(INTEGER.fullmatch, class_sizes))
    is_rare = row_count < MIN_RELATIVE_CLASS_SIZE * fmean(class_sizes.values())
    if AMBIGUOUS_WORD.fullmatch(marker):
        return is_rare or is_numeric or class_sizes.keys() <= {*NEGATIVE_LABELS, *POSITIVE_LABELS}
    if UNDECIDED_WORD.fullmatch(marker):
        return is_rare or is_numeric
    # -1 is a point on a scale such as -2 to 2, and often on -1 to 1, as -100 is on -100 to 100.
    has_negative_class = any(key[0] == "-" for key in class_sizes)
    has_positive_counterpart = marker[1:] in class_sizes
    return not is_numeric or (not has_negative_class and (is_rare or not has_positive_counterpart))
