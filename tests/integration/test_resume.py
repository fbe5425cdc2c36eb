"""An interrupted run ends with the same parameters and metrics as an uninterrupted one."""

import random
import shutil
import signal
import subprocess
import time

import pytest

from electra_jax.common.storage import download_if_remote, parse_path, read_json
from electra_jax.training.checkpoints import CheckpointStore
from tests.bucket_emulator import bucket, emulator  # noqa: F401
from tests.integration.forked_command import ForkedCommand
from tests.samples import (
    assert_same_params,
    copy_unfinished_run,
    list_checkpoint_steps,
    start_command,
    wait_for_checkpoint,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.slow


def assert_same_run(run, reference):
    assert_same_params(run, reference)
    actual, expected = (
        read_json(path / "metrics.json") | {"seconds": 0} for path in (run, reference)
    )
    assert actual == expected


def test_run_resumes_after_twenty_sigkills(pretrain_arguments, pretrained, tmp_path):
    options = "--checkpoint-every", 2, "--keep-checkpoints", 2
    command = *pretrain_arguments, "--out", tmp_path, *options
    rng, latest_step, interrupted_save_count = random.Random(0), 0, 0

    def list_uncommitted_files():
        return set(tmp_path.glob("checkpoints/*tmp*/*"))

    for attempt in range(20):
        stale_files, process = list_uncommitted_files(), ForkedCommand(*command)
        if attempt % 5 == 0:
            time.sleep(rng.uniform(0, 1))
        elif attempt % 5 == 1:
            wait_until(lambda: list_uncommitted_files() - stale_files, process)  # noqa: B023
        else:
            wait_for_checkpoint(tmp_path, process, after=latest_step)
            time.sleep(rng.uniform(0, 0.3))
        process.send_signal(signal.SIGKILL)
        output = process.communicate()[0]
        assert process.returncode == -signal.SIGKILL and "Checkpoint" not in output, output
        interrupted_save_count += bool(list_uncommitted_files() - stale_files)
        assert max(list_checkpoint_steps(tmp_path), default=0) >= latest_step, (
            "a checkpoint was lost"
        )
        if latest_step := max(list_checkpoint_steps(tmp_path), default=0):
            assert (
                CheckpointStore(parse_path(tmp_path / "checkpoints")).load(latest_step).step
                == latest_step
            )
    assert interrupted_save_count >= 3
    output = wait_for_exit(ForkedCommand(*command[: -len(options)], "--keep-checkpoints", 2))
    assert f"Resuming from step {latest_step}\n" in output
    assert list_checkpoint_steps(tmp_path) == [latest_step, 200]
    assert_same_run(tmp_path, pretrained)


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGTERM, 75), (signal.SIGINT, 130)]
)
def test_signal_saves_checkpoint_and_stops(
    cli, pretrain_arguments, pretrained, tmp_path, signal_number, exit_code
):
    command = *pretrain_arguments, "--out", tmp_path
    process = ForkedCommand(*command)
    wait_until((tmp_path / "logs").exists, process)
    assert "Another run is writing" in cli(*command)[2]
    process.send_signal(signal_number)
    output = wait_for_exit(process, exit_code)
    assert "Traceback" not in output and "same command to resume" in output
    assert f"Resuming from step {list_checkpoint_steps(tmp_path)[0]}" in cli(*command)[2]
    assert_same_run(tmp_path, pretrained)


