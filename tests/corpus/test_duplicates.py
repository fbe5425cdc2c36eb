import random
from itertools import combinations

from electra_jax.corpus.duplicates import DuplicateIndex, compute_signatures, group_signatures
from electra_jax.corpus.words import split_words
from tests.corpus.nli.news import LATIN, collect_bigrams, compute_jaccard


def hash_texts(texts):
    return compute_signatures(split_words(texts))


def group_texts(texts):
    return group_signatures(hash_texts(texts))


def make_edited_copies(seed):
    rng = random.Random(seed)
    texts = []
    for _ in range(60):
        original = rng.choices(LATIN, k=40)
        copy = list(original)
        for index in rng.sample(range(40), rng.choice([0, 1, 10, 20])):
            copy[index] = rng.choice(LATIN)
        texts += [" ".join(original), ", ".join(copy).upper()]
    return texts


def test_groups_match_exact_jaccard():
    texts = make_edited_copies(0)
    groups, shingles = group_texts(texts), [collect_bigrams(text) for text in texts]
    for left, right in combinations(range(len(texts)), 2):
        similarity = compute_jaccard(shingles[left], shingles[right])
        assert not 0.55 < similarity < 0.85
        assert (groups[left] == groups[right]) == (similarity > 0.7)
    assert all(group <= index and groups[group] == group for index, group in enumerate(groups))


def test_index_matches_exact_jaccard():
    texts = make_edited_copies(1)
    originals, copies = texts[::2], texts[1::2]
    actual = DuplicateIndex(hash_texts(originals)).match_signatures(hash_texts(copies))
    pairs = zip(map(collect_bigrams, originals), map(collect_bigrams, copies), strict=True)
    assert actual.tolist() == [compute_jaccard(*pair) > 0.7 for pair in pairs]


def test_grouping_handles_empty_input_and_many_copies():
    assert len(group_texts([])) == 0
    assert not DuplicateIndex(hash_texts([])).match_signatures(hash_texts(["a"]))[0]
    assert not group_texts(["the same footer again"] * 5000).any()
