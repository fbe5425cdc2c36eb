"""The hyperparameters of finetuning a transformer, chosen from the data and the model."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.task_types import TaskType
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.finetune import RECIPE_OVERRIDES, RECIPE_VERSION, FinetuneSettings
from electra_jax.settings.overrides import apply_overrides

# Small data sets get more epochs, up to the maximum, to reach this number of updates.
MIN_UPDATE_COUNT, MIN_EPOCHS, MAX_EPOCHS = 160, 3, 20
# The learning rate is inversely proportional to the hidden size.
RATE_AT_HIDDEN_SIZE_384 = 1.5e-4
# Lets a randomly initialized output layer reach useful weights within a few dozen updates.
OUTPUT_RATE_FACTOR = 30.0


class DataProfile(NamedTuple):
    task: TaskType = "classification"
    example_count: int = 100_000
    has_pairs: bool = False


@dataclass(frozen=True, kw_only=True)
class FinetuneRecipe:
    learning_rate: float
    epochs: int = 3
    batch_size: int = 32
    layer_decay: float = 1.0
    linear_schedule: bool = True
    clip: float | None = None
    """The maximum global gradient norm."""
    weight_decay: float = 0.0
    class_weights: str = "none"
    pooling: Literal["cls", "mean"] = "cls"
    probe_init: bool = False
    """Whether the standard head starts as a linear probe of the frozen encoder."""
    output_rate_factor: float = 1.0
    """Multiplies the learning rate of the head's last layer."""
    head_dropout: float | None = None
    """None is the head's own rate."""
    patience: int | None = None
    select_by: str | None = None
    """The validation metric that selects the epoch to keep. None keeps the last."""
    max_length: int = 128
    text_length: int | None = None


def build_finetune_recipe(
    settings: FinetuneSettings,
    config: EncoderConfig,
    data: DataProfile = DataProfile(),  # noqa: B008
    is_mean_pooled: bool = False,
    version: int = RECIPE_VERSION,
) -> FinetuneRecipe:
    is_small = config.hidden_size <= 256
    if settings.as_published and settings.head == "standard":
        # Cruz et al. section 2.4. Their weight decay of 1e-8 is below f32 rounding.
        recipe = FinetuneRecipe(learning_rate=2e-4 if is_small else 5e-5)
    elif settings.as_published:
        # Kartika et al. section 4.3, whose longest run took 43 epochs.
        recipe = FinetuneRecipe(
            learning_rate=3e-5,
            epochs=50,
            batch_size=64,
            linear_schedule=False,
            patience=5,
            select_by="f1",
            text_length=40,
        )
    else:
        learning_rate = 1e-3 if settings.freeze else 5e-4 if is_small else 1e-4
        recipe = FinetuneRecipe(
            learning_rate=learning_rate, layer_decay=0.8, clip=1.0, patience=5, select_by="accuracy"
        )
        if version > 1:
            recipe = _adapt_recipe(recipe, settings, config, data, is_mean_pooled)
    recipe = replace(recipe, max_length=min(recipe.max_length, config.max_length))
    overrides = *RECIPE_OVERRIDES, "epochs", "text_length", "class_weights", "pooling"
    recipe = apply_overrides(recipe, settings, *overrides)
    if recipe.max_length > config.max_length:
        raise UserError(
            f"--max-length can be at most {config.max_length} for this model, "
            f"not {recipe.max_length}."
        )
    return recipe


def _adapt_recipe(
    recipe: FinetuneRecipe,
    settings: FinetuneSettings,
    config: EncoderConfig,
    data: DataProfile,
    is_mean_pooled: bool,
) -> FinetuneRecipe:
    count = data.example_count
    batch_size = settings.batch_size or (8 if count < 128 else 16 if count < 2048 else 32)
    epochs = math.ceil(MIN_UPDATE_COUNT / math.ceil(count / batch_size))
    if config.hidden_size > 256 and not settings.freeze:
        learning_rate = RATE_AT_HIDDEN_SIZE_384 * 384 / config.hidden_size
        recipe = replace(recipe, learning_rate=learning_rate, layer_decay=1.0)
        if settings.head == "standard":
            recipe = replace(recipe, output_rate_factor=OUTPUT_RATE_FACTOR, head_dropout=0.0)
    # A frozen encoder does not compare two texts, so a probe of pairs would only fit noise.
    if settings.head == "standard" and not (data.has_pairs or settings.random_init):
        # A probe's weights are large, and would amplify the noise of dropout on their input.
        recipe = replace(recipe, probe_init=True, output_rate_factor=1.0, head_dropout=0.0)
    return replace(
        recipe,
        batch_size=batch_size,
        epochs=MIN_EPOCHS if settings.steps else min(MAX_EPOCHS, max(MIN_EPOCHS, epochs)),
        weight_decay=0.01,
        class_weights="sqrt" if data.task == "multi-label" else "none",
        pooling="mean" if is_mean_pooled else "cls",
        # Stopping early would end the default schedule before its learning rate has decayed.
        patience=recipe.patience if settings.epochs else None,
    )
