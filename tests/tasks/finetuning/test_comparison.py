import numpy as np
import pytest
from scipy import stats

from electra_jax.common.score_text import describe_difference
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.comparison import MAX_BASELINE_CLASSES, compare_with_baseline
from electra_jax.tasks.finetuning.splits import Split
from tests.tasks.finetuning.samples import TASKS, generate_rows

TASK = TASKS["classification"]


def build_split(count, seed):
    rows = generate_rows("classification", count, seed)
    return Split([(row["text"],) for row in rows], np.array([row["label"] for row in rows]))


def test_interval_matches_binomial_and_winning_baseline_is_named():
    test = build_split(300, 1)
    logits = np.eye(3)[np.where(np.arange(300) < 210, test.targets, test.targets - 1)]
    result = compare_with_baseline(TASK, {"x": test}, {"x": logits}, build_split(90, 0))["x"]
    expected = np.array(stats.binom.interval(0.95, 300, 0.7)) / 300
    np.testing.assert_allclose(result["intervals"]["accuracy"], expected, atol=0.008)
    assert result["baseline"]["scores"]["accuracy"] == 1
    assert result["difference"]["value"] == pytest.approx(-0.3)
    assert "beats the model by 30.0 points" in describe_difference(result, TASK.score_names)


def test_baseline_is_skipped_for_too_many_classes(capsys):
    task = ClassificationTask(("text",), tuple(map(str, range(MAX_BASELINE_CLASSES + 1))))
    split = build_split(9, 0)
    logits = np.eye(len(task.labels))[split.targets]
    assert list(compare_with_baseline(task, {"x": split}, {"x": logits}, split)["x"]) == [
        "intervals"
    ]
    assert "no lexical baseline" in capsys.readouterr().err
