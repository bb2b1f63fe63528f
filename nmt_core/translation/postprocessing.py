"""Converts a hypothesis into text: restores masked spans, case and punctuation."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nmt_core.inference.engine import Hypothesis, LoadedModel
from nmt_core.text.casing import can_lowercase, is_uppercase_text
from nmt_core.text.edits import Edit, apply_edits
from nmt_core.text.inline_codes import CODE_MARKER, CodeKind, InlineCode, has_same_nesting
from nmt_core.text.offsets import map_token_offsets
from nmt_core.text.orthography import FULL_STOPS, capitalize_first_letter, is_final_punctuation
from nmt_core.text.punctuation import TRAILING_PUNCTUATION
from nmt_core.text.sentences import FILLER, Range
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import FIRST_ORDINARY, FIRST_PLACEHOLDER, PLACEHOLDERS
from nmt_core.translation.alignment import Alignment, Weights
from nmt_core.translation.confidence import Likelihood
from nmt_core.translation.literal_numbers import restore_numbers
from nmt_core.translation.masking import Span
from nmt_core.translation.segmentation import SourceSentence

_PLACEHOLDER = re.compile(f"( ?)([{''.join(PLACEHOLDERS)}])")
_TOKEN_LOOP = re.compile(r"(.{1,20}?)\1{3,}", re.DOTALL)
_SOURCE_REPETITION = re.compile(r"(\w.{1,40}?)\1{2}")
_FINAL_STOP = re.compile(rf"\s*[{FULL_STOPS}!]$")  # Models often end an imperative with "!".
_SENTENCE_END = tuple(f"{FULL_STOPS}!?！？؟")

type _SpanEdit = tuple[Edit, Span | None]  # an edit, and the source span that it inserts


class AttentionMap(NamedTuple):
    source: list[str]  # tokens
    target: list[str]
    weights: Weights  # [target, source]


class Candidate(NamedTuple):
    """One translation of a line, as the public API returns it."""

    text: str
    score: float  # log probability / length ** length_penalty, averaged over the sentences
    cut: bool = False  # a sentence was truncated at the length limit
    alignment: Sequence[tuple[int, int]] = ()  # (source word index, target word index)
    maps: Sequence[AttentionMap] = ()  # one per sentence
    confidence: float = 1.0  # the expected sentence chrF / 100


class Translation(NamedTuple):
    """One translation of a sentence or a line, with character offsets into its source."""

    text: str
    score: float = 0.0
    is_truncated: bool = False
    links: Sequence[tuple[int, int]] = ()  # (source offset, target offset) of aligned words
    attention_maps: Sequence[AttentionMap] = ()
    copied_ranges: Sequence[Range] = ()  # the untranslated source ranges, in target order
    likelihood: Likelihood | None = None  # None if the source was copied


def postprocess_hypothesis(
    sentence: SourceSentence, hypothesis: Hypothesis, model: LoadedModel, with_alignments: bool
) -> Translation:
    """Return the translation of `sentence`, which has each of its spans and tags exactly once."""
    tokenizers, ids, attention = model.tokenizers, hypothesis.ids, hypothesis.attention
    score, is_truncated = hypothesis.score, hypothesis.cut
    if sentence.spans:
        ids = ids[: _find_appended_placeholders(sentence, ids, tokenizers)]
        attention = None if attention is None else attention[: len(ids)]
    # A loop has at least three duplicate tokens.
    if not model.engine.enforces_constraints and len(ids) - len(set(ids)) >= 3:
        indices = _select_tokens_outside_loops(ids, sentence.ids, tokenizers)
        ids = [ids[index] for index in indices]
        attention = None if attention is None else attention[indices]
    # Byte tokens can encode any character, but only an inline code may produce a marker.
    text = tokenizers.target.decode(ids).replace(CODE_MARKER, "")
    if not sentence.spans:
        text = _PLACEHOLDER.sub("", text)
    text = _restore_orthography(sentence, text, model)
    edits: list[Edit] = []
    missing_numbers: list[Edit] = []
    if not model.supports_placeholders:
        edits, missing_numbers = restore_numbers(
            sentence.masked_text.replace(FILLER, " "), text, model
        )
    if not (sentence.spans or sentence.tags or missing_numbers or with_alignments):
        return Translation(apply_edits(text, edits) if edits else text, score, is_truncated)

    spans = sentence.spans_by_placeholder
    source_tokens = tokenizers.source.tokenize_with_offsets(sentence.normalized_text)
    source_offsets = map_token_offsets(source_tokens, sentence.masked_text)
    target_offsets = map_token_offsets(tokenizers.target.decode_with_offsets(ids), text)
    alignment = Alignment(sentence.masked_text, source_offsets, text, target_offsets, attention)
    edits += [_insert_by_attention(number, text, alignment) for number in missing_numbers]
    span_edits = _insert_spans(sentence, text, alignment)
    span_edits += _insert_tags(sentence.tags, alignment)
    span_edits.sort(key=lambda span_edit: span_edit[0][:2])
    edits = sorted(edits + [edit for edit, _ in span_edits], key=lambda edit: edit[:2])
    copied_ranges = [(span.start, span.end) for _, span in span_edits if span]
    text = apply_edits(text, edits).strip(" ")
    translation = Translation(text, score, is_truncated, copied_ranges=copied_ranges)
    if with_alignments and attention is not None:
        word_links = alignment.compute_word_links()
        attention_map = AttentionMap(
            _unmask_pieces(tokenizers.source.get_pieces(sentence.ids), spans),
            _unmask_pieces(tokenizers.target.get_pieces(ids), spans),
            attention,
        )
        translation = translation._replace(
            links=[(source, _shift_offset(target, edits)) for source, target in word_links],
            attention_maps=[attention_map],
        )
    return translation


def copy_source(sentence: SourceSentence, line: str) -> Translation:
    """Return the text of `sentence` in `line` as its translation, with its spans substituted."""
    source = line[sentence.start : sentence.end]
    edits = [Edit(span.start, span.end, span.text) for span in sentence.spans]
    return Translation(apply_edits(source, edits), copied_ranges=[(0, len(source))])


def _find_appended_placeholders(
    sentence: SourceSentence, ids: list[int], tokenizers: Tokenizers
) -> int:
    """Return the index in `ids` of the placeholders after the final punctuation, or its length.

    The search appends there the placeholders that the model omitted.
    """
    index = len(ids)
    while index and FIRST_PLACEHOLDER <= ids[index - 1] < FIRST_ORDINARY:
        index -= 1
    if index == len(ids) or sentence.normalized_text.endswith(PLACEHOLDERS):
        return len(ids)
    return index if tokenizers.target.decode(ids[:index]).endswith(_SENTENCE_END) else len(ids)


def _select_tokens_outside_loops(
    ids: list[int], source_ids: list[int], tokenizers: Tokenizers
) -> list[int]:
    """Return the indices of `ids` that remain if four or more repetitions are reduced to one."""
    indices = list(range(len(ids)))
    loops = list(_TOKEN_LOOP.finditer("".join(map(chr, ids))))
    if loops and not _SOURCE_REPETITION.search(tokenizers.source.decode(source_ids).lower() + " "):
        for loop in reversed(loops):
            if any(map(str.isalpha, tokenizers.target.decode(ids[loop.start() : loop.end(1)]))):
                del indices[loop.end(1) : loop.end()]
    return indices


def _restore_orthography(sentence: SourceSentence, text: str, model: LoadedModel) -> str:
    """Give `text` the case of the source, and remove a final stop that the source lacks."""
    source, orthography = sentence.masked_text.replace(FILLER, "").strip(), model.orthography
    is_unterminated = sentence.is_unfinished or (
        orthography.sentence_terminator and not is_final_punctuation(source[-1])
    )
    if is_unterminated and not _FINAL_STOP.search(source):
        text = _FINAL_STOP.sub("", text)
        # Full-width punctuation belongs to the source script, so it is not copied.
        if source[-1] in ",;:" and (text[-1:].isalnum() or text[-1:] in PLACEHOLDERS):
            text += source[-1]
    if (sentence.is_continuation or orthography.capitalizes_sentences) and source[0].islower():
        first_word = text.partition(" ")[0]
        is_name = len(first_word) > 1 and first_word in source
        is_uppercase = is_uppercase_text(first_word) or is_uppercase_text(text)
        if not (is_name or is_uppercase) and can_lowercase(text[:1], model.tokenizers.target):
            text = text[:1].lower() + text[1:]
    if source[0].isupper() and sentence.normalized_text[0].islower():
        text = capitalize_first_letter(text)
    return text.upper() if sentence.is_lowercased else text


def _insert_spans(sentence: SourceSentence, text: str, alignment: Alignment) -> list[_SpanEdit]:
    """Replace each placeholder once. A span whose placeholder is missing is placed by attention."""
    pending = sentence.spans_by_placeholder
    edits: list[_SpanEdit] = []
    previous: Span | None = None
    previous_end = -1
    for match in _PLACEHOLDER.finditer(text):
        if span := pending.pop(match[2], None):
            # Spans that are separate in the source stay separate, or "38 - 17" becomes 3817.
            is_adjacent = match.start(2) == previous_end
            needs_space = is_adjacent and previous is not None and previous.end != span.start
            padded = _pad_span(span, sentence.masked_text, text, match.start(2))
            edits.append((Edit(*match.span(2), " " * needs_space + padded), span))
            previous, previous_end = span, match.end()
        else:
            edits.append((Edit(*match.span(), ""), None))
            previous_end = match.end() if match.start() == previous_end else previous_end
    return edits + [
        (_insert_by_attention(span, text, alignment), span) for span in pending.values()
    ]


def _pad_span(span: Span, source: str, text: str, offset: int) -> str:
    """Return the text of `span`, with spaces where the model fused it with text at `offset`.

    A number and a name can take a suffix, as in "3e" and "Siobhans".
    """
    before, source_before = text[offset - 1 : offset], source[span.start - 1 : span.start]
    after, source_after = text[offset + 1 : offset + 2], source[span.end : span.end + 1]
    is_fused_before = _is_spaced_alphanumeric(before) or before in TRAILING_PUNCTUATION
    is_fused_before &= before != source_before and not _is_spaced_alphanumeric(source_before)
    takes_suffix = after.isalpha() and (span.is_quantity or span.text.isalpha())
    is_fused_after = _is_spaced_alphanumeric(after) and not takes_suffix
    is_fused_after &= not _is_spaced_alphanumeric(source_after)
    return " " * is_fused_before + span.text + " " * is_fused_after


def _is_spaced_alphanumeric(character: str) -> bool:
    """Caseless scripts such as Chinese, Korean and Arabic attach words to a span."""
    return character.islower() or character.isupper() or character.isdecimal()


def _insert_by_attention(span: Span | Edit, text: str, alignment: Alignment) -> Edit:
    """Return the edit that inserts `span` after the translation of the source text before it."""
    offset = alignment.project_offset(span.start)
    if offset and text[offset - 1] not in "'’(":
        return Edit(offset, offset, " " + span.text)
    return Edit(offset, offset, span.text + " " * text[offset : offset + 1].isalnum())


def _insert_tags(tags: Sequence[Span], alignment: Alignment) -> list[_SpanEdit]:
    """Insert each tag pair around the translation of the text that it encloses."""
    offsets: list[int] = []
    codes: dict[Span, InlineCode] = {}
    for tag in tags:
        assert tag.partner is not None
        pair_start, pair_end = sorted((tag.start, tag.partner))
        start, end = alignment.project_range(pair_start, pair_end)
        offsets.append(start if tag.start == pair_start else end)
        kind = CodeKind.OPENING if tag.start == pair_start else CodeKind.CLOSING
        codes[tag] = InlineCode(tag.text, kind, pair_start)
    reordered = [tag for _, tag in sorted(zip(offsets, tags, strict=True))]
    if reordered != tags and has_same_nesting([*codes.values()], [codes[tag] for tag in reordered]):
        tags = reordered
    rows = zip(sorted(offsets), tags, strict=True)
    return [(Edit(offset, offset, tag.text), tag) for offset, tag in rows]


def _shift_offset(offset: int, edits: list[Edit]) -> int:
    """Return the position of `offset` after `edits` are applied."""
    return offset + sum(len(text) - (end - start) for start, end, text in edits if end <= offset)


def _unmask_pieces(pieces: list[str], spans: Mapping[str, Span]) -> list[str]:
    table = {ord(placeholder): span.text for placeholder, span in spans.items()}
    return [piece.translate(table) for piece in pieces]
