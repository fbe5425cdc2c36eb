import html
import re

import numpy as np
import pytest
from sklearn import metrics

from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.comparison import ScoredSplit, compare_with_baseline
from electra_jax.tasks.finetuning.report import write_report
from electra_jax.tasks.finetuning.splits import Split
from tests.tasks.finetuning.samples import generate_outputs

MARKUP = "<script>alert(1)</script>"


def render_report(path, task, logits, targets):
    word_counts = map(len, targets) if task.is_token_level else [1] * len(targets)
    split = Split([(f"{MARKUP}{i}",) * count for i, count in enumerate(word_counts)], targets)
    comparison = compare_with_baseline(task, {"x": split}, {"x": logits}, split)["x"]
    lines = range(2, len(targets) + 2)
    scored = ScoredSplit(split, logits, lines, task.compute_scores(logits, targets), comparison)
    write_report(MARKUP, task, {MARKUP: scored}, path)
    return path.read_text(encoding="utf-8")


def parse_tables(page):
    """Return the cell texts of each table, without its header row."""

    def find_elements(tag, text):
        return re.findall(rf"<{tag}(?: [^>]*)?>(.*?)</{tag}>", text, re.DOTALL)

    return [
        [
            [html.unescape(cell.strip()) for cell in find_elements("t[dh]", row)]
            for row in find_elements("tr", table)[1:]
        ]
        for table in find_elements("table", page)
    ]


@pytest.mark.parametrize(
    ("task_name", "sections"),
    [
        ("multi-label", ["macro F1", "n-gram SVM on 40", "Scores for each class"]),
        ("tagging", ["entity-level F1", "CRF on 40", "Scores for each class", "Confusion matrix"]),
        pytest.param(
            "regression", ["Spearman", "regression on 40", "gray line"], marks=pytest.mark.slow
        ),
    ],
)
def test_report_has_each_section_and_escapes_text(tmp_path, task_name, sections):
    page = render_report(tmp_path / "report.html", *generate_outputs(task_name, 40, signal=1))
    for section in *sections, "95% intervals", "highest loss", "&lt;script&gt;alert":
        assert section in page
    assert MARKUP not in page


def test_classification_tables_match_scikit_learn(tmp_path):
    _, logits, targets = generate_outputs("classification", 60, signal=1)
    task, predictions = ClassificationTask(("text",), (MARKUP, "b", "c")), logits.argmax(1)
    page = render_report(tmp_path / "report.html", task, logits, targets)
    assert MARKUP not in page
    _, classes, confusion, errors = parse_tables(page)
    expected = metrics.confusion_matrix(targets, predictions)
    assert [list(map(int, row[1:])) for row in confusion] == expected.tolist()
    expected = zip(*metrics.precision_recall_fscore_support(targets, predictions)[:3], strict=True)
    assert {row[0]: row[1:4] for row in classes} == {
        label: [f"{value:.1%}" for value in values]
        for label, values in zip(task.labels, expected, strict=True)
    }
    worst = np.argmax(np.log(np.exp(logits).sum(1)) - logits[np.arange(60), targets])
    labels = task.labels[targets[worst]], task.labels[predictions[worst]]
    assert errors[0] == [str(worst + 2), f"{MARKUP}{worst}", *labels]
