"""The initial attention patterns, measured by transformers on an exported model."""

import numpy as np
import pytest
import torch
import transformers
from msgspec.structs import replace

from electra_jax import PretrainSettings
from electra_jax.corpus.subwords import SPECIAL_TOKENS, train_tokenizer
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.hub.electra import ElectraManifest
from electra_jax.models.electra import Electra
from electra_jax.models.local_init import INITIALIZED_LAYER_COUNT, apply_local_attention_init
from electra_jax.models.params import initialize_params
from electra_jax.models.transformer import ComputeConfig
from tests.samples import WORDS

TEXT_LENGTH = 24


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["tiny", "small", "base"])
def test_only_first_layers_have_attention_patterns(preset, tmp_path):
    vocabulary = Vocabulary(train_tokenizer(WORDS, 1000, False), SPECIAL_TOKENS)
    settings, vocab_size = PretrainSettings(preset=preset), len(vocabulary)
    discriminator, generator = (
        replace(config, num_hidden_layers=INITIALIZED_LAYER_COUNT + 1)
        for config in settings.build_configs(vocab_size)
    )
    params = initialize_params(Electra(discriminator, generator, ComputeConfig()), 0)
    encoders = {"encoder": discriminator, "generator": generator}
    token_counts = 10**5 // np.arange(1, vocab_size + 1)
    apply_local_attention_init(params, encoders, token_counts, settings.resolved.embedding_gain, 0)
    manifest = ElectraManifest(discriminator, generator, {"name": "default"})
    manifest.write_model("discriminator", params, vocabulary, {}, tmp_path)

    model = transformers.AutoModel.from_pretrained(tmp_path, attn_implementation="eager")
    text_ids = torch.tensor(np.random.default_rng(0).permutation(vocab_size)[:TEXT_LENGTH])
    token_type_ids = torch.arange(2 * TEXT_LENGTH)[None] // TEXT_LENGTH
    with torch.no_grad():
        output = model(text_ids.repeat(1, 2), token_type_ids=token_type_ids, output_attentions=True)
    attention = torch.cat(output.attentions)

    for heads in attention[:INITIALIZED_LAYER_COUNT]:
        assert heads[0].diagonal(-1).mean() > 0.7 and heads[1].diagonal(1).mean() > 0.7
        assert heads[2].diagonal(TEXT_LENGTH).mean() > 0.25
    assert attention[1, 3, :TEXT_LENGTH, :TEXT_LENGTH].sum(-1).mean() > 0.8
    assert attention[INITIALIZED_LAYER_COUNT].diagonal(dim1=1, dim2=2).mean() < 2 / TEXT_LENGTH
