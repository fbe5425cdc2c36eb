"""The operations of Modified EDA (Kartika et al. 2023, section 3.1)."""

from collections.abc import Callable, Container
from functools import cache, partial
from random import Random

from electra_jax.corpus.paraphrase.lexicon import Lexicon
from electra_jax.corpus.paraphrase.sentences import Word
from electra_jax.corpus.paraphrase.settings import AugmentSettings
from electra_jax.corpus.paraphrase.word_classes import ADJECTIVE, ADVERB, NOUN, VERB

BACK_TRANSLATION = "BT"
WEIGHTS_BY_LABEL = {
    1: {"MSR": 3, "MRI": 2, "MS": 2, BACK_TRANSLATION: 3},
    0: {"AR": 3, "RMSR": 1, "RD": 4, "RS": 2},
}
# A follow-up operation does not trigger further follow-ups.
FOLLOW_UP_PROBABILITIES = {"RMSR": {"RS": 1.0, "RD": 0.33}, "RD": {"RS": 0.5}, "RS": {"RD": 0.5}}
# Not from the paper. Treebanks tag question words as adverbs, whose synonyms change the question.
SYNONYM_CLASSES = (NOUN, VERB, ADJECTIVE)
ANTONYM_CLASSES = (*SYNONYM_CLASSES, ADVERB)
MAX_RESAMPLES = 20  # Of a deletion or swap that changed nothing. Not from the paper.

CandidateLookup = Callable[[str, str], list[str]]


class WordEditor:
    """Each operation returns a new list of words, or None if it cannot change the input."""

    def __init__(
        self, lexicon: Lexicon, vocabulary: Container[str], settings: AugmentSettings, rng: Random
    ) -> None:
        self.settings, self.rng = settings, rng

        def filter_lookup(lookup: CandidateLookup, classes: Container[str]) -> CandidateLookup:
            # Not from the paper: skip proper nouns and function words, and prefer words in
            # `vocabulary`, because a rare thesaurus word would reveal that a row is augmented.
            @cache
            def get_candidates(word: str, word_class: str) -> list[str]:
                is_editable = word_class in classes and word == word.lower()
                candidates = lookup(word, word_class) if is_editable else []
                return [other for other in candidates if other in vocabulary] or candidates

            return get_candidates

        same_class = filter_lookup(lexicon.get_synonyms, SYNONYM_CLASSES)
        get_other_class = partial(lexicon.get_synonyms, same_class=False)
        other_class = filter_lookup(get_other_class, SYNONYM_CLASSES)
        antonyms = filter_lookup(lambda w, _: lexicon.antonyms.get(w, []), ANTONYM_CLASSES)
        # A lexicon merges a word's senses, so weakly linked synonyms are the least likely to fit.
        self.get_synonyms = cache(lambda *key: lexicon.select_closest(same_class(*key), *key))
        self.operations: dict[str, Callable[[list[Word]], list[Word] | None]] = {
            "MSR": lambda words: self.replace_words(words, self.get_synonyms),
            "MRI": self.insert_synonyms,
            "MS": self.rotate_words,
            "AR": lambda words: self.replace_words(words, antonyms),
            "RMSR": lambda words: self.replace_words(words, other_class),
            "RD": self.delete_words,
            "RS": self.swap_words,
        }

    def apply_operation(self, name: str, words: list[Word]) -> tuple[list[Word], str] | None:
        """Apply the operation `name` and its follow-ups; return the words and the applied names."""
        edited = self.operations[name](words)
        if edited is None:
            return None
        applied_names = [name]
        for follow_up, probability in FOLLOW_UP_PROBABILITIES.get(name, {}).items():
            if self.rng.random() < probability and (result := self.operations[follow_up](edited)):
                edited = result
                applied_names.append(follow_up)
            elif probability == 1:
                return None
        return edited, "+".join(applied_names)

    def replace_words(self, words: list[Word], lookup: CandidateLookup) -> list[Word] | None:
        edited, replacements = words.copy(), self._sample_edits(words, lookup)
        for index, text in replacements:
            edited[index] = words[index]._replace(text=text)
        return edited if replacements else None

    def insert_synonyms(self, words: list[Word]) -> list[Word] | None:
        edited, insertions = words.copy(), self._sample_edits(words, self.get_synonyms)
        for index, text in sorted(insertions, reverse=True):
            word = words[index]
            first, second = (text, word.text) if self.rng.random() < 0.5 else (word.text, text)
            edited[index] = word._replace(text=f"{first} {second}")
        return edited if insertions else None

    def rotate_words(self, words: list[Word]) -> list[Word] | None:
        """Move the first one or two `words` to the end (table 1)."""
        if len(words) < 2:
            return None
        offset = self.rng.randint(1, min(2, len(words) - 1))
        return words[offset:] + words[:offset]

    def delete_words(self, words: list[Word]) -> list[Word] | None:
        for _ in range(MAX_RESAMPLES if len(words) > 1 else 0):
            remaining = [word for word in words if self.rng.random() >= self.settings.deletion]
            remaining = remaining or [self.rng.choice(words)]
            if 0 < len(_normalize_words(remaining)) < len(_normalize_words(words)):
                return remaining
        return None

    def swap_words(self, words: list[Word]) -> list[Word] | None:
        for _ in range(MAX_RESAMPLES if len(words) > 1 else 0):
            edited = words.copy()
            for _ in range(min(self.settings.words, len(words) - 1)):
                i, j = self.rng.sample(range(len(words)), 2)
                word_i, word_j = edited[i], edited[j]
                edited[i] = word_i._replace(text=word_j.text)
                edited[j] = word_j._replace(text=word_i.text)
            if _normalize_words(edited) != _normalize_words(words):
                return edited
        return None

    def _sample_edits(self, words: list[Word], lookup: CandidateLookup) -> list[tuple[int, str]]:
        """Sample up to `settings.words` indices, each with one candidate from `lookup`."""
        candidates = [lookup(word.text, word.word_class) for word in words]
        indices = [index for index, options in enumerate(candidates) if options]
        indices = self.rng.sample(indices, min(self.settings.words, len(indices)))
        return [(index, self.rng.choice(candidates[index])) for index in indices]


def _normalize_words(words: list[Word]) -> list[str]:
    """Casefold `words` and drop standalone punctuation, which does not affect the meaning."""
    return [word.text.casefold() for word in words if word.text[0].isalnum()]
