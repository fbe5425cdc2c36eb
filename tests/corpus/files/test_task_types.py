import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import read_examples
from tests.corpus.files.samples import write_labels


@pytest.mark.parametrize(
    "classes",
    [
        ["-1", "0", "1"],
        ["-1", "1"],
        ["-100", "0", "100"],
        ["-1", "0", "+1"],
        ["+", "-"],
        [".", ",", "?", "none"],
        ["true", "false", "unknown"],
        ["science", "fiction", "science fiction", "young adult"],
        ["none", "racism", "sexism"],
        ["#metoo", "#climate"],
        ["1", "2", "3", "4", "5"],
        ["1.0", "0.0"],
        list(map(str, range(77))),
        [f"{code:03}" for code in range(0, 90, 3)],
        ["very good", "good", "bad", "very bad"],
        ["food, drink", "food", "travel"],
        ["science/technology", "sports"],
        ["[positive]", "[negative]"],
        ["A", "B", "O"],
        [["a"], ["b"]],
    ],
    ids=lambda classes: str(classes[:3]),
)
def test_labels_that_resemble_markers_numbers_or_lists_are_classes(tmp_path, classes):
    examples = read_examples(write_labels(tmp_path / "a.jsonl", classes * 4))
    assert (len(examples), examples.task_type) == (4 * len(classes), "classification")


@pytest.mark.parametrize(
    ("labels", "task_type"),
    [
        (["0.2", "0.200", "4"], "regression"),
        (["0,2", "3,8", "NaN"], "regression"),
        ([0.5, 1, 0], "regression"),
        (["12.5%", "40%"], "regression"),
        (["−0.5", "−1.5"], "regression"),
        (["$1.50", "$1,200.25"], "regression"),
        (["٠٫٥", "١٫٥"], "regression"),
        (["a|b", "a", "c"], "multi-label"),
        (["a,b", "a,c"], "multi-label"),
        (["a、b", "a", "b"], "multi-label"),
        (["[a, b]", "[c]"], "multi-label"),
        (["{a,b}", "{c}"], "multi-label"),
        (["0 1", "1 0"], "multi-label"),
        (["1,2,3", "1,2", "1", "4"], "multi-label"),
        ([["a", "b"], ["b", "a"], ["a"]], "multi-label"),
        ([["a"], [], ["b"]], "multi-label"),
        (["['a', 'b']", "['a']"], "multi-label"),
        (["[0, 1]", "[]"], "multi-label"),
        (["a|b", "a", "b|c"], "multi-label"),
        (["a, b", "a", "b"], "multi-label"),
        (["a b", "a", "b"], "multi-label"),
        ([[0, 3, 0], [1, 0, 0]], "tagging"),
        (["NOUN NOUN NUM", "VERB NOUN NUM"], "tagging"),
        (["B-PER O O", "O O O"], "tagging"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_task_type_is_inferred_from_labels(tmp_path, labels, task_type):
    assert read_examples(write_labels(tmp_path / "a.jsonl", labels)).task_type == task_type


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        ("text,label\n" + "".join(f"a,{age}\n" for age in range(18, 80)), "regression"),
        ("text,score\na,1\nb,5\n", "regression"),
        ("text,tags\na,x\nb,y\n", "multi-label"),
        ("text,label\na b c,N N V\nd e f g,N V N N\nh i j,N V\n", "tagging"),
        ('{"text": "a", "label": ["x", "x"]}\n{"text": "b", "label": ["y"]}', "tagging"),
    ],
    ids=range(5),
)
def test_ambiguous_labels_raise_error_that_names_task_flag(parse_examples, content, flag):
    with pytest.raises(UserError, match=f"Cannot infer the task.*--task {flag}"):
        parse_examples(content)


@pytest.mark.parametrize(
    ("labels", "task_type", "expected"),
    [
        (["0.5", "1.5"], "classification", [("0.5",), ("1.5",)]),
        (["a|b", "a"], "classification", [("a|b",), ("a",)]),
        ([1, 5], "regression", [("1.0",), ("5.0",)]),
        (["very good", "very bad"], "multi-label", [("very good",), ("very bad",)]),
    ],
)
def test_task_type_overrides_inference(tmp_path, labels, task_type, expected):
    examples = read_examples(write_labels(tmp_path / "a.csv", labels), task_type=task_type)
    assert (examples.task_type, examples.labels) == (task_type, expected)


def test_stored_classes_imply_classification(tmp_path):
    path = write_labels(tmp_path / "a.jsonl", [["a", "b"], 0.5])
    examples = read_examples(path, classes=["a b", "0.5"])
    assert (examples.task_type, examples.labels) == ("classification", [("a b",), ("0.5",)])


@pytest.mark.parametrize(
    ("labels", "task_type", "message"),
    [
        ([["a"], ["a", "b"]], "classification", "line 2: 'label' has 2 labels"),
        ([{"a": 1}, {"b": 1}], None, "line 1: 'label' contains an object"),
        (["O", "B-PER"], None, r"line 1, has 3 word\(s\) but 1 tag"),
    ],
)
def test_labels_that_do_not_fit_task_are_refused(tmp_path, labels, task_type, message):
    with pytest.raises(UserError, match=message):
        read_examples(write_labels(tmp_path / "a.jsonl", labels), task_type=task_type)


def test_table_with_one_token_per_row_is_refused(parse_examples):
    with pytest.raises(UserError, match="one word in every row"):
        parse_examples("text,label\nAna,B-PER\npergi,O\n")
