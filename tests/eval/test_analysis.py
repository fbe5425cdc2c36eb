import numpy as np
import pytest

from tests.eval.conftest import read_csv_rows

pytestmark = pytest.mark.usefixtures("fake_finetune", "skip_documents")


@pytest.mark.slow
def test_degrade_writes_tables_and_detects_significant_difference(
    cli, encoder, split_flags, tmp_path
):
    names = str(encoder), f"random:{encoder}", "twin"
    code, stdout, _ = cli("degrade", *names[:2], f"twin={encoder}", *split_flags, "--out", tmp_path)
    assert code == 0 and "degradation speed" in stdout
    results, summary = (
        read_csv_rows(tmp_path / "results.csv"),
        read_csv_rows(tmp_path / "summary.csv"),
    )
    assert list(results[0])[:5] == ["model", "percent", "seed", "test_loss", "test_accuracy"]
    assert list(summary[0])[:2] == ["model", "degradation_speed"]
    row_counts = {"100": "400", "50": "200", "30": "120", "10": "40", "1": "4"}
    assert [(r["model"], r["percent"], r["training_examples"], r["seed"]) for r in results] == [
        (name, *size, seed) for name in names for size in row_counts.items() for seed in "012"
    ]
    means = np.array([r["test_accuracy"] for r in results], float).reshape(3, 5, 3).mean(2)
    speeds = np.std(100 * (1 - means[:, 1:] / means[:, :1]), axis=1)
    assert [float(row["degradation_speed"]) for row in summary] == pytest.approx(speeds)
    largest = [
        row for row in read_csv_rows(tmp_path / "comparisons.csv") if row["percent"] == "100"
    ]
    assert {(row["model"], row["other_model"]): row["real"] for row in largest} == {
        names[:2]: "True",
        names[::2]: "False",
        (names[2], names[1]): "True",
    }


def test_no_difference_is_significant_with_one_seed(cli, encoder, split_flags, tmp_path):
    models = encoder, f"random:{encoder}"
    _, stdout, _ = cli(
        "degrade", *models, *split_flags, "--out", tmp_path, "--seeds", 1, "--percents", 50
    )
    rows = read_csv_rows(tmp_path / "comparisons.csv")
    assert {(row["percent"], row["real"]) for row in rows} == {
        ("100", "False"),
        ("50", "False"),
    }
    assert float(rows[0]["adjusted_p"]) < 0.001 and "With one seed" in stdout


def test_tuning_is_selected_on_validation_rows(cli, fake_finetune, recipe, tmp_path):
    accuracies = {(0.1, "valid"): 0.9, (0.1, "test"): 0.6, (0.2, "valid"): 0.7, (0.2, "test"): 1.0}
    fake_finetune.get_accuracy = lambda settings, _, split: accuracies[
        settings.learning_rate, split
    ]
    cli("sweep", recipe("tune.learning_rate = [0.2, 0.1]"), "--out", tmp_path / "out")
    (row,) = read_csv_rows(tmp_path / "out" / "table.csv")
    assert (row["tuning"], float(row["test_accuracy"])) == ("learning_rate=0.1", 0.6)
