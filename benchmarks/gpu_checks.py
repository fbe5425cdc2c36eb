"""Checks that an accelerator computes what the CPU does. The exit code is 1 if any fails.

python benchmarks/gpu_checks.py TEXT WORK [STEPS]
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from safetensors.numpy import load_file

import electra_jax as ej
from electra_jax.data.pretraining_batches import PretrainingLoader
from electra_jax.data.token_cache import TokenCache
from electra_jax.hub.electra import find_electra
from electra_jax.models.electra import Electra
from electra_jax.models.params import Params, bind_params, get_param_shapes
from electra_jax.models.transformer import ComputeConfig
from electra_jax.training.devices import choose_compute_config


def compute_gradient(run_directory: Path, compute: ComputeConfig, device: jax.Device) -> np.ndarray:
    """Differentiate the discriminator's mean logit on packed rows, without dropout."""
    sources = find_electra(str(run_directory / "model"), None)
    model = Electra(*(source.config for source in sources), compute)
    params = jax.device_put(sources.load_params(get_param_shapes(model)), device)
    cache, vocabulary = TokenCache(run_directory / "tokens"), sources.discriminator.vocabulary
    documents, _ = cache.split_documents()
    loader = PretrainingLoader(
        cache, documents, vocabulary, length=512, batch_size=2, fill_rows=True, seed=0
    )
    inputs = loader.get_batch(0, np.arange(2)).arrays.inputs

    def compute_mean_logit(params: Params) -> jax.Array:
        logits = bind_params(model, params).run_discriminator(inputs)
        return logits.mean(where=inputs.segment_ids > 0)

    with jax.default_matmul_precision("highest"):
        return np.asarray(ravel_pytree(jax.jit(jax.grad(compute_mean_logit))(params))[0])


def run_checks(text: str, work_directory: Path, steps: int) -> bool:
    uninterrupted, resumed = work_directory / "uninterrupted", work_directory / "resumed"
    settings = ej.PretrainSettings(steps=steps, dropout=0.1)
    metrics = ej.pretrain(text, uninterrupted, settings, ej.Runtime(checkpoint_every=steps // 2))
    final_outputs = shutil.ignore_patterns("model", "generator", "metrics.json", str(steps))
    shutil.copytree(uninterrupted, resumed, ignore=final_outputs)
    ej.pretrain(text, resumed, settings)
    expected, actual = (load_file(d / "model/model.safetensors") for d in (uninterrupted, resumed))
    resume_error = max(np.abs(actual[name] - expected[name]).max() for name in expected)
    cpu_gradient = compute_gradient(uninterrupted, ComputeConfig(), jax.devices("cpu")[0])

    def compute_relative_error(compute: ComputeConfig) -> float:
        gradient = compute_gradient(uninterrupted, compute, jax.devices()[0])
        return float(np.linalg.norm(gradient - cpu_gradient) / np.linalg.norm(cpu_gradient))

    bf16 = choose_compute_config(ej.Runtime(precision="bf16"))
    xla_error = compute_relative_error(replace(bf16, attention_kernel="xla"))
    remat_error = compute_relative_error(replace(bf16, remat=True))
    values_and_limits = {
        "1 - swap_auc": (1 - metrics["held_out"]["swap_auc"], 0.4),
        "parameter difference after resuming": (resume_error, 0),
        "f32 gradient error": (compute_relative_error(ComputeConfig()), 1e-4),
        "bf16 gradient error, xla attention": (xla_error, 0.05),
        f"bf16 gradient error, {bf16.attention_kernel} attention, remat": (remat_error, 0.05),
    }
    for name, (value, limit) in values_and_limits.items():
        print(f"{'ok    ' if value <= limit else 'FAILED'} {name}: {value:.2g} (limit {limit})")
    return all(value <= limit for value, limit in values_and_limits.values())


if __name__ == "__main__":
    sys.exit(not run_checks(sys.argv[1], Path(sys.argv[2]), int([*sys.argv, 600][3])))
