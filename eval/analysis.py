"""Aggregation of trial records into the rows of the CSV files. Scores are not scaled to percent."""

import math
import re
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import asdict

from electra_jax.eval import degradation, uncertainty
from electra_jax.eval.grouping import group_by
from electra_jax.eval.records import TrialRecord
from electra_jax.eval.scoring import CORRELATIONS, Scoring, choose_scoring, choose_version_1_scoring
from electra_jax.eval.stored_outcomes import deserialize_outcomes
from electra_jax.eval.trials import Trial, TrialGrid
from electra_jax.eval.uncertainty import Estimate, ScoreSamples, estimate_statistic

SPLITS = ("test", "valid")

ResultRow = dict[str, Any]


@dataclass(frozen=True)
class TrialGroup:
    """The finished trials of one recipe row, data set and size, at the selected tuning."""

    row: str
    dataset: str
    percent: float
    records: dict[Trial, TrialRecord]
    scoring: Scoring
    scores: dict[str, ScoreSamples] = field(default_factory=dict)

    @property
    def test_row_count(self) -> int:
        return next(iter(self.records.values()))["metrics"]["test"]["examples"]


class Analysis:
    def __init__(
        self, grid: TrialGrid, records: dict[Trial, TrialRecord], recipe_version: int
    ) -> None:
        self.grid = grid
        self.finished = {trial: record for trial, record in records.items() if "metrics" in record}
        self.errors = {t: record["error"] for t, record in records.items() if "error" in record}
        self._scorings = self._choose_scorings(recipe_version)
        trials = group_by(grid.trials, lambda trial: (trial.row, trial.dataset, trial.percent))
        self.groups = {key: self._build_group(*key, trials[key]) for key in trials}
        self.scored_groups = [group for group in self.groups.values() if group.records]
        by_test_set = group_by(self.scored_groups, lambda g: (g.dataset, g.test_row_count))
        for groups in by_test_set.values():
            _bootstrap_row_means(groups)
            _bootstrap_outcomes(groups)
        self.tables = {
            "results": [self._build_trial_row(*item) for item in self.finished.items()],
            "table": [self._build_group_row(group) for group in self.groups.values()],
            "comparisons": self._build_comparison_rows(),
            "curves": [row for group in self.scored_groups for row in _build_curve_rows(group)],
        }
        if grid.recipe.report == "degradation":
            keys = product(grid.recipe.rows, grid.datasets)
            self.tables["summary"] = [self._build_summary_row(*key) for key in keys]

    def get_scoring(self, row_name: str, dataset: str) -> Scoring:
        """A recipe row with no finished trial on `dataset` gets another row's, for display."""
        on_dataset = (value for key, value in self._scorings.items() if key[1] == dataset)
        fallback = next(on_dataset, next(iter(self._scorings.values()), Scoring()))
        return self._scorings.get((row_name, dataset), fallback)

    def group_by_scoring(self, rows: list[ResultRow]) -> dict[Scoring, list[ResultRow]]:
        return group_by(rows, lambda row: self.get_scoring(row["model"], row["data"]))

    def _choose_scorings(self, recipe_version: int) -> dict[tuple[str, str], Scoring]:
        records = {(trial.row, trial.dataset): record for trial, record in self.finished.items()}
        metric = self.grid.recipe.metric
        if recipe_version > 1:
            return {key: choose_scoring(record, metric) for key, record in records.items()}
        is_binary = all("said_yes" in record for record in records.values())
        return {key: choose_version_1_scoring(records[key], metric, is_binary) for key in records}

    def _build_group(
        self, row_name: str, dataset: str, percent: float, trials: list[Trial]
    ) -> TrialGroup:
        scoring = self.get_scoring(row_name, dataset)
        records = self._select_tuning(trials, scoring.tuning_metric)
        return TrialGroup(row_name, dataset, percent, records, scoring)

    def _select_tuning(self, trials: list[Trial], metric: str) -> dict[Trial, TrialRecord]:
        """Select by finished trial count, then mean validation score, then validation loss."""

        def rank_tuning(candidates: list[Trial]) -> tuple[float, ...]:
            metrics = [self.finished[trial]["metrics"] for trial in candidates]
            validations = [splits["valid"] for splits in metrics if "valid" in splits]
            scores = [(valid[metric], -valid["loss"]) for valid in validations]
            return len(candidates), *map(fmean, zip(*scores, strict=True))

        tunings = group_by((t for t in trials if t in self.finished), lambda trial: trial.tuning)
        best_trials: list[Trial] = max(tunings.values(), key=rank_tuning, default=[])
        return {trial: self.finished[trial] for trial in best_trials}

    def _get_family(self, group: TrialGroup) -> str:
        trial, record = next(iter(group.records.items()))
        suffix = ", random weights" if trial.settings.random_init else ""
        return self.grid.recipe.rows[group.row].family or f"{record['family']}{suffix}"

    def _build_trial_row(self, trial: Trial, record: TrialRecord) -> ResultRow:
        metrics, scoring = record["metrics"], self.get_scoring(trial.row, trial.dataset)
        return {
            "model": trial.row,
            "percent": _normalize_percent(trial.percent),
            "seed": trial.settings.seed,
            **_get_score_columns(metrics, scoring),
            "data": trial.dataset,
            "tuning": trial.tuning,
            "training_examples": metrics["recipe"]["training_examples"],
            "recipe": metrics["recipe"]["name"],
            "run": trial.name,
        }

    def _build_group_row(self, group: TrialGroup) -> ResultRow:
        row = _build_key_columns(group) | {"seeds": len(group.records)}
        if runs := [self._build_trial_row(*item) for item in group.records.items()]:
            row |= {"family": self._get_family(group), "tuning": runs[0]["tuning"]}
            row["training_examples"] = round(fmean(run["training_examples"] for run in runs))
            columns = _get_score_columns(
                next(iter(group.records.values()))["metrics"], group.scoring
            )
            row |= {column: fmean(run[column] for run in runs) for column in columns}
            for name, scores in group.scores.items():
                estimate = estimate_statistic(np.positive, scores)
                row |= _to_columns(f"test_{name}", estimate, *_get_bounds(name))
            full = self.groups.get((group.row, group.dataset, 100))
            if full and full.records and group.percent < 100:
                row |= _build_degradation_columns(full, group)
        return row | self._build_published_columns(group)

    def _build_published_columns(self, group: TrialGroup) -> ResultRow:
        published = self.grid.recipe.rows[group.row].published_scores
        by_percent = {p.percent: asdict(p) for p in published if p.dataset in (None, group.dataset)}
        scores = {k: v for k, v in by_percent.get(group.percent, {}).items() if v is not None}
        full_accuracy = by_percent.get(100, {}).get("test_accuracy")
        if full_accuracy and group.percent < 100 and "test_accuracy" in scores:
            scores["accuracy_degradation"] = full_accuracy - scores["test_accuracy"]
        return {
            f"printed_{name}": round(value / 100, 10) if re.search("accuracy|f1", name) else value
            for name, value in scores.items()
            if name not in ("dataset", "percent")
        }

    def _build_summary_row(self, row_name: str, dataset: str) -> ResultRow:
        row: ResultRow = {"model": row_name, "degradation_speed": None, "data": dataset}
        percents, recipe_row = self.grid.percents, self.grid.recipe.rows[row_name]
        groups = [self.groups[row_name, dataset, percent] for percent in percents]
        if len(groups) > 1 and all(group.records for group in groups):
            scores = [group.scores[group.scoring.degradation_metric] for group in groups]
            if len(groups) > 2:  # A standard deviation needs two reduced sizes.
                speed = estimate_statistic(degradation.compute_degradation_speed, *scores)
                row |= _to_columns("degradation_speed", speed, 0)
            compute_gain = partial(degradation.compute_gain_per_tenfold, percents)
            row |= _to_columns("gain_per_tenfold", estimate_statistic(compute_gain, *scores))
            row["family"] = self._get_family(groups[0])
        published_percents = {published.percent for published in recipe_row.published_scores}
        if recipe_row.published_speed is not None and published_percents == set(percents):
            row["printed_degradation_speed"] = recipe_row.published_speed
        return row

    def _build_comparison_rows(self) -> list[ResultRow]:
        """Compare models on one data set, and one model on data sets with equal test files."""
        hashes = {name: self.grid.file_hashes[d.test] for name, d in self.grid.datasets.items()}
        rows: list[ResultRow] = []
        for a, b in combinations(sorted(self.scored_groups, key=lambda group: -group.percent), 2):
            paired = hashes[a.dataset] == hashes[b.dataset] and a.test_row_count == b.test_row_count
            is_comparable = paired and a.percent == b.percent and a.scoring == b.scoring
            if is_comparable and (a.dataset == b.dataset or a.row == b.row):
                metric = a.scoring.metric
                low, high = _get_bounds(metric)
                if a.scores[metric].by_seed.mean() < b.scores[metric].by_seed.mean():
                    a, b = b, a
                delta = estimate_statistic(np.subtract, a.scores[metric], b.scores[metric])
                rows.append(
                    {"percent": _normalize_percent(a.percent), "model": a.row, "data": a.dataset}
                    | {"other_model": b.row, "other_data": b.dataset, "metric": metric}
                    | {**_to_columns("difference", delta, low - high, high - low)}
                    | {"p": delta.compute_p_value(), "seeds": min(len(a.records), len(b.records))}
                )
        p_values = uncertainty.apply_holm_correction([row["p"] for row in rows])
        for row, p_value in zip(rows, p_values, strict=True):
            # `real` means significant. One seed leaves the variance between seeds unknown.
            row |= {"adjusted_p": p_value, "real": p_value < uncertainty.ALPHA and row["seeds"] > 1}
        return rows


