"""Runs each trial of a grid once through `finetune`. A failed trial does not stop the others."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import jax
from filelock import FileLock
from msgspec.structs import asdict

from electra_jax.common.errors import UserError, require_default_settings
from electra_jax.common.logging import log_info, log_warning
from electra_jax.common.run_directory import InputPaths, lock_output_directory, read_stored_settings
from electra_jax.common.storage import PathLike, StoragePath, get_cache_directory, parse_path
from electra_jax.eval import records
from electra_jax.eval.preflight import inspect_models
from electra_jax.eval.records import TrialRecord
from electra_jax.eval.report import REPORT_FILES, write_report
from electra_jax.eval.scoring import list_metrics
from electra_jax.eval.subsets import SubsetSampler
from electra_jax.eval.trials import Trial, TrialGrid, hash_values, slugify_name
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.finetune import LATER_SETTINGS, RunVersions, run_finetuning
from electra_jax.tasks.finetuning.task_registry import deserialize_task, serialize_task
from electra_jax.tasks.finetuning.unused_flags import UnusedFlags, find_unused_flags
from electra_jax.training import devices, hosts

OUTPUT_NAMES = (records.RECORD_DIRECTORY, "runs", "data", *REPORT_FILES)
REPORT_INTERVAL_SECONDS = 600
# The versions of a stored sweep whose settings have none.
UNVERSIONED_SWEEP = RunVersions(split_version=2, recipe_version=1)


def run_grid(
    grid: TrialGrid,
    out: PathLike,
    runtime: Runtime,
    command: str,
    extra_settings: dict[str, Any],
    extra_inputs: InputPaths,
) -> dict[str, Any]:
    """Run or resume `grid` in `out`, where `extra_settings` and `extra_inputs` must also match."""
    devices.initialize_devices()
    settings = {"seeds": grid.seed_count, "percents": grid.percents, **extra_settings}
    settings |= {**vars(grid.flags), "subset_seed": grid.options.subset_seed}
    stored_settings = hosts.run_on_primary_host(partial(read_stored_settings, out))
    versions = RunVersions()
    if "recipe_version" in stored_settings:
        versions = RunVersions.from_stored(stored_settings)
    elif stored_settings.get("seeds"):  # Another command's directory is refused below.
        versions, reason = UNVERSIONED_SWEEP, f"on the sweep that {out} already holds"
        require_default_settings(grid.flags, reason, *LATER_SETTINGS, "label_names", "language")
    settings |= versions._asdict()
    inputs = dict(extra_inputs) | {
        f"--{split} {name}" if len(grid.datasets) > 1 else f"--{split}": [path]
        for name, paths in grid.datasets.items()
        for split, path in asdict(paths).items()
        if path
    }
    runner = _TrialRunner(grid, out, runtime, versions)
    is_sharded = grid.options.parse_shard()[1] > 1
    with ExitStack() as stack:

        def lock_and_prepare() -> dict[str, Any]:
            with runner.local_lock:
                output_lock = lock_output_directory(
                    out, command, settings, inputs, OUTPUT_NAMES, wait_for_lease=is_sharded
                )
                stack.enter_context(output_lock)
                arguments = runner.prepare_trials(strict=command == "degrade")
                if is_sharded:
                    stack.close()  # The other shards may run on this machine.
            return arguments

        runner.run_trials(hosts.run_on_primary_host(lock_and_prepare))
        return hosts.run_on_primary_host(runner.update_report)


class _TrialRunner:
    def __init__(
        self, grid: TrialGrid, out: PathLike, runtime: Runtime, versions: RunVersions
    ) -> None:
        self.versions = versions
        self.grid, self.output_directory, self.runtime = grid, parse_path(out), runtime
        lock_name = hash_values(str(self.output_directory.resolve()))
        self.local_lock = FileLock(get_cache_directory("locks") / lock_name)
        self.model_info: dict[Trial, TrialRecord] = {}
        self.samplers: dict[Trial, SubsetSampler] = {}
        self.results: dict[tuple[str, str], TrialRecord] = {}  # By model fingerprint and key.

    def prepare_trials(self, strict: bool) -> dict[str, Any]:
        """Validate data and models, and map each pending trial's name to its arguments.

        With `strict`, one trial that cannot run is an error for the entire grid.
        """
        grid, trials = self.grid, self.grid.list_shard_trials()
        stored = records.read_records(self.output_directory, grid.trials)
        finished = {trial: record for trial, record in stored.items() if "key" in record}
        pending = [trial for trial in trials if trial not in finished]
        model_paths = (self._get_run_directory(trial) / "model" for trial in finished)
        if grid.options.keep_models and not all(path.exists() for path in model_paths):
            log_info("--keep-models applies to the remaining runs; earlier weights were deleted.")
        if finished_count := len(trials) - len(pending):
            log_info(f"Resuming: {finished_count} of {len(trials)} runs are finished.")
        self.samplers = samplers = self._load_samplers(pending if finished else grid.trials)
        tasks = {trial: sampler.data.task for trial, sampler in samplers.items()}
        self.model_info = inspect_models(grid.recipe, trials, tasks)
        self._check_models(finished, strict)
        if not finished:
            self._reject_unused_flags(samplers)
            _check_metric(grid.recipe.metric, {task.name for task in tasks.values()})
        for record in [*self._read_reusable_records(), *finished.values()]:
            self.results[record["fingerprint"], record["key"]] = record
        pending = [trial for trial in pending if not self._try_skip_trial(trial)]
        return {trial.name: self._build_arguments(trial, samplers[trial]) for trial in pending}

    def run_trials(self, arguments: dict[str, Any]) -> None:
        trials = [trial for trial in self.grid.trials if trial.name in arguments]
        report_time = time.monotonic()
        for number, trial in enumerate(trials, 1):
            if hosts.run_on_primary_host(partial(self._try_skip_trial, trial)):
                continue
            label = f"{trial.row}, {trial.dataset}" if len(self.grid.datasets) > 1 else trial.row
            details = f"{trial.percent:g}%, seed {trial.settings.seed} {trial.tuning}".strip()
            log_info(f"Run {number} of {len(trials)}: {label}, {details}")
            hosts.run_on_primary_host(self._run_trial(trial, arguments[trial.name]))
            if hosts.is_primary_host() and time.monotonic() - report_time > REPORT_INTERVAL_SECONDS:
                self.update_report()
                report_time = time.monotonic()

    def update_report(self) -> dict[str, Any]:
        with self.local_lock:
            stored = records.read_records(self.output_directory, self.grid.trials)
            return write_report(
                self.output_directory, self.grid, stored, self.versions.recipe_version
            )

    def _get_run_directory(self, trial: Trial) -> StoragePath:
        return self.output_directory / "runs" / trial.name

    def _load_samplers(self, trials: list[Trial]) -> dict[Trial, SubsetSampler]:
        samplers = {}
        cache: dict[str, SubsetSampler] = {}
        for trial in trials:
            if (key := _hash_dataset_columns(trial)) not in cache:
                cache[key] = self._build_sampler(trial)
            samplers[trial] = cache[key]
            if trial.tuning and "valid" not in cache[key].data.splits:
                raise UserError(
                    f"The data set {trial.dataset} has no validation rows of two classes, so "
                    "`tune` cannot select a setting. Pass such a file with --valid."
                )
        return samplers

    def _build_sampler(self, trial: Trial) -> SubsetSampler:
        build_sampler = partial(
            SubsetSampler,
            self.grid.datasets[trial.dataset],
            seed=self.grid.options.subset_seed,
            split_version=self.versions.split_version,
        )
        settings = replace(trial.settings, as_published=self.grid.as_published)
        sampler = build_sampler(settings)
        examples = sampler.examples
        is_single_column = len(examples.label_columns) == 1
        if (
            self.versions.recipe_version == 1
            and is_single_column
            and examples.task_type != "classification"
        ):
            # The finished trials of such a sweep read any single label column as classes.
            return build_sampler(replace(settings, task="classification"))
        return sampler

    def _check_models(self, finished: dict[Trial, TrialRecord], strict: bool) -> None:
        errors = [info["error"] for info in self.model_info.values() if "error" in info]
        if errors and (strict or (len(errors) == len(self.model_info) and not finished)):
            raise UserError(errors[0])
        for error in dict.fromkeys(errors):
            log_warning(f"{error} The other runs continue; --model ROW=MODEL replaces a model.")
        fingerprints: dict[str, str] = {}
        for trial, record in [*finished.items(), *self.model_info.items()]:
            fingerprint = record.get("fingerprint")
            if fingerprint and fingerprints.setdefault(trial.row, fingerprint) != fingerprint:
                raise UserError(
                    f"{self.output_directory} has runs of {trial.row} from a model that differs "
                    f"from {self.grid.recipe.rows[trial.row].model}. Choose another --out, and "
                    "pass this one to --reuse."
                )

    def _find_unused_flags(self, trial: Trial, sampler: SubsetSampler) -> dict[str, str]:
        family = self.model_info.get(trial, {}).get("family")
        has_validation, task_name = "valid" in sampler.data.splits, sampler.data.task.name
        return find_unused_flags(trial.settings, family, has_validation, task_name).reasons

    def _reject_unused_flags(self, samplers: dict[Trial, SubsetSampler]) -> None:
        """Reject a flag that has no effect on any trial, including those of other shards."""
        first, *rest = map(self._find_unused_flags, samplers, samplers.values())
        unused = UnusedFlags({name: first[name] for name in first if all(name in r for r in rest)})
        unused.require_defaults(self.grid.flags)
        unused.require_defaults(self.runtime)

    def _read_reusable_records(self) -> list[TrialRecord]:
        samplers = {trial.key: sampler for trial, sampler in self.samplers.items()}
        return [
            record
            for record in records.read_reusable_records(self.grid.options.reuse)
            if record["key"] in samplers and self._is_reusable(record, samplers[record["key"]])
        ]

    def _is_reusable(self, record: TrialRecord, sampler: SubsetSampler) -> bool:
        """Return whether this sweep would produce `record`, which has the key of a trial."""
        copies, metrics = sampler.data.evaluation_copies, record["metrics"]
        # A record without `evaluation_copies` is from a run that kept copies of evaluation rows.
        removes_copies = copies["removed"] and (copies["train"] or copies["valid"])
        if removes_copies and "evaluation_copies" not in record:
            return False
        if metrics.get("recipe_version", 1) == self.versions.recipe_version:
            return True
        # As published, all versions train a classifier equally. Their multi-label splits differ.
        task_names = {sampler.data.task.name, metrics["recipe"].get("task", "classification")}
        is_equivalent = metrics["recipe"]["name"] == "as-published" and task_names == {
            "classification"
        }
        resampled_metrics = "auto", "accuracy", *["f1"] * ("said_yes" in record)
        return is_equivalent and (
            "outcomes" in record or self.grid.recipe.metric in resampled_metrics
        )

    def _try_skip_trial(self, trial: Trial) -> bool:
        """Record `trial` and return True if it cannot run, or an equal trial has finished."""
        info = self.model_info[trial]
        record = info if "error" in info else self.results.get((info["fingerprint"], trial.key))
        if record:
            records.write_record(self.output_directory, trial, record)
        return bool(record)

    def _build_arguments(self, trial: Trial, sampler: SubsetSampler) -> dict[str, Any]:
        """Write the data files of `trial`, and return its paths, columns, task and unused flags."""
        paths = asdict(self.grid.datasets[trial.dataset])
        directory, slug = self.output_directory / "data", slugify_name(trial.dataset)
        is_valid_held_out = sampler.data.held_out_rows is not None
        if trial.percent < 100 or is_valid_held_out or not paths["valid"]:
            path = directory / f"train-{slug}-{trial.percent:g}pc-{trial.data_hash}.jsonl"
            paths["train"] = str(path)
            if not path.exists():
                sampler.write_train(path, trial.percent, trial.seed_index)
        if is_valid_held_out:
            path = directory / f"valid-{slug}-{_hash_dataset_columns(trial)}.jsonl"
            paths["valid"] = str(path)
            if not path.exists():
                sampler.write_valid(path)
        # Column and task inference on a small subset could differ from that on the full table.
        names = {key: getattr(sampler.examples, key) for key in ("text_columns", "label_columns")}
        columns = {key: ",".join(names[key]) for key in names if "," not in "".join(names[key])}
        task, unused = serialize_task(sampler.data.task), self._find_unused_flags(trial, sampler)
        return {**paths, "columns": columns, "task": task, "unused": unused}

    def _run_trial(self, trial: Trial, arguments: dict[str, Any]) -> Callable[[], None]:
        """Run `trial` on every host, and return the callback that records it on the primary."""
        model, directory = self.grid.recipe.rows[trial.row].model, self._get_run_directory(trial)
        # A flag applies only to the trials on which it has an effect.
        # A run that started with an ineffective flag resumes with it.
        stored, reasons = read_stored_settings(directory), arguments["unused"]
        unused = UnusedFlags({name: reasons[name] for name in reasons if stored.get(name) is None})
        task_name = stored.get("task") if stored else arguments["task"]["name"]
        settings = unused.reset(replace(trial.settings, task=task_name, **arguments["columns"]))
        runtime = unused.reset(self.runtime)
        train, valid, test = arguments["train"], arguments["valid"], arguments["test"]
        try:
            metrics = run_finetuning(
                model,
                train,
                directory,
                settings,
                runtime,
                valid=valid,
                test=test,
                versions=self.versions,
                restarts_at_chance=False,
                writes_report=False,
                task=deserialize_task(arguments["task"]),
            )
        except Exception as error:
            message = str(error)
            if not isinstance(error, UserError):
                if jax.process_count() > 1:
                    raise  # The other hosts may not have failed, and would deadlock.
                log_info(traceback.format_exc())
                message = f"{type(error).__name__}: {error}"
            log_warning(f"This run failed; the others continue. {message}")
            return partial(records.write_record, self.output_directory, trial, {"error": message})
        return partial(self._save_result, trial, metrics)

    def _save_result(self, trial: Trial, metrics: dict[str, Any]) -> None:
        directory, data = self._get_run_directory(trial), self.samplers[trial].data
        record = {**self.model_info[trial], "key": trial.key}
        record |= records.collect_results(
            directory, metrics, data.task, data.splits["test"].targets
        )
        record["evaluation_copies"] = data.evaluation_copies
        if not self.grid.options.keep_models:
            for entry in directory.iterdir():
                if entry.is_dir() and entry.name != "logs":
                    entry.rmtree()
        records.write_record(self.output_directory, trial, record)
        self.results[record["fingerprint"], trial.key] = record


def _check_metric(metric: str, task_names: set[str]) -> None:
    metrics = dict.fromkeys(name for task in sorted(task_names) for name in list_metrics(task))
    if metric not in ("auto", *metrics):
        raise UserError(
            f"The recipe's metric {metric} does not apply to {' or '.join(sorted(task_names))}. "
            f"Remove it, or choose one of {', '.join(metrics)}."
        )


def _hash_dataset_columns(trial: Trial) -> str:
    settings = trial.settings
    label_settings = filter(None, [settings.task, settings.label_names])
    return hash_values(
        trial.dataset, settings.text_columns, settings.label_columns, *label_settings
    )
