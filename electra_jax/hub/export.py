"""Export of model directories that transformers loads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from electra_jax.common.storage import StoragePath, write_json
from electra_jax.data.tokenizer import TOKENIZER_FILES, Vocabulary
from electra_jax.hub.registry import ARCHITECTURES
from electra_jax.hub.source import FORMAT, METADATA_KEY
from electra_jax.models.params import Params
from electra_jax.settings.encoder import EncoderConfig

WORD_VOCABULARY_FILE = "vocab.json"


def is_model_complete(directory: StoragePath, require_tokenizer: bool = True) -> bool:
    """Return whether `directory` has the config, weights and tokenizer of an exported model."""

    def has_files(*names: str) -> bool:
        return all((directory / name).exists() for name in names)

    return has_files("config.json", "model.safetensors") and (
        not require_tokenizer or has_files(*TOKENIZER_FILES) or has_files(WORD_VOCABULARY_FILE)
    )


def write_encoder(
    directory: Path,
    config: EncoderConfig,
    class_suffix: str,
    params: Params,
    vocabulary: Vocabulary,
    metadata: Mapping[str, Any],
    extra_config: Mapping[str, Any] | None = None,
) -> None:
    """`extra_config` has keys that transformers reads, and `metadata` those that only we read."""
    architecture = ARCHITECTURES[config.model_type]
    tensors = {architecture.to_hf_parameter_name(name): value for name, value in params.items()}
    write_tensors(directory / "model.safetensors", tensors)
    max_length = metadata.get("max_length", config.max_length)
    vocabulary.save(directory, max_length, has_token_types=config.type_vocab_size > 1)
    hf_config = architecture.build_hf_config(config, class_suffix)
    write_config(directory, {**hf_config, **(extra_config or {})}, metadata)


def write_config(
    directory: Path, hf_config: Mapping[str, Any], metadata: Mapping[str, Any]
) -> None:
    write_json(
        directory / "config.json", {**hf_config, METADATA_KEY: {"format": FORMAT, **metadata}}
    )


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray]) -> None:
    contiguous = {name: np.ascontiguousarray(value) for name, value in tensors.items()}
    # `save_file` would create a file that only its owner can read.
    path.write_bytes(save(contiguous, metadata={"format": "pt"}))
