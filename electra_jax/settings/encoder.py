"""The configuration of a transformer encoder."""

from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace


class EncoderConfig(Struct, frozen=True, kw_only=True):
    """Attributes have transformers' names. `name` is the key in a run's stored manifest."""

    model_type: str = field(name="family", default="electra")
    vocab_size: int
    embedding_size: int = field(name="embedding_width")
    hidden_size: int = field(name="width")
    num_hidden_layers: int = field(name="layers")
    num_attention_heads: int = field(name="heads")
    intermediate_size: int = field(name="inner_width")
    max_position_embeddings: int = field(name="positions", default=512)
    type_vocab_size: int = field(name="segment_types", default=2)
    pad_token_id: int = field(name="pad_id", default=0)
    layer_norm_eps: float = field(name="norm_epsilon", default=1e-12)
    hidden_dropout_prob: float = field(name="dropout", default=0.1)
    attention_probs_dropout_prob: float = field(name="attention_dropout", default=0.1)

    @property
    def position_offset(self) -> int:
        """RoBERTa's position ids start after its padding id."""
        return self.pad_token_id + 1 if "roberta" in self.model_type else 0

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings - self.position_offset

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    def replace_hidden_size(self, size: int, head_size: int = 64) -> Self:
        """Return a copy with `size` hidden units, and heads and MLP scaled as in ELECTRA."""
        heads = max(1, size // head_size)
        return replace(
            self, hidden_size=size, num_attention_heads=heads, intermediate_size=4 * size
        )

    def add_layers(self, count: int) -> Self:
        return replace(self, num_hidden_layers=self.num_hidden_layers + count)

    def replace_dropout(self, hidden_rate: float, attention_rate: float) -> Self:
        return replace(
            self, hidden_dropout_prob=hidden_rate, attention_probs_dropout_prob=attention_rate
        )

    def count_flops_per_token(self, length: int) -> int:
        """Count the layers' forward and backward matmul FLOPs, in rows of `length` tokens."""
        layer = self.hidden_size * (4 * self.hidden_size + 2 * self.intermediate_size + 2 * length)
        return 6 * self.num_hidden_layers * layer
