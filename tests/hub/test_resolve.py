"""Which files of a remote model are downloaded."""

# ruff: noqa: F811
import json
from fnmatch import fnmatch

import pytest

from electra_jax import UserError
from electra_jax.common.storage import get_cache_directory, write_json, write_text
from electra_jax.hub.electra import find_electra
from electra_jax.hub.resolve import find_model
from tests.bucket_emulator import bucket, emulator  # noqa: F401
from tests.hub.hf_models import SMALL_CONFIG

pytestmark = pytest.mark.slow

BERT_CONFIG = {"model_type": "bert", "vocab_size": 9, **SMALL_CONFIG}


@pytest.mark.parametrize(
    ("config", "resolve_model", "message"),
    [
        ({"model_type": "gpt2"}, find_model, "is a gpt2 model"),
        (BERT_CONFIG | {"hidden_act": "relu"}, find_model, "hidden_act"),
        (BERT_CONFIG, lambda name: find_electra(name, None), "--init needs an ELECTRA model"),
    ],
)
def test_unsupported_model_is_rejected_before_weights_are_downloaded(
    tmp_path, monkeypatch, bucket, config, resolve_model, message
):
    def download_snapshot(name, allow_patterns, ignore_patterns):
        for file_name, content in files.items():
            if any(fnmatch(file_name, pattern) for pattern in allow_patterns):
                write_text(get_cache_directory("hub") / file_name, content)
        return get_cache_directory("hub")

    files = {"config.json": json.dumps(config), "model.safetensors": "weights"}
    for file_name, content in files.items():
        write_text(f"{bucket}/run/model/{file_name}", content)
    monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    for name in "owner/unsupported", f"{bucket}/run":
        with pytest.raises(UserError, match=message):
            resolve_model(name)
    assert len(list(tmp_path.rglob("config.json"))) == 2
    assert not list(tmp_path.rglob("model.safetensors"))


def test_run_in_bucket_is_downloaded_without_its_checkpoints(tmp_path, monkeypatch, bucket):
    monkeypatch.setenv("ELECTRA_JAX_CACHE", str(tmp_path))
    write_json(f"{bucket}/run/model/config.json", BERT_CONFIG)
    for name in "model/model.safetensors", "checkpoints/1/arrays":
        write_text(f"{bucket}/run/{name}", "weights")
    assert (find_model(f"{bucket}/run").directory / "model.safetensors").exists()
    assert not list(tmp_path.rglob("arrays"))
