"""The training job of ULMFiT's language model, for pretraining and for finetuning."""

import math
from functools import cache
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from electra_jax.data.streams import StreamBatch, StreamLoader
from electra_jax.models.awd_lstm import LanguageModel
from electra_jax.models.params import Params, bind_params
from electra_jax.settings.runtime import Runtime
from electra_jax.settings.ulmfit import DropoutRates, LanguageModelRecipe, LstmConfig
from electra_jax.training.devices import choose_compute_config
from electra_jax.training.job import TrainingJob
from electra_jax.training.one_cycle import OneCycleSchedule, build_grouped_adam
from electra_jax.training.parallel import BatchSharding
from electra_jax.training.step import Metrics, Objective

# AR and TAR, from Merity et al. section 4.6, with fastai's coefficients.
COEFFICIENTS = {"cross_entropy": 1.0, "activation": 2.0, "temporal_activation": 1.0}
CARRY_PREFIX = "state."


def build_language_model_job(
    config: LstmConfig,
    params: Params,
    loader: StreamLoader,
    recipe: LanguageModelRecipe,
    steps: int,
    runtime: Runtime,
    layer_decay: float = 1.0,
) -> TrainingJob:
    # Unlike a transformer, an LSTM is fastest with the largest microbatch.
    row_count, layer_count = loader.stream_count, config.num_layers
    microbatch_size = math.ceil(row_count / jax.device_count() / (runtime.accumulation or 1))
    lstm_size = sum(4 * size * (inputs + size) for inputs, size in pairwise(config.layer_sizes))
    dtype = choose_compute_config(runtime).dtype
    return TrainingJob(
        title="Training the language model",
        params=params,
        model_state={
            f"{CARRY_PREFIX}{depth}": np.zeros((2, row_count, size), np.float32)
            for depth, size in enumerate(config.layer_sizes[1:])
        },
        objective=build_language_model_objective(config, recipe.dropouts, dtype),
        # The decoder is tied to the embeddings, so here they belong to the top group.
        optimizer=build_grouped_adam(layer_count, 0, layer_decay, recipe.weight_decay, recipe.clip),
        get_hyperparameters=OneCycleSchedule(
            recipe.stages, steps, recipe.learning_rate, layer_count + 1
        ),
        steps=steps,
        sharding=BatchSharding(row_count, microbatch_size),
        get_batch=loader.get_batch,
        evaluate_every=steps,
        flops_per_token=6 * (lstm_size + config.vocab_size * config.embedding_size),
    )


@cache
def build_language_model_objective(
    config: LstmConfig, rates: DropoutRates, dtype: type
) -> Objective[StreamBatch[Array]]:
    """The model state is each stream's carry, which a microbatch reads and writes for its rows."""
    model = LanguageModel(config, rates, dtype)
    names = [f"{CARRY_PREFIX}{depth}" for depth in range(config.num_layers)]

    def sum_terms(
        params: Params, state: Params, batch: StreamBatch[Array]
    ) -> tuple[Metrics, Params]:
        streams = batch.stream_indices
        carries = [tuple(jnp.take(state[name], streams, axis=1, mode="clip")) for name in names]
        sums, carries = bind_params(model, params).sum_training_losses(batch, carries)
        return sums, {
            name: jnp.zeros_like(state[name]).at[:, streams].set(jnp.stack(carry), mode="drop")
            for name, carry in zip(names, carries, strict=True)
        }

    def count_terms(batch: StreamBatch[Array]) -> Metrics:
        tokens, transitions = batch.is_present.sum(), batch.is_present[..., 1:].sum()
        return {"cross_entropy": tokens, "activation": tokens, "temporal_activation": transitions}

    return Objective(sum_terms, count_terms, COEFFICIENTS, update_state=lambda _, carries: carries)


def compute_unigram_log_probabilities(counts: np.ndarray) -> np.ndarray:
    """Use add-one smoothing."""
    return np.log((counts + 1) / (counts + 1).sum()).astype(np.float32)
