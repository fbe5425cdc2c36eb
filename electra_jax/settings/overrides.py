"""Command-line values that override a recipe's or a preset's."""

from dataclasses import replace
from typing import Any


def apply_overrides[Recipe: Any](recipe: Recipe, settings: object, *names: str) -> Recipe:
    """Return the dataclass `recipe` with each of `names` that is not None in `settings`."""
    values = {name: getattr(settings, name) for name in names}
    return replace(recipe, **{name: value for name, value in values.items() if value is not None})
