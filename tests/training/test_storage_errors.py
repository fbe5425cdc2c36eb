"""The training loop when checkpoint storage fails."""

# ruff: noqa: F811
import errno
import time

import pytest
from gcsfs.retry import HttpError
from orbax.checkpoint import CheckpointManager

from electra_jax import Runtime, UserError
from electra_jax.common import leases
from electra_jax.common.errors import TransientError
from electra_jax.common.run_directory import lock_output_directory
from electra_jax.common.storage import parse_path
from electra_jax.training import checkpoints
from electra_jax.training.history import History
from electra_jax.training.loop import run_training
from tests.bucket_emulator import bucket, emulator  # noqa: F401
from tests.samples import list_checkpoint_steps
from tests.training.toy_job import build_toy_job

UNAVAILABLE = ValueError("UNAVAILABLE: Error writing to gs://bucket: 503")
TRANSIENT_ERRORS = [UNAVAILABLE, OSError("Connection lost"), HttpError({"code": 429})]


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(checkpoints, "INITIAL_RETRY_DELAY_SECONDS", 0.001)


def inject_errors(monkeypatch, owner, method_name, errors):
    """Make the next calls raise `errors`. Return the list of those not yet raised."""
    method, remaining = getattr(owner, method_name), list(errors)

    def fail_or_call(*arguments, **options):
        if remaining:
            raise remaining.pop(0)
        return method(*arguments, **options)

    monkeypatch.setattr(owner, method_name, fail_or_call)
    return remaining


def run_toy_job(directory, steps=10, **runtime):
    job = build_toy_job(lambda _: 1, steps=steps)
    return run_training(job, parse_path(directory), Runtime(checkpoint_every=5, **runtime))


@pytest.mark.parametrize("method_name", ["save", "wait_until_finished"])
def test_transient_save_errors_are_retried(tmp_path, monkeypatch, method_name):
    remaining = inject_errors(monkeypatch, CheckpointManager, method_name, TRANSIENT_ERRORS)
    inject_errors(monkeypatch, History, "write_events", [ConnectionResetError()])
    run_toy_job(tmp_path)
    assert remaining == [] and list_checkpoint_steps(tmp_path) == [5, 10]
    assert checkpoints.CheckpointStore(parse_path(tmp_path / "checkpoints")).load(5).step == 5


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (UNAVAILABLE, TransientError, "Saving checkpoint 5 .* 503"),
        (OSError(errno.ENOSPC, "No space left on device"), UserError, "Free some space"),
        (ValueError("PERMISSION_DENIED: 403"), UserError, "Check the permissions"),
    ],
)
def test_persistent_save_error_stops_run(tmp_path, monkeypatch, error, expected_type, message):
    monkeypatch.setattr(checkpoints, "RETRY_TIMEOUT_SECONDS", 0.05)
    inject_errors(monkeypatch, CheckpointManager, "save", [error] * 100)
    with pytest.raises(expected_type, match=message):
        run_toy_job(tmp_path, steps=10**6)


def test_transient_load_error_deletes_no_checkpoint(tmp_path, monkeypatch, capsys):
    run_toy_job(tmp_path)
    inject_errors(monkeypatch, CheckpointManager, "restore", [UNAVAILABLE])
    run_toy_job(tmp_path)
    assert "Resuming from step 10" in capsys.readouterr().err
    monkeypatch.setattr(checkpoints, "RETRY_TIMEOUT_SECONDS", 0)
    inject_errors(monkeypatch, CheckpointManager, "restore", [UNAVAILABLE])
    with pytest.raises(TransientError):
        run_toy_job(tmp_path)
    assert list_checkpoint_steps(tmp_path) == [5, 10]


@pytest.mark.slow
def test_training_stops_without_saving_when_lease_is_lost(bucket, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_INTERVAL_SECONDS", 0.02)
    run = parse_path(f"{bucket}/run")

    def get_value(step):
        if step == 3:
            (run / leases.LEASE_SUFFIX).write_text("another machine's token")
        time.sleep(0.01)
        return 1

    job = build_toy_job(get_value, steps=5000, evaluate_every=5000)
    with pytest.raises(leases.LeaseLostError), lock_output_directory(run, "command", {}, {}, []):
        run_training(job, run, Runtime())
    assert sorted(path.name for path in run.iterdir()) == [leases.LEASE_SUFFIX, "settings.json"]
