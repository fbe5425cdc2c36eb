"""`corpus audit`: check labeled texts or pairs for lexical shortcuts, leaks and label conflicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from electra_jax.common.errors import UserError
from electra_jax.common.reporting import write_page
from electra_jax.common.run_directory import check_format, lock_output_directory
from electra_jax.common.storage import PathLike, read_json, write_json
from electra_jax.corpus.files.examples import read_evaluation_examples, read_examples
from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.corpus.files.task_types import AmbiguousTaskError
from electra_jax.corpus.nli.baselines import predict_baselines
from electra_jax.corpus.nli.leakage import find_conflicts, find_leaks
from electra_jax.corpus.nli.output_files import AUDIT_FILE, REPORT_FILE
from electra_jax.corpus.nli.report import build_audit_blocks
from electra_jax.corpus.nli.settings import FORMAT_VERSION, AuditSettings
from electra_jax.corpus.nli.text_baselines import CONTENT_BASELINES, predict_text_baselines

SHORTCUT_MARGIN = 0.05  # A shortcut beats the majority class's accuracy by more than this.
MAX_CLASSES = 100  # A column with more distinct values is probably free text.
MIN_TEST_ROWS = 200
Z_95 = 1.959964

Audit = dict[str, Any]


def audit_files(
    train: PathLike,
    test: PathLike,
    valid: PathLike | None = None,
    out: PathLike | None = None,
    settings: AuditSettings | None = None,
) -> Audit:
    """Check labeled texts or pairs for lexical shortcuts, leaks and conflicting labels.

    Args:
        train: The table that the baselines are fitted on.
        test: The table that they are scored on.
        valid: A validation table, which is also checked for leaks.
        out: A directory for `audit.json` and `report.html`.
        settings: The columns, sample size and seed.

    Returns:
        The baselines' accuracies, the leaks, the conflicts and a verdict, as in `audit.json`.

    Raises:
        UserError: A table is unreadable or has unusable labels, or `out` has a different run.
    """
    settings = settings or AuditSettings()
    arguments = {"train": train, "valid": valid, "test": test}
    paths = {split: path for split, path in arguments.items() if path is not None}
    if out is None:
        return audit_pairs(*_read_splits(paths, settings), settings)
    inputs, outputs = {f"--{split}": [paths[split]] for split in paths}, [AUDIT_FILE, REPORT_FILE]
    with lock_output_directory(out, "corpus audit", settings, inputs, outputs) as directory:
        if not (audit_path := directory / AUDIT_FILE).exists():
            audit = audit_pairs(*_read_splits(paths, settings), settings)
            write_page(directory / REPORT_FILE, "Audit", build_audit_blocks({"data set": audit}))
            write_json(audit_path, {"format": FORMAT_VERSION} | audit)
        audit = read_json(audit_path)
        check_format(audit.pop("format", None), FORMAT_VERSION, audit_path)
        return audit


def audit_pairs(
    texts: Sequence[str],
    splits: Mapping[str, np.ndarray],
    classes: list[str],
    settings: AuditSettings,
) -> Audit:
    """Audit `splits`, whose rows index the distinct `texts` once or twice, and then `classes`."""
    examples = np.concatenate(list(splits.values()))
    pairs, labels = examples[:, :-1], examples[:, -1]
    is_pair = pairs.shape[1] == 2
    predict = predict_baselines if is_pair else predict_text_baselines
    row_splits = np.repeat(list(splits), [len(rows) for rows in splits.values()])
    rng = np.random.default_rng(settings.seed)

    def sample_rows(split: str) -> np.ndarray:
        rows = rng.permutation(np.flatnonzero(row_splits == split))[: settings.sample]
        # Sorted by premise, so that a chunk of rows has fewer distinct texts to vectorize.
        return rows[np.argsort(pairs[rows, 0], kind="stable")]

    train, test = sample_rows("train"), sample_rows("test")
    # The thread count changes floating-point rounding, and with it the accuracies.
    with threadpool_limits(1):
        predictions = predict(texts, examples, train, test, settings.seed % 2**32)
    majority_label = np.bincount(splits["train"][:, -1]).argmax()
    baselines = {
        name: compute_wilson_interval(int(np.sum(predicted == labels[test])), len(test))
        for name, predicted in ({"majority": majority_label} | predictions).items()
    }
    best_name = max(baselines, key=lambda name: baselines[name]["accuracy"])
    audit = {
        "rows": {split: len(rows) for split, rows in splits.items()},
        "rows_used": {"train": len(train), "test": len(test)},
        "classes": classes,
        "chance": float(np.bincount(labels[test]).max() / len(test)),
        "baselines": baselines,
        "floor": {"baseline": best_name} | baselines[best_name],
        "leakage": find_leaks(texts, {split: rows[:, :-1] for split, rows in splits.items()}),
        "conflicts": find_conflicts(texts, pairs, labels),
    }
    return audit | {"verdict": _build_verdict(audit, "pair" if is_pair else "text")}


def compute_wilson_interval(correct: int, total: int) -> dict[str, float]:
    """Return the accuracy `correct / total` with its 95% Wilson score interval."""
    center = (correct + Z_95**2 / 2) / (total + Z_95**2)
    margin = Z_95 * (correct * (total - correct) / total + Z_95**2 / 4) ** 0.5 / (total + Z_95**2)
    low, high = max(center - margin, 0), min(center + margin, 1)
    return {"accuracy": correct / total, "low": low, "high": high}


def _build_verdict(audit: Audit, row_noun: str) -> dict[str, Any]:
    chance, best, problems = audit["chance"], audit["floor"], {}
    majority = f"the majority class scores {chance:.1%}"
    scores = {name: s for name, s in audit["baselines"].items() if name not in CONTENT_BASELINES}
    shortcuts = ", ".join(
        f"{name} {score['accuracy']:.1%}"
        for name, score in scores.items()
        if score["accuracy"] > chance + SHORTCUT_MARGIN + 1e-9
    )
    if shortcuts and max(score["low"] for score in scores.values()) > chance:
        problems["shortcut"] = f"Shortcuts: {shortcuts}; {majority}."
    elif shortcuts:
        problems["too small"] = f"Too few test rows to confirm a shortcut: {shortcuts}; {majority}."
    elif (test_count := audit["rows_used"]["test"]) < MIN_TEST_ROWS:
        problems["too small"] = f"Too few test rows ({test_count}) to rule out a shortcut."
    leaks = "; ".join(
        f"{count:,} of {leak['rows']:,} {name.split()[0]} rows ({count / leak['rows']:.1%}) "
        f"contain a text from {name.split()[-1]}, or a near-duplicate of one"
        for name, leak in audit["leakage"].items()
        if (count := leak["exact"] + leak["near"])
    )
    if leaks:
        problems["leak"] = f"Leaks: {leaks}."
    if conflict_count := audit["conflicts"]["pairs"]:
        problems["conflict"] = (
            f"Conflicts: {conflict_count:,} {row_noun}(s) have more than one label."
        )
    text = " ".join(problems.values()) or (
        f"No shortcut, leak or conflict found. Best lexical baseline ({best['baseline']}): "
        f"accuracy {best['accuracy']:.1%}; {majority}."
    )
    return {"good": not problems, "problems": list(problems), "text": text}


def _read_splits(
    paths: Mapping[str, PathLike], settings: AuditSettings
) -> tuple[list[str], dict[str, np.ndarray], list[str]]:
    """Read `paths` into the `texts`, `splits` and `classes` of `audit_pairs`."""
    text_ids: dict[str, int] = {}
    class_ids: dict[str, int] = {}
    class_names: dict[int, str] = {}
    # The audit has no --task flag, so labels whose task is ambiguous are read as classes.
    arguments = paths["train"], settings.text_columns, settings.label_columns
    try:
        train = read_examples(*arguments)
    except AmbiguousTaskError:
        train = read_examples(*arguments, task_type="classification")
    if train.task_type != "classification":
        raise UserError(
            f"{paths['train']}: the labels are for {train.task_type}, but the audit supports only "
            "classification. Select one column of classes with --label-columns."
        )
    splits, is_explicit = {}, bool(settings.text_columns)
    for split, path in paths.items():
        examples = train if split == "train" else read_evaluation_examples(path, train, is_explicit)
        rows = []
        for pair, (label,) in zip(examples.texts, examples.labels, strict=True):
            class_id = class_ids.setdefault(normalize_label(label), len(class_ids))
            class_names.setdefault(class_id, label)
            rows.append([*(text_ids.setdefault(text, len(text_ids)) for text in pair), class_id])
        splits[split] = np.array(rows)
        if not 2 <= (class_count := splits["train"][:, -1].max() + 1) <= MAX_CLASSES:
            raise UserError(
                f"{path} has {class_count:,} distinct label(s); the audit needs 2 to "
                f"{MAX_CLASSES}. Name the label column with --label-columns."
            )
        if splits[split][:, -1].min() >= class_count:
            raise UserError(
                f"{path} has labels such as {class_names[rows[0][-1]]!r}, and none that --train "
                f"has, such as {class_names[0]!r}. Use the same labels in both files."
            )
    if len(np.unique(splits["test"][:, -1])) < 2:
        raise UserError(
            f"{paths['test']} has only one class, so no baseline can be scored on it. "
            "Pass a --test file with at least two classes."
        )
    return list(text_ids), splits, list(class_names.values())
