import io
import json

import pytest
import sentencepiece
from langcodes import Language

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase import local_translator
from electra_jax.corpus.paraphrase.translation import build_route, translate_texts
from tests.corpus.paraphrase.conftest import read_rows, write_pairs

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Recommended")]

TEXTS = ["apa itu", "siapa kamu dan apa itu", "kamu", "itu apa kamu"]
TINY_CONFIG = {
    "d_model": 8,
    "max_position_embeddings": 64,
    "init_std": 1.0,
    **{
        f"{side}_{size}": 1
        for side in ("encoder", "decoder")
        for size in ("layers", "attention_heads", "ffn_dim")
    },
}


def save_tiny_model(directory, family, extra_tokens=(), **languages):
    """Save a tokenizer and a randomly initialized model of `family` in `directory`."""
    directory.mkdir()
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=pieces, model_type="char", minloglevel=2
    )
    spm, vocab = directory / "pieces.model", directory / "pieces.json"
    spm.write_bytes(pieces.getvalue())
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *"▁adikmnpstu", *extra_tokens]
    ids = {token: index for index, token in enumerate(tokens)}
    vocab.write_text(json.dumps(ids))
    torch.manual_seed(0)
    if family == "marian":
        tokenizer = transformers.MarianTokenizer(str(spm), str(spm), str(vocab), **languages)
        special = {"pad_token_id": 1, "decoder_start_token_id": 1, "eos_token_id": 2}
        config = transformers.MarianConfig(vocab_size=len(ids), **special, **TINY_CONFIG)
    else:
        tokenizer = (
            transformers.M2M100Tokenizer(str(vocab), str(spm))
            if family == "m2m100"
            else transformers.NllbTokenizer(vocab=ids, merges=[])
        )
        size = max(len(tokenizer), len(ids) + 100)  # M2M100 does not count its language tokens.
        config = transformers.M2M100Config(vocab_size=size, **TINY_CONFIG)
    tokenizer.save_pretrained(directory)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(directory)
    return str(directory)


def test_t5_translates_qqp_into_german(hub_model, cli, tmp_path):
    pairs = [("Where is the house?", "Is the water cold in the winter?", 0), ("Why?", "Thanks.", 1)]
    source = write_pairs(tmp_path / "q.csv", pairs)
    model = str(hub_model("google-t5/t5-small"))
    assert cli("corpus", "qqp", source, "--out", "de", "--to", "de", "--translator", model)[0] == 0
    rows = read_rows(tmp_path / "de/train.csv") + read_rows(tmp_path / "de/valid.csv")
    by_label = {row["label"]: row for row in rows}
    assert by_label["0"]["s1"] == "Wo ist das Haus?" and "Wasser" in by_label["0"]["s2"]
    assert by_label["1"]["s1"] == "Warum?"
    with pytest.raises(UserError, match="does not translate en to id"):
        build_route(model, "en", "id")


def test_batched_translation_equals_unbatched(tmp_path, monkeypatch):
    monkeypatch.setattr(local_translator, "MAX_BATCH_TOKENS", 50)
    monkeypatch.setattr(local_translator, "OUTPUT_LENGTH_FACTOR", 0)
    (translator,) = build_route(save_tiny_model(tmp_path / "m", "m2m100"), "id", "zh-TW")
    batches = list(translator.translate(TEXTS))
    assert [list(batch) for batch in batches] == [[TEXTS[1], TEXTS[3]], [TEXTS[0], TEXTS[2]]]
    unbatched = {text: next(translator.translate([text]))[text] for text in TEXTS}
    assert batches[0] | batches[1] == unbatched
    with pytest.raises(UserError, match="exceeds the limit of 64 tokens"):
        translate_texts(["apa " * 20], [translator])


@pytest.mark.parametrize(
    ("family", "codes"), [("m2m100", ["__tl__", "__zh__"]), ("nllb", ["tgl_Latn", "zho_Hant"])]
)
def test_multilingual_model_gets_source_and_target_codes(tmp_path, family, codes):
    model = save_tiny_model(tmp_path / "m", family)
    (translator,) = build_route(model, "fil", "zh-TW")
    language_token_ids = [
        translator.tokenizer("apa").input_ids[0],
        translator.options["forced_bos_token_id"],
    ]
    assert translator.tokenizer.convert_ids_to_tokens(language_token_ids) == codes
    assert not translate_texts(["apa"], [translator])["apa"].startswith(codes[1])
    with pytest.raises(UserError, match="does not translate en to tlh"):
        build_route(model, "en", "tlh")


def test_bcp47_tags_map_to_nllb_codes(tmp_path):
    (translator,) = build_route(save_tiny_model(tmp_path / "m", "nllb"), "ms", "ko")
    target = translator.tokenizer.convert_ids_to_tokens(translator.options["forced_bos_token_id"])
    assert (translator.tokenizer.src_lang, target) == ("zsm_Latn", "kor_Hang")

    codes = transformers.models.nllb.tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
    expected = {
        **{code: code for code in codes},
        **{"sw": "swh_Latn", "ar": "arb_Arab", "fa": "pes_Arab", "ne": "npi_Deva"},
        **{"uz": "uzn_Latn", "ps": "pbt_Arab", "no": "nob_Latn", "ff": "fuv_Latn"},
        **{"fa-AF": "prs_Arab", "az-Arab": "azb_Arab", "crh": "crh_Latn", "iw": "heb_Hebr"},
        **dict.fromkeys(["uz-Cyrl", "sr-Latn", "pa-PK", "qaa"], ""),
    }
    actual = {
        tag: local_translator._find_code(Language.get(tag, normalize=False), codes)
        for tag in expected
    }
    assert actual == expected


def test_marian_rejects_unsupported_direction(tmp_path):
    scripts = [">>cmn_Hans<<", ">>cmn_Hant<<"]
    chinese = save_tiny_model(
        tmp_path / "zh", "marian", scripts, source_lang="eng", target_lang="zho"
    )
    indonesian = save_tiny_model(tmp_path / "id", "marian", source_lang="en", target_lang="id")
    assert build_route(chinese, "en", "zh-TW")[0].prefix == ">>cmn_Hant<< "
    assert build_route(chinese, "en", "zh")[0].prefix == ">>cmn_Hans<< "
    assert list(translate_texts(TEXTS, build_route(indonesian, "en", "id"))) == TEXTS
    for model, *route in [
        (indonesian, "en", "tl"),
        (indonesian, "de", "id"),
        (chinese, "en", "id"),
    ]:
        with pytest.raises(UserError, match="does not translate"):
            build_route(model, *route)


def test_engine_names_resolve_to_hub_models(monkeypatch):
    monkeypatch.setattr(local_translator, "LocalTranslator", lambda model, *_: model)
    steps = ["id-en", "en-zh", "zh-en", "en-id"]
    assert build_route("marian", "id", "zh-TW", "id") == [
        f"Helsinki-NLP/opus-mt-{s}" for s in steps
    ]
    assert build_route("m2m100", "id", "zh-TW", "id") == ["facebook/m2m100_418M"] * 2


def test_directory_without_model_is_rejected(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="cannot be loaded"):
        build_route("empty", "en", "id")
