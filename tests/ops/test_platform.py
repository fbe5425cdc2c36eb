"""The CPU variants are traced only for a CPU."""

from functools import partial

import jax
import numpy as np
import pytest

from electra_jax.ops.attention import compute_attention
from electra_jax.ops.chunked_cross_entropy import compute_token_losses, sum_token_losses
from electra_jax.ops.matmul import compute_vocabulary_logits, linear
from electra_jax.ops.platform import is_cpu_target, target_platform
from electra_jax.ops.recurrence import run_recurrence
from tests.ops.helpers import sample_normal
from tests.ops.test_recurrence import build_recurrence

IDS, KEYS = np.ones((2, 6), np.int32), np.ones((2, 6), np.uint32)
ATTENTION = partial(compute_attention, segment_ids=(IDS, IDS), rate=0.1, kernel="xla")
ATTENTION_ARGUMENTS = sample_normal(*[(2, 6, 2, 4)] * 3)
DECODER_ARGUMENTS = sample_normal((6, 5), (7, 5), (7,))
OPERATIONS = {
    "linear": (linear, DECODER_ARGUMENTS[:2]),
    "vocabulary_logits": (compute_vocabulary_logits, DECODER_ARGUMENTS),
    "attention": (partial(ATTENTION, dropout_keys=None), ATTENTION_ARGUMENTS),
    "attention_dropout": (partial(ATTENTION, dropout_keys=(KEYS, KEYS)), ATTENTION_ARGUMENTS),
    "token_losses": (partial(compute_token_losses, targets=IDS[0]), DECODER_ARGUMENTS),
    "loss_sum": (partial(sum_token_losses, targets=IDS[0], mask=IDS[0] > 0), DECODER_ARGUMENTS),
    "lstm": build_recurrence(run_recurrence, "lstm", False, 2),
    "lstm_reverse": build_recurrence(run_recurrence, "lstm", True, 2),
    "gru": build_recurrence(run_recurrence, "gru", False, 2),
    "gru_reverse": build_recurrence(run_recurrence, "gru", True, 2),
}


@pytest.mark.parametrize("platform", ["cpu", "gpu", "tpu"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_only_cpu_jaxpr_has_barriers_and_custom_vjps(operation, platform):
    function, arguments = OPERATIONS[operation]

    def compute_loss(arguments):
        return sum(leaf.sum() for leaf in jax.tree.leaves(function(*arguments)))

    # Differentiation inlines a custom VJP, so the undifferentiated function is traced too.
    with target_platform(platform):
        jaxpr = str(
            jax.make_jaxpr(lambda x: (compute_loss(x), jax.grad(compute_loss)(x)))(arguments)
        )
    assert ("optimization_barrier" in jaxpr) == (platform == "cpu")
    assert ("custom_vjp" in jaxpr) == (platform == "cpu")


def test_jit_retraces_when_target_platform_changes():
    get_flag = jax.jit(lambda: is_cpu_target())
    assert get_flag()
    with target_platform("tpu"):
        assert not get_flag()
    assert get_flag()
