import random

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.nli.audit import audit_files
from tests.corpus.nli.news import LATIN, write_csv


def make_rows(seed, suffixes=("", "")):
    """Return rows of random words. Each class has one of `suffixes`."""
    rng = random.Random(seed)
    return [
        [
            " ".join(rng.choices(LATIN[:400], k=rng.randint(10, 30))) + suffix,
            label,
        ]
        for label, suffix in list(zip(("no", "yes"), suffixes, strict=True)) * 150
    ]


def run_audit(directory, train, test, out=None):
    train_file = write_csv(directory / "train.csv", ("text", "label"), train)
    return audit_files(
        train_file, write_csv(directory / "test.csv", ("text", "label"), test), out=out
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffixes", "baseline", "problems"),
    [
        ((" no no", " ya ya"), "words", []),
        ((".", "!"), "punctuation", ["shortcut"]),
        (("", " a" * 99), "length", ["shortcut"]),
    ],
    ids=["words", "punctuation", "length"],
)
def test_only_length_and_punctuation_count_as_shortcuts(tmp_path, suffixes, baseline, problems):
    audit = run_audit(tmp_path, make_rows(0, suffixes), make_rows(1, suffixes))
    assert audit["baselines"][baseline]["accuracy"] > 0.9
    assert audit["verdict"]["problems"] == problems


@pytest.mark.slow
def test_leaks_and_conflicts_of_single_texts_are_counted(tmp_path):
    train, test = make_rows(0), make_rows(1)
    test[0][0], test[1][0] = train[0][0], train[1][0].upper() + "!"
    train.append([train[2][0], "yes"])
    audit = run_audit(tmp_path, train, test, tmp_path / "out")
    leak = audit["leakage"]["test in train"]
    assert (leak["exact"], leak["near"]) == (1, 1)
    assert audit["conflicts"] == {"pairs": 1, "examples": [[train[2][0]]]}
    assert audit["floor"]["accuracy"] < 0.6
    assert "1 text(s) have" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("labels", "task_type"),
    [(["0.5", "1"], "regression"), (["a|b", "a"], "multi-label"), (["O B-X", "O O"], "tagging")],
)
def test_other_tasks_are_refused_by_name(tmp_path, labels, task_type):
    rows = [["dua kata", label] for label in labels]
    with pytest.raises(UserError, match=f"labels are for {task_type}"):
        run_audit(tmp_path, rows, rows)
