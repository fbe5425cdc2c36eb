"""fastai's optimizer: stages of one cycle each, and Adam with a rate for each parameter group."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
import optax

from electra_jax.settings.ulmfit import Stage
from electra_jax.training.optimizers import Hyperparameters, OptimizerFactory, compute_clip_factor

# fastai's `fit_one_cycle`, `TextLearner` and `Adam`.
WARMUP_FRACTION, INITIAL_RATE_FACTOR, FINAL_RATE_FACTOR = 0.25, 1 / 25, 1e-5
BASE_MOMENTUM, MOMENTUM_AT_PEAK, BETA2, EPSILON = 0.8, 0.7, 0.99, 1e-5


class OneCycleSchedule:
    """Divides `steps` among `stages`, in proportion to their epochs."""

    def __init__(self, stages: Sequence[Stage], steps: int, rate: float, group_count: int) -> None:
        epoch_bounds = [0, *accumulate(stage.epochs for stage in stages)]
        self._bounds = [round(steps * epoch / epoch_bounds[-1]) for epoch in epoch_bounds]
        self._stages, self._rate, self._group_count = stages, rate, group_count

    def __call__(self, step: int) -> dict[str, float]:
        index = min(bisect_right(self._bounds, step), len(self._stages)) - 1
        stage, (start, end) = self._stages[index], self._bounds[index : index + 2]
        progress = (step - start) / max(1, end - start)
        if progress < WARMUP_FRACTION:
            phase, min_factor = progress / WARMUP_FRACTION, INITIAL_RATE_FACTOR
        else:
            phase, min_factor = (1 - progress) / (1 - WARMUP_FRACTION), FINAL_RATE_FACTOR
        cosine = (1 - math.cos(math.pi * phase)) / 2
        return {
            "rate": self._rate * stage.peak * (min_factor + (1 - min_factor) * cosine),
            "momentum": BASE_MOMENTUM + (MOMENTUM_AT_PEAK - BASE_MOMENTUM) * cosine,
            "unfrozen": min(stage.unfrozen or self._group_count, self._group_count),
        }


@cache
def build_grouped_adam(
    layer_count: int,
    embedding_group: int,
    layer_decay: float,
    weight_decay: float,
    max_norm: float | None,
) -> OptimizerFactory:
    """Group 0 is the head, and each layer from the top down is the next. See `OneCycleSchedule`.

    A frozen parameter gets no update or decay, and its bias correction starts when it is unfrozen.
    """

    def get_group(name: str) -> int:
        if name.startswith("encoder.layers."):
            return layer_count - int(name.split(".")[2])
        return embedding_group if name.startswith("encoder.") else 0

    def initialize_state(params: Any) -> dict[str, Any]:
        zeros = optax.tree.zeros_like(params)
        return {"age": {name: jnp.zeros(()) for name in params}, "mu": zeros, "nu": zeros}

    def build_optimizer(hyperparameters: Hyperparameters) -> optax.GradientTransformation:
        beta1, unfrozen_count = hyperparameters["momentum"], hyperparameters["unfrozen"]

        def compute_updates(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            mask = {name: 1.0 * (get_group(name) < unfrozen_count) for name in params}
            squared_norm = sum(mask[name] * jnp.square(grad).sum() for name, grad in grads.items())
            clip_factor = compute_clip_factor(jnp.sqrt(squared_norm), max_norm)
            grads = {name: mask[name] * clip_factor * grad for name, grad in grads.items()}
            update_counts = optax.tree.add(state["age"], mask)
            mu = optax.tree.update_moment(grads, state["mu"], beta1, 1)
            nu = optax.tree.update_moment(grads, state["nu"], BETA2, 2)
            updates = {}
            for name, param in params.items():
                count = jnp.maximum(update_counts[name], 1)
                denominator = jnp.sqrt(nu[name] / (1 - BETA2**count)) + EPSILON
                decay = weight_decay * param if param.ndim > 1 else 0
                rate = mask[name] * hyperparameters["rate"] * layer_decay ** get_group(name)
                updates[name] = -rate * (mu[name] / (1 - beta1**count) / denominator + decay)
            return updates, {"age": update_counts, "mu": mu, "nu": nu}

        return optax.GradientTransformation(initialize_state, compute_updates)

    return build_optimizer
