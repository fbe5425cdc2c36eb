import pytest

from electra_jax import PretrainSettings, plan
from electra_jax.common.storage import read_json


@pytest.mark.slow
def test_counts_match_real_run(corpus, pretrained):
    metrics = read_json(pretrained / "metrics.json")
    actual = plan([corpus], PretrainSettings(length=32, batch_size=8, vocab_size=300, steps=200))
    assert actual.passes == metrics["recipe"]["passes"]
    assert actual.parameters == metrics["recipe"]["parameters"]
    assert actual.training_tokens == pytest.approx(metrics["tokens"], rel=0.01)


@pytest.mark.slow
def test_duration_is_inversely_proportional_to_device_count(corpus):
    settings = PretrainSettings(preset="base")
    small, large = (plan([corpus], settings, tpu=tpu) for tpu in ("v4-8", "v4-32"))
    assert (small.devices, large.devices) == (4, 16)
    assert small.hours == pytest.approx(4 * large.hours)


def test_command_prints_assumptions(cli, corpus):
    assert "Assumptions" in cli("plan", corpus, "--preset", "small", "--tpu", "v6e-8")[1]
