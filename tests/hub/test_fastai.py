import pickle
import sys
import types

import numpy as np
import pytest
import torch

from electra_jax import UserError
from electra_jax.settings.ulmfit import LstmConfig
from tests.hub.hf_models import MkdirOnUnpickle
from tests.models.torch_lstm import VOCABULARY, WEIGHT_FILE, TorchLanguageModel, load_ulmfit_model


@pytest.fixture
def torch_model():
    return TorchLanguageModel()


@pytest.fixture
def model_directory(torch_model, tmp_path):
    return torch_model.write_fastai_model(tmp_path / "fastai")


@pytest.mark.parametrize("prefix", ["", "0.module."])
def test_encoder_loads_standalone_or_from_classifier(model_directory, torch_model, prefix):
    state = torch_model.build_fastai_state()
    encoder_state = {prefix + name[2:]: state[name] for name in state if name.startswith("0.")}
    torch.save(encoder_state, model_directory / WEIGHT_FILE)
    model = load_ulmfit_model(model_directory)
    assert model.config == LstmConfig(len(VOCABULARY), 8, 12, 3)
    assert model.vocabulary.words == VOCABULARY
    expected = torch_model.layers[1].weight_hh_l0.data
    np.testing.assert_array_equal(model.params["encoder.layers.1.weight_hh"], expected)


@pytest.mark.parametrize("is_zip", [True, False])
def test_optimizer_state_is_ignored(model_directory, torch_model, is_zip):
    fastcore_list = type("L", (), {"__module__": "fastcore.foundation"})
    hyperparameters = fastcore_list()
    hyperparameters.items = [{"lr": np.float64(1e-3), "mom": 0.8}]
    opt_state = {"state": [{"grad_avg": torch.zeros(3), "step": 5}], "hypers": hyperparameters}
    with pytest.MonkeyPatch.context() as patch:
        for module in "fastcore", "fastcore.foundation":
            patch.setitem(sys.modules, module, types.SimpleNamespace(L=fastcore_list))
        content = {"model": torch_model.build_fastai_state(), "opt": opt_state}
        torch.save(content, model_directory / WEIGHT_FILE, _use_new_zipfile_serialization=is_zip)
    params = load_ulmfit_model(model_directory).params
    np.testing.assert_array_equal(params["decoder_bias"], torch_model.bias.data)


@pytest.mark.parametrize(
    ("name", "message"),
    [(WEIGHT_FILE, "contains more than weights"), ("vocab.pkl", "is not only a list of words")],
)
def test_pickle_with_code_is_rejected_without_execution(
    model_directory, torch_model, tmp_path, name, message
):
    payload, path = MkdirOnUnpickle(tmp_path / "executed"), model_directory / name
    if name == WEIGHT_FILE:
        torch.save({"model": torch_model.build_fastai_state(), "opt": payload}, path)
    else:
        path.write_bytes(pickle.dumps([*VOCABULARY, payload]))
    with pytest.raises(UserError, match=f"{name} is corrupt, or {message}"):
        load_ulmfit_model(model_directory)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.pkl", pickle.dumps(VOCABULARY[:-1]), "39 words, but its embedding table has 40"),
        ("vocab.pkl", pickle.dumps({"a": 1}), "is not a fastai vocabulary"),
        ("vocab.pkl", b"", "vocab.pkl is corrupt"),
        ("other.pth", b"", f"{WEIGHT_FILE}, other.pth"),
    ],
    ids=["size_mismatch", "not_a_list", "empty_file", "two_weight_files"],
)
def test_invalid_directory_error_names_cause(model_directory, name, content, message):
    (model_directory / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_ulmfit_model(model_directory)
