"""The platform that operations are traced for."""

import jax

# `with target_platform("tpu")` traces for another platform. It is part of `jax.jit`'s cache key.
target_platform = jax.make_user_context(None)


def is_cpu_target() -> bool:
    return (target_platform.value or jax.default_backend()) == "cpu"
