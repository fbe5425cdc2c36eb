"""Resolution of a recipe's paths, with the overrides of --model, --data, --only and the splits."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike, is_remote, parse_path
from electra_jax.eval.recipe import BUILTIN_DIRECTORY, DatasetPaths, Recipe, find_recipe_file
from electra_jax.settings.experiments import Redirection


def redirect_recipe(recipe: Recipe, source: PathLike, flags: Redirection) -> Recipe:
    """Resolve paths against the directory of `source`, or the current one if it is built in."""
    is_builtin = find_recipe_file(source).parent == BUILTIN_DIRECTORY
    base_directory = parse_path("." if is_builtin else source).parent
    known_names = [*recipe.rows, *recipe.datasets]
    for name in set(flags.only) - set(known_names):
        raise UserError(f"--only {name}: {source} has {', '.join(known_names)}.")

    models, rows = _parse_assignments(flags.model, recipe.rows, "--model"), {}
    for name in _select_names(recipe.rows, flags.only):
        row = recipe.rows[name]
        local_path = _resolve_path(base_directory, row.model)
        default_model = local_path if parse_path(local_path).exists() else row.model
        rows[name] = replace(row, model=models.get(name, default_model))

    names, datasets = _select_names(recipe.datasets, flags.only), {}
    overrides = {
        split: _parse_assignments(getattr(flags, split), recipe.datasets, f"--{split}")
        for split in ("train", "valid", "test")
    }
    if len(names) > 1 and any(arg.partition("=")[0] not in recipe.datasets for arg in flags.train):
        raise UserError(f"Use --train NAME=FILE, where NAME is one of {', '.join(names)}.")
    for name in names:
        paths: dict[str, Any] = {}
        for split, path in asdict(recipe.datasets[name]).items():
            default_path = _resolve_path(flags.data or base_directory, path) if path else None
            paths[split] = overrides[split].get(name, default_path)
            if paths[split] and not parse_path(paths[split]).exists():
                raise UserError(
                    f"{paths[split]} does not exist. Pass the recipe's data directory with "
                    f"--data, or this file with --{split} {name}=FILE."
                )
        datasets[name] = DatasetPaths(**paths)
    return replace(recipe, rows=rows, datasets=datasets)


def _resolve_path(directory: PathLike, path: str) -> str:
    is_absolute = is_remote(path) or Path(path).is_absolute()
    return path if is_absolute else str(parse_path(directory) / path)


def _select_names(names: Collection[str], only: Sequence[str]) -> list[str]:
    return [name for name in names if name in only] or list(names)


def _parse_assignments(args: Sequence[str], names: Collection[str], flag: str) -> dict[str, str]:
    """Parse `args`, in which NAME=VALUE sets one of `names` and a bare VALUE sets the rest."""
    assignments, defaults = {}, []
    for arg in map(str, args):
        name, separator, value = arg.partition("=")
        if separator and name in names:
            assignments[name] = value
        elif separator and not parse_path(arg).exists():
            raise UserError(f"{flag} {arg}: the names in this recipe are {', '.join(names)}.")
        else:
            defaults.append(arg)
    if len(defaults) > 1:
        raise UserError(f"{flag} has {len(defaults)} unnamed values. Write each as NAME=VALUE.")
    return {name: value for value in defaults for name in names} | assignments
