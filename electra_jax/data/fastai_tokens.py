"""fastai's word tokenizer: lower case, with special words for capitals and repetitions."""

import html
import re
from functools import lru_cache

import regex
from icu4py.breakers import WordBreaker

from electra_jax.corpus.words import UNSPACED_SCRIPT_PATTERN

UNK, BOS, SEP = "xxunk", "xxbos", "xxsep"
SPECIAL_WORDS = UNK, "xxpad", BOS, "xxeos", "xxfld", "xxrep", "xxwrep", "xxup", "xxmaj"

# In this order, because one replacement can produce the input of the next.
_HTML_ARTIFACTS = {
    "#39;": "'",
    "amp;": "&",
    "#146;": "'",
    "nbsp;": " ",
    "#36;": "$",
    "\\n": "\n",
    "quot;": "'",
    "<br />": "\n",
    '\\"': '"',
    "<unk>": UNK,
    " @.@ ": ".",
    " @-@ ": "-",
    "...": " …",
}
_REPEATED_CHARACTER = re.compile(r"(\S)\1{2,}")
_REPEATED_WORD = re.compile(r"(?<!\S)(\w+)(?:\s+\1){2,}(?!\w)")
_STANDALONE_SYMBOL = re.compile(r"[/#\\]")
# fastai treats only A to Z as capitals, and its pretrained models depend on that.
_UPPER_CASE, _TITLE_CASE = re.compile(r"[A-Z][^a-z]+"), re.compile(r"[A-Z][^A-Z]+")

# The common cases of spaCy's English tokenizer, which fastai uses for every language.
_PUNCTUATION = r"""[,:;!?¿¡؟،؛।。！？，、；：…()\[\]{}<>_#*&"'`´‘’‚“”„«»—–\p{So}]"""
_PREFIX = regex.compile(rf"{_PUNCTUATION}|[§%=\p{{Sc}}]|\+(?!\d)|\.{{2,}}")
_SUFFIX = regex.compile(
    rf"(?:['’]s|n['’]t|{_PUNCTUATION}|\.{{2,}}|(?<=[\p{{L}}\p{{M}}\d%+-]|{_PUNCTUATION})\."
    r"|(?<=\d)(?:[+%\p{Sc}]|[kcm]?m|[km]?g|mph|kmh|[kmgt]b|lb|oz|ft|in|ha|[ap]m))$"
)
_INFIX = regex.compile(
    r"(\.{2,}|[…\p{So}]|(?<=\d)[+*^-](?=[\d-])|(?<=\p{L}),(?=\p{L})"
    r"|(?<=[\p{L}\d])(?:--?|[–—~:<>=])(?=\p{L}))"
)
_SPLIT_EXCEPTION = regex.compile(r"[a-z]\.|[ap]\.m\.|e\.g\.|i\.e\.|vs\.|co\.|['’]s|n['’]t|\.{2,}")
_UNSPACED = regex.compile(UNSPACED_SCRIPT_PATTERN)
# Longer runs without a space are not words, and splitting them would take quadratic time.
_MAX_WORD_LENGTH = 100


def tokenize_words(text: str) -> list[str]:
    for artifact, replacement in _HTML_ARTIFACTS.items():
        text = text.replace(artifact, replacement)
    text = html.unescape(text)
    text = _REPEATED_CHARACTER.sub(lambda match: f" xxrep {len(match[0])} {match[1]} ", text)
    text = _REPEATED_WORD.sub(lambda match: f" xxwrep {len(match[0].split())} {match[1]} ", text)
    text = _STANDALONE_SYMBOL.sub(r" \g<0> ", text)
    return [word for chunk in text.split() for word in _tokenize_chunk(chunk)]


@lru_cache(1 << 17)
def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    is_upper, is_title = _UPPER_CASE.fullmatch(chunk), _TITLE_CASE.fullmatch(chunk)
    case_marker = ["xxup"] if is_upper else ["xxmaj"] if is_title else []
    lower = chunk.lower()
    return (
        *case_marker,
        *(WordBreaker(lower, "und") if _UNSPACED.search(lower) else _split_affixes(lower)),
    )


def _split_affixes(chunk: str) -> list[str]:
    """Split punctuation off both ends of `chunk`, then split the rest at infixes."""
    prefixes: list[str] = []
    suffixes: list[str] = []
    while 1 < len(chunk) <= _MAX_WORD_LENGTH and not _SPLIT_EXCEPTION.fullmatch(chunk):
        if prefix := _PREFIX.match(chunk):
            prefixes.append(prefix[0])
            chunk = chunk[prefix.end() :]
        elif suffix := _SUFFIX.search(chunk):
            suffixes.insert(0, suffix[0])
            chunk = chunk[: suffix.start()]
        else:
            break
    return [*prefixes, *filter(None, _INFIX.split(chunk)), *suffixes]
