"""The settings of `corpus inspect`."""

from dataclasses import dataclass

from electra_jax.common.errors import require_at_least


@dataclass(frozen=True)
class InspectSettings:
    tokenizer: str | None = None
    """A tokenizer.json, or a directory that contains one. Default: train a small tokenizer."""
    text_column: str | None = None
    """The text column, if its name is not detected."""
    sample: int = 20_000
    """The number of sampled documents. Each is compared with the entire corpus."""
    seed: int = 0
    """The random seed of the sample."""

    def __post_init__(self) -> None:
        require_at_least(100, self, "sample")
        require_at_least(0, self, "seed")
