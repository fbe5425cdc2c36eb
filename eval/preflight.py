"""Checks of each trial's model and settings, made before the first trial starts."""

from collections.abc import Iterable, Mapping
from functools import cache

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files
from electra_jax.eval.recipe import Recipe
from electra_jax.eval.records import TrialRecord
from electra_jax.eval.trials import Trial
from electra_jax.hub.resolve import find_model
from electra_jax.hub.source import ModelSource
from electra_jax.tasks.finetuning.finetuner_registry import get_finetuner_class
from electra_jax.tasks.finetuning.task import Task


def inspect_models(
    recipe: Recipe, trials: Iterable[Trial], tasks: Mapping[Trial, Task]
) -> dict[Trial, TrialRecord]:
    """Map each of `trials` to its model's `fingerprint` and `family`, or to an `error`.

    `tasks` may lack the finished trials.
    """

    @cache
    def resolve_model(model: str) -> tuple[ModelSource | None, TrialRecord]:
        try:
            source = find_model(model)
            family = source.model_type
        except UserError as error:
            return None, {"error": str(error)}
        return source, {"fingerprint": hash_files(source.files), "family": family}

    def inspect_trial(trial: Trial) -> TrialRecord:
        source, record = resolve_model(recipe.rows[trial.row].model)
        try:
            if source:
                finetuner_class = get_finetuner_class(source.model_type)
                finetuner_class.check_settings(source, trial.settings, tasks.get(trial))
        except UserError as error:
            return {"error": f"{trial.row}: {error}"}
        return record

    return {trial: inspect_trial(trial) for trial in trials}
