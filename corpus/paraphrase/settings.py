"""Settings of the paraphrase commands."""

from dataclasses import dataclass

from electra_jax.common.errors import UserError, require_at_least


def check_max_cost(translator: str | None, max_cost: float | None) -> None:
    """Raise `UserError` if `max_cost` is set and `translator` is not a paid one."""
    if max_cost is not None and (translator or "").partition("@")[0] != "google":
        raise UserError("--max-cost has no effect without --translator google. Remove the flag.")


@dataclass(frozen=True, kw_only=True)
class PairColumns:
    text_columns: tuple[str, ...] = ()
    """The two text columns, if they are not detected by name."""
    label_columns: tuple[str, ...] = ()
    """The label column, if it is not detected by name."""


@dataclass(frozen=True, kw_only=True)
class QqpSettings(PairColumns):
    to: str = "id"
    """Language to translate into, such as id, tl or zh-TW."""
    translator: str = "marian"
    """marian, m2m100, another translation model's Hub name or directory, or google (paid)."""
    pairs: int | None = None
    """Use a random sample of at most this many pairs. A larger run reuses their translations."""
    valid_share: float = 0.1
    """Validation fraction, for a source without a validation split. GLUE's is 0.1."""
    drop_flagged: bool = False
    """Drop the pairs that translation made identical or contradictory."""
    as_published: bool = False
    """Keep the training pairs that repeat a validation pair, as the paper does."""
    seed: int = 0
    """Seed of the sample and of the split."""

    def __post_init__(self) -> None:
        require_at_least(2, self, "pairs")
        if not 0 < self.valid_share < 1:
            raise UserError(f"--valid-share must be between 0 and 1, not {self.valid_share}.")


@dataclass(frozen=True, kw_only=True)
class AugmentSettings(PairColumns):
    translator: str | None = None
    """Back-translator: marian, m2m100, a model's Hub name or directory, or google (paid)."""
    language: str = "id"
    """Language of the pairs, for back-translation."""
    pivot: str = "zh-TW"
    """Intermediate language of back-translation (Kartika et al., section 3.1.1)."""
    words: int = 2
    """Number of words replaced, inserted or swapped by one operation: k (section 3.1)."""
    deletion: float = 0.3
    """Probability that random deletion removes each word: p (section 3.1)."""
    seed: int = 0
    """Seed of every random choice."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "words")
        if not 0 < self.deletion < 1:
            raise UserError(f"--deletion must be between 0 and 1, not {self.deletion}.")
        if self.language.casefold() == self.pivot.casefold():
            raise UserError(f"--pivot and --language are both {self.pivot}. Change --pivot.")
