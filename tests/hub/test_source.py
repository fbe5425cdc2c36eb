import numpy as np
import pytest
import torch
import transformers as hf

from electra_jax import UserError, load_classifier
from electra_jax.hub.resolve import find_model
from tests.hub.hf_models import (
    SMALL_CONFIG,
    TEXT_PAIRS,
    MkdirOnUnpickle,
    compute_hf_logits,
    write_legacy_model,
)


@pytest.fixture
def model_directory(tmp_path):
    model = hf.BertModel(hf.BertConfig(vocab_size=50, **SMALL_CONFIG))
    return write_legacy_model(tmp_path / "bert", model)


def test_tokenizer_larger_than_embedding_table_is_rejected(model_directory):
    with pytest.raises(UserError, match="107 tokens, but its embedding table has 50 rows"):
        _ = find_model(model_directory).vocabulary


def test_pickle_with_code_is_rejected_without_execution(model_directory, tmp_path):
    state = {"weight": MkdirOnUnpickle(tmp_path / "executed")}
    torch.save(state, model_directory / "pytorch_model.bin")
    with pytest.raises(UserError, match="more than weights"):
        find_model(model_directory).load_tensors()
    assert not (tmp_path / "executed").exists()


@pytest.mark.slow
def test_bf16_classifier_from_transformers_loads(pretrained, tmp_path):
    config = hf.AutoConfig.from_pretrained(pretrained / "model", num_labels=3)
    del config.electra_jax
    hf.ElectraForSequenceClassification(config).bfloat16().save_pretrained(tmp_path)
    hf.AutoTokenizer.from_pretrained(pretrained / "model").save_pretrained(tmp_path)
    logits = load_classifier(tmp_path).logits(TEXT_PAIRS)
    reference = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    reference.float().save_pretrained(tmp_path)
    np.testing.assert_allclose(logits, compute_hf_logits(tmp_path), atol=1e-4)
