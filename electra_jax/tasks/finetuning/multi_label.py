"""Multi-label classification: an independent yes/no decision for each label."""

from collections import Counter
from itertools import chain, compress
from typing import Self

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy import sparse
from scipy.special import expit, log_expit

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import Examples
from electra_jax.corpus.files.label_values import NEGATIVE_LABELS, POSITIVE_LABELS, normalize_label
from electra_jax.data.encoding import Texts
from electra_jax.tasks.finetuning.classification import MAX_CLASS_COUNT, look_up_labels
from electra_jax.tasks.finetuning.outcomes import ClassOutcomes
from electra_jax.tasks.finetuning.task import Task


class MultiLabelTask(Task):
    name = "multi-label"
    problem_type = "multi_label_classification"

    @classmethod
    def from_examples(cls, train: Examples) -> Self:
        if not train.has_label_lists:
            return cls(train.text_columns, train.label_columns, train.label_columns)
        spellings: dict[str, str] = {}
        for label, _ in Counter(chain.from_iterable(train.labels)).most_common():
            spellings.setdefault(normalize_label(label), label)
        if not 2 <= len(spellings) <= MAX_CLASS_COUNT:
            raise UserError(
                f"{train.table.path}: column {train.label_columns[0]!r} has {len(spellings):,} "
                f"label(s). Multi-label data needs from 2 to {MAX_CLASS_COUNT:,}."
            )
        return cls(
            train.text_columns,
            tuple(map(spellings.__getitem__, sorted(spellings))),
            train.label_columns,
        )

    @property
    def score_names(self) -> dict[str, str]:
        return {"macro_f1": "macro F1", "accuracy": "accuracy over all labels"}

    def encode_targets(self, examples: Examples) -> np.ndarray:
        ids = {normalize_label(label): index for index, label in enumerate(self.labels)}
        targets = np.zeros((len(examples), len(self.labels)), np.int32)
        if not examples.has_label_lists:
            values = dict.fromkeys(NEGATIVE_LABELS, 0) | dict.fromkeys(POSITIVE_LABELS, 1)
            columns = look_up_labels(examples, values, "Columns of multi-label data hold 0 or 1.")
            keys = list(map(normalize_label, examples.label_columns))
            is_permuted = sorted(keys) == sorted(ids)
            return columns[:, list(map(keys.index, ids))] if is_permuted else columns
        for row, (labels, line) in enumerate(zip(examples.labels, examples.lines, strict=True)):
            for label in labels:
                if (index := ids.get(normalize_label(label))) is None:
                    raise UserError(
                        f"{examples.table.path}, line {line}: the label {label!r} is unknown. "
                        f"The model's labels are {', '.join(map(repr, self.labels[:20]))}."
                    )
                targets[row, index] = 1
        return targets

    def get_target_matrix(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def compute_class_weights(self, targets: np.ndarray, exponent: float) -> np.ndarray:
        """Return the [2, labels] weights of negative and positive decisions."""
        frequencies = (targets.sum(0) + 1) / (len(targets) + 2)
        frequencies = np.stack([1 - frequencies, frequencies])
        weights = frequencies**-exponent
        return (weights / (weights * frequencies).sum(0)).astype(np.float32)

    def compute_losses(
        self, logits: Array, targets: Array, class_weights: Array | None = None
    ) -> Array:
        losses = optax.sigmoid_binary_cross_entropy(logits, targets)
        if class_weights is not None:
            losses *= jnp.where(targets, class_weights[1], class_weights[0])
        return losses.mean(-1)

    def compute_example_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -log_expit(np.where(targets, logits, -logits).astype(np.float64)).mean(-1)

    def count_outcomes(self, predictions: np.ndarray, targets: np.ndarray) -> ClassOutcomes:
        hits, predicted, actual = map(
            sparse.csr_array, (predictions * targets, predictions, targets)
        )
        counts = (predictions == targets).sum(1), np.full(len(targets), len(self.labels))
        return ClassOutcomes(
            self.labels, hits, predicted, actual, *counts, averages_absent_classes=True
        )

    def predict_constant(self, train_targets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.zeros_like(targets) + (train_targets.mean(0) > 0.5)

    def predict_baseline(self, train: Texts, train_targets: np.ndarray, texts: Texts) -> np.ndarray:
        from electra_jax.corpus.lexical_baselines import predict_classes

        return predict_classes(train, train_targets, texts)

    def predict_targets(self, logits: np.ndarray) -> np.ndarray:
        return (logits >= 0).astype(np.int32)

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits.astype(np.float64))

    def decode_targets(self, targets: np.ndarray) -> list[list[str]]:
        return [list(compress(self.labels, row)) for row in targets]

    def build_prediction_rows(self, logits: np.ndarray, texts: Texts) -> list[list]:
        rows = super().build_prediction_rows(logits, texts)
        return [["|".join(labels), *probabilities] for labels, *probabilities in rows]
