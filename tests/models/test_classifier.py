from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers as hf
from msgspec.structs import replace

from electra_jax.data.encoding import ExampleEncoder, InputFormat
from electra_jax.data.example_batches import pack_examples
from electra_jax.data.packing import TokenSequences
from electra_jax.hub.resolve import find_model
from electra_jax.models.bert import BERT_MODULES
from electra_jax.models.classifier import Classifier, HeadConfig
from electra_jax.models.params import bind_params, get_param_shapes, initialize_params
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.finetune import NeuralHead
from tests.hub.hf_models import TEXT_PAIRS, tokenize_pairs

pytestmark = pytest.mark.slow

CONFIG = EncoderConfig(
    vocab_size=50,
    embedding_size=8,
    hidden_size=16,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=32,
)
STEP_KEY = np.ones(1, np.uint32)


@pytest.mark.parametrize("head", get_args(NeuralHead))
def test_logits_are_invariant_to_packing(head):
    rng, lengths = np.random.default_rng(0), [7, 3, 12, 5, 22]
    sequences = TokenSequences.from_lists(
        [rng.integers(50, size=n) for n in lengths], [rng.integers(2, size=n) for n in lengths]
    )
    model = Classifier(BERT_MODULES, CONFIG, HeadConfig(head, 3), ComputeConfig())
    shapes = get_param_shapes(model)
    params = {name: rng.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    indices = np.array([[0, 1, 2], [4, -1, -1], [3, 1, -1], *([i, -1, -1] for i in range(5))])
    batch = pack_examples(sequences, indices, 22, STEP_KEY)

    @jax.jit
    def compute_logits(params, batch):
        return [bind_params(model, params)(batch, train) for train in (False, True)]

    inference_logits, training_logits = map(np.asarray, compute_logits(params, batch))
    assert not np.allclose(inference_logits, training_logits, atol=1e-2)
    for logits in inference_logits, training_logits:
        unpacked = logits[3:, 0]
        assert unpacked.std(0).min() > 1e-4
        np.testing.assert_allclose(logits[indices >= 0], unpacked[indices[indices >= 0]], atol=5e-5)


def test_bf16_and_remat_preserve_gradients():
    config = replace(CONFIG, hidden_size=32)
    sequences = TokenSequences.from_lists([range(20), range(30, 40)], [[0] * 20, [1] * 10])
    batch = pack_examples(sequences, np.array([[0, 1]]), 32, STEP_KEY)

    def compute_flat_grads(compute):
        model = Classifier(BERT_MODULES, config, HeadConfig("linear", 2), compute)
        compute_grads = jax.grad(lambda params: bind_params(model, params)(batch, train=True).sum())
        grads = jax.jit(compute_grads)(initialize_params(model, 0)).values()
        assert all(grad.dtype == jnp.float32 for grad in grads)
        return np.concatenate([np.ravel(grad) for grad in grads])

    expected = compute_flat_grads(ComputeConfig())
    np.testing.assert_allclose(compute_flat_grads(ComputeConfig(remat=True)), expected, atol=1e-4)
    bf16_error = np.linalg.norm(compute_flat_grads(ComputeConfig(jnp.bfloat16)) - expected)
    assert 0 < bf16_error < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-multilingual-cased"]
)
def test_hub_model_gradients_equal_transformers(name, hub_model):
    source, pairs = find_model(hub_model(name)), TEXT_PAIRS[:2]
    model = Classifier(BERT_MODULES, source.config, HeadConfig("svm", 2), ComputeConfig())
    sequences = ExampleEncoder(source.vocabulary, InputFormat(64))(pairs)
    batch = pack_examples(sequences, np.array([[0, 1]]), 64, STEP_KEY)
    rng = np.random.default_rng(0)
    cotangent = rng.normal(0, 0.02, (2, source.config.hidden_size)).astype("f4")
    compute_grads = jax.grad(
        lambda params: (bind_params(model, params)(batch)[0] * cotangent).sum()
    )
    grads = jax.jit(compute_grads)(source.load_params(get_param_shapes(model)))

    reference = hf.AutoModel.from_pretrained(source.directory).eval()
    cls_states = reference(**tokenize_pairs(source.directory, pairs)).last_hidden_state[:, 0]
    (cls_states * torch.tensor(cotangent)).sum().backward()
    for param_name, grad in grads.items():
        hf_name = source.architecture.to_hf_parameter_name(param_name).removeprefix("bert.")
        assert np.abs(grad - reference.get_parameter(hf_name).grad.numpy()).max() < 1e-4, param_name
