"""AdamW in the forms that the recipes use, and its schedules.

The learning rate is a traced argument, so runs that differ only in schedule compile once.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

Hyperparameters = Mapping[str, Any]
OptimizerFactory = Callable[[Hyperparameters], optax.GradientTransformation]

# Google's ELECTRA, and both papers' warmup.
BETA1, BETA2, EPSILON, WARMUP_FRACTION = 0.9, 0.999, 1e-6, 0.1


def compute_electra_schedule(step: int, steps: int) -> float:
    """Return Google's rate multiplier: a linear decay to zero, times a linear warmup."""
    return (1 - step / steps) * min(1, step / (WARMUP_FRACTION * steps))


def compute_linear_schedule(step: int, steps: int, hold_fraction: float = 0) -> float:
    """Return transformers' rate multiplier, held at the peak for `hold_fraction`. It is never 0."""
    warmup_steps = max(1, int(WARMUP_FRACTION * steps))
    decay_steps = max(1, steps - warmup_steps - round(hold_fraction * steps))
    return min((step + 1) / warmup_steps, 1, (steps - step) / decay_steps)


def compute_layer_multiplier(name: str, layer_count: int, decay: float) -> float:
    """Return 1 for the head, `decay` for the top layer, and so on down to the embeddings."""
    if layer := re.match(r"encoder\.layers\.(\d+)\.", name):
        return decay ** (layer_count - int(layer[1]))
    return decay ** (layer_count + 1) if name.startswith(("embeddings.", "encoder.")) else 1.0


def build_adamw(
    *,
    weight_decay: float = 0.0,
    max_norm: float | None = None,
    bias_correction: bool = True,
    decay_embeddings: bool = True,
    get_rate_multiplier: Callable[[str], ArrayLike] = lambda _: 1.0,
) -> OptimizerFactory:
    """The one hyperparameter is `rate`. `get_rate_multiplier` takes a parameter's name."""

    def clip_grads(grads: Any, _: Any) -> Any:
        return optax.tree.scale(compute_clip_factor(optax.tree.norm(grads), max_norm), grads)

    def select_matrices(params: Any) -> Any:
        """Weight decay always skips biases and LayerNorm."""
        skipped = () if decay_embeddings else ("embeddings.",)
        return {name: x.ndim > 1 and not name.startswith(skipped) for name, x in params.items()}

    def build_optimizer(hyperparameters: Hyperparameters) -> optax.GradientTransformation:
        def scale_by_rate(updates: Any, _: Any) -> Any:
            rate = -hyperparameters["rate"]
            return {name: rate * get_rate_multiplier(name) * updates[name] for name in updates}

        adam = optax.scale_by_adam(BETA1, BETA2, EPSILON)
        # The labels are part of the array names in checkpoints.
        return optax.named_chain(
            ("clip", optax.stateless(clip_grads)),
            ("adam", adam if bias_correction else adam._replace(update=_update_uncorrected_adam)),
            ("decay", optax.add_decayed_weights(weight_decay, mask=select_matrices)),
            ("rate", optax.stateless(scale_by_rate)),
        )

    return build_optimizer


def compute_clip_factor(norm: jax.Array, max_norm: float | None) -> Any:
    """A factor fuses into the update, whereas optax's clipping writes every gradient again."""
    return max_norm / jnp.maximum(norm, max_norm) if max_norm else 1.0


def _update_uncorrected_adam(grads: Any, state: Any, _: Any = None) -> tuple[Any, Any]:
    """Apply Google's Adam, which has no bias correction."""
    mu = optax.tree.update_moment(grads, state.mu, BETA1, 1)
    nu = optax.tree.update_moment(grads, state.nu, BETA2, 2)
    updates = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + EPSILON), mu, nu)
    return updates, optax.ScaleByAdamState(state.count + 1, mu, nu)
