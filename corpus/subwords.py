"""SentencePiece trains the vocabulary, and a `tokenizers` BPE model does all encoding."""

import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import batched
from typing import Any

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from electra_jax.common.errors import UserError

SPECIAL_TOKENS = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
# From this vocabulary size, 256 byte tokens encode all other characters, so nothing is [UNK].
MIN_BYTE_FALLBACK_VOCAB_SIZE = 1000
# SentencePiece's memory grows with the distinct words, so it trains only on the most frequent ones.
MAX_TRAINING_CHARACTERS = 2_000_000
WORD_START = "▁"
MAX_WORD_LENGTH = 128
# The dotless fraction of all letters i, which is about 37% in Turkish.
MIN_DOTLESS_I_FRACTION = 0.1


def train_tokenizer(lines: Iterable[str], vocab_size: int, uncased: bool) -> Tokenizer:
    """Train a BPE tokenizer of `vocab_size` tokens, or fewer if `lines` supports no more."""
    raw_counts = _count_words(lines)
    normalizer = _build_normalizer(uncased, uncased and _uses_dotless_i(raw_counts))
    words: Counter[str] = Counter()
    for word, count in raw_counts.items():
        words[normalizer.normalize_str(word)] += count
    if not words:
        raise UserError("There is no text to train a tokenizer on.")
    # Otherwise a small vocabulary prefers fragments of rare words to the last of the common words.
    words.update(dict(words.most_common(vocab_size // 3)))
    ids = {token: index for index, token in enumerate(SPECIAL_TOKENS.values())}

    tokenizer = Tokenizer(_build_model(_train_sentencepiece(words, vocab_size)))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = _build_pre_tokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, ids[token]) for token in ("[CLS]", "[SEP]")],
    )
    token_decoders = [decoders.Replace(WORD_START, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*token_decoders, decoders.Strip(" ", left=1)])
    tokenizer.add_special_tokens(list(ids))
    return tokenizer


def has_default_pipeline(tokenizer: Tokenizer) -> bool:
    """Return whether `tokenizer` normalizes and pre-tokenizes as `train_tokenizer` specifies."""
    required, allowed = (_describe_steps(_build_normalizer(flag, flag)) for flag in (False, True))
    same_splitting = repr(tokenizer.pre_tokenizer) == repr(_build_pre_tokenizer())
    return same_splitting and required <= _describe_steps(tokenizer.normalizer) <= allowed


def _describe_steps(normalizer: Any) -> set[str]:
    steps: Any = normalizer if isinstance(normalizer, normalizers.Sequence) else []
    return set(map(repr, steps))


def _build_pre_tokenizer() -> pre_tokenizers.PreTokenizer:
    return pre_tokenizers.Metaspace(WORD_START, prepend_scheme="first")


def _build_normalizer(uncased: bool, dotless_i: bool) -> normalizers.Normalizer:
    # NFC rather than NFKC, which would not decode back to "km²" or "…".
    steps = [*(_build_lowercasing_steps(dotless_i) if uncased else []), normalizers.NFC()]
    collapse_whitespace = normalizers.Replace(Regex(r"\s{2,}|[^\S ]"), " ")
    return normalizers.Sequence([*steps, collapse_whitespace, normalizers.Strip(left=False)])


def _build_lowercasing_steps(dotless_i: bool) -> list[normalizers.Normalizer]:
    """Return `Lowercase`, and the rules that its character-by-character mapping lacks."""
    return [
        normalizers.NFC(),
        *([normalizers.Replace("I", "ı")] if dotless_i else []),
        normalizers.Replace("İ", "i"),
        normalizers.Replace(Regex(r"(?<=\p{L})Σ(?!\p{L})"), "ς"),
        normalizers.Lowercase(),
        # This Armenian letter has no capital, and becomes two letters at the start of a sentence.
        normalizers.Replace("և", "եվ"),
        normalizers.Replace(Regex("(?<=ե)ւ"), "վ"),
    ]


def _uses_dotless_i(word_counts: Counter[str]) -> bool:
    """Detect in `word_counts` a Turkic alphabet, in which I is the capital of dotless i."""
    dotless, dotted = (
        sum(count * word.count(letter) for word, count in word_counts.items()) for letter in "ıi"
    )
    return dotless > MIN_DOTLESS_I_FRACTION * (dotless + dotted)


def _count_words(lines: Iterable[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    characters_read = 0
    for batch in batched(lines, 1024):
        text = " ".join(batch)
        counts.update(text.split())
        characters_read += len(text)
        if characters_read > 10 * MAX_TRAINING_CHARACTERS:
            counts, characters_read = _truncate_counts(counts, 2 * MAX_TRAINING_CHARACTERS), 0
    return _truncate_counts(counts, MAX_TRAINING_CHARACTERS)


def _truncate_counts(counts: Counter[str], max_characters: int) -> Counter[str]:
    truncated: Counter[str] = Counter()
    for word, count in counts.most_common():
        # Scripts without spaces give "words" as long as a paragraph.
        for start in range(0, len(word), MAX_WORD_LENGTH):
            truncated[word[start : start + MAX_WORD_LENGTH]] += count
        max_characters -= len(word)
        if max_characters <= 0:
            break
    return truncated


def _train_sentencepiece(
    words: Counter[str], vocab_size: int
) -> sentencepiece.SentencePieceProcessor:
    use_bytes = vocab_size >= MIN_BYTE_FALLBACK_VOCAB_SIZE
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in words.items()),
            input_format="tsv",
            model_type="bpe",
            model_writer=model,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            byte_fallback=use_bytes,
            character_coverage=0.9999 if use_bytes else 1.0,
            normalization_rule_name="identity",
            pad_id=0,
            unk_id=1,
            bos_id=2,
            eos_id=3,
            control_symbols=["<mask>"],
            minloglevel=2,
        )
    except RuntimeError as error:
        if match := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            raise UserError(
                f"--vocab-size {vocab_size} is too small for this text's characters. "
                f"Use at least {match[1]}."
            ) from None
        raise
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def _build_model(trained: sentencepiece.SentencePieceProcessor) -> models.BPE:
    """Convert `trained`, which merges the adjacent pair whose concatenation has the lowest id."""
    piece_ids = range(len(SPECIAL_TOKENS), trained.get_piece_size())
    pieces = [*SPECIAL_TOKENS.values(), *map(trained.id_to_piece, piece_ids)]
    mergeable = dict.fromkeys(pieces[index] for index in piece_ids if not trained.is_byte(index))
    merges = [
        (piece[:index], piece[index:])
        for piece in mergeable
        for index in range(1, len(piece))
        if piece[:index] in mergeable and piece[index:] in mergeable
    ]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    return models.BPE(vocabulary, merges, unk_token="[UNK]", fuse_unk=True, byte_fallback=True)
