"""Tagging: a tag for each word, as in named entity recognition and part-of-speech tagging."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Self

import numpy as np
from jax import Array
from scipy.special import log_softmax, softmax

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_warning
from electra_jax.corpus.files.examples import Examples
from electra_jax.data.encoding import Texts
from electra_jax.tasks.finetuning.classification import compute_softmax_losses
from electra_jax.tasks.finetuning.outcomes import ClassOutcomes, count_class_outcomes, count_pairs
from electra_jax.tasks.finetuning.task import Task

SPAN_TAG = re.compile(r"O|[BI]|[BIESLU][-_].+")
MAX_TAG_COUNT = 2000


class TaggingTask(Task):
    """Targets and predictions hold the tags' names, so a tag that the model lacks is an error."""

    name = "tagging"
    problem_type = None
    is_token_level = True
    baseline_name = "CRF"

    @classmethod
    def from_examples(cls, train: Examples) -> Self:
        tags = sorted(set(chain.from_iterable(train.labels)), key=lambda tag: (tag != "O", tag))
        if not 2 <= len(tags) <= MAX_TAG_COUNT:
            raise UserError(
                f"{train.table.path}: column {train.label_columns[0]!r} has {len(tags):,} tag(s), "
                f"and tagging needs from 2 to {MAX_TAG_COUNT:,}. See --label-columns."
            )
        return cls(train.text_columns, tuple(tags), train.label_columns)

    @property
    def has_entities(self) -> bool:
        return all(map(SPAN_TAG.fullmatch, self.labels))

    @property
    def score_names(self) -> dict[str, str]:
        if self.has_entities:
            return {"f1": "entity-level F1", "accuracy": "word accuracy"}
        return {"accuracy": "word accuracy", "macro_f1": "macro F1 over tags"}

    def encode_targets(self, examples: Examples) -> np.ndarray:
        spellings = {label.casefold(): label for label in self.labels} | {x: x for x in self.labels}
        rows = [
            [spellings.get(tag) or spellings.get(tag.casefold(), tag) for tag in tags]
            for tags in examples.labels
        ]
        counts = Counter(chain.from_iterable(rows))
        if unknown := sorted(counts.keys() - spellings.keys()):
            lines = zip(examples.lines, rows, strict=True)
            line = next(line for line, tags in lines if not set(unknown).isdisjoint(tags))
            unknown_count = sum(map(counts.__getitem__, unknown))
            message = (
                f"{examples.table.path}: {unknown_count:,} word(s), from line {line} on, have a "
                f"tag that the model lacks ({', '.join(map(repr, unknown[:10]))})."
            )
            if 2 * unknown_count > counts.total():
                raise UserError(f"{message} Its tags are {', '.join(self.labels[:20])}.")
            log_warning(f"{message} They count as errors.")
        return to_object_array(map(np.array, rows))

    def get_strata(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets))

    def flatten(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate(list(values))

    def get_loss_targets(self, targets: np.ndarray) -> np.ndarray:
        """A tag that the model lacks is -1."""
        ids = {label: index for index, label in enumerate(self.labels)}
        return np.array([ids.get(tag, -1) for tag in self.flatten(targets).tolist()], np.int32)

    def compute_losses(
        self, logits: Array, targets: Array, class_weights: Array | None = None
    ) -> Array:
        return compute_softmax_losses(logits, targets, class_weights)

    def compute_example_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each text's summed loss, divided by the mean number of words in a text."""
        ids = self.get_loss_targets(targets)
        losses = -np.take_along_axis(log_softmax(self.flatten(logits), -1), ids[:, None], 1)[:, 0]
        return np.bincount(_get_example_ids(targets), losses * (ids >= 0)) * len(targets) / len(ids)

    def count_outcomes(self, predictions: np.ndarray, targets: np.ndarray) -> ClassOutcomes:
        both = np.stack([self.flatten(predictions), self.flatten(targets)])
        tags, ids = np.unique(both, return_inverse=True)
        outcomes = count_class_outcomes(tags.tolist(), ids[0], ids[1], _get_example_ids(targets))
        if not self.has_entities:
            return outcomes
        predicted, actual = (
            {(index, *entity) for index, tags in enumerate(rows) for entity in find_entities(tags)}
            for rows in (predictions, targets)
        )
        types = sorted({entity[1] for entity in predicted | actual})
        hits, predicted_counts, actual_counts = (
            count_pairs(
                np.array([entity[0] for entity in entities], int),
                np.array([types.index(entity[1]) for entity in entities], int),
                (len(targets), len(types)),
            )
            for entities in (predicted & actual, predicted, actual)
        )
        outcomes = replace(outcomes, classes=types, f1_classes=list(range(len(types))))
        return replace(
            outcomes, true_positives=hits, predicted=predicted_counts, actual=actual_counts
        )

    def predict_constant(self, train_targets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        ((tag, _),) = Counter(self.flatten(train_targets).tolist()).most_common(1)
        return to_object_array(np.full(len(tags), tag) for tags in targets)

    def predict_baseline(self, train: Texts, train_targets: np.ndarray, texts: Texts) -> np.ndarray:
        from electra_jax.corpus.lexical_baselines import predict_tags

        return to_object_array(
            map(np.array, predict_tags(train, self.decode_targets(train_targets), texts))
        )

    def predict_targets(self, logits: np.ndarray) -> np.ndarray:
        tags = np.array(self.labels)
        return to_object_array(tags[words.argmax(-1)] for words in logits)

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return to_object_array(softmax(words.astype(np.float64), -1) for words in logits)

    def decode_targets(self, targets: np.ndarray) -> list[list[str]]:
        return [tags.tolist() for tags in targets]

    @property
    def prediction_columns(self) -> list[str]:
        return ["words", "prediction", "probability"]

    def build_prediction_rows(self, logits: np.ndarray, texts: Texts) -> list[list]:
        columns = texts, self.predict_targets(logits), self.compute_probabilities(logits)
        rows = zip(*columns, strict=True)
        return [[list(words), tags.tolist(), p.max(-1).tolist()] for words, tags, p in rows]


def find_entities(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """Return each entity's type, start and stop, by conlleval's rules, which are seqeval's default.

    An I or E tag that does not continue an entity of its type starts a new one.
    """
    entities: list[tuple[str, int, int]] = []
    previous = "O"
    for index, tag in enumerate(map(str, tags)):
        if previous[0] in "BI" and tag[0] in "IEL" and tag[2:] == previous[2:]:
            entities[-1] = *entities[-1][:2], index + 1
        elif tag != "O":
            entities.append((tag[2:], index, index + 1))
        previous = tag
    return entities


def to_object_array(items: Iterable[np.ndarray]) -> np.ndarray:
    return np.fromiter(items, object)


def _get_example_ids(targets: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(targets)), list(map(len, targets)))
