import gzip
import random

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import get_word_lists, read_examples
from electra_jax.corpus.files.tables import read_table, stream_table
from tests.corpus.files.samples import write_files

SENTENCES = [
    [("#", "SYM", "O"), ("Ana", "PROPN", "B-PER"), ('"', "PUNCT", "O"), (",", "PUNCT", "O")],
    [("Text", "NOUN", "O"), ("#banjir", "X", "O"), ("1\xa0000", "NUM", "O")],
    [("di", "ADP", "O"), ("Kota", "PROPN", "B-LOC"), ("Tua", "PROPN", "I-LOC")],
]
WORDS, POS_TAGS, ENTITY_TAGS = (
    [tuple(token[index] for token in sentence) for sentence in SENTENCES] for index in range(3)
)
CONLLU = """# sent_id = 1
# text = Bukunya # hilang
1-2	Bukunya	_	_	_	_	_	_	_	_
1	Buku	buku	NOUN	NN	_	3	nsubj	_	_
2	nya	dia	PRON	PRP	Case=Acc,Gen	1	nmod	_	_
2.1	itu	itu	DET	DT	_	_	_	_	_
3	#	#	SYM	Z	_	0	root	_	_

#comment
1	10 000	_	NUM	CD	_	0	root	_	_
"""


def format_conll(separator=" ", fields=(0, 1, 2), sentences=SENTENCES):
    return "\n".join(
        "".join(separator.join(token[index] for index in fields) + "\n" for token in sentence)
        for sentence in sentences
    )


def write_conll(directory, content, name="data.txt"):
    return write_files(directory, {name: content})[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", format_conll()),
        ("a.tsv", format_conll("\t")),
        ("a.txt", format_conll("  ", (0, 2)).replace("\n", " \r\n")),
        ("a.tsv", format_conll("\t", (0, 2)).replace("\n\n", "\n\t\n\n")),
        ("a.tsv", "word\ttag\n" + format_conll("\t", (0, 2))),
        ("a", "-DOCSTART- -X- -X- O\n\n" + format_conll()),
        ("a.txt", "\ufeff# id = 7\n# a remark about this file\n" + format_conll()),
        ("a.conll.gz", gzip.compress(format_conll().encode())),
    ],
    ids=range(8),
)
def test_conll_variants_give_same_examples(tmp_path, name, content):
    examples = read_examples(write_conll(tmp_path, content, name))
    assert (examples.task_type, examples.texts, examples.labels) == ("tagging", WORDS, ENTITY_TAGS)


def test_fields_are_selected_by_number(tmp_path):
    path = write_conll(tmp_path, format_conll())
    assert read_table(path).columns == ["tokens", "2", "tags"]
    assert read_examples(path, label_columns="2").labels == POS_TAGS
    examples = read_examples(path, "1", "3")
    assert (examples.texts, examples.labels, examples.lines) == (WORDS, ENTITY_TAGS, [1, 6, 10])


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
def test_conllu_skips_comments_ranges_and_empty_nodes(tmp_path, name):
    path = write_conll(tmp_path, CONLLU, name)
    examples = read_examples(path)
    assert examples.texts == [("Buku", "nya", "#"), ("10 000",)]
    assert examples.labels == [("NOUN", "PRON", "SYM"), ("NUM",)]
    assert read_examples(path, "form", "UPOS").labels == examples.labels
    assert read_examples(path, label_columns="xpos").labels == [("NN", "PRP", "Z"), ("CD",)]


def test_leading_token_numbers_are_not_words(tmp_path):
    content = "1\tAna\tB-PER\t-\tann\n2\tpergi\tO\t-\tann\n"
    examples = read_examples(write_conll(tmp_path, content, "a.iob2"))
    assert (examples.texts, examples.labels) == ([("Ana", "pergi")], [("B-PER", "O")])


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_line_with_missing_field_is_named(tmp_path, separator):
    content = format_conll(separator).replace(f"Kota{separator}PROPN", "Kota")
    with pytest.raises(UserError, match=r"data.txt, line 11, has 2 field"):
        read_examples(write_conll(tmp_path, content))


def test_file_of_words_alone_is_streamed_by_sentence(tmp_path):
    tables = list(stream_table(write_conll(tmp_path, format_conll(fields=(0,))), batch_size=2))
    assert [get_word_lists(table, "tokens") for table in tables] == [WORDS[:2], WORDS[2:]]


def test_task_type_decides_short_file(tmp_path):
    path = write_conll(tmp_path, format_conll(fields=(0, 1), sentences=SENTENCES[:2]))
    assert read_examples(path, task_type="tagging").labels == POS_TAGS[:2]


@pytest.mark.parametrize(
    ("name", "content", "row_count"),
    [
        ("a.csv", "text,label\n" + "baik,1\nburuk,0\nbagus,1\n\n" * 3, 9),
        ("a.tsv", "kata\tlabel\n" + "baik\t1\nburuk\t0\nbagus\t1\n\n" * 3, 9),
        ("a.tsv", "sangat baik\t1\nsangat buruk\t0\ncukup bagus\t1\n\n" * 3, 9),
        ("a.txt", "Guru membeli buku.\nAna pergi pagi.\nBudi makan nasi.\n\n" * 3, 9),
        (
            "a.txt",
            "今天的天气非常好，我们去公园散步。\n" * 3
            + "\n"
            + "他买了一本很有意思的新书回家。\n" * 3,
            6,
        ),
    ],
    ids=range(5),
)
def test_tables_and_sentences_with_blank_lines_are_not_conll(tmp_path, name, content, row_count):
    assert len(read_table(write_conll(tmp_path, content, name))) == row_count


@pytest.mark.parametrize("seed", range(10))
def test_random_sentences_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    separator = rng.choice(" \t")
    vocabulary = ["#", '"', "'", ",", ";", "|", "_", "1", "NA", "[", "id", "kata", "Niño", "="]
    sentences = [
        [(rng.choice(vocabulary), rng.choice(["N", "V", ","])) for _ in range(rng.randint(2, 9))]
        for _ in range(12)
    ]
    examples = read_examples(write_conll(tmp_path, format_conll(separator, (0, 1), sentences)))
    assert list(map(list, map(zip, examples.texts, examples.labels))) == sentences


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "sentence_count", "word_count"),
    [
        ("ud-indonesian-gsd/*.conllu*", 1_116, 24_417),
        ("idn-tagged-corpus/*.tsv.gz", 10_030, 256_622),
        ("idner-news-2k/dev.txt", 367, 7_863),
    ],
)
def test_real_corpora_have_documented_sizes(shared_data, pattern, sentence_count, word_count):
    sentences = [words for path in shared_data.glob(pattern) for words in read_examples(path).texts]
    assert (len(sentences), sum(map(len, sentences))) == (sentence_count, word_count)
