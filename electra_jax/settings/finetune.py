"""Finetuning settings, and the recipes that supply their defaults."""

from dataclasses import dataclass
from typing import Literal, get_args

from electra_jax.common.errors import UserError, format_flag, require_at_least, require_fraction
from electra_jax.corpus.files.task_types import TaskType
from electra_jax.settings.encoder import EncoderConfig

NeuralHead = Literal["standard", "linear", "ann", "spinalnet", "lstm", "bilstm", "gru", "bigru"]
ClassicalHead = Literal["xgboost", "forest", "svm"]
HeadName = Literal[NeuralHead, ClassicalHead]
CLASSICAL_HEADS = get_args(ClassicalHead)
CLASS_WEIGHT_EXPONENTS = {"none": 0.0, "sqrt": 0.5, "balanced": 1.0}
# The settings that override the field of the same name in any finetuning recipe.
RECIPE_OVERRIDES = (
    "learning_rate",
    "batch_size",
    "layer_decay",
    "patience",
    "max_length",
    "weight_decay",
)
RECIPE_VERSION = 2
"""Stored with a run, which resumes with it. Version 1 had one default recipe for all data."""


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    task: TaskType | None = None
    """Default: inferred from the labels, where that is unambiguous."""
    head: HeadName = "standard"
    """The classifier on top of the encoder. standard is transformers' own head."""
    epochs: int | None = None
    """The number of passes over the training rows."""
    steps: int | None = None
    """The number of updates, in place of --epochs."""
    batch_size: int | None = None
    """Examples per step, over all devices."""
    learning_rate: float | None = None
    """The peak learning rate of the head."""
    layer_decay: float | None = None
    """Each layer's learning rate, as a fraction of the rate of the layer above it."""
    weight_decay: float | None = None
    """AdamW's decay of the weight matrices. Default: 0.01."""
    class_weights: Literal["none", "sqrt", "balanced"] | None = None
    """Weight each class's loss by its inverse frequency (balanced), or by the square root of that.
    Default: sqrt for multi-label data, and otherwise none."""
    pooling: Literal["cls", "mean"] | None = None
    """What the head reads. Default: mean for a mean-pooled sentence encoder, and otherwise cls."""
    patience: int | None = None
    """Stop after this many epochs without a better validation score."""
    dropout: float | None = None
    """Replace every dropout rate of the encoder and the head."""
    attention_dropout: float | None = None
    """Dropout on attention probabilities. Default: --dropout if given; otherwise 0, which lets
    accelerators use fused attention, or with --as-published the model's own rate."""
    max_length: int | None = None
    """The maximum tokens per example; the longer text is truncated first, and tagging uses
    overlapping windows. Default: 128."""
    text_length: int | None = None
    """Also truncate each text to this many tokens."""
    prompt: str | None = None
    """A phrase inserted between the two texts of each pair."""
    text_columns: str | None = None
    """One or two column names, separated by a comma."""
    label_columns: str | None = None
    """The column of labels, scores or tags, or several 0/1 columns for multi-label data."""
    label_names: str | None = None
    """Names for the model to use in place of the file's classes, as in 0=negative,1=positive."""
    language: str | None = None
    """The texts' language code, for the model card."""
    freeze: bool = False
    """Train only the head."""
    random_init: bool = False
    """Use MODEL's configuration and tokenizer with random parameters, as a control."""
    as_published: bool = False
    """Use the paper's recipe rather than the best that we have measured."""
    seed: int = 0
    """Seeds the head's initialization, the validation split, the batch order and dropout."""

    def __post_init__(self) -> None:
        choices = {
            "head": get_args(HeadName),
            "task": get_args(TaskType),
            "class_weights": tuple(CLASS_WEIGHT_EXPONENTS),
            "pooling": ("cls", "mean"),
        }
        for name, values in choices.items():
            if (value := getattr(self, name)) not in (*values, getattr(FinetuneSettings, name)):
                raise UserError(
                    f"{format_flag(name)} must be one of {', '.join(values)}, not {value}."
                )
        require_at_least(1, self, "epochs", "steps", "batch_size", "patience", "text_length")
        require_at_least(8, self, "max_length")
        require_at_least(0, self, "learning_rate", "layer_decay", "weight_decay", "seed")
        require_fraction(self, "dropout", "attention_dropout")
        if self.epochs and self.steps:
            raise UserError("Give --epochs or --steps, not both.")

    def apply_dropout(self, config: EncoderConfig) -> EncoderConfig:
        default = config.attention_probs_dropout_prob if self.as_published else 0.0
        attention_rates = self.attention_dropout, self.dropout, default
        return config.replace_dropout(
            config.hidden_dropout_prob if self.dropout is None else self.dropout,
            next(rate for rate in attention_rates if rate is not None),
        )
