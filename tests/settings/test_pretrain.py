import pytest

from electra_jax import PretrainSettings


@pytest.mark.parametrize(
    ("preset", "expected"), [("small", (64, 1, 256)), ("base", (256, 4, 1024))]
)
def test_generator_config_has_published_sizes(preset, expected):
    _, config = PretrainSettings(preset=preset).build_configs(30_522)
    assert (config.hidden_size, config.num_attention_heads, config.intermediate_size) == expected
