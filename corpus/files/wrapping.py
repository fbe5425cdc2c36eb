"""Join the lines of hard-wrapped text into paragraphs."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from electra_jax.corpus.sentences import TERMINATOR, has_sentence_end

# Our choices. A line is full if the next word would take it past this fraction of the width,
# which allows for indentation, proportional fonts and optimal-fit wrapping.
MIN_WIDTH, MAX_WIDTH = 20, 200
FULL_LINE_FRACTION = 0.8
WIDTH_QUANTILE = 0.95
MAX_LINES_PER_SENTENCE = 10

UNSPACED_CHARACTER = r"[\p{Line_Break=ID}\p{Line_Break=CJ}\p{Line_Break=SA}、。，！？：；「」（）]"
FIRST_WORD = regex.compile(rf"{UNSPACED_CHARACTER}|\S+")
BREAK_WITHOUT_SPACE = regex.compile(
    rf"\xad\n|(?<=[\pL\pM\pN]-)\n|(?<={UNSPACED_CHARACTER})\n(?={UNSPACED_CHARACTER})"
)
CONTAINS_TERMINATOR = regex.compile(TERMINATOR)


def detect_wrap_width(lines: Sequence[str]) -> int | None:
    """Return the width at which `lines` are wrapped, or None if they are not.

    `lines` are stripped, and an empty one separates blocks. Text is wrapped if many of its lines
    end inside a sentence, and at least three quarters of those are full.
    """
    lengths = sorted(filter(None, map(len, lines)))
    width = lengths[int(WIDTH_QUANTILE * len(lengths))] if lengths else 0
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        return None
    line_pairs = [pair for pair in pairwise(lines) if all(pair)]
    unterminated = [pair for pair in line_pairs if not has_sentence_end(pair[0])]
    full_count = sum(_is_full(*pair, FULL_LINE_FRACTION * width) for pair in unterminated)
    if full_count < max(2, len(line_pairs) / 3, 0.75 * len(unterminated)):
        return None
    # Without terminators, lines of similar length could equally be one sentence each.
    terminator_count = sum(bool(CONTAINS_TERMINATOR.search(line)) for line in lines)
    return width if terminator_count * MAX_LINES_PER_SENTENCE >= len(lengths) else None


def unwrap_lines(lines: Sequence[str], width: int | None) -> list[str]:
    """Return the paragraphs of `lines` wrapped at `width`. With None, each line is a paragraph."""
    if width is None:
        return list(filter(None, lines))
    paragraphs: list[list[str]] = []
    for previous, line in pairwise(["", *lines]):
        if not line:
            continue
        if previous and _is_continued(previous, line, width):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    return list(map(_join_lines, paragraphs))


def _is_continued(line: str, next_line: str, width: int) -> bool:
    if has_sentence_end(line):
        return FULL_LINE_FRACTION * len(line) <= width and _is_full(line, next_line, width)
    return _is_full(line, next_line, FULL_LINE_FRACTION * width)


def _is_full(line: str, next_line: str, width: float) -> bool:
    first_word = FIRST_WORD.match(next_line)
    return len(line) + 1 + (first_word.end() if first_word else 0) > width


def _join_lines(lines: Iterable[str]) -> str:
    return BREAK_WITHOUT_SPACE.sub("", "\n".join(lines)).replace("\n", " ")
