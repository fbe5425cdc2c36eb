"""Commands that compare models over a grid of finetuning runs."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import App, Parameter

import electra_jax
from electra_jax.cli.training import FLATTENED, RuntimeFlags
from electra_jax.common.errors import UserError
from electra_jax.settings.experiments import GridSettings, Redirection
from electra_jax.settings.finetune import FinetuneSettings, HeadName

GridFlags = Annotated[GridSettings | None, Parameter(name="*", group="Grid", show_default=False)]
RedirectionFlags = Annotated[
    Redirection | None, Parameter(name="*", group="Models and data", show_default=False)
]


@dataclass(frozen=True, kw_only=True)
class SweepFlags(FinetuneSettings):
    """`FinetuneSettings` in which `--head standard` differs from an omitted `--head`."""

    head: HeadName | None = None  # type: ignore[assignment]
    """The classifier on top of the encoder, for every row of the recipe."""

    def __post_init__(self) -> None:
        """`build_settings` validates the values."""

    def build_settings(self) -> FinetuneSettings:
        values: dict[str, Any] = {**vars(self), "head": self.head or "standard"}
        return FinetuneSettings(**values)


def register(app: App, corpus: App) -> None:
    app.command(degrade)
    app.command(sweep)


def degrade(
    model: list[str],
    /,
    *,
    train: str,
    test: str,
    out: str,
    valid: str | None = None,
    grid: GridFlags = None,
    settings: Annotated[FinetuneSettings | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
) -> None:
    """Compare models on decreasing fractions of the training rows.

    Parameters
    ----------
    model
        Model directories or Hub names. random:MODEL is MODEL with random weights, as a control.
        NAME=MODEL sets its name in the report.
    train
        Texts with classes, label lists, scores or tags, in any format that finetune reads.
    test
        Scored once in each run. It selects nothing.
    out
        The output directory. The same command resumes there.
    valid
        Selects each run's best epoch. Without it, a tenth of --train is held out for all runs.
    """
    result = electra_jax.degrade(
        model, train, out, settings, runtime, test=test, valid=valid, grid=grid
    )
    _print_result(result, out)


def sweep(
    recipe: str,
    /,
    *,
    out: str,
    redirection: RedirectionFlags = None,
    grid: GridFlags = None,
    settings: Annotated[SweepFlags | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
) -> None:
    """Run a recipe's grid of finetuning runs, and compare the results with a paper's.

    Parameters
    ----------
    recipe
        A TOML file, or newsph-table1, newsph-table2, qqp-table3, qqp-table4 or qqp-table5.
        Finetuning flags override the recipe's settings.
    out
        The output directory. The same command resumes there.
    """
    flags = settings or SweepFlags()
    overrides, explicit = flags.build_settings(), ["head"] if flags.head else []
    result = electra_jax.sweep(
        recipe, out, overrides, runtime, grid=grid, redirection=redirection, explicit=explicit
    )
    _print_result(result, out)


def _print_result(result: dict[str, Any], out: str) -> None:
    print(f"{result['overview']}\n\nReport: {out.rstrip('/')}/report.html")
    if errors := result["failed"]:
        raise UserError(
            f"{len(errors)} run(s) failed; the same command retries only those. "
            f"The first error: {next(iter(errors.values()))}"
        )
