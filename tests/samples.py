"""Generated inputs, process helpers and assertions that many tests use."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from electra_jax.corpus.files.tables import write_table

# An ELECTRA discriminator that is small enough to load without a `pretrain` run.
STORED_ENCODER = Path(__file__).parent / "stored/1/start"
SYLLABLES = [consonant + vowel for consonant in "bdgklmnpst" for vowel in "aeiou"]
WORDS = [SYLLABLES[i % 50] + SYLLABLES[i * 7 % 47] for i in range(200)]
# Dropout is enabled, and a step takes milliseconds.
QUICK_PRETRAINING = [
    *("--length", 32, "--batch-size", 8, "--vocab-size", 300),
    *("--dropout", 0.1, "--attention-dropout", 0.1),
]


def generate_sentence(rng, min_words=3, max_words=12):
    """Sample a Markov chain over `WORDS`, which a language model can learn."""
    steps = rng.choice([1, 1, 1, 1, 17], rng.integers(min_words, max_words + 1))
    return " ".join(WORDS[i] for i in (rng.integers(200) + np.cumsum(steps)) % 200).capitalize()


def write_corpus(path, document_count=300, seed=0):
    rng = np.random.default_rng(seed)
    texts = (
        "\n".join(f"{generate_sentence(rng)}." for _ in range(rng.integers(1, 9)))
        for _ in range(document_count)
    )
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def write_pairs(
    path, row_count, seed, labels=("0", "1"), columns=("s1", "s2", "label"), repeat_count=3
):
    """Write pairs whose second text has `repeat_count` copies of a word that encodes the label."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(len(labels), size=row_count)
    rows = [
        [
            generate_sentence(rng, 1, 6),
            f"{WORDS[class_index]} " * repeat_count + generate_sentence(rng, 1, 3),
            labels[class_index],
        ]
        for class_index in classes
    ]
    write_table(path, columns, rows)
    return path


def write_splits(directory, repeat_count=3):
    return {
        name: write_pairs(directory / f"{name}.csv", count, count, repeat_count=repeat_count)
        for name, count in {"train": 320, "valid": 60, "test": 100}.items()
    }


def build_split_flags(paths):
    return [part for name, path in paths.items() for part in (f"--{name}", path)]


def start_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def start_command(*arguments, **environment):
    return start_python("-m", "electra_jax", *arguments, **environment)


def start_hosts(*arguments, start_process=start_command):
    """Start two processes that coordinate on a free loopback port. The first is the primary."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [start_process(*arguments, ELECTRA_JAX_DISTRIBUTED=f"{address},2,{i}") for i in (0, 1)]


def wait_for_exit(process, expected_code=0):
    output = process.communicate(timeout=900)[0]
    assert process.returncode == expected_code, output
    return output


def copy_unfinished_run(run, destination, *excluded_names):
    """Copy `run` without its final outputs and `excluded_names`, such as a checkpoint's step."""
    ignore = shutil.ignore_patterns("model", "generator", "metrics.json", *excluded_names)
    return shutil.copytree(run, destination, ignore=ignore, dirs_exist_ok=True)


def list_checkpoint_steps(run):
    return sorted(int(path.name) for path in run.glob("checkpoints/*") if path.name.isdigit())


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.005)


def wait_for_checkpoint(run, process, after=0):
    wait_until(lambda: max(list_checkpoint_steps(run), default=0) > after, process)
    return list_checkpoint_steps(run)[-1]


def load_run_params(run):
    return {
        f"{model_name}/{name}": value
        for model_name in ("model", "generator")
        if (run / model_name).exists()
        for name, value in load_file(run / model_name / "model.safetensors").items()
    }


def assert_same_params(run, reference_run, tolerance=0):
    actual, expected = load_run_params(run), load_run_params(reference_run)
    assert actual and actual.keys() == expected.keys()
    for name, value in actual.items():
        np.testing.assert_allclose(value, expected[name], rtol=0, atol=tolerance, err_msg=name)


def build_data_frame(rows):
    import pandas as pd

    return pd.DataFrame(rows, index=range(len(rows), 0, -1))


def build_dataset(rows):
    from datasets import Dataset

    return Dataset.from_list(rows)


# Each function converts a list of dicts to an in-memory table.
TABLE_TYPES = {"list": list, "DataFrame": build_data_frame, "Dataset": build_dataset}
