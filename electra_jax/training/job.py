"""The training loop's input and result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from electra_jax.data.packing import HostBatch
from electra_jax.models.params import Params
from electra_jax.training.history import History
from electra_jax.training.optimizers import OptimizerFactory
from electra_jax.training.parallel import BatchSharding
from electra_jax.training.step import Objective


@dataclass(frozen=True, kw_only=True)
class TrainingJob[Batch]:
    title: str
    params: Params
    model_state: Params = field(default_factory=dict)
    objective: Objective
    optimizer: OptimizerFactory
    get_hyperparameters: Callable[[int], dict[str, float]]
    steps: int
    sharding: BatchSharding
    get_batch: Callable[[int, np.ndarray], HostBatch[Batch]]
    """A pure function of the step and the row indices."""
    evaluate: Callable[[Params], dict[str, float]] | None = None
    """Takes the replicated `params` and `model_state`, in one dictionary."""
    evaluate_every: int
    select_by: str | None = None
    """Keep the step that maximizes this metric, then minimizes `loss`. None keeps the last."""
    select_margin: float = 0
    """Prefer a later step whose `select_by` is less than this below the maximum."""
    patience: int | None = None
    checkpoint_at_end: bool = False
    flops_per_token: float = 0


class TrainingResult(NamedTuple):
    params: Params
    """Includes the `model_state`."""
    history: History
