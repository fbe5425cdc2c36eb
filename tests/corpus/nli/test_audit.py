import json
import random

import pytest
from scipy.stats import binomtest

from electra_jax.corpus.nli.audit import audit_files, compute_wilson_interval
from tests.corpus.nli.news import LATIN, write_csv

COLUMNS = "s1", "s2", "label"


def make_random_rows(seed, row_count=600, labels=("no", "yes")):
    rng = random.Random(seed)

    def make_text():
        return " ".join(rng.choices(LATIN[:400], k=rng.randint(18, 24)))

    return [[make_text(), make_text(), labels[row % len(labels)]] for row in range(row_count)]


def run_audit(directory, train, test):
    files = (
        write_csv(directory / f"{n}.csv", COLUMNS, rows) for n, rows in enumerate([train, test])
    )
    return audit_files(*files)


@pytest.mark.slow
def test_random_labels_pass_with_enough_test_rows(tmp_path):
    train = make_random_rows(0)
    verdict = run_audit(tmp_path, train, make_random_rows(1, 4))["verdict"]
    assert verdict["problems"] == ["too small"]
    assert run_audit(tmp_path, train, make_random_rows(1, 1500))["verdict"]["good"]


@pytest.mark.parametrize(
    ("baseline", "inject_shortcut", "unaffected_baseline"),
    [
        ("length", lambda a, b: (a, f"{b} {b}"), "premise only"),
        ("premise only", lambda a, b: (f"never {a}", b), "hypothesis only"),
        ("hypothesis only", lambda a, b: (a, f"never {b}"), "premise only"),
        ("overlap", lambda a, b: (a, a[:35] + b[35:]), "hypothesis only"),
    ],
)
@pytest.mark.slow
def test_injected_shortcut_is_detected_with_three_classes(
    tmp_path, baseline, inject_shortcut, unaffected_baseline
):
    train, test = (
        [
            [*inject_shortcut(a, b), y] if y == "c" else [a, b, y]
            for a, b, y in make_random_rows(seed, 900, "enc")
        ]
        for seed in (0, 1)
    )
    result = run_audit(tmp_path, train, test)
    assert result["verdict"]["problems"] == ["shortcut"]
    assert result["baselines"][baseline]["accuracy"] > 0.55
    assert result["baselines"]["combined"]["accuracy"] > 0.55
    assert result["baselines"][unaffected_baseline]["accuracy"] < 0.4


@pytest.mark.slow
def test_frequency_shortcut_is_detected(tmp_path):
    train, test = make_random_rows(0), make_random_rows(1)
    for rows in (train, test):
        for row in range(1, len(rows), 2):
            rows[row][0] = rows[row - row % 6 + 1][0]
    assert run_audit(tmp_path, train, test)["baselines"]["sentence frequency"]["accuracy"] == 1


@pytest.mark.slow
def test_injected_leaks_and_conflicts_are_counted_exactly(tmp_path):
    train, test = make_random_rows(0), make_random_rows(1)
    test[0] = train[0]
    test[1][1] = train[1][0]
    test[2][0] = train[2][0].upper() + "!"
    test[3][0] = train[3][1] + " indeed"
    train.append([*train[10][:2], "YES"])
    result = run_audit(tmp_path, train, test)
    leak = result["leakage"]["test in train"]
    assert (leak["same_pair"], leak["exact"], leak["near"]) == (1, 2, 2)
    assert result["conflicts"] == {"pairs": 1, "examples": [train[10][:2]]}
    assert result["classes"] == ["no", "yes"]
    assert {"leak", "conflict"} <= set(result["verdict"]["problems"])


@pytest.mark.parametrize(("correct", "total"), [(0, 10), (55, 100), (2400, 4500), (7, 7)])
def test_wilson_interval_matches_scipy(correct, total):
    expected = binomtest(correct, total).proportion_ci(method="wilson")
    actual = compute_wilson_interval(correct, total)
    assert (actual["low"], actual["high"]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_audit_command_writes_json_and_escaped_html(cli, tmp_path):
    rows = [["<script>alert(1)</script>", "?", "0"], ["b", "!", "1.0"]]
    file = write_csv(tmp_path / "pairs.csv", COLUMNS, rows)
    arguments = "corpus", "audit", "--train", file, "--test", file, "--out", tmp_path / "out"
    code, stdout, _ = cli(*arguments)
    assert code == 0 and "2 of 2 test rows" in stdout
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page
    stored = json.loads((tmp_path / "out/audit.json").read_bytes())
    assert json.loads(cli(*arguments, "--json")[1]) | {"format": 1} == stored


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (["a"], ["a"], "1 distinct label"),
        (["0", "1"], ["no", "yes"], "none that --train has"),
        (["0", "1"], ["1"], "only one class"),
        (["0.2", "3.8"], ["0.2"], "regression"),
    ],
)
def test_unusable_labels_are_rejected(cli, tmp_path, train, test, message):
    train_file = write_csv(tmp_path / "train.csv", COLUMNS, make_random_rows(0, 10, train))
    test_file = write_csv(tmp_path / "test.csv", COLUMNS, make_random_rows(1, 10, test))
    code, _, error = cli("corpus", "audit", "--train", train_file, "--test", test_file)
    assert code == 2 and message in error
