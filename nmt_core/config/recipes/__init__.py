"""Recipes: named model configurations, each a YAML file of options."""

from pathlib import Path

RECIPE_DIRECTORY = Path(__file__).parent


def list_recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.yaml"))
