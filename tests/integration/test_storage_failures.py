"""Exit codes for I/O failures."""

import errno
import os
import sqlite3
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from gcsfs.retry import HttpError
from tokenizers import Tokenizer, models

import electra_jax
from electra_jax.common.errors import UserError

FULL_DEVICE = "/dev/full"


@pytest.fixture
def run_with_failure(cli, monkeypatch):
    def run_command(fail):
        monkeypatch.setitem(vars(electra_jax), "build_tokenizer", lambda *_: fail())
        exit_code, _, stderr = cli("tokenizer", "text", "--out", "out")
        return exit_code, stderr

    return run_command


def fill_database():
    database = sqlite3.connect(":memory:")
    try:
        database.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (x)")
    finally:
        database.close()


def write_with_tokenizers():
    Tokenizer(models.BPE()).save(FULL_DEVICE)


def misattribute_failure():
    try:
        write_with_tokenizers()
    except Exception:
        raise UserError("Check the network.") from None


@pytest.mark.skipif(not Path(FULL_DEVICE).exists(), reason=f"needs {FULL_DEVICE}")
@pytest.mark.parametrize(
    "write",
    [
        lambda: Path(FULL_DEVICE).write_text("text"),
        lambda: np.zeros(100_000).tofile(FULL_DEVICE),
        lambda: pyarrow.OSFile(FULL_DEVICE, "wb").write(b"bytes"),
        write_with_tokenizers,
        fill_database,
        misattribute_failure,
    ],
)
def test_full_disk_in_any_library_exits_2(run_with_failure, write):
    exit_code, stderr = run_with_failure(write)
    assert exit_code == 2 and "A disk is full" in stderr and "network" not in stderr


@pytest.mark.parametrize(
    ("error", "expected_code"),
    [
        (HttpError({"code": 503, "message": "Backend Error"}), 75),
        (HttpError({"code": 429}), 75),
        (ConnectionResetError(), 75),
        (TimeoutError(), 75),
        (OSError(errno.ESTALE, os.strerror(errno.ESTALE)), 75),
        (HttpError({"code": 401, "message": "Invalid Credentials"}), 2),
        (OSError("Forbidden: b/bucket/o"), 2),
        (PermissionError(errno.EACCES, "Permission denied"), 2),
    ],
)
def test_exit_code_is_2_only_for_errors_that_user_can_fix(run_with_failure, error, expected_code):
    def raise_error():
        raise error

    assert run_with_failure(raise_error)[0] == expected_code


def test_unexpected_exception_propagates(run_with_failure):
    with pytest.raises(ZeroDivisionError):
        run_with_failure(lambda: 1 / 0)
