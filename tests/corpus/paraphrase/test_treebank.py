import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase.treebank import load_or_train_tagger, read_treebank, train_tagger
from tests.corpus.paraphrase.samples import CONLLU


@pytest.mark.slow
def test_read_treebank_returns_surface_words(tmp_path):
    (tmp_path / "t.conllu").write_text("\ufeff" + CONLLU, newline="\r\n")
    first = [("Bukunya", "NOUN"), ("#", "SYM"), ("hilang", "VERB")]
    assert read_treebank("t.conllu") == [first, [("Ya", "INTJ")]]
    tagger = load_or_train_tagger("t.conllu")
    tags = list(map(tagger.tag_words, [["Bukunya", "#", "hilang"], [], ["Ya"]]))
    assert tags == [["NOUN", "SYM", "VERB"], [], ["INTJ"]]


def test_read_treebank_removes_spreadsheet_quoting(tmp_path):
    (tmp_path / "t.tsv").write_text('"Nin\u0303o"\t"NNP"\n""""\tZ\n"\tZ\n', encoding="utf-8")
    assert read_treebank("t.tsv") == [[("Niño", "NNP"), ('"', "Z"), ('"', "Z")]]


@pytest.mark.slow
def test_training_sentences_are_not_scored(tmp_path):
    (tmp_path / "train.conllu").write_text(CONLLU)
    (tmp_path / "test.conllu").write_text(CONLLU + "\n\nbaru\tUNSEEN\n")
    assert train_tagger(["train.conllu"], "tagger", ["test.conllu"]) == {"test.conllu": 0}
    with pytest.raises(UserError, match="Every sentence of --test"):
        train_tagger(["train.conllu"], "tagger", ["train.conllu"])
