"""Sweeps of each task, and the scores that they report."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from electra_jax.corpus.files.tables import write_table
from tests.eval.conftest import QUICK_FLAGS, read_csv_rows
from tests.samples import WORDS

TAGS = dict(zip(WORDS[:3], ("B-PER", "I-PER", "B-LOC"), strict=True))
LABELS = "a", "b", "c"


def write_split(directory, task, name, count, seed):
    texts = np.random.default_rng(seed).integers(12, size=(count, 7)).tolist()
    if task == "tagging":
        lines = ("".join(f"{WORDS[i]} {TAGS.get(WORDS[i], 'O')}\n" for i in ids) for ids in texts)
        (path := directory / f"{task}-{name}.conll").write_text("\n".join(lines))
        return path
    get_label = {
        "classification": lambda ids: LABELS[ids[0] % 3],
        "multi-label": lambda ids: "|".join(LABELS[i] for i in range(3) if i in ids),
        "regression": lambda ids: f"{sum(ids) / 25:.2f}".replace(".", ","),
    }[task]
    rows = [[" ".join(WORDS[i] for i in ids), get_label(ids)] for ids in texts]
    write_table(path := directory / f"{task}-{name}.csv", ["text", "label"], rows)
    return path


def write_splits(directory, task):
    train = write_split(directory, task, "train", 100, 0)
    return "--train", train, "--test", write_split(directory, task, "test", 80, 1)


def write_recipe(directory, encoder, text, tasks):
    text += f"\nseeds = 2\nrows.model.model = '{encoder}'\n"
    text += f"rows.control = {{ model = '{encoder}', settings.random_init = true }}\n"
    for task in tasks:
        _, train, _, test = write_splits(directory, task)
        text += f"data.{task} = {{ train = '{train}', test = '{test}' }}\n"
    (directory / "recipe.toml").write_text(text)
    return directory / "recipe.toml"


def build_reference_scorer(task, rows):
    """Return a function that scores row indices of test_predictions.csv with other libraries."""
    if task == "regression":
        x, y = (np.array([row[name] for row in rows], float) for name in ("prediction", "label"))
        return lambda indices: stats.spearmanr(x[indices], y[indices]).statistic
    if task == "tagging":
        seqeval = pytest.importorskip("seqeval.metrics")
        x, y = ([json.loads(row[name]) for row in rows] for name in ("prediction", "tags"))
        return lambda indices: seqeval.f1_score([y[i] for i in indices], [x[i] for i in indices])
    x = np.array([[label in row["prediction"].split("|") for label in LABELS] for row in rows])
    y = np.array([[label in json.loads(row["label"]) for label in LABELS] for row in rows])
    return lambda indices: f1_score(y[indices], x[indices], average="macro")


@pytest.mark.slow
@pytest.mark.usefixtures("skip_training", "skip_documents")
@pytest.mark.parametrize(
    ("task", "metric", "description"),
    [
        ("tagging", "f1", "entity-level F1"),
        ("regression", "spearman", "Spearman"),
        ("multi-label", "macro_f1", "macro F1"),
    ],
)
def test_score_interval_and_degradation_match_reference(
    cli, encoder, tmp_path, task, metric, description
):
    out, grid = tmp_path / "out", ("--seeds", 1, "--percents", 20)
    code, stdout, stderr = cli(
        "degrade", encoder, *write_splits(tmp_path, task), *grid, "--out", out
    )
    assert code == 0, stderr
    assert f"test {description}" in stdout
    expected_scores, table = [], read_csv_rows(out / "table.csv")
    for row, run in zip(table, read_csv_rows(out / "results.csv"), strict=True):
        predictions = read_csv_rows(out / "runs" / run["run"] / "test_predictions.csv")
        compute_score = build_reference_scorer(task, predictions)
        expected_scores.append(compute_score(np.arange(80)))
        assert float(row[f"test_{metric}"]) == pytest.approx(expected_scores[-1])
    samples = map(compute_score, np.random.default_rng(5).integers(80, size=(200, 80)))
    width = float(row[f"test_{metric}_high"]) - float(row[f"test_{metric}_low"])
    assert width == pytest.approx(2 * 1.96 * np.std(list(samples)), rel=0.15)
    full, reduced = expected_scores
    assert float(row[f"{metric}_degradation"]) == pytest.approx(full - reduced)
    assert float(row["degradation_percentage"]) == pytest.approx(100 * (1 - reduced / full))
    full_count, reduced_count = (int(row["training_examples"]) for row in table)
    assert 85 <= full_count <= 95 and reduced_count == round(full_count / 5)


@pytest.mark.slow
@pytest.mark.usefixtures("skip_training")
def test_each_data_set_is_compared_by_its_task_score(cli, encoder, tmp_path):
    metrics = {
        "classification": "accuracy",
        "multi-label": "macro_f1",
        "regression": "spearman",
        "tagging": "f1",
    }
    code, stdout, stderr = cli(
        "sweep", write_recipe(tmp_path, encoder, "", metrics), "--out", tmp_path / "out"
    )
    assert code == 0, stderr
    comparisons = read_csv_rows(tmp_path / "out" / "comparisons.csv")
    assert {row["data"]: row["metric"] for row in comparisons} == metrics
    assert {row["model"] for row in comparisons} == {"model"}
    assert "Some runs ended at chance: control." in stdout and stdout.count(" 2 of 2 ") == 4
    assert "points of test entity-level F1" in (tmp_path / "out" / "report.md").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("skip_training", "skip_documents")
def test_classification_adds_columns_only_for_requested_metric(cli, encoder, tmp_path):
    def run_sweep(out, text, *flags):
        recipe = write_recipe(tmp_path, encoder, text, ["classification"])
        code, stdout, stderr = cli("sweep", recipe, "--percents", "100,50", "--out", out, *flags)
        assert code == 0, stderr
        return stdout, {file.stem: read_csv_rows(file)[1] for file in out.glob("*.csv")}

    _, tables = run_sweep(tmp_path / "a", "")
    assert ",".join(tables["results"]) == (
        "model,percent,seed,test_loss,test_accuracy,test_f1,valid_loss,valid_accuracy,valid_f1,"
        "majority_accuracy,data,tuning,training_examples,recipe,run"
    )
    assert list(tables["curves"])[5:] == ["step", "valid_accuracy", "valid_f1", "valid_loss"]
    stdout, f1_tables = run_sweep(tmp_path / "b", "metric = 'f1'", "--reuse", tmp_path / "a")
    assert "test macro F1" in stdout and f1_tables["comparisons"]["metric"] == "f1"
    assert f1_tables["table"].keys() - tables["table"].keys() == {
        *("test_f1_low", "test_f1_high"),
        *("f1_degradation", "f1_degradation_low", "f1_degradation_high"),
    }


@pytest.mark.parametrize(
    ("task", "text", "flags", "message"),
    [
        ("regression", "metric = 'f1'", (), "metric f1 does not apply to regression"),
        ("regression", "", ("--class-weights", "sqrt"), "--class-weights has no effect"),
        ("tagging", "", ("--head", "ann"), "cannot tag words"),
        ("classification", "", ("--language", "tl"), "no effect without --keep-models"),
        ("classification", "settings.label_names = 'a=x'", (), "no effect without --keep-models"),
    ],
)
def test_unsuitable_setting_is_rejected_before_any_trial(
    cli, fake_finetune, encoder, tmp_path, task, text, flags, message
):
    recipe = write_recipe(tmp_path, encoder, text, [task])
    code, _, stderr = cli("sweep", recipe, *flags, "--out", tmp_path / "out")
    assert code == 2 and message in stderr and not fake_finetune.calls


@pytest.mark.slow
@pytest.mark.usefixtures("skip_documents")
@pytest.mark.parametrize("task", ["multi-label", "tagging"])
def test_subset_without_some_labels_trains_all_outputs(cli, encoder, tmp_path, task):
    for name, count in {"train": 60, "test": 20}.items():
        texts = np.random.default_rng(count).choice(WORDS[:20], (count, 4)).tolist()
        # Each row has one of 20 labels, so the one row of the subset lacks the others.
        labels = [[f"x{index % 20}"] * (4 if task == "tagging" else 1) for index in range(count)]
        rows = zip(map(" ".join, texts), labels, strict=True)
        write_table(tmp_path / f"{name}.jsonl", ["text", "label"], rows)
    splits = "--train", tmp_path / "train.jsonl", "--test", tmp_path / "test.jsonl"
    flags = *QUICK_FLAGS, "--task", task, "--steps", 2, "--seeds", 1, "--percents", 1
    code, _, stderr = cli("degrade", encoder, *splits, *flags, "--out", tmp_path / "out")
    assert code == 0, stderr
    (path,) = tmp_path.glob("out/runs/*-1pc-*/metrics.json")
    metrics = json.loads(path.read_text())
    assert metrics["recipe"]["training_examples"] == 1 and len(metrics["labels"]) == 20
    assert np.isfinite(metrics["test"]["loss"])


@pytest.mark.usefixtures("skip_training", "skip_documents")
def test_retained_models_get_label_names(cli, encoder, tmp_path):
    flags = "--label-names", "a=first", "--keep-models", "--seeds", 1, "--percents", 10
    splits = write_splits(tmp_path, "classification")
    code, _, stderr = cli("degrade", encoder, *splits, *flags, "--out", tmp_path / "out")
    assert code == 0, stderr
    labels = [
        json.loads(path.read_text())["labels"] for path in tmp_path.glob("out/runs/*/metrics.json")
    ]
    assert labels == [["first", "b", "c"]] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("task", "metric"), [("tagging", "f1"), ("regression", "spearman")])
def test_degrade_trains_real_models(cli, encoder, tmp_path, task, metric):
    flags = *QUICK_FLAGS, "--epochs", 4, "--learning-rate", 0.01, "--seeds", 1, "--percents", 2
    out = tmp_path / "out"
    code, _, stderr = cli("degrade", encoder, *write_splits(tmp_path, task), *flags, "--out", out)
    assert code == 0, stderr
    full, reduced = (float(row[f"test_{metric}"]) for row in read_csv_rows(out / "table.csv"))
    assert full > max(0.6, reduced)
    assert (out / "report.html").read_text().count("<figure>") == 2
