import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import read_examples
from tests.corpus.files.samples import write_labels


def read_scores(directory, cells):
    examples = read_examples(write_labels(directory / "a.csv", cells), task_type="regression")
    return [float(score) for (score,) in examples.labels]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.2", "0.200", "4", "1E-3", "-1"], [0.2, 0.2, 4, 0.001, -1]),
        (["1.200", "3.500"], [1.2, 3.5]),
        (["0,2", "3,800", "−1,5"], [0.2, 3.8, -1.5]),
        (["$1.50", "$1,200", "-$1,200.25"], [1.5, 1200, -1200.25]),
        (["1.200,5 €", "2.300", "1 000,25"], [1200.5, 2300, 1000.25]),
        (["12.5%", "40 %", "0"], [12.5, 40, 0]),
        (["٠٫٥", "١٫٥"], [0.5, 1.5]),
        (["1.5", "", "NaN", "#N/A", "-", "inf", "-99", "4.5"], [1.5, 4.5]),
        (["-100", "0", "100"], [-100, 0, 100]),
    ],
    ids=lambda value: str(value[0]),
)
def test_scores_are_parsed(tmp_path, cells, expected):
    assert read_scores(tmp_path, cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "high"], "line 3: 'high' in 'label' is not a finite number"),
        (["1.5", "1e999"], "line 3: '1e999' .* not a finite number"),
        (["7", "1,200"], "line 3: '1,200' .* could be 1200 or 1.2"),
        (["0,5", "1.200"], "line 3: '1.200' .* could be 1.2 or 1200"),
        (["50%", "0.5"], "line 3: '0.5' .* no % sign"),
    ],
)
def test_invalid_or_ambiguous_score_is_named(tmp_path, cells, message):
    with pytest.raises(UserError, match=message):
        read_scores(tmp_path, cells)
