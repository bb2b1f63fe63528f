from importlib import import_module

import pytest

from nmt_core.cli.main import COMMANDS, Parser, main
from nmt_core.errors import UserError


def create_parser(command):
    parser = Parser(prog=command)
    import_module(f"nmt_core.cli.{command}").add_arguments(parser)
    return parser


def list_valued_flags(parser, prefix=()):
    """Yield (subcommand arguments, flag and a valid value) for each flag that stores one value."""
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for subcommand, subparser in action.choices.items():
                yield from list_valued_flags(subparser, (subcommand,))
        elif action.option_strings and action.nargs != 0 and "Append" not in type(action).__name__:
            value = "1.png" if getattr(action.type, "__name__", "") == "parse_image_path" else "1"
            yield prefix, [action.option_strings[-1], str(next(iter(action.choices or [value])))]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_repeated_single_valued_flag_is_rejected(command):
    parser = create_parser(command)
    cases = list(list_valued_flags(parser))
    assert cases
    for prefix, flag_arguments in cases:
        with pytest.raises(UserError, match=f"{flag_arguments[0]} is given more than once"):
            parser.parse_args([*prefix, *flag_arguments, *flag_arguments])


def test_contradictory_boolean_flags_are_rejected():
    with pytest.raises(UserError, match="--swap/--no-swap is given more than once"):
        create_parser("train").parse_args(["--swap", "--no-swap"])


def test_repeatable_flags_accumulate():
    arguments = create_parser("train").parse_args(["--also", "a", "--also", "b", "--no-swap"])
    assert (len(arguments.also), arguments.swap) == (2, False)
    arguments = create_parser("job").parse_args(["run", "--input", "a", "--data", "b", "true"])
    assert arguments.input == ["a", "b"]


def test_repeated_input_exits_with_one_message(capsys):
    assert main(["translate", "--input=a", "--input", "b"]) == 2
    assert capsys.readouterr().err.startswith("nmt: --input is given more than once.")
