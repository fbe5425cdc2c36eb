"""ELECTRA: a generator replaces masked tokens, and a discriminator detects the replacements."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float, Int

from electra_jax.data.masking import MaskedBatch
from electra_jax.data.packing import PackedInputs
from electra_jax.models.bert import BERT_MODULES, BertEmbeddings
from electra_jax.models.layers import Dense, LayerNorm, gather_positions, gelu
from electra_jax.models.params import declare_param, glorot_uniform, zeros
from electra_jax.models.transformer import ComputeConfig, Encoder, TokenStates
from electra_jax.ops.dropout import derive_dropout_keys
from electra_jax.ops.matmul import compute_vocabulary_logits
from electra_jax.ops.sampling import sample_categorical
from electra_jax.settings.encoder import EncoderConfig

# The stored names of the two heads.
DISCRIMINATOR_HEAD, GENERATOR_HEAD = "detector", "predictor"


class ElectraOutput(NamedTuple):
    mlm_losses: Float[Array, "rows slots"]
    is_mlm_correct: Bool[Array, "rows slots"]
    sampled_ids: Int[Array, "rows slots"]
    is_replaced: Bool[Array, "rows length"]
    discriminator_logits: Float[Array, "rows length"]


class MaskedLmHead(nnx.Module):
    def __init__(self, config: EncoderConfig) -> None:
        self.hidden = Dense(config.hidden_size, config.embedding_size)
        self.norm = LayerNorm(config.embedding_size, config.layer_norm_eps)
        self.bias = declare_param(zeros, config.vocab_size)

    def __call__(self, x: Array, embeddings: Array) -> Float[Array, "tokens vocab"]:
        x = self.norm(gelu(self.hidden(x)))
        return compute_vocabulary_logits(x, embeddings, self.bias[...][: len(embeddings)])


class DiscriminatorHead(nnx.Module):
    def __init__(self, config: EncoderConfig) -> None:
        self.hidden = Dense(config.hidden_size, config.hidden_size)
        self.output = Dense(config.hidden_size, 1, glorot_uniform)

    def __call__(self, x: Float[Array, "rows length hidden"]) -> Float[Array, "rows length"]:
        return self.output(gelu(self.hidden(x)).astype(jnp.float32))[..., 0]


class Electra(nnx.Module):
    """`tokenizer_size` limits the generator's outputs where the embedding table is larger."""

    stored_names: ClassVar = {"discriminator_head": DISCRIMINATOR_HEAD, "mlm_head": GENERATOR_HEAD}

    def __init__(
        self,
        discriminator: EncoderConfig,
        generator: EncoderConfig,
        compute: ComputeConfig,
        tokenizer_size: int | None = None,
    ) -> None:
        self.embeddings = BertEmbeddings(discriminator)
        self.encoder = Encoder(BERT_MODULES, discriminator, compute)
        self.discriminator_head = DiscriminatorHead(discriminator)
        self.generator = Encoder(BERT_MODULES, generator, compute)
        self.mlm_head = MaskedLmHead(generator)
        self.tokenizer_size = tokenizer_size

    def run_generator(
        self, inputs: PackedInputs[Array], positions: Int[Array, "rows slots"], train: bool = False
    ) -> Float[Array, "rows*slots vocab"]:
        with jax.named_scope("generator"):
            x = self.generator(self._embed(inputs, train, "generator"), positions)
            embeddings = self.embeddings.words.weight[...][: self.tokenizer_size]
            return self.mlm_head(x.reshape(-1, x.shape[-1]), embeddings)

    def run_discriminator(
        self, inputs: PackedInputs[Array], train: bool = False
    ) -> Float[Array, "rows length"]:
        with jax.named_scope("discriminator"):
            return self.discriminator_head(
                self.encoder(self._embed(inputs, train, "discriminator"))
            )

    def __call__(self, batch: MaskedBatch[Array], train: bool) -> ElectraOutput:
        inputs, positions = batch.inputs, batch.masked_positions
        masked_inputs = inputs._replace(input_ids=batch.masked_input_ids)
        logits = self.run_generator(masked_inputs, positions, train)
        targets = gather_positions(inputs.input_ids, positions).ravel()
        losses, unnormalized = _compute_cross_entropy(logits, targets)
        noise = batch.sampling_noise.reshape(-1, 2)
        sampled_ids = sample_categorical(jax.lax.stop_gradient(unnormalized), noise)
        corrupted = replace_masked_tokens(batch, sampled_ids.reshape(positions.shape))
        return ElectraOutput(
            mlm_losses=losses.reshape(positions.shape),
            is_mlm_correct=(logits.argmax(-1) == targets).reshape(positions.shape),
            sampled_ids=sampled_ids.reshape(positions.shape),
            is_replaced=corrupted.input_ids != inputs.input_ids,
            discriminator_logits=self.run_discriminator(corrupted, train),
        )

    def _embed(self, inputs: PackedInputs[Array], train: bool, dropout_site: str) -> TokenStates:
        rng_keys = derive_dropout_keys(inputs.rng_keys if train else None, dropout_site)
        return TokenStates(self.embeddings(inputs), inputs.segment_ids, rng_keys)


def replace_masked_tokens(
    batch: MaskedBatch[Array], replacement_ids: Int[Array, "rows slots"]
) -> PackedInputs[Array]:
    input_ids, positions = jnp.asarray(batch.inputs.input_ids), batch.masked_positions
    values = jnp.where(batch.is_masked, replacement_ids, gather_positions(input_ids, positions))
    row = jnp.arange(len(positions))[:, None]
    return batch.inputs._replace(input_ids=input_ids.at[row, positions].set(values))


def _compute_cross_entropy(logits: Array, targets: Array) -> tuple[Array, Array]:
    """Return the losses, and the unnormalized probabilities for sampling to reuse."""
    shifted = logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True))
    unnormalized = jnp.exp(shifted)
    is_target = targets[:, None] == jnp.arange(logits.shape[1])
    return jnp.log(unnormalized.sum(-1)) - jnp.where(is_target, shifted, 0).sum(-1), unnormalized
