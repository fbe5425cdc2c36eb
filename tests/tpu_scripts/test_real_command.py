"""The supervisor, the real electra-jax and the bucket emulator together."""

# ruff: noqa: F811
import random
import shlex
import sys

import pytest

from electra_jax.common.storage import read_json, write_text
from tests.bucket_emulator import bucket, build_client_environment, emulator  # noqa: F401

pytestmark = pytest.mark.slow


def use_real_command(cloud, emulator):
    environment = build_client_environment(emulator.removeprefix("http://")) | {
        "JAX_PLATFORMS": "cpu"
    }
    command = ["env", *map("=".join, environment.items()), sys.executable, "-m", "electra_jax"]
    cloud.set_job_script(f'exec {shlex.join(command)} "$@"')
    cloud.environment["TPU_POLL_SECONDS"] = "0.3"


def test_supervised_tokenizer_output_persists_in_bucket_after_tpu_deletion(cloud, bucket, emulator):
    rng = random.Random(0)
    words = ["".join(rng.choices("abdgiklmnopstuy", k=5)) for _ in range(300)]
    documents = [" ".join(rng.choices(words, k=40)) for _ in range(100)]
    write_text(f"{bucket}/my text.txt", "\n\n".join(documents))
    use_real_command(cloud, emulator)
    job = ["tokenizer", f"{bucket}/my text.txt", "--vocab-size", "200", "--out", f"{bucket}/out"]
    assert "200 pieces in gs:" in cloud.run_script("supervise", "--type", "v4-8", *job)
    assert cloud.is_empty
    assert len(read_json(f"{bucket}/out/tokenizer.json")["model"]["vocab"]) == 200