def _bootstrap_row_means(groups: list[TrialGroup]) -> None:
    """Fill in the `scores` that follow from means over rows, with one product for all trials.

    `groups` share a test set.
    """
    groups = [g for g in groups if all("correct" in record for record in g.records.values())]
    if not groups:
        return
    records = [record for group in groups for record in group.records.values()]
    indicators = np.array([record["correct"] for record in records], np.float32)
    if is_binary := all("said_yes" in record for record in records):
        true_positives = indicators * np.array([record["said_yes"] for record in records], bool)
        indicators = np.concatenate([indicators, true_positives])
    means = uncertainty.compute_bootstrap_means(indicators.T)
    resampled = {"accuracy": means[:, : len(records)]}
    if is_binary:
        numerator = 2 * means[:, len(records) :]  # F1 = 2 TP / (2 TP + errors).
        resampled["f1"] = numerator / np.maximum(numerator + 1 - resampled["accuracy"], 1e-12)
    start = 0
    for group in groups:
        stop = start + len(group.records)
        for name, values in resampled.items():
            _set_score_samples(group, name, values[:, start:stop].mean(1))
        start = stop


def _bootstrap_outcomes(groups: list[TrialGroup]) -> None:
    """Fill in the remaining `scores` of `groups`, on the same resamples as the row means."""
    groups = [group for group in groups if set(group.scoring.resampled_names) - group.scores.keys()]
    if not groups:
        return
    samples: list[list[dict[str, np.ndarray]]] = [[] for _ in groups]
    for counts in uncertainty.generate_resample_weights(groups[0].test_row_count):
        weights = counts.astype(float)
        for group, chunks in zip(groups, samples, strict=True):
            outcomes = (deserialize_outcomes(r["outcomes"]) for r in group.records.values())
            by_seed = [outcome.compute_scores(weights) for outcome in outcomes]
            chunks.append({k: np.mean([scores[k] for scores in by_seed], 0) for k in by_seed[0]})
    for group, chunks in zip(groups, samples, strict=True):
        for name in group.scoring.resampled_names:
            if name not in group.scores:
                _set_score_samples(group, name, np.concatenate([chunk[name] for chunk in chunks]))


