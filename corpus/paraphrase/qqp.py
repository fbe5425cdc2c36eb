"""Translate the Quora Question Pairs (Kartika et al. 2023, section 4.2)."""

import os
import random
import tempfile
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from electra_jax.common.errors import UserError, require_default_settings
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import check_format, lock_output_directory
from electra_jax.common.storage import (
    PathLike,
    StoragePath,
    download_if_remote,
    read_json,
    write_json,
)
from electra_jax.corpus.files.tables import write_table
from electra_jax.corpus.paraphrase import glue
from electra_jax.corpus.paraphrase.pairs import (
    Pair,
    PairKey,
    normalize_pair,
    normalize_question,
    read_pairs,
)
from electra_jax.corpus.paraphrase.settings import QqpSettings, check_max_cost
from electra_jax.corpus.paraphrase.translation import build_route, translate_texts

FORMAT = 1
OUTPUT_NAMES = ("train.csv", "valid.csv", "flagged.csv", "summary.json")


def translate_qqp(
    source: PathLike,
    out: PathLike,
    settings: QqpSettings | None = None,
    max_cost: float | None = None,
) -> dict[str, Any]:
    """Translate the Quora Question Pairs.

    Args:
        source: "glue/qqp", GLUE's QQP.zip or its directory, or one table of English pairs.
        out: Output directory for train.csv, valid.csv, flagged.csv and summary.json.
        settings: Translation and split settings, or None for the defaults.
        max_cost: Maximum cost of paid translation in this run, in US dollars.

    Returns:
        The contents of summary.json.

    Raises:
        UserError: An input is invalid, `out` holds another run, or the cost is not approved.
    """
    settings = settings or QqpSettings()
    is_tfds_source = os.fspath(source) == glue.DATASET_NAME and not Path(source).exists()
    inputs = {} if is_tfds_source else {"SOURCE": [source]}
    with lock_output_directory(out, "corpus qqp", settings, inputs, OUTPUT_NAMES) as directory:
        if not (directory / "summary.json").exists():
            route = build_route(settings.translator, "en", settings.to)
            check_max_cost(settings.translator, max_cost)
            if not route:
                require_default_settings(settings, "with --to en", "translator", "drop_flagged")
            splits = _read_glue(settings) if is_tfds_source else _read_splits(source, settings)
            splits = _sample_pairs(splits, settings)
            questions = (text for split in splits for pair in split for text in pair.texts)
            translations = translate_texts(questions, route, max_cost)
            _write_outputs(directory, splits, translations, settings)
        summary: dict[str, Any] = read_json(directory / "summary.json")
    check_format(summary.get("format"), FORMAT, directory / "summary.json")
    return summary


def _read_glue(settings: QqpSettings) -> list[list[Pair]]:
    reason = f"on {glue.DATASET_NAME}, whose columns are fixed"
    require_default_settings(settings, reason, "text_columns", "label_columns")
    _reject_split_settings(settings)
    return glue.read_glue()


def _reject_split_settings(settings: QqpSettings) -> None:
    reason = "on a source with GLUE's validation split"
    require_default_settings(settings, reason, "valid_share")
    if settings.pairs is None:
        require_default_settings(settings, f"{reason}, unless --pairs is set", "seed")


def _read_splits(source: PathLike, settings: QqpSettings) -> list[list[Pair]]:
    path, columns = download_if_remote(source), (settings.text_columns, settings.label_columns)
    if path.is_file() and path.suffix.lower() != ".zip":
        return [read_pairs(source, *columns)]
    _reject_split_settings(settings)
    with tempfile.TemporaryDirectory() as temporary_directory:
        if path.is_file():
            try:
                with zipfile.ZipFile(path) as archive:
                    archive.extractall(temporary_directory)
            except zipfile.BadZipFile as error:
                raise UserError(f"{source} is corrupt: {error}. Download it again.") from None
            path = Path(temporary_directory)
        for directory in (path, path / "QQP"):
            files = [directory / "train.tsv", directory / "dev.tsv"]
            if all(file.exists() for file in files):
                return [read_pairs(file, *columns) for file in files]
    raise UserError(f"{source} lacks GLUE's train.tsv and dev.tsv. Pass one file of pairs instead.")


