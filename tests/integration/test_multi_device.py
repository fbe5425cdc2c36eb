"""The number of devices and hosts changes a run only by rounding."""

import numpy as np
import pytest

from electra_jax.common.storage import read_json
from tests.integration.forked_command import ForkedCommand
from tests.samples import (
    assert_same_params,
    copy_unfinished_run,
    start_command,
    start_hosts,
    wait_for_checkpoint,
    wait_for_exit,
)

pytestmark = pytest.mark.slow

# Adam normalizes gradients, which amplifies the rounding error of those near zero.
PARAM_TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def short_command(pretrain_arguments):
    return *pretrain_arguments[:-2], "--steps", 6


@pytest.fixture(scope="module")
def single_device_run(short_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("single-device")
    wait_for_exit(ForkedCommand(*short_command, "--out", directory, "--checkpoint-every", 3))
    return directory


def assert_equivalent_run(run, reference_run, split="held_out"):
    assert_same_params(run, reference_run, PARAM_TOLERANCE)
    actual, expected = (read_json(path / "metrics.json") for path in (run, reference_run))
    assert actual["tokens"] == expected["tokens"]
    assert actual[split] == pytest.approx(expected[split], abs=1e-3)


@pytest.mark.usefixtures("single_device_run")
def test_repeated_command_uses_compilation_cache(short_command, tmp_path):
    # A new interpreter has another hash seed, on which the cache key must not depend.
    log = wait_for_exit(start_command(*short_command, "--out", tmp_path, JAX_LOG_COMPILES="1"))
    assert log.count("compilation cache hit") == log.count("Finished XLA compilation") >= 2


def test_four_devices_equal_one(short_command, single_device_run, tmp_path):
    process = ForkedCommand(*short_command, "--out", tmp_path, jax_num_cpu_devices=4)
    assert "Devices: 4 x cpu" in wait_for_exit(process)
    assert_equivalent_run(tmp_path, single_device_run)


def test_run_resumes_when_device_count_does_not_divide_batch_size(
    short_command, single_device_run, tmp_path
):
    copy_unfinished_run(single_device_run, tmp_path, "6")
    output = wait_for_exit(ForkedCommand(*short_command, "--out", tmp_path, jax_num_cpu_devices=3))
    assert "Devices: 3 x cpu" in output and "Resuming from step 3" in output
    assert_equivalent_run(tmp_path, single_device_run)


def test_two_hosts_equal_one(short_command, single_device_run, tmp_path):
    for host in start_hosts(*short_command, "--out", tmp_path):
        assert "over 2 hosts" in wait_for_exit(host)
    assert_equivalent_run(tmp_path, single_device_run)


def test_two_hosts_resume_after_sigkill_and_sigterm(pretrain_arguments, tmp_path):
    command = *pretrain_arguments[:-2], "--steps", 40
    run, reference_run = tmp_path / "resumed", tmp_path / "uninterrupted"
    for host in start_hosts(*command, "--out", reference_run):
        wait_for_exit(host)

    command += "--out", run
    primary, secondary = start_hosts(*command, "--checkpoint-every", 4)
    saved_step = wait_for_checkpoint(run, primary)
    secondary.kill()
    assert primary.communicate(timeout=300) and primary.returncode != 0
    secondary.communicate()

    hosts = start_hosts(*command, "--checkpoint-every", 4)
    wait_for_checkpoint(run, hosts[0], after=saved_step + 4)
    hosts[1].terminate()
    assert len({wait_for_exit(host, 75).split("Saved step ")[1].split()[0] for host in hosts}) == 1

    for host in start_hosts(*command):
        assert "Resuming from step" in wait_for_exit(host)
    assert_same_params(run, reference_run)


def test_two_hosts_finetune_and_predict_like_one(cli, pretrained, pairs, tmp_path):
    command = "finetune", pretrained, "--train", pairs["train"], "--test", pairs["test"]
    command += "--steps", 6, "--out"
    run, reference_run = tmp_path / "two-hosts", tmp_path / "one-host"
    assert cli(*command, reference_run)[0] == 0
    for host in start_hosts(*command, run):
        wait_for_exit(host)
    assert_equivalent_run(run, reference_run, "test")
    assert read_json(run / "metrics.json")["test"]["examples"] == 100

    for host in start_hosts("predict", run, pairs["test"], "--out", tmp_path / "out.csv"):
        wait_for_exit(host)
    options = {"delimiter": ",", "skiprows": 1}
    actual = np.loadtxt(tmp_path / "out.csv", usecols=4, **options)
    expected = np.loadtxt(reference_run / "test_predictions.csv", usecols=1, **options)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
