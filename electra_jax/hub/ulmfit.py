"""A ULMFiT model directory: config.json, vocab.json and model.safetensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import StoragePath, read_json, write_json
from electra_jax.data.word_vocabulary import WordVocabulary
from electra_jax.hub.export import WORD_VOCABULARY_FILE, write_config, write_tensors
from electra_jax.hub.source import FORMAT, ULMFIT_TYPE, ModelSource
from electra_jax.models.awd_lstm import DECODER_BIAS, WORD_EMBEDDINGS, LanguageModel
from electra_jax.models.params import Params, get_param_shapes, select_params
from electra_jax.settings.ulmfit import DropoutRates, LstmConfig


@dataclass(frozen=True)
class UlmfitModel:
    config: LstmConfig
    vocabulary: WordVocabulary
    params: Params
    """The encoder's, and those of a decoder or a classifier if there is one."""

    @classmethod
    def load(cls, source: ModelSource) -> "UlmfitModel":
        try:
            config = msgspec.convert(source.hf_config, LstmConfig)
            model = cls(config, read_word_vocabulary(source.directory), source.load_tensors())
        except (KeyError, ValueError, FileNotFoundError, msgspec.ValidationError) as error:
            raise UserError(f"{source.name} is not a complete ULMFiT model: {error!r}") from None
        model.check_shapes(source.name)
        return model

    def check_shapes(self, model_name: str) -> None:
        if len(self.vocabulary) != self.config.vocab_size:
            raise UserError(
                f"The vocabulary of {model_name} has {len(self.vocabulary):,} words, but its "
                f"embedding table has {self.config.vocab_size:,} rows. "
                "Use the model's own vocabulary."
            )
        for name, shape in get_param_shapes(LanguageModel(self.config, DropoutRates())).items():
            actual = self.params[name].shape if name in self.params else "missing"
            if actual != shape and (name, actual) != (DECODER_BIAS, "missing"):
                raise UserError(
                    f"In {model_name}, the weight {name} is {actual}; "
                    f"a unidirectional AWD-LSTM has {shape}."
                )

    def save(self, directory: Path, extra_config: dict | None = None, **metadata: Any) -> None:
        write_tensors(directory / "model.safetensors", self.params)
        write_word_vocabulary(directory, self.vocabulary)
        hf_config = {"model_type": ULMFIT_TYPE, **msgspec.to_builtins(self.config)}
        write_config(directory, hf_config | (extra_config or {}), metadata)

    def replace_vocabulary(self, vocabulary: WordVocabulary) -> "UlmfitModel":
        """As in fastai, a new word starts with the mean embedding and the mean decoder bias."""
        rows = np.array([self.vocabulary.ids.get(word, -1) for word in vocabulary.words])
        tables = {
            name: np.concatenate([table, table.mean(0, keepdims=True)])[rows]
            for name, table in select_params(self.params, (WORD_EMBEDDINGS, DECODER_BIAS)).items()
        }
        config = self.config.replace_vocab_size(len(vocabulary))
        return UlmfitModel(config, vocabulary, self.params | tables)


def write_word_vocabulary(directory: StoragePath | Path, vocabulary: WordVocabulary) -> None:
    write_json(directory / WORD_VOCABULARY_FILE, {"format": FORMAT, "words": vocabulary.words})


def read_word_vocabulary(directory: StoragePath | Path) -> WordVocabulary:
    stored = read_json(directory / WORD_VOCABULARY_FILE)
    check_format(stored["format"], FORMAT, directory / WORD_VOCABULARY_FILE)
    return WordVocabulary(stored["words"])
