"""Modified EDA: generate two duplicates and one non-duplicate from each duplicate pair."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from electra_jax.common.errors import UserError, require_default_settings
from electra_jax.common.logging import log_info, show_progress
from electra_jax.common.run_directory import check_format, lock_output_file
from electra_jax.common.storage import PathLike, read_json, write_json
from electra_jax.corpus.files.tables import get_output_format, write_table
from electra_jax.corpus.paraphrase.lexicon import Lexicon, read_lexicon
from electra_jax.corpus.paraphrase.operations import BACK_TRANSLATION, WEIGHTS_BY_LABEL, WordEditor
from electra_jax.corpus.paraphrase.pairs import Pair, PairKey, normalize_pair, read_pairs
from electra_jax.corpus.paraphrase.sentences import parse_sentences
from electra_jax.corpus.paraphrase.settings import AugmentSettings, check_max_cost
from electra_jax.corpus.paraphrase.tagger import PosTagger
from electra_jax.corpus.paraphrase.translation import build_route, translate_texts
from electra_jax.corpus.paraphrase.treebank import load_or_train_tagger
from electra_jax.corpus.paraphrase.word_classes import NOUN, VERB, get_word_class

FORMAT = 1
OUTPUT_COLUMNS = (*Pair._fields, "source_row", "operations")
# Section 3.1 adds positives and negatives at 2:1, and 766,981 = 363,847 + 3 * 134,378 duplicates.
GENERATED_LABELS = (1, 1, 0)
MAX_ATTEMPTS = 4  # Per operation, on alternating sides. Not specified by the paper.


class PlannedEdit(NamedTuple):
    label: int
    operation: str
    side: int


def augment_pairs(
    pairs: PathLike,
    out: PathLike,
    lexicons: Sequence[PathLike],
    settings: AugmentSettings | None = None,
    tagger: PathLike | None = None,
    valid: Sequence[PathLike] = (),
    max_cost: float | None = None,
) -> dict[str, Any]:
    """Augment sentence pairs with Modified EDA.

    Args:
        pairs: Table of pairs labeled 1 (duplicate) or 0. Without labels, all are duplicates.
        out: Output file for the original and the generated pairs.
        lexicons: JSON thesauri or Wordnet tab files.
        settings: Augmentation settings, or None for the defaults.
        tagger: A crfsuite model, or a treebank to train one on.
        valid: Tables whose pairs are neither written nor augmented.
        max_cost: Maximum cost of paid translation in this run, in US dollars.

    Returns:
        The row counts, and the counts of each operation.

    Raises:
        UserError: An input is invalid, `out` holds another run, or the cost is not approved.
    """
    settings = settings or AugmentSettings()
    get_output_format(out)  # Rejects an unknown extension before any paid translation.
    taggers = [tagger] if tagger else []
    inputs = {"PAIRS": [pairs], "--lexicon": lexicons, "--tagger": taggers, "--valid": valid}
    with lock_output_file(out, "corpus augment", settings, inputs) as output_file:
        summary_file = output_file.parent / f".{output_file.name}.summary.json"
        if not output_file.exists():
            check_max_cost(settings.translator, max_cost)
            if not settings.translator:
                require_default_settings(settings, "without --translator", "pivot")
            columns = settings.text_columns, settings.label_columns
            originals = list(map(_compose_accents, read_pairs(pairs, *columns)))
            valid_keys = {normalize_pair(p) for path in valid for p in read_pairs(path, *columns)}
            train = {i: p for i, p in enumerate(originals) if normalize_pair(p) not in valid_keys}
            if not any(pair.label for pair in train.values()):
                raise UserError(
                    f"{pairs} has no pair labeled 1{' outside --valid' * bool(valid)}, "
                    "and only duplicates are augmented."
                )
            lexicon = read_lexicon(lexicons)
            augmenter = Augmenter(train, lexicon, _load_tagger(tagger), settings, valid_keys)
            rows = list(augmenter.generate_rows(max_cost))
            counts = {"format": FORMAT, "rows": len(rows), "held_out": len(originals) - len(train)}
            write_json(summary_file, counts | augmenter.build_summary())
            write_table(output_file, OUTPUT_COLUMNS, rows)
        summary: dict[str, Any] = read_json(summary_file)
    check_format(summary.get("format"), FORMAT, summary_file)
    return summary


def _compose_accents(pair: Pair) -> Pair:
    """Convert `pair` to NFC, so that its words match the lexicon's."""
    s1, s2 = (unicodedata.normalize("NFC", text) for text in pair.texts)
    return Pair(s1, s2, pair.label)


def _load_tagger(path: PathLike | None) -> PosTagger | None:
    if not path:
        log_info("No --tagger, so each word gets its most frequent part of speech in the lexicon.")
        return None
    tagger = load_or_train_tagger(path)
    if not {NOUN, VERB} <= set(map(get_word_class, tagger.tags)):
        raise UserError(
            f"--tagger {path} has an unknown tagset ({', '.join(tagger.tags[:12])}). "
            "Use a tagger with Universal Dependencies or Penn-style tags."
        )
    return tagger


