"""A training job with one parameter."""

import jax.numpy as jnp
import numpy as np

from electra_jax.data.packing import HostBatch
from electra_jax.training.job import TrainingJob
from electra_jax.training.optimizers import build_adamw
from electra_jax.training.parallel import BatchSharding
from electra_jax.training.step import Objective

# The train step is cached by the identity of these two, so all toy jobs compile it once.
OBJECTIVE = Objective(
    lambda params, _, targets: ({"distance": jnp.square(params["weight"] - targets).sum()}, None),
    lambda targets: {"distance": targets.size},
    {"distance": 1.0},
)
OPTIMIZER = build_adamw()


def build_toy_job(get_target, **overrides):
    """Minimize the squared distance between `weight` and `get_target(step)`."""
    defaults = {
        "title": "Toy",
        "params": {"weight": np.zeros((1, 1), np.float32)},
        "objective": OBJECTIVE,
        "optimizer": OPTIMIZER,
        "get_hyperparameters": lambda _: {"rate": 0.1},
        "steps": 30,
        "sharding": BatchSharding(1, 1),
        "get_batch": lambda step, _: HostBatch(np.float32([get_target(step)]), 1, 1),
        "evaluate_every": 5,
    }
    return TrainingJob(**defaults | overrides)
