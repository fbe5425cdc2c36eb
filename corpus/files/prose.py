"""Split a plain text file into documents."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from electra_jax.corpus.files.lines import read_head, read_lines
from electra_jax.corpus.files.wrapping import detect_wrap_width
from electra_jax.corpus.sentences import has_sentence_end

RawDocument = tuple[int, str, list[str]]
"""First line number, title and stripped lines. An empty line is a paragraph break."""

# Our choices, in characters. Text without document boundaries is split into chunks as long as a
# long news article.
MAX_SINGLE_ARTICLE_FILE_LENGTH = 50_000
CHUNK_LENGTH = 4_000
MAX_DOCUMENT_LENGTH = 100_000

# WikiText's headings, and WikiExtractor's.
TITLE = re.compile(r'=\s*+([^=].*)=|<doc (?>[^>]*?title=")([^"]*)"[^>]*>')
SUBHEADING_OR_END_TAG = re.compile(r"= ?=.*=|</doc>")
WIKITEXT_JOINER = re.compile(r"\s@([-,.])@\s")
# A number or an id before a tab, as in the Leipzig corpora and in treebanks.
LINE_ID = re.compile(r"[\w.-]{0,40}\d ?\t")


def read_prose(file: Path, has_other_files: bool) -> Iterable[RawDocument]:
    """Split `file` at `= Title =` headings if it has any, else at blank lines, else by length.

    With `has_other_files`, a short file is one article, unless it has many multi-line blocks.
    """
    head = read_head(file)
    lines = [line for line in map(str.strip, head) if line]
    is_wrapped = detect_wrap_width([line.strip() for line in head]) is not None
    heading_indices = [index for index, line in enumerate(lines) if TITLE.fullmatch(line)]
    if heading_indices[1:] or (heading_indices and heading_indices[0] < 5):
        return _split_documents(read_lines(file), has_headings=True, is_wrapped=is_wrapped)
    if lines[1:] and sum(bool(LINE_ID.match(line)) for line in lines) > 0.9 * len(lines):
        return _group_lines_by_id(read_lines(file))
    blocks = [block for _, _, block in _split_documents(head)]
    head_length = sum(map(len, head))
    has_multiline_blocks = sum(len(block) > 1 for block in blocks) > max(1, len(blocks) // 3)
    is_short = head_length < MAX_SINGLE_ARTICLE_FILE_LENGTH
    if has_other_files and is_short and (is_wrapped or not has_multiline_blocks):
        return [(1, "", [line for block in blocks for line in (*block, "")])]
    has_boundaries = len(blocks) > 1 and head_length / len(blocks) <= MAX_DOCUMENT_LENGTH / 4
    max_length = MAX_DOCUMENT_LENGTH if has_boundaries else CHUNK_LENGTH
    return _split_documents(read_lines(file), max_length, is_wrapped=is_wrapped)


def _split_documents(
    lines: Iterable[str],
    max_length: int = MAX_DOCUMENT_LENGTH,
    has_headings: bool = False,
    is_wrapped: bool = False,
) -> Iterator[RawDocument]:
    start_line, title, length = 0, "", 0
    paragraphs: list[str] = []
    for line_number, line in enumerate(lines, 1):
        line = line.strip()
        if "@" in line:
            line = WIKITEXT_JOINER.sub(r"\1", line)
        is_markup = has_headings and line[:1] in "=<"
        heading = is_markup and TITLE.fullmatch(line)
        # Wrapped text is split at the end of a sentence, if one occurs before twice the limit.
        is_full = length >= max_length and (
            not (is_wrapped and line)
            or length >= 2 * max_length
            or has_sentence_end(paragraphs[-1])
        )
        if paragraphs and (heading or is_full or not (line or has_headings)):
            yield start_line, title, paragraphs
            start_line, length, paragraphs = 0, 0, []
        if heading:
            start_line, title = line_number, (heading[1] or html.unescape(heading[2])).strip()
        elif line and line != title and not (is_markup and SUBHEADING_OR_END_TAG.fullmatch(line)):
            start_line = start_line or line_number
            length += len(line)
            paragraphs.append(line)
        elif paragraphs and paragraphs[-1]:
            paragraphs.append("")
    if paragraphs:
        yield start_line, title, paragraphs


def _group_lines_by_id(lines: Iterable[str]) -> Iterator[RawDocument]:
    """Group `lines` whose ids are equal up to the last dot, as 7.1 and 7.2, and drop the ids."""
    start_line, current_id, length = 1, "", 0
    paragraphs: list[str] = []
    for line_number, line in enumerate(lines, 1):
        line_id, text = line.split("\t", 1) if "\t" in line[:50] else (f"{current_id}.", line)
        document_id = line_id.strip().rpartition(".")[0]
        max_length = MAX_DOCUMENT_LENGTH if document_id else CHUNK_LENGTH
        if document_id != current_id or length >= max_length:
            yield start_line, "", paragraphs
            start_line, current_id, length, paragraphs = line_number, document_id, 0, []
        if text := text.strip():
            length += len(text)
            paragraphs += text, ""
    yield start_line, "", paragraphs
