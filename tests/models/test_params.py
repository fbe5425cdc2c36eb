"""Parameter names are keys in stored checkpoints, and they seed the initial values."""

import math

import numpy as np
import pytest

from electra_jax import PretrainSettings
from electra_jax.models.awd_lstm import LanguageModel
from electra_jax.models.bert import BERT_MODULES
from electra_jax.models.classifier import Classifier, HeadConfig
from electra_jax.models.electra import Electra
from electra_jax.models.params import get_param_shapes, initialize_params
from electra_jax.models.pooling_classifier import PoolingClassifier
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.ulmfit import DropoutRates, LstmConfig

CONFIG = EncoderConfig(
    vocab_size=50,
    embedding_size=8,
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=32,
)
EMBEDDING_NAMES = """
    embeddings.words.weight embeddings.positions.weight embeddings.segments.weight
    embeddings.norm.weight embeddings.norm.bias
"""
ENCODER_NAMES = """
    encoder.projection.weight encoder.projection.bias
    encoder.layers.0.query.weight encoder.layers.0.query.bias
    encoder.layers.0.key.weight encoder.layers.0.key.bias
    encoder.layers.0.value.weight encoder.layers.0.value.bias
    encoder.layers.0.mix.weight encoder.layers.0.mix.bias
    encoder.layers.0.attention_norm.weight encoder.layers.0.attention_norm.bias
    encoder.layers.0.expand.weight encoder.layers.0.expand.bias
    encoder.layers.0.contract.weight encoder.layers.0.contract.bias
    encoder.layers.0.output_norm.weight encoder.layers.0.output_norm.bias
"""
ELECTRA_HEAD_NAMES = """
    detector.hidden.weight detector.hidden.bias detector.output.weight detector.output.bias
    predictor.hidden.weight predictor.hidden.bias predictor.norm.weight predictor.norm.bias
    predictor.bias
"""
UNIDIRECTIONAL_NAMES = """
    head.layers.0.weight head.layers.0.bias
    summary.forward.weight_ih summary.forward.weight_hh
    summary.forward.bias_ih summary.forward.bias_hh
"""
BACKWARD_NAMES = """
    summary.backward.weight_ih summary.backward.weight_hh
    summary.backward.bias_ih summary.backward.bias_hh
"""
HEAD_NAMES = {
    "standard": "head.hidden.weight head.hidden.bias head.output.weight head.output.bias",
    "linear": "head.layers.0.weight head.layers.0.bias",
    "ann": """
        head.layers.0.weight head.layers.0.bias head.layers.1.weight head.layers.1.bias
        head.layers.2.weight head.layers.2.bias
    """,
    "spinalnet": """
        head.segments.0.weight head.segments.0.bias head.segments.1.weight head.segments.1.bias
        head.segments.2.weight head.segments.2.bias head.segments.3.weight head.segments.3.bias
        head.output.weight head.output.bias
    """,
    "lstm": UNIDIRECTIONAL_NAMES,
    "gru": UNIDIRECTIONAL_NAMES,
    "bilstm": UNIDIRECTIONAL_NAMES + BACKWARD_NAMES,
    "bigru": UNIDIRECTIONAL_NAMES + BACKWARD_NAMES,
    "svm": "",
}
AWD_LSTM_NAMES = """
    encoder.words.weight encoder.layers.0.weight_ih encoder.layers.0.weight_hh
    encoder.layers.0.bias_ih encoder.layers.0.bias_hh
"""
POOLING_HEAD_NAMES = """
    hidden.scale hidden.shift hidden.weight output.scale output.shift output.weight
"""


def assert_param_names(model, *name_groups):
    assert sorted(get_param_shapes(model)) == sorted(" ".join(name_groups).split())


def test_electra_has_stored_param_names():
    generator_names = ENCODER_NAMES.replace("encoder.", "generator.")
    model = Electra(CONFIG, CONFIG, ComputeConfig())
    assert_param_names(model, EMBEDDING_NAMES, ENCODER_NAMES, generator_names, ELECTRA_HEAD_NAMES)


@pytest.mark.parametrize("head", HEAD_NAMES)
def test_classifier_has_stored_param_names(head):
    model = Classifier(BERT_MODULES, CONFIG, HeadConfig(head, 3), ComputeConfig())
    assert_param_names(model, EMBEDDING_NAMES, ENCODER_NAMES, HEAD_NAMES[head])


def test_ulmfit_models_have_stored_param_names():
    config = LstmConfig(9, 4, 6, 1)
    assert_param_names(LanguageModel(config, DropoutRates()), AWD_LSTM_NAMES, "decoder_bias")
    classifier = PoolingClassifier(config, 2, DropoutRates())
    assert_param_names(classifier, AWD_LSTM_NAMES, POOLING_HEAD_NAMES)
    assert list(classifier.initialize_batch_stats()) == ["hidden.statistics", "output.statistics"]


def test_initial_params_have_google_electra_distributions():
    model = Electra(*PretrainSettings(preset="small").build_configs(99), ComputeConfig())
    params = initialize_params(model, 0)
    weight = params["encoder.layers.3.expand.weight"]
    assert np.abs(weight).max() <= 0.04 and weight.std() == pytest.approx(0.0176, abs=2e-4)
    glorot_limit = math.sqrt(6 / (128 + 256))
    assert np.abs(params["encoder.projection.weight"]).max() == pytest.approx(
        glorot_limit, rel=0.01
    )
    assert not params["predictor.bias"].any()
