import csv

import pytest

from electra_jax.corpus.paraphrase.lexicon import read_lexicon
from tests.corpus.paraphrase.conftest import write_pairs


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_read_lexicon_accepts_wordnet_saved_by_spreadsheet(tmp_path, delimiter, quoting):
    rows = [["01-a", "ind:lemma", word] for word in ("besar", "raya", "ａｇｕｎｇ")]
    rows += [["01-a", "ind:def", 'of "size", not; small'], ["02-n", "ind:lemma", "rumah"]]
    header = "Synset", "Kind", "Word"
    file = write_pairs(tmp_path / "wn.csv", rows, header, delimiter=delimiter, quoting=quoting)
    assert read_lexicon([file]).get_synonyms("besar", "adjective") == ["raya", "agung"]
