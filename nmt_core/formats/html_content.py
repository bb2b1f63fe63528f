"""Determines which text and attributes of HTML, also within Markdown, are translatable."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import turbohtml

from nmt_core.formats.html_tokens import Attribute, HtmlToken
from nmt_core.formats.replacements import Replacement
from nmt_core.formats.text_blocks import Part, Role, TextBlock, Token, create_blocks, merge_tokens
from nmt_core.text.language_codes import LanguageCode

_CODE_ELEMENTS = {
    *("code", "kbd", "samp", "var", "tt", "pre", "listing", "plaintext", "xmp", "textarea", "rt"),
    *("script", "style", "iframe", "noembed", "noframes", "svg", "math"),
}
_TEXT_ATTRIBUTES = {
    *("abbr", "alt", "label", "placeholder", "title", "aria-label", "aria-description"),
    *("aria-placeholder", "aria-roledescription", "aria-valuetext"),
}
_TEXT_METADATA = re.compile(r"keywords|(?:og:|twitter:)?(?:title|description|image:alt)")
LANGUAGE_ATTRIBUTES = ("lang", "xml:lang")
_INDEX_ATTRIBUTE = "data-token-index"


class _Scope(NamedTuple):
    """The state that an element passes to its content."""

    allows_translation: bool = True  # by the `translate` attribute
    is_other_language: bool = False
    is_code: bool = False

    @property
    def has_translatable_attributes(self) -> bool:
        return self.allows_translation and not self.is_other_language

    @property
    def has_translatable_text(self) -> bool:
        return self.has_translatable_attributes and not self.is_code


class HtmlContent:
    """The translatable parts of `tokens`, which have offsets in `text`."""

    def __init__(self, text: str, tokens: Sequence[HtmlToken], source_lang: str | None) -> None:
        self._text, self._tokens = text, tokens
        root = next((each for each in tokens if each.token.name == "html"), None)
        # The root's language is often a template's default, so it never disables translation.
        self._source_languages = [
            LanguageCode.parse(code)
            for code in (source_lang, _get_language((root and root.attributes) or {}))
            if code
        ]
        self._scopes = self._compute_scopes()

    def is_translatable(self, index: int) -> bool:
        """Return whether `tokens[index]` is outside code and `translate="no"` content."""
        return self._scopes.get(index, _Scope()).has_translatable_text

    def create_text_blocks(self) -> list[TextBlock]:
        return list(create_blocks(self._merge_untranslatable_tokens()))

    def create_attribute_blocks(self) -> list[TextBlock]:
        return [
            block
            for tag in self.iterate_translatable_tags()
            if (names := _select_text_attributes(tag))
            for name, (start, end, value) in tag.locate_attributes().items()
            if name in names
            for block in create_blocks([Token(start, end, Role.TEXT, value)])
        ]

    def iterate_translatable_tags(self) -> Iterator[HtmlToken]:
        """Yield each start tag that does not disable the translation of its attributes."""
        for index, each in enumerate(self._tokens):
            scope = self._scopes.get(index, _Scope())
            if each.attributes is not None and scope.has_translatable_attributes:
                yield each

    def preserve_option_values(self) -> Iterator[Replacement]:
        """Give each <option> without a `value` its source text, which is what a form submits."""
        tokens = self._tokens
        for index, tag in enumerate(tokens):
            is_option = tag.token.name == "option" and tag.attributes is not None
            if is_option and "value" not in (tag.attributes or {}) and self.is_translatable(index):
                following = (tokens[i].token for i in range(index + 1, len(tokens)))
                content = takewhile(lambda token: token.role is not Role.BOUNDARY, following)
                text = "".join(token.text for token in content if token.role is Role.TEXT)
                if any(map(str.isalpha, text)):
                    yield insert_attribute(tag, "value", " ".join(re.findall(r"(?a)\S+", text)))

    def _compute_scopes(self) -> dict[int, _Scope]:
        """Return the scope by token index, as a browser's tree construction implies it.

        The tree has no offsets for text, so it is built from markup that has the token indices.
        """
        markup = "".join(_serialize_index(*each) for each in enumerate(self._tokens))
        scopes: dict[int, _Scope] = {}
        stack: list[tuple[turbohtml.Node, _Scope]] = [
            (turbohtml.parse(markup, allow_declarative_shadow_roots=False), _Scope())
        ]
        while stack:
            node, scope = stack.pop()
            if isinstance(node, turbohtml.Text):
                scopes |= {int(index): scope for index in re.findall(r"\[(\d+)\]", node.text)}
                continue
            if isinstance(node, turbohtml.Element) and (value := node.attrs.get(_INDEX_ATTRIBUTE)):
                index = int(str(value))
                scope = scopes[index] = self._enter_element(self._tokens[index], scope)
            stack += ((child, scope) for child in node.children)
        return scopes

    def _enter_element(self, tag: HtmlToken, parent: _Scope) -> _Scope:
        attributes, name = tag.attributes or {}, tag.token.name
        allows_translation = {"yes": True, "": True, "no": False}.get(
            attributes.get("translate", "inherit").lower(), parent.allows_translation
        )
        if "notranslate" in attributes.get("class", "").split():
            allows_translation = False
        is_other_language = parent.is_other_language
        if self._source_languages and name != "body" and (code := _get_language(attributes)):
            language = LanguageCode.parse(code)
            is_other_language = not any(map(language.is_compatible_with, self._source_languages))
        is_code = parent.is_code or name in _CODE_ELEMENTS
        return _Scope(allows_translation, is_other_language, is_code)

    def _merge_untranslatable_tokens(self) -> Iterator[Token]:
        """Yield the tokens, with one token for each untranslatable sequence."""
        open_states: defaultdict[str, list[bool]] = defaultdict(list)
        untranslatable: list[Token] = []
        undecided: list[Token] = []  # whitespace and comments, which have no scope
        for index, (token, _, _) in enumerate(self._tokens):
            is_translatable = self.is_translatable(index)
            if token.role is Role.OPENING:
                open_states[token.name].append(is_translatable)
            elif token.role is Role.CLOSING and open_states[token.name]:
                is_translatable = open_states[token.name].pop()
            elif index not in self._scopes and token.role is not Role.BOUNDARY:
                undecided.append(token)
                continue
            if is_translatable:
                yield from (*self._merge_sequence(untranslatable), *undecided, token)
                untranslatable = []
            elif untranslatable:
                untranslatable += [*undecided, token]
            else:
                yield from undecided
                untranslatable = [token]
            undecided = []
        yield from (*self._merge_sequence(untranslatable), *undecided)

    def _merge_sequence(self, tokens: list[Token]) -> list[Token]:
        if not tokens:
            return []
        has_text = any(token.role in {Role.TEXT, Role.WORD} for token in tokens)
        markup = self._text[tokens[0].start : tokens[-1].end]
        return [merge_tokens(tokens, Role.WORD if has_text else Role.OBJECT, markup)]


def escape_text(block: TextBlock, parts: Sequence[Part]) -> Replacement:
    """Return the replacement of `block` by `parts`, as the content of an element."""
    escaped = [html.escape(part, quote=False) if isinstance(part, str) else part for part in parts]
    return Replacement(block.start, block.end, escaped)


def quote_attribute(text: str, attribute: Attribute | TextBlock, value: str) -> Replacement:
    """Return the replacement of `attribute` by `value`, with the quotation marks of `text`."""
    quote, reference = ("'", "&#39;") if text[attribute.start] == "'" else ('"', "&quot;")
    escaped = html.escape(value, quote=False).replace(quote, reference)
    return Replacement(attribute.start, attribute.end, [quote + escaped + quote])


def insert_attribute(tag: HtmlToken, name: str, value: str) -> Replacement:
    offset = tag.token.start + len(f"<{tag.token.name}")
    return Replacement(offset, offset, [f' {name}="{html.escape(value)}"'])


def _serialize_index(index: int, html_token: HtmlToken) -> str:
    token, attributes, is_self_closing = html_token
    if attributes is not None:
        end_tag = f"</{token.name}>" * (is_self_closing and token.name != "br")
        return f"<{token.name} {_INDEX_ATTRIBUTE}={index}>{end_tag}"
    if token.name and token.text.startswith("</"):
        return f"</{token.name}>"
    has_no_scope = token.role is Role.BOUNDARY or (
        token.is_whitespace if token.role is Role.TEXT else token.text.startswith(("<!", "<?"))
    )
    return "" if has_no_scope else f"[{index}]"


def _get_language(attributes: dict[str, str]) -> str | None:
    return next(filter(None, map(attributes.get, LANGUAGE_ATTRIBUTES)), None)


def _select_text_attributes(tag: HtmlToken) -> set[str]:
    attributes, element_name = tag.attributes or {}, tag.token.name
    # The title of a style sheet is an identifier.
    names = set() if element_name in {"link", "style"} else attributes.keys() & _TEXT_ATTRIBUTES
    input_type = attributes.get("type", "").lower() if element_name == "input" else None
    # A form submits the value of a named submit button.
    if input_type in {"button", "reset"} or (input_type == "submit" and "name" not in attributes):
        names.add("value")
    metadata_name = attributes.get("name") or attributes.get("property", "")
    if element_name == "meta" and _TEXT_METADATA.fullmatch(metadata_name.lower()):
        names.add("content")
    return names
