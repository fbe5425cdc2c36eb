"""Local attention initialization, which skips the loss plateau at the start of training.

BERT's initialization gives uniform attention, which takes thousands of steps to become selective.
Here each head of the first layers starts with a pattern: it attends to the previous token, the
next token, copies of its own token, or its own text of a pair. The architecture is unchanged.
"""

import math

import numpy as np

from electra_jax.data.masking import MASK_RATE
from electra_jax.models.bert import WORD_EMBEDDINGS
from electra_jax.models.electra import DISCRIMINATOR_HEAD, GENERATOR_HEAD
from electra_jax.models.params import Params
from electra_jax.models.transformer import ATTENTION_OUTPUT
from electra_jax.settings.encoder import EncoderConfig

# All constants are our choices. The first hidden dimensions are reserved for the position's cosines
# and sines, the token type as a sign, the token type of the token's copies, and its rarity.
FREQUENCIES = np.geomspace(2.2, 0.02, 8)
POSITION_DIMS = slice(0, 2 * len(FREQUENCIES))
TYPE_DIM, COPY_TYPE_DIM, RARITY_DIM, RESERVED_SIZE = range(
    POSITION_DIMS.stop, POSITION_DIMS.stop + 4
)
# Fractions of an embedding's squared norm.
POSITION_FRACTION, TYPE_FRACTION, RARITY_FRACTION = 0.25, 0.04, 0.04
CONTENT_FRACTION = 1 - POSITION_FRACTION - TYPE_FRACTION - RARITY_FRACTION
# The attention score of a token that matches a head's pattern.
NEIGHBOR_SCORE, COPY_SCORE, TYPE_SCORE = 20.0, 10.0, 2.0
# The value and output weights of the heads that write COPY_TYPE_DIM.
COPY_TYPE_GAIN = 0.7
# Rarity is clipped to these quantiles of the corpus's tokens.
RARITY_QUANTILES = 0.3, 0.99
ATTENTION_PATTERNS = ("previous", "next", "copies", "same_type")
# With patterns in all of twelve layers, the discriminator stays at chance for longer.
INITIALIZED_LAYER_COUNT = 2


def apply_local_attention_init(
    params: Params,
    encoders: dict[str, EncoderConfig],
    token_counts: np.ndarray,
    embedding_gain: float,
    seed: int,
) -> None:
    """Modify BERT-initialized `params` in place. `encoders` maps parameter prefixes to configs."""
    rng = np.random.default_rng([seed, 1])
    frequencies = (token_counts + 1.0) / (token_counts + 1.0).sum()
    params[WORD_EMBEDDINGS] *= embedding_gain
    _reserve_dimensions(params, frequencies)
    for prefix, config in encoders.items():
        if f"{prefix}.projection.weight" in params:
            params[f"{prefix}.projection.weight"] = _build_projection(config, rng)
        head_count = config.num_attention_heads
        for depth in range(min(config.num_hidden_layers, INITIALIZED_LAYER_COUNT)):
            for head in range(head_count):
                # With one head, the layers alternate between the previous and the next token.
                pattern = ATTENTION_PATTERNS[head % 4 if head_count > 1 else depth % 2]
                if pattern == "same_type" and depth == 0:
                    pattern = "copies"  # COPY_TYPE_DIM has not been written yet.
                _initialize_head(params, f"{prefix}.layers.{depth}", config, head, pattern, rng)
    params[f"{GENERATOR_HEAD}.bias"][:] = np.log(frequencies)
    params[f"{DISCRIMINATOR_HEAD}.output.bias"][:] = math.log(MASK_RATE / (1 - MASK_RATE))


def get_head_rows(config: EncoderConfig, head_index: int) -> slice:
    return slice(head_index * config.head_size, (head_index + 1) * config.head_size)


