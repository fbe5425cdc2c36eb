"""The modules of BERT, which ELECTRA, RoBERTa and XLM-R also use."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float

from electra_jax.data.packing import PackedInputs
from electra_jax.models.layers import Dense, Embedding, LayerNorm, gelu
from electra_jax.models.params import Params, get_param_shapes
from electra_jax.models.transformer import (
    ATTENTION_OUTPUT,
    EncoderModules,
    Mlp,
    Positions,
    SelfAttention,
    TokenStates,
)
from electra_jax.ops.attention import AttentionKernel
from electra_jax.ops.dropout import apply_dropout, derive_dropout_keys
from electra_jax.ops.pooling import MEAN_GAIN
from electra_jax.settings.encoder import EncoderConfig

WORD_EMBEDDINGS = "embeddings.words.weight"


class BertEmbeddings(nnx.Module):
    stored_names: ClassVar = {"token_types": "segments"}

    def __init__(self, config: EncoderConfig) -> None:
        self.words = Embedding(config.vocab_size, config.embedding_size)
        self.positions = Embedding(config.max_position_embeddings, config.embedding_size)
        self.token_types = Embedding(config.type_vocab_size, config.embedding_size)
        self.norm = LayerNorm(config.embedding_size, config.layer_norm_eps)
        self.position_offset = config.position_offset

    def __call__(self, inputs: PackedInputs[Array]) -> Float[Array, "rows length embedding"]:
        with jax.named_scope("embeddings"):
            positions = self.positions(inputs.position_ids + self.position_offset)
            x = self.words(inputs.input_ids) + positions
            return self.norm(x + self.token_types(inputs.token_type_ids))


class BertLayer(nnx.Module):
    """A post-norm transformer layer."""

    stored_names: ClassVar = {"attention": "", "mlp": ""}

    def __init__(self, config: EncoderConfig, kernel: AttentionKernel) -> None:
        self.attention, self.mlp = SelfAttention(config, kernel), Mlp(config)
        self.attention_norm = LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.output_norm = LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout_rate = config.hidden_dropout_prob

    def __call__(self, tokens: TokenStates, positions: Positions) -> Array:
        with jax.named_scope("attention"):
            (x, _, rng_keys), output = self.attention(tokens, positions)
            output = apply_dropout(output, derive_dropout_keys(rng_keys, "mix"), self.dropout_rate)
            x = self.attention_norm(x + output)
        with jax.named_scope("mlp"):
            dropout_keys = derive_dropout_keys(rng_keys, "feed")
            return self.output_norm(x + apply_dropout(self.mlp(x), dropout_keys, self.dropout_rate))


class BertSequenceHead(nnx.Module):
    """transformers' sequence classification head. In BERT, `hidden` is the pretrained pooler."""

    def __init__(self, config: EncoderConfig, output_size: int, dropout_rate: float) -> None:
        self.hidden = Dense(config.hidden_size, config.hidden_size)
        self.output = Dense(config.hidden_size, output_size)
        self.model_type, self.dropout_rate = config.model_type, dropout_rate

    def compute_features(self, x: Float[Array, "*batch hidden"]) -> Float[Array, "*batch hidden"]:
        return (gelu if self.model_type == "electra" else jnp.tanh)(self.hidden(x))

    def __call__(self, x: Float[Array, "*batch hidden"], rng_keys: Array | None) -> Array:
        if self.model_type != "bert":
            x = apply_dropout(x, derive_dropout_keys(rng_keys, "input"), self.dropout_rate)
        x = self.compute_features(x)
        dropout_keys = derive_dropout_keys(rng_keys, "output")
        return self.output(apply_dropout(x, dropout_keys, self.dropout_rate))


def build_mean_pooling_layer(config: EncoderConfig) -> Params:
    """Zero queries make attention uniform, identity projections pass the mean on, the MLP is 0."""
    shapes = get_param_shapes(BertLayer(config, "xla"))
    params = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    params["value.weight"] = np.eye(config.hidden_size, dtype=np.float32)
    params[f"{ATTENTION_OUTPUT}.weight"] = MEAN_GAIN * params["value.weight"]
    params["attention_norm.weight"][:] = params["output_norm.weight"][:] = 1
    return params


BERT_MODULES = EncoderModules(BertEmbeddings, BertLayer, BertSequenceHead, build_mean_pooling_layer)
