"""Translate each distinct text once, through a persistent cache and within a cost limit."""

import hashlib
import math
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from filelock import FileLock
from langcodes import Language, tag_is_valid

from electra_jax.common.errors import UserError
from electra_jax.common.logging import console, log_info, show_progress
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import get_cache_directory
from electra_jax.corpus.paraphrase.google_translator import GoogleTranslator
from electra_jax.corpus.paraphrase.local_translator import load_translators

FORMAT = 1
SELECT_QUERY = "SELECT text, translation FROM translations WHERE text = ?"
INSERT_QUERY = "INSERT INTO translations VALUES (?, ?)"


class Translator(Protocol):
    name: str  # The cache key: it identifies the engine and both languages.
    dollars_per_character: float

    def translate(self, texts: Sequence[str]) -> Iterator[dict[str, str]]:
        """Yield the translations of `texts` batch by batch, keyed by source text."""


def build_route(engine: str, *language_codes: str) -> list[Translator]:
    """Return the translators that take a text through `language_codes`, in order."""
    for code in language_codes:
        if not tag_is_valid(code):
            raise UserError(f"{code!r} is not a language code. Use one such as id, tl or zh-TW.")
    languages = (Language.get(code, normalize=False) for code in language_codes)
    steps = [(source, target) for source, target in pairwise(languages) if source != target]
    service, _, endpoint = engine.partition("@")
    if service == "google":
        return [GoogleTranslator(str(source), str(target), endpoint) for source, target in steps]
    return [translator for step in steps for translator in load_translators(engine, *step)]


def translate_texts(
    texts: Iterable[str], route: Sequence[Translator], max_cost: float | None = None
) -> dict[str, str]:
    """Map each of `texts` to its translation along `route`, or to "" if the engine returned none.

    The cost is limited to `max_cost` US dollars or, if that is None, to what the user approves.
    """
    results = {text: text for text in texts}
    budget = CostBudget(max_cost)
    for step, translator in enumerate(route):
        inputs = [text for text in dict.fromkeys(results.values()) if text]
        digest = hashlib.sha256(translator.name.encode()).hexdigest()[:16]
        cache_file = get_cache_directory("translations") / f"{digest}.sqlite"
        with _open_cache(cache_file, translator.name) as database:
            outputs = dict(row for text in inputs for row in database.execute(SELECT_QUERY, [text]))
            if missing := [text for text in inputs if text not in outputs]:
                log_info(f"{translator.name}: {len(missing):,} new texts, {len(outputs):,} cached.")
                log_info(f"Translations are cached in {cache_file}.")
                budget.charge_step(sum(map(len, missing)), route[step:])
                with show_progress("Translating", len(inputs), len(outputs)) as update_progress:
                    for batch in translator.translate(missing):
                        # One transaction per batch, so a killed process loses at most one batch.
                        database.executemany(INSERT_QUERY, batch.items())
                        database.commit()
                        outputs |= batch
                        update_progress(len(outputs), "")
        results = {text: outputs.get(previous, "").strip() for text, previous in results.items()}
    return results


class CostBudget:
    def __init__(self, max_cost: float | None) -> None:
        if max_cost is not None and not max_cost >= 0:
            raise UserError(f"--max-cost must be at least 0, not {max_cost}.")
        self.can_prompt = max_cost is None
        self.remaining_dollars = max_cost or 0.0

    def charge_step(self, character_count: int, route: Sequence[Translator]) -> None:
        """Deduct the cost of the first step of `route`, if the cost of all steps is approved."""
        # The inputs of later steps are not known yet, so assume that they have the same length.
        cost = character_count * sum(translator.dollars_per_character for translator in route)
        if not cost:
            return
        estimate = math.ceil(cost * 100) / 100
        note = ", including back-translation" * (len(route) > 1)
        log_info(f"About US${estimate:,.2f} for {character_count:,} uncached characters{note}.")
        if cost > self.remaining_dollars:
            if not (self.can_prompt and _prompt_for_approval()):
                raise UserError(
                    "The cost is not approved, so these texts were not sent. "
                    f"To approve it, run the command with --max-cost {estimate:.2f}."
                )
            self.remaining_dollars = estimate
        self.remaining_dollars -= character_count * route[0].dollars_per_character


def _prompt_for_approval() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    console.print("Approve this cost? [y/N] ", end="")
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


@contextmanager
def _open_cache(file: Path, translator_name: str) -> Iterator[sqlite3.Connection]:
    """Open or create the cache `file`. The lock stops two runs from paying for the same text."""
    try:
        with FileLock(file.with_suffix(".lock")), closing(sqlite3.connect(file)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            check_format(version, FORMAT, file)
            if not version:
                database.executescript(
                    "BEGIN; CREATE TABLE translations (text TEXT PRIMARY KEY, translation TEXT);"
                    f"CREATE TABLE translator (name TEXT); PRAGMA user_version = {FORMAT};"
                )
                database.execute("INSERT INTO translator VALUES (?)", [translator_name])
                database.commit()
            yield database
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"The translation cache {file} cannot be used: {error}. Free disk space, or "
            "restore the file from a backup. If you delete it, its texts are translated again."
        ) from None
