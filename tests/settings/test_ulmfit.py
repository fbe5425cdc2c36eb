from electra_jax import FinetuneSettings
from electra_jax.settings.ulmfit import build_classifier_recipe


def test_published_recipe_has_authors_hyperparameters():
    recipe = build_classifier_recipe(FinetuneSettings(as_published=True))
    assert (recipe.batch_size, recipe.weight_decay, recipe.select_by) == (128, 0.1, None)
