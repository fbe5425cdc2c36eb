import pytest

from tests.models.torch_lstm import TorchLanguageModel, load_ulmfit_model


@pytest.fixture
def torch_model():
    return TorchLanguageModel()


@pytest.fixture
def imported_model(torch_model, tmp_path):
    return load_ulmfit_model(torch_model.write_fastai_model(tmp_path))
