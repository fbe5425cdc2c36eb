import pytest

from electra_jax.eval.degradation import (
    compute_degradation_percentage,
    compute_degradation_speed,
    compute_gain_per_tenfold,
)
from electra_jax.eval.recipe import read_recipe

# Cruz et al. Table 2: test accuracy at 100, 50, 30, 10 and 1%, and the degradation speed.
TABLE_2 = {
    "electra-base-cased": ([91.76, 90.56, 88.85, 86.23, 79.78], "4.47"),
    "electra-base-uncased": ([91.66, 90.85, 89.21, 87.20, 79.43], "4.77"),
    "electra-small-cased": ([92.27, 91.56, 90.13, 87.66, 78.09], "5.69"),
    "electra-small-uncased": ([93.00, 91.97, 90.86, 88.77, 75.91], "6.92"),
    "bert-base-cased": ([89.25, 87.09, 86.25, 84.15, 81.33], "2.49"),
    "bert-base-uncased": ([89.06, 87.15, 86.04, 83.65, 81.21], "2.57"),
    "ulmfit": ([89.37, 86.82, 84.39, 79.07, 67.50], "8.33"),
}


@pytest.mark.parametrize("model", TABLE_2)
def test_speed_and_percentage_reproduce_published_values(model):
    (full, *reduced), speed = TABLE_2[model]
    assert f"{compute_degradation_speed(full, *reduced):.2f}" == speed
    row = read_recipe("newsph-table2").rows[model]
    assert [scores.test_accuracy for scores in row.published_scores] == [full, *reduced]
    assert row.published_speed == float(speed)
    actual = [round(float(compute_degradation_percentage(full, value)), 2) for value in reduced]
    assert actual == [scores.degradation_percentage for scores in row.published_scores[1:]]


def test_gain_depends_on_size_order_and_speed_does_not():
    assert compute_degradation_speed(0.9, 0.8, 0.7) == compute_degradation_speed(0.9, 0.7, 0.8)
    assert compute_gain_per_tenfold([100, 10, 1], 0.9, 0.8, 0.7) == pytest.approx(0.1)
    assert compute_gain_per_tenfold([100, 10, 1], 0.9, 0.7, 0.8) == pytest.approx(0.05)
