"""Split sentences into editable words, and join the edited words again."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from electra_jax.corpus.paraphrase.lexicon import Lexicon
from electra_jax.corpus.paraphrase.pairs import FINAL_PUNCTUATION
from electra_jax.corpus.paraphrase.tagger import PosTagger
from electra_jax.corpus.paraphrase.word_classes import PROPER_NOUN, get_word_class

SplitToken = tuple[str, str, str]  # Leading punctuation, word, trailing punctuation.


class Word(NamedTuple):
    prefix: str
    text: str
    suffix: str
    word_class: str


class ParsedSentence(NamedTuple):
    words: list[Word]
    is_capitalized: bool
    ending: str

    def join_words(self, words: Iterable[Word]) -> str:
        """Join `words` with the original capitalization and ending, so neither leaks the label."""
        text = " ".join([prefix + text + suffix for prefix, text, suffix, _ in words])
        text = text.rstrip(",;: ") + self.ending
        starts_in_lowercase = text.partition(" ")[0].islower()  # False for "iPhone".
        return text[0].upper() + text[1:] if self.is_capitalized and starts_in_lowercase else text


def parse_sentences(
    texts: Iterable[str], lexicon: Lexicon, tagger: PosTagger | None
) -> dict[str, ParsedSentence]:
    """Split each distinct text in `texts` into words with their word classes."""
    split_token, intern_word = cache(_split_punctuation), cache(Word)
    get_class = cache(lambda word: lexicon.get_most_common_class(word.lower()))
    bodies = {text: text.rstrip(FINAL_PUNCTUATION) or text for text in texts}
    token_lists = [list(map(split_token, body.split())) for body in bodies.values()]
    medial_counts = Counter(word for tokens in token_lists for _, word, _ in tokens[1:])
    sentences = {}
    for (text, body), tokens in zip(bodies.items(), token_lists, strict=True):
        ending = text[len(body) :]
        prefix, first_word, suffix = tokens[0]
        if tagger:
            classes = _tag_tokens(tokens, ending, tagger)
        else:
            classes = [get_class(first_word)]
            classes += [get_class(w) if w.islower() else PROPER_NOUN for _, w, _ in tokens[1:]]
        words = [intern_word(*token, name) for token, name in zip(tokens, classes, strict=True)]
        # The first word may move, so lowercase it unless it is also capitalized mid-sentence.
        if not prefix and first_word.istitle() and _is_common_word(words[0], medial_counts):
            word_class = get_class(first_word) if classes[0] == PROPER_NOUN else classes[0]
            words[0] = intern_word(prefix, first_word.lower(), suffix, word_class)
        sentences[text] = ParsedSentence(words, text[0].isupper(), ending)
    return sentences


def _is_common_word(word: Word, medial_counts: Counter[str]) -> bool:
    lowercase_count, capitalized_count = medial_counts[word.text.lower()], medial_counts[word.text]
    if word.word_class == PROPER_NOUN:
        return lowercase_count > capitalized_count
    return lowercase_count > 0 or capitalized_count == 0


def _split_punctuation(token: str) -> SplitToken:
    # Not a regular expression, because \w excludes the vowel signs of many scripts.
    indices = [i for i, char in enumerate(token) if unicodedata.category(char)[0] in "LMN"]
    start, end = (indices[0], indices[-1] + 1) if indices else (0, len(token))
    return token[:start], token[start:end], token[end:]


def _tag_tokens(tokens: list[SplitToken], ending: str, tagger: PosTagger) -> list[str]:
    """Return the word classes of `tokens`. Punctuation is tagged separately, as in treebanks."""
    parts = [part for token in tokens for part in token if part]
    tags = tagger.tag_words([*parts, *ending.strip()[:1]])
    index, classes = 0, []
    for prefix, _, suffix in tokens:
        classes.append(get_word_class(tags[index + bool(prefix)]))
        index += bool(prefix) + 1 + bool(suffix)
    return classes
