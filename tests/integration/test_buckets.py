"""gs:// paths against the emulator. The fixtures access it without the code under test."""

# ruff: noqa: F811
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock
from urllib.parse import quote

import pytest
import requests

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files, lock_output_directory, lock_output_file
from electra_jax.common.storage import (
    download_if_remote,
    parse_path,
    read_json,
    write_directory_atomically,
    write_file_atomically,
    write_json,
    write_text,
)
from tests.bucket_emulator import BucketHandler, bucket, emulator  # noqa: F401

pytestmark = pytest.mark.slow  # They start a server.
NAMES = ["a b.txt", "ñ/日本.txt", "part[1].txt", "100%#1?.txt", "notes.txt~", "deep/er/empty"]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def upload_object(emulator, bucket):
    def post_object(name, data):
        url = f"{emulator}/upload/storage/v1/b/{bucket[5:]}/o"
        requests.post(url, data, params={"uploadType": "media", "name": name}).raise_for_status()

    return post_object


@pytest.fixture
def read_objects(emulator, bucket):
    """A function that returns every object's contents, oldest first."""

    def get_objects():
        path = f"storage/v1/b/{bucket[5:]}/o"
        items = requests.get(f"{emulator}/{path}").json()["items"]
        return {
            item["name"]: requests.get(f"{emulator}/download/{path}/{quote(item['name'])}").content
            for item in sorted(items, key=lambda item: int(item["generation"]))
        }

    return get_objects


def read_files(directory):
    return {
        str(file.relative_to(directory)): file.read_bytes()
        for file in directory.rglob("*")
        if file.is_file()
    }


def test_directory_round_trips_and_commit_file_is_uploaded_last(
    bucket, read_objects, upload_object
):
    files = {name: name.encode() for name in ["config.json", *NAMES]} | {"deep/er/empty": b""}
    with write_directory_atomically(f"{bucket}/model") as temporary_path:
        for name, data in files.items():
            (temporary_path / name).parent.mkdir(parents=True, exist_ok=True)
            (temporary_path / name).write_bytes(data)
        assert read_objects() == {}
    assert read_objects() == {f"model/{name}": data for name, data in files.items()}
    assert list(read_objects())[-1] == "model/config.json"
    upload_object("model-2/other", b"a sibling with the same prefix")
    assert read_files(download_if_remote(f"{bucket}/model")) == files
    assert read_files(download_if_remote(f"{bucket}/model/")) == files


@pytest.mark.parametrize("name", NAMES)
def test_file_name_and_contents_round_trip(bucket, read_objects, name):
    write_json(f"{bucket}/{name}", {"name": name})
    assert list(read_objects()) == [name]
    assert read_json(f"{bucket}/{name}") == {"name": name}
    assert read_json(download_if_remote(f"{bucket}/{name}")) == {"name": name}
    assert download_if_remote(f"{bucket}/{name}").name == name.split("/")[-1]


def test_large_file_round_trips(bucket):
    data = random.Random(0).randbytes(6 << 20)  # Uploads change method at 5 MiB.
    with write_file_atomically(f"{bucket}/weights") as temporary_path:
        temporary_path.write_bytes(data)
    assert download_if_remote(f"{bucket}/weights").read_bytes() == data


def test_failed_write_preserves_previous_object(bucket, read_objects):
    write_text(f"{bucket}/file", "old")
    with (
        pytest.raises(KeyboardInterrupt),
        write_file_atomically(f"{bucket}/file") as temporary_path,
    ):
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert read_objects() == {"file": b"old"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_read_error_during_upload_preserves_previous_object(bucket, read_objects):
    write_text(f"{bucket}/file", "old")
    with pytest.raises(OSError), write_file_atomically(f"{bucket}/file") as temporary_path:
        temporary_path.symlink_to("/proc/self/mem")  # It opens, and then the first read fails.
    assert read_objects() == {"file": b"old"}


def test_download_ignores_directory_markers(bucket, upload_object):
    for name in ["news/", "news/empty/", "news/a.txt"]:
        upload_object(name, b"a")
    assert read_files(download_if_remote(f"{bucket}/news")) == {"a.txt": b"a"}
    assert read_files(download_if_remote(bucket)) == {"news/a.txt": b"a"}


def test_downloads_are_reused_until_the_object_changes(bucket, upload_object):
    upload_object("news/a.txt", b"one")
    first = download_if_remote(f"{bucket}/news")
    modified_at = (first / "a.txt").stat().st_mtime_ns
    assert (download_if_remote(f"{bucket}/news") / "a.txt").stat().st_mtime_ns == modified_at
    upload_object("news/a.txt", b"two")  # The same size, and mostly the same second.
    assert read_files(download_if_remote(f"{bucket}/news")) == {"a.txt": b"two"}


def test_concurrent_downloads_return_same_files(bucket, upload_object):
    upload_object("news/a.txt", b"a")
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(download_if_remote, [f"{bucket}/news"] * 4))
    assert [read_files(copy) for copy in copies] == [{"a.txt": b"a"}] * 4


