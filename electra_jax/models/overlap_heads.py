"""Two attention heads, fixed during pretraining, that give [CLS] the overlap of its two texts.

Replaced-token detection has no use for [CLS], so its updates erase whatever local initialization
routes there. Finetuning on pairs then starts with no gradient towards the label, and may never
leave chance. Here a first-layer head writes the token type of each token's copies, and a
second-layer head averages that over the rare tokens of its own text.
"""

import math

import numpy as np

from electra_jax.models.bert import WORD_EMBEDDINGS
from electra_jax.models.local_init import (
    ATTENTION_PATTERNS,
    COPY_TYPE_DIM,
    COPY_TYPE_GAIN,
    RARITY_DIM,
    RARITY_FRACTION,
    TYPE_DIM,
    get_head_rows,
)
from electra_jax.models.params import Params
from electra_jax.models.transformer import ATTENTION_OUTPUT, MLP_OUTPUT
from electra_jax.settings.encoder import EncoderConfig

# All constants are our choices. The first two scale local initialization's attention scores.
COPY_SCORE_FACTOR, TYPE_SCORE_FACTOR = 2.0, 2.0
# The attention score for each standard deviation of a token's rarity.
RARITY_SCORE = 1.5
# Overlap varies by about 0.04 between pairs, which is too little for a new head to detect.
OUTPUT_GAIN = 8.0
FIXED_DIMENSIONS = [TYPE_DIM, COPY_TYPE_DIM, RARITY_DIM]
# The head index in each of the first two layers.
HEAD_INDICES = ATTENTION_PATTERNS.index("copies"), ATTENTION_PATTERNS.index("same_type")


def apply_overlap_heads(params: Params, config: EncoderConfig, special_ids: list[int]) -> None:
    """Turn two heads of the locally initialized discriminator into the overlap heads, in place."""
    # Special tokens are absent from the token counts, and would otherwise count as the rarest.
    rarities = params[WORD_EMBEDDINGS][:, RARITY_DIM]
    rarities[special_ids] = rarities.min()
    head_size, hidden_size = config.head_size, config.hidden_size
    for layer_index, head_index in enumerate(HEAD_INDICES):
        layer, rows = f"encoder.layers.{layer_index}", get_head_rows(config, head_index)
        query, key, value = (
            params[f"{layer}.{name}.weight"][rows] for name in ("query", "key", "value")
        )
        output = params[f"{layer}.{ATTENTION_OUTPUT}.weight"]
        output[FIXED_DIMENSIONS] = params[f"{layer}.{MLP_OUTPUT}.weight"][FIXED_DIMENSIONS] = 0
        value[0] = output[:, rows.start] = 0
        if layer_index == 0:
            query *= COPY_SCORE_FACTOR
            value[0, TYPE_DIM] = output[COPY_TYPE_DIM, rows.start] = COPY_TYPE_GAIN
            continue
        type_query, type_key = query[0, TYPE_DIM], key[0, TYPE_DIM]
        query[:] = key[:] = 0
        query[0, TYPE_DIM], key[0, TYPE_DIM] = TYPE_SCORE_FACTOR * type_query, type_key
        rarity_scale = math.sqrt(head_size / (RARITY_FRACTION * hidden_size))
        rarity_gain = math.sqrt(RARITY_SCORE * rarity_scale)
        params[f"{layer}.query.bias"][rows.start + 1] = key[1, RARITY_DIM] = rarity_gain
        # The difference is zero for a token with no copy in the other text.
        value[0, [COPY_TYPE_DIM, TYPE_DIM]] = math.sqrt(OUTPUT_GAIN) * np.array(
            [1, -(COPY_TYPE_GAIN**2)]
        )
        output[COPY_TYPE_DIM, rows.start] = math.sqrt(OUTPUT_GAIN)


def build_update_masks(params: Params, config: EncoderConfig) -> dict[str, np.ndarray]:
    """Return, for each parameter that the overlap heads depend on, False where it stays fixed.

    The masks broadcast against the parameters.
    """
    hidden_mask = np.ones(config.hidden_size, bool)
    hidden_mask[FIXED_DIMENSIONS] = False
    masks: dict[str, np.ndarray] = {
        name: hidden_mask for name in params if name.startswith("embeddings.")
    }
    for layer_index, head_index in enumerate(HEAD_INDICES):
        layer, rows = f"encoder.layers.{layer_index}", get_head_rows(config, head_index)
        score_mask, value_mask = np.ones((2, config.hidden_size), bool)
        score_mask[rows] = value_mask[rows.start] = False
        row_masks = {"query": score_mask, "key": score_mask, "value": value_mask}
        output_masks = dict.fromkeys((ATTENTION_OUTPUT, MLP_OUTPUT), hidden_mask)
        for name, mask in (row_masks | output_masks).items():
            masks[f"{layer}.{name}.weight"], masks[f"{layer}.{name}.bias"] = mask[:, None], mask
        masks[f"{layer}.{ATTENTION_OUTPUT}.weight"] = hidden_mask[:, None] & value_mask
        for norm in ("attention_norm", "output_norm"):
            masks[f"{layer}.{norm}.weight"] = masks[f"{layer}.{norm}.bias"] = hidden_mask
    return masks
