"""Flags override recipes by field name, so renaming a field must not silently disable its flag."""

import pytest

from electra_jax import FinetuneSettings, PretrainSettings
from electra_jax.cli import build_app
from electra_jax.common.errors import format_flag
from electra_jax.settings.finetune import RECIPE_OVERRIDES
from electra_jax.settings.finetune_recipe import build_finetune_recipe
from electra_jax.settings.pretrain import PRESET_OVERRIDES
from electra_jax.settings.ulmfit import build_classifier_recipe

# Each value differs from every default.
RECIPE_VALUES = {
    "learning_rate": 0.125,
    "batch_size": 7,
    "layer_decay": 0.375,
    "patience": 9,
    "max_length": 72,
    "weight_decay": 0.625,
}
PRESET_VALUES = {
    "steps": 11,
    "batch_size": 7,
    "length": 72,
    "learning_rate": 0.125,
    "vocab_size": 333,
    "dropout": 0.375,
}


def parse_settings(settings_class, command, values):
    flags = [f"{format_flag(name)}={value}" for name, value in values.items()]
    _, bound, _ = build_app().parse_args([*command.split(), *flags], exit_on_error=False)
    (settings,) = (value for value in bound.arguments.values() if isinstance(value, settings_class))
    return settings


def test_every_override_has_a_test_value():
    assert set(RECIPE_OVERRIDES) == set(RECIPE_VALUES)
    assert set(PRESET_OVERRIDES) == set(PRESET_VALUES)


@pytest.mark.parametrize("model_type", ["encoder", "ulmfit"])
def test_finetune_flags_reach_recipe(model_type):
    values = RECIPE_VALUES | {"epochs": 13}
    if model_type == "encoder":
        values |= {"text_length": 21, "class_weights": "balanced", "pooling": "mean"}
    settings = parse_settings(FinetuneSettings, "finetune model --train t.csv --out run", values)
    if model_type == "encoder":
        recipe = build_finetune_recipe(settings, PretrainSettings().build_configs(100)[0])
    else:
        recipe = build_classifier_recipe(settings)
    assert {name: getattr(recipe, name) for name in values} == pytest.approx(values)


def test_pretrain_flags_reach_preset():
    preset = parse_settings(PretrainSettings, "pretrain text --out run", PRESET_VALUES).resolved
    assert {name: getattr(preset, name) for name in PRESET_VALUES} == PRESET_VALUES
