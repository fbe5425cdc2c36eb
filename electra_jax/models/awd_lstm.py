"""The AWD-LSTM of Merity et al., as fastai builds it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int, UInt32

from electra_jax.data.rng_keys import fold_in
from electra_jax.data.streams import StreamBatch
from electra_jax.models.layers import Embedding, RecurrentLayer
from electra_jax.models.params import declare_param, uniform, zeros
from electra_jax.ops.chunked_cross_entropy import compute_token_losses, sum_token_losses
from electra_jax.ops.dropout import apply_dropout, apply_pairwise_dropout, derive_dropout_keys
from electra_jax.ops.recurrence import GATE_COUNTS, Carry
from electra_jax.settings.ulmfit import DropoutRates, LstmConfig

WORD_EMBEDDINGS, DECODER_BIAS = "encoder.words.weight", "decoder_bias"


class TrainingInputs(NamedTuple):
    step_key: UInt32[Array, "1"]
    """Word and weight dropout use one mask for the entire batch."""
    rng_keys: UInt32[Array, "#length rows"]
    """One key for all tokens of a text drops the same units at each of them."""
    first_trainable_layer: Int[Array, ""] | None = None
    """No gradient is computed for lower layers. The embeddings are layer 0."""


class AwdLstm(nnx.Module):
    def __init__(self, config: LstmConfig, rates: DropoutRates, dtype: DTypeLike) -> None:
        self.words = Embedding(config.vocab_size, config.embedding_size, uniform(0.1))
        self.layers = nnx.List([RecurrentLayer("lstm", *s) for s in pairwise(config.layer_sizes)])
        self.config, self.rates, self.dtype = config, rates, dtype

    def __call__(
        self,
        input_ids: Int[Array, "length rows"],
        is_continued: Bool[Array, "length rows"],
        carries: Sequence[Carry] | None = None,
        training: TrainingInputs | None = None,
    ) -> tuple[Float[Array, "length rows embedding"], list[Carry]]:
        """Return the last layer's outputs and each layer's carry. `training` enables dropout."""
        step_key, rng_keys, first_trainable_layer = training or (None, None, None)

        def derive_row_keys(site: str, row_count: int) -> Array | None:
            key = derive_dropout_keys(step_key, site)
            return None if key is None else fold_in(key, np.arange(row_count))

        x, word_keys = self.words(input_ids), derive_row_keys("words", self.config.vocab_size)
        if word_keys is not None and self.rates.words:
            token_keys = word_keys[input_ids][..., None]
            x = apply_pairwise_dropout(x, token_keys, np.ones(1, np.uint32), self.rates.words)
        final_carries = []
        for depth, layer in enumerate(self.layers):
            rate = self.rates.between if depth else self.rates.input
            x = apply_dropout(x, derive_dropout_keys(rng_keys, f"layer {depth}"), rate)
            weight_keys = derive_row_keys(f"weights {depth}", GATE_COUNTS["lstm"] * layer.size)
            arguments = x.astype(self.dtype), is_continued, carries[depth] if carries else None
            run = partial(layer, *arguments, weight_dropout=(weight_keys, self.rates.recurrent))
            with jax.named_scope(f"lstm_{depth}"):
                x, carry = _run_layer(run, depth + 1, first_trainable_layer)
            final_carries.append(carry)
        return x, final_carries


class LanguageModel(nnx.Module):
    def __init__(self, config: LstmConfig, rates: DropoutRates, dtype: DTypeLike = jnp.float32):
        self.encoder = AwdLstm(config, rates, dtype)
        self.decoder_bias = declare_param(zeros, config.vocab_size)

    def __call__(self, batch: StreamBatch[Array]) -> Float[Array, "rows length"]:
        """Return each target's loss, from a zero carry and without dropout."""
        x, _ = self.encoder(batch.input_ids.T, batch.is_present.T)
        return compute_token_losses(*self._get_decoder_inputs(x, batch)).reshape(x.shape[:2]).T

    def sum_training_losses(
        self, batch: StreamBatch[Array], carries: Sequence[Carry]
    ) -> tuple[dict[str, Array], list[Carry]]:
        """Return the cross-entropy and the two penalties, summed over tokens, and the carries."""
        mask = batch.is_present.T
        is_continued = jnp.ones_like(mask).at[0].set(batch.is_continued)
        training = TrainingInputs(batch.step_keys[:1], batch.rng_keys[None])
        x, carries = self.encoder(batch.input_ids.T, is_continued, carries, training)
        dropout_keys = derive_dropout_keys(training.rng_keys, "output")
        dropped = apply_dropout(x, dropout_keys, self.encoder.rates.output)
        decoder_inputs = self._get_decoder_inputs(dropped, batch)
        sums = {
            "cross_entropy": sum_token_losses(*decoder_inputs, mask.ravel()),
            "activation": jnp.square(dropped).mean(-1).sum(where=mask),
            "temporal_activation": jnp.square(x[1:] - x[:-1]).mean(-1).sum(where=mask[1:]),
        }
        return sums, carries

    def _get_decoder_inputs(
        self, x: Array, batch: StreamBatch[Array]
    ) -> tuple[Array, Array, Array, Array]:
        flat = x.reshape(-1, x.shape[-1]).astype(self.encoder.dtype)
        return flat, self.encoder.words.weight[...], self.decoder_bias[...], batch.targets.T.ravel()


def _run_layer(run: Callable[[], tuple], index: int, first_trainable_index: Array | None) -> tuple:
    if first_trainable_index is None:
        return run()
    # A branch rather than a mask, so that one compiled step skips frozen layers' backward passes.
    return jax.lax.cond(index >= first_trainable_index, run, lambda: jax.lax.stop_gradient(run()))
