"""Find texts that leak between splits, and pairs with conflicting labels."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from electra_jax.corpus.duplicates import DuplicateIndex, compute_signatures
from electra_jax.corpus.words import split_words

MAX_EXAMPLES = 3


def find_leaks(texts: Sequence[str], splits: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """Compare each of `splits` with each earlier one. Their pairs index the distinct `texts`."""
    signatures = compute_signatures(split_words(texts))
    leaks = {}
    for (source_name, source_pairs), (name, pairs) in combinations(splits.items(), 2):
        source_ids, query_ids = np.unique(source_pairs), np.unique(pairs)
        is_exact, is_near = np.zeros((2, len(texts)), bool)
        is_exact[source_ids] = True
        index = DuplicateIndex(signatures[source_ids])
        is_near[query_ids] = index.match_signatures(signatures[query_ids])
        leaked_ids, has_exact = np.flatnonzero(is_exact | is_near), is_exact[pairs].any(axis=1)
        leaked_ids = np.intersect1d(leaked_ids, query_ids)
        is_same_pair = np.isin(pack_pairs(np.sort(pairs)), pack_pairs(np.sort(source_pairs)))
        leaks[f"{name} in {source_name}"] = {
            "rows": len(pairs),
            "same_pair": int(is_same_pair.sum()),
            "exact": int(has_exact.sum()),
            "near": int((is_near[pairs].any(axis=1) & ~has_exact).sum()),
            "texts": len(leaked_ids),
            "examples": [texts[text_id] for text_id in leaked_ids[:MAX_EXAMPLES].tolist()],
        }
    return leaks


def find_conflicts(texts: Sequence[str], pairs: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Count the ordered `pairs` that occur with more than one of `labels`."""
    order = np.lexsort([labels, pack_pairs(pairs)])
    keys, labels = pack_pairs(pairs)[order], labels[order]
    conflicts = np.flatnonzero((keys[1:] == keys[:-1]) & (labels[1:] != labels[:-1]))
    rows = order[conflicts[np.unique(keys[conflicts], return_index=True)[1]]]
    examples = [[texts[text_id] for text_id in pairs[row]] for row in rows[:MAX_EXAMPLES]]
    return {"pairs": len(rows), "examples": examples}


def pack_pairs(pairs: np.ndarray) -> np.ndarray:
    """Return one integer key for each row of one or two text ids."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, -1]
