from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from electra_jax.corpus.files.tables import read_table, write_table
from electra_jax.eval.recipe import DatasetPaths
from electra_jax.eval.subsets import SubsetSampler
from electra_jax.settings.finetune import FinetuneSettings


def build_sampler(train, test, seed=0, **settings):
    return SubsetSampler(
        DatasetPaths(train=str(train), test=str(test)), FinetuneSettings(**settings), seed
    )


@pytest.mark.parametrize("seed", range(5))
def test_subsets_are_nested_stratified_and_contain_every_class(tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels = [*rng.choice(list("abc"), 1000, p=rng.dirichlet([3, 2, 1])), "rare"]
    rows = [[f"text number {i}", label] for i, label in enumerate(labels)]
    write_table(tmp_path / "train.csv", ["text", "label"], rows)
    write_table(tmp_path / "test.csv", ["text", "label"], [["first", "a"], ["second", "rare"]])
    sampler = build_sampler(tmp_path / "train.csv", tmp_path / "test.csv", seed)
    subsets = {percent: sampler.sample_rows(percent, 0) for percent in (100, 50, 30, 10, 1)}
    assert all(set(small) < set(large) for large, small in pairwise(subsets.values()))
    full = Counter(labels[row] for row in subsets[100])
    for percent, subset in subsets.items():
        counts = Counter(labels[row] for row in subset)
        assert len(subset) == round(full.total() * percent / 100)
        assert counts.keys() == full.keys()
        assert all(abs(counts[name] - full[name] * percent / 100) < 2.5 for name in full)
    assert sampler.sample_rows(10, 0) == subsets[10] != sampler.sample_rows(10, 1)


def test_augmented_rows_follow_source_row_and_are_excluded_from_validation(data, tmp_path):
    sampler, full = (
        build_sampler(data / "augmented.csv", data / "test.csv"),
        read_table(data / "augmented.csv"),
    )
    sampler.write_train(tmp_path / "train.jsonl", 30, 0)
    sampler.write_valid(tmp_path / "valid.jsonl")
    train, valid = read_table(tmp_path / "train.jsonl"), read_table(tmp_path / "valid.jsonl")
    assert train.columns == full.columns
    group_sizes, subset_sizes = (
        Counter(full.get_column("source_row")),
        Counter(train.get_column("source_row")),
    )
    assert len(subset_sizes) == 108 and all(
        group_sizes[source] == n for source, n in subset_sizes.items()
    )
    training_texts = {full.get_column("s1")[row] for row in sampler.sample_rows(100, 0)}
    assert len(valid) == 40 and training_texts.isdisjoint(valid.get_column("s1"))


def test_multi_label_subsets_preserve_columns(tmp_path):
    rows = [[f'say "{i}";\n=now', i % 2, int(i % 5 == 0)] for i in range(100)]
    write_table(tmp_path / "t.csv", ["text", "sick", "absent"], rows)
    write_table(tmp_path / "test.csv", ["text", "sick", "absent"], [["a", 0, 1], ["b", 1, 0]])
    sampler = build_sampler(tmp_path / "t.csv", tmp_path / "test.csv", label_columns="sick,absent")
    sampler.write_train(tmp_path / "train.jsonl", 100, 0)
    sampler.write_valid(tmp_path / "valid.jsonl")
    tables = (read_table(tmp_path / f"{name}.jsonl") for name in ("train", "valid"))
    written = [list(row) for table in tables for row in zip(*table.cells.values(), strict=True)]
    assert sorted(written) == sorted([str(cell) for cell in row] for row in rows)


@pytest.mark.parametrize("seed", range(3))
def test_smallest_regression_subset_has_two_values(tmp_path, seed):
    rows = [[f"text number {i}", 0.5 if i < 10 else 2.5] for i in range(100)]
    write_table(tmp_path / "train.csv", ["text", "label"], rows)
    write_table(tmp_path / "test.csv", ["text", "label"], [["a", 0.5], ["b", 1.5]])
    sampler = build_sampler(tmp_path / "train.csv", tmp_path / "test.csv", seed)
    subset = sampler.sample_rows(1, 0)
    assert {rows[index][1] for index in subset} == {0.5, 2.5}
    assert set(subset) <= set(sampler.sample_rows(50, 0))
