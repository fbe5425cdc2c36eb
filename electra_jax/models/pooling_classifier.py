"""ULMFiT's classifier, on packed rows: an AWD-LSTM, concat pooling and two BatchNorm layers."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from electra_jax.data.example_batches import ExampleBatch, LabeledBatch
from electra_jax.models.awd_lstm import AwdLstm, TrainingInputs
from electra_jax.models.layers import gather_positions
from electra_jax.models.params import Params, declare_param, ones, uniform, zeros
from electra_jax.ops.dropout import apply_dropout, derive_dropout_keys
from electra_jax.ops.matmul import linear
from electra_jax.settings.ulmfit import DropoutRates, LstmConfig

# fastai's head, with PyTorch's BatchNorm.
HEAD_SIZE, NORM_MOMENTUM, NORM_EPSILON = 50, 0.1, 1e-5
# Without this limit, a unit that was constant on a few training rows would have no bound.
MAX_Z_SCORE = 8


class BatchNormDense(nnx.Module):
    """BatchNorm, dropout, and a dense layer with no bias."""

    def __init__(self, in_size: int, out_size: int, dropout_rate: float) -> None:
        self.scale, self.shift = declare_param(ones, in_size), declare_param(zeros, in_size)
        self.weight = declare_param(uniform(1 / math.sqrt(in_size)), out_size, in_size)
        self.dropout_rate = dropout_rate

    def __call__(self, x: Array, mean: Array, variance: Array, rng_keys: Array | None) -> Array:
        x = (x - mean) * jax.lax.rsqrt(variance + NORM_EPSILON) * self.scale[...] + self.shift[...]
        return linear(apply_dropout(x, rng_keys, self.dropout_rate), self.weight[...])


class PoolingClassifier(nnx.Module):
    """Each head layer has batch statistics: decaying sums of 1, the mean and the variance.

    Dividing by the first removes the bias towards initial values that PyTorch has in a short run.
    """

    def __init__(
        self,
        config: LstmConfig,
        output_size: int,
        rates: DropoutRates,
        dtype: DTypeLike = jnp.float32,
    ) -> None:
        self.encoder = AwdLstm(config, rates, dtype)
        self.hidden = BatchNormDense(3 * config.embedding_size, HEAD_SIZE, rates.output)
        self.output = BatchNormDense(HEAD_SIZE, output_size, rates.head)

    def initialize_batch_stats(self) -> Params:
        sizes = {"hidden": 3 * self.encoder.config.embedding_size, "output": HEAD_SIZE}
        return {f"{name}.statistics": np.zeros((3, n), np.float32) for name, n in sizes.items()}

    def __call__(
        self, batch: ExampleBatch[Array], batch_stats: Params
    ) -> Float[Array, "rows slots outputs"]:
        def run_layer(name: str, x: Array) -> Array:
            sums = batch_stats[f"{name}.statistics"]
            mean, variance = sums[1:] / sums[0]
            limit = MAX_Z_SCORE * jnp.sqrt(variance + NORM_EPSILON)
            return getattr(self, name)(x.clip(mean - limit, mean + limit), mean, variance, None)

        return run_layer("output", jax.nn.relu(run_layer("hidden", self._pool(batch, None))))

    def compute_training_logits(
        self, batch: LabeledBatch[Array], sum_across_devices: Callable[[Array], Array]
    ) -> tuple[Float[Array, "rows slots outputs"], Params]:
        """Return the logits, and this device's contribution to the batch statistics."""
        examples, (step_keys, first_trainable_layers) = batch.examples, batch.step_values
        example_keys = gather_positions(examples.inputs.rng_keys, examples.starts)
        token_keys = gather_positions(example_keys, examples.inputs.segment_ids - 1)
        training = TrainingInputs(step_keys[:1], token_keys.T, first_trainable_layers[0])
        mask = examples.is_present[..., None]
        local_count, batch_stats = mask.sum(), {}
        count = jnp.maximum(sum_across_devices(local_count), 1)

        def run_layer(name: str, x: Array) -> Array:
            mean = sum_across_devices(x.sum((0, 1), where=mask)) / count
            variance = sum_across_devices(jnp.square(x - mean).sum((0, 1), where=mask)) / count
            moments = jnp.stack([mean * 0 + 1, mean, variance])
            batch_stats[f"{name}.statistics"] = local_count * moments
            return getattr(self, name)(x, mean, variance, derive_dropout_keys(example_keys, name))

        hidden = jax.nn.relu(run_layer("hidden", self._pool(examples, training)))
        return run_layer("output", hidden), batch_stats

    def _pool(self, batch: ExampleBatch[Array], training: TrainingInputs | None) -> Array:
        """Concatenate each example's last output with the maximum and the mean of its outputs."""
        inputs, is_present = batch.inputs, batch.is_present
        x, _ = self.encoder(inputs.input_ids.T, inputs.position_ids.T > 0, training=training)
        slot_count = is_present.size
        slots = jnp.arange(0, slot_count, is_present.shape[1])[:, None] + inputs.segment_ids - 1
        slots = jnp.where(inputs.segment_ids > 0, slots, slot_count).T.ravel()
        flat, shape = x.reshape(-1, x.shape[-1]), (*is_present.shape, -1)
        lengths = batch.ends - batch.starts + 1
        pooled = [
            x[batch.ends, jnp.arange(len(is_present))[:, None]],
            jax.ops.segment_max(flat, slots, slot_count).reshape(shape),
            jax.ops.segment_sum(flat, slots, slot_count).reshape(shape) / lengths[..., None],
        ]
        return jnp.where(is_present[..., None], jnp.concatenate(pooled, axis=-1), 0)


def update_batch_stats(running: Params, current: Params) -> Params:
    return running | {name: (1 - NORM_MOMENTUM) * running[name] + current[name] for name in current}


def rescale_output(params: Params, offset: float, factor: float) -> Params:
    """Return `params` with the single output y replaced by `offset + factor * y`.

    The output layer has no bias, so the shift of its BatchNorm carries `offset`.
    """
    weight = factor * params["output.weight"]
    shift = params["output.shift"] + offset * weight[0] / np.square(weight).sum()
    return params | {"output.weight": weight, "output.shift": shift}
