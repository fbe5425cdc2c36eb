"""Sentence segmentation and sentence terminators, in any script."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import regex
import sentencex
from icu4py.breakers import SentenceBreaker

# The pattern strings below are valid both in `regex` and in RE2, which lacks \p{STerm}.
BURMESE_COMMA = "၊"  # Unicode lists it as a sentence terminator.
ARMENIAN_EXCLAMATION = "՜"  # It is written inside the stressed word.
_UNICODE_TERMINATORS = regex.findall(r"\p{STerm}", "".join(map(chr, range(0x20000))))
# Terminators without that property. An ASCII substitute counts only after its script's letters.
SUBSTITUTE_TERMINATOR = (
    r"፡ ?[፡:]|৷|[།༎](?: ?[།༎])*"
    r"|\p{Ethiopic}[\"”»)]? ?: ?[፡:]"
    r"|[\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Oriya}][\"”’')]? ?\|\|?"
    r"|\p{Armenian}[»)]?:"
)
TERMINATOR = (
    f"(?:[{''.join(_UNICODE_TERMINATORS).replace(BURMESE_COMMA, '')}…។៕᠃꧉᭟]"
    # Greek's question mark is a semicolon, and Tibetan omits its terminator after two letters.
    rf"|{SUBSTITUTE_TERMINATOR}|\p{{Greek}}[;{chr(0x37E)}]|[ཀག][ིེོུ]?$)"
)
SENTENCE_END = rf"(?:{TERMINATOR}|[\"”»」』])[\s\"'”’“»›」』)\]）]*$"

MAX_SENTENCE_LENGTH = 1500
# "Brgy.", "Sen.", "D.": a missed boundary is preferable to a boundary inside a sentence.
ABBREVIATION = regex.compile(r"(?r)(?<![\pL\pN])\p{Lu}\p{Ll}{0,3} ?\.\s*$")
# Khmer and Burmese full stops, at which only ICU splits.
ICU_TERMINATORS = ("។", "။")
SUBSTITUTE = regex.compile(SUBSTITUTE_TERMINATOR)
SUBSTITUTE_CHARACTER = regex.compile("[፡:|৷།༎]")
# A single quote is an apostrophe (as in Hausa 'yan) unless it opens a quotation that closes
# after punctuation. Group 1 is such a quotation, which can contain word-internal apostrophes.
SINGLE_QUOTE = regex.compile(
    r"((?<![\pL\pM\pN])['‘](?:[^'‘’]|(?<=[\pL\pM])['‘’](?=\pL))++(?<=[.,!?…] ?)['’](?!\pL))"
    r"|(?<=[\pL\pM\pN])['‘`](?!['‘`])|(?<!['‘`])['‘`](?=[\pL\pN])"
)
PAIRED_PUNCTUATION = regex.compile(r"(?<!\p{STerm})[\p{Quotation_Mark}\p{Ps}`]")
# After an unbalanced quotation mark, sentencex takes each opening mark for a closing one.
AFTER_OPENING_QUOTE = regex.compile(r"(?<=\s[\"'])\S")
APOSTROPHE_LETTER = "\u02bc"
_SENTENCE_END = regex.compile(f"(?r){SENTENCE_END}")


def has_sentence_end(text: str) -> bool:
    """Return whether `text` ends with a sentence terminator or a closing quotation mark."""
    return text.endswith(".") or bool(_SENTENCE_END.match(text))


def split_sentences(text: str, language: str) -> list[str]:
    """Split `text` into sentences. A quotation of up to `MAX_SENTENCE_LENGTH` is not split."""
    # The segmenters get a copy of equal length, so that its boundaries are valid in `text`.
    masked = text.replace(BURMESE_COMMA, ",").replace(ARMENIAN_EXCLAMATION, APOSTROPHE_LETTER)
    if SUBSTITUTE_CHARACTER.search(masked):
        masked = SUBSTITUTE.sub(lambda match: "x" * (len(match[0]) - 1) + "।", masked)
    if "'" in masked or "‘" in masked or "`" in masked:
        masked = SINGLE_QUOTE.sub(lambda match: match[1] or APOSTROPHE_LETTER, masked)
    ends = accumulate(map(len, _segment_text(masked, language)))
    offsets = [0, *(end - bool(AFTER_OPENING_QUOTE.match(text, end)) for end in ends)]
    sentences: list[str] = []
    for start, end in pairwise(offsets):
        if sentences and ABBREVIATION.match(sentences[-1]):
            sentences[-1] += text[start:end]
        else:
            sentences.append(text[start:end])
    return list(filter(None, map(str.strip, sentences))) if len(sentences) > 1 else [text]


def _segment_text(text: str, language: str) -> Iterable[str]:
    if ICU_TERMINATORS[0] in text or ICU_TERMINATORS[1] in text:
        yield from SentenceBreaker(text, "und")
        return
    for segment in sentencex.segment(language, text):
        if len(segment) > MAX_SENTENCE_LENGTH:
            # An unbalanced quotation mark or bracket has paired with a distant one.
            yield from sentencex.segment(language, PAIRED_PUNCTUATION.sub("x", segment))
        else:
            yield segment
