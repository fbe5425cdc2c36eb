"""Settings, configurations and recipes of ULMFiT."""

from dataclasses import astuple, dataclass, replace
from typing import Literal

from msgspec import Struct, field, structs

from electra_jax.common.errors import UserError, require_at_least
from electra_jax.settings.finetune import RECIPE_OVERRIDES, FinetuneSettings
from electra_jax.settings.overrides import apply_overrides

# fastai's `make_vocab`.
MIN_WORD_COUNT, MAX_VOCAB_SIZE = 3, 60_000


class LstmConfig(Struct, frozen=True):
    """The last layer has `embedding_size` units, because the decoder is tied to the embeddings."""

    vocab_size: int
    embedding_size: int = field(name="embedding_width")
    hidden_size: int = field(name="width")
    num_layers: int = field(name="layers")

    @property
    def layer_sizes(self) -> list[int]:
        """The output size of the embeddings, and then of each layer."""
        inner_sizes = [self.hidden_size] * (self.num_layers - 1)
        return [self.embedding_size, *inner_sizes, self.embedding_size]

    def replace_vocab_size(self, vocab_size: int) -> "LstmConfig":
        return structs.replace(self, vocab_size=vocab_size)


@dataclass(frozen=True)
class DropoutRates:
    words: float = 0
    """Drops entire rows of the embedding table, for one step."""
    input: float = 0
    recurrent: float = 0
    """Drops elements of the hidden-to-hidden matrices, for one step."""
    between: float = 0
    output: float = 0
    head: float = 0

    def scale(self, factor: float) -> "DropoutRates":
        """Apply fastai's `drop_mult`, which does not affect the head's rate."""
        return replace(DropoutRates(*(factor * rate for rate in astuple(self))), head=self.head)


# fastai's `awd_lstm_lm_config` and `awd_lstm_clas_config`.
LANGUAGE_MODEL_DROPOUT = DropoutRates(0.02, 0.25, 0.2, 0.15, 0.1)
CLASSIFIER_DROPOUT = DropoutRates(0.05, 0.4, 0.5, 0.3, 0.4, 0.1)


@dataclass(frozen=True)
class Stage:
    """One cycle of the learning rate."""

    epochs: float
    peak: float = 1
    """The peak learning rate, as a fraction of the recipe's."""
    unfrozen: int | None = None
    """The number of trainable parameter groups, counted from the top. None means all."""


@dataclass(frozen=True, kw_only=True)
class LanguageModelRecipe:
    learning_rate: float
    batch_size: int
    window: int
    dropouts: DropoutRates = LANGUAGE_MODEL_DROPOUT.scale(0.5)  # noqa: RUF009
    stages: tuple[Stage, ...] = (Stage(1),)
    weight_decay: float = 0.1
    clip: float | None = 1.0


# base has fastai's sizes, window and dropout rates. Its schedule, and all of tiny, are our choice.
PRESETS = {
    "tiny": (
        LstmConfig(6000, 128, 256, 2),
        LanguageModelRecipe(learning_rate=1e-2, batch_size=32, window=32),
        2000,
    ),
    "base": (
        LstmConfig(MAX_VOCAB_SIZE, 400, 1152, 3),
        LanguageModelRecipe(
            learning_rate=3e-3, batch_size=128, window=72, dropouts=LANGUAGE_MODEL_DROPOUT
        ),
        100_000,
    ),
}


