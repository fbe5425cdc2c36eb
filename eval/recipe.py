"""The schema of a sweep's TOML recipe, and its reader."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct, field, structs

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import PathLike, download_if_remote
from electra_jax.settings.finetune import FinetuneSettings

FORMAT_VERSION = 1
# A sweep stores its recipe's hash: any edit to these files stops existing sweeps from resuming.
BUILTIN_DIRECTORY = Path(__file__).parent / "recipes"
SETTINGS_SCHEMA = msgspec.defstruct(
    "SettingsSchema",
    [(name, annotation, None) for name, annotation in get_type_hints(FinetuneSettings).items()],
    forbid_unknown_fields=True,
)


class PublishedScores(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A paper's scores, in its units: all but the losses are percentages."""

    dataset: str | None = field(name="data", default=None)
    percent: float = 100
    valid_loss: float | None = None
    valid_accuracy: float | None = None
    test_loss: float | None = None
    test_accuracy: float | None = None
    test_f1: float | None = None
    degradation_percentage: float | None = None


class RecipeRow(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str
    family: str | None = None
    """The group over which a degradation report averages; by default, the model type."""
    settings: dict[str, Any] = field(default_factory=dict)
    published_scores: list[PublishedScores] = field(name="printed", default_factory=list)
    published_speed: float | None = field(name="printed_speed", default=None)


class DatasetPaths(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    train: str
    valid: str | None = None
    test: str


class PublishedOverrides(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The values that apply only under `--as-published`."""

    seeds: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    tune: dict[str, Any] = field(default_factory=dict)
    validate_on_test: bool = False


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rows: dict[str, RecipeRow]
    datasets: dict[str, DatasetPaths] = field(name="data")
    format: int = FORMAT_VERSION
    title: str = "Sweep"
    about: str = ""
    report: Literal["table", "degradation"] = "table"
    metric: Literal["auto", "accuracy", "f1", "macro_f1", "spearman", "pearson"] = "auto"
    """The score that selects among the `tune` values and is compared. auto is the task's own."""
    decimals: int = 2
    seeds: int = 3
    percents: list[float] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    tune: dict[str, Any] = field(default_factory=dict)
    as_published: PublishedOverrides = field(default_factory=PublishedOverrides)


def list_builtin_recipes() -> list[str]:
    return sorted(path.stem for path in BUILTIN_DIRECTORY.glob("*.toml"))


def find_recipe_file(source: PathLike) -> Path:
    """Return the local file for `source`, which is a path or a built-in recipe's name."""
    if (path := download_if_remote(source)).is_file():
        return path
    if str(source) not in (names := list_builtin_recipes()):
        raise UserError(f"{source} is neither a file nor a built-in recipe ({', '.join(names)}).")
    return BUILTIN_DIRECTORY / f"{source}.toml"


def read_recipe(source: PathLike) -> Recipe:
    try:
        document = tomllib.loads(find_recipe_file(source).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{source} is not valid UTF-8 TOML: {error}") from None
    check_format(document.get("format", FORMAT_VERSION), FORMAT_VERSION, source)
    try:
        # msgspec omits dictionary keys from its errors, so check each named table separately.
        for section, schema in {"rows": RecipeRow, "data": DatasetPaths}.items():
            for name, table in _convert_value(document.get(section, {}), dict, section).items():
                _convert_value(table, schema, f"{section}.{name}")
        recipe: Recipe = _convert_value(document, Recipe, "")
        _validate_recipe(recipe)
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    return recipe


def _validate_recipe(recipe: Recipe) -> None:
    if not (recipe.rows and recipe.datasets):
        raise UserError("at least one [rows.NAME] and one [data.NAME] are required.")
    if not 0 <= recipe.decimals <= 6:
        raise UserError(f"decimals must be from 0 to 6, not {recipe.decimals}.")
    _validate_settings(recipe.settings, "settings")
    _validate_settings(recipe.as_published.settings, "as_published.settings")
    for key, tune in {"tune": recipe.tune, "as_published.tune": recipe.as_published.tune}.items():
        for name, values in tune.items():
            for value in _convert_value(values, list, f"{key}.{name}"):
                _validate_settings({name: value}, key)
            if not values or len(set(map(repr, values))) < len(values):
                raise UserError(f"{key}.{name} must be a list of distinct values, not {values}.")
    datasets = list(recipe.datasets)
    for name, row in recipe.rows.items():
        _validate_settings(row.settings, f"rows.{name}.settings")
        for scores in row.published_scores:
            if scores.dataset not in datasets and (scores.dataset or len(datasets) > 1):
                raise UserError(f"rows.{name}.printed must set data to one of {datasets}.")


def _validate_settings(table: dict[str, Any], key: str) -> None:
    # The converted values are discarded: trial names hash the values as written, 0 or 0.0.
    _convert_value(table, SETTINGS_SCHEMA, key)
    FinetuneSettings(**table)
    if "seed" in table:
        raise UserError(f"{key}.seed is not allowed: scores are averaged over seeds. Set seeds.")


def _convert_value(value: Any, schema: Any, key: str) -> Any:
    """Convert `value` to `schema`, or raise `UserError` with the full path below the TOML `key`."""
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `$")
    path = path.removesuffix("`")
    for name, index in re.findall(r"\.(\w+)(\[\d+\])?", path):
        schema = next(info.type for info in structs.fields(schema) if info.encode_name == name)
        schema = get_args(schema)[0] if index else schema
    if unknown_key := re.search("unknown field `(.*)`", reason):
        names = [info.encode_name for info in structs.fields(schema)]
        matches = get_close_matches(unknown_key[1], names, 1)
        advice = f"Did you mean {matches[0]}?" if matches else f"The keys are {', '.join(names)}."
        path, problem = f"{path}.{unknown_key[1]}", f" is not a known key. {advice}"
    elif get_origin(schema) is Literal:
        problem = f" must be one of {', '.join(get_args(schema))}. {reason}."
    else:
        problem = f": {reason}."
    raise UserError(f"{key}{path}{problem}".lstrip(".: "))