def _set_score_samples(group: TrialGroup, name: str, by_resample: np.ndarray) -> None:
    by_seed = np.array([record["metrics"]["test"][name] for record in group.records.values()])
    group.scores[name] = ScoreSamples(by_seed, by_resample)


def _get_bounds(score_name: str) -> tuple[float, float]:
    return -1 if score_name in CORRELATIONS else 0, math.inf if score_name == "mse" else 1


def _get_score_columns(metrics: dict[str, Any], scoring: Scoring) -> ResultRow:
    keys = product((split for split in SPLITS if split in metrics), ("loss", *scoring.names))
    columns = {f"{split}_{name}": metrics[split][name] for split, name in keys}
    if "majority_accuracy" in metrics["test"]:
        columns["majority_accuracy"] = metrics["test"]["majority_accuracy"]
    return columns


def _build_degradation_columns(full: TrialGroup, reduced: TrialGroup) -> ResultRow:
    metric = full.scoring.degradation_metric
    row: ResultRow = {}
    names = dict.fromkeys([*["accuracy"] * full.scoring.is_classification, metric])
    statistics: list[tuple[str, str, Any]] = [(f"{n}_degradation", n, np.subtract) for n in names]
    statistics.append(
        ("degradation_percentage", metric, degradation.compute_degradation_percentage)
    )
    for column, name, statistic in statistics:
        estimate = estimate_statistic(statistic, full.scores[name], reduced.scores[name])
        row |= _to_columns(column, estimate)
    return row


def _build_curve_rows(group: TrialGroup) -> list[ResultRow]:
    omitted = {"f1", "macro_f1"} - set(group.scoring.names)
    return [
        {**_build_key_columns(group), "seed": trial.settings.seed, "epoch": epoch}
        | {k if k == "step" else f"valid_{k}": v for k, v in scores.items() if k not in omitted}
        for trial, record in group.records.items()
        for epoch, scores in enumerate(record["metrics"].get("evaluations", []), 1)
    ]


def _build_key_columns(group: TrialGroup) -> ResultRow:
    return {"model": group.row, "data": group.dataset, "percent": _normalize_percent(group.percent)}


def _to_columns(name: str, estimate: Estimate, *bounds: float) -> ResultRow:
    low, high = estimate.compute_interval(*bounds)
    return {name: estimate.value, f"{name}_low": low, f"{name}_high": high}


def _normalize_percent(percent: float) -> float:
    return int(percent) if percent.is_integer() else percent
