"""Matrix multiplication, and operand orders that select XLA's fastest CPU kernels."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier
from jax.typing import DTypeLike
from jaxtyping import Float

from electra_jax.ops.platform import is_cpu_target

CPU_VECTOR_SIZE = 8


def matmul(a: Array, b: Array, dtype: DTypeLike | None = None) -> Array:
    """Compute `a @ b` in the operands' full precision, with the result in `dtype` if given."""
    return jnp.matmul(a, b, precision=get_precision(a), preferred_element_type=dtype)


def get_precision(operand: Array) -> jax.lax.Precision | None:
    """By default, XLA rounds f32 operands to bf16 on a TPU and to TF32 on a recent GPU."""
    return jax.lax.Precision.HIGHEST if operand.dtype == jnp.float32 else None


def linear(
    x: Float[Array, "*batch inputs"],
    weight: Float[Array, "outputs inputs"],
    dtype: DTypeLike | None = None,
) -> Float[Array, "*batch outputs"]:
    """Compute `x @ weight.T` in the dtype of `x`, with the result in `dtype` if given."""
    flat, weight = x.reshape(-1, x.shape[-1]), weight.astype(x.dtype)
    implementation = _cpu_linear if is_cpu_target() else reference_linear
    return implementation(flat, weight, dtype or x.dtype).reshape(*x.shape[:-1], -1)


def reference_linear(x: Array, weight: Array, dtype: DTypeLike) -> Array:
    precision = get_precision(x)
    return jnp.einsum("ri,oi->ro", x, weight, precision=precision, preferred_element_type=dtype)


def compute_vocabulary_logits(
    x: Float[Array, "tokens size"], embeddings: Float[Array, "vocab size"], bias: Array
) -> Float[Array, "tokens vocab"]:
    logits = linear(x, embeddings, jnp.dtype("float32"))
    # On a CPU, fusing the bias into this matmul makes it several times slower.
    return (optimization_barrier(logits) if is_cpu_target() else logits) + bias


def prepare_cpu_linear(weight: Array, row_count: int) -> Callable[[Array], Array]:
    """Return `lambda x: x @ weight.T` in f32, for a loop whose `x` has `row_count` rows.

    XLA repacks the right operand of every matmul, so `x` goes there if its rows fill SIMD vectors.
    """
    if row_count % CPU_VECTOR_SIZE == 0:
        left = optimization_barrier(weight)
        return lambda x: optimization_barrier(matmul(left, x.astype(left.dtype).T, jnp.float32)).T
    right = optimization_barrier(weight.T)
    return lambda x: matmul(x.astype(right.dtype), right, jnp.float32)


def cpu_transposed_matmul(
    a: Float[Array, "*batch k m"], b: Float[Array, "*batch k n"]
) -> Float[Array, "*batch m n"]:
    """Compute `a.mT @ b`. The kernel for a fused transpose is half as fast, so none is fused."""
    if a.shape[-1] <= b.shape[-1]:
        return matmul(optimization_barrier(a.mT), b)
    return optimization_barrier(matmul(optimization_barrier(b.mT), a)).mT


def _cpu_linear_forward(x: Array, weight: Array, dtype: DTypeLike) -> tuple[Array, tuple]:
    return reference_linear(x, weight, dtype), (x, weight)


def _cpu_linear_backward(_: DTypeLike, residuals: tuple, grad_output: Array) -> tuple[Array, Array]:
    x, weight = residuals
    grad_output = grad_output.astype(x.dtype)
    return matmul(grad_output, weight), cpu_transposed_matmul(grad_output, x)


_cpu_linear = jax.custom_vjp(reference_linear, nondiff_argnums=(2,))
_cpu_linear.defvjp(_cpu_linear_forward, _cpu_linear_backward)
