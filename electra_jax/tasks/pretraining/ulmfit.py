"""The `ulmfit pretrain` command."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from electra_jax import __version__
from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike, StoragePath, download_if_remote, parse_path
from electra_jax.corpus.files.articles import check_text_column, read_articles
from electra_jax.data.fastai_tokens import UNK
from electra_jax.data.streams import StreamLoader
from electra_jax.data.token_cache import INDEX_FILE, TokenCache, write_token_cache
from electra_jax.data.word_vocabulary import WordVocabulary, pretokenize_articles
from electra_jax.hub.export import WORD_VOCABULARY_FILE
from electra_jax.hub.model_card import write_model_card
from electra_jax.hub.ulmfit import UlmfitModel, read_word_vocabulary, write_word_vocabulary
from electra_jax.models.awd_lstm import DECODER_BIAS, LanguageModel
from electra_jax.models.params import Params, bind_params, initialize_params
from electra_jax.settings.runtime import Runtime
from electra_jax.settings.ulmfit import UlmfitSettings
from electra_jax.tasks.pretraining import language_model
from electra_jax.training import devices, hosts
from electra_jax.training.inference import BatchedInference
from electra_jax.training.loop import run_training
from electra_jax.training.runner import Runner, RunOutputs

EVALUATION_COUNT, MIN_EVALUATION_INTERVAL, MAX_EVALUATION_INTERVAL = 5, 100, 5000
# Held-out text is read in windows that each start from a zero carry.
HELD_OUT_WINDOW, HELD_OUT_MICROBATCH_SIZE = 256, 16


def pretrain_ulmfit(
    text: Sequence[PathLike],
    out: PathLike,
    settings: UlmfitSettings | None = None,
    runtime: Runtime | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Pretrain an AWD-LSTM language model, or resume doing so.

    Args:
        text: Files or directories of text.
        out: The run directory.
        settings: The model and the recipe.
        runtime: Hardware settings, which may change when the run resumes.
        overwrite: Delete the outputs of an earlier run in `out`, instead of resuming it.

    Returns:
        The contents of `metrics.json`.

    Raises:
        UserError: An input is invalid, or `out` holds a run with other settings or inputs.
    """
    settings, runtime = settings or UlmfitSettings(), runtime or Runtime()
    if runtime.remat:
        raise UserError("--remat applies only to transformers. For ULMFiT, use --accumulation.")
    devices.initialize_devices()
    if overwrite:  # An invalid flag is refused before anything is deleted.
        check_text_column(text, settings.text_column)
        next(read_articles(text, settings.text_column), None)
    config, recipe, steps = settings.resolve_preset()
    recorded = asdict(settings) | {
        "steps": steps,
        "batch_size": recipe.batch_size,
        "length": recipe.window,
        "learning_rate": recipe.learning_rate,
        "vocab_size": config.vocab_size,
    }
    runner = Runner(
        command="ulmfit pretrain",
        directory=parse_path(out),
        settings=recorded,
        inputs={"TEXT": text},
        output_names=("tokens", WORD_VOCABULARY_FILE),
        has_final_checkpoint=True,
        overwrite=overwrite,
    )
    return runner.run(partial(_train_model, text, runner.directory, settings, runtime, recorded))


def _tokenize_corpus(
    text: Sequence[PathLike], directory: StoragePath, vocab_size: int, column: str | None
) -> None:
    if (directory / "tokens" / INDEX_FILE).exists():
        return
    check_text_column(text, column)
    log_info("Tokenizing the text")
    lines = (line for article in read_articles(text, column) for line in article.paragraphs)
    vocabulary = WordVocabulary().add_frequent_words(lines, vocab_size)
    write_word_vocabulary(directory, vocabulary)
    articles = pretokenize_articles(read_articles(text, column))
    write_token_cache(articles, vocabulary.build_tokenizer(), directory / "tokens")


