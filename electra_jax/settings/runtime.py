"""Hardware settings. They may change each time that a run resumes."""

from dataclasses import dataclass
from typing import Literal

from electra_jax.common.errors import require_at_least


@dataclass(frozen=True, kw_only=True)
class Runtime:
    accumulation: int | None = None
    """Split each device's part of a batch into this many microbatches, to save memory."""
    precision: Literal["auto", "f32", "bf16"] = "auto"
    """The activation dtype; parameters stay f32. auto is bf16 on accelerators and f32 on a CPU."""
    remat: bool = False
    """Recompute each layer in the backward pass, to save memory."""
    checkpoint_every: int | None = None
    """Also save a checkpoint at this interval, in steps."""
    checkpoint_minutes: float = 10
    """The maximum time between checkpoints."""
    keep_checkpoints: int = 5
    """The number of recent checkpoints to keep."""
    profile: bool = False
    """Record a JAX profiler trace of a few steps under logs/."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "accumulation", "checkpoint_every", "keep_checkpoints")
        require_at_least(0, self, "checkpoint_minutes")
