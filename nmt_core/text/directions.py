"""Translation directions, and their selection by language code."""

from collections.abc import Sequence
from typing import NamedTuple

from nmt_core.errors import UserError
from nmt_core.text.language_codes import LanguageCode


class Direction(NamedTuple):
    """A code is None if it is unknown. That is possible only if there is no other direction."""

    source_lang: str | None
    target_lang: str | None

    def __str__(self) -> str:
        return " to ".join(code or "an unspecified language" for code in self)

    def reverse(self) -> Direction:
        return Direction(self.target_lang, self.source_lang)


def match_directions(directions: Sequence[Direction], requested: Direction) -> list[Direction]:
    """Return the `directions` that match `requested` best. Its None matches every language."""
    distances = {
        direction: sum(distances)
        for direction in directions
        if -1 not in (distances := list(map(_compute_distance, direction, requested, strict=True)))
    }
    min_distance = min(distances.values(), default=0)
    return [direction for direction, distance in distances.items() if distance == min_distance]


def select_direction(
    directions: Sequence[Direction], requested: Direction, owner: str = "The model"
) -> Direction:
    """Return the one of `directions` that `requested` identifies, or raise `UserError`.

    `owner` is the subject of the error message.
    """
    matches = match_directions(directions, requested)
    if len(matches) == 1:
        return matches[0]
    prepositions = zip(("from", "to"), requested, strict=True)
    request = " ".join(f"{preposition} {code}" for preposition, code in prepositions if code)
    problem = f"{'several directions' if matches else 'no direction'} {request}".rstrip()
    raise UserError(
        f"{owner} has {problem}. Select one of these with --source-lang and --target-lang: "
        f"{', '.join(map(str, directions))}."
    )


def _compute_distance(code: str | None, requested_code: str | None) -> int:
    """Return 0 for equal codes, 1 for `pt` and `pt-BR`, 2 for other compatible ones, else -1."""
    if not code or not requested_code:
        return 0
    actual, requested = LanguageCode.parse(code), LanguageCode.parse(requested_code)
    if actual == requested:
        return 0
    if actual.covers(requested) or requested.covers(actual):
        return 1
    # An unrecognized code is compatible with every language, so it must not select one.
    return 2 if requested.resolve_language() and actual.is_compatible_with(requested) else -1
