"""The default and the published pretraining recipe, as jobs for the training loop."""

import math
from dataclasses import asdict
from functools import partial
from typing import Any

import jax

from electra_jax.common.errors import UserError
from electra_jax.data.masking import MASK_RATE, MASK_TOKEN_FRACTION
from electra_jax.data.pretraining_batches import PretrainingLoader
from electra_jax.data.token_cache import TokenCache
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.hub.electra import ElectraManifest, PretrainedElectra
from electra_jax.models.electra import Electra
from electra_jax.models.local_init import apply_local_attention_init
from electra_jax.models.overlap_heads import apply_overlap_heads, build_update_masks
from electra_jax.models.params import get_param_shapes, initialize_params
from electra_jax.settings.pretrain import PRESET_OVERRIDES, PretrainSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.pretraining import replaced_token_detection as rtd
from electra_jax.training import devices, optimizers
from electra_jax.training.job import TrainingJob
from electra_jax.training.parallel import BatchSharding

# Google's ELECTRA.
WEIGHT_DECAY, MAX_GRADIENT_NORM = 0.01, 1.0
EVALUATION_COUNT, MIN_EVALUATION_INTERVAL, MAX_EVALUATION_INTERVAL = 10, 50, 10_000


def build_manifest(
    settings: PretrainSettings, vocabulary: Vocabulary, pretrained: PretrainedElectra | None
) -> ElectraManifest:
    """Return the model configs, and a recipe with everything else that determines the weights."""
    discriminator, generator = settings.build_configs(
        len(vocabulary), vocabulary.get_special_id("pad")
    )
    if pretrained:
        discriminator = settings.apply_dropout(pretrained.discriminator.config)
        generator = discriminator.replace_hidden_size(
            max(64, discriminator.hidden_size // 192 * 64)
        )
    if pretrained and pretrained.generator:
        generator = settings.apply_dropout(pretrained.generator.config)
        tied = "vocab_size", "embedding_size", "max_position_embeddings"
        if any(getattr(generator, name) != getattr(discriminator, name) for name in tied):
            raise UserError(f"{pretrained.generator.name} does not share the embeddings of --init.")
    published, preset = settings.as_published, settings.resolved
    uses_local_init = not (published or pretrained)
    recipe = {
        "name": "as-published" if published else "default",
        **{name: value for name, value in asdict(settings).items() if name != "as_published"},
        **{name: getattr(preset, name) for name in PRESET_OVERRIDES},
        "base_model": pretrained and pretrained.discriminator.hub_name,
        "attention_dropout": discriminator.attention_probs_dropout_prob,
        "batch_counts": "examples" if published else "full rows",
        "first_weights": "--init" if pretrained else "truncated normal" if published else "local",
        "optimizer": "AdamW without bias correction" if published else "AdamW",
        "betas": [optimizers.BETA1, optimizers.BETA2],
        "epsilon": optimizers.EPSILON,
        "weight_decay": WEIGHT_DECAY,
        "clip": MAX_GRADIENT_NORM,
        "warmup_share": optimizers.WARMUP_FRACTION,
        "hold_share": preset.hold_fraction if uses_local_init else 0,
        # Their signal is in single dimensions, which dropout would destroy.
        "overlap_heads": preset.overlap_heads and uses_local_init and not preset.dropout,
        "decay": "linear",
        "mask_rate": MASK_RATE,
        "shown_as_mask": MASK_TOKEN_FRACTION,
        "detection_weight": rtd.DISCRIMINATOR_LOSS_WEIGHT,
    }
    return ElectraManifest(discriminator, generator, recipe)


def count_flops_per_token(manifest: ElectraManifest, length: int) -> float:
    configs = manifest.discriminator, manifest.generator
    logit_flops = 6 * MASK_RATE * configs[0].vocab_size * configs[0].embedding_size
    return logit_flops + sum(config.count_flops_per_token(length) for config in configs)


def build_electra_job(
    manifest: ElectraManifest,
    cache: TokenCache,
    vocabulary: Vocabulary,
    settings: PretrainSettings,
    runtime: Runtime,
    pretrained: PretrainedElectra | None = None,
) -> tuple[TrainingJob, dict[str, Any]]:
    """Return the job, and statistics of its model and corpus."""
    preset, published, config = settings.resolved, settings.as_published, manifest.discriminator
    build_loader = partial(
        PretrainingLoader, cache, length=preset.length, batch_size=preset.batch_size
    )
    training, held_out = cache.split_documents()
    loader = build_loader(training, vocabulary, fill_rows=not published, seed=settings.seed)
    # The rows and masks do not depend on the seed or the recipe, so that runs are comparable.
    held_out_loader = build_loader(held_out, vocabulary, fill_rows=True, seed=0)

    model = Electra(
        config, manifest.generator, devices.choose_compute_config(runtime), len(vocabulary)
    )
    loaded = pretrained.load_params(get_param_shapes(model)) if pretrained else None
    params, update_masks = initialize_params(model, settings.seed, loaded), {}
    if not (pretrained or published):
        encoders = {"encoder": config, "generator": manifest.generator}
        gain = preset.embedding_gain
        apply_local_attention_init(params, encoders, cache.token_counts, gain, settings.seed)
    # The manifests of release 0.1.0 have neither `overlap_heads` nor `hold_share`.
    if manifest.recipe.get("overlap_heads"):
        special_ids = [vocabulary.get_special_id(name) for name in ("cls", "sep", "mask")]
        apply_overlap_heads(params, config, special_ids)
        update_masks = build_update_masks(params, config)
    hold_fraction = manifest.recipe.get("hold_share", 0)
    linear_schedule = partial(optimizers.compute_linear_schedule, hold_fraction=hold_fraction)
    schedule = optimizers.compute_electra_schedule if published else linear_schedule

    device_rows = math.ceil(preset.batch_size / jax.device_count())
    max_rows = devices.get_microbatch_tokens(config.hidden_size) // preset.length
    microbatch_size = devices.choose_microbatch_size(device_rows, max_rows, runtime)
    interval = max(MIN_EVALUATION_INTERVAL, preset.steps // EVALUATION_COUNT)
    job = TrainingJob(
        title="Pretraining",
        params=params,
        objective=rtd.build_electra_objective(model),
        optimizer=optimizers.build_adamw(
            weight_decay=WEIGHT_DECAY,
            max_norm=MAX_GRADIENT_NORM,
            bias_correction=not published,
            get_rate_multiplier=lambda name: update_masks.get(name, 1.0),
        ),
        get_hyperparameters=lambda step: {
            "rate": preset.learning_rate * schedule(step, preset.steps)
        },
        steps=preset.steps,
        sharding=BatchSharding(preset.batch_size, microbatch_size),
        get_batch=loader.get_batch,
        evaluate=rtd.ElectraEvaluator(model, held_out_loader, cache.token_counts, microbatch_size),
        evaluate_every=min(MAX_EVALUATION_INTERVAL, interval),
        checkpoint_at_end=True,
        flops_per_token=count_flops_per_token(manifest, preset.length),
    )
    return job, {
        "vocab_size": len(vocabulary),
        "parameters": sum(value.size for value in params.values()),
        "training_tokens": loader.spans.token_count,
        "held_out_tokens": held_out_loader.spans.token_count,
        "passes": loader.spans.count_epochs(preset.steps, preset.batch_size),
    }
