"""Leases on the bucket emulator. A `Lease` that is never renewed simulates a crashed host."""

# ruff: noqa: F811
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from electra_jax.common import leases
from electra_jax.common.errors import UserError
from electra_jax.common.leases import LEASE_SUFFIX, Lease, LeaseLostError, OutputLockedError
from electra_jax.common.run_directory import lock_output_directory, lock_output_file
from electra_jax.common.storage import download_if_remote, parse_path, write_text
from tests.bucket_emulator import BucketHandler, bucket, emulator  # noqa: F401

pytestmark = pytest.mark.slow  # They start a server and wait for timeouts.


@pytest.fixture(autouse=True)
def set_intervals(tmp_path, monkeypatch):
    """A function that sets the lease intervals, in seconds."""
    monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(leases, "POLL_INTERVAL_SECONDS", 0.02)

    def apply_intervals(renewal, timeout):
        monkeypatch.setattr(leases, "RENEWAL_INTERVAL_SECONDS", renewal)
        monkeypatch.setattr(leases, "LEASE_TIMEOUT_SECONDS", timeout)

    apply_intervals(renewal=0.05, timeout=30)
    return apply_intervals


def lock_run(bucket, **options):
    return lock_output_directory(f"{bucket}/run", "command", {}, {}, ["model"], **options)


def acquire_on_other_machine(bucket):
    lease = Lease(f"{bucket}/run", f"{bucket}/run/{LEASE_SUFFIX}")
    lease.acquire(stale_token="", wait=False)
    return lease


def list_names(path):
    return sorted(child.name for child in parse_path(path).iterdir())


@pytest.mark.parametrize("is_directory", [True, False])
def test_second_machine_is_refused_until_release(bucket, tmp_path, monkeypatch, is_directory):
    def lock_path():
        return (
            lock_run(bucket) if is_directory else lock_output_file(f"{bucket}/a.csv", "c", {}, {})
        )

    with lock_path():
        monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path / "second-machine"))
        with pytest.raises(UserError, match="Another run is writing"), lock_path():
            pass
        write_text(f"{bucket}/run/model", "first")
    with lock_path():
        write_text(f"{bucket}/run/model", "second")
    assert not any(name.endswith(LEASE_SUFFIX) for name in list_names(f"{bucket}/run"))


def test_dead_holder_is_replaced_after_timeout(bucket, set_intervals):
    set_intervals(renewal=0.05, timeout=0.3)
    dead_lease, started_at = acquire_on_other_machine(bucket), time.monotonic()
    with lock_run(bucket):
        assert time.monotonic() - started_at > 0.3
        with pytest.raises(LeaseLostError):
            dead_lease.verify()
        dead_lease.release()
        assert list_names(f"{bucket}/run") == [LEASE_SUFFIX, "settings.json"]
        assert list_names(download_if_remote(f"{bucket}/run")) == ["settings.json"]


def test_killed_process_on_same_machine_is_replaced_without_timeout(bucket, monkeypatch):
    monkeypatch.setattr(Lease, "release", lambda lease: lease._released.set())
    with lock_run(bucket):
        pass
    assert LEASE_SUFFIX in list_names(f"{bucket}/run")
    started_at = time.monotonic()
    with lock_run(bucket):
        assert time.monotonic() - started_at < leases.LEASE_TIMEOUT_SECONDS


def test_stale_holder_writes_and_deletes_nothing(bucket, set_intervals):
    set_intervals(renewal=60, timeout=0.2)  # The holder is paused for longer than the timeout.
    with pytest.raises(LeaseLostError, match="taken over"), lock_run(bucket):
        successor = acquire_on_other_machine(bucket)
        write_text(f"{bucket}/run-2/model", "not covered by the lease")
        write_text(f"{bucket}/run/model", "stale")
    assert list_names(f"{bucket}/run") == [LEASE_SUFFIX, "settings.json"]
    assert parse_path(f"{bucket}/run/{LEASE_SUFFIX}").read_text() == successor.token


def test_lost_renewal_response_keeps_lease(bucket, set_intervals):
    lease = acquire_on_other_machine(bucket)
    parse_path(f"{bucket}/run/{LEASE_SUFFIX}").write_text(lease.token)
    set_intervals(renewal=60, timeout=0)
    lease.verify()
    lease.release()
    assert not lease.is_lost and not parse_path(f"{bucket}/run/{LEASE_SUFFIX}").exists()


def test_wait_for_lease_blocks_until_holder_releases(bucket):
    holder = acquire_on_other_machine(bucket)
    threading.Thread(target=holder.renew_until_released).start()
    threading.Timer(0.4, holder.release).start()
    with lock_run(bucket, wait_for_lease=True):
        assert holder._released.is_set() and not holder.is_lost


@pytest.mark.parametrize("has_dead_holder", [False, True])
def test_exactly_one_contender_acquires(bucket, set_intervals, has_dead_holder):
    set_intervals(renewal=0.02, timeout=1)
    if has_dead_holder:
        acquire_on_other_machine(bucket)

    def try_acquire(delay):
        time.sleep(delay)
        try:
            lease = acquire_on_other_machine(bucket)
        except OutputLockedError:
            return None
        threading.Thread(target=lease.renew_until_released).start()
        return lease

    rng = random.Random(0)
    with ThreadPoolExecutor(4) as pool:
        holders = list(filter(None, pool.map(try_acquire, [rng.random() / 200 for _ in range(4)])))
    for lease in holders:
        lease.release()
    assert len(holders) == 1


def test_read_only_user_can_open_finished_run_but_not_write(bucket, monkeypatch):
    def respond_forbidden(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.send_error(403)

    with lock_run(bucket):
        write_text(f"{bucket}/run/model", "finished")
    monkeypatch.setattr(BucketHandler, "do_POST", respond_forbidden)
    with lock_run(bucket) as run:
        assert (run / "model").read_text() == "finished"
        # Access that is granted later must not allow a write without the lease.
        monkeypatch.setattr(BucketHandler, "do_POST", BucketHandler.serve_request)
        with pytest.raises(UserError, match="No access"):
            write_text(run / "model", "overwritten")
    assert list_names(run) == ["model", "settings.json"]


def test_export_takes_lease(cli, bucket, monkeypatch, tmp_path):
    command = "export", tmp_path / "source", "--out", f"{bucket}/run"
    write_text(Path(tmp_path, "source/model/config.json"), "{}")
    assert cli(*command)[0] == 2  # The model has no weights.
    write_text(Path(tmp_path, "source/model/model.safetensors"), "weights")
    with lock_run(bucket):
        monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path / "second-machine"))
        assert "Another run is writing" in cli(*command)[2]
    parse_path(f"{bucket}/run/settings.json").unlink()
    assert cli(*command)[0] == 0
    assert list_names(f"{bucket}/run") == ["config.json", "model.safetensors"]
