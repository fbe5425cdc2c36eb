"""Estimates of a pretraining run's size, memory and duration."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike
from electra_jax.corpus.files.articles import read_articles
from electra_jax.data.masking import MASK_RATE
from electra_jax.data.spans import SpanIndex
from electra_jax.data.token_cache import TokenCache, write_token_cache
from electra_jax.hub.electra import ElectraManifest
from electra_jax.models.electra import Electra
from electra_jax.models.params import get_param_shapes
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.accelerators import ACCELERATORS, Accelerator
from electra_jax.settings.pretrain import PretrainSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.pretraining.electra import find_pretrained_model, prepare_vocabulary
from electra_jax.tasks.pretraining.electra_job import build_manifest, count_flops_per_token
from electra_jax.training.devices import ACCELERATOR_MICROBATCH_ELEMENTS, choose_microbatch_size

# An assumption. Levanter reports 35% for 345M parameters on TPU v3; smaller models reach less.
UTILIZATION_AT_HIDDEN_SIZE_768 = 0.3
# The parameter, two Adam moments, the accumulated and the microbatch gradient, and a bf16 copy.
BYTES_PER_PARAMETER = 22


@dataclass(frozen=True)
class Plan:
    corpus_tokens: int
    training_tokens: int
    passes: float
    """The number of epochs."""
    parameters: int
    devices: int
    gibibytes_per_device: float
    gibibytes_available: int
    hours: float
    assumptions: tuple[str, ...]


def plan(
    text: Sequence[PathLike],
    settings: PretrainSettings | None = None,
    runtime: Runtime | None = None,
    tpu: str = "v3-8",
) -> Plan:
    """Count a pretraining run's tokens and epochs, and estimate its memory and duration.

    Args:
        text: Files or directories of text.
        settings: As for `pretrain`.
        runtime: As for `pretrain`.
        tpu: An accelerator type, such as v3-8 or h100-1.

    Returns:
        The counts, and the estimates with their assumptions.

    Raises:
        UserError: An input is invalid, or `tpu` is unknown.
    """
    settings, runtime = settings or PretrainSettings(), runtime or Runtime()
    accelerator, device_count = _parse_accelerator(tpu)
    if pretrained := find_pretrained_model(settings):
        settings = settings.apply_model_defaults(pretrained.discriminator.config, {})
    preset, vocabulary = settings.resolved, prepare_vocabulary(text, settings, pretrained)
    with TemporaryDirectory() as directory:
        path = Path(directory, "tokens")
        write_token_cache(read_articles(text, settings.text_column), vocabulary.tokenizer, path)
        cache, fill_rows = TokenCache(path), not settings.as_published
        spans = SpanIndex(
            cache, cache.split_documents()[0], preset.length, fill_rows, settings.seed
        )
    epochs = spans.count_epochs(preset.steps, preset.batch_size)

    manifest = build_manifest(settings, vocabulary, pretrained)
    model = Electra(manifest.discriminator, manifest.generator, ComputeConfig())
    param_count = sum(map(math.prod, get_param_shapes(model).values()))
    hidden_size, length = manifest.discriminator.hidden_size, preset.length
    device_rows = math.ceil(preset.batch_size / device_count)
    max_rows = ACCELERATOR_MICROBATCH_ELEMENTS // hidden_size // length
    microbatch_size = choose_microbatch_size(device_rows, max_rows, runtime)
    activation_bytes = microbatch_size * length * _estimate_token_bytes(manifest, length, runtime)

    utilization = UTILIZATION_AT_HIDDEN_SIZE_768 * min(1, hidden_size / 768)
    flops = preset.steps * device_rows * length * count_flops_per_token(manifest, length)
    flops *= 4 / 3 if runtime.remat else 1
    return Plan(
        corpus_tokens=spans.token_count,
        training_tokens=round(epochs * spans.token_count),
        passes=epochs,
        parameters=param_count,
        devices=device_count,
        gibibytes_per_device=(BYTES_PER_PARAMETER * param_count + activation_bytes) / 2**30,
        gibibytes_available=accelerator.memory_gibibytes,
        hours=flops / (utilization * accelerator.bf16_teraflops * 1e12) / 3600,
        assumptions=(
            f"Each device sustains {utilization:.0%} of its {accelerator.bf16_teraflops:g} bf16 "
            "TFLOP/s. That is a guess: a run's progress line shows the measured figure.",
            f"Each device takes {device_rows} rows a step, {microbatch_size} at a time. Memory "
            "counts parameters, optimizer state and activations, but no temporary buffers.",
            "Compilation, evaluation, checkpoints and preemptions take no time.",
        ),
    )


def _parse_accelerator(name: str) -> tuple[Accelerator, int]:
    match = re.fullmatch(r"(\w+?)(?:-([1-9]\d*))?", name.lower().replace("v5e", "v5litepod"))
    if not match or match[1] not in ACCELERATORS:
        types = ", ".join(ACCELERATORS)
        raise UserError(f"--tpu takes a name such as v3-8, not {name}. The types are: {types}.")
    accelerator = ACCELERATORS[match[1]]
    return accelerator, max(1, int(match[2] or 1) // accelerator.cores_per_device)


def _estimate_token_bytes(manifest: ElectraManifest, length: int, runtime: Runtime) -> float:
    element_count = 0
    for config in manifest.discriminator, manifest.generator:
        size, depth = config.hidden_size, config.num_hidden_layers
        layer = 10 * size + 3 * config.intermediate_size + 2 * config.num_attention_heads * length
        element_count += layer + size * depth if runtime.remat else layer * depth
    logit_bytes = 2 * 4 * MASK_RATE * manifest.generator.vocab_size
    return (4 if runtime.precision == "f32" else 2) * element_count + logit_bytes
