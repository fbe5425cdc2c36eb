import numpy as np
import pytest
import transformers as hf
from safetensors.numpy import load_file

from electra_jax.hub.resolve import find_model
from tests.hub.hf_models import SMALL_CONFIG, write_legacy_model

pytestmark = pytest.mark.slow


def test_generator_runs_in_fill_mask_pipeline(pretrained):
    predictions = hf.pipeline("fill-mask", str(pretrained / "generator"))("Baba [MASK] bido.")
    assert len(predictions) == 5 and predictions[0]["score"] > predictions[4]["score"] > 0


def test_pretraining_from_legacy_layout_skips_rows_beyond_tokenizer(cli, corpus, tmp_path):
    """The embedding table has 200 rows, and the tokenizer has 107 tokens."""
    classes = {"discriminator": hf.ElectraForPreTraining, "generator": hf.ElectraForMaskedLM}
    for role, model_class in classes.items():
        config = hf.ElectraConfig(vocab_size=200, embedding_size=8, **SMALL_CONFIG)
        write_legacy_model(tmp_path / f"tl-{role}", model_class(config))
    options = "--steps", 5, "--length", 32, "--batch-size", 4, "--out", tmp_path / "out"
    assert cli("pretrain", corpus, "--init", tmp_path / "tl-discriminator", *options)[0] == 0
    initial = find_model(tmp_path / "tl-generator").load_tensors()["generator_lm_head.bias"]
    trained = load_file(tmp_path / "out/generator/model.safetensors")["generator_lm_head.bias"]
    assert (trained[107:] == initial[107:]).all() and (trained[:107] != initial[:107]).all()
    np.testing.assert_allclose(trained, initial, atol=0.05)
