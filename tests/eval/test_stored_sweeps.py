"""stored_sweep/ is a multi-label study of generated text, from before sweeps stored versions."""

import shutil
from pathlib import Path

import pytest

from electra_jax.common.storage import read_json, write_json
from electra_jax.tasks.finetuning.finetune import RunVersions
from tests.eval.conftest import read_csv_rows

pytestmark = pytest.mark.usefixtures("skip_documents")

COMMAND = (
    *("degrade", "start", "random:start", "--train", "train.csv", "--test", "test.csv"),
    *("--label-columns", "a,b", "--steps", 2, "--max-length", 8, "--batch-size", 4),
    *("--seeds", 1, "--percents", 50, "--out", "sweep"),
)


@pytest.fixture
def stored_tables(tmp_path, monkeypatch):
    directory = shutil.copytree(Path(__file__).with_name("stored_sweep"), tmp_path / "stored")
    shutil.copytree(Path(__file__).parents[1] / "stored" / "1" / "start", directory / "start")
    monkeypatch.chdir(directory)
    return read_tables()


def read_tables():
    return {path.name: read_csv_rows(path) for path in Path("sweep").glob("*.csv")}


def parse_cell(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def test_finished_sweep_keeps_its_tables(cli, fake_finetune, stored_tables):
    for name in stored_tables:
        Path("sweep", name).unlink()
    code, _, stderr = cli(*COMMAND)
    assert code == 0 and "4 of 4 runs are finished" in stderr and not fake_finetune.calls
    assert len(stored_tables) == 5
    for name, rows in read_tables().items():
        for actual, expected in zip(rows, stored_tables.pop(name), strict=True):
            assert list(actual) == list(expected)
            assert [*map(parse_cell, actual.values())] == pytest.approx(
                [*map(parse_cell, expected.values())]
            )
    assert not stored_tables


def test_unfinished_sweep_resumes_with_its_versions_and_metric(cli, skip_training, stored_tables):
    (record_path := next(Path("sweep/cells").glob("start-50pc-*"))).unlink()
    code, _, stderr = cli(*COMMAND)
    assert code == 0, stderr
    settings = read_json(f"sweep/runs/{record_path.stem}/settings.json")["settings"]
    assert (settings["split_version"], settings["recipe_version"]) == (2, 1)
    tables = read_tables()
    assert {row["metric"] for row in tables["comparisons.csv"]} == {"accuracy"}
    assert all(list(tables[name][0]) == list(rows[0]) for name, rows in stored_tables.items())


def test_setting_that_stored_sweep_lacks_is_rejected(cli, fake_finetune, stored_tables):
    code, _, stderr = cli(*COMMAND, "--weight-decay", 0.1)
    assert code == 2 and "--weight-decay has no effect" in stderr and not fake_finetune.calls


@pytest.mark.parametrize(("flags", "call_count"), [((), 2), (("--as-published",), 1)])
def test_reuse_requires_equal_recipe_version_unless_as_published(
    cli, fake_finetune, recipe, tmp_path, flags, call_count
):
    command = "sweep", recipe("seeds = 1"), *flags, "--out"
    assert cli(*command, tmp_path / "a")[0] == 0
    (call,) = fake_finetune.calls
    assert (
        call["versions"]
        == RunVersions.from_stored(read_json(tmp_path / "a/settings.json")["settings"])
        == RunVersions()
    )
    assert not (call["restarts_at_chance"] or call["writes_report"])
    (record_path,) = tmp_path.glob("a/cells/*.json")
    record = read_json(record_path)
    del record["metrics"]["recipe_version"], record["outcomes"]
    write_json(record_path, record)
    assert cli(*command, tmp_path / "b", "--reuse", tmp_path / "a")[0] == 0
    assert len(fake_finetune.calls) == call_count
