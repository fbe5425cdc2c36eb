"""Initialization of the standard head as a linear probe of the frozen encoder.

A random head needs hundreds of updates to grow, and meanwhile sends the encoder noise. A fitted
head gives useful gradients from the first step (Kumar et al. 2022), whatever the features' scale.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from electra_jax.models.classifier import Classifier
from electra_jax.models.params import Params, bind_params
from electra_jax.tasks.finetuning.task import Task

MAX_PROBE_EXAMPLES, MAX_PROBE_TOKENS = 1024, 32_768
# The standard deviation of the hidden layer's pre-activations, within the linear range of tanh.
HIDDEN_SCALE = 0.5
# Limits the gain on nearly constant features, whose mean the first updates would shift.
MIN_RELATIVE_SCALE = 0.3
# The prior standard deviation of a logit, which sets the L2 penalty.
LOGIT_PRIOR = 2.0
MAX_ITERATIONS = 100


def fit_head_probe(
    model: Classifier,
    params: Params,
    features: Float[np.ndarray, "outputs hidden"],
    task: Task,
    targets: np.ndarray,
    class_weights: np.ndarray | None,
) -> Params:
    """Return the head's parameters. A sequence head's hidden layer standardizes `features`."""
    head_params, output, scale = {}, model.output_layer, _measure_scale(features)
    if not task.is_token_level:
        gain, scale = HIDDEN_SCALE / scale, HIDDEN_SCALE
        weight = gain * np.eye(features.shape[1], dtype=np.float32)
        head_params = {"head.hidden.weight": weight, "head.hidden.bias": -gain * features.mean(0)}
        head = bind_params(model, params | head_params).head
        features = np.asarray(jax.jit(head.compute_features)(features))  # type: ignore[union-attr]
    mean = features.mean(0)
    weight, bias = _fit_linear_model((features - mean) / scale, task, targets, class_weights)
    weight = weight / scale
    return head_params | {f"{output}.weight": weight, f"{output}.bias": bias - weight @ mean}


def _measure_scale(features: np.ndarray) -> float:
    """Return one standard deviation for all dimensions."""
    min_variance = MIN_RELATIVE_SCALE**2 * np.square(features).mean()
    return float(np.sqrt(max(features.var(0).mean(), min_variance, 1e-12)))


def _fit_linear_model(
    features: np.ndarray, task: Task, targets: np.ndarray, class_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.optimize import minimize

    (count, size), output_size = features.shape, len(task.labels)
    # Regression is fitted in units of the targets' standard deviation, around their mean.
    offset, unit = (targets.mean(), targets.std()) if targets.dtype.kind == "f" else (0.0, 1.0)
    # A multi-label loss is a mean over the labels, so its penalty is one too.
    penalty = size / LOGIT_PRIOR**2 / (output_size if targets.ndim > 1 else 1)

    @jax.jit
    @jax.value_and_grad
    def compute_loss(values: Array, features: Array, targets: Array) -> Array:
        weight, bias = jnp.split(values.reshape(output_size, size + 1), [size], axis=1)
        logits = offset + unit * (jnp.matmul(features, weight.T, precision="highest") + bias.T)
        losses = task.compute_losses(logits, targets, jax.tree.map(jnp.asarray, class_weights))
        # The small penalty on the bias bounds it for a class that the sample lacks.
        return (
            losses.sum() + penalty / 2 * jnp.square(weight).sum() + jnp.square(bias).sum() / 50
        ) / count

    arrays = jnp.asarray(features), jnp.asarray(targets)
    values = minimize(
        lambda values: jax.tree.map(np.float64, compute_loss(np.float32(values), *arrays)),
        np.zeros(output_size * (size + 1)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS},
    ).x.reshape(output_size, size + 1)
    return np.float32(unit * values[:, :size]), np.float32(offset + unit * values[:, size])
