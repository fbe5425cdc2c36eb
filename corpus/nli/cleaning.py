"""Extract prose paragraphs from articles, by language-independent patterns and frequencies."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from electra_jax.corpus.files.articles import Article
from electra_jax.corpus.sentences import SENTENCE_END, TERMINATOR, split_sentences
from electra_jax.corpus.words import TEXTS_PER_CHUNK, match_pattern

MAX_PARAGRAPH_LENGTH = 1500
MIN_OCCURRENCES = 3  # For a prefix to count as a label or a dateline.
LEAD_PARAGRAPH_COUNT = 2

# Control and format characters, but not the two joiners that Persian and Indic spelling need.
STRAY_CHARACTER = regex.compile(r"(?V1)[[\p{Cc}\p{Cf}\p{Co}\p{Cs}\ufffc\ufffd]--[\u200c\u200d\s]]")
DATELINE = regex.compile(
    r"(?V1)([^\"“”«]{2,60}?)(?:\s*(?:[–—―|]|\s-|-\s|--|:\s|[：】])[\s\-–—]*)(?=[\pL\pN\"“'‘«「])"
)
DATELINE_MARK = regex.compile(r"\p{Lu}{3}|\pL\.\p{Ll}{2}|[(,]")
PROSE_WORD = regex.compile(r"(?:^|\s)\p{Ll}{4,}(?:[\s,]|$)")
# One to three words and a colon, opening a sentence and introducing no quotation: "Baca juga:".
LABEL = regex.compile(
    r"(?:^|[\p{STerm}(\[（【]\s*)"
    r"([\pL\pM]{1,20}(?:[ _][\pL\pM]{1,20}){0,2})( ?[:：]| [-–—] )(?! ?[\"“'‘«„「])"
)

# The patterns below are in RE2 syntax, for pyarrow's vectorized matching.
SIGN_OFF = rf"({TERMINATOR}[\s\"”’']*?) ?[(\[（][^()\[\]（）.!?]{{1,30}}[)\]）]$"
UNBRACKETED = r"[^()\[\]]*"
CREDIT = rf"\pL ?[:：]|[\p{{Lu}}\p{{Lo}}](?:{UNBRACKETED}\pL)? ?/"  # "Photo:" or "AP Photo/"
NON_PROSE_PATTERNS = {
    "embedded post's signature": r"\( ?@ ?[\w.]+ ?\).{0,50}\d{4}|pic ?\. ?twitter ?\. ?com",
    "web or mail address": r"https? ?: ?/ ?/|www ?\. ?\w|\w@\w+\.[a-z]{2}",
    "caption or credit": rf"[(\[（]{UNBRACKETED}(?:{CREDIT}) ?\pL{UNBRACKETED}[)\]）][ .]*$|©",
    "heading in capitals": r"^[^\p{Ll}\p{Lo}]*\p{Lu}[^\p{Ll}\p{Lo}]*$",
}
# These strings are stored in dropped.csv and as keys in summary.json.
LINK = "link or labelled line"
FRAGMENT = "heading, list item or fragment"
TOO_LONG, TOO_SHORT = "too long", "too short"
REPEATED, COPY = "repeated across stories", "copy within a story"
DROP_REASONS = ("kept", *NON_PROSE_PATTERNS, LINK, FRAGMENT, TOO_LONG, TOO_SHORT, REPEATED, COPY)


@dataclass(frozen=True)
class Paragraphs:
    """All paragraphs in reading order, including dropped ones, so that no pair spans a gap."""

    texts: pa.Array
    article_ids: np.ndarray
    article_offsets: np.ndarray  # Each article's first paragraph, then the paragraph count.
    reason_ids: np.ndarray  # Indices into `DROP_REASONS`.
    sources: list[str]
    titles: list[str]
    trim_counts: dict[str, int]

    @property
    def is_usable(self) -> np.ndarray:
        return self.reason_ids == 0

    def drop_rows(self, rows: np.ndarray, reason: str) -> None:
        """Mark `rows` (a mask or indices) with `reason`, unless they already have a reason."""
        previous = self.reason_ids[rows]
        self.reason_ids[rows] = np.where(previous == 0, DROP_REASONS.index(reason), previous)

    def count_dropped(self) -> dict[str, int]:
        counts = np.bincount(self.reason_ids).tolist()
        return {DROP_REASONS[index]: count for index, count in enumerate(counts) if index and count}

    def iterate_texts(self, rows: np.ndarray) -> Iterator[str]:
        for start in range(0, len(rows), TEXTS_PER_CHUNK):
            yield from self.texts.take(rows[start : start + TEXTS_PER_CHUNK]).to_pylist()

    def locate_rows(self, rows: np.ndarray) -> tuple[list[str], list[int]]:
        """Return the source of each of `rows`, and its 1-based position in its article."""
        article_ids = self.article_ids[rows]
        positions = rows - self.article_offsets[article_ids] + 1
        return [self.sources[index] for index in article_ids.tolist()], positions.tolist()


def clean_text(text: str) -> str:
    """Remove stray characters from `text` without changing its spelling (paper, section 2.2)."""
    if not text.isprintable() or "\ufffd" in text or "\ufffc" in text:
        text = " ".join(STRAY_CHARACTER.sub("", text).split())
    elif "  " in text:
        text = " ".join(text.split())
    return unicodedata.normalize("NFC", text)


def clean_articles(articles: Iterable[Article], language: str) -> Paragraphs:
    sources, titles, chunks = [], [], []
    counts: list[int] = []
    for batch in batched(articles, 2000):
        bodies = [_split_paragraphs(article, language) for article in batch]
        sources += [article.source for article in batch]
        titles += [clean_text(article.title) for article in batch]
        counts += map(len, bodies)
        chunks.append(pa.array([text for body in bodies for text in body], pa.large_string()))
    texts = pa.concat_arrays(chunks)
    del chunks
    offsets, article_ids = np.cumsum([0, *counts]), np.repeat(np.arange(len(counts)), counts)

    masks = {
        reason: match_pattern(texts, pattern) for reason, pattern in NON_PROSE_PATTERNS.items()
    }
    masks[LINK] = _find_labeled_lines(texts, article_ids)
    is_lead = np.arange(len(texts)) - offsets[article_ids] < LEAD_PARAGRAPH_COUNT
    is_prose = ~np.any(list(masks.values()), axis=0)
    texts, trim_counts = _trim_paragraphs(texts, is_prose & is_lead, is_prose)
    # Some languages, such as Thai, have no sentence terminator.
    if (has_terminator := match_pattern(texts, SENTENCE_END)).mean() > 0.5:
        masks[FRAGMENT] = ~has_terminator
    masks[TOO_LONG] = pc.utf8_length(texts).to_numpy() > MAX_PARAGRAPH_LENGTH

    reason_ids = np.zeros(len(texts), np.int8)
    paragraphs = Paragraphs(texts, article_ids, offsets, reason_ids, sources, titles, trim_counts)
    for reason, mask in masks.items():
        paragraphs.drop_rows(mask, reason)
    return paragraphs


def _split_paragraphs(article: Article, language: str) -> list[str]:
    """Return the paragraphs of `article`, or its sentences where paragraph breaks are missing."""
    paragraphs = []
    for text in map(clean_text, article.paragraphs):
        lacks_breaks = len(article.paragraphs) == 1 or len(text) > MAX_PARAGRAPH_LENGTH
        paragraphs += split_sentences(text, language) if lacks_breaks else [text]
    return paragraphs


def _find_labeled_lines(texts: pa.Array, article_ids: np.ndarray) -> np.ndarray:
    """Return a mask of the `texts` with a label that several articles use, such as "Source:"."""
    rows = np.flatnonzero(match_pattern(texts, "[:：]| [-–—] "))
    # A dash also follows datelines, so only occurrences with a colon count toward the frequency.
    matches = [
        (label.casefold(), row, not separator.endswith(" "))
        for row, text in zip(rows, texts.take(rows).to_pylist(), strict=True)
        for label, separator in LABEL.findall(text)
    ]
    occurrences = {(label, article_ids[row]) for label, row, has_colon in matches if has_colon}
    article_counts = Counter(label for label, _ in occurrences)
    mask = np.zeros(len(texts), bool)
    mask[[row for label, row, _ in matches if article_counts[label] >= MIN_OCCURRENCES]] = True
    return mask


def _trim_paragraphs(
    texts: pa.Array, is_lead: np.ndarray, is_prose: np.ndarray
) -> tuple[pa.Array, dict[str, int]]:
    """Strip datelines where `is_lead`, and sign-offs such as "(Reuters)" where `is_prose`."""
    leads = texts.filter(is_lead).to_pylist()
    matches = [DATELINE.match(lead) for lead in leads]
    prefix_counts = Counter(match[1] for match in matches if match)
    starts = [m.end() if m and _is_dateline(m[1], prefix_counts[m[1]]) else 0 for m in matches]
    leads = [lead[start:] for lead, start in zip(leads, starts, strict=True)]
    texts = pc.replace_with_mask(texts, pa.array(is_lead), pa.array(leads, texts.type))
    has_sign_off = is_prose & match_pattern(texts, SIGN_OFF)
    stripped = pc.replace_substring_regex(texts.filter(has_sign_off), SIGN_OFF, r"\1")
    counts = {"dateline": sum(start > 0 for start in starts), "sign-off": len(stripped)}
    return pc.replace_with_mask(texts, pa.array(has_sign_off), stripped), counts


def _is_dateline(prefix: str, occurrence_count: int) -> bool:
    if PROSE_WORD.search(prefix) or prefix.count("(") > prefix.count(")"):
        return False
    return occurrence_count >= MIN_OCCURRENCES or bool(DATELINE_MARK.search(prefix))
