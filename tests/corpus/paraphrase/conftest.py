import csv

import pytest

from tests.corpus.paraphrase.servers import FakeGoogleTranslate, serve_http


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def google(monkeypatch):
    pytest.importorskip("google.cloud.translate_v2")
    monkeypatch.setattr(
        "electra_jax.corpus.paraphrase.google_translator.INITIAL_DELAY_SECONDS", 0.001
    )
    service = FakeGoogleTranslate()
    with serve_http(service) as base_url:
        service.name = f"google@{base_url}"
        yield service


def write_pairs(path, rows, header=("s1", "s2", "label"), **dialect):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, **dialect).writerows([header, *rows])
    return path


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))
