import numpy as np
import pytest

from electra_jax import FinetuneSettings, PretrainSettings
from electra_jax.data.example_batches import LengthBalancedSampler
from electra_jax.settings.finetune_recipe import DataProfile, build_finetune_recipe


def build_config(preset):
    return PretrainSettings(preset=preset, as_published=True).build_configs(100)[0]


@pytest.mark.parametrize(("preset", "learning_rate"), [("small", 2e-4), ("base", 5e-5)])
def test_published_recipe_of_standard_head(preset, learning_rate):
    recipe = build_finetune_recipe(FinetuneSettings(as_published=True), build_config(preset))
    assert (recipe.learning_rate, recipe.epochs, recipe.batch_size) == (learning_rate, 3, 32)
    assert (recipe.layer_decay, recipe.clip, recipe.select_by) == (1, None, None)


def test_published_recipe_of_other_heads():
    settings = FinetuneSettings(as_published=True, head="ann")
    recipe = build_finetune_recipe(settings, build_config("base"))
    assert (recipe.patience, recipe.text_length, recipe.linear_schedule) == (5, 40, False)


@pytest.mark.parametrize(("preset", "learning_rate"), [("small", 5e-4), ("base", 1e-4)])
def test_version_1_recipe_is_unchanged(preset, learning_rate):
    arguments = FinetuneSettings(), build_config(preset), DataProfile("multi-label", 100)
    recipe = build_finetune_recipe(*arguments, is_mean_pooled=True, version=1)
    assert (recipe.learning_rate, recipe.epochs, recipe.batch_size) == (learning_rate, 3, 32)
    assert (recipe.layer_decay, recipe.weight_decay, recipe.class_weights) == (0.8, 0, "none")
    assert (recipe.pooling, recipe.probe_init, recipe.patience) == ("cls", False, 5)


def test_default_recipe_follows_data_and_model():
    arguments = FinetuneSettings(), build_config("base")
    small = build_finetune_recipe(*arguments, DataProfile(example_count=200), is_mean_pooled=True)
    large = build_finetune_recipe(*arguments, DataProfile(example_count=100_000))
    assert small.epochs > large.epochs and (small.pooling, large.pooling) == ("mean", "cls")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (0.1, 0)),
        ({"as_published": True}, (0.1, 0.1)),
        ({"dropout": 0.3}, (0.3, 0.3)),
        ({"dropout": 0.3, "attention_dropout": 0.2}, (0.3, 0.2)),
    ],
)
def test_settings_determine_dropout_rates(options, expected):
    config = FinetuneSettings(**options).apply_dropout(build_config("small"))
    assert (config.hidden_dropout_prob, config.attention_probs_dropout_prob) == expected


def test_batches_are_stratified_by_class():
    rng = np.random.default_rng(0)
    targets = rng.permutation(np.repeat([0, 1], [750, 250]))
    sampler = LengthBalancedSampler(rng.integers(5, 100, 1000), 20, 0, targets)
    assert {targets[sampler.get_indices(step)].sum() for step in range(100)} <= {4, 5, 6}
