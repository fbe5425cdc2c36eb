"""Sweeps through the real `finetune`, on tiny models."""

import json
import signal
import subprocess

import pytest

from electra_jax.eval.recipe import list_builtin_recipes, read_recipe
from tests.eval.conftest import QUICK_FLAGS, read_csv_rows
from tests.samples import start_command

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", list_builtin_recipes())
def test_builtin_recipe_runs_to_its_report(cli, encoder, lstm, data, tmp_path, name):
    recipe = read_recipe(name)
    models = [encoder, *[f"ulmfit={lstm}"] * ("ulmfit" in recipe.rows)]
    flags = ["--as-published", "--learning-rate", 1e-3] * (name == "qqp-table5")
    # Table 3 has only classical heads, which take no updates.
    flags += ["--max-length", 16] if name == "qqp-table3" else ["--steps", 6, *QUICK_FLAGS]
    arguments = "--model", *models, "--data", data, "--seeds", 1, *flags
    code, stdout, stderr = cli("sweep", name, *arguments, "--out", tmp_path)
    assert code == 0, stderr
    table = read_csv_rows(tmp_path / "table.csv")
    published_scores = [scores for row in recipe.rows.values() for scores in row.published_scores]
    markdown = (tmp_path / "report.md").read_text()
    for row, expected in zip(table, published_scores, strict=True):
        assert row["seeds"] == "1" and 0 < float(row["test_loss"]) < 10
        assert float(row["printed_test_accuracy"]) == pytest.approx(expected.test_accuracy / 100)
        formatted = f"{expected.test_accuracy:.{recipe.decimals}f}"
        assert f"| {formatted} " in markdown and f"| {formatted} " in stdout
    plots = {"newsph-table1": 1, "newsph-table2": 3, "qqp-table3": 0}.get(name, 2)
    assert (tmp_path / "report.html").read_text().count("<figure>") == plots
    assert not [*tmp_path.rglob("*.safetensors"), *tmp_path.rglob("checkpoints")]


def test_full_size_trial_equals_plain_finetune(cli, skip_documents, encoder, split_flags, tmp_path):
    arguments = *split_flags, *QUICK_FLAGS, "--epochs", 2, "--learning-rate", 0.01, "--seed", 3
    cli("finetune", encoder, *arguments, "--out", tmp_path / "plain")
    grid = "--percents", 1, "--seeds", 1, "--keep-models"
    assert cli("degrade", encoder, *arguments, *grid, "--out", tmp_path / "grid")[0] == 0
    expected = json.loads((tmp_path / "plain" / "metrics.json").read_text())["test"]
    full, smallest = read_csv_rows(tmp_path / "grid" / "results.csv")
    assert float(full["test_loss"]) == expected["loss"]
    assert float(full["test_accuracy"]) > 0.9 > float(smallest["test_accuracy"])
    assert (tmp_path / "grid" / "runs" / full["run"] / "model" / "model.safetensors").exists()


def test_killed_sweep_resumes_to_equal_tables(cli, skip_documents, recipe, tmp_path):
    command = "sweep", recipe("seeds = 3"), *QUICK_FLAGS, "--steps", 600, "--checkpoint-every", 200
    assert cli(*command, "--out", tmp_path / "complete")[0] == 0

    process = start_command(*command, "--out", tmp_path / "killed")
    while not list(tmp_path.glob("killed/runs/*seed1*/checkpoints/*200")):
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    finished = {file: file.stat().st_mtime_ns for file in tmp_path.glob("killed/cells/*.json")}

    code, _, stderr = cli(*command, "--out", tmp_path / "killed")
    assert code == 0 and "1 of 3 runs are finished" in stderr and "Resuming from step" in stderr
    assert all(file.stat().st_mtime_ns == written for file, written in finished.items())
    for name in "results.csv", "table.csv", "curves.csv":
        assert read_csv_rows(tmp_path / "killed" / name) == read_csv_rows(
            tmp_path / "complete" / name
        )


def test_mixed_grid_resumes_trial_whose_flags_were_reset(cli, skip_documents, recipe, tmp_path):
    path, out = recipe("seeds = 1", rows=("a", "b")), tmp_path / "out"
    path.write_text(path.read_text().replace("[rows.b]\n", "[rows.b]\nsettings.head = 'svm'\n"))
    command = "sweep", path, *QUICK_FLAGS, "--steps", 2, "--out", out
    assert cli(*command)[0] == 0
    for file in [*out.glob("cells/*.json"), *out.glob("runs/*/metrics.json")]:
        file.unlink()
    code, _, stderr = cli(*command)
    assert code == 0 and "different run" not in stderr
    assert len(list(out.glob("runs/*/metrics.json"))) == 2
