import pytest

from electra_jax.corpus.files.examples import read_examples
from electra_jax.corpus.files.label_values import normalize_label
from tests.corpus.files.samples import write_labels


def test_na_is_a_class_except_among_numbers(parse_examples):
    assert len(parse_examples("text,label\na,0\nb,1\nc,NaN\nd,1\n")) == 3
    assert len(parse_examples("text,label\na,EU\nb,AS\nc,NA\nd,EU\n")) == 4
    assert len(parse_examples("text,label\na,007\nb,7\nc,NA\nd,7\n")) == 4


def test_normalize_label_equates_only_equivalent_labels():
    for equivalent_labels in (
        ["1", "1.0", " 1.00", "1,0", "１", "1.000000e+00"],
        ["Yes", "yes"],
        ["é", "e\u0301"],
    ):
        assert len(set(map(normalize_label, equivalent_labels))) == 1
    distinct_labels = ["7", "007", "70", "7.5", "-7", "7.000", "NA", "1.1", "1.10"]
    assert len(set(map(normalize_label, distinct_labels))) == len(distinct_labels)


@pytest.mark.parametrize("classes", [["yes", "no"], ["0", "1", "2"], ["sport", "health"]])
def test_missing_label_markers_are_skipped_and_logged(tmp_path, capsys, classes):
    markers = (
        "- -- — ? #N/A #VALUE! #DIV/0! #NAME? #NV Err:502 N/A NaN <NA> \\N NA NULL None inf -1"
        " -nan NaT (none) unlabeled unknown TBD 1.#QNAN −1"
    )
    for marker in markers.split():
        examples = read_examples(write_labels(tmp_path / "a.csv", [marker, *classes * 20, marker]))
        assert {label for (label,) in examples.labels} == set(classes), marker
        assert (
            f"2 row(s) with no label in 'label', written as {marker!r}" in capsys.readouterr().err
        )


@pytest.mark.parametrize("marker", ["-100", "-99", "unknown", "\u200b"])
def test_frequent_marker_among_class_ids_is_skipped(tmp_path, marker):
    examples = read_examples(write_labels(tmp_path / "a.jsonl", [marker, "0", "1"] * 5))
    assert examples.labels == [("0",), ("1",)] * 5