def test_resume_uses_previous_checkpoint_when_latest_is_corrupt(
    cli, pretrain_arguments, pretrained, tmp_path
):
    copy_unfinished_run(pretrained, tmp_path)

    def flip_bit(step):
        files = (path for path in (tmp_path / f"checkpoints/{step}").rglob("*") if path.is_file())
        largest = max(files, key=lambda path: path.stat().st_size)
        content = bytearray(largest.read_bytes())
        content[len(content) // 2] ^= 1
        largest.write_bytes(content)

    flip_bit(200)
    flip_bit(100)
    code, _, stderr = cli(*pretrain_arguments, "--out", tmp_path)
    assert code == 2 and "No checkpoint" in stderr and list_checkpoint_steps(tmp_path) == [100, 200]
    flip_bit(100)  # Restores checkpoint 100.
    assert "Resuming from step 100" in cli(*pretrain_arguments, "--out", tmp_path)[2]
    assert_same_run(tmp_path, pretrained)


@pytest.mark.parametrize("deleted_path", ["model", "generator/model.safetensors"])
def test_deleted_output_is_exported_again(
    cli, pretrain_arguments, pretrained, tmp_path, deleted_path
):
    shutil.copytree(pretrained, tmp_path, dirs_exist_ok=True)
    (tmp_path / "generator/README.md").write_text("edited")
    shutil.move(tmp_path / deleted_path, tmp_path / "moved")
    code, _, stderr = cli(*pretrain_arguments, "--out", tmp_path)
    assert code == 0 and "Resuming from step 200" in stderr
    assert_same_run(tmp_path, pretrained)
    assert (tmp_path / "generator/README.md").read_text() == "edited"
    shutil.rmtree(tmp_path / "checkpoints")
    shutil.rmtree(tmp_path / "generator")
    assert "already finished" in cli(*pretrain_arguments, "--out", tmp_path)[2]


@pytest.fixture
def small_disk(tmp_path):
    """Mount 12 MB on `tmp_path`, and yield a function that enlarges the file system."""

    def run_mount(*options):
        return subprocess.run(["mount", *options, tmp_path], capture_output=True).returncode

    if not shutil.which("mount") or run_mount("-t", "tmpfs", "-o", "size=12m", "tmpfs"):
        pytest.skip("mounting a small file system needs root")
    yield lambda: run_mount("-o", "remount,size=200m")
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_run_resumes_after_disk_is_full(
    cli, pretrain_arguments, pretrained, small_disk, tmp_path, monkeypatch
):
    options = "--checkpoint-every", 10, "--keep-checkpoints", 1
    command = *pretrain_arguments, "--out", tmp_path, *options
    code, _, stderr = cli(*command)
    assert code == 2 and "less free space than" in stderr and "Traceback" not in stderr
    # Without the check, the disk fills during a save.
    monkeypatch.setattr(CheckpointStore, "_check_free_space", lambda *_: None)
    code, _, stderr = cli(*command)
    assert code == 2 and "free some space" in stderr
    small_disk()
    assert "Resuming from step 10\n" in cli(*command)[2]
    assert_same_run(tmp_path, pretrained)


def test_finetuning_resumes_with_its_best_epoch(cli, pretrained, pairs, tmp_path):
    command = "finetune", pretrained, "--train", pairs["train"], "--epochs", 3, "--batch-size", 32
    command += "--checkpoint-every", 13, "--out"
    assert cli(*command, tmp_path / "uninterrupted")[0] == 0
    copy_unfinished_run(tmp_path / "uninterrupted", tmp_path / "resumed", "26")
    assert "Resuming from step 13" in cli(*command, tmp_path / "resumed")[2]
    assert_same_run(tmp_path / "resumed", tmp_path / "uninterrupted")


def test_run_in_bucket_resumes_and_exports(cli, bucket, corpus, pretrain_arguments, pretrained):  # noqa: F811
    parse_path(f"{bucket}/text.jsonl").write_bytes(corpus.read_bytes())
    command = "pretrain", f"{bucket}/text.jsonl", *pretrain_arguments[2:], "--out", f"{bucket}/run"
    process = start_command(*command)
    wait_until(parse_path(f"{bucket}/run/logs").exists, process)
    process.terminate()
    wait_for_exit(process, 75)
    assert "Resuming from step" in wait_for_exit(start_command(*command))
    assert_same_run(download_if_remote(f"{bucket}/run"), pretrained)
    assert cli("export", f"{bucket}/run", "--step", 200, "--out", f"{bucket}/model")[0] == 0
    exported = parse_path(f"{bucket}/model/model.safetensors").read_bytes()
    assert exported == (pretrained / "model/model.safetensors").read_bytes()
