import csv
import hashlib
import io
import json
import socket
import sys
import zipfile

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase.qqp import translate_qqp
from electra_jax.corpus.paraphrase.settings import QqpSettings
from tests.corpus.paraphrase.conftest import read_rows, write_pairs
from tests.corpus.paraphrase.servers import serve_files

HEADER = "id", "qid1", "qid2", "question1", "question2", "is_duplicate"
TRAIN = [
    ('"Why" is a word, no?', 'Is a 5" nail long?', 0),
    ("Where is my café?", "Where can I find my café?", 1),
    *((f"What is {n} for?", f"Who needs {n}?", n % 2) for n in range(500)),
]
DEV = [("How do birds fly?", "How can birds fly?", 1), ("Is it late?", "Is it far?", 0)]
ENGLISH = QqpSettings(to="en")


def build_glue_zip(train=TRAIN, dev=DEV):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, pairs in {"train": train, "dev": dev}.items():
            rows = [HEADER, *((n, 2 * n, 2 * n + 1, *pair) for n, pair in enumerate(pairs))]
            lines = ("\t".join(map(str, row)) + "\n" for row in rows)
            archive.writestr(f"QQP/{name}.tsv", "".join(lines))
        archive.writestr("QQP/test.tsv", "id\tquestion1\tquestion2\n0\tWho?\tWhat?\n")
    return content.getvalue()


def read_output_pairs(path):
    return [(row["s1"], row["s2"], int(row["label"])) for row in read_rows(path)]


@pytest.fixture
def glue_config(monkeypatch):
    """The real builder's config, with DNS lookups restricted to loopback."""
    blocked_hosts, resolve = [], socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            blocked_hosts.append(host)
            raise OSError("only loopback is allowed")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    yield pytest.importorskip("tensorflow_datasets.text.glue").Glue.builder_configs["qqp"]
    assert not blocked_hosts and "tensorflow" not in sys.modules


@pytest.mark.slow
def test_tfds_reads_all_of_glue_without_tensorflow(glue_config, google, monkeypatch, cli, tmp_path):
    from tensorflow_datasets.core.download.checksums import UrlInfo
    from tensorflow_datasets.text.glue import Glue

    flags = "--translator", google.name, "--max-cost", 1
    with serve_files({"/QQP.zip": (archive := build_glue_zip())}) as base_url:
        monkeypatch.setattr(glue_config, "data_url", f"{base_url}/missing.zip")
        code, _, stderr = cli("corpus", "qqp", "--out", "id", *flags)
        assert code == 2 and "cannot be downloaded" in stderr
        monkeypatch.setattr(glue_config, "data_url", f"{base_url}/QQP.zip")
        url_info = UrlInfo(len(archive), hashlib.sha256(archive).hexdigest(), "QQP.zip")
        monkeypatch.setattr(Glue, "url_infos", {glue_config.data_url: url_info})
        code, stdout, _ = cli("corpus", "qqp", "--out", "id", *flags)
    assert code == 0 and stdout.startswith("id: 502 training and 2 validation pairs")
    assert read_output_pairs(tmp_path / "id/train.csv") == [
        (f"id: {a}", f"id: {b}", y) for a, b, y in TRAIN
    ]
    translate_qqp("glue/qqp", "offline", ENGLISH)
    assert read_output_pairs(tmp_path / "offline/valid.csv") == DEV


@pytest.mark.slow
def test_tfds_verifies_glue_checksum(glue_config, monkeypatch):
    from tensorflow_datasets.text.glue import Glue

    with serve_files({"/QQP.zip": build_glue_zip()}) as base_url:
        checksums = {f"{base_url}/QQP.zip": Glue.url_infos[glue_config.data_url]}
        monkeypatch.setattr(Glue, "url_infos", checksums)
        monkeypatch.setattr(glue_config, "data_url", f"{base_url}/QQP.zip")
        with pytest.raises(UserError, match="wrong checksum"):
            translate_qqp("glue/qqp", "out", ENGLISH)


@pytest.mark.parametrize("source", ["QQP.zip", "unzipped", "unzipped/QQP"])
def test_glue_files_preserve_splits_and_quotes(tmp_path, source):
    (tmp_path / "QQP.zip").write_bytes(build_glue_zip())
    with zipfile.ZipFile("QQP.zip") as archive:
        archive.extractall("unzipped")
    translate_qqp(source, "out", ENGLISH)
    assert read_output_pairs(tmp_path / "out/train.csv") == TRAIN
    assert read_output_pairs(tmp_path / "out/valid.csv") == DEV


