"""One update, as a pure function of the train state and a batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from electra_jax.models.params import Params
from electra_jax.training.optimizers import Hyperparameters, OptimizerFactory
from electra_jax.training.parallel import map_over_devices, sum_across_devices

Metrics = dict[str, Array]


class TrainState(NamedTuple):
    params: Params
    opt_state: optax.OptState
    model_state: Params
    """Arrays that get no gradient, such as frozen parameters or batch statistics."""


class StepInputs(NamedTuple):
    """The scalars that the host sends with each batch."""

    hyperparameters: Hyperparameters
    microbatch_count: np.int32
    stop_requested: np.float32
    """Summed over all devices and returned, so that all hosts stop at the same step."""

    @classmethod
    def create(
        cls, values: Hyperparameters, microbatch_count: int, stop: bool = False
    ) -> "StepInputs":
        hyperparameters = {name: np.float32(value) for name, value in values.items()}
        return cls(hyperparameters, np.int32(microbatch_count), np.float32(stop))


@dataclass(frozen=True, eq=False)
class Objective[Batch]:
    """A loss that is a weighted sum of terms, each a mean over the global batch."""

    sum_terms: Callable[[Params, Params, Batch], tuple[Metrics, Any]]
    """Map `(params, model_state, microbatch)` to each term's sum, and auxiliary outputs."""
    count_terms: Callable[[Batch], Metrics]
    """Map a batch to the number of items in each term's sum."""
    coefficients: Mapping[str, float]
    """Terms without a coefficient are only logged."""
    update_state: Callable[[Params, Any], Params] | None = None
    """Map `model_state` and the auxiliary outputs, summed over the batch, to the next state."""

    def compute_loss(self, means: Metrics) -> Any:
        return sum(coefficient * means[name] for name, coefficient in self.coefficients.items())


def initialize_train_state(
    params: Params, model_state: Params, optimizer: optax.GradientTransformation
) -> TrainState:
    shapes = jax.eval_shape(optimizer.init, params)
    return TrainState(
        params, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), model_state
    )


@lru_cache(4)
def compile_train_step(objective: Objective, optimizer: OptimizerFactory) -> Any:
    """Cached, so that the runs of a sweep trace the step once."""
    return map_over_devices(build_train_step(objective, optimizer), donate_first=True)


def build_train_step[Batch](objective: Objective[Batch], optimizer: OptimizerFactory) -> Callable:
    """Return the step for one device, whose batch has the shape [microbatches, rows, ...]."""

    def train_step(
        state: TrainState, batch: Batch, inputs: StepInputs
    ) -> tuple[TrainState, Metrics]:
        grads, (means, aux) = compute_gradients(objective, state, batch, inputs.microbatch_count)
        loss, norm = objective.compute_loss(means), optax.tree.norm(grads)

        def apply_update(state: TrainState) -> TrainState:
            params, opt_state, model_state = state
            with jax.named_scope("optimizer"):
                updates, opt_state = optimizer(inputs.hyperparameters).update(
                    grads, opt_state, params
                )
                params = optax.apply_updates(params, updates)
            update_state = objective.update_state or (lambda state, _: state)
            return TrainState(params, opt_state, update_state(model_state, aux))

        is_finite = jnp.isfinite(loss) & jnp.isfinite(norm)
        stop = sum_across_devices(jnp.asarray(inputs.stop_requested))
        metrics = {**means, "loss": loss, "gradient_norm": norm, "stop": stop}
        return jax.lax.cond(is_finite, apply_update, lambda state: state, state), metrics

    return train_step


def compute_gradients[Batch](
    objective: Objective[Batch], state: TrainState, batch: Batch, microbatch_count: Any
) -> tuple[Params, tuple[Metrics, Any]]:
    """Return the global gradients, with each term's mean and the auxiliary outputs."""
    counts = sum_across_devices(objective.count_terms(batch))

    def compute_loss(params: Params, microbatch: Batch) -> tuple[Array, Any]:
        sums, aux = objective.sum_terms(params, state.model_state, microbatch)
        means = {name: sums[name] / jnp.maximum(counts[name], 1) for name in sums}
        return objective.compute_loss(means), (means, aux)

    @jax.jit
    def run_microbatch(index: Array) -> Any:
        microbatch = jax.tree.map(lambda x: x[index], batch)
        return jax.grad(compute_loss, has_aux=True)(state.params, microbatch)

    if len(jax.tree.leaves(batch)[0]) == 1:
        return sum_across_devices(run_microbatch(0))
    # The trip count is traced, so batches that fill more rows or fewer trigger no recompilation.
    zeros = optax.tree.zeros_like(jax.eval_shape(run_microbatch, microbatch_count))
    totals = jax.lax.fori_loop(
        0, microbatch_count, lambda index, sums: optax.tree.add(sums, run_microbatch(index)), zeros
    )
    return sum_across_devices(totals)
