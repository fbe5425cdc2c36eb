import io
import unicodedata

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer

from electra_jax import TokenizerSettings, UserError, build_tokenizer
from electra_jax.common.storage import write_json
from electra_jax.corpus.subwords import SPECIAL_TOKENS
from electra_jax.data.encoding import ExampleEncoder, InputFormat
from electra_jax.data.tokenizer import load_vocabulary
from tests.samples import WORDS

PAIR = f"{WORDS[0]} {WORDS[1]} ñ", f"{WORDS[2]} <mask> [MASK]"
LINES = [
    "Si Niño ay nagpunta sa Parañaque, 3 km² ang layo…",
    "Dhèwèké lunga menyang Yogyakarta; Über <0x41> 007, x<4>1.",
    "हिंदी किताबें बहुत अच्छी हैं।",
    "ภาษาไทยไม่มีช่องว่างระหว่างคำ",
    "한국어 문장입니다.",
]


@pytest.fixture(scope="module")
def text_files(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("scripts") / "scripts.txt"
    path.write_text("\n\n".join(LINES * 20), encoding="utf-8")
    return [corpus, path]


def write_sentencepiece_model(path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS), model_writer=model, vocab_size=40, minloglevel=2
    )
    path.write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def assert_matches_auto_tokenizer(directory):
    vocabulary, expected = load_vocabulary(directory), AutoTokenizer.from_pretrained(directory)
    vocabulary.save(directory / "exported")
    for actual in vocabulary, load_vocabulary(directory / "exported"):
        assert actual.tokenizer.encode(*PAIR).ids == expected(*PAIR)["input_ids"]
        assert len(actual) == len(expected)
        for role in "pad", "unk", "cls", "sep", "mask":
            assert actual.get_special_id(role) == getattr(expected, f"{role}_token_id")


@pytest.mark.parametrize("uncased", [False, True])
@pytest.mark.parametrize("vocab_size", [300, 1000])
def test_auto_tokenizer_gives_same_ids_and_decodes_them(text_files, tmp_path, uncased, vocab_size):
    settings = TokenizerSettings(vocab_size=vocab_size, uncased=uncased)
    vocabulary = build_tokenizer(text_files, tmp_path, settings)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    for line in LINES:
        ids = reference(line)["input_ids"]
        assert ids == vocabulary.tokenizer.encode(line).ids
        assert reference.unk_token_id not in ids
        decoded = reference.decode(ids, skip_special_tokens=True)
        assert decoded == (line.lower() if uncased else line)
        assert reference(unicodedata.normalize("NFD", line))["input_ids"] == ids
    actual = ExampleEncoder(vocabulary, InputFormat(20))([(LINES[0], LINES[1])])
    expected = reference(LINES[0], LINES[1], truncation=True, max_length=20)
    assert actual.input_ids.tolist() == expected["input_ids"]
    assert actual.token_type_ids.tolist() == expected["token_type_ids"]


def test_unseen_characters_use_byte_fallback(text_files, tmp_path):
    tokenizer = build_tokenizer(text_files, tmp_path, TokenizerSettings(vocab_size=1000)).tokenizer
    assert tokenizer.decode(tokenizer.encode("🙂 ᜀ Ж").ids) == "🙂 ᜀ Ж"


def test_mask_token_replaces_exactly_one_word(vocabulary):
    encode = vocabulary.tokenizer.encode
    prefix, suffix = (encode(text, add_special_tokens=False).tokens for text in ("ba", "de."))
    assert encode("ba [MASK] de.").tokens == ["[CLS]", *prefix, "[MASK]", *suffix, "[SEP]"]


def test_small_text_reduces_vocab_size_and_reports_it(cli, corpus, tmp_path):
    exit_code, stdout, stderr = cli("tokenizer", corpus, "--out", tmp_path)
    vocab_size = len(load_vocabulary(tmp_path))
    assert exit_code == 0 and vocab_size < 32_000
    assert "too small for 32,000" in stderr
    assert f"{vocab_size:,}" in stderr and f"{vocab_size:,}" in stdout


def test_vocab_size_error_names_sufficient_size(cli, text_files, tmp_path):
    command = "tokenizer", *text_files, "--out", tmp_path, "--vocab-size"
    exit_code, _, stderr = cli(*command, 40)
    assert exit_code == 2
    assert cli(*command, stderr.split("at least ")[1].strip(".\n"))[0] == 0


def test_incomplete_tokenizer_directory_is_rejected(tmp_path):
    (tmp_path / "hindi.model").write_bytes(b"spm")
    with pytest.raises(UserError, match="SentencePiece"):
        load_vocabulary(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[CLS]\n[SEP]\n[MASK]\nword\n")
    with pytest.raises(UserError, match=r"lacks \[UNK\]"):
        load_vocabulary(tmp_path)


def test_xlm_roberta_loads_from_sentencepiece_model_alone(tmp_path):
    processor = write_sentencepiece_model(tmp_path / "sentencepiece.bpe.model")
    write_json(tmp_path / "config.json", {"model_type": "xlm-roberta"})
    assert_matches_auto_tokenizer(tmp_path)
    # fairseq's ids are SentencePiece's plus one, between <s> (0) and </s> (2).
    expected = [0, *(piece_id + 1 for piece_id in processor.encode(WORDS[5])), 2]
    assert load_vocabulary(tmp_path).tokenizer.encode(WORDS[5]).ids == expected


@pytest.mark.parametrize("is_in_tokenizer_file", [True, False])
def test_special_tokens_may_be_added_tokens(tmp_path, is_in_tokenizer_file):
    ids = {token: index for index, token in enumerate(["[UNK]", *WORDS[:3]])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if is_in_tokenizer_file:
        tokenizer.add_special_tokens(list(SPECIAL_TOKENS.values()))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIAL_TOKENS}
    write_json(tmp_path / "tokenizer_config.json", config)
    assert_matches_auto_tokenizer(tmp_path)
    assert load_vocabulary(tmp_path).get_special_id("mask") >= len(ids)


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta"])
def test_file_that_tokenizer_class_ignores_is_rejected(tmp_path, model_type):
    write_sentencepiece_model(tmp_path / "other.model")
    write_json(tmp_path / "config.json", {"model_type": model_type})
    with pytest.raises(UserError, match="lacks all but its special tokens"):
        load_vocabulary(tmp_path)
