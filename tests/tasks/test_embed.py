"""`embed` equals sentence-transformers."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from electra_jax import UserError, embed
from electra_jax.common.storage import read_json, write_json
from tests.hub.hf_models import write_random_encoder
from tests.samples import TABLE_TYPES

pytestmark = pytest.mark.slow

TEXTS = ["bada kila sumo", "", " De ", "NA", "007", "ga kilasu\nmo", "nupo sa " * 300]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_random_encoder(tmp_path_factory.mktemp("encoder"), "bert")


def write_pipeline(directory, encoder, mode="mean", output_modules=(), **options):
    stages = [modules.Transformer(str(encoder)), modules.Pooling(16, mode), *output_modules]
    model = SentenceTransformer(modules=stages, device="cpu", **options)
    model.save(str(directory), create_model_card=False)
    return directory


def assert_same_vectors(model):
    expected = SentenceTransformer(str(model), device="cpu").encode(TEXTS)
    actual = embed(model, TEXTS)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_each_pooling_mode_in_any_order(encoder, tmp_path):
    assert_same_vectors(write_pipeline(tmp_path, encoder, modules.Pooling.POOLING_MODES[::-1]))


def test_dense_normalize_default_prompt_and_truncation(encoder, tmp_path):
    output_modules = (
        modules.Dense(16, 12),
        modules.Dense(12, 12, bias=False, activation_function=torch.nn.ReLU(), use_residual=True),
        modules.Normalize(),
    )
    options = {"prompts": {"query": "tu bi "}, "default_prompt_name": "query", "truncate_dim": 10}
    assert_same_vectors(write_pipeline(tmp_path, encoder, "cls", output_modules, **options))


def test_legacy_config_format(encoder, tmp_path):
    write_pipeline(tmp_path, encoder)
    modes = "lasttoken", "mean_tokens", "cls_token", "weightedmean_tokens", "max_tokens"
    pooling = {f"pooling_mode_{mode}": True for mode in (*modes, "mean_sqrt_len_tokens")}
    write_json(tmp_path / "1_Pooling/config.json", {"word_embedding_dimension": 16, **pooling})
    write_json(tmp_path / "sentence_bert_config.json", {"max_seq_length": 9, "do_lower_case": True})
    stages = read_json(tmp_path / "modules.json")
    for stage in stages:
        stage["type"] = f"sentence_transformers.models.{stage['type'].rsplit('.')[-1]}"
    write_json(tmp_path / "modules.json", stages)
    assert_same_vectors(tmp_path)


def test_model_without_modules_is_mean_pooled(encoder):
    assert_same_vectors(encoder)


def test_hub_model_by_name(hub_model):
    hub_model(name := "sentence-transformers/all-MiniLM-L6-v2")
    assert_same_vectors(name)


@pytest.mark.parametrize("index", [1, 2])
def test_unsupported_module_is_refused(encoder, tmp_path, index):
    stages = read_json(write_pipeline(tmp_path, encoder) / "modules.json")
    stages.insert(index, {"path": "3_LSTM", "type": "sentence_transformers.models.LSTM"})
    write_json(tmp_path / "modules.json", stages)
    with pytest.raises(UserError, match="is unsupported"):
        embed(tmp_path, TEXTS)


def test_missing_pooling_config_is_refused(encoder, tmp_path):
    (write_pipeline(tmp_path, encoder, "cls") / "1_Pooling/config.json").unlink()
    with pytest.raises(UserError, match="Pooling module that has its config"):
        embed(tmp_path, TEXTS)


def test_streamed_file_and_tables_give_same_vectors(encoder, tmp_path, monkeypatch):
    expected = embed(encoder, TEXTS)
    monkeypatch.setattr("electra_jax.tasks.embed.TEXTS_PER_BLOCK", 4)
    rows = [{"id": index, "text": text} for index, text in enumerate(TEXTS * 2)]
    for name, convert in TABLE_TYPES.items():
        embed(encoder, convert(rows), path := tmp_path / f"{name}.npy")
        np.testing.assert_allclose(np.load(path), np.tile(expected, (2, 1)), atol=1e-5)


def test_overwrite_replaces_vectors_unless_a_flag_is_refused(cli, encoder, tmp_path):
    (path := tmp_path / "in.txt").write_text("ba\n\nde\n")
    command = "embed", encoder, path, "--out", tmp_path / "out.npy"
    assert "3 vectors of size 16" in cli(*command)[1]
    path.write_text("ba\n")
    assert cli(*command)[0] == cli(*command, "--overwrite", "--text-column", "body")[0] == 2
    assert len(np.load(tmp_path / "out.npy")) == 3
    assert "1 vectors of size 16" in cli(*command, "--overwrite")[1]
