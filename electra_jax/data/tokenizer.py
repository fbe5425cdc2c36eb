"""Tokenizer directories, which give the same ids here and in `AutoTokenizer`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from tokenizers import Tokenizer

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import lock_output_directory
from electra_jax.common.storage import (
    PathLike,
    download_if_remote,
    read_json,
    write_file_atomically,
    write_json,
    write_text,
)
from electra_jax.corpus.files.articles import check_text_column, read_articles
from electra_jax.corpus.subwords import SPECIAL_TOKENS, train_tokenizer
from electra_jax.settings.pretrain import TokenizerSettings

# Under any other class, transformers rebuilds the tokenizer as that model's usual kind.
VERBATIM_CLASS = "PreTrainedTokenizerFast"
TOKENIZER_FILES = "tokenizer_config.json", "tokenizer.json"
VOCABULARY_FILES = "tokenizer.json", "vocab.txt", "vocab.json"


@dataclass(frozen=True)
class Vocabulary:
    """A tokenizer and its special tokens, keyed by names such as `cls_token`."""

    tokenizer: Tokenizer
    special_tokens: dict[str, str]

    def __len__(self) -> int:
        return self.tokenizer.get_vocab_size()

    def get_special_id(self, role: str) -> int:
        return cast(int, self.tokenizer.token_to_id(self.special_tokens[f"{role}_token"]))

    def save(self, directory: Path, max_length: int = 512, has_token_types: bool = True) -> None:
        inputs = ["input_ids", *(["token_type_ids"] if has_token_types else []), "attention_mask"]
        config = {
            "tokenizer_class": VERBATIM_CLASS,
            "model_input_names": inputs,
            "model_max_length": max_length,
            "clean_up_tokenization_spaces": False,
            **self.special_tokens,
        }
        write_json(directory / "tokenizer_config.json", config)
        # `Tokenizer.save` reports an I/O failure as a plain Exception.
        write_text(directory / "tokenizer.json", self.tokenizer.to_str(pretty=True))


def build_tokenizer(
    text: Sequence[PathLike], out: PathLike, settings: TokenizerSettings | None = None
) -> Vocabulary:
    """Train a subword tokenizer that `AutoTokenizer` loads.

    Args:
        text: Files or directories of text.
        out: The output directory.
        settings: The vocabulary size and casing.

    Returns:
        The tokenizer and its special tokens.

    Raises:
        UserError: `text` is unreadable, or `out` holds another run.
    """
    settings = settings or TokenizerSettings()
    with lock_output_directory(
        out, "tokenizer", settings, {"TEXT": text}, TOKENIZER_FILES
    ) as directory:
        if not all((directory / name).exists() for name in TOKENIZER_FILES):
            check_text_column(text, settings.text_column)
            vocabulary = train_vocabulary(text, settings)
            with write_file_atomically(directory / "tokenizer.json") as temporary_path:
                vocabulary.save(temporary_path.parent)
                config = read_json(temporary_path.with_name("tokenizer_config.json"))
                write_json(directory / "tokenizer_config.json", config)
        return load_vocabulary(download_if_remote(directory))


def train_vocabulary(text: Sequence[PathLike], settings: TokenizerSettings) -> Vocabulary:
    log_info("Training the tokenizer")
    articles = read_articles(text, settings.text_column)
    lines = (line for article in articles for line in article.paragraphs)
    tokenizer = train_tokenizer(lines, settings.vocab_size, settings.uncased)
    if (size := tokenizer.get_vocab_size()) < settings.vocab_size:
        log_info(
            f"The text is too small for {settings.vocab_size:,} pieces, so the vocabulary has "
            f"{size:,}. Add text for a larger one."
        )
    return Vocabulary(tokenizer, SPECIAL_TOKENS)


def load_vocabulary(directory: Path) -> Vocabulary:
    """Read a tokenizer that we wrote directly, and any other through transformers."""
    has_vocabulary_file = any((directory / name).exists() for name in VOCABULARY_FILES)
    if not (has_vocabulary_file or (_has_config(directory) and any(directory.glob("*.model")))):
        raise UserError(
            f"{directory} holds no tokenizer.json or vocab.txt (a SentencePiece model needs the "
            "config.json that names its tokenizer class and special tokens). "
            "Train a tokenizer with `electra-jax tokenizer`."
        )
    try:
        vocabulary = _load_verbatim(directory) or _load_through_transformers(directory)
    except Exception as error:  # The tokenizers library raises plain Exception.
        raise UserError(f"The tokenizer in {directory} cannot be read: {error}") from error
    vocabulary.tokenizer.no_padding()
    vocabulary.tokenizer.no_truncation()
    if missing := _find_missing_tokens(vocabulary):
        raise UserError(
            f"The vocabulary in {directory} lacks {missing}. "
            "Use the model's own tokenizer, or train one with `electra-jax tokenizer`."
        )
    return vocabulary


def _find_missing_tokens(vocabulary: Vocabulary) -> str | None:
    tokenizer, special_tokens = vocabulary.tokenizer, vocabulary.special_tokens
    for role, default_token in SPECIAL_TOKENS.items():
        if role not in special_tokens or tokenizer.token_to_id(special_tokens[role]) is None:
            return special_tokens.get(role, default_token)
    # Special tokens may be added tokens, except the one that the model emits for unknown text.
    unknown_token = getattr(tokenizer.model, "unk_token", None)
    if unknown_token and tokenizer.model.token_to_id(unknown_token) is None:
        return unknown_token
    # transformers builds such a tokenizer when it finds no file that the tokenizer class reads.
    if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()):
        return "all but its special tokens"
    return None


def _has_config(directory: Path) -> bool:
    return any((directory / name).exists() for name in ("config.json", "tokenizer_config.json"))


def _load_verbatim(directory: Path) -> Vocabulary | None:
    config_path, tokenizer_path = (directory / name for name in TOKENIZER_FILES)
    config = read_json(config_path) if config_path.exists() else {}
    special_tokens: dict[str, Any] = {role: config.get(role) for role in SPECIAL_TOKENS}
    are_strings = all(isinstance(token, str) for token in special_tokens.values())
    if (
        config.get("tokenizer_class") != VERBATIM_CLASS
        or not are_strings
        or not tokenizer_path.exists()
    ):
        return None
    tokenizer = Tokenizer.from_file(str(tokenizer_path))
    # transformers adds the tokens that only tokenizer_config.json declares.
    added_tokens = [token["content"] for token in config.get("added_tokens_decoder", {}).values()]
    if any(
        tokenizer.token_to_id(token) is None for token in [*special_tokens.values(), *added_tokens]
    ):
        return None
    return Vocabulary(tokenizer, special_tokens)


def _load_through_transformers(directory: Path) -> Vocabulary:
    from transformers import AutoTokenizer, BertTokenizer

    loader = AutoTokenizer if _has_config(directory) else BertTokenizer
    hf_tokenizer = loader.from_pretrained(directory, trust_remote_code=False)
    if not hasattr(hf_tokenizer, "backend_tokenizer"):
        raise ValueError(
            f"{type(hf_tokenizer).__name__} is implemented only in Python, and has no "
            "tokenizer.json to train with and export. Choose another model."
        )
    special_tokens = {
        role: str(token) for role in SPECIAL_TOKENS if (token := getattr(hf_tokenizer, role))
    }
    return Vocabulary(hf_tokenizer.backend_tokenizer, special_tokens)
