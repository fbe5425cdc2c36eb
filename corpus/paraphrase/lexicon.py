"""Synonyms and antonyms by part of speech, from a JSON thesaurus or a Wordnet tab file."""

import csv
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike, download_if_remote
from electra_jax.corpus.files.lines import read_lines
from electra_jax.corpus.paraphrase.word_classes import OTHER, get_word_class

# Matches a synset ID and captures the delimiter, which a spreadsheet may have changed.
WORDNET_ROW = re.compile(r'\s*"?\d+-[nvarsx]"? *([\t,;])', re.IGNORECASE)
# Entries such as "tawar (rasa)" or "khayal(an)" contain annotations, and are skipped.
ANNOTATION = re.compile(r"[()\[\]{}<>/,;:?!.=*+~\d]|^-|-$|--")


class Lexicon:
    def __init__(self) -> None:
        # Maps a word to its synonym groups, each with the group's word class.
        self.senses: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
        self.antonyms: dict[str, list[str]] = defaultdict(list)
        self.class_counts: dict[str, Counter[str]] = defaultdict(Counter)

    def get_most_common_class(self, word: str) -> str:
        counts = self.class_counts.get(word)
        return max(counts, key=counts.__getitem__) if counts else OTHER

    def get_synonyms(self, word: str, word_class: str, same_class: bool = True) -> list[str]:
        """Return the synonyms of `word` in `word_class`, or outside it if not `same_class`."""
        classes = defaultdict(set)
        for group_class, group in self.senses.get(word, ()):
            for synonym in group:
                classes[synonym].add(group_class)
        for excluded in word, *self.antonyms.get(word, ()):
            classes.pop(excluded, None)
        return [synonym for synonym in classes if (word_class in classes[synonym]) == same_class]

    def select_closest(self, synonyms: list[str], word: str, word_class: str) -> list[str]:
        """Return the best `synonyms`, ranked by usual class and then by links with `word`."""
        ranks = [
            (
                other not in self.class_counts or self.get_most_common_class(other) == word_class,
                self._count_links(word, other) + self._count_links(other, word),
            )
            for other in synonyms
        ]
        best_rank = max(ranks, default=None)
        return [other for other, rank in zip(synonyms, ranks, strict=True) if rank == best_rank]

    def _count_links(self, word: str, synonym: str) -> int:
        return sum(synonym in group for _, group in self.senses.get(word, ()))

    def add_thesaurus(self, entries: dict[str, Any]) -> None:
        """Add `{word: {"tag": "n", "sinonim": [...], "antonim": [...]}}`."""
        classes = {_normalize_word(w): get_word_class(e.get("tag", "")) for w, e in entries.items()}
        for headword, entry in entries.items():
            word = _normalize_word(headword)
            self.class_counts[word][classes[word]] += 1
            groups = defaultdict(list)
            for synonym in _get_words(entry, "sinonim", "synonyms"):
                # An entry merges all senses under one tag, so prefer the synonym's own tag.
                groups[classes.get(synonym, classes[word])].append(synonym)
            self.senses[word] += groups.items()
            for antonym in filter(word.__ne__, _get_words(entry, "antonim", "antonyms")):
                self.antonyms[word].append(antonym)
                self.antonyms[antonym] += _clean_words([word])
                self.class_counts[antonym][classes.get(antonym, classes[word])] += 1

    def add_wordnet(self, lines: Sequence[str], path: PathLike) -> None:
        """Add the Open Multilingual Wordnet's rows: synset, "ind:lemma" and a word."""
        synsets = defaultdict(list)
        start = next((index for index, line in enumerate(lines) if WORDNET_ROW.match(line)), 0)
        if any(line.strip() and not line.startswith("#") for line in lines[:start]):
            log_info(f"{path}: skipped the {start} line(s) above its first Wordnet row.")
        for line_number, line in enumerate(lines[start:], start + 1):
            if not line.strip(" \t,;\r\n") or line.startswith("#"):
                continue
            row = WORDNET_ROW.match(line)
            cells = [c.strip() for c in next(csv.reader([line], delimiter=row[1]))] if row else []
            if len(cells) < 3:
                raise UserError(
                    f"{path}, line {line_number}, is not a Wordnet row such as "
                    "'00001740-a<TAB>ind:lemma<TAB>layak'. Pass a Wordnet .tab file or a JSON "
                    "thesaurus; `electra-jax corpus fetch` downloads one of each."
                )
            if cells[1].lower().endswith("lemma"):
                synsets[cells[0].lower()].append(cells[2])
        for synset, lemmas in synsets.items():
            # Skip proper nouns: replacing "as" with "Amerika" is not a paraphrase.
            sense = get_word_class(synset[-1]), _clean_words(w for w in lemmas if w == w.lower())
            for word in sense[1]:
                self.senses[word].append(sense)
                self.class_counts[word][sense[0]] += 1


def read_lexicon(paths: Sequence[PathLike]) -> Lexicon:
    """Read and merge lexicons, detecting the format of each of `paths` from its content."""
    if not paths:
        raise UserError("Pass --lexicon. `electra-jax corpus fetch` downloads Indonesian ones.")
    lexicon = Lexicon()
    for path in paths:
        lines = list(read_lines(download_if_remote(path)))
        if not (text := "".join(lines)).lstrip().startswith(("{", "[")):
            lexicon.add_wordnet(lines, path)
            continue
        try:
            lexicon.add_thesaurus(json.loads(text))
        except (ValueError, AttributeError, TypeError) as error:
            raise UserError(
                f"{path} is not a thesaurus ({error}). Write it as "
                '{"word": {"tag": "n", "synonyms": ["..."], "antonyms": ["..."]}}.'
            ) from None
    if not any(group for senses in lexicon.senses.values() for _, group in senses):
        raise UserError(f"{', '.join(map(str, paths))} lists no synonyms. Pass another --lexicon.")
    return lexicon


def _get_words(entry: dict[str, Any], *keys: str) -> list[str]:
    words: str | list[str] = next(filter(None, map(entry.get, keys)), [])
    return _clean_words(words.split(",") if isinstance(words, str) else words)


def _normalize_word(word: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", word).replace("_", " ").lower().split())


def _clean_words(words: Iterable[str]) -> list[str]:
    return [word for word in map(_normalize_word, words) if word and not ANNOTATION.search(word)]
