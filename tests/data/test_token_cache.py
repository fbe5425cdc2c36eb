import numpy as np
import pytest

from electra_jax import UserError
from electra_jax.corpus.files.articles import Article, read_articles
from electra_jax.data.token_cache import TokenCache, write_token_cache


def test_cached_ids_equal_tokenizer_ids(token_cache, vocabulary, corpus):
    lines = [line for article in read_articles([corpus]) for line in article.paragraphs]
    expected = [vocabulary.tokenizer.encode(line, add_special_tokens=False).ids for line in lines]
    actual = np.split(token_cache.tokens, token_cache.line_bounds[1:-1])
    assert [ids.tolist() for ids in actual] == expected


def test_split_puts_duplicate_documents_on_one_side(vocabulary, corpus, tmp_path):
    articles = list(read_articles([corpus]))
    write_token_cache(articles * 2, vocabulary.tokenizer, tmp_path / "tokens")
    training, held_out = TokenCache(tmp_path / "tokens").split_documents()
    assert len(held_out)
    assert not set(training % len(articles)) & set(held_out % len(articles))


def test_split_rejects_single_document(vocabulary, tmp_path):
    write_token_cache([Article("", "", ("ba de",))], vocabulary.tokenizer, tmp_path / "tokens")
    with pytest.raises(UserError, match="one document"):
        TokenCache(tmp_path / "tokens").split_documents()
