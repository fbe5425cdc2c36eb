"""A small AWD-LSTM language model in PyTorch, and its files in fastai's format."""

import pickle

import torch

from electra_jax.data.fastai_tokens import SPECIAL_WORDS
from electra_jax.hub.resolve import find_model
from electra_jax.hub.ulmfit import UlmfitModel
from tests.samples import WORDS

VOCABULARY = [*SPECIAL_WORDS, *WORDS[:29], "xxfake", "xxfake"]
WEIGHT_FILE = "finetuned_weights_20.pth"


class TorchLanguageModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words = torch.nn.Embedding(len(VOCABULARY), 8)
        sizes = (8, 12), (12, 12), (12, 8)
        self.layers = torch.nn.ModuleList(torch.nn.LSTM(*size, batch_first=True) for size in sizes)
        self.bias = torch.nn.Parameter(torch.randn(len(VOCABULARY)))

    def encode(self, input_ids, carries=(None,) * 3):
        x, final_carries = self.words(torch.tensor(input_ids).long()), []
        for layer, carry in zip(self.layers, carries, strict=True):
            x, carry = layer(x, carry)
            final_carries.append(tuple(state.detach() for state in carry))
        return x, final_carries

    def compute_losses(self, x, targets):
        logits, targets = x @ self.words.weight.T + self.bias, torch.tensor(targets).long()
        return torch.nn.functional.cross_entropy(logits.mT, targets, reduction="none")

    def get_encoder_grads(self):
        """Return the gradients under electra-jax's parameter names."""
        return {
            "encoder." + name.removesuffix("_l0"): param.grad
            for name, param in self.named_parameters()
            if name != "bias"
        }

    def build_fastai_state(self):
        embeddings = self.words.weight.data
        state = {"0.encoder.weight": embeddings, "0.encoder_dp.emb.weight": embeddings}
        for depth, layer in enumerate(self.layers):
            state |= layer.state_dict(prefix=f"0.rnns.{depth}.module.")
            state[f"0.rnns.{depth}.weight_hh_l0_raw"] = layer.weight_hh_l0.data
            state[f"0.rnns.{depth}.module.weight_hh_l0"] = 2 * layer.weight_hh_l0.data
        return state | {"1.decoder.weight": embeddings, "1.decoder.bias": self.bias.data}

    def write_fastai_model(self, directory):
        directory.mkdir(exist_ok=True)
        torch.save(self.build_fastai_state(), directory / WEIGHT_FILE)
        (directory / "vocab.pkl").write_bytes(pickle.dumps(VOCABULARY))
        return directory


def load_ulmfit_model(directory):
    return UlmfitModel.load(find_model(directory))
