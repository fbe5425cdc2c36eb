"""The interface between `finetune` or `predict` and a kind of model: a transformer or ULMFiT."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jax import Array

from electra_jax.common.logging import log_info, log_warning
from electra_jax.common.storage import StoragePath
from electra_jax.data.encoding import Texts
from electra_jax.data.example_batches import LabeledBatch
from electra_jax.data.packing import TokenSequences
from electra_jax.hub.source import ModelSource
from electra_jax.models.params import Params
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.finetune import CLASS_WEIGHT_EXPONENTS, RECIPE_VERSION, FinetuneSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.scoring import SequenceScorer
from electra_jax.tasks.finetuning.splits import DataSplits
from electra_jax.tasks.finetuning.task import Task
from electra_jax.training import parallel
from electra_jax.training.step import Metrics, Objective

CLASS_WEIGHTS = "class_weights"


@dataclass(frozen=True)
class FinetuningResult:
    logits: dict[str, np.ndarray]
    """For the valid and test splits."""
    write_model: Callable[[Path], None]
    recipe: dict[str, Any]
    history: dict[str, Any]


class Finetuner(ABC):
    output_names: ClassVar[tuple[str, ...]] = ()
    """Subdirectories that it adds to the run directory."""
    max_unknown_fraction: ClassVar[float]
    """A larger fraction of unknown tokens causes a warning."""
    sequences: dict[str, TokenSequences]
    scorer: SequenceScorer

    def __init__(
        self,
        source: ModelSource,
        data: DataSplits,
        settings: FinetuneSettings,
        runtime: Runtime,
        recipe_version: int = RECIPE_VERSION,
    ) -> None:
        self.recipe_version = recipe_version
        self.source, self.data, self.settings, self.runtime = source, data, settings, runtime

    @staticmethod
    @abstractmethod
    def check_settings(
        source: ModelSource, settings: FinetuneSettings, task: Task | None = None
    ) -> None:
        """Raise `UserError` if `settings` or `task` do not suit `source`."""

    @staticmethod
    @abstractmethod
    def list_unused_flags(settings: FinetuneSettings) -> dict[str, str]:
        """Map each field of `settings` or `Runtime` that has no effect to the reason."""

    @staticmethod
    @abstractmethod
    def load(
        source: ModelSource, task: Task, compute: ComputeConfig
    ) -> Callable[[Texts], np.ndarray]:
        """Return the function from texts to logits of a finetuned model."""

    @abstractmethod
    def fit(self, directory: StoragePath) -> FinetuningResult:
        """Train, or resume from the checkpoints in `directory`."""

    def prepare_restart(self, directory: StoragePath) -> bool:
        """Reset `directory` so that `fit` tries another recipe. Return False if it has none."""
        return False

    def get_selection_score(self, select_by: str | None) -> str | None:
        """Return the recipe's validation metric, or the task's own if that does not apply."""
        task = self.data.task
        if not select_by or "valid" not in self.sequences:
            return None
        keeps_metric = self.recipe_version == 1 or (select_by == "f1" and task.name != "regression")
        return select_by if keeps_metric else task.primary_score

    def build_loss_state(self, class_weights: str) -> Params:
        """Return the `model_state` entry that weights the loss, if there is one."""
        task, exponent = self.data.task, CLASS_WEIGHT_EXPONENTS[class_weights]
        if not exponent and task.name != "regression":
            return {}
        return {
            CLASS_WEIGHTS: task.compute_class_weights(self.data.splits["train"].targets, exponent)
        }

    def validate(self, replicated: Params) -> dict[str, float]:
        logits = self.scorer(replicated, self.sequences["valid"])
        return self.data.task.compute_scores(logits, self.data.splits["valid"].targets)

    def score_splits(self, params: Params, names: Iterable[str]) -> dict[str, np.ndarray]:
        replicated = parallel.replicate(params)
        return {name: self.scorer(replicated, self.sequences[name]) for name in names}

    def report_coverage(self, train: TokenSequences, unknown_id: int, max_length: int) -> dict:
        """Return the fractions of unknown tokens and of truncated examples, and log large ones."""
        unknown = float((train.input_ids == unknown_id).mean())
        truncated = (
            0.0 if self.data.task.is_token_level else float((train.lengths >= max_length).mean())
        )
        if unknown > self.max_unknown_fraction:
            log_warning(f"{unknown:.0%} of the tokens are unknown. MODEL may not suit the text.")
        if truncated >= 0.01:
            log_info(f"{truncated:.0%} of the examples are truncated at --max-length {max_length}.")
        return {"unknown_token_share": unknown, "truncated_share": truncated}


def build_task_objective(
    task: Task,
    forward: Callable[[Params, Params, LabeledBatch[Array]], tuple[Array, Any]],
    update_state: Callable[[Params, Any], Params] | None = None,
) -> Objective[LabeledBatch[Array]]:
    """`forward` maps `(params, model_state, microbatch)` to logits and auxiliary outputs."""

    def sum_terms(params: Params, state: Params, batch: LabeledBatch[Array]) -> tuple[Metrics, Any]:
        logits, aux = forward(params, state, batch)
        losses = task.compute_losses(logits, batch.targets, state.get(CLASS_WEIGHTS))
        return {"cross_entropy": losses.sum(where=batch.has_target)}, aux

    def count_terms(batch: LabeledBatch[Array]) -> Metrics:
        return {"cross_entropy": batch.has_target.sum()}

    return Objective(sum_terms, count_terms, {"cross_entropy": 1.0}, update_state)
