"""Optimized PyTorch workloads for the recurrent models.

They use oneDNN's fused LSTM, fused AdamW, a compiled softmax loss, and batches sorted by length
whose padding is not masked inside the LSTM.
"""

from itertools import pairwise

import numpy as np
import torch
from harness import Workload
from torch.nn import functional
from torch_peers import update_params

from electra_jax.data.packing import HostBatch, TokenSequences
from electra_jax.settings.ulmfit import DropoutRates, LstmConfig


def build_head(cell: str, bidirectional: bool, x: np.ndarray, hidden_size: int) -> Workload:
    layer_class = getattr(torch.nn, cell.upper())
    layer = layer_class(x.shape[-1], hidden_size, batch_first=True, bidirectional=bidirectional)
    inputs = torch.tensor(x, requires_grad=True)

    def run_step(_: int) -> int:
        carry = layer(inputs)[1]
        hidden = carry[0] if cell == "lstm" else carry
        torch.autograd.grad(hidden.sum(), [inputs, *layer.parameters()])
        return x[..., 0].size

    return run_step


class AwdLstm(torch.nn.Module):
    def __init__(self, config: LstmConfig, rates: DropoutRates) -> None:
        super().__init__()
        self.words = torch.nn.Embedding(config.vocab_size, config.embedding_size)
        torch.nn.init.uniform_(self.words.weight, -0.1, 0.1)
        self.layers = torch.nn.ModuleList(torch.nn.LSTM(*s) for s in pairwise(config.layer_sizes))
        self.rates = rates

    def forward(self, input_ids: torch.Tensor, carries: list) -> torch.Tensor:
        """Return the last layer's outputs, and update `carries` in place."""
        word_mask = functional.dropout(torch.ones(len(self.words.weight), 1), self.rates.words)
        x = self.words(input_ids) * word_mask[input_ids]
        for depth, layer in enumerate(self.layers):
            x = apply_locked_dropout(x, self.rates.between if depth else self.rates.input)
            dropped = {"weight_hh_l0": functional.dropout(layer.weight_hh_l0, self.rates.recurrent)}
            x, carry = torch.func.functional_call(layer, dropped, (x, carries[depth]))
            carries[depth] = tuple(state.detach() for state in carry)
        return x


def apply_locked_dropout(x: torch.Tensor, rate: float) -> torch.Tensor:
    return x * functional.dropout(torch.ones(x.shape[1:]), rate)


@torch.compile(dynamic=False)
def compute_language_model_loss(x, dropped, embeddings, bias, targets):
    logits = functional.linear(dropped.flatten(0, 1), embeddings, bias)
    penalties = 2 * dropped.square().mean() + x.diff(dim=0).square().mean()
    return functional.cross_entropy(logits, targets.ravel()) + penalties


def build_language_model(
    config: LstmConfig, rates: DropoutRates, batches: list[HostBatch]
) -> Workload:
    encoder, carries = AwdLstm(config, rates), [None] * config.num_layers
    bias = torch.zeros(config.vocab_size, requires_grad=True)
    optimizer = torch.optim.AdamW([*encoder.parameters(), bias], fused=True)

    def run_step(step: int) -> int:
        batch, _, token_count = batches[step % len(batches)]
        input_ids, targets = (
            torch.tensor(ids.T).long() for ids in (batch.input_ids, batch.targets)
        )
        x = encoder(input_ids, carries)
        dropped = apply_locked_dropout(x, rates.output)
        loss = compute_language_model_loss(x, dropped, encoder.words.weight, bias, targets)
        update_params(loss, optimizer)
        return token_count

    return run_step


def build_classifier(
    config: LstmConfig, rates: DropoutRates, texts: TokenSequences, batch_size: int, is_frozen: bool
) -> Workload:
    """Every step uses the batch of median length."""
    encoder, layers = AwdLstm(config, rates).requires_grad_(not is_frozen), []
    layer_configs = (3 * config.embedding_size, 50, rates.output), (50, 2, rates.head)
    for in_size, out_size, rate in layer_configs:
        linear = torch.nn.Linear(in_size, out_size, bias=False)
        layers += [torch.nn.BatchNorm1d(in_size), torch.nn.Dropout(rate), linear, torch.nn.ReLU()]
    head = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], fused=True)
    indices = np.argsort(texts.lengths)[len(texts) // 2 :][:batch_size]
    input_ids = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(texts.input_ids[texts.starts[i] :][: texts.lengths[i]]) for i in indices]
    )
    lengths, labels = torch.tensor(texts.lengths[indices]), torch.arange(batch_size) % 2
    is_padding = (torch.arange(len(input_ids))[:, None] >= lengths)[..., None]

    def run_step(_: int) -> int:
        x = encoder(input_ids, [None] * config.num_layers)
        mean = x.masked_fill(is_padding, 0).sum(0) / lengths[:, None]
        pooled = [x[lengths - 1, range(batch_size)], x.masked_fill(is_padding, -1).max(0)[0], mean]
        update_params(functional.cross_entropy(head(torch.cat(pooled, 1)), labels), optimizer)
        return int(lengths.sum())

    return run_step