def test_download_rejects_path_traversal_in_object_name(bucket, monkeypatch):
    # Google allows such a name, but the emulator cannot store it.
    listing = {f"{bucket[5:]}/news/../../../../escaped": {"generation": "1"}}
    monkeypatch.setattr("fsspec.filesystem", lambda _: Mock(find=Mock(return_value=listing)))
    with pytest.raises(UserError, match="Rename"):
        download_if_remote(f"{bucket}/news")


def test_listings_are_not_cached(bucket, upload_object):
    upload_object("run/first", b"1")
    run = parse_path(f"{bucket}/run")
    assert [path.name for path in run.iterdir()] == ["first"]
    upload_object("run/second", b"2")
    assert (run / "second").exists()
    assert sorted(path.name for path in run.iterdir()) == ["first", "second"]


def test_missing_object_or_bucket_raises_user_error(bucket):
    for path in [f"{bucket}/typo.txt", f"{bucket}-typo/news"]:
        with pytest.raises(UserError, match="does not exist"):
            hash_files([path])
    with (
        pytest.raises(UserError, match="-typo"),
        lock_output_directory(f"{bucket}-typo/o", "c", {}, {}, []),
    ):
        pass


@pytest.mark.parametrize("path", ["s3://news/a.txt", "https://example.invalid/a.txt"])
def test_other_schemes_are_refused(emulator, path):
    with pytest.raises(UserError, match="unsupported scheme"):
        download_if_remote(path)


def test_forbidden_bucket_raises_user_error(bucket, monkeypatch):
    def respond_forbidden(handler):
        handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        handler.send_error(403)

    monkeypatch.setattr(BucketHandler, "do_POST", respond_forbidden)
    with pytest.raises(UserError, match="access"):
        write_text(f"{bucket}/file", "text")
    monkeypatch.setattr(BucketHandler, "do_GET", respond_forbidden)
    with pytest.raises(UserError, match="access"):
        download_if_remote(f"{bucket}/news")


def test_run_resumes_after_inputs_move_to_bucket(bucket, upload_object, tmp_path):
    (tmp_path / "news").mkdir()
    for name in ["a.txt", "b.txt"]:
        (tmp_path / "news" / name).write_text(name)
        upload_object(f"news/{name}", name.encode())

    def lock_run(text, steps):
        return lock_output_directory(
            f"{bucket}/run", "pretrain", {"steps": steps}, {"TEXT": [text]}, ["m"]
        )

    with lock_run(tmp_path / "news", 5) as out:
        write_text(out / "m/weights", "w")
    with lock_run(f"{bucket}/news", 5) as out:
        assert (out / "m/weights").read_text() == "w"
    with (
        pytest.raises(UserError, match="--steps was 5 and is now 6"),
        lock_run(f"{bucket}/news", 6),
    ):
        pass
    upload_object("news/a.txt", b"other")
    with pytest.raises(UserError, match="TEXT have changed"), lock_run(f"{bucket}/news", 5):
        pass


def test_output_locks_do_not_modify_existing_objects(bucket, upload_object, read_objects):
    upload_object("run/model/weights", b"user data")
    upload_object("table.csv", b"user data")
    expected = read_objects()
    for lock, message in [
        (lock_output_directory(f"{bucket}/run", "c", {}, {}, ["model"]), "would be overwritten"),
        (lock_output_directory(f"{bucket}/table.csv", "c", {}, {}, []), "is a file"),
        (lock_output_file(f"{bucket}/table.csv", "c", {}, {}), "would be overwritten"),
        (lock_output_file(f"{bucket}/run", "c", {}, {}), "is a directory"),
    ]:
        with pytest.raises(UserError, match=message), lock:
            pass
    assert read_objects() == expected


def test_user_error_before_any_output_deletes_record_and_lease(bucket, read_objects):
    for lock in [
        lock_output_directory(f"{bucket}/run", "c", {}, {}, ["model"]),
        lock_output_file(f"{bucket}/table.csv", "c", {}, {}),
    ]:
        with pytest.raises(UserError, match="bad row"), lock:
            assert len(read_objects()) == 2  # The record and the lease.
            raise UserError("bad row")
        assert read_objects() == {}


CHECKPOINT_SCRIPT = """
import sys, numpy as np, orbax.checkpoint as ocp
from electra_jax.common.storage import parse_path

directory, options = parse_path(sys.argv[1]), ocp.CheckpointManagerOptions(max_to_keep=2)
with ocp.CheckpointManager(directory, options=options) as manager:
    for step in (1, 2, 3):
        manager.save(step, args=ocp.args.StandardSave({"w": np.arange(3) * step}))
(directory / "3/commit_success.txt").unlink()
with ocp.CheckpointManager(directory, options=options) as manager:
    print(manager.latest_step(), manager.restore(None, args=ocp.args.StandardRestore())["w"])
"""


def test_orbax_retains_latest_checkpoints_and_skips_uncommitted_one(bucket, read_objects):
    command = [sys.executable, "-c", CHECKPOINT_SCRIPT, f"{bucket}/checkpoints"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout == "2 [0 2 4]\n", result.stderr
    assert {name.split("/")[1] for name in read_objects()} - {""} == {"2", "3"}
