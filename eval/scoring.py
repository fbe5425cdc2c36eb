"""The scores that a sweep reports for each task, and the one by which it compares models."""

from dataclasses import dataclass

from electra_jax.eval.records import TrialRecord

CORRELATIONS = ("spearman", "pearson")
CLASS_SCORES = ("accuracy", "f1", "macro_f1")


@dataclass(frozen=True)
class Scoring:
    """Trials are compared, and share a table or a plot, only if their `Scoring` is equal."""

    descriptions: tuple[tuple[str, str], ...] = (("accuracy", "accuracy"), ("f1", "F1"))
    """The name and description of each score that has CSV columns, except the loss."""
    resampled_names: tuple[str, ...] = ("accuracy",)
    """The scores that have intervals."""
    metric: str = "accuracy"
    """The score of the paired tests and the ranking."""
    tuning_metric: str = "accuracy"
    degradation_metric: str = "accuracy"
    is_classification: bool = True

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.descriptions]

    def describe(self, name: str) -> str:
        return dict(self.descriptions)[name]

    def describe_scaled(self, name: str) -> str:
        """Describe the score `name` as reports show it, multiplied by 100."""
        return self.describe(name) + " \N{MULTIPLICATION SIGN} 100" * (name in CORRELATIONS)


def list_metrics(task_name: str) -> tuple[str, ...]:
    """Return the values of a recipe's `metric` that apply to the task."""
    return CORRELATIONS if task_name == "regression" else CLASS_SCORES


def choose_scoring(record: TrialRecord, requested_metric: str) -> Scoring:
    """Use `requested_metric` if it applies to the task of `record`, or else the task's own."""
    task_name = record["metrics"]["recipe"].get("task", "classification")
    descriptions = _describe_scores(record)
    is_applicable = requested_metric in list_metrics(task_name)
    metric = requested_metric if is_applicable else next(iter(descriptions))
    if is_classification := task_name == "classification":
        names = ["accuracy", "f1", metric]
        resampled_names = ["accuracy", *["f1"] * ("said_yes" in record), metric]
    else:
        resampled_names = [*record["metrics"]["score_names"], metric]
        names = resampled_names + ["f1"] * (task_name == "multi-label")
    return Scoring(
        tuple((name, descriptions[name]) for name in dict.fromkeys(names)),
        tuple(dict.fromkeys(resampled_names)),
        metric=metric,
        tuning_metric=metric,
        degradation_metric=metric,
        is_classification=is_classification,
    )


def choose_version_1_scoring(
    record: TrialRecord, requested_metric: str, is_sweep_binary: bool
) -> Scoring:
    """Score a sweep of recipe version 1, whose records can resample F1 only for yes/no labels."""
    metric = "f1" if requested_metric == "f1" else "accuracy"
    return Scoring(
        (("accuracy", "accuracy"), ("f1", _describe_scores(record)["f1"])),
        ("accuracy", "f1") if "said_yes" in record else ("accuracy",),
        metric=metric if is_sweep_binary else "accuracy",
        tuning_metric=metric,
    )


def _describe_scores(record: TrialRecord) -> dict[str, str]:
    """Describe every score that `record` may have, the task's own first."""
    metrics = record["metrics"]
    descriptions = dict(metrics.get("score_names", {"accuracy": "accuracy"}))
    is_tagging = metrics["recipe"].get("task") == "tagging"
    descriptions.setdefault("macro_f1", "macro F1 over entity types" if is_tagging else "macro F1")
    binary_f1 = f"F1 of class {metrics['labels'][-1]}"
    descriptions.setdefault("f1", binary_f1 if "said_yes" in record else descriptions["macro_f1"])
    return descriptions
