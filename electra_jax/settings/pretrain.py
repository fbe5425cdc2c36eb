"""Settings and presets of the tokenizer and of ELECTRA pretraining."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from electra_jax.common.errors import UserError, require_at_least, require_fraction
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.overrides import apply_overrides

PresetName = Literal["tiny", "small", "base"]
MIN_ROW_LENGTH = 16
PRESET_OVERRIDES = "steps", "batch_size", "length", "learning_rate", "vocab_size", "dropout"


@dataclass(frozen=True)
class Preset:
    num_hidden_layers: int
    hidden_size: int
    embedding_size: int
    generator_hidden_size: int
    vocab_size: int
    length: int
    batch_size: int
    learning_rate: float
    steps: int
    dropout: float
    head_size: int = 64
    embedding_gain: float = 1
    """Scales the initial embeddings, whose reserved dimensions a high rate would soon erase."""
    hold_fraction: float = 0
    """The fraction of steps at the peak rate, for a new model under the default recipe."""
    overlap_heads: bool = False
    """Whether such a model has the fixed heads of `models.overlap_heads`."""


# small and base: Cruz et al. section 2.3, with the steps, lengths and vocabulary that its first
# author reports. tiny is our choice, for a laptop.
PRESETS = {
    "tiny": replace(
        Preset(2, 128, 128, 64, 4096, 128, 16, 1e-3, 3000, 0.0),
        head_size=32,
        embedding_gain=3,
        hold_fraction=0.7,
        overlap_heads=True,
    ),
    "small": Preset(12, 256, 128, 64, 32_000, 128, 128, 5e-4, 1_000_000, 0.1),
    "base": Preset(12, 768, 768, 256, 32_000, 512, 256, 2e-4, 766_000, 0.1),
}


@dataclass(frozen=True, kw_only=True)
class TokenizerSettings:
    vocab_size: int = 32_000
    """The number of pieces in the vocabulary, or as many as the text supports."""
    uncased: bool = False
    """Lower-case the text. Accents and combining marks are preserved."""
    text_column: str | None = None
    """The column that holds the text, where a table has several."""
    seed: int = 0
    """Only recorded: tokenizer training is deterministic."""

    def __post_init__(self) -> None:
        require_at_least(32, self, "vocab_size")


@dataclass(frozen=True, kw_only=True)
class PretrainSettings:
    preset: PresetName = "tiny"
    """The model size, and the defaults of the other flags."""
    uncased: bool = False
    """Lower-case the text. Accents and combining marks are preserved."""
    steps: int | None = None
    """The number of updates."""
    batch_size: int | None = None
    """Rows per step, over all devices; examples per step with --as-published."""
    length: int | None = None
    """Tokens per row."""
    learning_rate: float | None = None
    """The peak rate. Default: the preset's; with --init, that of the preset of the model's size."""
    vocab_size: int | None = None
    """The number of pieces in the new vocabulary, or as many as the text supports."""
    tokenizer: str | None = None
    """Use this tokenizer directory instead of training a tokenizer."""
    init: str | None = None
    """Start from this ELECTRA discriminator, with its configuration and tokenizer."""
    init_generator: str | None = None
    """The generator for --init, if it is not in a neighboring directory."""
    dropout: float | None = None
    """Dropout on embeddings and sublayer outputs. Default: the preset's, or the --init model's."""
    attention_dropout: float | None = None
    """Dropout on attention probabilities. Default: 0, which lets accelerators use fused attention;
    with --as-published, the preset's dropout or the --init model's own rate."""
    as_published: bool = False
    """Use the paper's recipe rather than the best that we have measured."""
    text_column: str | None = None
    """The column that holds the text, where a table has several."""
    language: str | None = None
    """The text's language code, for the model card."""
    seed: int = 0
    """Seeds the initialization, the batch order, masking and dropout."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise UserError(f"--preset must be one of {', '.join(PRESETS)}, not {self.preset}.")
        require_at_least(1, self, "steps", "batch_size")
        require_at_least(MIN_ROW_LENGTH, self, "length")
        require_at_least(32, self, "vocab_size")
        require_at_least(0, self, "learning_rate", "seed")
        require_fraction(self, "dropout", "attention_dropout")
        if self.init and self.tokenizer:
            raise UserError("--init supplies the tokenizer. Remove --tokenizer.")
        if (self.init or self.tokenizer) and (self.vocab_size or self.uncased):
            raise UserError(
                f"{'--vocab-size' if self.vocab_size else '--uncased'} applies to a new tokenizer, "
                f"but {'--init' if self.init else '--tokenizer'} supplies one. Remove the flag."
            )
        if self.init_generator and not self.init:
            raise UserError("--init-generator needs --init, the matching discriminator.")

    @property
    def resolved(self) -> Preset:
        """The preset, with the settings that override it."""
        return apply_overrides(PRESETS[self.preset], self, *PRESET_OVERRIDES)

    def apply_model_defaults(self, config: EncoderConfig, stored: dict[str, Any]) -> Self:
        """Return a copy whose unset learning rate and dropout suit the --init model's `config`.

        `stored` holds the settings of the run being resumed, which take precedence.
        """
        large_enough = (
            preset
            for preset in PRESETS.values()
            if config.hidden_size <= preset.hidden_size
            and config.num_hidden_layers <= preset.num_hidden_layers
        )
        learning_rate = next(large_enough, PRESETS["base"]).learning_rate
        defaults = {"learning_rate": learning_rate, "dropout": config.hidden_dropout_prob}
        unset = (name for name in defaults if getattr(self, name) is None)
        return replace(self, **{name: stored.get(name, defaults[name]) for name in unset})

    def apply_dropout(self, config: EncoderConfig) -> EncoderConfig:
        attention_rate = self.attention_dropout
        if attention_rate is None:
            attention_rate = config.attention_probs_dropout_prob if self.as_published else 0.0
        return config.replace_dropout(self.resolved.dropout, attention_rate)

    def build_configs(self, vocab_size: int, pad_token_id: int = 0) -> list[EncoderConfig]:
        """Return the discriminator's and the generator's configuration for a new model."""
        preset = self.resolved
        config = EncoderConfig(
            vocab_size=vocab_size,
            embedding_size=preset.embedding_size,
            num_hidden_layers=preset.num_hidden_layers,
            max_position_embeddings=max(512, preset.length),
            pad_token_id=pad_token_id,
            attention_probs_dropout_prob=PRESETS[self.preset].dropout,
            hidden_size=0,
            num_attention_heads=0,
            intermediate_size=0,
        )
        config, sizes = (
            self.apply_dropout(config),
            (preset.hidden_size, preset.generator_hidden_size),
        )
        return [config.replace_hidden_size(size, preset.head_size) for size in sizes]
