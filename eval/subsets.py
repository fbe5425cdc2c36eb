"""Nested, stratified subsets of a training table, which share one validation set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike
from electra_jax.corpus.files.tables import Table, write_table
from electra_jax.eval.grouping import group_by
from electra_jax.eval.recipe import DatasetPaths
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.splits import SPLIT_VERSION, load_splits


class SubsetSampler:
    """Samples from the rows that `finetune` would train on."""

    def __init__(
        self,
        paths: DatasetPaths,
        settings: FinetuneSettings,
        seed: int,
        split_version: int = SPLIT_VERSION,
    ) -> None:
        self.seed, settings = seed, replace(settings, seed=seed)
        train, valid, test = paths.train, paths.valid, paths.test
        self.data = load_splits(
            train, valid, test, settings, always_validate=True, version=split_version
        )
        if not self.data.splits["test"].has_several_classes:
            kind = "value" if self.data.task.name == "regression" else "class"
            raise UserError(f"--test {test} has one {kind}; scoring a model requires at least two.")
        self.examples = self.data.train_examples
        self._groups = _group_by_source_row(self.examples.table, self.data.train_rows.tolist())
        targets = self.data.task.encode_targets(self.examples)
        first_rows = [group[0] for group in self._groups]
        self._targets = targets[first_rows]
        self._strata = [value.tobytes() for value in self.data.task.get_strata(self._targets)]

    def sample_rows(self, percent: float, seed_index: int) -> list[int]:
        """Return row indices. For one `seed_index`, a smaller `percent` gives a subset."""
        rng = np.random.default_rng([self.seed, seed_index])
        min_per_class = int(isinstance(self.data.task, ClassificationTask))
        order, min_count = _shuffle_stratified(self._strata, rng, min_per_class)
        if self.data.task.name == "regression":  # Its loss is divided by the targets' variance.
            shuffled_targets = self._targets[order]
            min_count = int(np.argmax(shuffled_targets != shuffled_targets[0])) + 1
        group_count = max(1, min_count, round(len(order) * percent / 100))
        return sorted(row for index in order[:group_count] for row in self._groups[index])

    def write_train(self, path: PathLike, percent: float, seed_index: int) -> None:
        self._write_rows(path, self.sample_rows(percent, seed_index), self.examples.table.columns)

    def write_valid(self, path: PathLike) -> None:
        assert self.data.held_out_rows is not None
        columns = [*self.examples.text_columns, *self.examples.label_columns]
        self._write_rows(path, self.data.held_out_rows.tolist(), columns)

    def _write_rows(self, path: PathLike, rows: Sequence[int], columns: Sequence[str]) -> None:
        table = self.examples.table.take(rows)
        write_table(path, columns, zip(*map(table.get_values, columns), strict=True))


def _shuffle_stratified(
    classes: Sequence[bytes], rng: np.random.Generator, min_per_class: int
) -> tuple[np.ndarray, int]:
    """Return a permutation whose every prefix is stratified by `classes`, and the length of its
    leading run of `min_per_class` members of each class."""
    sort_keys = np.empty(len(classes))
    for indices in group_by(range(len(classes)), lambda index: classes[index]).values():
        shuffled = rng.permutation(indices)
        sort_keys[shuffled] = (np.arange(len(indices)) + rng.random()) / len(indices)
        leading = shuffled[:min_per_class]
        sort_keys[leading] = -1
    return np.argsort(sort_keys, kind="stable"), int((sort_keys < 0).sum())


def _group_by_source_row(table: Table, rows: list[int]) -> list[list[int]]:
    """Group each original row with the `rows` that `corpus augment` made from it, itself first."""
    if not (table.has_column("source_row") and table.has_column("operations")):
        return [[row] for row in rows]
    sources, operations = table.get_column("source_row"), table.get_column("operations")
    originals_first = sorted(rows, key=lambda row: bool(operations[row].strip()))
    return list(group_by(originals_first, lambda row: sources[row]).values())
