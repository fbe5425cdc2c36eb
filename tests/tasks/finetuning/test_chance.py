import numpy as np
import pytest

from electra_jax.common.storage import read_json
from electra_jax.corpus.files.tables import write_table
from electra_jax.tasks.finetuning.chance import is_at_chance
from electra_jax.tasks.finetuning.classification import ClassificationTask
from tests.tasks.finetuning.samples import TASKS, generate_outputs, generate_rows

BINARY = ClassificationTask(("text",), ("0", "1"))


@pytest.mark.parametrize("task_name", TASKS)
def test_noise_is_mostly_at_chance_and_weak_signal_never_is(task_name):
    def count_at_chance(signal):
        return sum(is_at_chance(*generate_outputs(task_name, 300, signal, s)) for s in range(20))

    assert count_at_chance(0) >= 14 and count_at_chance(0.4) == 0


def test_rare_class_that_is_ranked_but_never_predicted_is_not_at_chance():
    targets = np.repeat([0, 1], [980, 20])
    logits = np.random.default_rng(0).normal(size=(1000, 2)) + np.array([20, 0])
    assert is_at_chance(BINARY, logits, targets)
    assert not is_at_chance(BINARY, logits + 2 * np.eye(2)[targets], targets)


@pytest.mark.parametrize(
    ("counts", "expected"), [((50, 50), True), ((97, 3), False), ((9, 9), False), ((0, 50), False)]
)
def test_constant_logits_are_at_chance_if_there_are_enough_rows(counts, expected):
    targets = np.repeat([0, 1], counts)
    assert is_at_chance(BINARY, np.tile([1.0, 0], (len(targets), 1)), targets) == expected


def write_unrelated_labels(path, text_count, seed):
    """Each text occurs with every label, so that no model can do better than chance."""
    rows = generate_rows("classification", text_count, seed)
    write_table(path, ["text", "label"], [[x["text"], label] for x in rows for label in range(3)])
    return path


@pytest.fixture
def command(encoder, tmp_path):
    train = write_unrelated_labels(tmp_path / "train.csv", 30, 0)
    return "finetune", encoder, "--train", train, "--out", tmp_path / "run"


@pytest.mark.slow
def test_default_run_at_chance_restarts_once_and_fails(cli, command, tmp_path):
    command += "--valid", write_unrelated_labels(tmp_path / "valid.csv", 10, 1)
    code, _, stderr = cli(*command)
    assert code == 2 and stderr.count("training restarts") == 1 and "Training failed" in stderr
    assert read_json(tmp_path / "run/metrics.json")["recipe"]["restarts"] == 1
    for name in "report.html", "model/README.md":
        assert "is at chance" in (tmp_path / "run" / name).read_text()
    code, _, stderr = cli(*command)
    assert code == 2 and "already finished" in stderr and "Training failed" in stderr


@pytest.mark.slow
def test_run_of_fixed_length_reports_chance_on_test_rows(cli, command, tmp_path):
    """The six validation rows are too few to tell."""
    command += "--valid", write_unrelated_labels(tmp_path / "valid.csv", 2, 1)
    command += "--test", write_unrelated_labels(tmp_path / "test.csv", 10, 2)
    code, stdout, stderr = cli(*command, "--steps", 2)
    assert code == 0 and "The model is at chance" in stdout and "restarts" not in stderr
