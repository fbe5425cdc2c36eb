"""The interface of a finetuning task: its targets, loss, metrics and outputs.

Targets, logits and predictions are arrays with one item for each example. In a token-level task,
they are object arrays, whose items are arrays with one item for each word.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array
from jaxtyping import Float

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import Examples
from electra_jax.corpus.files.task_types import TaskType
from electra_jax.data.encoding import Texts
from electra_jax.tasks.finetuning.outcomes import Outcomes


@dataclass(frozen=True)
class Task(ABC):
    text_columns: tuple[str, ...]
    labels: tuple[str, ...]
    """The name of each model output."""
    label_columns: tuple[str, ...] = ()
    label_values: tuple[str, ...] = ()
    """The data's value for each of `labels`, if --label-names renamed them."""

    name: ClassVar[TaskType]
    problem_type: ClassVar[str | None]
    """The value in transformers' config.json."""
    is_token_level: ClassVar[bool] = False
    baseline_name: ClassVar[str] = "character n-gram SVM"

    @property
    def is_binary(self) -> bool:
        """Whether the outputs are two mutually exclusive classes."""
        return False

    @property
    def pipeline_tag(self) -> str:
        return "token-classification" if self.is_token_level else "text-classification"

    @property
    def hf_config(self) -> dict[str, Any]:
        return {
            "id2label": dict(enumerate(self.labels)),
            "label2id": {label: index for index, label in enumerate(self.labels)},
            "problem_type": self.problem_type,
        }

    # Targets

    @classmethod
    @abstractmethod
    def from_examples(cls, train: Examples) -> Self: ...

    def rename_labels(self, label_names: str) -> Self:
        raise UserError(f"--label-names applies to classification, not to {self.name}.")

    @abstractmethod
    def encode_targets(self, examples: Examples) -> np.ndarray:
        """Return the targets, or raise `UserError` with the line of an invalid one."""

    def get_strata(self, targets: np.ndarray) -> np.ndarray:
        """Return a value for each example. Splits and batches keep the values' proportions."""
        return targets

    def flatten(self, values: np.ndarray) -> np.ndarray:
        """Return targets, logits or predictions with one item for each model output."""
        return values

    def get_loss_targets(self, targets: np.ndarray) -> np.ndarray:
        """Return the flattened targets that `compute_losses` takes."""
        return targets

    def get_target_matrix(self, targets: np.ndarray) -> Float[np.ndarray, "outputs labels"]:
        """Return the flattened targets in the form of `compute_probabilities`."""
        return self.get_loss_targets(targets)[:, None] == np.arange(len(self.labels))

    # Loss

    def compute_class_weights(self, targets: np.ndarray, exponent: float) -> np.ndarray:
        """Return each class's inverse frequency to the power `exponent`, with a mean loss of 1."""
        counts = np.bincount(self.get_loss_targets(targets), minlength=len(self.labels))
        weights = np.maximum(counts, 1) ** -exponent
        return (weights * counts.sum() / (weights @ counts)).astype(np.float32)

    @abstractmethod
    def compute_losses(
        self, logits: Array, targets: Array, class_weights: Array | None = None
    ) -> Float[Array, "*outputs"]: ...

    # Metrics

    @property
    @abstractmethod
    def score_names(self) -> dict[str, str]:
        """The description of each reported score. The first is the one that selects and ranks."""

    @property
    def primary_score(self) -> str:
        return next(iter(self.score_names))

    @abstractmethod
    def compute_example_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def count_outcomes(self, predictions: np.ndarray, targets: np.ndarray) -> Outcomes: ...

    def score_predictions(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        scores = self.count_outcomes(predictions, targets).compute_scores(
            np.ones((1, len(targets)))
        )
        return {name: float(values[0]) for name, values in scores.items()}

    def compute_scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        loss = float(self.compute_example_losses(logits, targets).mean())
        return self.score_predictions(self.predict_targets(logits), targets) | {"loss": loss}

    @abstractmethod
    def predict_constant(self, train_targets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the best constant prediction for `train_targets`, in the shape of `targets`."""

    @abstractmethod
    def predict_baseline(self, train: Texts, train_targets: np.ndarray, texts: Texts) -> np.ndarray:
        """Fit the lexical baseline, and return its predictions for `texts`."""

    # Outputs

    @abstractmethod
    def predict_targets(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decode_targets(self, targets: np.ndarray) -> list:
        """Return each target or prediction as plain values: labels, lists of them, or numbers."""

    @property
    def prediction_columns(self) -> list[str]:
        return ["prediction", *(f"p_{label}" for label in self.labels)]

    def build_prediction_rows(self, logits: np.ndarray, texts: Texts) -> list[list]:
        """Return the values of `prediction_columns` for each example."""
        labels = self.decode_targets(self.predict_targets(logits))
        rows = zip(labels, self.compute_probabilities(logits).tolist(), strict=True)
        return [[label, *probabilities] for label, probabilities in rows]
