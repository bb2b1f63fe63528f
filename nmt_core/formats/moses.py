"""The Moses archives of OPUS: two aligned files, such as Books.en-fr.en and Books.en-fr.fr."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.fileio.reading import list_member_names, read_member_lines
from nmt_core.formats.languages import normalize_code, select_languages
from nmt_core.formats.reading import DetectedLanguages, ReaderItem, ReadOptions

_SOURCE_MEMBER = re.compile(r"(?P<stem>(?:.*[./])?(?P<source>\w+)-(?P<target>\w+))\.(?P=source)")


def read_moses_zip(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the aligned lines. The default direction is that of the file names."""
    names_by_language = _find_aligned_members(path)
    codes = select_languages(path, list(names_by_language), options.config)
    yield DetectedLanguages.from_codes(codes)
    names = [names_by_language[code] for code in codes]
    sides = (read_member_lines(path, name, options.config.encoding) for name in names)
    for line_count, (source, target) in enumerate(zip_longest(*sides)):
        if source is not None and target is not None:
            yield source, target
        elif source or target:
            raise UserError(
                f"Line count mismatch in {path}: {names[target is None]} has no line "
                f"{line_count + 1}, but {names[source is None]} does. Download the archive again."
            )


def _find_aligned_members(path: Path) -> dict[str, str]:
    """Return the two member names by language code, the source first."""
    names = list_member_names(path)
    candidates = [
        {normalize_code(code): f"{match['stem']}.{code}" for code in match.group(2, 3)}
        for match in filter(None, map(_SOURCE_MEMBER.fullmatch, names))
    ]
    if len(candidates) != 1 or not set(candidates[0].values()) <= set(names):
        raise UserError(
            f"{path} must contain one data file, or two named like Books.en-fr.en and "
            f"Books.en-fr.fr, but has {', '.join(names[:10]) or 'nothing'}. "
            "Extract it and name the files."
        )
    return candidates[0]
