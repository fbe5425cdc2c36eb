"""The `finetune` command."""

from dataclasses import asdict
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from electra_jax.common.errors import UserError, require_default_settings
from electra_jax.common.logging import log_warning
from electra_jax.common.run_directory import read_stored_settings
from electra_jax.common.storage import PathLike, StoragePath, parse_path
from electra_jax.corpus.files.in_memory import Data, open_as_file
from electra_jax.hub.resolve import find_model
from electra_jax.settings.finetune import RECIPE_VERSION, FinetuneSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.chance import (
    MIN_OUTPUT_COUNT,
    has_constant_predictions,
    is_at_chance,
)
from electra_jax.tasks.finetuning.finetuner import Finetuner, FinetuningResult
from electra_jax.tasks.finetuning.finetuner_registry import get_finetuner_class
from electra_jax.tasks.finetuning.run_outputs import OUTPUT_FILES, build_run_outputs
from electra_jax.tasks.finetuning.splits import SPLIT_VERSION, load_splits
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import deserialize_task
from electra_jax.tasks.finetuning.unused_flags import find_unused_flags
from electra_jax.training.devices import initialize_devices
from electra_jax.training.manifest import MANIFEST_FILE, read_manifest
from electra_jax.training.runner import Runner, RunOutputs

# A run whose stored settings lack one of these fields was started without its effect.
LATER_SETTINGS = "task", "weight_decay", "class_weights", "pooling"


class RunVersions(NamedTuple):
    """Stored with a run, which resumes on the rows and with the defaults that it started with."""

    split_version: int = SPLIT_VERSION
    recipe_version: int = RECIPE_VERSION

    @classmethod
    def from_stored(cls, stored_settings: dict[str, Any]) -> "RunVersions":
        return cls._make(stored_settings.get(name, 1) for name in cls._fields)


