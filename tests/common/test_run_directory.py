import hashlib
import json

import pytest

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files, lock_output_directory
from electra_jax.common.storage import write_text


def test_hash_files_is_stable_and_follows_linked_directories(tmp_path):
    for name in ("a/z.txt", "a-b.txt", "b.txt", ".hidden/c.txt"):
        write_text(tmp_path / "text" / name, name)
    # Computed by release 0.1.0.
    expected = "3a8ccdba402e7b415ac068503dfb2ff78464810e61cff4285d7f402211c7e1da"
    assert hash_files([tmp_path / "text"]) == expected
    (tmp_path / "text/a").rename(tmp_path / "elsewhere")
    (tmp_path / "text/a").symlink_to(tmp_path / "elsewhere")
    assert hash_files([tmp_path / "text"]) == expected
    write_text(tmp_path / "elsewhere/z.txt", "changed")
    assert hash_files([tmp_path / "text"]) != expected


def write_stored_record(directory, settings):
    record = {"format": 1, "command": "pretrain", "settings": settings, "inputs": {}}
    (directory / "settings.json").write_text(json.dumps(record))


def test_record_has_released_keys(tmp_path):
    with lock_output_directory(tmp_path, "pretrain", {"batch_size": 8}, {"TEXT": []}, []):
        pass
    assert json.loads((tmp_path / "settings.json").read_text()) == {
        "format": 1,
        "command": "pretrain",
        "settings": {"batch_size": 8},
        "inputs": {"TEXT": hashlib.sha256().hexdigest()},
    }


def test_changed_setting_is_refused_by_stored_field_name(tmp_path):
    write_stored_record(tmp_path, {"batch_size": 8})
    lock = lock_output_directory(tmp_path, "pretrain", {"batch_size": 16}, {}, [])
    with pytest.raises(UserError, match="--batch-size was 8 and is now 16"), lock:
        pass


def test_run_resumes_when_stored_record_lacks_new_setting(tmp_path):
    write_stored_record(tmp_path, {"batch_size": 8})
    with lock_output_directory(tmp_path, "pretrain", {"batch_size": 8, "new_field": 1}, {}, []):
        assert json.loads((tmp_path / "settings.json").read_text())["settings"] == {"batch_size": 8}
