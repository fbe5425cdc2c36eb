"""Training, validation and test rows, checked before any long work starts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info, log_warning
from electra_jax.common.storage import PathLike
from electra_jax.corpus.files.examples import Examples, read_evaluation_examples, read_examples
from electra_jax.corpus.text_keys import normalize_text
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.tasks.finetuning.chance import MIN_OUTPUT_COUNT
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import TASKS

HELD_OUT_FRACTION = 0.1
MAX_HELD_OUT_ROWS = 10_000
MIN_STRATUM_SIZE, MAX_CHECKED_TRAIN_ROWS = 10, 2000
SPLIT_VERSION = 3
"""Stored with a run. Version 1 kept copies of evaluation rows, and compared punctuation too.
Versions 1 and 2 held out no row with a rare combination of labels."""

RowKey = tuple[str, ...]


@dataclass(frozen=True)
class Split:
    texts: list[tuple[str, ...]]
    targets: np.ndarray

    def take(self, rows: Sequence[int] | np.ndarray) -> "Split":
        return Split([self.texts[row] for row in rows], self.targets[np.asarray(rows, int)])

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def has_several_classes(self) -> bool:
        """False if all rows have one target, so that a constant prediction would be perfect."""
        is_ragged = self.targets.dtype == object and len(self)
        targets = np.concatenate(list(self.targets)) if is_ragged else self.targets
        return bool((targets != targets[:1]).any())


@dataclass(frozen=True)
class DataSplits:
    task: Task
    splits: dict[str, Split]
    """`train`, and `valid` and `test` where there are any."""
    train_examples: Examples
    train_rows: np.ndarray
    """The indices in `train_examples` of the `train` split."""
    held_out_rows: np.ndarray | None
    """The indices in `train_examples` of the `valid` split, if it was held out."""
    test_examples: Examples | None
    evaluation_copies: dict[str, int | bool]
    """The counts of `train` and `valid` rows that repeat an evaluation row, and `removed`."""

    @property
    def evaluation_names(self) -> list[str]:
        """The splits to run the trained model on. Without enough `valid` rows, a small `train`
        split shows whether training worked."""
        has_few_rows = len(self.splits.get("valid", ())) < MIN_OUTPUT_COUNT
        checks_train = has_few_rows and len(self.splits["train"]) <= MAX_CHECKED_TRAIN_ROWS
        return [name for name in self.splits if name != "train" or checks_train]


def load_splits(
    train: PathLike,
    valid: PathLike | None,
    test: PathLike | None,
    settings: FinetuneSettings,
    *,
    always_validate: bool = False,
    version: int = SPLIT_VERSION,
    task: Task | None = None,
) -> DataSplits:
    """Read the files, and remove copies of evaluation rows unless `settings.as_published` is set.

    Without usable `valid` rows, part of `train` is held out if the recipe selects an epoch or
    `always_validate` is set. `version` is that of a stored run. `task` replaces the inferred one.
    """
    text_columns = task.text_columns if task else settings.text_columns or ()
    label_columns = settings.label_columns or ()
    classes = (task.label_values or task.labels) if task else None
    examples = read_examples(
        train, text_columns, label_columns, classes=classes, task_type=settings.task
    )
    task = task or TASKS[examples.task_type].from_examples(examples)
    if settings.label_names and not task.label_values:
        task = task.rename_labels(settings.label_names)
    if settings.prompt and len(task.text_columns) != 2:
        raise UserError(
            f"--prompt goes between two texts, and {train} has one. See --text-columns."
        )
    evaluation_examples = {
        name: read_evaluation_examples(path, examples, is_explicit=bool(settings.text_columns))
        for name, path in {"valid": valid, "test": test}.items()
        if path is not None
    }
    splits = {
        name: Split(e.texts, task.encode_targets(e)) for name, e in evaluation_examples.items()
    }
    all_rows = Split(examples.texts, task.encode_targets(examples))
    normalize = normalize_text if version > 1 else _normalize_case_and_spaces
    keys = _compute_keys(all_rows, normalize)
    origins, is_original = _find_origins(examples, keys)

    evaluation = {name: _EvaluationRows(split, normalize) for name, split in splits.items()}
    is_derived: np.ndarray = np.zeros(len(all_rows), bool)
    is_copy: np.ndarray = np.zeros(len(all_rows), bool)
    for rows in evaluation.values():
        if not is_original.all():
            is_derived |= rows.find_origins(origins)
        is_copy |= is_derived | rows.find_copies(keys, all_rows.targets)
    is_valid_copy: np.ndarray = np.zeros(0, bool)
    if valid and test:
        valid_rows = evaluation["valid"].keys, splits["valid"].targets
        is_valid_copy = evaluation["test"].find_copies(*valid_rows)
    removes_copies = version > 1 and not settings.as_published
    _report_copies(train, is_copy, "a validation or test row", removes_copies)
    _report_copies(valid, is_valid_copy, "a test row", removes_copies)

    is_training = ~(is_derived if version == 1 else is_copy & removes_copies)
    if removes_copies and is_valid_copy.any():
        splits["valid"] = splits["valid"].take(np.flatnonzero(~is_valid_copy))
    if not all_rows.take(np.flatnonzero(is_training)).has_several_classes and is_copy.any():
        remainder = "only one class" if is_training.any() else "no row"
        raise UserError(
            f"{train} has {remainder} left once its {is_copy.sum():,} copies of validation or test "
            "rows are left out. Give --valid and --test files whose rows are not in --train."
        )
    if "test" in splits and not splits["test"].has_several_classes:
        log_info(f"{test} holds only one class, so it gets predictions but no score.")
    if version > 1 and "valid" in splits and not splits["valid"].has_several_classes:
        log_info(f"{valid} has fewer than two classes to validate on, so it is not used or scored.")
        del splits["valid"]
    selects_epoch = always_validate or not (settings.as_published and settings.head == "standard")
    held_out_rows = None
    if selects_epoch and "valid" not in splits:
        strata = task.get_strata(all_rows.targets)
        strata = _merge_rare_strata(strata) if version > 2 and strata.ndim > 1 else strata
        held_out = _sample_held_out(origins, strata, is_training & is_original, settings.seed)
        is_held_out = np.array([origin in held_out for origin in origins])
        validation_rows = np.flatnonzero(is_held_out & is_original & is_training)
        validation = all_rows.take(validation_rows)
        if version > 1 and not is_original.all():
            is_held_out |= [frozenset(key) in held_out for key in keys]
        if validation.has_several_classes or (version == 1 and len(validation)):
            splits["valid"], is_training = validation, is_training & ~is_held_out
            held_out_rows = validation_rows
        else:
            log_info(
                f"{train} has too few original rows of a second class to hold out, so there is no "
                "validation score and the last epoch is kept. Give --valid to have one."
            )
    train_rows = np.flatnonzero(is_training)
    copy_counts = {"train": int(is_copy.sum()), "valid": int(is_valid_copy.sum())}
    return DataSplits(
        task,
        {"train": all_rows.take(train_rows), **splits},
        examples,
        train_rows,
        held_out_rows,
        evaluation_examples.get("test"),
        copy_counts | {"removed": removes_copies},
    )


class _EvaluationRows:
    """The normalized texts of a validation or test split, for finding their copies."""

    def __init__(self, split: Split, normalize: Callable[[str], str]) -> None:
        self.keys, self._split = _compute_keys(split, normalize), split

    def find_copies(self, keys: list[RowKey], targets: np.ndarray) -> np.ndarray:
        """Mark the rows with an evaluation row's texts, or with its pair swapped and its label.

        A swapped pair under another label is another example, as in entailment. A split that has
        one class is not scored, and would remove rows of that class alone.
        """
        evaluation_keys = set(self.keys)
        evaluation_rows = zip(self.keys, self._split.targets, strict=True)
        swapped = {(key[::-1], target.tobytes()) for key, target in evaluation_rows}
        swapped = swapped if self._split.has_several_classes else set()
        rows = zip(keys, targets, strict=True)
        return np.array(
            [k in evaluation_keys or (k, target.tobytes()) in swapped for k, target in rows]
        )

    def find_origins(self, origins: list[frozenset[str]]) -> np.ndarray:
        """Mark the rows that `corpus augment` derived from an evaluation pair, in either order."""
        evaluation_origins = set(map(frozenset, self.keys))
        return np.array([origin in evaluation_origins for origin in origins])


def _report_copies(path: PathLike | None, is_copy: np.ndarray, source: str, removed: bool) -> None:
    if not is_copy.any():
        return
    rows = f"{is_copy.sum():,} of {len(is_copy):,} row(s)"
    if removed:
        log_info(f"{path}: left out {rows} that repeat {source}.")
    else:
        log_warning(
            f"{rows} of {path} repeat {source}, so the scores are optimistic. A new run "
            "without --as-published leaves them out."
        )


def _normalize_case_and_spaces(text: str) -> str:
    return " ".join(text.casefold().split())


def _compute_keys(split: Split, normalize: Callable[[str], str]) -> list[RowKey]:
    normalize = cache(normalize)  # A text occurs in many pairs.
    return [tuple(map(normalize, texts)) for texts in split.texts]


def _find_origins(
    examples: Examples, keys: list[RowKey]
) -> tuple[list[frozenset[str]], np.ndarray]:
    """Return the texts of each row's original, and whether the row is an original itself."""
    row_texts = list(map(frozenset, keys))
    if not (examples.table.has_column("source_row") and examples.table.has_column("operations")):
        return row_texts, np.ones(len(keys), bool)
    sources = examples.table.get_column("source_row")
    is_original = np.array([not cell.strip() for cell in examples.table.get_column("operations")])
    originals = {sources[row]: row_texts[row] for row in np.flatnonzero(is_original)}
    return [originals.get(source, frozenset([source])) for source in sources], is_original


def _merge_rare_strata(strata: np.ndarray) -> np.ndarray:
    _, ids, counts = np.unique(strata, axis=0, return_inverse=True, return_counts=True)
    return np.where(counts[ids] < MIN_STRATUM_SIZE, -1, ids)


def _sample_held_out(
    origins: list[frozenset[str]], strata: np.ndarray, eligible: np.ndarray, seed: int
) -> set[frozenset[str]]:
    """Sample the same fraction of each class, by origin, so that copies stay in one split."""
    by_class: dict[bytes, dict[frozenset[str], None]] = defaultdict(dict)
    for row in np.flatnonzero(eligible):
        by_class[strata[row].tobytes()][origins[row]] = None
    fraction = min(HELD_OUT_FRACTION, MAX_HELD_OUT_ROWS / max(1, eligible.sum()))
    rng = np.random.default_rng(seed)
    held_out: set[frozenset[str]] = set()
    for members in map(list, by_class.values()):
        indices = rng.permutation(len(members))[: round(fraction * len(members))]
        held_out.update(members[index] for index in indices)
    return held_out
