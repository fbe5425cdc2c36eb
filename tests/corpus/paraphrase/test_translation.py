import io
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase.translation import build_route, translate_texts
from tests.corpus.paraphrase.conftest import read_rows, write_pairs
from tests.corpus.paraphrase.servers import RATE_LIMIT
from tests.corpus.paraphrase.test_google_translator import QUESTIONS, translate_to_indonesian


@pytest.mark.parametrize("max_cost", [None, 0, 0.99])
def test_cost_excludes_cached_texts_and_requires_approval(google, capsys, max_cost):
    texts = [f"{index:03}" + "x" * 997 for index in range(150)]
    translate_to_indonesian(google, texts[:100], max_cost=2.01)
    with pytest.raises(UserError, match=r"--max-cost 1\.00"):
        translate_to_indonesian(google, texts, max_cost)
    assert "US$1.00 for 50,000 uncached characters" in capsys.readouterr().err
    assert len(google.billed_texts) == 100
    assert (
        len(translate_to_indonesian(google, texts, max_cost=1.00))
        == len(google.billed_texts)
        == 150
    )
    assert len(translate_to_indonesian(google, texts, max_cost=None)) == 150


@pytest.mark.parametrize(("answer", "is_terminal"), [("y\n", True), ("\n", True), ("y\n", False)])
def test_approval_requires_yes_on_terminal(google, monkeypatch, cli, tmp_path, answer, is_terminal):
    stdin_stream = io.StringIO(answer)
    stdin_stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdin", stdin_stream)
    source = write_pairs(tmp_path / "q.csv", [("a b", "c d", 1), ("e f", "g h", 0)])
    code, _, _ = cli("corpus", "qqp", source, "--out", "out", "--translator", google.name)
    assert (code, len(google.billed_texts)) == (
        (0, 4) if is_terminal and answer == "y\n" else (2, 0)
    )


def test_longer_back_translation_cannot_exceed_max_cost(google):
    google.translate = lambda text, *_: text * 50
    with pytest.raises(UserError, match="not approved"):
        translate_texts(["x" * 100], build_route(google.name, "id", "zh-TW", "id"), max_cost=0.01)
    assert len(google.billed_texts) == 1


def test_each_language_pair_has_separate_cache(google):
    for target in ("id", "tl", "id"):
        route = build_route(google.name, "en", target)
        assert translate_texts(["Why?"], route, 1) == {"Why?": f"{target}: Why?"}
    assert len(google.billed_texts) == 2


def test_newer_or_corrupt_cache_is_rejected(google, tmp_path):
    translate_to_indonesian(google, ["Why?"])
    (file,) = tmp_path.glob("cache/translations/*.sqlite")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="format 2"):
        translate_to_indonesian(google, ["Why?"])
    file.write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match="cannot be used"):
        translate_to_indonesian(google, ["Why?"])


@pytest.mark.slow
def test_killed_run_resumes_without_paying_twice(google, cli, tmp_path):
    rows = [(s1, s2, 1) for s1, s2 in zip(QUESTIONS[::2], QUESTIONS[1::2], strict=True)]
    source = write_pairs(tmp_path / "q.csv", rows)
    command = ["corpus", "qqp", source, "--out", "out", "--translator", google.name]
    google.inject_error = lambda request: request == 3 and (process.kill() or RATE_LIMIT)
    process = subprocess.Popen([sys.executable, "-m", "electra_jax", *command, "--max-cost", "1"])
    assert process.wait() == -signal.SIGKILL
    assert len(google.billed_texts) == 256
    assert not (tmp_path / "out/train.csv").exists()

    code, _, stderr = cli(*command, "--max-cost", "0.2")
    assert code == 0 and "344 new texts, 256 cached" in stderr
    assert [text for _, _, text in google.billed_texts] == QUESTIONS
    output_rows = read_rows(tmp_path / "out/train.csv") + read_rows(tmp_path / "out/valid.csv")
    assert {(r["s1"], r["s2"]) for r in output_rows} == {
        (f"id: {a}", f"id: {b}") for a, b, _ in rows
    }
