"""A local model directory: its config, tokenizer and parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (registers bfloat16, which some files contain, with NumPy)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import check_format, hash_files
from electra_jax.common.storage import (
    get_cache_directory,
    is_remote,
    read_json,
    write_file_atomically,
)
from electra_jax.corpus.files.torch_files import convert_to_safetensors
from electra_jax.data.tokenizer import Vocabulary, load_vocabulary
from electra_jax.hub.architecture import Architecture
from electra_jax.hub.registry import ARCHITECTURES
from electra_jax.models.params import Params, Shape
from electra_jax.settings.encoder import EncoderConfig

FORMAT = 1
METADATA_KEY, ULMFIT_TYPE = "electra_jax", "awd-lstm"
SMALL_FILE_PATTERNS = ["config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "head.*"]
SAFETENSORS_PATTERNS = ["model.safetensors", "model-*.safetensors"]
TORCH_FILE = "pytorch_model.bin"


class ModelTypeError(UserError):
    """The model does not have the `model_type` that the caller requires."""


@dataclass(frozen=True)
class ModelSource:
    name: str
    directory: Path

    @cached_property
    def hf_config(self) -> dict[str, Any]:
        try:
            hf_config = read_json(self.directory / "config.json")
        except ValueError as error:
            raise UserError(f"The config.json of {self.name} is not JSON: {error}") from None
        if METADATA_KEY in hf_config:
            check_format(hf_config[METADATA_KEY].get("format"), FORMAT, self.name)
        return hf_config

    @property
    def metadata(self) -> dict[str, Any]:
        """The part of config.json that only electra-jax reads."""
        return self.hf_config.get(METADATA_KEY, {})

    @property
    def model_type(self) -> str:
        return self.hf_config.get("model_type", "bert")  # The oldest BERT files have none.

    @property
    def is_transformer(self) -> bool:
        return self.model_type in ARCHITECTURES

    @property
    def architecture(self) -> Architecture:
        if not self.is_transformer:
            supported = ", ".join(ARCHITECTURES)
            raise UserError(f"{self.name} is a {self.model_type} model. Use one of: {supported}.")
        return ARCHITECTURES[self.model_type]

    @cached_property
    def config(self) -> EncoderConfig:
        """Excludes the layer that `finetune` appends to a mean-pooled classifier."""
        config = self.architecture.parse_hf_config(self.hf_config, self.name)
        return config.add_layers(-1) if self.metadata.get("has_pooling_layer") else config

    @property
    def hub_name(self) -> str | None:
        """The model's name on the Hub, or None if it is a local or bucket path."""
        is_path = is_remote(self.name) or Path(self.name).exists()
        return None if is_path else self.name

    def require_supported(self, model_type: str | None = None) -> None:
        """Raise `UserError` unless config.json describes a supported model, of `model_type`."""
        actual = ULMFIT_TYPE if self.model_type == ULMFIT_TYPE else self.config.model_type
        if model_type not in (None, actual):
            raise ModelTypeError(f"{self.name} is a {actual} model, not a {model_type} model.")

    @cached_property
    def vocabulary(self) -> Vocabulary:
        vocab_size, vocabulary = self.config.vocab_size, load_vocabulary(self.directory)
        if len(vocabulary) > vocab_size:
            raise UserError(
                f"The tokenizer of {self.name} has {len(vocabulary):,} tokens, but its embedding "
                f"table has {vocab_size:,} rows. Use the model's own tokenizer."
            )
        return vocabulary

    @property
    def files(self) -> list[Path]:
        """The files that determine what the model computes."""
        tensor_files = self._find_files(SAFETENSORS_PATTERNS) or self._find_files([TORCH_FILE])
        return self._find_files(SMALL_FILE_PATTERNS) + tensor_files

    def load_params(self, shapes: Mapping[str, Shape], optional: tuple[str, ...] = ()) -> Params:
        """Load the parameters in `shapes`. Those with a prefix in `optional` may be absent."""
        normalize_name, params = self.architecture.normalize_hf_name, {}
        tensors = {normalize_name(name): value for name, value in self.load_tensors().items()}
        for name, shape in shapes.items():
            hf_name = self.architecture.to_hf_parameter_name(name)
            value = tensors.get(normalize_name(hf_name))
            if value is not None and value.shape == shape:
                params[name] = value.astype(np.float32, copy=False)
            elif not name.startswith(optional):
                problem = "is missing" if value is None else f"is {value.shape} and not {shape}"
                raise UserError(f"In {self.name}, the weight {hf_name} {problem}.")
        return params

    def load_tensors(self) -> dict[str, np.ndarray]:
        files = self._find_files(SAFETENSORS_PATTERNS) or [self._convert_torch_file()]
        try:
            return {name: value for file in files for name, value in load_file(file).items()}
        except SafetensorError as error:
            raise UserError(f"The weights of {self.name} cannot be read: {error}") from None

    def _find_files(self, patterns: list[str]) -> list[Path]:
        return sorted({file for pattern in patterns for file in self.directory.glob(pattern)})

    def _convert_torch_file(self) -> Path:
        original = self.directory / TORCH_FILE
        if not original.exists():
            raise UserError(f"{self.name} has neither model.safetensors nor {TORCH_FILE}.")
        converted = get_cache_directory("converted") / f"{hash_files([original])}.safetensors"
        if not converted.exists():
            with write_file_atomically(converted) as temporary_path:
                convert_to_safetensors(original, temporary_path)
        return converted
