"""The throughput of pretraining, finetuning, prediction and tokenization, compared with peers.

python benchmarks/encoders.py --text ARTICLES... --pairs PAIRS --work DIRECTORY [--only CASE...]

It uses a GPU if JAX and PyTorch find one. Both sides use the same precision, with hidden dropout
on and attention dropout off.
"""

import argparse
import shutil
from functools import partial
from pathlib import Path

import numpy as np
from harness import (
    Comparison,
    Workload,
    build_peer_workload,
    build_step_workload,
    repeat_workload,
    run_comparisons,
)

import electra_jax as ej
from electra_jax.corpus.files.articles import read_articles
from electra_jax.corpus.files.examples import read_examples
from electra_jax.corpus.files.tables import write_table
from electra_jax.data.token_cache import TokenCache, write_token_cache
from electra_jax.data.tokenizer import load_vocabulary

CASES = "step-128", "step-512", "articles-512", "finetune", "predict", "tokenize"
MODES = "eager", "compiled", "cuda-graphs"
build_torch_workload = partial(build_peer_workload, "torch_peers")


def build_jax_pretraining(options: argparse.Namespace, length: int) -> Workload:
    from electra_jax.tasks.pretraining.electra_job import build_electra_job, build_manifest
    from electra_jax.training.devices import initialize_devices

    initialize_devices()
    settings = ej.PretrainSettings(
        preset=options.preset, length=length, batch_size=options.tokens // length
    )
    vocabulary = load_vocabulary(options.work / "tokenizer")
    cache, runtime = TokenCache(options.work / "tokens"), ej.Runtime(precision=options.precision)
    manifest = build_manifest(settings, vocabulary, None)
    job, _ = build_electra_job(manifest, cache, vocabulary, settings, runtime)
    return repeat_workload(build_step_workload(job), options.steps)


def build_torch_pretraining(
    options: argparse.Namespace, length: int, is_padded: bool, mode: str
) -> Workload:
    import torch_peers

    from electra_jax.data import pretraining_batches
    from electra_jax.hub.bert import ELECTRA

    vocabulary = load_vocabulary(options.work / "tokenizer")
    cache, row_count = TokenCache(options.work / "tokens"), options.tokens // length
    pretraining_batches.MAX_BEST_FIT_SLOTS = 1  # Google's builder has one example in each row.
    loader = pretraining_batches.PretrainingLoader(
        cache,
        cache.split_documents()[0],
        vocabulary,
        length=length,
        batch_size=row_count,
        fill_rows=not is_padded,
        seed=0,
    )

    def build_batch(step: int) -> torch_peers.PretrainingBatch:
        batch = loader.get_batch(step, np.arange(row_count)).arrays
        return torch_peers.PretrainingBatch(
            input_ids=batch.inputs.input_ids.astype(np.int64),
            masked_input_ids=batch.masked_input_ids.astype(np.int64),
            token_type_ids=batch.inputs.token_type_ids.astype(np.int64),
            is_token=(batch.inputs.segment_ids > 0) | (not is_padded),
            masked_positions=batch.masked_positions.astype(np.int64),
            is_masked=batch.is_masked,
        )

    batches = [build_batch(step) for step in range(64)]
    configs = ej.PretrainSettings(preset=options.preset).build_configs(len(vocabulary))
    hf_configs = [ELECTRA.build_hf_config(config, "") for config in configs]
    run_step = torch_peers.build_pretraining(hf_configs, batches, mode, options.precision == "bf16")
    # Padding varies between batches, so every step reports the mean token count.
    token_count = np.mean([batch.is_token.sum() for batch in batches])
    return repeat_workload(lambda step: run_step(step) and token_count, options.steps)