def _sample_pairs(splits: list[list[Pair]], settings: QqpSettings) -> list[list[Pair]]:
    """Sample `settings.pairs` pairs. For one seed, a larger sample contains every smaller one."""
    pair_count = sum(map(len, splits))
    if settings.pairs is None or settings.pairs >= pair_count:
        if settings.pairs:
            log_info(f"--pairs is {settings.pairs:,}, so all {pair_count:,} pairs are used.")
        return splits
    train_size = round(settings.pairs * len(splits[0]) / pair_count)
    train_size = max(1, min(train_size, settings.pairs - len(splits) + 1))
    samples = []
    for split, size in zip(splits, [train_size, settings.pairs - train_size], strict=False):
        indices = list(range(len(split)))
        random.Random(settings.seed).shuffle(indices)
        samples.append([split[row] for row in sorted(indices[:size])])
    return samples


def _write_outputs(
    directory: StoragePath,
    splits: list[list[Pair]],
    translations: dict[str, str],
    settings: QqpSettings,
) -> None:
    english = [pair for split in splits for pair in split]
    pairs = [Pair(translations[s1], translations[s2], label) for s1, s2, label in english]
    keys = list(map(normalize_pair, pairs))
    problems = _find_problems(english, pairs, keys)
    dropped = {row for row in problems if settings.drop_flagged or problems[row] == "empty"}
    rows = [row for row in range(len(pairs)) if row not in dropped]
    if len(splits) == 2:
        valid_rows = {row for row in rows if row >= len(splits[0])}
    else:
        valid_rows = _select_valid_rows({row: keys[row] for row in rows}, settings)
    valid_keys = {keys[row] for row in valid_rows}
    leaks = {row for row in rows if row not in valid_rows and keys[row] in valid_keys}
    excluded = valid_rows if settings.as_published else valid_rows | leaks
    indices = {"train": [row for row in rows if row not in excluded], "valid": sorted(valid_rows)}
    for name, split in indices.items():
        write_table(directory / f"{name}.csv", Pair._fields, (pairs[row] for row in split))
    write_table(
        directory / "flagged.csv",
        ["problem", *Pair._fields, "english_s1", "english_s2"],
        ([problem, *pairs[row], *english[row].texts] for row, problem in problems.items()),
        for_spreadsheet=True,
    )
    seen_texts = {text for row in indices["train"] for text in keys[row]}
    counts = Counter(problems.values())
    summary = {
        "format": FORMAT,
        "recipe": "as-published" if settings.as_published else "default",
        "questions": len(translations),
        **{name: len(split) for name, split in indices.items()},
        **{name: counts[name] for name in ("identical", "contradictory", "empty")},
        "identical_non_duplicates": sum(
            problem == "identical" and not pairs[row].label for row, problem in problems.items()
        ),
        "train_repeating_valid": len(leaks),
        "valid_sharing_a_question": sum(not seen_texts.isdisjoint(keys[row]) for row in valid_rows),
    }
    write_json(directory / "summary.json", summary)


def _find_problems(
    english: list[Pair], translated: list[Pair], keys: list[PairKey]
) -> dict[int, str]:
    """Map each row that translation invalidated to its problem, ignoring problems in `english`."""
    sources: dict[PairKey, list[Pair]] = defaultdict(list)
    for pair, key in zip(english, keys, strict=True):
        sources[key].append(pair)
    contradictory = {
        key
        for key, group in sources.items()
        if len({pair.label for pair in group}) > 1 and len(set(map(normalize_pair, group))) > 1
    }
    problems = {}
    for row, (pair, key) in enumerate(zip(english, keys, strict=True)):
        if not all(translated[row].texts):
            problems[row] = "empty"
        elif key[0] == key[1] and normalize_question(pair.s1) != normalize_question(pair.s2):
            problems[row] = "identical"
        elif key in contradictory:
            problems[row] = "contradictory"
    return problems


def _select_valid_rows(keys: dict[int, PairKey], settings: QqpSettings) -> set[int]:
    """Select validation rows by connected component, so that no question is in both splits."""
    disjoint_set = DisjointSet(text for key in keys.values() for text in key)
    for key in keys.values():
        disjoint_set.merge(*key)
    groups = defaultdict(list)
    for row, key in keys.items():
        groups[disjoint_set[key[0]]].append(row)
    components = list(groups.values())
    if len(components) < 2:
        raise UserError("Every split leaks a question into validation. Provide more pairs.")
    random.Random(settings.seed).shuffle(components)
    target_count = min(round(settings.valid_share * len(keys)), len(keys) - 1)
    valid_rows: set[int] = set()
    for group in components:
        if len(valid_rows) + len(group) <= target_count:
            valid_rows.update(group)
    smallest_component = min(components, key=len)
    return valid_rows or set(smallest_component)
