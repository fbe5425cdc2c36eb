import pytest

from electra_jax.corpus.gensim_tools import SAMPLE_NEWS, download_sample
from electra_jax.corpus.nli.build import build_nli
from electra_jax.corpus.nli.settings import NliSettings
from tests.corpus.nli.news import write_news


@pytest.fixture(scope="session")
def lee_stories():
    """gensim's 300 real news stories, which include reprints and have no paragraph breaks."""
    return [line.strip() for line in download_sample(SAMPLE_NEWS).read_text().splitlines()]


@pytest.fixture(scope="session")
def lee_file(lee_stories, tmp_path_factory):
    return write_news(tmp_path_factory.mktemp("lee") / "lee.jsonl", [[s] for s in lee_stories])


@pytest.fixture(scope="session")
def benchmark(lee_file):
    build_nli([lee_file], lee_file.parent / "nli", NliSettings("en"))
    return lee_file.parent / "nli"
