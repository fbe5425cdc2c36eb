"""The environment of every test: CPU only, a private cache, and no cloud discovery."""

import gc
import os
import tempfile
from pathlib import Path

import pytest

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["NO_GCE_CHECK"] = "true"
os.environ["GCE_METADATA_HOST"] = "127.0.0.1:9"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Otherwise the OpenMP threads of XGBoost and PyTorch busy-wait on cores that other workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("ELECTRA_JAX_CACHE", str(Path(tempfile.gettempdir(), "electra-jax-tests")))
# Tracing allocates millions of objects, and each collection scans all of JAX's and PyTorch's.
gc.set_threshold(100_000, 20, 50)
# Each xdist worker gets its own cores. Otherwise XLA's idle threads spin on the other worker's.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, worker_count = sorted(os.sched_getaffinity(0)), os.environ["PYTEST_XDIST_WORKER_COUNT"]
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: int(worker_count)] or cores)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SLOWEST = (
    "test_resume",
    "test_multi_device",
    "test_docs",
    "test_classifier",
    "test_experiments",
    "test_ulmfit_commands",
    "test_finetune",
    "test_export",
    "test_electra",
)


def pytest_collection_modifyitems(items):
    """Schedule the `SLOWEST` files first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data does not exist")
    return SHARED_DATA


@pytest.fixture(scope="session")
def hub_model():
    """A function that downloads a model and returns its directory, or skips the test."""
    from huggingface_hub import snapshot_download

    def download_model(name):
        patterns = ["*.json", "*.txt", "*.model", "model.safetensors"]
        try:
            return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))
        except Exception as error:
            pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")

    return download_model


@pytest.fixture
def cli(capsys):
    """A function that runs a command in-process, and returns its exit code, stdout and stderr."""
    from electra_jax.cli import main

    def run_command(*arguments):
        capsys.readouterr()  # Discard the output of fixtures that the test has called.
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run_command


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    from tests.samples import write_corpus

    return write_corpus(tmp_path_factory.mktemp("text") / "corpus.jsonl")


@pytest.fixture(scope="session")
def pretrain_arguments(corpus):
    """The command that creates `pretrained`, without --out. The last two items set --steps."""
    from tests.samples import QUICK_PRETRAINING

    return [str(part) for part in ("pretrain", corpus, *QUICK_PRETRAINING, "--steps", 200)]


@pytest.fixture(scope="session")
def pretrained(pretrain_arguments, tmp_path_factory):
    """The directory of a finished pretraining run, with checkpoints at steps 100 and 200."""
    from electra_jax.cli import main

    directory = tmp_path_factory.mktemp("pretrained")
    assert main([*pretrain_arguments, "--out", str(directory), "--checkpoint-every", "100"]) == 0
    return directory


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """The paths of a train, a valid and a test file, by split name."""
    from tests.samples import write_splits

    return write_splits(tmp_path_factory.mktemp("pairs"))
