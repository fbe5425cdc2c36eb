"""The `pretrain` command."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from electra_jax import __version__
from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import read_stored_settings
from electra_jax.common.storage import (
    PathLike,
    StoragePath,
    download_if_remote,
    parse_path,
    write_directory_atomically,
)
from electra_jax.corpus.files.articles import check_text_column, read_articles
from electra_jax.data.token_cache import INDEX_FILE, TokenCache, write_token_cache
from electra_jax.data.tokenizer import Vocabulary, load_vocabulary, train_vocabulary
from electra_jax.hub.electra import PretrainedElectra, Role, find_electra
from electra_jax.settings.pretrain import PRESET_OVERRIDES, PretrainSettings, TokenizerSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.pretraining.electra_job import build_electra_job, build_manifest
from electra_jax.training.devices import initialize_devices
from electra_jax.training.hosts import run_on_primary_host
from electra_jax.training.loop import run_training
from electra_jax.training.manifest import MANIFEST_FILE, restore_manifest, write_manifest
from electra_jax.training.runner import Runner, RunOutputs

MODEL_DIRECTORIES: dict[str, Role] = {"model": "discriminator", "generator": "generator"}


def pretrain(
    text: Sequence[PathLike],
    out: PathLike,
    settings: PretrainSettings | None = None,
    runtime: Runtime | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Pretrain an ELECTRA generator and discriminator, or resume doing so.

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
    settings, runtime, directory = (
        settings or PretrainSettings(),
        runtime or Runtime(),
        parse_path(out),
    )
    initialize_devices()
    if pretrained := find_pretrained_model(settings):
        stored = run_on_primary_host(lambda: {} if overwrite else read_stored_settings(out))
        settings = settings.apply_model_defaults(pretrained.discriminator.config, stored)
    if overwrite:  # An invalid flag is refused before anything is deleted.
        check_text_column(text, settings.text_column)
        next(read_articles(text, settings.text_column), None)
        if pretrained or settings.tokenizer:
            build_manifest(settings, prepare_vocabulary(text, settings, pretrained), pretrained)
    inputs = {
        "TEXT": text,
        "--tokenizer": [settings.tokenizer] if settings.tokenizer else [],
        "--init": pretrained.files if pretrained else [],
    }
    # The inputs' hashes identify these three, whatever their paths.
    recorded = asdict(replace(settings, tokenizer=None, init=None, init_generator=None))
    recorded |= {name: getattr(settings.resolved, name) for name in PRESET_OVERRIDES}
    if settings.init or settings.tokenizer:
        del recorded["vocab_size"], recorded["uncased"]  # The tokenizer's hash covers both.
    runner = Runner(
        command="pretrain",
        directory=directory,
        settings=recorded,
        inputs=inputs,
        output_names=("tokenizer", "tokens", MANIFEST_FILE),
        model_names=list(MODEL_DIRECTORIES),
        has_final_checkpoint=True,
        overwrite=overwrite,
    )
    return runner.run(partial(_train_electra, text, directory, settings, runtime, pretrained))


def find_pretrained_model(settings: PretrainSettings) -> PretrainedElectra | None:
    if not settings.init:
        return None
    pretrained = find_electra(settings.init, settings.init_generator)
    max_length = pretrained.discriminator.config.max_length
    if settings.resolved.length > max_length:
        raise UserError(f"--length can be at most {max_length} for {settings.init}.")
    if not pretrained.generator:
        log_info(f"{settings.init} has no generator, so a new one starts; see --init-generator.")
    return pretrained


def prepare_vocabulary(
    text: Sequence[PathLike], settings: PretrainSettings, pretrained: PretrainedElectra | None
) -> Vocabulary:
    if pretrained:
        return pretrained.discriminator.vocabulary
    if settings.tokenizer:
        return load_vocabulary(download_if_remote(settings.tokenizer))
    options: dict[str, Any] = {"uncased": settings.uncased, "text_column": settings.text_column}
    return train_vocabulary(
        text, TokenizerSettings(vocab_size=settings.resolved.vocab_size, **options)
    )


def _train_electra(
    text: Sequence[PathLike],
    directory: StoragePath,
    settings: PretrainSettings,
    runtime: Runtime,
    pretrained: PretrainedElectra | None,
) -> RunOutputs:
    tokenizer_path, tokens_path = directory / "tokenizer", directory / "tokens"

    def tokenize_corpus() -> None:
        if not (tokenizer_path / "tokenizer.json").exists():
            if (tokens_path / INDEX_FILE).exists():
                raise UserError(
                    f"{tokenizer_path} is missing, and the run's token ids depend on it. "
                    "Restore it (model/ has the same tokenizer files), or choose another --out."
                )
            check_text_column(text, settings.text_column)
            vocabulary = prepare_vocabulary(text, settings, pretrained)
            with write_directory_atomically(tokenizer_path, "tokenizer.json") as local_directory:
                vocabulary.save(local_directory)
        if not (tokens_path / INDEX_FILE).exists():
            log_info("Tokenizing the text")
            tokenizer = load_vocabulary(download_if_remote(tokenizer_path)).tokenizer
            write_token_cache(read_articles(text, settings.text_column), tokenizer, tokens_path)

    run_on_primary_host(tokenize_corpus)
    vocabulary = load_vocabulary(download_if_remote(tokenizer_path))
    cache = TokenCache(download_if_remote(tokens_path))
    manifest = restore_manifest(directory, build_manifest(settings, vocabulary, pretrained))
    job, statistics = build_electra_job(manifest, cache, vocabulary, settings, runtime, pretrained)
    manifest.recipe.update(statistics, version=__version__)
    write_manifest(directory, manifest)
    log_info(f"{statistics['training_tokens']:,} tokens, {statistics['passes']:.3g} epochs")
    params, history = run_training(job, directory, runtime)
    scores = history.evaluations[-1]
    writers = {
        name: partial(manifest.write_model, role, params, vocabulary, scores)
        for name, role in MODEL_DIRECTORIES.items()
    }
    return RunOutputs(
        {"held_out": scores, "recipe": manifest.recipe, **history.summarize()}, writers
    )
