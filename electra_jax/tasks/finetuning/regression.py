"""Regression: a numeric score for a text or a pair."""

from typing import Self

import numpy as np
from jax import Array

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import Examples
from electra_jax.data.encoding import Texts
from electra_jax.tasks.finetuning.outcomes import ValueOutcomes
from electra_jax.tasks.finetuning.task import Task

STRATUM_COUNT = 4


class RegressionTask(Task):
    """A model that transformers saved may have several outputs. Only `predict` supports those."""

    name = "regression"
    problem_type = "regression"
    baseline_name = "character n-gram ridge regression"

    @classmethod
    def from_examples(cls, train: Examples) -> Self:
        if len(set(train.labels)) < 2:
            raise UserError(
                f"{train.table.path}: column {train.label_columns[0]!r} holds only one value, "
                f"{train.labels[0][0]}. Regression needs at least two."
            )
        return cls(train.text_columns, train.label_columns, train.label_columns)

    @property
    def score_names(self) -> dict[str, str]:
        return {"spearman": "Spearman", "pearson": "Pearson", "mse": "mean squared error"}

    def encode_targets(self, examples: Examples) -> np.ndarray:
        if len(self.labels) > 1:
            raise UserError(f"The model has {len(self.labels)} outputs. Only one can be scored.")
        return np.array([float(value) for (value,) in examples.labels])

    def get_strata(self, targets: np.ndarray) -> np.ndarray:
        return np.searchsorted(
            np.quantile(targets, np.arange(1, STRATUM_COUNT) / STRATUM_COUNT), targets
        )

    def get_loss_targets(self, targets: np.ndarray) -> np.ndarray:
        return targets.astype(np.float32)

    def get_target_matrix(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, None]

    def compute_class_weights(self, targets: np.ndarray, exponent: float) -> np.ndarray:
        """Return the inverse variance, which makes the loss independent of the scores' unit."""
        return np.float32([1 / targets.var()])

    def compute_losses(
        self, logits: Array, targets: Array, class_weights: Array | None = None
    ) -> Array:
        losses = (logits[..., 0] - targets) ** 2
        return losses if class_weights is None else losses * class_weights[0]

    def compute_example_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.square(self.predict_targets(logits) - targets)

    def count_outcomes(self, predictions: np.ndarray, targets: np.ndarray) -> ValueOutcomes:
        return ValueOutcomes(predictions, targets)

    def predict_constant(self, train_targets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.full_like(targets, train_targets.mean())

    def predict_baseline(self, train: Texts, train_targets: np.ndarray, texts: Texts) -> np.ndarray:
        from electra_jax.corpus.lexical_baselines import predict_values

        return predict_values(train, train_targets, texts)

    def predict_targets(self, logits: np.ndarray) -> np.ndarray:
        return (logits if self.labels[1:] else logits[:, 0]).astype(np.float64)

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        raise UserError("A regression model has no probabilities. Use `predict`.")

    def decode_targets(self, targets: np.ndarray) -> list[float]:
        return targets.tolist()

    @property
    def prediction_columns(self) -> list[str]:
        return (
            [f"prediction_{label}" for label in self.labels] if self.labels[1:] else ["prediction"]
        )

    def build_prediction_rows(self, logits: np.ndarray, texts: Texts) -> list[list]:
        return logits.tolist()