def build_jax_finetuning(options: argparse.Namespace) -> Workload:
    from electra_jax.hub.resolve import find_model
    from electra_jax.tasks.finetuning.encoder import EncoderFinetuner
    from electra_jax.tasks.finetuning.splits import load_splits
    from electra_jax.training.devices import initialize_devices

    initialize_devices()
    # All of --pairs is the validation set, so that all of its vocabulary is in the optimizer.
    data = load_splits(
        options.work / "pairs.csv", options.pairs, None, ej.FinetuneSettings(as_published=True)
    )
    # The peers' batch size and pooling. The defaults depend on the data and the model.
    settings = ej.FinetuneSettings(epochs=100, batch_size=32, pooling="cls")
    runtime = ej.Runtime(precision=options.precision)
    job = EncoderFinetuner(find_model(options.model), data, settings, runtime).build_job()
    run_epoch = repeat_workload(build_step_workload(job), job.steps // settings.epochs)
    return lambda epoch: run_epoch(epoch) and len(data.splits["train"])


def build_jax_prediction(options: argparse.Namespace, texts: list) -> Workload:
    output_directory, runtime = options.work / "classifier", ej.Runtime(precision=options.precision)
    shutil.rmtree(output_directory, ignore_errors=True)
    settings = ej.FinetuneSettings(steps=1, freeze=True, as_published=True)
    ej.finetune(options.model, options.work / "pairs.csv", output_directory, settings, runtime)
    classifier = ej.load_classifier(output_directory, runtime)
    return lambda _: len(classifier.logits(texts))


def build_cache_tokenization(options: argparse.Namespace) -> Workload:
    tokenizer = load_vocabulary(options.work / "tokenizer").tokenizer
    cache_directory = options.work / "tokens"

    def write_cache(_: int) -> int:
        shutil.rmtree(cache_directory, ignore_errors=True)
        write_token_cache(read_articles(options.text), tokenizer, cache_directory)
        return len(TokenCache(cache_directory).tokens)

    return write_cache


def build_in_memory_tokenization(options: argparse.Namespace) -> Workload:
    """Time the tokenizers library alone, with no file input or output."""
    tokenizer = load_vocabulary(options.work / "tokenizer").tokenizer
    lines = [line for article in read_articles(options.text) for line in article.paragraphs]
    encode = partial(tokenizer.encode_batch_fast, add_special_tokens=False)
    blocks = [lines[start : start + 10_000] for start in range(0, len(lines), 10_000)]
    return lambda _: sum(len(encoding.ids) for block in blocks for encoding in encode(block))


def build_comparison(case: str, options: argparse.Namespace, texts: list) -> Comparison:
    modes, is_bf16 = (
        {f"PyTorch {mode}": mode for mode in options.modes},
        options.precision == "bf16",
    )
    if case == "tokenize":
        unit, factory = "tokens", partial(build_cache_tokenization, options)
        peers = {"tokenizers": partial(build_in_memory_tokenization, options)}
    elif case == "predict":
        unit, factory = "examples", partial(build_jax_prediction, options, texts)
        build_peer = partial(build_torch_workload, "build_prediction", options.model, texts)
        peers = {name: partial(build_peer, mode, is_bf16) for name, mode in modes.items()}
    elif case == "finetune":
        unit, factory = "examples", partial(build_jax_finetuning, options)
        train_texts = texts[: options.examples]
        build_peer = partial(build_torch_workload, "build_finetuning", options.model, train_texts)
        peers = {
            f"{name}, {batching}": partial(build_peer, batching == "sorted", mode, is_bf16)
            for name, mode in modes.items()
            for batching in options.batching
        }
    else:
        length, is_padded = int(case.split("-")[1]), case.startswith("articles")
        unit, factory = "tokens", partial(build_jax_pretraining, options, length)
        build_peer = partial(build_torch_pretraining, options, length, is_padded)
        peers = {name: partial(build_peer, mode) for name, mode in modes.items()}
    return Comparison(f"{case} ({options.precision})", unit, {"electra-jax": factory, **peers})


def build_comparisons(options: argparse.Namespace) -> list[Comparison]:
    """Write the inputs under `options.work`, and return a comparison for each selected case."""
    ej.build_tokenizer(options.text, options.work / "tokenizer")
    if not (options.work / "tokens").exists():
        build_cache_tokenization(options)(0)
    examples = read_examples(options.pairs)
    texts = examples.texts[: 4 * options.examples]
    labeled_pairs = zip(texts[: options.examples], examples.labels, strict=False)
    rows = ([*pair, *labels] for pair, labels in labeled_pairs)
    write_table(options.work / "pairs.csv", [*examples.text_columns, *examples.label_columns], rows)
    return [build_comparison(case, options, texts) for case in options.only]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", nargs="+", required=True)
    parser.add_argument("--pairs", required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES[:2])
    parser.add_argument("--batching", nargs="+", default=["sorted", "padded"], help="for PyTorch")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--preset", default="small")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--tokens", type=int, default=2048, help="tokens per pretraining step")
    parser.add_argument("--steps", type=int, default=2, help="pretraining steps per round")
    parser.add_argument("--examples", type=int, default=384, help="finetuning examples per round")
    return parser


if __name__ == "__main__":
    run_comparisons(build_comparisons(build_parser().parse_args()))
