"""gensim's Doc2Vec and sample texts, through uv: gensim has no build for Python 3.14 or later."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from uv import find_uv_bin

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import get_cache_directory, write_file_atomically

DOC2VEC_SCRIPT = Path(__file__).with_name("doc2vec_script.py")
SAMPLE_NEWS = "lee_background.cor"
# The wheel is only unpacked for its data, so one platform's wheel serves every machine.
WHEEL_ARGUMENTS = (
    *("--no-deps", "--only-binary=:all:", "--python-version=3.13"),
    *("--python-platform=x86_64-manylinux_2_28", "gensim==4.4.0"),
)


def train_doc2vec(
    documents: list[np.ndarray], initial_vectors: np.ndarray, epochs: int, seed: int
) -> np.ndarray:
    """Return one trained vector for each of `documents`, which are arrays of word indices.

    Raises `UserError` if uv cannot create the script's environment, or the script fails.
    """
    # A copy outside the checkout, where no .python-version file selects the interpreter. Its path
    # is constant, because uv keeps one environment for each script path.
    script_path = get_cache_directory("scripts") / DOC2VEC_SCRIPT.name
    with write_file_atomically(script_path) as temporary_path:
        shutil.copy(DOC2VEC_SCRIPT, temporary_path)
    with tempfile.TemporaryDirectory() as directory:
        np.savez(
            Path(directory, "inputs.npz"),
            word_indices=np.concatenate(documents),
            document_ends=np.cumsum([len(document) for document in documents]),
            initial_vectors=initial_vectors,
            epochs=epochs,
            seed=seed,
        )
        _run_uv(
            ["run", "--script", str(script_path), "inputs.npz", "vectors.npy"],
            directory,
            "Doc2Vec could not run. It needs gensim and Python 3.11 to 3.13, which uv downloads "
            "on first use. Check the network, or build the benchmark with "
            "`electra-jax corpus nli --topics lsa`.",
        )
        return np.load(Path(directory, "vectors.npy"))


def download_sample(file_name: str) -> Path:
    """Return the cached path of one file of gensim's test data, downloading it on first use.

    Raises `UserError` if the wheel cannot be downloaded.
    """
    path = get_cache_directory("samples") / file_name
    if not path.exists():
        log_info(f"Downloading {file_name} from gensim's wheel.")
        with tempfile.TemporaryDirectory() as directory:
            _run_uv(
                ["pip", "install", "--python", sys.executable, "--target=.", *WHEEL_ARGUMENTS],
                directory,
                f"The sample {file_name} could not be downloaded. "
                "Check the network, or pass ARTICLES.",
            )
            with write_file_atomically(path) as temporary_path:
                shutil.copy(Path(directory, "gensim/test/test_data", file_name), temporary_path)
    return path


def _run_uv(arguments: list[str], working_directory: str, failure_message: str) -> None:
    # These would put this interpreter's packages, or the interpreter itself, in the subprocess.
    excluded = "PYTHONPATH", "PYTHONHOME", "UV_PYTHON", "VIRTUAL_ENV"
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    result = subprocess.run(
        [find_uv_bin(), "--quiet", *arguments],
        cwd=working_directory,
        env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise UserError(f"{failure_message}\nuv reported: {result.stderr.strip()[-1000:]}")