def _reserve_dimensions(params: Params, frequencies: np.ndarray) -> None:
    words, positions, token_types = (
        params[f"embeddings.{name}.weight"] for name in ("words", "positions", "segments")
    )
    words[:, :RESERVED_SIZE] = positions[:] = token_types[:] = 0
    squared_norm = np.square(words).sum(1).mean() / CONTENT_FRACTION
    angles = np.arange(len(positions))[:, None] * FREQUENCIES
    amplitude = math.sqrt(squared_norm * POSITION_FRACTION / len(FREQUENCIES))
    positions[:, POSITION_DIMS] = amplitude * np.hstack([np.cos(angles), np.sin(angles)])
    token_types[:, TYPE_DIM] = math.sqrt(squared_norm * TYPE_FRACTION) * np.array([1, -1])
    surprisal = -np.log(frequencies)
    bounds = np.quantile(surprisal, RARITY_QUANTILES, weights=frequencies, method="inverted_cdf")
    rarity = np.clip(surprisal, *bounds)
    rarity -= frequencies @ rarity
    variance = max(frequencies @ rarity**2, 1e-2)  # Zero if all tokens are equally frequent.
    words[:, RARITY_DIM] = rarity * math.sqrt(squared_norm * RARITY_FRACTION / variance)


def _build_projection(config: EncoderConfig, rng: np.random.Generator) -> np.ndarray:
    """Preserve the reserved dimensions, and each part's fraction of the squared norm."""
    out_size, in_size = config.hidden_size - RESERVED_SIZE, config.embedding_size - RESERVED_SIZE
    projection = np.eye(config.hidden_size, config.embedding_size, dtype=np.float32)
    gain = math.sqrt(in_size / min(out_size, in_size))
    projection[RESERVED_SIZE:, RESERVED_SIZE:] = gain * _sample_orthogonal(out_size, in_size, rng)
    return projection * math.sqrt(config.hidden_size / config.embedding_size)


def _initialize_head(
    params: Params,
    layer: str,
    config: EncoderConfig,
    head: int,
    pattern: str,
    rng: np.random.Generator,
) -> None:
    rows, head_size = get_head_rows(config, head), config.head_size
    query, key, value = (params[f"{layer}.{n}.weight"][rows] for n in ("query", "key", "value"))
    output = params[f"{layer}.{ATTENTION_OUTPUT}.weight"][:, rows]

    def compute_gain(score: float, fraction: float) -> float:
        # After LayerNorm, a part's squared norm is its fraction of the hidden size.
        return math.sqrt(score * math.sqrt(head_size) / (fraction * config.hidden_size))

    if pattern == "copies":
        content_size = config.hidden_size - RESERVED_SIZE
        gain = compute_gain(COPY_SCORE, CONTENT_FRACTION * head_size / content_size)
        query[:] = key[:] = 0
        projection = gain * _sample_orthogonal(head_size, content_size, rng)
        query[:, RESERVED_SIZE:] = key[:, RESERVED_SIZE:] = projection
        if layer.endswith(".0"):
            value[0, TYPE_DIM] = output[COPY_TYPE_DIM, 0] = COPY_TYPE_GAIN
    elif pattern == "same_type":
        query[0, TYPE_DIM] = key[0, TYPE_DIM] = compute_gain(TYPE_SCORE, TYPE_FRACTION)
        value[0, COPY_TYPE_DIM] = output[COPY_TYPE_DIM, 0] = COPY_TYPE_GAIN
    else:
        angles = FREQUENCIES * (1 if pattern == "next" else -1)
        cos, sin = np.diag(np.cos(angles)), np.diag(np.sin(angles))
        gain = compute_gain(NEIGHBOR_SCORE, POSITION_FRACTION)
        query[POSITION_DIMS, POSITION_DIMS] = gain * np.block([[cos, -sin], [sin, cos]])
        key[POSITION_DIMS, POSITION_DIMS] = gain * np.eye(POSITION_DIMS.stop)


def _sample_orthogonal(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    basis = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))[0]
    return basis if rows >= columns else basis.T
