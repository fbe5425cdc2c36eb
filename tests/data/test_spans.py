import numpy as np
import pytest

from electra_jax.data.spans import SpanIndex, compute_example_lengths


@pytest.mark.parametrize("fill_rows", [True, False])
@pytest.mark.parametrize("length", [16, 48, 512])
def test_spans_cover_all_tokens_and_stop_at_document_ends(token_cache, fill_rows, length):
    documents, line_bounds = np.arange(len(token_cache.document_hashes)), token_cache.line_bounds
    span_index = SpanIndex(token_cache, documents, length, fill_rows, seed=length)
    spans = span_index.spans
    assert (spans["start"][1:] == spans["stop"][:-1]).all()
    assert (spans["start"][0], spans["stop"][-1]) == (0, len(token_cache.tokens))
    assert np.isin(line_bounds[token_cache.document_bounds[1:]], spans["stop"]).all()
    assert np.isin(spans["split"][spans["split"] < spans["stop"]], line_bounds).all()
    unit_lengths = np.add.reduceat(compute_example_lengths(spans), span_index.unit_bounds[:-1])
    assert unit_lengths.max() <= length
    assert not fill_rows or unit_lengths[:-1].min() > length - 5


def test_ten_percent_of_examples_have_single_text(token_cache):
    spans = np.concatenate(
        [SpanIndex(token_cache, np.arange(300), 512, False, seed).spans for seed in range(20)]
    )
    first_lines, last_lines = (
        np.searchsorted(token_cache.line_bounds, spans[name]) for name in ("start", "stop")
    )
    splittable = spans[last_lines - first_lines > 2]
    assert (splittable["split"] == splittable["stop"]).mean() == pytest.approx(0.1, abs=0.015)