@dataclass(frozen=True, kw_only=True)
class UlmfitSettings:
    preset: Literal["tiny", "base"] = "tiny"
    """The model size, and the defaults of the other flags. base is fastai's AWD-LSTM."""
    steps: int | None = None
    """The number of updates."""
    batch_size: int | None = None
    """The number of parallel text streams, over all devices."""
    length: int | None = None
    """Tokens per stream and step."""
    learning_rate: float | None = None
    """The peak learning rate."""
    vocab_size: int | None = None
    """The maximum number of words. A word must also occur three times."""
    text_column: str | None = None
    """The column that holds the text, where a table has several."""
    seed: int = 0
    """Seeds the initialization, the text order and dropout."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise UserError(f"--preset must be one of {', '.join(PRESETS)}, not {self.preset}.")
        require_at_least(1, self, "steps", "batch_size")
        require_at_least(2, self, "length")
        require_at_least(32, self, "vocab_size")
        require_at_least(0, self, "learning_rate", "seed")

    def resolve_preset(self) -> tuple[LstmConfig, LanguageModelRecipe, int]:
        """Return the preset's config, recipe and step count, with these settings applied."""
        config, recipe, steps = PRESETS[self.preset]
        config = config.replace_vocab_size(self.vocab_size or config.vocab_size)
        recipe = apply_overrides(recipe, self, "learning_rate", "batch_size")
        return config, replace(recipe, window=self.length or recipe.window), self.steps or steps


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe:
    language_model: LanguageModelRecipe | None
    """How the language model is first finetuned on the training texts."""
    stages: tuple[Stage, ...]
    learning_rate: float = 1e-2
    batch_size: int = 32
    layer_decay: float = 1 / 2.6  # Howard and Ruder, section 3.2.
    dropouts: DropoutRates = CLASSIFIER_DROPOUT.scale(0.5)  # noqa: RUF009
    weight_decay: float = 0.1
    clip: float | None = None
    patience: int | None = None
    select_by: str | None = None
    max_length: int = 128

    @property
    def epochs(self) -> float:
        return sum(stage.epochs for stage in self.stages)


DEFAULT_RECIPE = ClassifierRecipe(
    language_model=LanguageModelRecipe(learning_rate=3e-3, batch_size=32, window=32),
    stages=(Stage(0.5, 1, 1), Stage(0.5, 1, 2), Stage(4)),
    clip=1.0,
    select_by="accuracy",
)
# A small model suffers little catastrophic forgetting at high rates. Measured on SIB-200.
SMALL_MODEL_RECIPE = replace(DEFAULT_RECIPE, learning_rate=3e-2, layer_decay=0.8)
# Random parameters gain nothing from freezing, and diverge at the rate of SMALL_MODEL_RECIPE.
RANDOM_INIT_RECIPE = replace(
    DEFAULT_RECIPE, language_model=None, stages=(Stage(5),), layer_decay=0.8
)
# The classifier follows the authors' script, NewsPH-NLI-ULMFiT, and fastai's defaults. The language
# model follows Cruz et al. section 2.4, with the batches and dropout rates of Filipino-ULMFiT.
PUBLISHED_RECIPE = ClassifierRecipe(
    language_model=LanguageModelRecipe(
        learning_rate=5e-2, batch_size=128, window=72, stages=(Stage(1, 1, 1), Stage(2)), clip=None
    ),
    stages=(Stage(4, 1, 1), Stage(2, 1, 2), Stage(2, 1 / 2, 3), Stage(2, 1 / 4, 4), Stage(1, 0.1)),
    batch_size=128,
    max_length=1440,
)


def build_classifier_recipe(settings: FinetuneSettings, is_small: bool = False) -> ClassifierRecipe:
    if settings.head != "standard":
        raise UserError(
            f"--head {settings.head} needs a transformer, but MODEL is a ULMFiT model, "
            "which has its own head. Remove --head."
        )
    if settings.batch_size == 1:
        raise UserError("ULMFiT's head uses BatchNorm, so --batch-size must be 2 or more, not 1.")
    recipe = SMALL_MODEL_RECIPE if is_small else DEFAULT_RECIPE
    recipe = RANDOM_INIT_RECIPE if settings.random_init else recipe
    recipe = PUBLISHED_RECIPE if settings.as_published else recipe
    if settings.patience and not recipe.select_by:
        raise UserError("ULMFiT as published runs all five stages. Remove --patience.")
    recipe = apply_overrides(recipe, settings, *RECIPE_OVERRIDES)
    if settings.freeze:
        recipe = replace(recipe, language_model=None, stages=(Stage(recipe.epochs, 1, 1),))
    if settings.epochs:
        scale = settings.epochs / recipe.epochs
        stages = tuple(replace(stage, epochs=stage.epochs * scale) for stage in recipe.stages)
        recipe = replace(recipe, stages=stages)
    if settings.dropout is not None:
        rates = DropoutRates(*[settings.dropout] * len(astuple(recipe.dropouts)))
        language_model = recipe.language_model and replace(recipe.language_model, dropouts=rates)
        recipe = replace(recipe, dropouts=rates, language_model=language_model)
    return recipe
