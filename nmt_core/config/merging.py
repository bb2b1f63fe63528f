"""Merges options from recipes, files, flags and stored runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from nmt_core.config.options import (
    Config,
    LimitsConfig,
    Options,
    ReadingConfig,
    RoutineConfig,
    Section,
    SelectionConfig,
    TextConfig,
    check_option_names,
    format_flag,
)
from nmt_core.config.recipes import RECIPE_DIRECTORY, list_recipe_names
from nmt_core.errors import UserError
from nmt_core.fileio.reading import read_yaml

LIMIT_OPTIONS = ("max_minutes", "max_epochs", "max_steps")
# A resumed run may be on another machine, so it does not inherit these options.
MACHINE_DEFAULTS = {"device": "auto", "precision": "auto", "xla": False}


def merge_options(recipe: str | None, config_path: Path | None, flags: Options) -> dict[str, Any]:
    """Return the validated options that the user set.

    `flags` override the file at `config_path`, which overrides `NMT_DEVICE` and `recipe`.
    """
    file_options = _read_options(config_path) if config_path else {}
    environment_options = {"device": os.environ["NMT_DEVICE"]} if "NMT_DEVICE" in os.environ else {}
    layers = [environment_options, file_options, flags]
    file_recipe = file_options.pop("recipe", None)
    recipe = recipe or file_recipe
    while recipe:  # A recipe may extend another.
        if recipe not in list_recipe_names():
            raise UserError(
                f"There is no recipe {recipe!r}. Choose from {', '.join(list_recipe_names())}."
            )
        recipe_options = _read_options(RECIPE_DIRECTORY / f"{recipe}.yaml")
        recipe = recipe_options.pop("recipe", None)
        layers.insert(0, recipe_options)
    return Config.validate_options(_merge_layers(layers))


def merge_resume_options(stored_config: Config, options: Options) -> Config:
    """Return the configuration of a resumed run. `options` must have no resume conflicts."""
    return stored_config.with_options(_merge_layers([MACHINE_DEFAULTS, options]))


def merge_fine_tuning_options(base_config: Config, options: Options) -> Options:
    """Add the architecture, tokenization, optimizer and augmentation rate of `base_config`."""
    fixed_options = asdict(base_config.model) | asdict(base_config.text)
    del fixed_options["vocabulary_size"]
    overrides = {name: value for name, value in options.items() if name in fixed_options}
    if conflicts := describe_differences(base_config, overrides):
        raise UserError(
            f"--init-from keeps the architecture and the tokenization, but {conflicts}. "
            "Omit these options."
        )
    training = base_config.training
    defaults = {"optimizer": training.optimizer, "augmentation": training.augmentation}
    return {**fixed_options, **defaults, **options}


def select_corpus_options(options: Options) -> Options:
    """Return the `options` that affect corpus preparation."""
    names = _get_option_names(ReadingConfig, SelectionConfig, TextConfig)
    return {name: value for name, value in options.items() if name in names}


def describe_resume_conflicts(stored_config: Config, options: Options) -> str:
    """Describe the `options` that differ from `stored_config` and must not change on resume."""
    mutable_names = _get_option_names(LimitsConfig, RoutineConfig)
    fixed_options = {name: value for name, value in options.items() if name not in mutable_names}
    return describe_differences(stored_config, fixed_options)


def describe_differences(config: Config, options: Options) -> str:
    """Describe the `options` that differ from `config`. The result is empty if none does."""
    stored_options = config.get_options()
    return "; ".join(
        f"{format_flag(name)} was {stored_options[name]} and is now {value}"
        for name, value in options.items()
        if stored_options[name] != value
    )


def _get_option_names(*sections: type[Section]) -> set[str]:
    return {name for section in sections for name in section.__struct_fields__}


def _merge_layers(layers: Sequence[Options]) -> dict[str, Any]:
    """Later layers take precedence. One that sets any of `LIMIT_OPTIONS` resets the others."""
    options: dict[str, Any] = {}
    for layer in layers:
        if any(name in layer for name in LIMIT_OPTIONS):
            options |= dict.fromkeys(LIMIT_OPTIONS)
        options |= layer
    return options


def _read_options(path: Path) -> dict[str, Any]:
    options = {name.replace("-", "_"): value for name, value in read_yaml(path).items()}
    try:
        check_option_names(options, [*Config().get_options(), "recipe"])
        return options | Config.validate_options(
            {name: value for name, value in options.items() if name != "recipe"}
        )
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
