from functools import partial

import numpy as np
import pytest

from electra_jax.ops import chunked_cross_entropy
from electra_jax.ops.chunked_cross_entropy import (
    compute_token_losses,
    reference_cross_entropy,
    sum_token_losses,
)
from electra_jax.ops.platform import target_platform
from tests.ops.helpers import assert_same_outputs_and_grads, sample_normal

# Ten tokens fill three chunks of four, with padding. Some targets repeat.
TARGETS = np.array([0, 6, 3, 3, 1, 5, 6, 2, 2, 4])
MASK = np.arange(10) % 4 != 1
ARGUMENTS = sample_normal((10, 5), (7, 5), (7,))


@pytest.fixture(autouse=True, params=["cpu", "gpu"])
def platform(request, monkeypatch):
    for name in "CPU_CHUNK_SIZE", "ACCELERATOR_CHUNK_SIZE":
        monkeypatch.setattr(chunked_cross_entropy, name, 4)
    with target_platform(request.param):
        yield


def test_token_losses_equal_reference():
    assert_same_outputs_and_grads(
        partial(compute_token_losses, targets=TARGETS),
        partial(reference_cross_entropy, targets=TARGETS),
        ARGUMENTS,
    )


def test_masked_sum_equals_reference():
    assert_same_outputs_and_grads(
        partial(sum_token_losses, targets=TARGETS, mask=MASK),
        lambda *arguments: reference_cross_entropy(*arguments, TARGETS).sum(where=MASK),
        ARGUMENTS,
    )
