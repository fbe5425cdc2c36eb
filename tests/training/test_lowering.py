"""The pretraining step as it is lowered for accelerators, which needs no accelerator."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from msgspec.structs import replace

from electra_jax import PretrainSettings, Runtime
from electra_jax.data.token_cache import TokenCache
from electra_jax.data.tokenizer import load_vocabulary
from electra_jax.hub.electra import ElectraManifest
from electra_jax.models.params import get_param_shapes
from electra_jax.models.transformer import ComputeConfig
from electra_jax.ops.platform import target_platform
from electra_jax.tasks.pretraining import electra_job
from electra_jax.training import devices, parallel
from electra_jax.training.step import StepInputs, build_train_step, initialize_train_state

pytestmark = pytest.mark.slow

KERNELS = {"tpu": "splash", "gpu": "cudnn", "cpu": "xla"}
FUSED_CALLS = {"tpu": "tpu_custom_call", "gpu": "__cudnn$fmha"}
CPU_WORKAROUND = "stablehlo.optimization_barrier"
NAMED_SCOPES = (
    "generator",
    "discriminator",
    "embeddings",
    "layer_1",
    "attention",
    "mlp",
    "optimizer",
)
# All layers lower identically, so the presets' other ten would only add tracing time.
LAYER_COUNT = 2


@pytest.fixture
def lower_step(pretrained, monkeypatch):
    """A function that returns the step's StableHLO text, with source locations."""

    def build_abstract_params(model, *_):
        shapes = get_param_shapes(model)
        return {name: jax.ShapeDtypeStruct(shape, "f4") for name, shape in shapes.items()}

    monkeypatch.setattr(electra_job, "initialize_params", build_abstract_params)
    monkeypatch.setattr(electra_job, "apply_local_attention_init", lambda *_: None)
    # JAX queries the installed cuDNN and GPU for the supported shapes. These are an H100's values.
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91_000)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda minimum: float(minimum) <= 9)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda value: value == "9.0")

    def lower_for_platform(platform, dtype=jnp.bfloat16, **options):
        compute = ComputeConfig(dtype, KERNELS[platform])
        monkeypatch.setattr(devices, "choose_compute_config", lambda _: compute)
        settings = PretrainSettings(batch_size=16, **options)
        configs = settings.build_configs(32_000)
        job, _ = electra_job.build_electra_job(
            ElectraManifest(*(replace(c, num_hidden_layers=LAYER_COUNT) for c in configs), {}),
            TokenCache(pretrained / "tokens"),
            load_vocabulary(pretrained / "model"),
            settings,
            Runtime(accumulation=2),
        )
        state = initialize_train_state(job.params, {}, job.optimizer(job.get_hyperparameters(0)))
        state, inputs = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((1, *x.shape), x.dtype),
            (state, StepInputs.create({"rate": 0}, microbatch_count=2)),
        )
        batch = job.sharding.shard(job.get_batch(0, job.sharding.local_row_indices).arrays)
        step = jax.jit(parallel.map_over_devices(build_train_step(job.objective, job.optimizer)))
        with target_platform(platform):
            lowered = step.trace(state, batch, inputs).lower(
                lowering_platforms=("cuda" if platform == "gpu" else platform,)
            )
        return lowered.as_text(debug_info=True)

    return lower_for_platform


def assert_accelerator_module(module):
    """Assert that `module` has no CPU workaround, and has the scopes that profiles show."""
    assert CPU_WORKAROUND not in module
    # An operation's name is a path of scopes, such as "jvp(generator)/layer_0/mlp/add".
    operation_names = re.findall(r'loc\("([^".]*/[^".]*)"', module)
    assert set(NAMED_SCOPES) <= set(re.findall(r"\w+", " ".join(operation_names)))


@pytest.mark.parametrize(
    ("platform", "preset"), [("tpu", "small"), ("gpu", "small"), ("tpu", "base")]
)
def test_default_step_uses_fused_attention(lower_step, platform, preset):
    module = lower_step(platform, preset=preset)
    assert "xbf16>" in module and FUSED_CALLS[platform] in module
    assert_accelerator_module(module)


def test_published_step_uses_unfused_attention_for_its_dropout(lower_step):
    module = lower_step("tpu", preset="small", as_published=True)
    assert "xbf16>" in module and FUSED_CALLS["tpu"] not in module
    assert_accelerator_module(module)


@pytest.mark.parametrize("platform", FUSED_CALLS)
def test_f32_matmuls_have_full_precision(lower_step, platform):
    module = lower_step(platform, jnp.float32)
    matmuls = re.findall(r"stablehlo\.dot_general.*", module)
    assert matmuls and all("precision = [HIGHEST, HIGHEST]" in matmul for matmul in matmuls)
    assert FUSED_CALLS[platform] not in module
    assert_accelerator_module(module)


def test_cpu_step_has_workarounds(lower_step):
    assert CPU_WORKAROUND in lower_step("cpu", jnp.float32)
