"""Settings that `degrade` and `sweep` add to those of finetuning."""

import re
from dataclasses import dataclass

from electra_jax.common.errors import UserError, require_at_least

# Cruz et al. section 2.5.
PAPER_PERCENTS = (100, 50, 30, 10, 1)


@dataclass(frozen=True, kw_only=True)
class GridSettings:
    seeds: int | None = None
    """Runs of each model at each size, counting up from --seed. Default: the recipe's, or 3."""
    percents: tuple[str | float, ...] = ()
    """Percentages of the training rows. A degradation test defaults to 100,50,30,10,1."""
    subset_seed: int = 0
    """The seed of the subsets and any held-out rows, independent of --seed."""
    shard: str = "1/1"
    """I/N: execute every Nth run from the Ith, so that N machines can share one --out."""
    reuse: tuple[str, ...] = ()
    """Other --out directories, whose finished runs are reused if model, data and settings match."""
    keep_models: bool = False
    """Keep each run's model/ and checkpoints/ under runs/."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "seeds")
        require_at_least(0, self, "subset_seed")
        for percent in self.parse_percents():
            if not 0 < percent <= 100:
                raise UserError(f"--percents must be above 0 and at most 100, not {percent:g}.")
        self.parse_shard()

    def parse_percents(self) -> list[float]:
        try:
            return [float(part) for item in self.percents for part in str(item).split(",")]
        except ValueError:
            values = " ".join(map(str, self.percents))
            raise UserError(f"--percents takes numbers, such as 100,50, not {values}.") from None

    def parse_shard(self) -> tuple[int, int]:
        """Return this shard's number, from 1, and the shard count."""
        match = re.fullmatch(r"(\d+)/(\d+)", self.shard)
        if not match or not 0 < int(match[1]) <= int(match[2]):
            raise UserError(f"--shard must be I/N with I from 1 to N, such as 2/4: {self.shard}")
        return int(match[1]), int(match[2])


@dataclass(frozen=True, kw_only=True)
class Redirection:
    """Replacements for a recipe's models and data."""

    model: tuple[str, ...] = ()
    """MODEL for every row of the recipe, or ROW=MODEL for one."""
    data: str | None = None
    """The directory of the recipe's data files."""
    train: tuple[str, ...] = ()
    """FILE replaces the recipe's training table. With several data sets, use NAME=FILE."""
    valid: tuple[str, ...] = ()
    """FILE for every data set, or NAME=FILE for one."""
    test: tuple[str, ...] = ()
    """FILE for every data set, or NAME=FILE for one."""
    only: tuple[str, ...] = ()
    """Names of the rows or data sets to run; the others are skipped."""
