import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional

from electra_jax.data.example_batches import LabeledBatch, pack_examples
from electra_jax.data.packing import TokenSequences
from electra_jax.data.rng_keys import derive_step_key, fold_in
from electra_jax.models.params import bind_params, initialize_params
from electra_jax.models.pooling_classifier import PoolingClassifier, update_batch_stats
from electra_jax.settings.ulmfit import CLASSIFIER_DROPOUT, DropoutRates

pytestmark = pytest.mark.slow

INPUT_IDS = [[2, 11, 12, 13, 14], [2], [2, 20, 21], [2, 30, 9, 9, 31, 32, 33]]


def build_batch(example_indices, first_trainable_layer=0):
    step_key = derive_step_key(0, 0)
    examples = pack_examples(TokenSequences.from_lists(INPUT_IDS), example_indices, 12, step_key)
    step_values = fold_in(step_key, 1), np.array([first_trainable_layer])
    return LabeledBatch(examples, None, examples.is_present, step_values)


def compute_training_logits(model, params, batch):
    return bind_params(model, params).compute_training_logits(batch, lambda sums: sums)


def test_classifier_equals_torch_and_frozen_layers_have_no_gradient(imported_model, torch_model):
    model = PoolingClassifier(imported_model.config, 3, DropoutRates())
    params = initialize_params(model, 0, imported_model.params)
    indices = np.array([[0, 1, 2], [3, -1, -1], [-1, -1, -1]])
    batch, is_present = build_batch(indices), indices >= 0

    def compute_loss(params, batch):
        logits, batch_stats = compute_training_logits(model, params, batch)
        return jnp.sin(logits).sum(where=is_present[..., None]), (logits, batch_stats)

    compute_grads = jax.jit(jax.grad(compute_loss, has_aux=True))
    grads, (logits, batch_stats) = compute_grads(params, batch)

    outputs = [torch_model.encode(input_ids)[0] for input_ids in INPUT_IDS]
    x = torch.stack([torch.cat([states[-1], states.amax(0), states.mean(0)]) for states in outputs])
    for name in "hidden", "output":
        x = functional.batch_norm(x.relu() if name == "output" else x, None, None, training=True)
        x = x @ torch.tensor(params[f"{name}.weight"]).T
    x.sin().sum().backward()
    np.testing.assert_allclose(logits[is_present], x.detach(), atol=1e-4)
    for name, expected in torch_model.get_encoder_grads().items():
        np.testing.assert_allclose(grads[name], expected, atol=1e-3 * expected.abs().max())

    # After one step, the running statistics equal that batch's.
    running_stats = update_batch_stats(model.initialize_batch_stats(), batch_stats)
    run_inference = jax.jit(
        lambda params: bind_params(model, params)(batch.examples, running_stats)
    )
    np.testing.assert_allclose(run_inference(params)[is_present], x.detach(), atol=1e-4)

    top_layer_grads, _ = compute_grads(params, build_batch(indices, first_trainable_layer=3))
    for name, grad in top_layer_grads.items():
        is_trainable = name.startswith(("encoder.layers.2.", "hidden.", "output."))
        np.testing.assert_array_equal(grad, grads[name] * is_trainable)


def test_logits_are_invariant_to_packing(imported_model):
    model = PoolingClassifier(imported_model.config, 3, CLASSIFIER_DROPOUT)
    params = initialize_params(model, 0, imported_model.params)

    @jax.jit
    def compute_logits(batch):
        logits, batch_stats = compute_training_logits(model, params, batch)
        return logits, bind_params(model, params)(batch.examples, batch_stats)

    packed = np.array([[2, 1, 0], [3, -1, -1], [-1, -1, -1], [-1, -1, -1]])
    unpacked = np.array([[index, -1, -1] for index in (2, 1, 0, 3)])
    actual, expected = (
        np.array(compute_logits(build_batch(indices)))[:, indices >= 0]
        for indices in (packed, unpacked)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    training_logits, inference_logits = actual
    assert not np.allclose(training_logits, inference_logits, atol=1e-2)
