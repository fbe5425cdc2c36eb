"""Expansion of a recipe and its flags into trials, each of which is one finetuning run."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from msgspec import structs

from electra_jax.common.errors import UserError, require_default_settings
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import hash_files
from electra_jax.eval.recipe import DatasetPaths, PublishedOverrides, Recipe
from electra_jax.settings.experiments import PAPER_PERCENTS, GridSettings
from electra_jax.settings.finetune import FinetuneSettings

DURATION_SETTINGS = {"epochs", "steps"}


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`key` and `name` are stored: changing their inputs makes finished sweeps run again."""

    row: str
    dataset: str
    percent: float
    seed_index: int
    """Counts from 0, and selects the training subsets, which all rows share."""
    tuning: str
    settings: FinetuneSettings
    data_hash: str
    """Identifies the training, validation and test examples."""

    @property
    def key(self) -> str:
        """A hash of everything that determines the result, except the model."""
        return hash_values(self.data_hash, get_nondefault_settings(self.settings))

    @property
    def name(self) -> str:
        suffix = hash_values(self.row, self.dataset, self.tuning, self.key)
        return f"{slugify_name(self.row)}-{self.percent:g}pc-seed{self.settings.seed}-{suffix}"


class TrialGrid:
    def __init__(
        self,
        recipe: Recipe,
        flags: FinetuneSettings,
        options: GridSettings,
        explicit: Collection[str] = (),
    ) -> None:
        """The `flags` named in `explicit` override the recipe even at their default values."""
        if options.keep_models and options.reuse:
            raise UserError("--reuse copies scores but no weights. Omit it or --keep-models.")
        self.recipe, self.flags, self.options = recipe, flags, options
        self.overrides = get_nondefault_settings(flags)
        self.overrides |= {name: getattr(flags, name) for name in explicit}
        self.as_published = flags.as_published or bool(recipe.settings.get("as_published"))
        self._published = recipe.as_published if self.as_published else PublishedOverrides()
        seed_counts = options.seeds, self._published.seeds, recipe.seeds
        self.seed_count = next(count for count in seed_counts if count is not None)
        percents = options.parse_percents() or recipe.percents
        if recipe.report == "degradation":
            percents = [100, *(percents or PAPER_PERCENTS)]
        self.percents = sorted(set(map(float, percents or [100])), reverse=True)
        replace(options, seeds=self.seed_count, percents=tuple(self.percents))  # Validates them.
        paths = {path for dataset in recipe.datasets.values() for path in structs.astuple(dataset)}
        self.file_hashes = {path: hash_files([path]) for path in paths if path}
        self.datasets = {name: self._resolve_validation(d) for name, d in recipe.datasets.items()}
        has_validation_files = all(dataset.valid for dataset in self.datasets.values())
        if options.subset_seed and self.percents == [100] and has_validation_files:
            raise UserError(
                "--subset-seed has no effect: every run has all training rows and a --valid file. "
                "Omit it, or add --percents."
            )
        self.trials = [
            self._build_trial(row, dataset, percent, tuning, seed_index)
            for row, dataset, percent in product(recipe.rows, self.datasets, self.percents)
            for tuning, seed_index in product(self._list_tunings(row), range(self.seed_count))
        ]
        if not options.keep_models:
            for trial in self.trials:
                reason = "without --keep-models"
                require_default_settings(trial.settings, reason, "label_names", "language")

    def list_shard_trials(self) -> list[Trial]:
        """Assign trials to shards round-robin by descending size, and return this shard's."""
        shard_number, shard_count = self.options.parse_shard()
        by_size = sorted(self.trials, key=lambda trial: -trial.percent)
        assigned = set(by_size[shard_number - 1 :: shard_count])
        return [trial for trial in self.trials if trial in assigned]

    def validates_on_test(self, dataset: str) -> bool:
        return self.datasets[dataset].valid == self.datasets[dataset].test

    def _resolve_validation(self, paths: DatasetPaths) -> DatasetPaths:
        valid_is_test = self.file_hashes.get(paths.valid) == self.file_hashes[paths.test]
        if self._published.validate_on_test and (valid_is_test or not paths.valid):
            return structs.replace(paths, valid=paths.test)
        if valid_is_test:
            log_info(f"{paths.valid} is the test set; holding validation out of {paths.train}.")
            return structs.replace(paths, valid=None)
        return paths

    def _list_tunings(self, row: str) -> list[dict[str, Any]]:
        """List the combinations of `tune` values, without settings that a flag or `row` sets."""
        fixed_names = {*self.overrides, *self.recipe.rows[row].settings}
        if fixed_names & DURATION_SETTINGS:
            fixed_names |= DURATION_SETTINGS
        tune = self.recipe.tune | self._published.tune
        tune = {name: values for name, values in tune.items() if name not in fixed_names}
        return [dict(zip(tune, values, strict=True)) for values in product(*tune.values())]

    def _build_trial(
        self, row: str, dataset: str, percent: float, tuning: dict[str, Any], seed_index: int
    ) -> Trial:
        row_settings, paths = self.recipe.rows[row].settings, self.datasets[dataset]
        layers = self.recipe.settings, self._published.settings, tuning, row_settings
        merged: dict[str, Any] = {}
        for layer in (*layers, self.overrides, {"seed": self.flags.seed + seed_index}):
            if layer.keys() & DURATION_SETTINGS:
                merged |= dict.fromkeys(DURATION_SETTINGS)
            merged |= layer
        settings = FinetuneSettings(**merged)
        file_hashes = [self.file_hashes.get(path) for path in structs.astuple(paths)]
        subset = [percent, seed_index] if percent < 100 else []
        subset_seed = self.options.subset_seed if subset or not paths.valid else None
        columns = settings.text_columns, settings.label_columns, *filter(None, [settings.task])
        return Trial(
            row=row,
            dataset=dataset,
            percent=percent,
            seed_index=seed_index,
            tuning=" ".join(f"{name}={value}" for name, value in tuning.items()),
            settings=settings,
            data_hash=hash_values(file_hashes, subset, subset_seed, *columns),
        )


def get_nondefault_settings(settings: FinetuneSettings) -> dict[str, Any]:
    defaults = vars(FinetuneSettings())
    return {name: value for name, value in vars(settings).items() if value != defaults[name]}


def hash_values(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def slugify_name(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))[-40:].strip("-") or "x"
