"""A transformer encoder with a task head, on packed rows."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float

from electra_jax.data.example_batches import ExampleBatch
from electra_jax.models import heads
from electra_jax.models.layers import gather_positions
from electra_jax.models.transformer import ComputeConfig, Encoder, EncoderModules, TokenStates
from electra_jax.ops.dropout import derive_dropout_keys
from electra_jax.ops.pooling import pool_normalized_mean
from electra_jax.ops.recurrence import CellType
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.finetune import CLASSICAL_HEADS

Pooling = Literal["cls", "mean", "none"]
"""With none, the head is applied to each token."""
ENCODER_PREFIXES = "embeddings.", "encoder."
HEAD_CELLS: dict[str, CellType] = {"lstm": "lstm", "bilstm": "lstm", "gru": "gru", "bigru": "gru"}


class HeadConfig(NamedTuple):
    name: str | None
    """None returns the pooled features."""
    output_size: int
    is_binary: bool = False
    """Whether the outputs are two exclusive classes, for which the paper's heads have one logit."""
    dropout_rate: float | None = None
    pooling: Pooling = "cls"


class Classifier(nnx.Module):
    """With a classical head it returns the pooled features, as that head is fitted outside JAX."""

    stored_names: ClassVar = {"pooler": "summary"}

    def __init__(
        self,
        modules: EncoderModules,
        config: EncoderConfig,
        head: HeadConfig,
        compute: ComputeConfig,
    ) -> None:
        self.embeddings = modules.embeddings(config)
        self.encoder = Encoder(modules, config, compute)
        cell, size = HEAD_CELLS.get(head.name or ""), config.hidden_size
        self.pooler = cell and heads.RecurrentPooler(cell, size, head.name != cell)
        self.pooling = head.pooling
        self.has_single_logit = head.is_binary and head.name != "standard"
        head = head._replace(output_size=1) if self.has_single_logit else head
        self.head = _build_head(
            modules, config, head, self.pooler.output_size if self.pooler else size
        )

    @property
    def output_layer(self) -> str:
        """The parameter prefix of a neural head's last layer."""
        if isinstance(self.head, heads.MlpHead):
            return f"head.layers.{len(self.head.layers) - 1}"
        return "head.token_output" if self.pooling == "none" else "head.output"

    def __call__(
        self, batch: ExampleBatch[Array], train: bool = False, freeze: bool = False
    ) -> Float[Array, "rows slots_or_length outputs"]:
        inputs = batch.inputs
        rng_keys = derive_dropout_keys(inputs.rng_keys if train and not freeze else None, "encoder")
        embedded = TokenStates(self.embeddings(inputs), inputs.segment_ids, rng_keys)
        x = self.encoder(embedded, None if self.pooler or self.pooling != "cls" else batch.starts)
        with jax.named_scope("head"):
            x = (self.pooler(x, batch) if self.pooler else x).astype(jnp.float32)
            if self.pooling == "mean":
                first = gather_positions(x, batch.starts)
                x = pool_normalized_mean(
                    x, inputs.segment_ids, first, self.encoder.config.layer_norm_eps
                )
            if self.head is None:
                return x
            rng_keys = inputs.rng_keys
            rng_keys = (
                rng_keys if self.pooling == "none" else gather_positions(rng_keys, batch.starts)
            )
            logits = self.head(x, derive_dropout_keys(rng_keys if train else None, "head"))
        # The softmax of (0, z) is the sigmoid of z.
        return jnp.pad(logits, [(0, 0), (0, 0), (1, 0)]) if self.has_single_logit else logits


def _build_head(
    modules: EncoderModules, config: EncoderConfig, head: HeadConfig, in_size: int
) -> Callable[[Array, Array | None], Array] | None:
    default_rate = config.hidden_dropout_prob if head.name == "standard" else heads.PAPER_DROPOUT
    rate = default_rate if head.dropout_rate is None else head.dropout_rate
    if head.name in (None, *CLASSICAL_HEADS):
        return None
    if head.pooling == "none":
        return heads.TokenHead(in_size, head.output_size, rate)
    if head.name == "standard":
        return modules.sequence_head(config, head.output_size, rate)
    if head.name == "spinalnet":
        return heads.SpinalNet(in_size, head.output_size, rate)
    hidden_sizes = heads.ANN_SIZES if head.name == "ann" else ()
    return heads.MlpHead([in_size, *hidden_sizes, head.output_size], rate)
