"""Keeps links to Markdown headings valid, although a renderer derives their IDs from their text."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from urllib.parse import unquote

from nmt_core.formats.markdown_tokens import parse_events
from nmt_core.formats.text_blocks import Role
from nmt_core.text.edits import Edit, apply_edits

_LINK_FRAGMENT = re.compile(
    r"""(?:\]\(|\]:|href=)\s{0,20}+["'<]?[^\s#:()<>"']{0,500}+#([^\s()<>"'|]++)"""
)
_EXPLICIT_ID = re.compile(r"""(?:\b(?:id|name)=["']?|\{:? ?#)([^\s"'<>}]+)""")


def find_linked_fragments(text: str) -> frozenset[str]:
    """Return the fragment of each relative link: `usage` for `[a](guide.md#usage)`."""
    return frozenset(map(unquote, _LINK_FRAGMENT.findall(text)))


def add_heading_anchors(source: str, translation: str, fragments: Iterable[str]) -> str:
    """Return `translation` with an anchor in each changed heading that one of `fragments` names."""
    fragments_by_key = defaultdict(list)
    for fragment in sorted(set(fragments) - set(_EXPLICIT_ID.findall(source))):
        fragments_by_key[_compute_key(fragment)].append(fragment)
    if not fragments_by_key:
        return translation
    headings = zip(_iterate_headings(source), _iterate_headings(translation), strict=False)
    edits = (
        Edit(offset, offset, f'<a id="{html.escape(fragment)}"></a>')
        for (_, old_key), (offset, new_key) in headings
        if new_key != old_key
        for fragment in fragments_by_key.pop(old_key, ())
    )
    return apply_edits(translation, edits)


def _compute_key(text: str) -> str:
    """Renderers differ in how they convert punctuation and spaces, so the key has neither."""
    return re.sub(r"[\W_]", "", text.lower())


def _iterate_headings(text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and the key of each heading's content. A repeated key gets a number."""
    events = iter(parse_events(text))
    counts: Counter[str] = Counter()
    for event in events:
        if (event.name, event.role) != ("Heading", Role.OPENING):
            continue
        if content := list(takewhile(lambda each: each.name != "Heading", events)):
            key = _compute_key("".join(e.value for e in content if e.name in {"Text", "Code"}))
            start = content[0].start
            is_escaped = start > event.start and text[start - 1] == "\\"
            yield start - is_escaped, f"{key}{counts[key] or ''}"
            counts[key] += 1