def finetune(
    model: PathLike,
    train: Data,
    out: PathLike,
    settings: FinetuneSettings | None = None,
    runtime: Runtime | None = None,
    *,
    valid: Data | None = None,
    test: Data | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a model for classification, multi-label classification, regression or tagging.

    Args:
        model: A model directory, or a name on the Hugging Face Hub.
        train: Labeled texts: a file, a DataFrame, a `datasets.Dataset` or a list of dicts.
        out: The run directory. The same call resumes there.
        settings: The task, the head and the recipe.
        runtime: Hardware settings, which may change when the run resumes.
        valid: The rows that select the best epoch. Default: a tenth of `train`.
        test: Rows that are scored once, at the end.
        overwrite: Delete the outputs of an earlier run in `out`, instead of resuming it.

    Returns:
        The contents of `metrics.json`.

    Raises:
        UserError: An input is invalid, `out` holds a run with other settings or inputs, or a run
            of the default length ended at chance.
    """
    settings = settings or FinetuneSettings()
    with (
        open_as_file(train, "train") as train_file,
        open_as_file(valid, "valid") as valid_file,
        open_as_file(test, "test") as test_file,
    ):
        metrics = run_finetuning(
            model,
            train_file,
            out,
            settings,
            runtime,
            valid=valid_file,
            test=test_file,
            overwrite=overwrite,
        )
    if metrics.get("at_chance") and _is_expected_to_learn(settings):
        raise UserError(
            f"Training failed: the model is at chance. Check that the labels match the texts, and "
            f"that {model} knows their language. The report and the model are in {out}."
        )
    return metrics


def run_finetuning(
    model: PathLike,
    train: PathLike,
    out: PathLike,
    settings: FinetuneSettings,
    runtime: Runtime | None = None,
    *,
    valid: PathLike | None = None,
    test: PathLike | None = None,
    overwrite: bool = False,
    versions: RunVersions = RunVersions(),  # noqa: B008
    restarts_at_chance: bool = True,
    writes_report: bool = True,
    task: Task | None = None,
) -> dict[str, Any]:
    """Run `finetune` on files, as a stage of another command. A model at chance is no error.

    `versions` applies to a new run. A stored run keeps its own. `task` is that of the data set
    from which `train` was sampled, so that the model has an output for labels that `train` lacks.
    """
    initialize_devices()
    directory, runtime = parse_path(out), runtime or Runtime()
    if stored_settings := {} if overwrite else read_stored_settings(out):
        versions = RunVersions.from_stored(stored_settings)
        absent = (name for name in LATER_SETTINGS if name not in stored_settings)
        require_default_settings(settings, f"on the run that {out} already holds", *absent)
    if versions.split_version == 1:
        task = _read_stored_task(directory, stored_settings, settings) or task
    data = load_splits(train, valid, test, settings, version=versions.split_version, task=task)
    source, files = find_model(model), {"--train": train, "--valid": valid, "--test": test}
    finetuner_class = get_finetuner_class(source.model_type)
    finetuner_class.check_settings(source, settings, data.task)
    unused_flags = find_unused_flags(
        settings, source.model_type, "valid" in data.splits, data.task.name
    )
    if not stored_settings:  # A run that has started resumes with the flags that it had.
        unused_flags.require_defaults(settings)
        unused_flags.require_defaults(runtime)
    keeps_checkpoints = (
        runtime.checkpoint_every or runtime.keep_checkpoints != Runtime.keep_checkpoints
    )
    checkpoint_parents = () if keeps_checkpoints else (".", *finetuner_class.output_names)
    build_finetuner = cache(
        partial(finetuner_class, source, data, settings, runtime, versions.recipe_version)
    )
    if overwrite:  # An invalid model or --prompt is refused before anything is deleted.
        build_finetuner()

    def train_model() -> RunOutputs:
        unused_flags.require_defaults(runtime)
        may_restart = (
            restarts_at_chance and _is_expected_to_learn(settings) and versions.recipe_version > 1
        )
        result, at_chance = _fit_with_restart(build_finetuner(), directory, may_restart)
        extra_metrics = {"at_chance": at_chance, "recipe_version": versions.recipe_version}
        return build_run_outputs(source, data, settings, result, extra_metrics, writes_report)

    return Runner(
        command="finetune",
        directory=directory,
        settings=asdict(settings) | versions._asdict(),
        inputs={"MODEL": source.files} | {flag: [path] for flag, path in files.items() if path},
        output_names=(*OUTPUT_FILES, MANIFEST_FILE, *finetuner_class.output_names),
        temporary_paths=[directory / parent / "checkpoints" for parent in checkpoint_parents],
        overwrite=overwrite,
    ).run(train_model)


def _is_expected_to_learn(settings: FinetuneSettings) -> bool:
    """Return False for a control, a replication, or a run whose length the user has fixed."""
    return not (settings.steps or settings.epochs or settings.as_published or settings.random_init)


def _fit_with_restart(
    finetuner: Finetuner, directory: StoragePath, may_restart: bool
) -> tuple[FinetuningResult, bool]:
    """Return the result, and whether it is at chance on the validation and test rows together.

    The training rows stand in for too few of those. Test rows never cause a restart.
    """
    task, splits = finetuner.data.task, finetuner.data.splits
    result = finetuner.fit(directory)
    checked = "train" if "train" in result.logits else "valid"
    while (
        may_restart
        and checked in splits
        and is_at_chance(task, result.logits[checked], splits[checked].targets)
        and finetuner.prepare_restart(directory)
    ):
        log_warning("the model is at chance, so training restarts with a lower learning rate.")
        result = finetuner.fit(directory)
    names = [k for k in result.logits if k != "train" and splits[k].has_several_classes]
    if checked == "train" and sum(len(splits[name]) for name in names) < MIN_OUTPUT_COUNT:
        names = ["train"]
    if not names:
        return result, False
    logits = np.concatenate([result.logits[name] for name in names])
    targets = np.concatenate([splits[name].targets for name in names])
    rows = f"the {' and '.join(names)} rows"
    at_chance = is_at_chance(task, logits, targets)
    if has_constant_predictions(task, logits):
        hint = "" if at_chance else " If a class is rare, try --class-weights balanced."
        log_warning(f"the model predicts the same label for all of {rows}.{hint}")
    if at_chance:
        log_warning(f"the model is at chance on {rows}. It has not learned the task.")
    return result, at_chance


def _read_stored_task(
    directory: StoragePath, stored_settings: dict[str, Any], settings: FinetuneSettings
) -> Task | None:
    """Return the task that the run was started on, unless the column flags have changed since."""
    flags = "text_columns", "label_columns"
    if any(stored_settings.get(name) != getattr(settings, name) for name in flags):
        return None
    stored = (read_manifest(directory) or {}).get("spec", {}).get("task")
    return stored and deserialize_task(stored)
