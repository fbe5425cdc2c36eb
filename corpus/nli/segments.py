"""MinHash signatures of paragraphs and their sentences, to match across line breaks."""

from collections.abc import Iterable, Iterator

import numpy as np

from electra_jax.corpus.duplicates import SIGNATURE_SIZE, compute_signatures
from electra_jax.corpus.sentences import split_sentences
from electra_jax.corpus.words import WordSequences, split_words

MIN_WORDS = 5
SEGMENTS_PER_CHUNK = 200_000
# Well below the audit's 0.7, to leave a margin for MinHash's estimation error.
DUPLICATE_THRESHOLD = 0.5


def hash_segments(
    texts: Iterable[str], language: str
) -> tuple[WordSequences, np.ndarray, np.ndarray]:
    """Return the words of `texts`, each segment's signature, and each segment's index in `texts`.

    A segment is a text, or a sentence of one, with at least `MIN_WORDS` words.
    """
    counts: list[int] = []

    def iterate_sentences() -> Iterator[str]:
        for text in texts:
            text_sentences = split_sentences(text, language)
            counts.append(len(text_sentences))
            yield from text_sentences

    sentences = split_words(iterate_sentences())
    paragraphs = sentences.merge_rows(np.cumsum([0, *counts]))
    paragraph_rows = np.flatnonzero(paragraphs.lengths >= MIN_WORDS)
    has_siblings = np.repeat(counts, counts) > 1
    sentence_rows = np.flatnonzero(has_siblings & (sentences.lengths >= MIN_WORDS))
    parents = np.append(paragraph_rows, np.repeat(np.arange(len(counts)), counts)[sentence_rows])
    # This is the largest array of a build, so it is filled in chunks.
    signatures, end = np.empty((len(parents), SIGNATURE_SIZE), np.uint16), 0
    for words, rows in [(paragraphs, paragraph_rows), (sentences, sentence_rows)]:
        for chunk in np.array_split(rows, len(rows) // SEGMENTS_PER_CHUNK + 1):
            signatures[end : (end := end + len(chunk))] = compute_signatures(words.take_rows(chunk))
    return paragraphs, signatures, parents
