from pathlib import Path

import numpy as np
import pytest

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files
from electra_jax.corpus.files.examples import read_examples
from electra_jax.corpus.files.in_memory import open_as_file, to_records

RECORDS = [
    {"text": "Niño", "labels": ["a", "b"], "score": 0.5},
    {"text": "dua\nbaris", "labels": [], "score": None},
]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path))


def hash_data(data):
    with open_as_file(data, "train") as file:
        return hash_files([file])


@pytest.mark.parametrize("path", [None, "gs://bucket/a.csv", Path("a.csv")])
def test_path_passes_through(path):
    with open_as_file(path, "train") as file:
        assert file is path


def test_built_in_containers_give_same_file():
    arrays = COLUMNS | {"labels": [np.array(["a", "b"]), ()], "score": np.array([0.5, np.nan])}
    assert len(set(map(hash_data, [RECORDS, iter(RECORDS), COLUMNS, arrays]))) == 1
    assert hash_data(RECORDS) != hash_data(RECORDS[::-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module_name", "build_table"),
    [
        ("pandas", lambda pandas: pandas.DataFrame(RECORDS, index=[7, 3])),
        ("pandas", lambda pandas: pandas.DataFrame(RECORDS).convert_dtypes()),
        ("polars", lambda polars: polars.DataFrame(RECORDS)),
        ("pyarrow", lambda pyarrow: pyarrow.table(COLUMNS)),
        ("datasets", lambda datasets: datasets.Dataset.from_dict(COLUMNS).with_format("numpy")),
    ],
)
def test_library_tables_give_same_records(module_name, build_table):
    table = build_table(pytest.importorskip(module_name))
    assert to_records(table) == RECORDS
    assert hash_data(table) == hash_data(RECORDS)


@pytest.mark.slow
def test_class_label_integers_become_names():
    datasets = pytest.importorskip("datasets")
    class_label = datasets.ClassLabel(names=["O", "B-PER"])
    features = datasets.Features({"label": class_label, "tags": datasets.List(class_label)})
    data = datasets.Dataset.from_dict({"label": [1, -1], "tags": [[1, 0], [0]]}, features)
    expected = [{"label": None, "tags": ["O"]}, {"label": "B-PER", "tags": ["B-PER", "O"]}]
    assert to_records(data.select([1, 0])) == expected
    with pytest.raises(UserError, match="Select one split"):
        hash_data(datasets.DatasetDict(train=data))


def test_messages_name_data_and_row_and_file_is_removed():
    rows = [{"text": "a", "label": 0.5}, {"text": "b", "label": "high"}]
    with (
        pytest.raises(UserError, match=r"^the train list, line 2: 'high'"),
        open_as_file(rows, "train") as file,
    ):
        read_examples(file, task_type="regression")
    assert not Path(file).parent.exists()


@pytest.mark.parametrize("data", [7, ["a", "b"], [("a", 1)], {"text": "a"}, np.zeros((2, 2))])
def test_other_types_are_refused(data):
    assert to_records(data) is None
    with pytest.raises(UserError, match="train must be a path, a pandas"):
        hash_data(data)


@pytest.mark.parametrize(
    ("data", "message"), [([], "has no rows"), ({"a": [1], "b": []}, "'a' has 1, 'b' has 0")]
)
def test_empty_or_ragged_data_is_refused(data, message):
    with pytest.raises(UserError, match=message):
        hash_data(data)
