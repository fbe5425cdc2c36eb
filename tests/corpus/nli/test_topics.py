"""The choice of topic model, and Doc2Vec in its subprocess."""

import numpy as np
import pytest

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import read_stored_settings
from electra_jax.corpus.gensim_tools import train_doc2vec
from electra_jax.corpus.nli import output_files
from electra_jax.corpus.nli.build import build_nli
from electra_jax.corpus.nli.settings import NliSettings
from tests.corpus.nli.news import make_news, write_news


def train_two_topics():
    """Train on 40 documents, of which the even and the odd ones have disjoint vocabularies."""
    rng = np.random.default_rng(0)
    documents = [rng.integers(20, size=30) + 20 * (index % 2) for index in range(40)]
    return train_doc2vec(documents, rng.normal(0, 0.1, (40, 8)).astype(np.float32), 20, seed=1)


@pytest.mark.slow
def test_doc2vec_is_deterministic_and_separates_topics(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Compile SciPy only once.
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    vectors = train_two_topics()
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    np.testing.assert_array_equal(train_two_topics(), vectors)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    assert distances[::2, ::2].max() < distances[::2, 1::2].min()


@pytest.mark.slow
def test_doc2vec_setup_failure_suggests_lsa(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    with pytest.raises(UserError, match=r"(?s)Doc2Vec could not run.*--topics lsa.*uv reported"):
        train_two_topics()


@pytest.mark.slow
def test_default_topic_model_is_lsa(benchmark):
    assert output_files.read_summary(benchmark)["topics"]["method"] == "lsa"


@pytest.mark.parametrize("options", [{"topics": "doc2vec"}, {"as_published": True}])
@pytest.mark.slow
def test_interrupted_doc2vec_run_resumes_without_the_flag(tmp_path, monkeypatch, options):
    def interrupt_training(*_):
        raise KeyboardInterrupt

    target, output_directory = "electra_jax.corpus.nli.topics.train_doc2vec", tmp_path / "out"
    paths = [write_news(tmp_path / "news.jsonl", make_news(64))]
    monkeypatch.setattr(target, interrupt_training)
    with pytest.raises(KeyboardInterrupt):
        build_nli(paths, output_directory, NliSettings("xx", **options))
    assert read_stored_settings(output_directory)["topics"] == "doc2vec"

    monkeypatch.setattr(target, lambda _, initial_vectors, *__: initial_vectors)
    settings = NliSettings("xx", **options | {"topics": None})
    assert build_nli(paths, output_directory, settings)["topics"]["method"] == "doc2vec"
    with pytest.raises(UserError, match="--topics was doc2vec and is now lsa"):
        build_nli(paths, output_directory, NliSettings("xx", **options | {"topics": "lsa"}))
