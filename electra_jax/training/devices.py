"""Device initialization, and the settings that suit each platform."""

import ctypes
import math
import os
import platform
from functools import cache

import jax
import jax.numpy as jnp

from electra_jax.common.logging import log_info
from electra_jax.common.storage import get_cache_directory
from electra_jax.models.transformer import ComputeConfig
from electra_jax.ops.attention import SPLASH_BLOCK_SIZE, AttentionKernel
from electra_jax.ops.platform import is_cpu_target
from electra_jax.settings.runtime import Runtime
from electra_jax.training import hosts

# Tokens times hidden size in a microbatch. A CPU is fastest when the activations fit its cache.
CPU_MICROBATCH_ELEMENTS, ACCELERATOR_MICROBATCH_ELEMENTS = 512 * 320, 8192 * 768
MAX_INFERENCE_THREADS = 8
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@cache
def initialize_devices() -> None:
    """Call before any computation."""
    # glibc retains large blocks only for the main thread, so CPU steps must run on that thread.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    hosts.initialize_distributed()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if is_cpu_target() and platform.libc_ver()[0] == "glibc":
        # Otherwise each step releases its temporary buffers, and the next one page-faults on them.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)
    hosts_suffix = f" over {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    log_info(f"Devices: {jax.device_count()} x {jax.devices()[0].device_kind}{hosts_suffix}")


def choose_compute_config(runtime: Runtime) -> ComputeConfig:
    device = jax.devices()[0]
    # Before Ampere, GPUs have neither bf16 arithmetic nor cuDNN's fused attention.
    is_nvidia = device.platform == "gpu" and "nvidia" in device.device_kind.lower()
    is_ampere, is_tpu = (
        is_nvidia and float(device.compute_capability) >= 8,
        device.platform == "tpu",
    )
    has_splash = is_tpu and device.device_kind not in ("TPU v2", "TPU v3")
    kernel: AttentionKernel = "splash" if has_splash else "cudnn" if is_ampere else "xla"
    is_bf16 = runtime.precision == "bf16" or (runtime.precision == "auto" and (is_tpu or is_ampere))
    return ComputeConfig(jnp.bfloat16 if is_bf16 else jnp.float32, kernel, runtime.remat)


def get_microbatch_tokens(hidden_size: int) -> int:
    elements = CPU_MICROBATCH_ELEMENTS if is_cpu_target() else ACCELERATOR_MICROBATCH_ELEMENTS
    return elements // hidden_size


def count_inference_threads() -> int:
    """XLA parallelizes little but matmuls on a CPU. Several devices need one order of batches."""
    is_single_cpu = is_cpu_target() and jax.device_count() == 1
    return min(os.cpu_count() or 1, MAX_INFERENCE_THREADS) if is_single_cpu else 1


def get_row_length_multiple() -> int:
    return SPLASH_BLOCK_SIZE if jax.default_backend() == "tpu" else 8


def choose_microbatch_size(device_rows: int, max_size: int, runtime: Runtime) -> int:
    """Follow `runtime.accumulation`, or split `device_rows` with the fewest padding rows."""
    if runtime.accumulation:
        return math.ceil(device_rows / runtime.accumulation)
    max_size = min(device_rows, max(1, max_size))
    return min(range(max_size, max_size // 2, -1), key=lambda size: -device_rows % size)
