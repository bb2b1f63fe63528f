"""Determines the direction of each input corpus, and the tag that selects it."""

import logging
import re
from collections.abc import Sequence
from itertools import zip_longest

from nmt_core.config.options import ReadingConfig, SelectionConfig
from nmt_core.corpus.chunk_store import CorpusInput
from nmt_core.corpus.prepared import SIDES
from nmt_core.corpus.readers import resolve_languages
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.reading import get_content_suffix
from nmt_core.formats.languages import matches_language, normalize_code
from nmt_core.text.directions import Direction, match_directions
from nmt_core.text.language_codes import LanguageCode
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import TAG_PREFIX

log = logging.getLogger(__name__)

_CODE = re.compile(r"[\w@. -]+")
_CODE_SUFFIX = re.compile(r"[a-z]{2,3}(?:[-_]\w{2,4})?")
_FILE_TYPE_SUFFIXES = ("txt", "ref", "tok", "bpe", "sgm", "in", "out")


def list_reading_configs(
    reading: ReadingConfig, selection: SelectionConfig, corpus_count: int
) -> list[ReadingConfig]:
    """Return `reading` for each corpus, with its languages from `selection.directions`."""
    if not selection.directions:
        return [reading] * corpus_count
    raise_user_error_if(
        len(selection.directions) != corpus_count,
        f"--directions has {len(selection.directions)} values for {corpus_count} corpora. "
        "Give one for DATA and one for each --also.",
    )
    raise_user_error_if(
        not selection.multilingual or reading.source_lang or reading.target_lang,
        "--directions requires --multilingual, and replaces --source-lang and --target-lang. "
        "Give either --multilingual with --directions, or the two languages.",
    )
    return [
        reading.with_options(Direction(*codes.split(":"))._asdict())
        for codes in selection.directions
    ]


def assign_directions(
    corpora: Sequence[CorpusInput],
    synthetic: Sequence[CorpusInput],
    dev: CorpusInput,
    base_tokenizers: Tokenizers | None,
) -> dict[Direction, str | None]:
    """Set the `direction` of each input, which has been read. Return the tag of each direction.

    The back-translated `synthetic` get the direction of the first of `corpora`.
    """
    has_reverse, tagged = dev.selection.both_directions, _list_tagged_directions(base_tokenizers)
    *directions, dev.direction = _resolve_directions(corpora, dev, bool(has_reverse or tagged))
    for corpus, direction in zip_longest([*corpora, *synthetic], directions):
        corpus.direction = direction or directions[0]
    if has_reverse:
        directions += [direction.reverse() for direction in directions]
    directions = list(dict.fromkeys(directions))
    if all(directions[0]):
        log.info("The corpus is read from %s.", ", from ".join(map(str, directions)))
    return _assign_tags(directions, tagged)


def _resolve_directions(
    corpora: Sequence[CorpusInput], dev: CorpusInput, needs_codes: bool
) -> list[Direction]:
    """Return the direction of each of `corpora`, then that of `dev`.

    With `needs_codes`, an unknown language raises `UserError`.
    """
    if not corpora[0].selection.multilingual:
        direction = _merge_languages([*corpora, dev])
        direction = _require_codes(corpora[0], direction) if needs_codes else direction
        return [direction] * (len(corpora) + 1)
    directions = [_require_codes(corpus, _get_languages(corpus)) for corpus in corpora]
    dev_direction = _add_suffix_codes(dev, _get_languages(dev))
    # `dev` also holds the test pairs of a prepared DATA directory, so it needs that direction.
    candidates = directions[:1] if corpora[0].paths[0].is_dir() else directions
    matches = match_directions(candidates, dev_direction) if dev.pair_counts else directions
    raise_user_error_if(
        not matches,
        f"--dev {dev.name} is read from {dev_direction}. Give a dev set in one of these "
        f"directions: {', '.join(map(str, dict.fromkeys(candidates)))}.",
    )
    return [*directions, matches[0]]


