"""Parameters as one flat dictionary, which optimizers, checkpoints and the export all use.

A parameter's name is its attribute path, with the replacements in each module's `stored_names`.
The name is stored in checkpoints and seeds the initial value, so it must never change.
"""

import math
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx

Params = dict[str, Any]
"""NumPy arrays on the host, and JAX arrays on a device."""
Shape = tuple[int, ...]
Initializer = Callable[[np.random.Generator, Shape], np.ndarray]


def declare_param(initializer: Initializer, *shape: int) -> nnx.Param:
    return nnx.Param(jax.ShapeDtypeStruct(shape, np.float32), initializer=initializer)


def get_param_shapes(module: nnx.Module) -> dict[str, Shape]:
    return {name: param.get_value().shape for name, param in _list_params(module).items()}


def initialize_params(module: nnx.Module, seed: int, pretrained: Params | None = None) -> Params:
    """Take each parameter from `pretrained`, or sample it with NumPy, so that nothing compiles."""

    def sample_param(name: str, param: nnx.Param) -> np.ndarray:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        return param.initializer(rng, param.get_value().shape).astype(np.float32)

    return {
        name: pretrained[name] if pretrained and name in pretrained else sample_param(name, param)
        for name, param in _list_params(module).items()
    }


def bind_params[M: nnx.Module](module: M, params: Params) -> M:
    """Return a copy of `module` that computes with `params`."""
    graph, state = nnx.split(module)
    return nnx.merge(graph, nnx.map_state(lambda path, _: params[_get_name(module, path)], state))


def select_params[T](params: dict[str, T], prefixes: tuple[str, ...]) -> dict[str, T]:
    return {name: value for name, value in params.items() if name.startswith(prefixes)}


def _list_params(module: nnx.Module) -> dict[str, nnx.Param]:
    flat_state = nnx.to_flat_state(nnx.state(module, nnx.Param))
    return {_get_name(module, path): param for path, param in flat_state}


def _get_name(module: Any, path: tuple) -> str:
    parts = []
    for key in path:
        parts.append(getattr(module, "stored_names", {}).get(key, str(key)))
        module = module[key] if isinstance(key, int) else getattr(module, key)
    return ".".join(filter(None, parts))


def zeros(_: np.random.Generator, shape: Shape) -> np.ndarray:
    return np.zeros(shape)


def ones(_: np.random.Generator, shape: Shape) -> np.ndarray:
    return np.ones(shape)


def truncated_normal(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """BERT's initializer: standard deviation 0.02, resampled beyond two standard deviations."""
    values = rng.standard_normal(shape, np.float32)
    while (is_outlier := np.abs(values) > 2).any():
        values[is_outlier] = rng.standard_normal(is_outlier.sum(), np.float32)
    return 0.02 * values


def glorot_uniform(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return uniform(math.sqrt(6 / sum(shape)))(rng, shape)


def uniform(limit: float) -> Initializer:
    return lambda rng, shape: rng.uniform(-limit, limit, shape)