def _train_model(
    text: Sequence[PathLike],
    directory: StoragePath,
    settings: UlmfitSettings,
    runtime: Runtime,
    recorded: dict[str, Any],
) -> RunOutputs:
    config, recipe, steps = settings.resolve_preset()
    arguments = text, directory, config.vocab_size, settings.text_column
    hosts.run_on_primary_host(partial(_tokenize_corpus, *arguments))
    vocabulary = read_word_vocabulary(directory)
    cache = TokenCache(download_if_remote(directory / "tokens"))
    config, bounds = (
        config.replace_vocab_size(len(vocabulary)),
        cache.line_bounds[cache.document_bounds],
    )
    training, held_out = ((bounds[d], np.diff(bounds)[d]) for d in cache.split_documents())
    loader = StreamLoader(cache.tokens, *training, recipe.batch_size, recipe.window, settings.seed)
    held_out_loader = StreamLoader(cache.tokens, *held_out, len(cache.tokens), HELD_OUT_WINDOW, 0)
    model = LanguageModel(config, recipe.dropouts, devices.choose_compute_config(runtime).dtype)
    evaluator = PerplexityEvaluator(model, held_out_loader)
    held_out_counts = evaluator.token_counts
    # Starting as the unigram model saves the steps that learning it would take.
    unigram = language_model.compute_unigram_log_probabilities(cache.token_counts - held_out_counts)
    params = initialize_params(model, settings.seed, {DECODER_BIAS: unigram})
    job = language_model.build_language_model_job(config, params, loader, recipe, steps, runtime)
    interval = min(MAX_EVALUATION_INTERVAL, max(MIN_EVALUATION_INTERVAL, steps // EVALUATION_COUNT))
    job = replace(job, evaluate=evaluator, evaluate_every=interval, checkpoint_at_end=True)
    statistics = {
        "vocab_size": len(vocabulary),
        "parameters": sum(value.size for value in params.values()),
        "training_tokens": loader.target_count,
        "passes": steps / loader.steps_per_epoch,
        "version": __version__,
    }
    log_info(f"{loader.target_count:,} tokens, {statistics['passes']:.3g} epochs")
    trained, history = run_training(job, directory, runtime)
    frequencies = held_out_counts / held_out_counts.sum()
    scores = {
        **history.evaluations[-1],
        "unigram_perplexity": math.exp(-frequencies @ unigram),
        "unknown_token_share": float(frequencies[vocabulary.ids[UNK]]),
        "tokens": int(held_out_counts.sum()),
    }
    full_recipe = {"name": "default", **recorded, **asdict(recipe), **statistics}

    def write_model(path: Path) -> None:
        UlmfitModel(config, vocabulary, {name: trained[name] for name in params}).save(path)
        summary = "Train a classifier from it with `electra-jax finetune`."
        sections = {"Held-out text": scores, "Recipe": full_recipe}
        write_model_card(path, "AWD-LSTM language model", summary, sections)

    metrics = {"held_out": scores, "recipe": full_recipe, **history.summarize()}
    return RunOutputs(metrics, {"model": write_model})


class PerplexityEvaluator:
    """Scores the text that `loader` covers in one step."""

    def __init__(self, model: LanguageModel, loader: StreamLoader) -> None:
        self._get_rows = lambda row_indices: loader.get_batch(0, row_indices).arrays
        self._inference = BatchedInference(
            lambda params, batch: bind_params(model, params)(batch), HELD_OUT_MICROBATCH_SIZE
        )
        batch = self._get_rows(np.arange(loader.stream_count))
        self._mask, vocab_size = batch.is_present, model.encoder.config.vocab_size
        self.token_counts = np.bincount(batch.targets[self._mask], minlength=vocab_size)

    def __call__(self, variables: Params) -> dict[str, float]:
        params = {
            k: v for k, v in variables.items() if not k.startswith(language_model.CARRY_PREFIX)
        }
        losses = self._inference(params, len(self._mask), self._get_rows)
        loss = float(losses[self._mask].mean(dtype=np.float64))
        return {"loss": loss, "perplexity": float(np.exp(loss))}
