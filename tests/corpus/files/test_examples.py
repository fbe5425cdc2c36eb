from collections import Counter

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import (
    read_evaluation_examples,
    read_examples,
    read_examples_for_model,
)
from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.corpus.files.tables import write_table
from tests.corpus.files.samples import write_files


def test_incomplete_rows_are_skipped_and_logged(parse_examples, capsys):
    examples = parse_examples("id,text,label\n1,a,x\n2,b,\n3, ,y\n4,NA,null\n")
    assert (examples.texts, examples.labels) == ([("a",), ("NA",)], [("x",), ("null",)])
    assert (examples.lines, examples.table.get_column("id")) == ([2, 5], ["1", "4"])
    stderr = capsys.readouterr().err
    assert "1 row(s) with no label in 'label' (line 3)" in stderr
    assert "1 row(s) with an empty text in 'text' (line 4)" in stderr


def test_rows_without_labels_are_returned_when_labels_are_not_read(parse_examples):
    examples = parse_examples("text,label\na,\nb,1\n", labeled=False)
    assert (examples.texts, examples.labels) == ([("a",), ("b",)], [(), ()])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "row_count", "text_count", "classes"),
    [
        ("qqp-en-20k/quora-dev.csv.gz", 20_212, 2, {"0": 12_627, "1": 7_585}),
        ("fake-news-filipino/full.csv.gz", 3_206, 1, {"0": 1_603, "1": 1_603}),
        ("paws-id/dev.tsv.gz", 8_000, 2, {"0", "1"}),
        ("indonli/val.jsonl.gz", 2_197, 2, {"e", "n", "c"}),
        ("sib200/tgl_Latn/train.tsv", 701, 1, None),
        ("qqp-id-positives/ID_Quora_Paraphrasing_val.json.gz", 14_927, 2, None),
    ],
)
def test_real_data_sets_are_read_without_flags(shared_data, name, row_count, text_count, classes):
    examples = read_examples(shared_data / name, labeled="positives" not in name)
    assert (len(examples), len(examples.text_columns)) == (row_count, text_count)
    if classes:
        counts = Counter(normalize_label(label) for (label,) in examples.labels)
        assert type(classes)(counts) == classes


def test_evaluation_file_may_use_other_standard_names_and_inherits_classes(
    parse_examples, tmp_path
):
    train = parse_examples("s1,s2,label\na,b,none\nc,d,x\ne,f,y\n")
    (test_file := tmp_path / "test.csv").write_text(
        "hypothesis,premise,gold_label\nb,a,none\nb,a,NULL\n" + "d,c,x\nf,e,y\n" * 20
    )
    examples = read_evaluation_examples(test_file, train, is_explicit=False)
    assert (len(examples), examples.texts[0], examples.labels[0]) == (41, ("a", "b"), ("none",))
    with pytest.raises(UserError, match="has no column 's2'"):
        read_evaluation_examples(
            test_file, parse_examples("s1,s2,label\na,b,x", "s2,s1"), is_explicit=True
        )
    test_file.write_text("text,text_pair,label\na,b,x\n")
    with pytest.raises(UserError, match=r"reads 'text', but .* 'text' and 'text_pair'"):
        read_evaluation_examples(test_file, parse_examples("text,label\na,x"), is_explicit=False)