class Augmenter:
    def __init__(
        self,
        pairs: Mapping[int, Pair],
        lexicon: Lexicon,
        tagger: PosTagger | None,
        settings: AugmentSettings,
        valid_keys: set[PairKey],
    ) -> None:
        self.pairs, self.settings, self.rng = pairs, settings, Random(settings.seed)
        self.weights = {label: dict(weights) for label, weights in WEIGHTS_BY_LABEL.items()}
        if not settings.translator:
            self._disable_operation(1, BACK_TRANSLATION, "No --translator")
        if not lexicon.antonyms:
            self._disable_operation(0, "AR", "The lexicon has no antonyms")
        self.duplicates = {index: pair for index, pair in pairs.items() if pair.label}
        texts = (text for pair in self.duplicates.values() for text in pair.texts)
        self.sentences = parse_sentences(texts, lexicon, tagger)
        vocabulary = {word.text for sentence in self.sentences.values() for word in sentence.words}
        self.editor = WordEditor(lexicon, vocabulary, settings, self.rng)
        self.seen_keys = valid_keys | set(map(normalize_pair, pairs.values()))
        self.back_translations: dict[str, str] = {}
        self.planned_counts: Counter[str] = Counter()
        self.generated_counts: Counter[str] = Counter()

    def generate_rows(self, max_cost: float | None) -> Iterator[tuple[str, str, int, int, str]]:
        """Yield each original row, followed by the rows generated from it."""
        planned_edits = {index: self._plan_edits() for index in self.duplicates}
        if self.settings.translator:
            language, pivot = self.settings.language, self.settings.pivot
            texts = [
                self.pairs[index].texts[edit.side]
                for index, edits in planned_edits.items()
                for edit in edits
                if edit.operation == BACK_TRANSLATION
            ]
            route = build_route(self.settings.translator, language, pivot, language)
            self.back_translations = translate_texts(texts, route, max_cost)
        with show_progress("Augmenting", len(self.pairs)) as update_progress:
            for completed_count, (index, pair) in enumerate(self.pairs.items(), 1):
                yield *pair, index, ""
                for edit in planned_edits.get(index, ()):
                    if result := self._generate_pair(pair, edit):
                        yield *result[0], index, result[1]
                update_progress(completed_count, "")

    def build_summary(self) -> dict[str, Any]:
        return {
            "pairs": len(self.pairs),
            "duplicates": len(self.duplicates),
            "dropped": self.planned_counts.total() - self.generated_counts.total(),
            "operations": {
                name: {"drawn": self.planned_counts[name], "made": self.generated_counts[name]}
                for name in WEIGHTS_BY_LABEL[1] | WEIGHTS_BY_LABEL[0]
            },
        }

    def _disable_operation(self, label: int, operation: str, reason: str) -> None:
        weights = self.weights[label]
        del weights[operation]
        rates = (f"{name} {weight / sum(weights.values()):.0%}" for name, weight in weights.items())
        log_info(f"{reason}, so {operation} is disabled. Remaining operations: {', '.join(rates)}.")

    def _plan_edits(self) -> list[PlannedEdit]:
        # The two positives start on different sides, or two back-translations would be equal.
        first_side = self.rng.getrandbits(1)
        sides = first_side, 1 - first_side, self.rng.getrandbits(1)
        return [
            PlannedEdit(label, self._sample_operation(self.weights[label]), side)
            for label, side in zip(GENERATED_LABELS, sides, strict=True)
        ]

    def _sample_operation(self, weights: dict[str, int]) -> str:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def _generate_pair(self, pair: Pair, edit: PlannedEdit) -> tuple[Pair, str] | None:
        """Return an unseen pair and its operations, falling back to others if `edit` fails."""
        self.planned_counts[edit.operation] += 1
        operation, untried = edit.operation, self.weights[edit.label]
        while True:
            for attempt in range(MAX_ATTEMPTS):
                side = (edit.side + attempt) % 2
                text, operation_names = self._edit_text(operation, pair.texts[side])
                s1, s2 = (pair.s1, text) if side else (text, pair.s2)
                key = normalize_pair(candidate := Pair(s1, s2, edit.label))
                # A no-op edit gives the original pair's key, which is in `seen_keys`.
                if all(key) and key[0] != key[1] and key not in self.seen_keys:
                    self.seen_keys.add(key)
                    self.generated_counts[operation] += 1
                    return candidate, operation_names
            # Back-translation is never a fallback, because its cost was approved in advance.
            untried = {n: w for n, w in untried.items() if n not in (operation, BACK_TRANSLATION)}
            if not untried:
                return None
            operation = self._sample_operation(untried)

    def _edit_text(self, operation: str, text: str) -> tuple[str, str]:
        """Return the edited `text` and the applied operations, or `text` itself if none applies."""
        if operation == BACK_TRANSLATION:
            return self.back_translations.get(text, text), operation
        sentence = self.sentences[text]
        result = self.editor.apply_operation(operation, sentence.words)
        return (sentence.join_words(result[0]), result[1]) if result else (text, "")
