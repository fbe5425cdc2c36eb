import gzip

import pycrfsuite
import pytest

from electra_jax.corpus.paraphrase import fetch
from electra_jax.corpus.paraphrase.tagger import extract_features, extract_sentence_features
from electra_jax.corpus.paraphrase.treebank import load_or_train_tagger, read_treebank
from tests.corpus.paraphrase.servers import serve_files


@pytest.mark.slow
def test_fetch_downloads_lexicons_and_trains_accurate_tagger(shared_data, cli, tmp_path):
    files = {}
    for name, url_path in fetch.URL_PATHS.items():
        (compressed_file,) = shared_data.glob(f"*/{name}.gz")
        files[f"/{url_path}"] = gzip.decompress(compressed_file.read_bytes())
    last_file = files.popitem()
    with serve_files(files) as base_url:
        code, _, stderr = cli("corpus", "fetch", "--out", "id", "--mirror", base_url)
        assert code == 2 and "404" in stderr
        files.clear()
        files.update([last_file])
        code, stdout, _ = cli("corpus", "fetch", "--out", "id", "--mirror", base_url)
        resources = fetch.fetch_resources("id", base_url)
    assert code == 0 and "MIT" in stdout and "CC BY-SA 4.0" in stdout and "No licence" in stdout
    assert "--lexicon id/dict.json id/wn-data-ind.tab --tagger id/tagger.crfsuite" in stdout
    assert len(resources["accuracy"]) == 2 and min(resources["accuracy"].values()) >= 0.9

    words = [[word for word, _ in s] for s in read_treebank("id/id_gsd-ud-test.conllu")]
    with pycrfsuite.Tagger().open("id/tagger.crfsuite") as crfsuite:
        expected = [crfsuite.tag(extract_sentence_features(s, extract_features)) for s in words]
    assert list(map(load_or_train_tagger("id/tagger.crfsuite").tag_words, words)) == expected


def test_fetch_discards_file_with_wrong_checksum(cli, tmp_path):
    url = "/ariefhk/tesaurus-api/419d7159de861c66fcf7d67467b7049011195f91/src/assets/dict.json"
    with serve_files({url: b"{}"}) as base_url:
        code, _, stderr = cli("corpus", "fetch", "--out", "id", "--mirror", base_url)
    assert code == 2 and "SHA-256" in stderr
    assert not list((tmp_path / "id").iterdir())
