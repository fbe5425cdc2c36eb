"""Single-label classification of a text or a pair."""

from collections import Counter
from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.special import log_softmax, softmax

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.corpus.files.examples import Examples
from electra_jax.corpus.files.label_values import NEGATIVE_LABELS, POSITIVE_LABELS, normalize_label
from electra_jax.data.encoding import Texts
from electra_jax.tasks.finetuning.outcomes import ClassOutcomes, count_class_outcomes
from electra_jax.tasks.finetuning.task import Task

# Up to the first count, classes are accepted however few rows each has.
PLAUSIBLE_CLASS_COUNT, MAX_CLASS_COUNT = 200, 10_000
MAX_UNREPORTED_NUMERIC_CLASSES = 3


class ClassificationTask(Task):
    name = "classification"
    problem_type = "single_label_classification"

    @classmethod
    def from_examples(cls, train: Examples) -> Self:
        spellings: dict[str, str] = {}
        for label, _ in Counter(row[0] for row in train.labels).most_common():
            spellings.setdefault(normalize_label(label), label)
        column, count = f"{train.table.path}: column {train.label_columns[0]!r}", len(spellings)
        if count < 2:
            raise UserError(f"{column} holds only one class, {train.labels[0][0]!r}. Add another.")
        if count > min(MAX_CLASS_COUNT, max(PLAUSIBLE_CLASS_COUNT, len(train) / 2)):
            raise UserError(
                f"{column} has {count:,} values in {len(train):,} rows, too many to be classes. "
                "Name the label's column with --label-columns."
            )
        if count > MAX_UNREPORTED_NUMERIC_CLASSES and all(map(str.isdecimal, spellings)):
            log_info(f"{column} holds {count:,} integers, which are read as unordered classes.")
        keys = sorted(spellings, key=lambda k: (0, float(k), k) if k.isdecimal() else (1, 0, k))
        return cls(train.text_columns, tuple(spellings[key] for key in keys), train.label_columns)

    @property
    def is_binary(self) -> bool:
        return len(self.labels) == 2

    @property
    def is_yes_no(self) -> bool:
        keys = list(map(normalize_label, self.label_values or self.labels))
        return self.is_binary and keys[0] in NEGATIVE_LABELS and keys[1] in POSITIVE_LABELS

    @property
    def score_names(self) -> dict[str, str]:
        f1 = {"f1": f"F1 of class {self.labels[1]}"} if self.is_yes_no else {}
        return {"accuracy": "accuracy", **f1, "macro_f1": "macro F1"}

    def rename_labels(self, label_names: str) -> Self:
        pairs = [item.partition("=")[::2] for item in label_names.split(",")]
        names = {normalize_label(value): name.strip() for value, name in pairs}
        keys = list(map(normalize_label, self.labels))
        labels = tuple(names.get(key, label) for key, label in zip(keys, self.labels, strict=True))
        new_keys = list(map(normalize_label, labels))
        # A name that is another class's value would make evaluation files ambiguous.
        is_ambiguous = any(
            new in keys and new != old for new, old in zip(new_keys, keys, strict=True)
        )
        if set(names) - set(keys) or "" in labels or len(set(new_keys)) < len(keys) or is_ambiguous:
            raise UserError(
                f"--label-names {label_names} must give classes distinct new names, as in "
                f"{self.labels[0]}=NAME. The classes are {', '.join(map(repr, self.labels[:20]))}."
            )
        return replace(self, labels=labels, label_values=self.labels)

    def encode_targets(self, examples: Examples) -> np.ndarray:
        spellings = *enumerate(self.labels), *enumerate(self.label_values)
        ids = {normalize_label(label): index for index, label in spellings}
        hint = f"The model's labels are {', '.join(map(repr, self.labels[:20]))}."
        return look_up_labels(examples, ids, hint)[:, 0]

    def compute_losses(
        self, logits: Array, targets: Array, class_weights: Array | None = None
    ) -> Array:
        return compute_softmax_losses(logits, targets, class_weights)

    def compute_example_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        log_probabilities = log_softmax(logits.astype(np.float64), -1)
        return -np.take_along_axis(log_probabilities, targets[:, None], 1)[:, 0]

    def count_outcomes(self, predictions: np.ndarray, targets: np.ndarray) -> ClassOutcomes:
        f1_classes = [1] if self.is_yes_no else None
        return count_class_outcomes(
            self.labels, predictions, targets, np.arange(len(targets)), f1_classes
        )

    def predict_constant(self, train_targets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.full_like(targets, np.bincount(train_targets).argmax())

    def predict_baseline(self, train: Texts, train_targets: np.ndarray, texts: Texts) -> np.ndarray:
        from electra_jax.corpus.lexical_baselines import predict_classes

        return predict_classes(train, train_targets, texts)

    def predict_targets(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(-1)

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits.astype(np.float64), -1)

    def decode_targets(self, targets: np.ndarray) -> list[str]:
        return [self.labels[target] for target in targets]


def compute_softmax_losses(logits: Array, targets: Array, class_weights: Array | None) -> Array:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return losses if class_weights is None else losses * jnp.take(class_weights, targets)


def look_up_labels(examples: Examples, ids: dict[str, int], hint: str) -> np.ndarray:
    """Return the [examples, label columns] ids. An unknown label's error ends with `hint`."""
    row_ids = {row: [ids.get(normalize_label(x), -1) for x in row] for row in set(examples.labels)}
    targets = np.array([row_ids[row] for row in examples.labels], np.int32)
    for row, column in np.argwhere(targets < 0)[:1]:
        raise UserError(
            f"{examples.table.path}, line {examples.lines[row]}: "
            f"the label {examples.labels[row][column]!r} is unknown. {hint}"
        )
    return targets
