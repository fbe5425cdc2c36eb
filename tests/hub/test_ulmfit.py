import numpy as np
import torch

from electra_jax.data.word_vocabulary import WordVocabulary
from tests.models.torch_lstm import VOCABULARY, TorchLanguageModel, load_ulmfit_model


def test_replace_vocabulary_copies_known_rows_and_uses_mean_for_new_words(tmp_path):
    torch_model = TorchLanguageModel()
    model = load_ulmfit_model(torch_model.write_fastai_model(tmp_path))
    params = model.replace_vocabulary(WordVocabulary(["new", VOCABULARY[11]])).params
    tables = {"encoder.words.weight": torch_model.words.weight, "decoder_bias": torch_model.bias}
    for name, table in tables.items():
        expected = torch.stack([table.mean(0), table[11]]).detach()
        np.testing.assert_allclose(params[name], expected, atol=1e-6)
