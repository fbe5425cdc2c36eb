import pytest

from electra_jax import TokenizerSettings, build_tokenizer
from electra_jax.corpus.files.articles import read_articles
from electra_jax.data.token_cache import TokenCache, write_token_cache
from electra_jax.data.tokenizer import load_vocabulary


@pytest.fixture(scope="session")
def vocabulary(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tokenizer")
    build_tokenizer([corpus], directory, TokenizerSettings(vocab_size=300))
    return load_vocabulary(directory)


@pytest.fixture(scope="session")
def token_cache(corpus, vocabulary, tmp_path_factory):
    directory = tmp_path_factory.mktemp("token_cache") / "tokens"
    write_token_cache(read_articles([corpus]), vocabulary.tokenizer, directory)
    return TokenCache(directory)
