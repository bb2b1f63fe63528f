"""Parses a job's bash command line, and appends arguments to it."""

import itertools
import re
import shlex
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.fileio.reading import read_yaml
from nmt_core.jobs.job_file import Task
from nmt_core.jobs.snapshot import get_staged_path

CONTROL_OPERATORS = {"&&", "||", ";", "|", "|&", "&", "(", ")", "<<"}
# One word with its quotes and escapes, and the whitespace before it.
RAW_WORD_PATTERN = re.compile(
    r"""(?:\s|\\\n)*(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""", re.DOTALL
)


def split_words(command: str) -> list[str]:
    """Return the words and operators of `command`, or [] if its quoting is not POSIX."""
    lexer = shlex.shlex(command.replace("\\\n", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return []


def append_arguments(task: Task, arguments: list[str]) -> str:
    """Return the command of `task` followed by `arguments`, which replace repeated options."""
    suffix = shlex.join(arguments)
    if task.mode == "jupyter":
        raise UserError(f"Cannot append {suffix}: a job with mode: jupyter has no command.")
    command = task.command.strip() or "nmt serve"
    is_multiline = "\n" in command.replace("\\\n", "")
    words = split_words(command)
    if (
        not words
        or is_multiline
        or any(word in CONTROL_OPERATORS or word.startswith("#") for word in words)
    ):
        raise UserError(
            f"Cannot append {suffix} to `{command}`, which is not a single command. "
            "Pass the complete command line with --command."
        )
    return f"{_remove_options(command, _count_option_values(arguments))} {suffix}"


def _count_option_values(arguments: list[str]) -> dict[str, int]:
    """Return the number of values that follow each long option in `arguments`."""
    counts = {}
    for index, argument in enumerate(arguments):
        if name := _get_option_name(argument):
            values = itertools.takewhile(lambda word: word[:2] != "--", arguments[index + 1 :])
            counts[name] = 1 if "=" in argument else len(list(values))
    return counts


def _remove_options(command: str, value_counts: dict[str, int]) -> str:
    """Remove the options in `value_counts` from `command`, since nmt rejects a repeated option."""
    kept_words, remaining_value_count = [], 0
    for raw_word in RAW_WORD_PATTERN.findall(command):
        word = "".join(split_words(raw_word))
        if (name := _get_option_name(word)) in value_counts:
            remaining_value_count = 0 if "=" in word else value_counts[name]
        elif remaining_value_count and not name:
            remaining_value_count -= 1
        else:
            remaining_value_count = 0
            kept_words.append(raw_word)
    return "".join(kept_words)


def _get_option_name(word: str) -> str:
    """Return "x" for --x, --x=1 and --no-x, and "" if `word` is not a long option."""
    return word[2:].partition("=")[0].removeprefix("no-") if word.startswith("--") else ""


def has_mirror(command: str, staging_directory: Path) -> bool:
    """Return whether `command` has --mirror, or a --config in `staging_directory` that sets it."""
    words = [part for word in split_words(command) for part in _split_option(word)]
    for option, value in itertools.pairwise(words):
        if option == "--config":
            config_path = get_staged_path(value, staging_directory)
            if config_path.is_file() and read_yaml(config_path).get("mirror"):
                return True
    return "--mirror" in command


def _split_option(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]