@pytest.mark.parametrize("seed", range(3))
def test_single_table_is_split_without_question_overlap(tmp_path, seed):
    pairs = [(f'Is "{n // 3}",\tso\nodd?', f"Why {n // 2 * 2 + n % 6}?", 1) for n in range(300)]
    rows = [(n, 0, 0, *pair) for n, pair in enumerate(pairs)]
    source = write_pairs(tmp_path / "q.tsv", rows, HEADER, delimiter="\t", quoting=csv.QUOTE_ALL)
    translate_qqp(source, "out", QqpSettings(to="en", seed=seed))
    train = read_output_pairs(tmp_path / "out/train.csv")
    valid = read_output_pairs(tmp_path / "out/valid.csv")
    assert sorted(train + valid) == sorted(pairs)
    assert 24 <= len(valid) <= 30
    assert not {q for pair in train for q in pair[:2]} & {q for pair in valid for q in pair[:2]}


@pytest.mark.parametrize(
    ("options", "expected_rows"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"drop_flagged": True}, [3, 4]),
        ({"as_published": True}, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_translation_problems_are_counted(google, tmp_path, options, expected_rows):
    train = [
        ("Is he here?", "Is she here?", 0),
        ("Who is he?", "Name him", 1),
        ("Name him", "Who is she?", 0),
        ("Same", "Same", 1),
        ("Is it far?", "Is it near?", 0),
        ("Can she swim?", "Does she swim?", 1),
        ("Lost", "Found", 0),
    ]
    dev = [("Does he swim?", "Can he swim?", 1), ("Is it far?", "How far is it?", 1)]
    (tmp_path / "QQP.zip").write_bytes(build_glue_zip(train, dev))

    def merge_pronouns(text, *_):
        return text.replace(" she", " dia").replace(" he", " dia").replace("Lost", "")

    google.translate = merge_pronouns
    settings = QqpSettings(translator=google.name, **options)
    summary = translate_qqp("QQP.zip", "out", settings, max_cost=1)
    count_names = "identical", "identical_non_duplicates", "contradictory", "empty"
    assert [summary[name] for name in count_names] == [1, 1, 2, 1]
    assert summary["train_repeating_valid"] == 1
    assert summary["valid_sharing_a_question"] == 1 + (5 in expected_rows)
    expected = [
        (merge_pronouns(a), merge_pronouns(b), y)
        for a, b, y in map(train.__getitem__, expected_rows)
    ]
    assert read_output_pairs(tmp_path / "out/train.csv") == expected
    assert len(read_rows(tmp_path / "out/flagged.csv")) == 4
    assert len(google.billed_texts) == summary["questions"] == 15
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert summary == translate_qqp("QQP.zip", "out", settings)


def test_larger_sample_reuses_cached_translations(google, tmp_path):
    (tmp_path / "QQP.zip").write_bytes(build_glue_zip())
    for pair_count in (2, 12):
        settings = QqpSettings(translator=google.name, pairs=pair_count)
        summary = translate_qqp("QQP.zip", f"out{pair_count}", settings, max_cost=1)
        assert (summary["train"], summary["valid"]) == (pair_count - 1, 1)
        assert len(google.billed_texts) == 2 * pair_count


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("QQP.zip", "PK", ENGLISH, "corrupt"),
        ("q.csv", "s1,s2,label\na b,c d,1\ne f,g h,2\n", ENGLISH, "line 3, has the label '2'"),
        ("q.csv", "s1,s2,label\na b,c d,1\n", ENGLISH, "Provide more pairs"),
        ("q.csv", "text,label\na b,1\n", ENGLISH, "two texts"),
        ("q.csv", "s1,s2,label\na b,c d,1\n", QqpSettings(to="Indonesian"), "not a language code"),
    ],
)
def test_invalid_input_raises_user_error_and_leaves_output_empty(
    tmp_path, name, content, settings, message
):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        translate_qqp(name, "out", settings)
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_real_qqp_is_split_without_question_overlap(shared_data):
    summary = translate_qqp(shared_data / "qqp-en-20k/quora-dev.csv.gz", "out", ENGLISH)
    assert (summary["train"], summary["valid"]) == (18_191, 2_021)
    assert summary["valid_sharing_a_question"] == summary["identical"] == 0


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ("QQP.zip", ["--valid-share", 0.2], "--valid-share has no effect"),
        ("QQP.zip", ["--seed", 1], "--seed has no effect"),
        ("QQP.zip", ["--max-cost", 1], "--max-cost has no effect"),
        ("QQP.zip", ["--translator", "m2m100"], "--translator has no effect"),
        ("QQP.zip", ["--drop-flagged"], "--drop-flagged has no effect"),
        ("QQP.zip", ["--label-columns", "missing"], "no column 'missing'"),
        ("glue/qqp", ["--text-columns", "a,b"], "--text-columns has no effect"),
    ],
)
def test_flag_without_effect_is_rejected(cli, tmp_path, source, flags, message):
    (tmp_path / "QQP.zip").write_bytes(build_glue_zip())
    code, _, error = cli("corpus", "qqp", source, "--out", "out", "--to", "en", *flags)
    assert code == 2 and message in error
