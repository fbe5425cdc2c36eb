"""`degrade` and `sweep`: two ways to specify a grid of finetuning runs."""

from collections.abc import Collection, Sequence
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike, parse_path
from electra_jax.eval.execution import run_grid
from electra_jax.eval.recipe import DatasetPaths, Recipe, RecipeRow, find_recipe_file, read_recipe
from electra_jax.eval.redirection import redirect_recipe
from electra_jax.eval.trials import TrialGrid
from electra_jax.settings.experiments import GridSettings, Redirection
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.settings.runtime import Runtime

RANDOM_PREFIX = "random:"


def degrade(
    models: Sequence[PathLike],
    train: PathLike,
    out: PathLike,
    settings: FinetuneSettings | None = None,
    runtime: Runtime | None = None,
    *,
    test: PathLike,
    valid: PathLike | None = None,
    grid: GridSettings | None = None,
) -> dict[str, Any]:
    """Finetune each model on decreasing fractions of the training rows, and write a report.

    Args:
        models: Model directories or Hub names, each written `[NAME=][random:]MODEL`.
        train: The training table.
        out: The output directory. An interrupted study resumes there.
        settings: The finetuning settings of every run.
        runtime: Device and checkpoint settings.
        test: The table on which each run is scored.
        valid: The validation table; by default, rows held out of `train`.
        grid: The seeds, subset sizes and shard.

    Returns:
        Each CSV file's rows (`results`, `table`, `summary`, `comparisons`, `curves`), the `failed`
        runs' errors, the number of runs `waiting` for another shard, and a Markdown `overview`.

    Raises:
        UserError: A model, table or setting is invalid, or `out` has different settings.
    """
    rows = dict(_parse_model_argument(str(model)) for model in models)
    if not rows or len(rows) < len(models):
        raise UserError("Pass at least one MODEL, with no duplicate model or name.")
    paths = DatasetPaths(train=str(train), valid=str(valid) if valid else None, test=str(test))
    datasets = {"all": paths}
    recipe = Recipe(title="Degradation test", report="degradation", rows=rows, datasets=datasets)
    trial_grid = TrialGrid(recipe, settings or FinetuneSettings(), grid or GridSettings())
    names = [f"{name} (random)" if row.settings else name for name, row in rows.items()]
    return run_grid(trial_grid, out, runtime or Runtime(), "degrade", {"models": names}, {})


def sweep(
    recipe: PathLike,
    out: PathLike,
    settings: FinetuneSettings | None = None,
    runtime: Runtime | None = None,
    *,
    grid: GridSettings | None = None,
    redirection: Redirection | None = None,
    explicit: Collection[str] = (),
) -> dict[str, Any]:
    """Run a recipe's grid of finetuning runs, and write a report.

    Args:
        recipe: A TOML file, or the name of a built-in recipe.
        out: The output directory. An interrupted sweep resumes there.
        settings: Finetuning settings, whose non-default values override the recipe's.
        runtime: Device and checkpoint settings.
        grid: The seeds, subset sizes and shard.
        redirection: Replacements for the recipe's models and data.
        explicit: Names of `settings` that override the recipe even at their default values.

    Returns:
        The same keys as `degrade`; `summary` only for a degradation recipe.

    Raises:
        UserError: The recipe, a table or a setting is invalid, or `out` has different settings.
    """
    settings, redirection = settings or FinetuneSettings(), redirection or Redirection()
    redirected = redirect_recipe(read_recipe(recipe), recipe, redirection)
    trial_grid = TrialGrid(redirected, settings, grid or GridSettings(), explicit)
    extras = {"only": sorted(redirection.only), "head_override": trial_grid.overrides.get("head")}
    inputs = {"RECIPE": [find_recipe_file(recipe)]}
    return run_grid(trial_grid, out, runtime or Runtime(), "sweep", extras, inputs)


def _parse_model_argument(argument: str) -> tuple[str, RecipeRow]:
    name, separator, model = argument.partition("=")
    if not separator or parse_path(argument.removeprefix(RANDOM_PREFIX)).exists():
        name = model = argument
    settings = {"random_init": True} if model.startswith(RANDOM_PREFIX) else {}
    model = model.removeprefix(RANDOM_PREFIX)
    if not (name and model):
        raise UserError(f"{argument!r} must be MODEL, random:MODEL or NAME=MODEL.")
    return name, RecipeRow(model=model, settings=settings)
