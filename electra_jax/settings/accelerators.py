"""Published specifications of one JAX device of each accelerator."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Accelerator:
    device_kinds: tuple[str, ...]
    """Values of `jax.Device.device_kind`."""
    bf16_teraflops: float
    memory_gibibytes: int
    cores_per_device: int = 1
    """A v4-8 has four devices, because its name counts cores."""


ACCELERATORS = {
    "v2": Accelerator(("TPU v2",), 23, 8),
    "v3": Accelerator(("TPU v3",), 61.5, 16),
    "v4": Accelerator(("TPU v4",), 275, 32, 2),
    "v5litepod": Accelerator(("TPU v5 lite", "TPU v5e"), 197, 16),
    "v5p": Accelerator(("TPU v5", "TPU v5p"), 459, 96, 2),
    "v6e": Accelerator(("TPU v6 lite", "TPU v6e"), 918, 32),
    "a100": Accelerator(("NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB"), 312, 40),
    "h100": Accelerator(("NVIDIA H100 80GB HBM3", "NVIDIA H200"), 989, 80),
}


def get_peak_flops(device_kind: str) -> float | None:
    matches = (spec for spec in ACCELERATORS.values() if device_kind in spec.device_kinds)
    return next((spec.bf16_teraflops * 1e12 for spec in matches), None)