def _list_tagged_directions(tokenizers: Tokenizers | None) -> list[Direction]:
    """Return the directions for which the source vocabulary has a tag."""
    names = (tag[len(TAG_PREFIX) : -1] for tag in tokenizers.source.tag_ids) if tokenizers else ()
    return [Direction(*name.split(":")) for name in names if name.count(":") == 1]


def _assign_tags(
    directions: Sequence[Direction], tagged: Sequence[Direction]
) -> dict[Direction, str | None]:
    """Return the tag of each of the distinct `directions`.

    A single direction needs no tag, unless it fine-tunes a model with `tagged` directions.
    It then reuses that of a matching direction, even if the codes are spelled differently.
    """
    named = directions
    if len(directions) == 1:
        if not tagged:
            return {directions[0]: None}
        matches = match_directions(tagged, directions[0])
        named = matches if len(matches) == 1 else directions
    tags = (f"{TAG_PREFIX}{source}:{target}>" for source, target in named)
    return dict(zip(directions, tags, strict=True))


def _get_languages(corpus: CorpusInput) -> Direction:
    return Direction(*resolve_languages(corpus.statistics, corpus.options.config))


def _merge_languages(corpora: Sequence[CorpusInput]) -> Direction:
    """Return the direction of all `corpora`. Raise `UserError` if they disagree."""
    languages = list(_get_languages(corpora[0]))
    for corpus in corpora[1:]:
        if not any(corpus.statistics.languages):
            continue
        for side, actual in enumerate(_get_languages(corpus)):
            expected = languages[side] = languages[side] or actual
            if (actual and expected) and not (
                matches_language(actual, expected) or matches_language(expected, actual)
            ):
                raise UserError(
                    f"The {SIDES[side]} language of {corpus.name} is {actual}, but that of the "
                    f"corpus is {expected}. Give all files in one direction and in the same "
                    "languages, or add --multilingual."
                )
    return Direction(*languages)


def _add_suffix_codes(corpus: CorpusInput, direction: Direction) -> Direction:
    """Take the codes that `direction` lacks from file names such as train.es and train.hch."""
    suffixes = [get_content_suffix(path)[1:] for path in corpus.paths]
    are_codes = len(set(suffixes)) == 2 and all(
        _CODE_SUFFIX.fullmatch(suffix)
        and suffix not in _FILE_TYPE_SUFFIXES
        and LanguageCode.parse(suffix).resolve_language()
        for suffix in suffixes
    )
    if not are_codes:
        return direction
    source, target = suffixes[::-1] if corpus.options.config.swap else suffixes
    raise_user_error_if(
        matches_language(target, direction.source_lang)
        or matches_language(source, direction.target_lang),
        f"The suffixes of {corpus.name} imply the direction {source} to {target}, but the options "
        f"give {direction}. Give the files in the other order.",
    )
    return Direction(direction.source_lang or source, direction.target_lang or target)


def _require_codes(corpus: CorpusInput, direction: Direction) -> Direction:
    source, target = _add_suffix_codes(corpus, direction)
    if not source or not target:
        remedy = "--source-lang and --target-lang"
        if corpus.selection.multilingual:
            remedy = "--directions with SOURCE:TARGET for DATA and each --also"
        raise UserError(
            f"{corpus.name} does not declare both of its languages, whose codes select a "
            f"direction of the model. Give {remedy}."
        )
    for code in source, target:  # A code becomes part of a tag and of a file name.
        raise_user_error_if(
            not _CODE.fullmatch(code),
            f"The language {code!r} of {corpus.name} is not a code. Give one such as en or pt-BR.",
        )
    direction = Direction(normalize_code(source), normalize_code(target))
    raise_user_error_if(
        corpus.selection.both_directions and direction == direction.reverse(),
        f"Both sides of {corpus.name} have the language {source}, so --both-directions cannot "
        "tell the directions apart. Give two different codes.",
    )
    return direction
