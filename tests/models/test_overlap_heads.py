"""The overlap heads of `tiny`, measured by transformers on an exported model."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModel, AutoTokenizer

from electra_jax import PretrainSettings, pretrain
from electra_jax.models.electra import Electra
from electra_jax.models.local_init import COPY_TYPE_DIM
from electra_jax.models.overlap_heads import build_update_masks
from electra_jax.models.params import initialize_params
from electra_jax.models.transformer import ComputeConfig
from tests.samples import WORDS


@pytest.mark.slow
def test_cls_state_measures_overlap_after_pretraining(corpus, tmp_path):
    pretrain(
        [corpus], tmp_path, PretrainSettings(length=32, batch_size=8, vocab_size=300, steps=100)
    )
    rng = np.random.default_rng(0)
    words = np.array([rng.choice(sorted(set(WORDS)), 12, replace=False) for _ in range(200)])
    has_overlap = np.arange(200) % 2 == 0
    words[has_overlap, 6:9] = words[has_overlap, :3]
    first, second = ([" ".join(row) for row in half] for half in np.split(words, 2, axis=1))
    inputs = AutoTokenizer.from_pretrained(tmp_path / "model")(
        first, second, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        states = AutoModel.from_pretrained(tmp_path / "model")(**inputs).last_hidden_state
    assert roc_auc_score(has_overlap, -states[:, 0, COPY_TYPE_DIM]) > 0.9


def test_update_masks_fix_under_four_percent_of_params():
    configs = PretrainSettings().build_configs(4096)
    params = initialize_params(Electra(*configs, ComputeConfig()), 0)
    masks = build_update_masks(params, configs[0])
    fixed_count = sum(
        (~np.broadcast_to(mask, params[name].shape)).sum() for name, mask in masks.items()
    )
    assert 0 < fixed_count < 0.04 * sum(value.size for value in params.values())
