"""Derives command-line flags from the configuration sections."""

import argparse
import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from msgspec import inspect

from nmt_core.config.options import AUTO, Section, format_flag


def add_section(
    parser: argparse.ArgumentParser, section: type[Section], names: Collection[str] = ()
) -> None:
    """Add a flag for each option, or for those in `names`.

    An omitted flag is absent from the parsed arguments.
    """
    group = parser.add_argument_group(None if names else section.__doc__)
    section_type = inspect.type_info(section)
    assert isinstance(section_type, inspect.StructType)
    for field in section_type.fields:
        if names and field.name not in names:
            continue
        assert isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema
        description = field.type.extra_json_schema["description"]
        default = (field.type.extra or {}).get("default", field.default)
        if default is not False and default not in (None, ()):
            description += f" (default: {default})"
        argument_options = _get_argument_options(field.type.type)
        if field.name in section.get_auto_options():
            argument_options["type"] = _allow_auto(argument_options["type"])
        group.add_argument(
            format_flag(field.name), default=argparse.SUPPRESS, help=description, **argument_options
        )


def get_explicit_options(arguments: argparse.Namespace, *sections: type[Section]) -> dict[str, Any]:
    """Return the options of `sections` that are in `arguments`, not yet validated."""
    names = {name for section in sections for name in section.__struct_fields__}
    return {name: value for name, value in vars(arguments).items() if name in names}


def parse_image_path(name: str) -> Path:
    """Parse the argument `name` as the path of an output image."""
    path = Path(name)
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(
            f"{name!r} must be a .png, .svg or .pdf file in an existing directory"
        )
    return path


def _allow_auto(parse: Callable[[str], object]) -> Callable[[str], object]:
    @functools.wraps(parse, updated=())  # argparse names the function in its error message.
    def parse_or_keep_auto(text: str) -> object:
        return text if text == AUTO else parse(text)

    return parse_or_keep_auto


def _get_argument_options(option_type: inspect.Type) -> dict[str, Any]:
    match option_type:
        case inspect.BoolType():
            return {"action": argparse.BooleanOptionalAction}
        case inspect.LiteralType(values=values):
            return {"choices": values}
        case inspect.VarTupleType(item_type=item):
            return _get_argument_options(item) | {"nargs": "+"}
        case inspect.UnionType(types=types):
            return _get_argument_options(types[0])
        case inspect.IntType():
            return {"metavar": "N", "type": int}
        case inspect.FloatType():
            return {"metavar": "X", "type": float}
    return {"metavar": "TEXT"}
