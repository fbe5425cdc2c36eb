"""A new architecture needs only its modules, its name map and an entry in `ARCHITECTURES`."""

import jax
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import load_file

from electra_jax import UserError, load_classifier
from electra_jax.corpus.subwords import SPECIAL_TOKENS, train_tokenizer
from electra_jax.data.encoding import ExampleEncoder, InputFormat
from electra_jax.data.example_batches import pack_examples
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.hub.architecture import Architecture
from electra_jax.hub.registry import ARCHITECTURES
from electra_jax.hub.resolve import find_model
from electra_jax.models.bert import BERT_MODULES
from electra_jax.models.layers import Dense
from electra_jax.models.params import bind_params, get_param_shapes
from electra_jax.models.transformer import ComputeConfig, SelfAttention
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.saved_classifier import ClassifierSpec
from tests.samples import WORDS


class GatedAttentionLayer(nnx.Module):
    def __init__(self, config, kernel):
        self.attention = SelfAttention(config, kernel)
        self.gate = Dense(config.hidden_size, config.hidden_size)

    def __call__(self, tokens, positions):
        queries, output = self.attention(tokens, positions)
        return queries.hidden + jax.nn.sigmoid(self.gate(queries.hidden)) * output


TOY = Architecture(
    modules=BERT_MODULES._replace(layer=GatedAttentionLayer),
    class_prefix="Toy",
    base_model_prefix="toy.",
    name_map={
        "embeddings.words": "*wte",
        "embeddings.positions": "*wpe",
        "embeddings.segments": "*tte",
        "embeddings.norm": "*input_norm",
        "encoder.layers.{}.attention.query": "*blocks.{}.q_proj",
        "encoder.layers.{}.attention.key": "*blocks.{}.k_proj",
        "encoder.layers.{}.attention.value": "*blocks.{}.v_proj",
        "encoder.layers.{}.attention.mix": "*blocks.{}.o_proj",
        "encoder.layers.{}.gate": "*blocks.{}.gate_proj",
        "head.hidden": "pre_score",
        "head.output": "score",
    },
    config_keys=EncoderConfig.__struct_fields__,
    required_config={},
)


@pytest.mark.slow
def test_registered_architecture_is_exported_and_loaded(tmp_path, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "toy", TOY)
    vocabulary = Vocabulary(train_tokenizer(WORDS, 100, False), SPECIAL_TOKENS)
    config = EncoderConfig(
        model_type="toy",
        vocab_size=len(vocabulary),
        embedding_size=8,
        hidden_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=0,
    )
    task, input_format = ClassificationTask(("text",), ("a", "b", "c")), InputFormat(32)
    spec, rng = ClassifierSpec(config, "standard", task, input_format), np.random.default_rng(0)
    model = spec.build_model(ComputeConfig())
    shapes = get_param_shapes(model)
    params = {name: rng.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    spec.write_model(params, vocabulary, tmp_path)

    gate_weight = load_file(tmp_path / "model.safetensors")["toy.blocks.1.gate_proj.weight"]
    np.testing.assert_array_equal(gate_weight, params["encoder.layers.1.gate.weight"])
    source = find_model(tmp_path)
    assert source.hf_config["architectures"] == ["ToyForSequenceClassification"]
    assert source.config == config
    np.testing.assert_equal(source.load_params(shapes), params)

    texts = [(" ".join(WORDS[:3]),), (WORDS[7],)]
    sequences = ExampleEncoder(vocabulary, input_format)(texts)
    batch = pack_examples(sequences, np.array([[0], [1]]), 32, np.ones(1, np.uint32))
    expected = jax.jit(lambda params: bind_params(model, params)(batch)[:, 0])(params)
    assert not np.allclose(expected[0], expected[1], atol=1e-3)
    np.testing.assert_allclose(load_classifier(tmp_path).logits(texts), expected, atol=1e-5)

    monkeypatch.delitem(ARCHITECTURES, "toy")
    with pytest.raises(UserError, match="is a toy model"):
        find_model(tmp_path).require_supported()
