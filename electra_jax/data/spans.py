"""Documents split into pretraining examples, with every token in exactly one example."""

import random
import tempfile
from bisect import bisect_left
from collections.abc import Iterator
from itertools import batched

import numpy as np

from electra_jax.data.token_cache import TokenCache

# From the example builder of Google's ELECTRA.
SINGLE_TEXT_PROBABILITY, SHORT_EXAMPLE_PROBABILITY, MIN_TARGET_LENGTH = 0.1, 0.05, 5

# Tokens start:split are an example's first text, and split:stop its second, which may be empty.
SPAN_DTYPE = np.dtype([("start", "i8"), ("split", "i8"), ("stop", "i8")])


class SpanIndex:
    """Examples grouped into the units that a batch counts: full rows, or else single examples."""

    def __init__(
        self, cache: TokenCache, documents: np.ndarray, length: int, fill_rows: bool, seed: int
    ) -> None:
        self.max_examples_per_unit, self.token_count, span_count = 1, 0, 0
        units = _generate_units(cache, documents, length, fill_rows, random.Random(seed))
        # On disk, so that memory does not grow with the corpus.
        with tempfile.TemporaryFile() as span_file, tempfile.TemporaryFile() as bounds_file:
            bounds_file.write(np.int64(0).tobytes())
            for block in batched(units, 4096):
                counts = np.array([len(unit) for unit in block], np.int64)
                spans = np.array([span for unit in block for span in unit], SPAN_DTYPE)
                span_file.write(spans.tobytes())
                bounds_file.write((span_count + np.cumsum(counts)).tobytes())
                span_count += len(spans)
                self.max_examples_per_unit = max(self.max_examples_per_unit, int(counts.max()))
                self.token_count += int(compute_example_lengths(spans).sum())
            span_file.flush()
            bounds_file.flush()
            self.spans = np.asarray(np.memmap(span_file, SPAN_DTYPE, "r"))
            self.unit_bounds = np.asarray(np.memmap(bounds_file, np.int64, "r"))

    def __len__(self) -> int:
        return len(self.unit_bounds) - 1

    def count_epochs(self, steps: int, batch_size: int) -> float:
        return steps * batch_size / len(self)


def compute_example_lengths(spans: np.ndarray) -> np.ndarray:
    """Include [CLS] and each text's [SEP]."""
    return spans["stop"] - spans["start"] + 2 + (spans["split"] < spans["stop"])


def _generate_units(
    cache: TokenCache, documents: np.ndarray, length: int, fill_rows: bool, rng: random.Random
) -> Iterator[list[tuple[int, int, int]]]:
    unit: list[tuple[int, int, int]] = []
    capacity = length
    for document in documents:
        first_line, last_line = cache.document_bounds[document : document + 2]
        line_bounds = cache.line_bounds[first_line : last_line + 1].tolist()
        start, end = line_bounds[0], line_bounds[-1]
        while start < end:
            is_short = rng.random() < SHORT_EXAMPLE_PROBABILITY
            target = min(capacity, rng.randint(MIN_TARGET_LENGTH, length) if is_short else length)
            stop = min(start + target - 3, end)
            split = _find_nearest_bound(line_bounds, (start + stop) / 2)
            if rng.random() < SINGLE_TEXT_PROBABILITY or not start < split < stop:
                split = stop = min(start + target - 2, end)
            unit.append((start, split, stop))
            capacity -= stop - start + 2 + (split < stop)
            start = stop
            if not fill_rows or capacity < MIN_TARGET_LENGTH:
                yield unit
                unit, capacity = [], length
    if unit:
        yield unit


def _find_nearest_bound(bounds: list[int], offset: float) -> int:
    index = bisect_left(bounds, offset)
    return min(bounds[index - 1], bounds[index], key=lambda bound: abs(bound - offset))
