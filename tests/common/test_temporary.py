import subprocess
import sys

import pytest

from electra_jax.common.run_directory import lock_output_directory, lock_output_file
from electra_jax.common.storage import write_file_atomically

KILLED_WRITER_SCRIPT = """
import contextlib, os, sys
from electra_jax.common.storage import write_file_atomically

stack = contextlib.ExitStack()
for path in sys.argv[1:]:
    stack.enter_context(write_file_atomically(path)).write_text("partial")
os._exit(9)
"""


@pytest.mark.slow
def test_cleanup_removes_only_abandoned_temporary_directories(tmp_path):
    def list_temporary_directories():
        return {path for path in tmp_path.rglob(".partial-*") if path.is_dir()}

    def lock_run():
        return lock_output_directory(tmp_path / "run", "command", {}, {}, ["logs", "cells"])

    with lock_run():
        pass
    targets = [tmp_path / name for name in ("run/a", "run/logs/deep/b", "files/other.csv")]
    subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, *targets], check=False)
    # Release 0.1.0 wrote no lock files.
    legacy_files = [
        "run/.partial-k3_x9q0z/cells",
        "run/logs/.partial-k3_x9q0z/events",
        "files/.partial-k3_x9q0z/table.csv",
    ]
    user_files = [
        "files/.partial-results/table.csv",
        "files/.partial-download/notes.txt",
        "run/.partial-download/notes.txt",
        "run/user/.partial-download/notes.txt",
        "run/logs/.partial-results/notes.txt",
    ]
    for name in legacy_files + user_files:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    user_directories = {(tmp_path / name).parent for name in user_files}
    user_directories.add(empty_directory := tmp_path / "files/.partial-incoming")
    empty_directory.mkdir()
    assert len(list_temporary_directories()) == 12
    with (
        write_file_atomically(tmp_path / "run/cells/live") as other_shard,
        lock_run(),
        lock_output_file(tmp_path / "files/table.csv", "command", {}, {}),
        write_file_atomically(tmp_path / "files/live") as other_run,
        lock_output_file(tmp_path / "files/second.csv", "command", {}, {}),
    ):
        assert list_temporary_directories() == {
            *user_directories,
            other_shard.parent,
            other_run.parent,
        }
        other_shard.touch()
        other_run.touch()
    assert set(tmp_path.rglob(".partial-*")) == user_directories
