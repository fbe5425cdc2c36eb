from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from electra_jax.tasks.pretraining import replaced_token_detection as rtd


def test_discriminator_scores_match_scikit_learn_and_exclude_padding(monkeypatch):
    rng = np.random.default_rng(0)
    outputs = {name: rng.normal(size=500).round(1) for name in ("logits", "unigram_logits")}
    for name, rate in {"is_replaced": 0.2, "is_unigram_replaced": 0.2, "is_token": 0.9}.items():
        outputs[name] = rng.random(500) < rate
    tokens = {name: values[outputs["is_token"]] for name, values in outputs.items()}
    outputs |= dict.fromkeys(("mlm_loss", "mlm_accuracy", "sampled_accuracy"), np.array([1, 0, 9]))
    outputs["is_masked"] = np.array([True, True, False])
    monkeypatch.setattr(rtd, "BatchedInference", lambda *_: lambda *_: outputs)

    actual = rtd.ElectraEvaluator(None, SimpleNamespace(spans=[]), np.ones(3), 1)({})
    logits, targets = tokens["logits"], tokens["is_replaced"]
    assert actual == pytest.approx(
        {
            **dict.fromkeys(("mlm_loss", "mlm_accuracy", "sampled_accuracy"), 0.5),
            "disc_loss": metrics.log_loss(targets, expit(logits)),
            "disc_accuracy": metrics.accuracy_score(targets, logits > 0),
            "disc_precision": metrics.precision_score(targets, logits > 0),
            "disc_recall": metrics.recall_score(targets, logits > 0),
            "disc_auc": metrics.roc_auc_score(targets, logits),
            "always_original_accuracy": metrics.accuracy_score(targets, np.zeros_like(targets)),
            "swap_auc": metrics.roc_auc_score(
                tokens["is_unigram_replaced"], tokens["unigram_logits"]
            ),
        }
    )


@pytest.mark.parametrize(
    ("earlier_aucs", "message"),
    [
        ([0.5, 0.55, 0.7, 0.69], "has collapsed"),
        ([0.51] * (rtd.MAX_EVALUATIONS_AT_CHANCE - 1), "still at chance"),
    ],
)
def test_monitor_warns_when_discriminator_is_at_chance(capsys, earlier_aucs, message):
    monitor = rtd.CollapseMonitor()
    for auc in earlier_aucs:
        monitor.record_auc(auc)
    assert not capsys.readouterr().err
    monitor.record_auc(0.5)
    assert message in capsys.readouterr().err
