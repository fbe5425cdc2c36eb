import math

import jax
import numpy as np
import pytest
import torch
import transformers as hf
from torch.nn import functional

from electra_jax import PretrainSettings
from electra_jax.data.pretraining_batches import PretrainingLoader
from electra_jax.data.token_cache import TokenCache
from electra_jax.hub.bert import ELECTRA
from electra_jax.hub.electra import find_electra
from electra_jax.models.electra import Electra
from electra_jax.models.params import bind_params, get_param_shapes, select_params
from electra_jax.models.transformer import ComputeConfig
from electra_jax.tasks.pretraining.replaced_token_detection import build_electra_objective
from tests.hub.hf_models import load_hf_model


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "published"), [("small", 13_549_057), ("base", 109_483_009)])
def test_param_counts_equal_google_electra(preset, published):
    discriminator, generator = PretrainSettings(preset=preset).build_configs(30_522)
    shapes = get_param_shapes(Electra(discriminator, generator, ComputeConfig()))

    def count_params(*prefixes):
        return sum(map(math.prod, select_params(shapes, prefixes).values()))

    with torch.device("meta"):
        hf_config = hf.ElectraConfig(**ELECTRA.build_hf_config(generator, "ForMaskedLM"))
        expected_generator_count = hf.ElectraForMaskedLM(hf_config).num_parameters()
    assert count_params("embeddings", "encoder", "detector") == published
    assert count_params("embeddings", "generator", "predictor") == expected_generator_count


@pytest.mark.slow
def test_logits_loss_and_gradients_equal_transformers(pretrained):
    sources = find_electra(str(pretrained / "model"), None)
    configs = [source.config.replace_dropout(0.0, 0.0) for source in sources]
    model, cache = Electra(*configs, ComputeConfig()), TokenCache(pretrained / "tokens")
    documents, vocabulary = cache.split_documents()[0], sources.discriminator.vocabulary
    loader = PretrainingLoader(
        cache, documents, vocabulary, length=64, batch_size=3, fill_rows=True, seed=0
    )
    batch, objective = loader.get_batch(0, np.arange(3)).arrays, build_electra_objective(model)
    inputs = batch.inputs
    assert inputs.segment_ids.max() > 1

    def compute_loss(params):
        sums, counts = objective.sum_terms(params, {}, batch)[0], objective.count_terms(batch)
        return objective.compute_loss({name: sums[name] / counts[name] for name in sums})

    @jax.jit
    def run_model(params):
        bound = bind_params(model, params)
        masked_inputs = inputs._replace(input_ids=batch.masked_input_ids)
        logits = bound.run_generator(masked_inputs, batch.masked_positions)
        return jax.value_and_grad(compute_loss)(params), bound(batch, False), logits

    params = sources.load_params(get_param_shapes(model))
    (loss, grads), output, mlm_logits = jax.tree.map(np.asarray, run_model(params))
    mlm_logits = mlm_logits.reshape(*batch.masked_positions.shape, -1)

    discriminator = load_hf_model(hf.AutoModelForPreTraining, pretrained / "model")
    generator = load_hf_model(hf.AutoModelForMaskedLM, pretrained / "generator")
    generator.electra.embeddings = discriminator.electra.embeddings
    generator.generator_lm_head.weight = discriminator.electra.embeddings.word_embeddings.weight
    mlm_losses, detection_losses = [], []
    for row, segment_id in {(r, i) for r in range(3) for i in inputs.segment_ids[r] if i}:
        in_example = inputs.segment_ids[row] == segment_id
        slots = batch.is_masked[row] & in_example[batch.masked_positions[row]]
        positions = torch.tensor(batch.masked_positions[row][slots] - in_example.argmax())
        input_ids, masked_ids, type_ids = (
            torch.tensor(array[row][in_example]).long()
            for array in (inputs.input_ids, batch.masked_input_ids, inputs.token_type_ids)
        )
        logits = generator(masked_ids[None], token_type_ids=type_ids[None]).logits[0, positions]
        np.testing.assert_allclose(mlm_logits[row][slots], logits.detach(), atol=1e-4)
        mlm_losses.append(functional.cross_entropy(logits, input_ids[positions], reduction="none"))
        sampled_ids = torch.tensor(output.sampled_ids[row][slots]).long()
        corrupted_ids = input_ids.index_put((positions,), sampled_ids)
        logits = discriminator(corrupted_ids[None], token_type_ids=type_ids[None]).logits[0]
        actual = output.discriminator_logits[row][in_example]
        np.testing.assert_allclose(actual, logits.detach(), atol=1e-4)
        is_replaced = (corrupted_ids != input_ids).float()
        detection_losses.append(torch.nn.BCEWithLogitsLoss(reduction="none")(logits, is_replaced))
    expected_loss = torch.cat(mlm_losses).mean() + 50 * torch.cat(detection_losses).mean()
    expected_loss.backward()
    assert loss == pytest.approx(expected_loss.item(), abs=1e-4)
    for name, grad in grads.items():
        reference = generator if name.startswith(("generator", "predictor")) else discriminator
        expected = reference.get_parameter(ELECTRA.to_hf_parameter_name(name)).grad
        np.testing.assert_allclose(grad, expected, atol=1e-4, err_msg=name)
