import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from electra_jax import Runtime, UserError
from electra_jax.common.storage import parse_path
from electra_jax.training import parallel
from electra_jax.training.loop import run_training
from tests.training.toy_job import build_toy_job


def test_non_finite_update_is_skipped(tmp_path):
    job = build_toy_job(lambda step: np.nan if step in (2, 3, 7) else 1, steps=13)
    actual = run_training(job, parse_path(tmp_path / "actual"), Runtime())
    job = build_toy_job(lambda _: 1, steps=10)
    expected = run_training(job, parse_path(tmp_path / "expected"), Runtime())
    assert actual.params["weight"] == expected.params["weight"] > 0.5
    assert actual.history.skipped_steps == 3


def test_consecutive_non_finite_updates_stop_run(tmp_path):
    job = build_toy_job(lambda step: np.inf if step >= 5 else 1)
    with pytest.raises(UserError, match=r"step 15: distance, .*non-finite"):
        run_training(job, parse_path(tmp_path), Runtime())


def test_early_stopping_returns_best_params_and_logs_every_step(tmp_path):
    evaluated = []

    def evaluate_params(params):
        evaluated.append(parallel.copy_to_host(params)["weight"])
        return {"accuracy": [0.5, 0.9, 0.9, 0.7][len(evaluated) - 1], "loss": len(evaluated)}

    job = build_toy_job(lambda _: 9, evaluate=evaluate_params, select_by="accuracy", patience=2)
    params, history = run_training(job, parse_path(tmp_path), Runtime())
    assert len(evaluated) == 4 and history.best_step == 10 and params["weight"] == evaluated[1]
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [point.step for point in events.Scalars("valid/accuracy")] == [5, 10, 15, 20]
    assert [point.step for point in events.Scalars("train/distance")] == list(range(1, 21))


@pytest.mark.slow
@pytest.mark.parametrize("steps", [2, 20])
def test_profile_writes_trace_in_short_and_long_runs(tmp_path, steps):
    job = build_toy_job(lambda _: 1, steps=steps)
    run_training(job, parse_path(tmp_path), Runtime(profile=True))
    assert list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))