@pytest.mark.parametrize(
    ("name", "content", "label_columns"),
    [
        ("a.csv", 'text,label\na,"1,200"\nb,"0,5"\n', ()),
        ("a.csv", "text,labels\na,x y\nb,x\nc,y\nd,\n", ()),
        ("a.csv", 'text,labels\na,"x, y"\nb,"x, y|z"\nc,"x, y|w"\n', ()),
        ("a.csv", "text,x,y\na,0,1\nb,1,1\n", ()),
        ("a.conll", "Ana N B-PER\npergi V O\n\nYa I O\n", ()),
        ("a.conll", "Ana N B-PER\npergi V O\n\nYa I O\n", "3"),
        ("a.jsonl", '{"text": ["a", "b"], "tags": ["O", "B-X"]}\n' * 2, ()),
    ],
    ids=range(7),
)
def test_each_row_reads_back_unchanged_as_subset(tmp_path, name, content, label_columns):
    examples = read_examples(write_files(tmp_path, {name: content})[0], (), label_columns)
    for index, expected in enumerate(zip(examples.texts, examples.labels, strict=True)):
        table, path = examples.table.take([index]), tmp_path / "subset.jsonl"
        write_table(path, table.columns, zip(*map(table.get_values, table.columns), strict=True))
        subset = read_examples(path, (), label_columns, task_type=examples.task_type)
        assert list(zip(subset.texts, subset.labels, strict=True)) == [expected]


def test_evaluation_file_may_use_other_multi_label_layout(tmp_path):
    files = {"lists.csv": "text,labels\na,x y\nb,x\nc,y\n", "columns.csv": "text,y,x\na,0,1\n"}
    lists, columns = write_files(tmp_path, files)
    examples = read_evaluation_examples(columns, read_examples(lists), is_explicit=False)
    assert (examples.label_columns, examples.labels) == (("x", "y"), [("1", "0")])
    examples = read_evaluation_examples(lists, read_examples(columns), is_explicit=False)
    assert (examples.has_label_lists, examples.labels) == (True, [("x", "y"), ("x",), ("y",)])


def test_evaluation_file_has_training_task_type(tmp_path):
    files = {
        "scores.csv": "text,score\na,0.5\n",
        "integers.csv": "text,label\na,-1\nb,2\n",
        "train.conll": "Ana B-PER\npergi O\n",
        "test.jsonl": '{"words": ["Ya"], "ner_tags": ["O"]}',
    }
    scores, integers, conll, json_lines = write_files(tmp_path, files)
    examples = read_evaluation_examples(integers, read_examples(scores), is_explicit=False)
    assert examples.labels == [("-1.0",), ("2.0",)]
    examples = read_evaluation_examples(json_lines, read_examples(conll), is_explicit=False)
    assert (examples.texts, examples.labels) == ([("Ya",)], [("O",)])


@pytest.mark.parametrize(
    ("content", "task_type", "columns", "expected"),
    [
        ("text,label\na,x\nb,-1", "classification", ((), (), None, None), [("x",)]),
        ("isi,kelas,label\na,x,1", "classification", (["isi"], ["kelas"], None, None), [("x",)]),
        ("text,label\na,x", "classification", (["isi"], ["kelas"], None, None), [("x",)]),
        ("p,q,r\na,b,x", "classification", (["text"], ["label"], "p", "r"), [("x",)]),
        ("text,score\na,3", "regression", ((), (), None, None), [("3.0",)]),
        ("text,y,x\na,0,1", "multi-label", ((), (), None, None), [("1", "0")]),
        ("text,y,x\na,0,1", "multi-label", ((), (), None, "y,x"), [("1", "0")]),
        ("text,labels\na,y x", "multi-label", (["text"], ["x", "y"], None, None), [("y", "x")]),
        ("text,tags\na,x", "tagging", (["tokens"], ["ner_tags"], None, None), [("x",)]),
    ],
    ids=range(9),
)
def test_columns_for_model_are_selected(tmp_path, content, task_type, columns, expected):
    (path,) = write_files(tmp_path, {"a.csv": content})
    examples = read_examples_for_model(path, task_type, ["x", "y"], *columns)
    assert (examples.task_type, examples.texts, examples.labels) == (task_type, [("a",)], expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [("text,x,w\na,0,1", "no column 'y'"), ("text,u,v,w\na,0,1,1", "model has 2 labels")],
)
def test_binary_columns_that_differ_from_model_are_refused(tmp_path, content, message):
    (path,) = write_files(tmp_path, {"a.csv": content})
    with pytest.raises(UserError, match=message):
        read_examples_for_model(path, "multi-label", ["x", "y"], (), (), None, None)
