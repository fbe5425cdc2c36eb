import json
from collections import Counter, defaultdict
from random import Random

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase.augment import augment_pairs
from electra_jax.corpus.paraphrase.pairs import Pair, normalize_pair, read_pairs
from electra_jax.corpus.paraphrase.settings import AugmentSettings
from tests.corpus.paraphrase.conftest import read_rows, write_pairs
from tests.corpus.paraphrase.samples import THESAURUS

WORDNET = """# Wordnet\tind\thttp://example.invalid\tMIT
00000001-n\tind:lemma\tbisa
00000001-n\tind:lemma\tracun
00000001-n\tind:def\t0\tzat yang berbahaya
00000002-v\tind:lemma\tbisa
00000002-v\tind:lemma\tmampu
"""
PAIRS = [
    (f"Mengapa rumah nomor {n} itu besar?", f"Apa sebab rumah {n} sangat besar?", int(n % 5 > 0))
    for n in range(2500)
]


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    (tmp_path / "dict.json").write_text(json.dumps(THESAURUS))
    (tmp_path / "wn.tab").write_text(WORDNET)
    write_pairs(tmp_path / "large.csv", PAIRS)
    write_pairs(tmp_path / "small.csv", PAIRS[:40])


@pytest.mark.slow
def test_tagger_disambiguates_word_sense(tmp_path):
    tagged = "ular\tNN\npunya\tVB\nbisa\tNN\n\nsaya\tPRP\nbisa\tVB\n\n" * 5
    (tmp_path / "tagged.tsv").write_text(tagged)
    pairs = [(f"ular punya bisa{mark}", f"saya bisa{mark}", 1) for mark in "\"',;)]:"]
    write_pairs(tmp_path / "p.csv", pairs)
    augment_pairs("p.csv", "out.csv", ["wn.tab"], tagger="tagged.tsv")
    rows = [row for row in read_rows(tmp_path / "out.csv") if row["operations"] in ("MSR", "MRI")]
    first, second = (" ".join(row[side] for row in rows) for side in ("s1", "s2"))
    assert "racun" in first and "mampu" not in first
    assert "mampu" in second and "racun" not in second


@pytest.mark.slow
def test_row_counts_and_operation_rates_match_paper(google, tmp_path):
    google.translate = lambda text, source, target: f"{target} {text}"
    settings = AugmentSettings(translator=google.name)
    summary = augment_pairs("large.csv", "out.csv", ["dict.json"], settings, max_cost=5)
    rows = read_rows(tmp_path / "out.csv")
    assert list(rows[0]) == ["s1", "s2", "label", "source_row", "operations"]
    assert [(r["s1"], r["s2"], int(r["label"])) for r in rows if not r["operations"]] == PAIRS
    assert len({(r["s1"], r["s2"]) for r in rows}) == summary["rows"] == 2500 + 3 * 2000
    labels = defaultdict(list)
    for row in (row for row in rows if row["operations"]):
        s1, s2, _ = PAIRS[int(row["source_row"])]
        assert (row["s1"] == s1) != (row["s2"] == s2)
        assert row["operations"] != "BT" or "id zh-TW " in row["s1"] + row["s2"]
        labels[int(row["source_row"])].append(row["label"])
    assert labels == {n: ["1", "1", "0"] for n, pair in enumerate(PAIRS) if pair[2]}
    expected = {
        "1": {"MSR": 0.3, "MRI": 0.2, "MS": 0.2, "BT": 0.3},
        "0": {"AR": 0.3, "RMSR": 0.1, "RD": 0.4, "RS": 0.2},
    }
    for label, expected_rates in expected.items():
        names = [r["operations"] for r in rows if r["operations"] and r["label"] == label]
        counts = Counter(name.partition("+")[0] for name in names)
        assert {k: n / counts.total() for k, n in counts.items()} == pytest.approx(
            expected_rates, abs=0.025
        )
    assert len(google.billed_texts) == 2 * summary["operations"]["BT"]["made"]


def test_no_op_edit_generates_no_row(google, tmp_path):
    google.translate = lambda text, *_: text.upper()
    pairs = [(f"Apa{n}?", f"Siapa{n}?", 1) for n in range(20)] + [("Ya tidak?", "Tidak ya?", 1)]
    write_pairs(tmp_path / "p.csv", [*pairs, ("???", "...", 1)])
    settings = AugmentSettings(translator=google.name)
    summary = augment_pairs("p.csv", "out.csv", ["dict.json"], settings, max_cost=1)
    (new_row,) = [row for row in read_rows(tmp_path / "out.csv") if row["operations"]]
    assert (new_row["source_row"], new_row["label"]) == ("20", "0") and "RD" in new_row[
        "operations"
    ]
    assert summary["dropped"] == 3 * 22 - 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_random_texts_generate_no_repeated_empty_or_identical_pair(tmp_path, seed):
    rng = Random(seed)
    parts = ["rumah", "Besar", "kecil", "?", ",", '"', "-", "İ", "ß", "ꦲꦶ", "字", "😀", "5", "\n"]

    def generate_text():
        pieces = (
            rng.choice(parts) + rng.choice(["", " ", "\xa0"]) for _ in range(rng.randint(1, 6))
        )
        return "".join(pieces).strip() or "x"

    write_pairs(
        tmp_path / "p.csv", [(generate_text(), generate_text(), n % 4 > 0) for n in range(400)]
    )
    (tmp_path / "tagged.tsv").write_text("rumah\tNN\ntinggal\tVB\nkecil\tJJ\n")
    tagger = "tagged.tsv" if seed else None
    augment_pairs("p.csv", "out.csv", ["dict.json"], AugmentSettings(seed=seed), tagger)
    rows = read_rows(tmp_path / "out.csv")
    keys = Counter(normalize_pair(Pair(row["s1"], row["s2"], 0)) for row in rows)
    new_keys = [normalize_pair(Pair(row["s1"], row["s2"], 0)) for row in rows if row["operations"]]
    assert len(new_keys) > 600
    assert all(keys[key] == 1 and "" != key[0] != key[1] for key in new_keys)


