"""Write a blind annotation sheet, and score completed copies of it (`corpus score-sheet`)."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.metrics import cohen_kappa_score

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike, StoragePath, parse_path
from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.corpus.files.tables import read_table, write_table
from electra_jax.corpus.nli import output_files
from electra_jax.corpus.nli.audit import compute_wilson_interval
from electra_jax.corpus.nli.cleaning import Paragraphs
from electra_jax.corpus.nli.output_files import SHEET_FILE, SHEET_KEY_FILE, VARIANT_DIRECTORIES
from electra_jax.corpus.nli.settings import LABEL_NAMES
from electra_jax.corpus.text_keys import normalize_text

ROWS_PER_GROUP = 50  # For each variant and label.
KEY_COLUMNS, SIDES = ("id", "edition", "test_row", "label"), ("s1", "s2")
ANSWER_ALIASES = {str(label): name for label, name in LABEL_NAMES.items()} | {
    alias: name for name in (*LABEL_NAMES.values(), "neutral") for alias in (name, name[0])
}


def write_sheet(
    directory: StoragePath,
    test_pairs: dict[str, np.ndarray],
    paragraphs: Paragraphs,
    rng: np.random.Generator,
) -> None:
    """Sample each variant's `test_pairs`. No paragraph repeats, as that could reveal a label."""
    used_ids: set[int] = set()
    counts: Counter[tuple[str, int]] = Counter()
    sample = []
    # The splits are already shuffled, so their first rows are a random sample.
    for test_row, pairs in enumerate(zip(*test_pairs.values(), strict=False), start=1):
        for variant, pair in zip(test_pairs, pairs, strict=True):
            *paragraph_ids, label = pair.tolist()
            if used_ids.isdisjoint(paragraph_ids) and counts[variant, label] < ROWS_PER_GROUP:
                used_ids.update(paragraph_ids)
                counts[variant, label] += 1
                sample.append((variant, test_row, label, *paragraphs.iterate_texts(pair[:2])))
    rows = [(row_id, *sample[i]) for row_id, i in enumerate(rng.permutation(len(sample)), start=1)]
    blind_rows = ((row[0], *row[4:], "") for row in rows)
    write_table(directory / SHEET_FILE, ("id", *SIDES, "answer"), blind_rows, for_spreadsheet=True)
    write_table(directory / SHEET_KEY_FILE, KEY_COLUMNS, (row[:4] for row in rows))


def score_sheets(sheets: Sequence[PathLike], benchmark: PathLike) -> dict[str, Any]:
    """Compare a benchmark's automatic labels with annotators' answers.

    Args:
        sheets: A completed copy of `sheet.csv` for each annotator.
        benchmark: The output directory of `build_nli`.

    Returns:
        The labels' accuracy, `overall` and by variant and label (`precision`), and the
        `agreement` between each two sheets.

    Raises:
        UserError: `benchmark` is unfinished, or a sheet is empty, invalid or another benchmark's.
    """
    output_files.read_summary(benchmark)
    key = _read_key(parse_path(benchmark))
    answers = {os.fspath(sheet): _read_answers(sheet, key) for sheet in sheets}
    groups: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sheet_answers in answers.values():
        for row_id, answer in sheet_answers.items():
            groups[key[row_id]["variant"], key[row_id]["label"]][answer] += 1
    precision = [
        {
            "edition": variant,
            "label": label,
            "answers": counts.total(),
            "neutral": counts["neutral"],
        }
        | compute_wilson_interval(counts[label], counts.total())
        for (variant, label), counts in sorted(groups.items())
    ]
    agreement = [
        {"sheets": [first, second]} | _compute_agreement(answers[first], answers[second])
        for first, second in combinations(answers, 2)
        if answers[first].keys() & answers[second].keys()
    ]
    correct = sum(counts[label] for (_, label), counts in groups.items())
    total = sum(map(len, answers.values()))
    overall = {"answers": total} | compute_wilson_interval(correct, total)
    return {"overall": overall, "precision": precision, "agreement": agreement}


def _compute_agreement(first: dict[str, str], second: dict[str, str]) -> dict[str, Any]:
    row_ids = sorted(first.keys() & second.keys())
    left, right = [first[i] for i in row_ids], [second[i] for i in row_ids]
    # Kappa is undefined if all answers are identical.
    kappa = float(cohen_kappa_score(left, right)) if len({*left, *right}) > 1 else None
    same_count = sum(first[i] == second[i] for i in row_ids)
    return {"rows": len(row_ids), "same": same_count / len(row_ids), "kappa": kappa}


def _read_key(directory: StoragePath) -> dict[str, dict[str, str]]:
    """Map each id to its variant, label and texts. sheet.csv is not read, as users edit it."""
    table = read_table(directory / SHEET_KEY_FILE)
    test_tables = {
        variant: read_table(directory / VARIANT_DIRECTORIES[variant] / "test.csv")
        for variant in set(table.get_column("edition"))
    }
    rows = zip(*map(table.get_column, KEY_COLUMNS), strict=True)
    return {
        row_id: {"variant": variant, "label": LABEL_NAMES[int(label)]}
        | {side: test_tables[variant].get_column(side)[int(test_row) - 1] for side in SIDES}
        for row_id, variant, test_row, label in rows
    }


def _read_answers(path: PathLike, key: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    table = read_table(path)
    if not (sides := [side for side in SIDES if table.has_column(side)]):
        log_info(f"{path} has no s1 or s2 column, so it cannot be checked against the benchmark.")
    answers: dict[str, str] = {}
    row_ids = map(normalize_label, table.get_column("id"))
    rows = zip(table.lines, row_ids, table.get_column("answer"), strict=True)
    for index, (line, row_id, answer) in enumerate(rows):
        if not answer.strip():
            continue
        if row_id not in key or row_id in answers:
            problem = (
                "occurs twice" if row_id in answers else f"is not in the original {SHEET_FILE}"
            )
            raise UserError(f"{path}, line {line}: id {row_id!r} {problem}. Do not edit the ids.")
        for side in sides:
            if normalize_text(table.get_column(side)[index]) != normalize_text(key[row_id][side]):
                raise UserError(
                    f"{path}, line {line}: {side} differs from that of id {row_id} in --benchmark. "
                    "The sheet is another benchmark's, or its texts were edited. Pass the "
                    f"benchmark whose {SHEET_FILE} was filled in."
                )
        if normalize_label(answer) not in ANSWER_ALIASES:
            raise UserError(
                f"{path}, line {line}: {answer!r} is not a valid answer. "
                "Write 0 or entailment, 1 or contradiction, or neutral."
            )
        answers[row_id] = ANSWER_ALIASES[normalize_label(answer)]
    if not answers:
        raise UserError(f"{path} has no answers. Fill in its `answer` column with 0 or 1.")
    return answers
