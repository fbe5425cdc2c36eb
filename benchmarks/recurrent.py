"""The CPU throughput of the recurrent heads and ULMFiT's training steps, compared with PyTorch.

    python benchmarks/recurrent.py PAIRS [CASE...]

PAIRS is a table of labeled pairs.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
from harness import (
    Comparison,
    Workload,
    build_peer_workload,
    build_step_workload,
    repeat_workload,
    run_comparisons,
)

from electra_jax.data.example_batches import ExampleBatch
from electra_jax.data.packing import PackedInputs
from electra_jax.data.streams import StreamLoader
from electra_jax.data.word_vocabulary import WordVocabulary
from electra_jax.hub.resolve import find_model
from electra_jax.hub.ulmfit import UlmfitModel
from electra_jax.models.awd_lstm import LanguageModel
from electra_jax.models.heads import RECURRENT_SIZE, RecurrentPooler
from electra_jax.models.params import bind_params, initialize_params
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.settings.ulmfit import PRESETS, DropoutRates
from electra_jax.tasks.finetuning.splits import load_splits
from electra_jax.tasks.finetuning.ulmfit import UlmfitFinetuner
from electra_jax.tasks.pretraining.language_model import build_language_model_job
from electra_jax.training.devices import initialize_devices

BATCH_SIZE, HEAD_INPUT_SHAPE, MAX_PAIR_COUNT = 32, (64, 768), 2000
HEADS = "lstm", "bilstm", "gru", "bigru"
CASES = *HEADS, *(f"{preset}-{stage}" for preset in PRESETS for stage in ("language", "all", "top"))
STEPS_PER_ROUND = {"head": 12, "tiny": 8, "base": 1}
build_torch_workload = partial(build_peer_workload, "recurrent_peers")


def build_head(name: str, use_torch: bool) -> Workload:
    cell, bidirectional = name.removeprefix("bi"), name.startswith("bi")
    x = np.random.default_rng(0).standard_normal((BATCH_SIZE, *HEAD_INPUT_SHAPE), np.float32)
    if use_torch:
        return build_torch_workload("build_head", cell, bidirectional, x, RECURRENT_SIZE)
    model = RecurrentPooler(cell, x.shape[2], bidirectional)
    # Each row is one example. The pooler reads only these three arrays of a batch.
    segment_ids, starts = np.ones(x.shape[:2], int), np.zeros((BATCH_SIZE, 1), int)
    inputs = PackedInputs(None, None, None, segment_ids, None)
    batch = ExampleBatch(inputs, starts, starts + x.shape[1] - 1, None)
    arguments = jax.device_put((initialize_params(model, 0), x, batch))
    compute_grads = jax.jit(
        jax.grad(lambda params, x, batch: bind_params(model, params)(x, batch).sum(), (0, 1))
    )
    return lambda _: jax.block_until_ready(compute_grads(*arguments)) and segment_ids.size


def build_language_model(preset: str, finetuner: UlmfitFinetuner, use_torch: bool) -> Workload:
    config, recipe, steps = PRESETS[preset]
    texts = finetuner.sequences["train"]
    loader = StreamLoader(
        texts.input_ids, texts.starts, texts.lengths, BATCH_SIZE, recipe.window, 0
    )
    if use_torch:
        batches = [loader.get_batch(step, np.arange(BATCH_SIZE)) for step in range(8)]
        return build_torch_workload("build_language_model", config, recipe.dropouts, batches)
    params = initialize_params(LanguageModel(config, recipe.dropouts), 0)
    job = build_language_model_job(config, params, loader, recipe, steps, Runtime())
    return build_step_workload(job)


def build_classifier(finetuner: UlmfitFinetuner, is_frozen: bool, use_torch: bool) -> Workload:
    model, rates, texts = finetuner.initial, finetuner.recipe.dropouts, finetuner.sequences["train"]
    if use_torch:
        arguments = model.config, rates, texts, BATCH_SIZE, is_frozen
        return build_torch_workload("build_classifier", *arguments)
    # The schedule's first steps train only the head, and its last steps train all groups.
    job = finetuner.build_job(model.params)
    if is_frozen:
        return build_step_workload(replace(job, steps=8))
    return build_step_workload(job, first_step=job.steps - 8)


def build_finetuner(preset: str, pairs_file: str) -> UlmfitFinetuner:
    """Return a finetuner of a randomly initialized model with the full vocabulary size."""
    data, config = load_splits(pairs_file, None, None, FinetuneSettings()), PRESETS[preset][0]
    pairs = data.splits["train"]
    data = replace(data, splits={"train": pairs.take(range(min(len(pairs), MAX_PAIR_COUNT)))})
    texts = (text for pair in data.splits["train"].texts for text in pair)
    words = WordVocabulary().add_frequent_words(texts, config.vocab_size).words
    words += ["xxfake"] * (config.vocab_size - len(words))
    params = initialize_params(LanguageModel(config, DropoutRates()), 0)
    with tempfile.TemporaryDirectory() as directory:
        UlmfitModel(config, WordVocabulary(words), params).save(Path(directory))
        return UlmfitFinetuner(find_model(directory), data, FinetuneSettings(epochs=5), Runtime())


def build_workload(case: str, pairs_file: str, use_torch: bool) -> Workload:
    initialize_devices()
    if case in HEADS:
        return repeat_workload(build_head(case, use_torch), STEPS_PER_ROUND["head"])
    preset, stage = case.split("-")
    finetuner = build_finetuner(preset, pairs_file)
    if stage == "language":
        workload = build_language_model(preset, finetuner, use_torch)
    else:
        workload = build_classifier(finetuner, stage == "top", use_torch)
    return repeat_workload(workload, STEPS_PER_ROUND[preset])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    options = parser.parse_args()
    for case in options.cases:
        factories = {
            "electra-jax": partial(build_workload, case, options.pairs, use_torch=False),
            "PyTorch": partial(build_workload, case, options.pairs, use_torch=True),
        }
        run_comparisons([Comparison(case, "tokens", factories)])
