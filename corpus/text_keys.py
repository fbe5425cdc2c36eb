"""A key under which copies of a text are equal."""

import unicodedata

import regex

# Punctuation between digits is kept, so that 1.5 and 15 differ.
IGNORED_CHARACTERS = regex.compile(r"[\p{P}\p{Cf}`](?<!\d\p{P}(?=\d))")


def normalize_text(text: str) -> str:
    """Remove differences of Unicode form, case, spacing, punctuation and invisible characters."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(IGNORED_CHARACTERS.sub("", folded).split() or folded.split())
