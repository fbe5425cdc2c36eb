"""Cached conversion of a fastai language model. No code in its pickles is executed."""

import pickle
import re
from pathlib import Path
from typing import Any

from filelock import FileLock

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files
from electra_jax.common.storage import get_cache_directory, write_directory_atomically
from electra_jax.corpus.files.torch_files import read_torch_file
from electra_jax.data.fastai_tokens import BOS, UNK
from electra_jax.data.word_vocabulary import WordVocabulary
from electra_jax.hub.ulmfit import UlmfitModel
from electra_jax.models.awd_lstm import DECODER_BIAS, WORD_EMBEDDINGS
from electra_jax.settings.ulmfit import LstmConfig

# A complete language model's names start with "0.", a classifier's with "0.module.", and those that
# `save_encoder` writes with neither. `module.weight_hh_l0` is a stale copy with dropout applied.
_PREFIX = r"(?:0\.(?:module\.)?)?"
_NAME_MAP = {
    _PREFIX + r"encoder\.weight": WORD_EMBEDDINGS,
    _PREFIX + r"rnns\.(\d+)\.weight_hh_l0_raw": r"encoder.layers.\1.weight_hh",
    _PREFIX + r"rnns\.(\d+)\.module\.(weight_ih|bias_[ih]h)_l0": r"encoder.layers.\1.\2",
    r"1\.decoder\.bias": DECODER_BIAS,
}


def convert_fastai_model(directory: Path, name: str) -> Path:
    """Convert the .pth weights and the .pkl vocabulary in `directory`, and return the new path."""
    paths = [_find_single_file(directory, suffix, name) for suffix in (".pth", ".pkl")]
    key = hash_files(paths)
    target = get_cache_directory("converted") / key
    with FileLock(get_cache_directory("locks") / key):
        if not target.exists():
            model = _read_model(paths[0], _read_vocabulary(paths[1]))
            model.check_shapes(name)
            with write_directory_atomically(target) as temporary_path:
                model.save(temporary_path)
    return target


def _find_single_file(directory: Path, suffix: str, name: str) -> Path:
    files = sorted(directory.glob(f"[!.]*{suffix}"))
    if len(files) != 1:
        names = ", ".join(file.name for file in files) or "none"
        raise UserError(
            "A fastai model is a directory with one .pth weight file and one .pkl vocabulary. "
            f"The {suffix} files in {name}: {names}."
        )
    return files[0]


def _read_model(path: Path, vocabulary: WordVocabulary) -> UlmfitModel:
    tensors = read_torch_file(path)
    params = {
        match.expand(template): value
        for name, value in tensors.items()
        for pattern, template in _NAME_MAP.items()
        if (match := re.fullmatch(pattern, name))
    }
    recurrent = [params[name] for name in sorted(params) if name.endswith("weight_hh")]
    if WORD_EMBEDDINGS not in params or not recurrent:
        raise UserError(f"{path} does not hold the weights of fastai's AWD-LSTM.")
    vocab_size, embedding_size = params[WORD_EMBEDDINGS].shape
    config = LstmConfig(vocab_size, embedding_size, recurrent[0].shape[1], len(recurrent))
    return UlmfitModel(config, vocabulary, params)


def _read_vocabulary(path: Path) -> WordVocabulary:
    try:
        with path.open("rb") as file:
            words = _DataUnpickler(file).load()
    except Exception as error:  # A corrupt pickle can raise nearly anything.
        raise UserError(f"{path} is corrupt, or is not only a list of words: {error}") from None
    is_word_list = isinstance(words, list) and all(isinstance(word, str) for word in words)
    if not (is_word_list and UNK in words and BOS in words):
        raise UserError(f"{path} is not a fastai vocabulary, a list of words that has {UNK}.")
    return WordVocabulary(words)


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it references {module}.{name}, which was not run.")
