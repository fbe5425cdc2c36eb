from dataclasses import replace

import jax
import numpy as np
import pytest
import torch

from electra_jax.data.streams import StreamLoader
from electra_jax.models import awd_lstm, layers
from electra_jax.models.awd_lstm import LanguageModel
from electra_jax.models.params import bind_params, initialize_params
from electra_jax.ops import chunked_cross_entropy
from electra_jax.settings.ulmfit import CLASSIFIER_DROPOUT, DropoutRates, LstmConfig
from electra_jax.tasks.pretraining.language_model import build_language_model_objective


def build_loader(stream_count, window, vocab_size=40):
    """Return a loader with two steps per epoch, of which the second has padding."""
    tokens = np.random.default_rng(0).integers(vocab_size, size=2 * stream_count * window - 2)
    return StreamLoader(
        tokens, np.array([0]), np.array([len(tokens)]), stream_count, window, seed=0
    )


def test_losses_equal_torch(imported_model, torch_model):
    batch = build_loader(3, 50).get_batch(0, np.arange(3)).arrays
    model = LanguageModel(imported_model.config, CLASSIFIER_DROPOUT)
    actual = jax.jit(lambda params: bind_params(model, params)(batch))(imported_model.params)
    expected = torch_model.compute_losses(torch_model.encode(batch.input_ids)[0], batch.targets)
    np.testing.assert_allclose(actual, expected.detach(), atol=2e-6)


@pytest.mark.slow
def test_objective_with_carry_and_penalties_equals_torch(imported_model, torch_model, monkeypatch):
    monkeypatch.setattr(chunked_cross_entropy, "CPU_CHUNK_SIZE", 4)
    objective = build_language_model_objective(imported_model.config, DropoutRates(), np.float32)

    def compute_loss(params, model_state, batch):
        sums, aux = objective.sum_terms(params, model_state, batch)
        counts = objective.count_terms(batch)
        loss = objective.compute_loss({name: sums[name] / counts[name] for name in sums})
        return loss, objective.update_state(model_state, aux)

    run_step, loader = jax.jit(jax.value_and_grad(compute_loss, has_aux=True)), build_loader(3, 5)
    # The first step of an epoch must ignore this state.
    model_state = {
        f"state.{depth}": np.ones((2, 3, size), np.float32)
        for depth, size in enumerate([12, 12, 8])
    }
    carries = (None,) * 3
    for step in range(2):
        permuted_batch = loader.get_batch(step, np.array([2, 0, 3, 1])).arrays
        (loss, model_state), grads = run_step(imported_model.params, model_state, permuted_batch)
        batch = loader.get_batch(step, np.arange(3)).arrays
        x, carries = torch_model.encode(batch.input_ids, carries)
        mask = torch.tensor(batch.is_present)
        penalties = 2 * x[mask].square().mean() + x.diff(dim=1)[mask[:, 1:]].square().mean()
        expected_loss = torch_model.compute_losses(x, batch.targets)[mask].mean() + penalties
        assert loss == pytest.approx(expected_loss.item(), abs=1e-5)
    assert not mask.all()
    expected_loss.backward()
    for name, expected in torch_model.get_encoder_grads().items():
        np.testing.assert_allclose(grads[name], expected, atol=2e-5, rtol=1e-4, err_msg=name)
    np.testing.assert_allclose(grads["decoder_bias"], torch_model.bias.grad, atol=1e-6)


@pytest.mark.slow
def test_each_dropout_site_has_its_rate_and_mask_structure(monkeypatch):
    rates = DropoutRates(words=0.1, input=0.2, recurrent=0.3, between=0.4, output=0.5)
    model, loader = LanguageModel(LstmConfig(3000, 32, 48, 2), rates), build_loader(256, 12, 3000)
    batch, next_batch = (loader.get_batch(step, np.arange(256)).arrays for step in (0, 1))
    masks_by_rate = {}

    def install_spy(module, name):
        dropout = getattr(module, name)

        def record_mask(x, *arguments):
            masks_by_rate[arguments[-1]] = dropout(np.ones(x.shape, np.float32), *arguments)
            return dropout(x, *arguments)

        monkeypatch.setattr(module, name, record_mask)

    install_spy(awd_lstm, "apply_dropout")
    install_spy(awd_lstm, "apply_pairwise_dropout")
    install_spy(layers, "apply_dropout")

    def sum_losses(model, params, batch):
        return bind_params(model, params).sum_training_losses(batch, None)[0]

    params = initialize_params(model, 0)
    run_model = jax.jit(lambda *arguments: (sum_losses(model, *arguments), dict(masks_by_rate)))
    sums, masks = jax.tree.map(np.asarray, run_model(params, batch))
    _, next_masks = run_model(params, next_batch)
    assert sorted(masks) == [0.1, 0.2, 0.3, 0.4, 0.5]
    for rate, mask in masks.items():
        np.testing.assert_allclose(np.unique(mask), [0, 1 / (1 - rate)], rtol=1e-6)
        assert (mask == 0).mean() == pytest.approx(rate, abs=0.03)
        assert (mask != next_masks[rate]).any()
    for mask in masks[rates.input], masks[rates.between], masks[rates.output]:
        assert (mask == mask[0]).all(), "the mask is constant over time"
        assert len(np.unique(mask[0], axis=0)) > 240
    assert masks[rates.recurrent].shape == (4 * 32, 32)
    is_dropped, input_ids = masks[rates.words] == 0, batch.input_ids.T
    assert (is_dropped == is_dropped[..., :1]).all()
    assert not set(input_ids[is_dropped[..., 0]]) & set(input_ids[~is_dropped[..., 0]])

    # AR uses the output after dropout, which doubles its mean square here. TAR uses it before.
    baseline = LanguageModel(model.encoder.config, replace(rates, output=0))
    expected = jax.jit(lambda *arguments: sum_losses(baseline, *arguments))(params, batch)
    assert sums["activation"] / expected["activation"] == pytest.approx(2, rel=0.05)
    np.testing.assert_allclose(sums["temporal_activation"], expected["temporal_activation"], 1e-5)