def test_validation_pairs_and_their_edits_are_excluded(tmp_path):
    augment_pairs("small.csv", "all.csv", ["dict.json"])
    derived_row = read_rows(tmp_path / "all.csv")[2]
    s1, s2, _ = PAIRS[39]
    valid = [(s2.upper(), s1, 1), (derived_row["s1"], derived_row["s2"], 1)]
    write_pairs(tmp_path / "valid.csv", valid)
    summary = augment_pairs("small.csv", "out.csv", ["dict.json"], valid=["valid.csv"])
    rows = read_rows(tmp_path / "out.csv")
    assert summary["held_out"] == 1 and derived_row["operations"] and derived_row not in rows
    assert {int(row["source_row"]) for row in rows} == set(range(39))


def test_command_logs_missing_resources_and_is_deterministic(cli, tmp_path):
    write_pairs(
        tmp_path / "p.csv", [(n, *p[:2]) for n, p in enumerate(PAIRS[:40])], ("id", "s1", "s2")
    )
    command = "corpus", "augment", "p.csv", "--lexicon", "wn.tab", "--out"
    code, stdout, stderr = cli(*command, "a.csv")
    assert code == 0 and "160 rows, 120 of them new" in stdout
    for message in (
        "counts as a duplicate",
        "No --tagger",
        "MSR 43%, MRI 29%, MS 29%",
        "no antonyms",
    ):
        assert message in stderr
    assert cli(*command, "a.csv")[:2] == (0, stdout)
    assert cli(*command, "a.csv", "--seed", 1)[0] == 2
    assert cli(*command, "b.csv")[0] == cli(*command, "c.csv", "--seed", 1)[0] == 0
    a, b, c = ((tmp_path / f"{name}.csv").read_bytes() for name in "abc")
    assert a == b != c


def test_read_pairs_rejects_undetected_label_column(tmp_path):
    write_pairs(tmp_path / "p.csv", PAIRS[:9], ("s1", "s2", "valid"))
    with pytest.raises(UserError, match="--label-columns"):
        read_pairs("p.csv")
    assert read_pairs("p.csv", label_columns=["valid"]) == PAIRS[:9]


@pytest.mark.parametrize(
    ("argument", "content", "message"),
    [
        ("pairs", "s1,s2,label\na b,c d,0\n", "no pair labeled 1"),
        ("pairs", "s1,s2,label,source_row,operations\na b,c d,1,0,\n", "already augmented"),
        ("lexicon", '{"a": ["b"]}', "not a thesaurus"),
        ("lexicon", '{"a": {"tag": "n"}}', "no synonyms"),
        ("lexicon", "# words\na,b\n", "line 2"),
        ("tagger", "ular\tKB\nmakan\tKK\n", "unknown tagset"),
    ],
)
def test_invalid_input_raises_user_error(tmp_path, argument, content, message):
    (tmp_path / "bad").write_text(content)
    paths = {"pairs": "small.csv", "lexicon": "dict.json", "tagger": None, argument: "bad"}
    with pytest.raises(UserError, match=message):
        augment_pairs(paths["pairs"], "out.csv", [paths["lexicon"]], tagger=paths["tagger"])
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("name", "lexicon"),
    [
        ("qqp-id-positives/ID_Quora_Paraphrasing_val.json.gz", "tesaurus-id/dict.json.gz"),
        ("paws-id/dev.tsv.gz", "wordnet-bahasa/wn-data-ind.tab.gz"),
    ],
)
@pytest.mark.slow
def test_real_duplicates_get_three_new_rows_each(shared_data, name, lexicon):
    summary = augment_pairs(shared_data / name, "out.csv", [shared_data / lexicon])
    expected_count = 3 * summary["duplicates"]
    assert (
        summary["rows"] - summary["pairs"]
        == expected_count - summary["dropped"]
        > 0.999 * expected_count
    )


@pytest.mark.parametrize("flags", [["--pivot", "en"], ["--max-cost", 1]])
def test_translation_flag_without_translator_is_rejected(cli, flags):
    command = "corpus", "augment", "small.csv", "--out", "a.csv", "--lexicon", "dict.json"
    code, _, error = cli(*command, *flags)
    assert code == 2 and f"{flags[0]} has no effect without --translator" in error


def test_decomposed_accents_match_validation_pairs(tmp_path):
    write_pairs(tmp_path / "train.csv", [("Apa itu cafe\u0301?", "Nin\u0303o?", 1), *PAIRS[:5]])
    write_pairs(tmp_path / "valid.csv", [("Apa itu café?", "Nin\u0303o?", 1)])
    assert augment_pairs("train.csv", "a.csv", ["dict.json"], valid=["valid.csv"])["held_out"] == 1
