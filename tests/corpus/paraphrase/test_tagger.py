import pycrfsuite
import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase.treebank import load_or_train_tagger, read_treebank, train_tagger
from tests.corpus.paraphrase.samples import CONLLU


@pytest.mark.slow
def test_invalid_tagger_files_are_rejected(tmp_path, monkeypatch):
    (tmp_path / "t.conllu").write_text(CONLLU)
    train_tagger(["t.conllu"], "complete")
    content = (tmp_path / "complete").read_bytes()
    (tmp_path / "truncated").write_bytes(content[:-100])
    offset = content.index(b"AFRF")  # The attribute index, which only tagging reads.
    (tmp_path / "zeroed").write_bytes(content[:offset].ljust(len(content), b"\0"))
    (tmp_path / "prose").write_text("Buku itu hilang.")
    (tmp_path / "empty").touch()
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([["w=a"], ["w=b"]], ["NOUN", "VERB"])
    trainer.train("other-features")
    monkeypatch.setattr("electra_jax.corpus.paraphrase.tagger.TEMPLATE_VERSION", 0)
    messages = {
        "truncated": "corrupt crfsuite model",
        "zeroed": "corrupt crfsuite model",
        "prose": "line 1",
        "empty": "no parts of speech",
        "other-features": "other than those of NLTK",
        "absent": "does not exist",
        "complete": "has format 1",
    }
    for name, message in messages.items():
        with pytest.raises(UserError, match=message):
            load_or_train_tagger(name)


@pytest.mark.slow
def test_nltk_model_gives_same_tags_as_nltk(shared_data, tmp_path, monkeypatch):
    nltk = pytest.importorskip("nltk")
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    corpus = shared_data / "idn-tagged-corpus/Indonesian_Manually_Tagged_Corpus.tsv.gz"
    sentences = read_treebank(corpus)
    assert len(sentences) == 10_030
    nltk_tagger = nltk.tag.CRFTagger(training_opt={"max_iterations": 20})
    nltk_tagger.train(sentences[:300], str(tmp_path / "nltk.tagger"))
    words = [[word for word, _ in sentence] for sentence in sentences[-300:]]
    expected = [[tag for _, tag in sentence] for sentence in nltk_tagger.tag_sents(words)]
    assert list(map(load_or_train_tagger("nltk.tagger").tag_words, words)) == expected
