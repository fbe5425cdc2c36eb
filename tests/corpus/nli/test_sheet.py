import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.nli.sheet import score_sheets
from tests.corpus.nli.news import read_csv, write_csv

pytestmark = pytest.mark.slow


def test_sheet_hides_labels_and_key_matches_test_rows(benchmark):
    sheet, key = read_csv(benchmark / "sheet.csv"), read_csv(benchmark / "sheet_key.csv")
    assert list(sheet[0]) == ["id", "s1", "s2", "answer"] and not any(r["answer"] for r in sheet)
    assert len({row[side] for row in sheet for side in ("s1", "s2")}) == 2 * len(sheet) > 200
    test_rows = {
        "standard": read_csv(benchmark / "test.csv"),
        "hard": read_csv(benchmark / "hard/test.csv"),
    }
    for row, key_row in zip(sheet, key, strict=True):
        pair = test_rows[key_row["edition"]][int(key_row["test_row"]) - 1]
        assert pair == {"s1": row["s1"], "s2": row["s2"], "label": key_row["label"]}


def test_sheet_scores_match_manual_counts(benchmark, tmp_path, cli):
    key = read_csv(benchmark / "sheet_key.csv")
    positive_ids, negative_ids = (
        [row["id"] for row in key if row["label"] == label][:10] for label in "01"
    )
    correct_rows = [[row, "Entailment"] for row in positive_ids] + [
        [row, "1.0"] for row in negative_ids
    ]
    partly_wrong_rows = [[row, "1"] for row in positive_ids[:5]] + correct_rows[5:] + [["", ""]]
    files = [
        write_csv(tmp_path / f"{name}.csv", ["ID", "Answer"], rows)
        for name, rows in [
            ("a", correct_rows),
            ("b", partly_wrong_rows[::-1]),
            ("c", [[positive_ids[0], "maybe"]]),
        ]
    ]
    score = score_sheets(files[:2], benchmark)
    assert score["overall"]["accuracy"] == 35 / 40
    assert (score["agreement"][0]["same"], score["agreement"][0]["kappa"]) == (0.75, 0.5)
    assert "87.5%" in cli("corpus", "score-sheet", *files[:2], "--benchmark", benchmark)[1]
    code, _, error = cli("corpus", "score-sheet", files[2], "--benchmark", benchmark)
    assert code == 2 and "line 2: 'maybe'" in error


def test_sheet_of_another_benchmark_is_rejected(benchmark, tmp_path):
    sheet = read_csv(benchmark / "sheet.csv")
    columns = "id", "s1", "s2", "answer"
    resaved = [[row["id"], f"'{row['s1']}", f"{row['s2']} ", "0"] for row in sheet]
    scores = score_sheets([write_csv(tmp_path / "resaved.csv", columns, resaved)], benchmark)
    assert scores["overall"]["answers"] == len(sheet)
    mismatched_rows = [
        [row["id"], *pair] for row, pair in zip(sheet, [["a", "b", "0"]], strict=False)
    ]
    with pytest.raises(UserError, match=r"line 2: s1 differs .* another benchmark"):
        score_sheets([write_csv(tmp_path / "other.csv", columns, mismatched_rows)], benchmark)
